"""`streamacc reset-baseline`: tell a domain's owner that a change was deliberate."""

import argparse
import sys
import time
from contextlib import closing

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import topic_sizes
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.clients.writer import Producer
from streamacc._kafka.commits import addressed
from streamacc._kafka.partitioning import stored_partitioning, whole_topics
from streamacc._wire.counts import Reset
from streamacc._wire.state import StateKey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("domains", nargs="+", metavar="DOMAIN")


def main(args: argparse.Namespace, config: Config) -> int:
    kafka, state, now = config.kafka, config.kafka.own_topics.state, time.time()
    with clients.connected(kafka):
        sizes = topic_sizes(kafka, kafka.own_topics)
        has_run = set(kafka.own_topics) <= sizes.keys()
        stored = latest_values(kafka, state, range(sizes[state])) if has_run else {}
        known = {found.domain for _, key in stored if (found := StateKey.unpack(key))}
        if unknown := ", ".join(repr(domain) for domain in args.domains if domain not in known):
            raise InputError(f"the group {kafka.group_id} has no domain {unknown}; none was reset")
        partitioning = stored_partitioning(stored) or whole_topics(kafka, sizes)
        resets = (Reset(domain=domain, time=now) for domain in args.domains)
        with closing(Producer(kafka)) as producer:
            producer.send(addressed(reset, config, partitioning) for reset in resets)
    print("Reset. A new baseline is learnt from what arrives from now on.", file=sys.stderr)
    return 0

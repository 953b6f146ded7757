"""`streamacc reset-baseline`: tell a domain's owner that a change was deliberate."""

import argparse
import sys
import time
from collections.abc import Sequence
from contextlib import closing

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.clients.writer import Producer
from streamacc._kafka.commits import addressed
from streamacc._kafka.topics import OwnTopics, stored_partitioning, whole_topics
from streamacc._wire.counts import Reset
from streamacc._wire.state import StateKey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("domains", nargs="+", metavar="DOMAIN")


def main(args: argparse.Namespace, config: Config) -> int:
    if unknown := reset_baseline(config, args.domains, time.time()):
        listing = ", ".join(map(repr, unknown))
        raise InputError(
            f"the group {config.kafka.group_id} has no domain {listing}; none was reset"
        )
    print("Reset. A new baseline is learnt from what arrives from now on.", file=sys.stderr)
    return 0


def reset_baseline(config: Config, domains: Sequence[str], now: float) -> list[str]:
    """Reset them all; or, if some are unknown to the group, none, and return those."""
    kafka, own = config.kafka, OwnTopics.of(config.kafka)
    with clients.connected(kafka):
        with closing(Admin(kafka)) as admin:
            partitions = admin.partitions(kafka.own_topics)
        if not set(kafka.own_topics) <= partitions.keys():
            return list(domains)
        stored = latest_values(kafka, own.state, range(partitions[own.state]))
        known = {found.domain for _, key in stored if (found := StateKey.unpack(key))}
        if unknown := [domain for domain in domains if domain not in known]:
            return unknown
        partitioning = stored_partitioning(stored) or whole_topics(kafka, partitions)
        with closing(Producer(kafka)) as producer:
            producer.send(
                addressed(Reset(domain=d, time=now), config, partitioning) for d in domains
            )
    return []

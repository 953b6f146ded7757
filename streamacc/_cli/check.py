"""`streamacc check`: the config, the connection, the topics, then some live records.

It writes no record, changes no topic and joins no group.
"""

import argparse
from contextlib import closing

from streamacc._cli.check_records import Trial
from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError, InputError
from streamacc._files.references import with_checked_references
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.reader import latest_records
from streamacc._kafka.clients.writer import try_transactions
from streamacc._kafka.foresight import foreseen_restarts
from streamacc._kafka.topics import Inspection, OwnTopics, check_may_create, inspect_topics
from streamacc._records.reader import TopicReader
from streamacc._registry.store import SchemaStore
from streamacc._views.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def main(args: argparse.Namespace, config: Config) -> int:
    kafka = config.kafka
    clients.check_client(kafka)
    with_checked_references(config, args.config)
    schemas, topics = SchemaStore(config), (*kafka.input_topics, *kafka.truth_topics)
    readers = {topic: TopicReader(config, topic, schemas) for topic in topics}
    _say(f"config      ok: {args.config or 'the defaults'}")
    with clients.connected(kafka):
        protocol = kafka.client.get("security_protocol", "PLAINTEXT").upper()
        _say(f"connection  ok: {', '.join(kafka.bootstrap_servers)} over {protocol}")
        with closing(Admin(kafka)) as admin:
            admin.check_version()
            found = inspect_topics(admin, config)
        _report_transactions(kafka)
        _report_topics(found, kafka)
        _report_changes(config, found)
        _report_registry(config, schemas)
        unreadable = [
            topic
            for topic, reader in readers.items()
            if topic in found.partitions
            and not _report_records(config, topic, reader, found.partitions[topic])
        ]
    if found.faults:
        raise ConfigError("; ".join(found.faults))
    check_may_create(kafka, found.missing)
    if unreadable:
        raise InputError(f"none of the latest records would count in {', '.join(unreadable)}")
    return 0


def _report_transactions(kafka: KafkaSettings) -> None:
    if denial := try_transactions(kafka):  # `check` may sign in as someone other than `run` does
        _say(f"commits     not tried: {denial}")
    else:
        _say("commits     ok: the cluster allows our transactions")


def _report_topics(found: Inspection, kafka: KafkaSettings) -> None:
    sound = not found.faults and (kafka.create_topics or not found.missing)
    _say(f"topics      {'ok' if sound else 'not ready'}: {len(found.partitions)} found")
    if found.missing:
        outcome = "`run` will create" if kafka.create_topics else "missing:"
        _say(f"  {outcome} {', '.join(plan.name for plan in found.missing)}")
    counts = OwnTopics.of(kafka).counts
    if (present := found.partitions.get(counts, kafka.partitions)) != kafka.partitions:
        _say(f"  {counts} keeps its {present} partitions, whatever kafka.partitions says")
    for plan in found.short_lived:
        who = "`run` will raise" if kafka.create_topics else "to hold a whole window, raise"
        _say(f"  {who} retention.ms of {plan.name} to {plan.settings['retention.ms']}")


def _report_registry(config: Config, schemas: SchemaStore) -> None:
    if config.schema_registry is not None:
        schemas.probe()
        _say(f"registry    ok: {', '.join(config.schema_registry.url)}")


def _report_changes(config: Config, found: Inspection) -> None:
    own = OwnTopics.of(config.kafka)
    if found.faults or not {own.counts, own.state} <= found.partitions.keys():
        return
    try:
        losses = foreseen_restarts(config, found.partitions)
    except clients.KafkaError as error:  # `check` may not be allowed to read our own topics
        _say(f"changes     not tried: {clients.explain(error, config.kafka)}")
        return
    if not losses:
        _say("changes     ok: no domain would start again")
        return
    _say(f"changes     under this config, {len(losses):,} of the stored domains would start again")
    for domain in sorted(losses):
        _say(f"  {domain}: {', '.join(sorted(losses[domain]))}")


def _report_records(config: Config, topic: str, reader: TopicReader, partitions: int) -> bool:
    """Show how its latest records would fare. False if there are some and none would count."""
    trial = Trial(config, topic, reader, latest_records(config.kafka, topic, range(partitions)))
    for line in "", *trial.lines():
        _say(line)
    return trial.passed


def _say(line: str) -> None:
    print(printable(line), flush=True)

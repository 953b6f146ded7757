"""`streamacc check`: the config, the connection, the topics, then some live records.

It writes no record, changes no topic and joins no group.
"""

import argparse
import reprlib
import time
from collections.abc import Sequence
from contextlib import closing

from streamacc._cli.tables import printable
from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._engine.counting.dry_run import DryRun, Interpretation
from streamacc._errors import ConfigError, InputError
from streamacc._files.references import with_checked_references
from streamacc._formats.mapping import mapper_for
from streamacc._formats.record import Origin, json_decoder
from streamacc._formats.rejection import Rejection
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import is_undated, latest_records
from streamacc._kafka.clients.writer import try_transactions
from streamacc._kafka.topics import Inspection, OwnTopics, check_may_create, inspect_topics

_SHOWN = 5  # of the records that are understood, and of the reasons for rejection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def main(args: argparse.Namespace, config: Config) -> int:
    kafka = config.kafka
    clients.check_client(kafka)
    with_checked_references(config, args.config)
    _say(f"config      ok: {args.config or 'the defaults'}")
    with clients.connected(kafka):
        protocol = kafka.client.get("security_protocol", "PLAINTEXT").upper()
        _say(f"connection  ok: {', '.join(kafka.bootstrap_servers)} over {protocol}")
        with closing(Admin(kafka)) as admin:
            admin.check_version()
            found = inspect_topics(admin, config)
        _report_transactions(kafka)
        _report_topics(found, kafka)
        unreadable = [
            topic
            for topic in kafka.input_topics
            if topic in found.partitions
            and not _report(
                config, topic, latest_records(kafka, topic, range(found.partitions[topic]))
            )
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


def _report(config: Config, topic: str, records: Sequence[Origin]) -> bool:
    """Show how the records would fare. False if there are some and all would be rejected."""
    mapper, decode = mapper_for(config, topic), json_decoder(config.limits.record_bytes)
    dry_run, now = DryRun(config), time.time()
    understood: list[str] = []
    rejected: dict[str, list[str]] = {}
    for record in records:
        place, stamped = f"[{record.partition}] at {record.offset}", record.timestamp / 1000
        try:
            if oversized := rejection_of(record):
                raise oversized
            value = record.value
            rows = mapper(record.key, value, record.headers) if mapper else [decode(value)]
            dry_run.take(rows, stamped, min(stamped, now))  # as if read when it was written
        except Rejection as rejection:
            line = f"{place}: rejected as {rejection.reason}: {rejection.detail}"
            rejected.setdefault(rejection.message, []).append(line)
        else:
            if rows:
                understood.append(f"{place}: {_described(dry_run.reading(rows[0]), len(rows))}")
    refused = sum(map(len, rejected.values()))
    tally = f"{len(understood)} understood, {refused} rejected"
    if filtered := len(records) - len(understood) - refused:
        tally += f", {filtered} filtered out"
    _say("")
    _say(f"{topic}: of the latest records, {tally}" if records else f"{topic}: no records yet")
    if undated := sum(map(is_undated, records)):
        _say(f"  {undated} have no Kafka timestamp, and are dated when read unless they hold one")
    for line in understood[:_SHOWN]:
        _say(f"  {line}")
    for first, *others in list(rejected.values())[:_SHOWN]:
        _say(f"  {first}" + f" (and {len(others)} like it)" * bool(others))
    return bool(understood) or not refused


def _described(reading: Interpretation, rows: int) -> str:
    outputs = ", ".join(
        f"{classifier} {'null' if written is None else reprlib.repr(written)} -> "
        + ("no output" if label is None else f"class {label}")
        for classifier, (written, label) in reading.outputs.items()
    )
    example = "no id" if reading.id is None else f"id {reading.id}"
    count = rows * reading.examples
    batch = f" (the first of {count:,} rows)" if count > 1 else ""
    return f"domain {reading.domain}, {example}: {outputs}{batch}"


def _say(line: str) -> None:
    print(printable(line), flush=True)

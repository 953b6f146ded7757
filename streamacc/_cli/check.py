"""`streamacc check`: the config, the connection, the topics, then some live records.

It writes no record, changes no topic and joins no group.
"""

import argparse
import reprlib
import time
from collections.abc import Mapping
from contextlib import closing, suppress

from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._counting.dry_run import DryRun, Interpretation
from streamacc._errors import ConfigError, InputError
from streamacc._estimating.restarts import restarts
from streamacc._estimating.unused import unused_in_deployment, unused_settings
from streamacc._files.references import with_checked_references
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import latest_records, latest_values, undated
from streamacc._kafka.clients.writer import try_transactions
from streamacc._kafka.partitioning import stored_partitioning
from streamacc._kafka.topics import (
    Inspection,
    alteration,
    check_may_create,
    inspect_topics,
    stored_messages,
)
from streamacc._labels.intake import LabelIntake
from streamacc._records.reader import TopicReader
from streamacc._records.record import Incoming
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from streamacc._views.terminal import printable
from streamacc._views.wording import counted, listed
from streamacc._wire.counts import Part
from streamacc._wire.framing import FormatError, unpack
from streamacc._wire.state import MonitorEntry, State, StateKey

_SHOWN = 5  # of the records that are understood, and of the reasons for rejection


def main(args: argparse.Namespace, config: Config) -> int:
    kafka = config.kafka
    clients.check_client(kafka)
    with_checked_references(config, args.config)
    schemas, topics = SchemaStore(config), (*kafka.input_topics, *kafka.truth_topics)
    readers = {topic: TopicReader(config, topic, schemas) for topic in topics}
    _say(f"config      ok: {args.config or 'the defaults'}")
    _report_unused(config)
    with clients.connected(kafka):
        protocol = kafka.client.get("security_protocol", "PLAINTEXT").upper()
        _say(f"connection  ok: {', '.join(kafka.bootstrap_servers)} over {protocol}")
        with closing(Admin(kafka)) as admin:
            admin.check_version()
            found = inspect_topics(admin, config)
        if denial := try_transactions(kafka):  # `check` may sign in as someone other than `run`
            _say(f"commits     not tried: {denial}")
        else:
            _say("commits     ok: the cluster allows our transactions")
        _report_topics(found, kafka)
        _report_changes(config, found)
        if config.schema_registry is not None:
            schemas.probe()
            _say(f"registry    ok: {', '.join(config.schema_registry.url)}")
        unreadable = [
            topic
            for topic, reader in readers.items()
            if topic in found.partitions
            and not _report_records(config, topic, reader, found.partitions[topic])
        ]
    if found.faults:
        raise ConfigError("; ".join(found.faults))
    check_may_create(kafka, found.missing)
    if doubts := [reader.unset.doubt for reader in readers.values() if reader.unset.doubt]:
        raise ConfigError("; ".join(doubts))
    if unreadable:
        raise InputError(f"none of the latest records would count in {', '.join(unreadable)}")
    return 0


def _report_unused(config: Config) -> None:
    """The defaults are those of every domain that has no entry."""
    entries = {"defaults": config.all_domain_settings[0]}
    entries |= {f"domains.{name}": config.domain(name) for name in config.domains}
    places: dict[tuple[str, str], list[str]] = {}
    for place, settings in entries.items():
        found = unused_settings(settings, has_labels=settings.takes_labels, watched=True)
        for unused in (found | unused_in_deployment(config, settings)).items():
            places.setdefault(unused, []).append(place)
    if places:
        _say(f"settings    {counted(len(places), 'setting')} can have no effect")
    for (key, why), written in places.items():
        where = ["domains that have no entry" if p == "defaults" else p for p in written]
        more = [f"{len(where) - _SHOWN:,} more"] * (len(where) > _SHOWN)
        _say(f"  {key} in {listed(where[:_SHOWN] + more)}: {why}")


def _report_topics(found: Inspection, kafka: KafkaSettings) -> None:
    sound = not found.faults and (kafka.create_topics or not found.missing)
    _say(f"topics      {'ok' if sound else 'not ready'}: {len(found.partitions)} found")
    if found.missing:
        outcome = "`run` will create" if kafka.create_topics else "missing:"
        _say(f"  {outcome} {', '.join(plan.name for plan in found.missing)}")
    counts = kafka.own_topics.counts
    if (present := found.partitions.get(counts, kafka.partitions)) != kafka.partitions:
        _say(f"  {counts} keeps its {present} partitions, whatever kafka.partitions says")
    for plan in found.mistimed:
        ours = kafka.create_topics and plan.name in kafka.own_topics
        way_out = "`run` will do this, if it may" if ours else "to put that right, run"
        _say(f"  {plan.name} keeps records too long or too briefly; {way_out}:")
        _say(f"    {alteration(kafka, plan)}")


def _report_changes(config: Config, found: Inspection) -> None:
    own = config.kafka.own_topics
    if found.faults or not {own.counts, own.state} <= found.partitions.keys():
        return
    try:
        losses = _restarts(config, found.partitions)
    except clients.KafkaError as error:  # `check` may not be allowed to read our own topics
        _say(f"changes     not tried: {clients.explain(error, config.kafka)}")
        return
    if not losses:
        _say("changes     ok: no domain would start again")
        return
    _say(f"changes     under this config, {len(losses):,} of the stored domains would start again")
    for domain in sorted(losses):
        _say(f"  {domain}: {', '.join(sorted(losses[domain]))}")


def _restarts(config: Config, sizes: Mapping[str, int]) -> dict[str, set[str]]:
    """What this config would cost each stored domain, going by our own topics."""
    own = config.kafka.own_topics
    state = latest_values(config.kafka, own.state, range(sizes[own.state]))
    partitioning = stored_partitioning(state)
    in_use = partitioning.counts if partitioning else sizes[own.counts]
    messages = stored_messages(config.kafka, range(in_use))
    parts = ((record.partition, part) for record, part in messages if isinstance(part, Part))
    entries = []
    for (_, written), value in state.items():
        with suppress(FormatError):  # the daemon warns of what it cannot read
            key = StateKey.unpack(written)
            if key and isinstance(entry := unpack(value, State), MonitorEntry):
                entries.append((key, entry))
    return restarts(config, parts, in_use, entries)


def _report_records(config: Config, topic: str, reader: TopicReader, partitions: int) -> bool:
    """Show how its latest records would fare. False if there are some and none would count.

    A record whose rows stand alone can be both understood and rejected.
    """
    records = latest_records(config.kafka, topic, range(partitions))
    intake = LabelIntake(config, "check") if topic in config.kafka.truth_topics else DryRun(config)
    understood, filtered = [], 0
    rejected: dict[str, list[str]] = {}
    for record in records:
        place, meaning = f"[{record.partition}] at {record.offset}", None
        faults: list[Rejection] = []
        try:
            meaning = _meaning(record, reader, intake, faults)
        except Rejection as rejection:
            faults.append(rejection)
        if meaning:
            understood.append(f"{place}: {meaning}")
        if faults:
            line = f"{place}: rejected as {faults[0].reason}: {faults[0].detail}"
            rejected.setdefault(faults[0].message, []).append(line)
        filtered += not meaning and not faults

    tally = f"{len(understood)} understood, {sum(map(len, rejected.values()))} rejected"
    tally += f", {filtered} filtered out" * bool(filtered)
    _say("")
    _say(f"{topic}: of the latest records, {tally}" if records else f"{topic}: no records yet")
    if count := len(undated(records)):
        _say(f"  {count} have no Kafka timestamp, and are dated when read unless they hold one")
    for line in understood[:_SHOWN]:
        _say(f"  {line}")
    for first, *others in list(rejected.values())[:_SHOWN]:
        _say(f"  {first}" + f" (and {len(others)} like it)" * bool(others))
    return bool(understood) or not rejected


def _meaning(
    record: Incoming, reader: TopicReader, intake: LabelIntake | DryRun, faults: list[Rejection]
) -> str | None:
    if oversized := rejection_of(record):
        raise oversized
    set_aside = faults.append if reader.rows_stand_alone else None
    if not (rows := reader.records(record.key, record.value, record.headers, set_aside)):
        return None
    if isinstance(intake, LabelIntake):
        intake.take(rows, record.timestamp / 1000, time.time())
        return f"domain {rows[0].domain}, id {rows[0].id}: label {reprlib.repr(rows[0].label)}"
    stamped = record.timestamp / 1000
    now = min(stamped, time.time())  # as if it were read when it was written
    taken = intake.taken(rows, stamped, now, set_aside)
    return described(intake.reading(taken[0]), len(taken)) if taken else None


def described(reading: Interpretation, rows: int) -> str:
    outputs = ", ".join(
        f"{classifier} {'null' if written is None else reprlib.repr(written)} -> "
        + ("no output" if meant is None else f"class {meant}")
        for classifier, (written, meant) in reading.outputs.items()
    )
    example = "no id" if reading.id is None else f"id {reading.id}"
    count = rows * reading.examples
    batch = f" (the first of {count:,} rows)" if count > 1 else ""
    return f"domain {reading.domain}, {example}: {outputs}{batch}"


def _say(line: str) -> None:
    print(printable(line), flush=True)

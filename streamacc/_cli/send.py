"""`streamacc send`: a file's rows to the input topic, all of them or none.

They become records, which are checked and then packed in batches. Those cost far less to send and
to count.
"""

import argparse
import dataclasses
import logging
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from streamacc._cli.file_flags import ProgressBar, add_reading_arguments, read_options, rereading
from streamacc._config.config import Config
from streamacc._config.mapping import input_of
from streamacc._config.spelling import as_number
from streamacc._counting.dry_run import DryRun
from streamacc._errors import ConfigError, InputError, StreamaccError
from streamacc._files.examples import read_files
from streamacc._files.spool import Spool, spool_file
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin, Plan
from streamacc._kafka.clients.writer import BATCH_BYTES, Outgoing, Producer
from streamacc._kafka.topics import create_topics
from streamacc._records.batch import Batch, Batches, Rereadable, listed
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection

log = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 10_000
_STEP_SECONDS = 0.1
_MOST_EXAMPLES = 500  # in a batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--shuffle", action="store_true", help="mix the rows of all the files")
    add("--rate", type=_rate, metavar="N", help="rows a second (default: as fast as possible)")


def main(args: argparse.Namespace, config: Config) -> int:
    clients.check_client(config.kafka)
    topic = _native_topic(config)
    with spool_file() as file, ProgressBar() as progress:
        spool = Spool(file)
        with rereading(args.files, progress) as opener:
            files = read_files(args.files, config, read_options(args), opener)
            dry_run, row_ids = DryRun(config), RowIds()
            waiting = [_check(row_ids.of_file(read), dry_run, spool, config) for read in files]
        if not spool:
            raise InputError(f"{', '.join(map(str, args.files))}: found no examples")
        # With a file for each model, an example's outputs would come too far apart to be joined.
        apart = any(first and first.isdisjoint(second) for first, second in pairwise(waiting))
        sending = send(config, topic, spool.records(args.shuffle or apart), args.rate)
        rows = Counter(row.domain for row in progress.track("sending", sending, len(spool)))
    domains = f"{len(rows):,} domain{'s' * (len(rows) != 1)}"
    log.info("sent %s rows of %s to %s", f"{rows.total():,}", domains, topic)
    return 0


class RowIds:
    """Ids for rows that have none. Their numbers alone would be those of every other file's rows.

    Rows that a file's reader would match by number still match: those of a file for each model,
    and those of different domains, which `logic` links.
    """

    def __init__(self) -> None:
        self._token = secrets.token_hex(4)
        self._files: Counter[str] = Counter()  # by domain

    def of_file(self, read: Rereadable) -> Iterator[Batches]:
        domains = set()
        for batches in read():
            domains |= {batch.domain for batch in batches if not batch.partial}
            yield [batch if batch.identified else self._named(batch) for batch in batches]
        self._files.update(domains)

    def _named(self, batch: Batch) -> Batch:
        prefix = f"{self._token}-{self._files[batch.domain]}-"
        own = () if batch.partial else str  # a batch record may give ids to only some of its rows
        ids = [row if isinstance(row, own) else f"{prefix}{row}" for row in listed(batch.ids)]
        return dataclasses.replace(batch, ids=ids)


def _check(runs: Iterable[Batches], dry_run: DryRun, spool: Spool, config: Config) -> set[str]:
    """Put a file's rows in the spool. Returns the classifiers whose outputs are to be joined."""
    now, most_bytes, joined = time.time(), config.limits.record_bytes, set()
    for batch, row, record in records_of(runs, config):
        try:
            dry_run.take([record], now, now)
            if spool.add(record) > most_bytes:
                raise Rejection("too_large", f"over limits.record_bytes, {most_bytes:,}")
        except Rejection as rejection:
            problem = rejection.detail
            if rejection.reason == "invalid_output":
                problem += ". If it is not a classifier, name it with --ignore or --column"
            raise batch.error(row, f"{problem}. Nothing was sent") from None
        if record.classifier is not None:
            joined.add(record.classifier)
    return joined


def _rate(text: str) -> float:
    if (number := as_number(text)) is None or not 0.001 <= number < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0.001 up, such as 100')
    return number


def records_of(runs: Iterable[Batches], config: Config) -> Iterator[tuple[Batch, int, Record]]:
    """Each example in order, with its batch and row, ready for JSON. Outputs are not checked.

    A row of a long file gives a record of `classifier` and `output`, and any other of `outputs`.
    """
    for batches in runs:
        found = [
            (batch.lines[row], batch, row, record)
            for batch in batches
            for row, record in _records(batch, config)
        ]
        for _, batch, row, record in sorted(found, key=itemgetter(0)):
            yield batch, row, record


def _records(batch: Batch, config: Config) -> Iterator[tuple[int, Record]]:
    columns = {name: listed(column) for name, column in batch.outputs.items()}
    if not config.domain(batch.domain).has_numerals:
        columns = {name: list(map(_json_value, column)) for name, column in columns.items()}
    for row, identity in enumerate(batch.ids):
        outputs = {name: column[row] for name, column in columns.items()}
        record = Record(batch.domain, str(identity) or None)
        record.segments = {name: column[row] for name, column in batch.segments.items()} or None
        record.context = {name: column[row] for name, column in batch.context.items()} or None
        if not batch.partial:
            yield row, replace(record, outputs=outputs)
            continue
        for classifier, output in outputs.items():
            yield row, replace(record, classifier=classifier, output=output)


def _json_value(cell: Any) -> Any:
    if not isinstance(cell, str | float):
        return cell
    number = as_number(cell) if isinstance(cell, str) else float(cell)
    if cell == "" or number != number:
        return None
    if number is None or not abs(number) < 2**53:
        return str(cell)
    return int(number) if number.is_integer() else number


def _native_topic(config: Config) -> str:
    for topic in config.kafka.input_topics:
        if input_of(config.inputs, topic) is None:
            return topic
    raise ConfigError(
        "`send` writes native records, but `inputs` maps every input topic; "
        "add one that it does not map to kafka.input_topics"
    )


def send(
    config: Config, topic: str, records: Iterator[Record], rate: float | None = None
) -> Iterator[Record]:
    """Yields each record once the broker has it. `rate` is in records a second."""
    kafka = config.kafka
    with clients.connected(kafka), closing(Admin(kafka)) as admin:
        if not admin.partitions([topic]):
            create_topics(admin, kafka, [Plan(topic, kafka.partitions, {})])
        producer = Producer(kafka)
    most_bytes = min(BATCH_BYTES, config.limits.record_bytes)
    step = _ROWS_AT_A_TIME if rate is None else int(min(rate * _STEP_SECONDS, _ROWS_AT_A_TIME))
    sent, start = 0, time.monotonic()
    try:
        while rows := list(islice(records, max(1, step))):
            if rate is not None:
                time.sleep(max(0, start + sent / rate - time.monotonic()))
            producer.send(Outgoing(topic, None, value) for value in batched(rows, most_bytes))
            sent += len(rows)
            yield from rows
    except clients.KafkaError as error:
        progress = f"{sent:,} rows were sent, and up to {len(rows):,} more may have been"
        raise StreamaccError(f"{clients.explain(error, kafka)}; {progress}") from None
    finally:
        producer.close()


def batched(records: Iterable[Record], most_bytes: int) -> Iterator[bytes]:
    """The values of records that count exactly as these single examples and outputs do."""
    # A classifier that is not named is not one that is null, so only like examples share a batch.
    alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        if record.outputs is None:
            fields = ("domain", "id", "classifier", "output")
            written = {name: getattr(record, name) for name in fields}
            yield msgspec.json.encode(written | _attributes([record], batch=False))
        else:
            alike[record.domain, *record.outputs].append(record)
    for examples in alike.values():
        for start in range(0, len(examples), _MOST_EXAMPLES):
            yield from _packed(examples[start : start + _MOST_EXAMPLES], most_bytes)


def _packed(examples: list[Record], most_bytes: int) -> Iterator[bytes]:
    rows = [example.outputs or {} for example in examples]
    if len(examples) == 1 and examples[0].id is not None:
        fields: dict[str, object] = {"id": examples[0].id, "outputs": rows[0]}
        fields |= _attributes(examples, batch=False)
    else:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        fields = {"ids": [example.id for example in examples], "outputs": columns}
        fields |= _attributes(examples, batch=True)
    value = msgspec.json.encode({"domain": examples[0].domain, **fields})
    if len(value) <= most_bytes or len(examples) == 1:
        yield value
    else:
        yield from _packed(examples[: len(examples) // 2], most_bytes)
        yield from _packed(examples[len(examples) // 2 :], most_bytes)


def _attributes(examples: list[Record], batch: bool) -> dict[str, object]:
    """The examples' `segments` and `context`, where they have any."""
    found: dict[str, object] = {}
    for key in "segments", "context":
        rows = [getattr(example, key) or {} for example in examples]
        if names := {name: None for row in rows for name in row}:
            found[key] = {n: [row.get(n) for row in rows] for n in names} if batch else rows[0]
    return found

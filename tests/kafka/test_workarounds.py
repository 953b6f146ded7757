"""Our reader of record batches, against the client's own and on a real broker."""

import random
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import kafka
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecordsBuilder
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import decode_varint

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka import clients
from streamacc._kafka.clients import batches, workarounds
from tests.support.daemon import Deployment
from tests.support.fetches import batch, checksummed, fetched, marker
from tests.support.programs import require

PROGRESS = attrgetter("bytes_read", "next_fetch_offset", "leader_epoch")
APPEND_TIME_AT = 22  # the byte of a batch's attributes that holds its kind of time
RECORD_COUNT_AT = 60  # the last byte of its header

fields = st.none() | st.binary(max_size=300)
records = st.tuples(st.integers(0, 2**42), fields, fields, st.lists(st.tuples(st.text(), fields)))


def records_in(data):
    """Of one batch, whatever its checksum."""
    return list(batches.records_in(DefaultRecordBatch(data), fetched("ours", b"")))


@given(st.lists(records, min_size=1), st.integers(0, 4), st.booleans())
def test_a_batch_reads_as_it_does_for_the_client(written, codec, append_time):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**24)
    for number, record in enumerate(written):
        builder.append(70 * number, *record)  # with gaps, as compaction leaves
    data = builder.build()
    data[APPEND_TIME_AT] |= DefaultRecordBatch.TIMESTAMP_TYPE_MASK * append_time
    ours, theirs = (fetched(client, checksummed(data)) for client in ("ours", "theirs"))
    for _ in written:
        (record,) = theirs.take(1)
        assert ours.take(1) == [record]
        assert PROGRESS(ours) == PROGRESS(theirs)


@given(st.lists(records, min_size=1, max_size=3), st.data())
def test_a_damaged_batch_is_refused_whenever_the_client_refuses_it(written, data):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=2**24)
    starts = []
    for number, record in enumerate(written):
        starts.append(builder.size())
        builder.append(number, *record)
    damaged = builder.build()
    # A record's attributes are one unused byte, which the client misreads as a varint.
    attributes = {decode_varint(damaged, start)[1] for start in starts}
    places = [at for at in range(RECORD_COUNT_AT, len(damaged)) if at not in attributes]
    damaged[data.draw(st.sampled_from(places))] = data.draw(st.integers(0, 255))
    theirs = DefaultRecordBatch(damaged)
    try:
        while next(theirs, None):
            pass
    except CorruptRecordError as error:
        if "UnicodeDecodeError" not in str(error):
            with pytest.raises(CorruptRecordError):
                records_in(damaged)
    else:
        records_in(damaged)


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_is_unpacked_up_to_the_limit_and_no_further(codec, monkeypatch):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**24)
    for number in range(3):
        builder.append(number, 1, None, bytes(400_000), [])
    data = builder.build()
    assert [len(r.value) for r in records_in(data)] == [400_000] * 3
    monkeypatch.setattr(batches, "MOST_BATCH_BYTES", 2**20)
    (stand_in,) = records_in(data)
    assert (stand_in.offset, batches.rejection_of(stand_in).reason) == (2, "too_large")


UNDER_A_CAP = """
import resource, types, zstandard
from kafka.record.default_records import DefaultRecordBatch
from streamacc._kafka.clients import batches

resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
header = DefaultRecordBatch.HEADER_STRUCT.pack(0, 0, 0, 2, 0, 4, 0, 1, 1, -1, -1, -1, 1)
batch = DefaultRecordBatch(header + zstandard.compress(bytes(2**24)) * 1024)
fetched = types.SimpleNamespace(topic_partition=("t", 0), bytes_read=0)
print(*(batches.rejection_of(record).reason for record in batches.records_in(batch, fetched)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to the cap")
def test_a_batch_of_16_gib_is_refused_within_one_gib_of_memory():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, timeout=60)
    assert done.stdout == b"too_large\n", done.stderr


def test_only_the_version_of_the_client_that_we_depend_on_is_let_in(monkeypatch):
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert f'"kafka-python=={workarounds.CLIENT_VERSION}"' in project
    monkeypatch.setattr(kafka, "__version__", "3.0.14")
    workarounds.install.cache_clear()
    with pytest.raises(ConfigError, match=r"3\.0\.14 is installed; install kafka-python==3\.0\.13"):
        clients.check_client(KafkaSettings())


def transactional_log(chance):
    """Three producers' batches, the transactions that were aborted, and the offsets that count."""
    log, aborted, committed, pending, offset = b"", [], [], {}, 0
    steps = [(chance.randrange(4), chance.random() < 0.3) for _ in range(12)]
    for producer, ends in [*steps, (1, True), (2, True), (3, True)]:
        if ends and producer in pending:
            offsets, aborts = pending.pop(producer), chance.random() < 0.5
            if aborts:
                aborted.append(SimpleNamespace(producer_id=producer, first_offset=offsets[0]))
            else:
                committed += offsets
            log, offset = log + marker(offset, producer, aborts), offset + 1
        elif not ends:
            values = [chance.randbytes(5) * 40 for _ in range(chance.randint(1, 4))]
            log += batch(offset, values, chance.randrange(5), producer or -1)
            offsets = range(offset, offset := offset + len(values))
            (pending.setdefault(producer, []) if producer else committed).extend(offsets)
    return log, aborted, sorted(committed)


@pytest.mark.parametrize("seed", range(40))
def test_a_fetch_reads_as_it_does_for_the_client_wherever_it_starts_or_is_cut_short(seed):
    chance = random.Random(seed)
    log, aborted, committed = transactional_log(chance)

    def read(client, data, start=0):
        part, found = fetched(client, data, aborted, start), []
        while part:
            found += part.take(3)
        return found, part.next_fetch_offset

    assert [record.offset for record in read("ours", log)[0]] == committed
    for _ in range(10):
        data, start = log[: chance.randint(0, len(log))], chance.randrange(5)
        assert read("ours", data, start) == read("theirs", data, start)


def test_a_damaged_batch_is_fetched_again_from_its_first_record():
    damaged = bytearray(batch(5, [b"v"] * 2))
    damaged[DefaultRecordBatch.HEADER_STRUCT.size] += 2  # the size of its first record
    part = fetched("ours", batch(3, [b"v"] * 2) + checksummed(damaged), start=4)
    assert ([record.offset for record in part.take(9)], part.next_fetch_offset) == ([4], 5)


def test_the_format_from_before_transactions_is_still_read():
    builder = MemoryRecordsBuilder(magic=1, compression_type=0, batch_size=2**20)
    builder.append(1, None, b"old")
    builder.close()
    assert [record.value for record in fetched("ours", builder.buffer()).take(9)] == [b"old"]


@pytest.mark.parametrize("codec", range(5))
def test_a_batch_whose_own_records_are_cut_short_is_refused(codec):
    whole = batch(0, [bytes(500)] * 3, codec)
    for length in range(DefaultRecordBatch.HEADER_STRUCT.size, len(whole) - 8, 7):
        with pytest.raises(CorruptRecordError):
            records_in(whole[:length])


def test_a_header_key_that_is_not_text_does_not_stop_the_daemon(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        deployment.start().ready()
        produce = [require("kcat"), "-P", "-b", broker.bootstrap, "-t", deployment.input]
        record = b'{"domain": "spam", "outputs": {"a": 1}}'
        subprocess.run([*produce, "-H", b"\xff=1"], input=record, check=True)
        assert deployment.settled({"spam": 1})

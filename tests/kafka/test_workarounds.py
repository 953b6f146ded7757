"""Our reader of record batches, against the client's own and on a real broker."""

import subprocess
import sys
from operator import attrgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.producer.sender import Sender
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import decode_varint

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka import clients
from streamacc._kafka.clients import batches, workarounds
from tests.support.daemon import Deployment
from tests.support.programs import require

FIELDS = attrgetter(
    "size_in_bytes", "offset", "timestamp", "timestamp_type", "key", "value", "headers"
)
APPEND_TIME_AT = 22  # the byte of a batch's attributes that holds its kind of time
RECORD_COUNT_AT = 60  # the last byte of its header

fields = st.none() | st.binary(max_size=300)
records = st.tuples(st.integers(0, 2**42), fields, fields, st.lists(st.tuples(st.text(), fields)))


@given(st.lists(records, min_size=1), st.integers(0, 4), st.booleans())
def test_a_batch_reads_as_it_does_for_the_client(written, codec, append_time):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**24)
    for number, record in enumerate(written):
        builder.append(70 * number, *record)  # with gaps, as compaction leaves
    data = builder.build()
    data[APPEND_TIME_AT] |= DefaultRecordBatch.TIMESTAMP_TYPE_MASK * append_time
    theirs = DefaultRecordBatch(data)
    theirs._maybe_uncompress()
    ours = batches.records_in(DefaultRecordBatch(data))
    assert list(map(FIELDS, ours)) == [FIELDS(next(theirs)) for _ in written]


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
                list(batches.records_in(DefaultRecordBatch(damaged)))
    else:
        list(batches.records_in(DefaultRecordBatch(damaged)))


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_is_unpacked_up_to_the_limit_and_no_further(codec, monkeypatch):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**24)
    for number in range(3):
        builder.append(number, 1, None, bytes(400_000), [])
    data = builder.build()
    assert [len(r.value) for r in batches.records_in(DefaultRecordBatch(data))] == [400_000] * 3
    monkeypatch.setattr(batches, "MOST_BATCH_BYTES", 2**20)
    (stand_in,) = batches.records_in(DefaultRecordBatch(data))
    assert (stand_in.offset, batches.rejection_of(stand_in).reason) == (2, "too_large")


UNDER_A_CAP = """
import resource, zstandard
from kafka.record.default_records import DefaultRecordBatch
from streamacc._kafka.clients import batches

resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
header = DefaultRecordBatch.HEADER_STRUCT.pack(0, 0, 0, 2, 0, 4, 0, 1, 1, -1, -1, -1, 1)
batch = DefaultRecordBatch(header + zstandard.compress(bytes(2**24)) * 1024)
print(*(batches.rejection_of(record).reason for record in batches.records_in(batch)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to the cap")
def test_a_batch_of_16_gib_is_refused_within_one_gib_of_memory():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, timeout=60)
    assert done.stdout == b"too_large\n", done.stderr


def test_a_client_that_lacks_a_name_that_we_replace_is_refused_at_the_start(monkeypatch):
    monkeypatch.delattr(Sender, "_can_split")
    workarounds.install.cache_clear()
    with pytest.raises(ConfigError, match=r"no Sender\._can_split; install 3\.0\.13"):
        clients.check_client(KafkaSettings())


def test_a_header_key_that_is_not_text_does_not_stop_the_daemon(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        deployment.start().ready()
        produce = [require("kcat"), "-P", "-b", broker.bootstrap, "-t", deployment.input]
        record = b'{"domain": "spam", "outputs": {"a": 1}}'
        subprocess.run([*produce, "-H", b"\xff=1"], input=record, check=True)
        assert deployment.settled({"spam": 1})

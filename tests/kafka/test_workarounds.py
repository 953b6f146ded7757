"""Our reader of record batches, against the client's own and on a real broker."""

import subprocess
from operator import attrgetter

from hypothesis import given
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from streamacc._kafka import workarounds
from tests.support.daemon import Deployment
from tests.support.programs import require

FIELDS = attrgetter(
    "size_in_bytes", "offset", "timestamp", "timestamp_type", "key", "value", "headers"
)
APPEND_TIME_AT = 22  # the byte of a batch's attributes that holds its kind of time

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
    ours = workarounds._records_in(DefaultRecordBatch(data))
    assert list(map(FIELDS, ours)) == [FIELDS(next(theirs)) for _ in written]


def test_a_header_key_that_is_not_text_does_not_stop_the_daemon(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        deployment.start().ready()
        produce = [require("kcat"), "-P", "-b", broker.bootstrap, "-t", deployment.input]
        record = b'{"domain": "spam", "outputs": {"a": 1}}'
        subprocess.run([*produce, "-H", b"\xff=1"], input=record, check=True)
        assert deployment.settled({"spam": 1})

"""Record batches as a broker serves them, read with our patches ("ours") or without ("theirs")."""

import importlib.util
import struct
from functools import cache
from unittest import mock

from kafka import TopicPartition
from kafka.consumer import fetcher
from kafka.record import default_records
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

from streamacc._kafka.clients import workarounds

_CHECKSUM_AT, _ATTRIBUTES_AT = 17, 21


def batch(offset, values, codec=0, producer=-1, key=None, headers=()):
    numbers = (producer, 0, 0) if producer > 0 else (-1, -1, -1)
    builder = DefaultRecordBatchBuilder(2, codec, producer > 0, *numbers, batch_size=2**30)
    for number, value in enumerate(values):
        builder.append(number, 1, key, value, list(headers))
    return struct.pack(">q", offset) + builder.build()[8:]


def marker(offset, producer, aborts, compacted=False):
    values = [] if compacted else [bytes(6)]
    data = bytearray(batch(offset, values, 0, producer, struct.pack(">hh", 0, not aborts)))
    data[_ATTRIBUTES_AT + 1] |= DefaultRecordBatch.CONTROL_MASK
    return checksummed(data)


def checksummed(data):
    checksum = calc_crc32c(bytes(data[_ATTRIBUTES_AT:]))
    return bytes(data[:_CHECKSUM_AT] + checksum.to_bytes(4) + data[_ATTRIBUTES_AT:])


@cache
def unpatched(module):
    """A second copy of one of the client's modules."""
    copy = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(copy)
    return copy


def fetched(client, data, aborted=(), start=0):
    """What the fetcher makes of one partition's bytes, for a consumer of committed records."""
    workarounds.install()
    module, records = fetcher, MemoryRecords(data)
    found = list(iter(records.next_batch, None))
    if client == "theirs":
        module = unpatched(fetcher)
        found = [unpatched(default_records).DefaultRecordBatch(each._buffer) for each in found]
    return module.Fetcher.PartitionRecords(
        start,
        TopicPartition("t", 0),
        mock.Mock(next_batch=iter([*found, None]).__next__),
        isolation_level=fetcher.IsolationLevel.READ_COMMITTED,
        aborted_transactions=aborted,
    )

"""What is on the broker's disk, which shows that a test has met the case that it is meant for."""

import struct
from contextlib import suppress

_HEADER = struct.Struct(">8xi9xh34xi")  # of a batch: its length, attributes and number of records
_LENGTH_ENDS = 12
_CODEC, _CONTROL = 0x07, 0x20


def codecs(broker, topic, partition="*"):
    """The numbers of the codecs in use: 0 is none, then gzip, snappy, lz4 and zstd."""
    batches = (batch for segment in _segments(broker, topic, partition) for batch in segment)
    return {attributes & _CODEC for attributes, _ in batches}


def expired_markers(broker, topic):
    """How many transaction markers are now empty. One that ends a segment may yet go."""
    batches = (batch for segment in _segments(broker, topic) for batch in segment[:-1])
    return sum(1 for attributes, records in batches if attributes & _CONTROL and not records)


def _segments(broker, topic, partition="*"):
    for path in broker.data.glob(f"{topic}-{partition}/*.log"):
        with suppress(FileNotFoundError):  # the cleaner took it
            yield list(_batches(path.read_bytes()))


def _batches(data):
    at = 0
    while at + _HEADER.size <= len(data):
        length, attributes, records = _HEADER.unpack_from(data, at)
        yield attributes, records
        at += _LENGTH_ENDS + length

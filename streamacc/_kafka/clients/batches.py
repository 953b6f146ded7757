"""Unpacks a batch of records, in place of kafka-python's reader.

That one never gets past a header key that is not UTF-8, which Kafka allows, and it unpacks
a compressed batch whatever its size. It also takes twice as long.
"""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame
import zstandard
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import CorruptRecordError
from kafka.record.util import decode_varint

from streamacc._records.rejection import Rejection

MOST_BATCH_BYTES = 128 * 2**20
_STEP_BYTES = 2**17
_NULL = 1  # the length -1, as a varint
_new_tuple = tuple.__new__  # in half the time of a named tuple's own constructor

# By the codec's number. Snappy packs no more than about twenty to one, so it is unpacked whole.
_UNPACKERS: dict[int, Callable[[bytes], Any]] = {
    1: lambda packed: gzip.GzipFile(fileobj=io.BytesIO(packed)),
    2: lambda packed: io.BytesIO(snappy_decode(packed)),
    3: lambda packed: lz4.frame.LZ4FrameFile(io.BytesIO(packed)),
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}


class OversizedBatch(bytes):
    """The empty value of the one record that stands for a batch too large to unpack."""

    records: int


def rejection_of(record: Any) -> Rejection | None:
    if not isinstance(record.value, OversizedBatch):
        return None
    return Rejection(
        "too_large",
        f"the compressed batch of {record.value.records:,} records that ends here unpacks to over "
        f"{MOST_BATCH_BYTES // 2**20} MiB; lower the producer's batch size",
    )


class WholeBatch:
    """What the fetcher is given as a batch's only record. Its value is a tuple of the batch.

    So the fetcher decides which batches were committed, and does no work for each record.
    """

    size_in_bytes = timestamp = timestamp_type = 0
    key = headers = checksum = None

    def __init__(self, batch: Any) -> None:
        self.value, self.offset = (batch,), batch.base_offset - 1  # none of it has been read yet

    def validate_crc(self) -> bool:
        return True  # the batch has the checksum, and the fetcher has checked it


def records_in(batch: Any, fetched: Any) -> Iterator[ConsumerRecord]:
    """As the fetcher would give them. It is told how far they have been read."""
    data, at, clock = _unpacked(batch), 0, batch.timestamp_type
    (topic, partition), epoch = fetched.topic_partition, batch.leader_epoch
    if data is None:
        stand_in = OversizedBatch()
        stand_in.records = batch.records_count
        fetched.bytes_read += MOST_BATCH_BYTES
        fetched.next_fetch_offset = batch.next_offset
        place = topic, partition, epoch, batch.last_offset, batch.max_timestamp, clock
        yield ConsumerRecord(*place, None, stand_in, [], None, -1, 0, -1)
        return
    first_offset, first_time = batch.base_offset, batch.first_timestamp
    appended, length = batch.max_timestamp if clock == batch.LOG_APPEND_TIME else None, len(data)
    try:
        for _ in range(batch.records_count):
            size, start = decode_varint(data, at)
            later, at = decode_varint(data, start + 1)  # past a byte of attributes, never used
            further, at = decode_varint(data, at)
            key_size, at = (-1, at + 1) if data[at] == _NULL else decode_varint(data, at)
            key = None if key_size < 0 else data[at : (at := at + key_size)]
            value_size, at = decode_varint(data, at)
            value = None if value_size < 0 else data[at : (at := at + value_size)]
            headers, headers_size, at = _headers(data, at) if data[at] else ([], -1, at + 1)
            if at - start != size or at > length:
                raise ValueError("a record does not have the size that it states")
            offset, time = first_offset + further, appended or first_time + later
            fetched.bytes_read += size
            fetched.next_fetch_offset = offset + 1
            yield _new_tuple(ConsumerRecord, (
                topic, partition, epoch, offset, time, clock, key, value, headers, None,
                key_size, value_size, headers_size,
            ))  # fmt: skip
        if at != length:
            raise ValueError("bytes follow the last record")
    except (ValueError, IndexError) as error:
        raise CorruptRecordError(f"the batch at offset {first_offset}: {error}") from None


def _headers(data: bytes, at: int) -> tuple[list[tuple[str, bytes | None]], int, int]:
    """A record's headers, the size of their text, and where they end."""
    headers: list[tuple[str, bytes | None]] = []
    size, (count, at) = 0, decode_varint(data, at)
    if count < 0:
        raise ValueError("a record has fewer than no headers")
    while len(headers) < count:
        name, at = _field(data, at)
        content, at = _field(data, at)
        if name is None:
            raise ValueError("a header has no key")
        headers.append((name.decode(errors="replace"), content))
        size += len(name) + len(content or b"")
    return headers, size, at


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)


def _unpacked(batch: Any) -> bytes | None:
    packed = bytes(memoryview(batch._buffer)[batch.HEADER_STRUCT.size :])
    if not batch.compression_type:
        return packed
    whole = io.BytesIO()
    try:
        with _UNPACKERS[batch.compression_type](packed) as stream:
            while whole.write(stream.read(_STEP_BYTES)):
                if whole.tell() > MOST_BATCH_BYTES:
                    return None
    except Exception as error:  # noqa: BLE001 - each codec has errors of its own
        raise CorruptRecordError(f"the batch at offset {batch.base_offset}: {error!r}") from None
    return whole.getvalue()

"""Unpacks a batch of records, in place of kafka-python's reader.

That one never gets past a header key that is not UTF-8, which Kafka allows, and it unpacks
a compressed batch whatever its size.
"""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame
import msgspec
import zstandard
from kafka.codec import snappy_decode
from kafka.errors import CorruptRecordError
from kafka.record.util import decode_varint

from streamacc._records.rejection import Rejection

MOST_BATCH_BYTES = 128 * 2**20
_STEP_BYTES = 2**17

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


class _BatchRecord(msgspec.Struct, gc=False):
    """What the fetcher asks of a record, without the cost of the client's properties."""

    size_in_bytes: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    checksum: None = None

    def validate_crc(self) -> bool:
        return True  # the batch has the checksum, and the fetcher has checked it


def records_in(batch: Any) -> Iterator[_BatchRecord]:
    data, at, clock = _unpacked(batch), 0, batch.timestamp_type
    if data is None:
        stand_in = OversizedBatch()
        stand_in.records = batch.records_count
        place = MOST_BATCH_BYTES, batch.last_offset, batch.max_timestamp, clock
        yield _BatchRecord(*place, None, stand_in, [])
        return
    first_offset, first_time = batch.base_offset, batch.first_timestamp
    appended = batch.max_timestamp if clock == batch.LOG_APPEND_TIME else None
    try:
        for _ in range(batch.records_count):
            size, start = decode_varint(data, at)
            later, at = decode_varint(data, start + 1)  # past a byte of attributes, never used
            further, at = decode_varint(data, at)
            key, at = _field(data, at)
            value, at = _field(data, at)
            count, at = decode_varint(data, at)
            headers: list[tuple[str, bytes | None]] = []
            while len(headers) < count:
                name, at = _field(data, at)
                content, at = _field(data, at)
                if name is None:
                    raise ValueError("a header has no key")
                headers.append((name.decode(errors="replace"), content))
            if count < 0 or at - start != size or at > len(data):
                raise ValueError("a record does not have the size that it states")
            time = appended or first_time + later
            yield _BatchRecord(size, first_offset + further, time, clock, key, value, headers)
        if at != len(data):
            raise ValueError("bytes follow the last record")
    except (ValueError, IndexError) as error:
        raise CorruptRecordError(f"the batch at offset {first_offset}: {error}") from None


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

"""What Avro and Protobuf share, once a payload has become plain values."""

from collections.abc import Callable
from typing import Any

import msgspec

from streamacc._records.record import Decode, Headers, refuse_framed, wrong_size
from streamacc._records.rejection import Rejection

_FLOAT32_PRECISION = 2.0**-24


def unframed_decoder(most_bytes: int, shape: Any, parse: Callable[[bytes], Any]) -> Decode:
    """A value of no bytes is sound here, since that is how Protobuf writes all zeros."""
    parse = shaped(parse, shape)

    def decode(value: bytes | None, headers: Headers = ()) -> Any:
        if value is None or len(value) > most_bytes:
            raise wrong_size(value, most_bytes)
        refuse_framed(value, headers)
        return parse(value)

    return decode


def shaped(parse: Callable[[bytes], Any], shape: Any) -> Callable[[bytes], Any]:
    """A schema has every field in every record, so those that are empty count as left out."""
    if shape is Any:
        return parse

    def parse_shaped(payload: bytes) -> Any:
        plain = parse(payload)
        if type(plain) is dict and not all(plain.values()):
            plain = {k: v for k, v in plain.items() if v or (v == 0 and k != "timestamp")}
        try:
            return msgspec.convert(plain, shape)
        except msgspec.ValidationError as error:
            raise Rejection("invalid_record", str(error)) from None

    return parse_shaped


def as_written(number: float) -> float:
    """The number of up to six decimals that a 32-bit float stands for, if there is one.

    Such a float cannot hold 0.7, and what it holds instead is below a threshold of 0.7.
    """
    if not -1e9 < number < 1e9:
        return number
    short = round(number * 1e6) / 1e6
    return short if abs(short - number) <= abs(number) * _FLOAT32_PRECISION else number

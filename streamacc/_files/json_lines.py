"""Reads JSON Lines, as objects and as the rows of a table."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.roles import ReadOptions, find_roles
from streamacc._files.rows import TableRows, block_of
from streamacc._files.text import Text
from streamacc._records.batch import Block
from streamacc._records.record import json_decoder
from streamacc._records.rejection import Rejection

Objects: TypeAlias = Iterable[tuple[int, dict[str, Any]]]  # each with its line

_CHARACTERS = 2**19
_ROWS = 2**12
_WHOLE = "each line must be one whole JSON object"


def json_objects(text: Text) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json_decoder(text.longest_line, Any)
    while True:
        first = text.line
        if not (chunk := text.read(_CHARACTERS)):
            return
        for line, written in enumerate(chunk.split("\n"), first):
            if written := written.strip(" \t\xa0\ufeff"):
                try:
                    value = decode(written.encode())
                except Rejection as rejection:
                    way_out = f"; {_WHOLE}" * (rejection.reason == "not_json")
                    raise text.error(line, rejection.detail + way_out) from None
                if type(value) is not dict:
                    raise text.error(line, _WHOLE)
                yield line, value


def flat_blocks(
    name: str, objects: Objects, config: Config, options: ReadOptions
) -> Iterator[Block]:
    """Each object is a row, and each of its keys a column, as pandas writes them."""
    start, objects, steady = 0, iter(objects), dict[str, None]()
    while run := list(islice(objects, _ROWS)):
        lines, values = zip(*run, strict=True)
        names = steady | dict.fromkeys(chain.from_iterable(values))
        roles = find_roles(list(names), config, options, f"{name}, line {lines[0]}")
        if len(roles.outputs) > (limit := config.limits.classifiers):
            problem = f"these lines have more keys than limits.classifiers, {limit}"
            raise InputError(f"{name}, lines {lines[0]} to {lines[-1]}: {problem}")
        steady = dict.fromkeys(name for name in names if name in roles.names)
        columns = {key: [value.get(key) for value in values] for key in steady}
        rows = TableRows(name, lines, range(start, start + len(run)), columns)
        yield block_of(rows, roles, config, options)
        start += len(run)

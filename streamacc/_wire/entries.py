"""Durable state as a few keyed entries, which knows which of them are still to be stored."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgspec

from streamacc._wire.monitors import VERSION, Entry

E = TypeVar("E", bound=Entry)


class Entries(Generic[E]):
    """Entries of one kind, stored as `name/number`. A domain has a dozen, mostly empty."""

    __slots__ = ("_kind", "changed", "held", "name")

    def __init__(self, name: str, kind: type[E]) -> None:
        self.name = name
        self.held: dict[int, E] = {}
        self._kind = kind
        self.changed: dict[int, None] = {}  # a quarter of the size of a set

    @property
    def gone(self) -> bool:
        """Whether nothing is held, and every deletion has been handed over."""
        return not self.held and not self.changed

    def in_order(self) -> list[tuple[int, E]]:
        return sorted(self.held.items())

    def add(self, entry: E) -> int:
        number = max(self.held, default=-1) + 1
        self.put(number, entry)
        return number

    def put(self, number: int, entry: E) -> None:
        self.held[number] = entry
        self.changed[number] = None

    def replace_all(self, entries: Sequence[E]) -> None:
        """Hold just these, in this order. Only those that differ are stored again."""
        self.drop(*[number for number in self.held if number >= len(entries)])
        for number, entry in enumerate(entries):
            if self.held.get(number) != entry:
                self.put(number, entry)

    def drop(self, *numbers: int) -> None:
        for number in numbers:
            del self.held[number]
            self.changed[number] = None

    def changes(self) -> dict[str, bytes | None]:
        """The entries changed since the last call, with None for those deleted."""
        changed, self.changed = sorted(self.changed), {}
        return {
            f"{self.name}/{n}": msgspec.msgpack.encode(self.held[n]) if n in self.held else None
            for n in changed
        }

    def decode(self, key: str, value: bytes) -> E:
        try:
            version = msgspec.msgpack.decode(value, type=Entry).version
            if version == VERSION:
                return msgspec.msgpack.decode(value, type=self._kind)
        except msgspec.DecodeError as error:
            raise ValueError(f'the stored entry "{key}" is damaged: {error}') from None
        raise ValueError(
            f'the stored entry "{key}" has version {version}, and this release reads {VERSION}; '
            "upgrade streamacc"
        )


class Store:
    """All the entries of one monitor."""

    def __init__(self, *kinds: Entries[Any]) -> None:
        self._kinds = kinds

    @property
    def gone(self) -> bool:
        return all(entries.gone for entries in self._kinds)

    def changes(self) -> dict[str, bytes | None]:
        changes: dict[str, bytes | None] = {}
        for entries in self._kinds:
            if entries.changed:
                changes |= entries.changes()
        return changes

    def forget(self) -> None:
        for entries in self._kinds:
            entries.drop(*entries.held)

    def takes(self, key: str) -> bool:
        return any(key.partition("/")[0] == entries.name for entries in self._kinds)

    def restore(self, key: str, value: bytes) -> None:
        name, _, number = key.partition("/")
        if (entries := next((each for each in self._kinds if each.name == name), None)) is None:
            raise ValueError(f'the stored entry "{key}" is of an unknown kind; upgrade streamacc')
        entries.held[int(number)] = entries.decode(key, value)

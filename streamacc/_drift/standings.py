"""Each classifier's stored baseline and alarm, by place and by kind of evidence."""

from collections.abc import Container
from typing import NamedTuple

from streamacc._config.domain import unversioned, version_order
from streamacc._drift.founded import Place
from streamacc._drift.versions import Versions
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import Standing

_MOST_RETIRED = 2  # versions of a model


class Key(NamedTuple):
    segment: Place
    check: str  # `reference`, or the name of the measures that labels are read by
    classifier: str


class Standings(Store):
    def __init__(self) -> None:
        self._stored = Entries("standing", Standing)
        super().__init__(self._stored)
        self._numbers: dict[Key, int] = {}

    def restore(self, key: str, value: bytes) -> None:
        super().restore(key, value)
        held = self._stored.held[number := int(key.partition("/")[2])]
        self._numbers[Key(held.segment, held.check, held.classifier)] = number

    @property
    def any_raised(self) -> bool:
        return any(standing.raised for standing in self._stored.held.values())

    def items(self) -> list[tuple[Key, Standing]]:
        return [(key, self._stored.held[number]) for key, number in self._numbers.items()]

    def get(self, key: Key) -> Standing | None:
        return self._stored.held.get(self._numbers.get(key, -1))

    def of(self, key: Key, now: float) -> Standing:
        """Or a new one. A spell is the traffic's, so it passes on to the next version."""
        if stored := self.get(key):
            return stored
        spells = (elder.spell for elder in reversed(self._siblings(key)) if elder.spell)
        return Standing(*key, born=now, seen_at=now, spell=next(spells, None))

    def put(self, key: Key, standing: Standing, deployed: Container[str]) -> None:
        """A new version makes room for itself among those that are no longer `deployed`."""
        if (stored := self.get(key)) is None:
            self._retire_others(key, deployed)
            self._numbers[key] = self._stored.add(standing)
        elif standing != stored:
            self._stored.put(self._numbers[key], standing)

    def keep_only(self, checks: Container[str], seen_since: float, born_since: float) -> None:
        lapsed = [
            self._numbers.pop(Key(each.segment, each.check, each.classifier))
            for each in self._stored.held.values()
            if each.seen_at < seen_since or each.born < born_since or each.check not in checks
        ]
        self._stored.drop(*lapsed)

    def forget_replaced(self, classifier: str, absence: float) -> None:
        """A version that comes back after others have run without it is a release like any."""
        if "@" not in classifier:
            return
        model = unversioned(classifier)
        versions = [(k, s) for k, s in self.items() if unversioned(k.classifier) == model]
        own = {key: standing for key, standing in versions if key.classifier == classifier}
        if not own or any(standing.raised for standing in own.values()):
            return
        if max(s.seen_at for _, s in versions) > max(s.seen_at for s in own.values()) + absence:
            self._stored.drop(*map(self._numbers.pop, own))

    def inherited(self, key: Key, standing: Standing, versions: Versions, reset: bool) -> bytes:
        """The baseline of the last version whose examples it takes over, if there is one."""
        for elder in reversed(self._siblings(key)):
            replaced = versions.alternatives(key.classifier, [elder.classifier])
            # A reset accepts all the versions that are there.
            accepted = reset and elder.born == standing.born
            older = _seniority(elder) < _seniority(standing)
            if replaced and elder.usual and older and not accepted:
                return elder.usual
        return b""

    def _siblings(self, key: Key) -> list[Standing]:
        """The other versions of its model, oldest first."""
        if "@" not in key.classifier:
            return []
        model = unversioned(key.classifier)
        same = (s for k, s in self.items() if k[:2] == key[:2] and k != key)
        return sorted((s for s in same if unversioned(s.classifier) == model), key=_seniority)

    def _retire_others(self, key: Key, deployed: Container[str]) -> None:
        gone = [each for each in self._siblings(key) if each.classifier not in deployed]
        for standing in sorted(gone, key=lambda each: bool(each.usual))[:-_MOST_RETIRED]:
            self._stored.drop(self._numbers.pop(key._replace(classifier=standing.classifier)))


def _seniority(standing: Standing) -> tuple[float, list[tuple[int, str]]]:
    return standing.born, version_order(standing.classifier)

"""Drift of free answers and real values: whether some pairs lie further apart than they used to.

A classifier that wanders off moves away from all the others, and they stay as close as they
were. So the one to name is the one without which no pair has moved. The baseline is the median of
its snapshots, so that a wild value in one of them changes nothing, and a move must be large
against how much they vary, as well as against sampling noise. For real values, see `seasons`.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._drift.blocks import BLOCK_BYTES, beyond_agreement
from streamacc._drift.seasons import Seasons, Spell, profile_rows, profiles_of, still
from streamacc._drift.verdict import LINGER, QUIET, SHIFTED, DriftVerdict, z_of
from streamacc._drift.versions import Versions
from streamacc._kinds import KINDS
from streamacc._methods.contract import Solution
from streamacc._methods.likeness import Triples
from streamacc._summaries.agreement import Gaps, median_where
from streamacc._summaries.cells import Bools
from streamacc._summaries.table import Table
from streamacc._wire.monitors import GapBlock, Snapshot

_MOST_SNAPSHOTS = 24

_FEWEST_IN_COMMON = 30
_WILD = 0.35  # a relative standard error that only one or two examples can cause
_MEDIAN_TO_DEVIATION = 1.48
_MARGIN = 6.0  # in z², by which the best explanation must beat the next
_PATIENCE = 2.0  # a close call may clear up, until the evidence is this many times enough
_BYSTANDER = 0.4  # of the suspect's own move: smaller ones need no explaining


def learnt_gaps(start: float, end: float, span: Table, found: Solution | None) -> GapBlock:
    """Of some of the window's panes. The errors are the whole window's."""
    gaps = Gaps.of(span)
    i, j = np.triu_indices(len(gaps.classifiers), 1)
    pairs = np.array([gaps.overlap, gaps.rms, gaps.stderr], "<f8")[:, i, j].tobytes()
    errors = dict(zip(found.classifiers, found.error.tolist(), strict=True)) if found else {}
    profiles = profiles_of(span.moments) if span.moments else {}
    labelled = bool(beyond_agreement(found))
    return GapBlock(start, end, [Snapshot(gaps.classifiers, pairs, errors, profiles, labelled)])


def merged_gaps(era: GapBlock, block: GapBlock) -> GapBlock:
    """When there are too many snapshots, every other one goes, but never the newest."""
    snapshots = era.snapshots + block.snapshots
    fitting = BLOCK_BYTES // (1 + len(snapshots[-1].pairs))
    while len(snapshots) > max(1, min(_MOST_SNAPSHOTS, fitting)):
        snapshots = snapshots[::-2][::-1]
    return GapBlock(era.start, block.end, snapshots)


def gaps_in(snapshot: Snapshot) -> Gaps:
    width = len(snapshot.classifiers)
    i, j = np.triu_indices(width, 1)
    arrays = np.zeros((3, width, width))
    arrays[:, i, j] = arrays[:, j, i] = np.frombuffer(snapshot.pairs, "<f8").reshape(3, len(i))
    return Gaps(snapshot.classifiers, *arrays)


class GapComparison:
    """It serves for as long as the baseline and the window's `versions` stay the same."""

    def __init__(
        self,
        blocks: Sequence[GapBlock],
        window: Table,
        settings: DomainSettings,
        false_alarms: float,
    ) -> None:
        self.versions = Versions.of(window)
        self._names = names = window.classifiers
        self._groups = settings.groups_among(names)
        snapshots = [snapshot for block in blocks for snapshot in block.snapshots]
        past = [gaps_in(snapshot).select(self._as_then(snapshot)) for snapshot in snapshots]
        rms, stderr, overlap = np.array([(g.rms, g.stderr, g.overlap) for g in past]).swapaxes(0, 1)
        usable = (overlap > 0) & ~np.eye(len(names), dtype=bool)
        amounts = not KINDS[settings.kind].right_or_wrong
        self._seasons = None
        if amounts:
            profiles = np.array([profile_rows(s.profiles, self._as_then(s)) for s in snapshots])
            spreads = profiles[:, 0]
            idle = still(spreads)[:, None, None]
            both_constant = spreads[:, :, None] + spreads[:, None] == 0
            usable &= (stderr <= _WILD * rms) & ~idle & ~both_constant
            self._seasons = Seasons(rms, stderr, usable, np.where(idle, np.nan, profiles))
        self._known = (overlap * usable).sum(axis=0) >= _FEWEST_IN_COMMON
        self._usual = median_where(rms, usable, axis=0)
        varies = _MEDIAN_TO_DEVIATION * median_where(abs(rms - self._usual), usable, axis=0)
        noise = median_where(stderr, usable, axis=0) ** 2
        of_median = np.pi / 2 * np.maximum(varies**2, noise) / np.maximum(usable.sum(axis=0), 1)
        self._variance = np.maximum(varies**2 - noise, 0) + of_median
        self._sure = z_of(false_alarms / max(1, self._known.sum()))

        if amounts:
            self._measure, self._least = "unshared_rmse", settings.drift.min_gap_rise * self._usual
        else:
            rise = settings.drift.min_error_rise * (1 - self._usual**2)
            self._measure, self._least = "error", np.sqrt(self._usual**2 + rise) - self._usual
        self._errors = self._usual_errors(snapshots)
        # Apart, since figures by agreement leave out the error that all the classifiers share.
        self._errors_by = {
            labelled: self._usual_errors([s for s in snapshots if s.labelled in {labelled, None}])
            for labelled in (False, True)
        }

    def errors(self, _window: Table, solution: Solution | None) -> dict[str, float]:
        """In the baseline, on the same footing as the solution's: by labels, or by agreement."""
        if solution is None:
            return self._errors
        labelled = bool(beyond_agreement(solution))
        converted = self._with_shared_error(self._errors_by[not labelled], solution)
        return converted | self._errors_by[labelled]

    def verdict(self, window: Table, before: DriftVerdict) -> DriftVerdict:
        """`before` is the last verdict, which stands on less evidence than it took to reach."""
        gaps = Gaps.of(window)
        known = self._known & (gaps.overlap >= _FEWEST_IN_COMMON)
        witnesses = Triples.of(gaps, self._groups).separate & known
        rise = np.where(known, gaps.rms - self._usual, 0)
        bar, least = LINGER if before.alarming else 1.0, self._least
        if self._seasons and window.moments:
            risen = witnesses & (rise >= bar * np.maximum(least, self._sure * gaps.stderr))
            spread, offset, _ = profile_rows(profiles_of(window.moments), self._names)
            spell = Spell(gaps, witnesses, risen, spread, offset)
            if (found := self._by_signs(self._seasons, spell, before.culprit)).alarming:
                return found
            least = np.maximum(least, self._seasons.allowed_rise(spell) * self._usual)

        z = np.maximum(rise, 0) / np.sqrt(self._variance + gaps.stderr**2 + 1e-200)
        strength = (z * (rise >= bar * least)).max(initial=0) / (bar * self._sure)
        if strength < 1:
            return QUIET

        unexplained = (z**2).sum() / 2 - (z**2).sum(axis=1)
        suspect, rival = np.argsort(unexplained)[:2]
        name, others = self._names[suspect], np.arange(len(z)) != suspect
        if not self._can_name(suspect, witnesses):
            return SHIFTED
        own_rise = np.median(rise[suspect, witnesses[suspect]])
        moved = rise >= np.maximum(self._least / 2, _BYSTANDER * own_rise)
        if (moved & (z >= self._sure))[others][:, others].any():
            return SHIFTED
        if name != before.culprit and unexplained[rival] - unexplained[suspect] < _MARGIN:
            return SHIFTED if strength >= _PATIENCE else QUIET
        return DriftVerdict(name, (self._measure,))

    def _by_signs(self, seasons: Seasons, spell: Spell, culprit: str | None) -> DriftVerdict:
        """The `culprit` stays named when a second one breaks, and while nothing can be seen."""
        if culprit in self._errors and still(spell.spread):
            return DriftVerdict(culprit, (self._measure,))
        broken = [
            name
            for j, name in enumerate(self._names)
            if self._can_name(j, spell.witnesses) and seasons.broken(j, spell, name == culprit)
        ]
        if len(broken) == 1:
            return DriftVerdict(broken[0], (self._measure,))
        if culprit in broken:
            return DriftVerdict(culprit, (self._measure,), SHIFTED.warning)
        return SHIFTED if broken else QUIET

    def _can_name(self, j: int, witnesses: Bools) -> bool:
        """It takes two others, which are witnesses of each other too."""
        own = witnesses[j]
        return self._names[j] in self._errors and bool(witnesses[own][:, own].any())

    def _as_then(self, snapshot: Snapshot) -> list[str]:
        """The window's classifiers in a snapshot: a new version is held to the one it replaced."""
        then = snapshot.classifiers
        return [
            name if name in then else max(self.versions.alternatives(name, then), default=name)
            for name in self._names
        ]

    def _usual_errors(self, snapshots: Sequence[Snapshot]) -> dict[str, float]:
        past: dict[str, list[float]] = {}
        for snapshot in snapshots:
            for name, then in zip(self._names, self._as_then(snapshot), strict=True):
                if then in snapshot.errors:
                    past.setdefault(name, []).append(snapshot.errors[then])
        return {name: float(np.quantile(each, 0.5, method="lower")) for name, each in past.items()}

    def _with_shared_error(self, then: dict[str, float], now: Solution) -> dict[str, float]:
        """Errors that rest on other evidence, moved by what sets the median classifier's apart.

        Shared and unshared errors add up in their squares, and chances of being right multiply.
        """
        today = dict(zip(now.classifiers, now.error, strict=True))
        both = np.array([(error, today[name]) for name, error in then.items() if name in today])
        if not len(both):
            return then
        errors, (was, is_now) = np.array([*then.values()]), both.T
        if self._seasons:
            errors = np.sqrt(np.maximum(errors**2 + np.median(is_now**2 - was**2), 0))
        else:
            right = np.median((1 - is_now) / np.maximum(1 - was, 1e-9))
            errors = np.clip(1 - (1 - errors) * right, 0, 1)
        return dict(zip(then, errors.tolist(), strict=True))

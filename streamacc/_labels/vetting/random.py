"""Whether labels can be a random sample of their examples.

Such a sample has the same mix of outputs as the examples of its own time, and more than one class.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamacc._labels.vetting import mix
from streamacc._labels.vetting.advice import NOTHING_FLAGGED, Labelled, Origin
from streamacc._labels.vetting.bands import Bands
from streamacc._labels.vetting.claims import PROOF, Claim, Fault, Verdict, past_faults
from streamacc._summaries.cells import Floats

_TOLERABLE = 1.1  # a ratio between the rates of labels in a group and outside it
_FEW = 20  # labels, short of which a lesser doubt holds them back
_ODD_ALONE = 0.04  # evidence in each label, by which those of one class wait for another
_RARE = 0.001  # a share of positives that may be real, however many examples are flagged
_MIXED = -1


class Expected(NamedTuple):
    """Of a random sample, in each block."""

    least: Floats  # the share of each classifier's outputs that is in each group
    most: Floats
    examples: Floats  # that it was drawn from; infinite where that is not known
    shortest: int = 1  # the fewest blocks that are judged by themselves
    negatives: float = 0.0  # a share that there must be, whatever the outputs

    @classmethod
    def among(cls, counts: Floats, examples: Floats, negatives: float = 0.0) -> "Expected":
        """From the mix of the very examples that it was drawn from."""
        outputs = mix.out_of(counts)  # none for scores, if the counts have lost their bins
        share = counts / np.maximum(outputs, 1)
        most = np.where(outputs > 0, scaled(share, _TOLERABLE), 1)
        return cls(scaled(share, 1 / _TOLERABLE), most, examples, negatives=negatives)


def scaled(share: Floats, odds_ratio: float) -> Floats:
    moved: Floats = share * odds_ratio / (1 + share * (odds_ratio - 1))
    return moved


class RandomSample:
    """Labels that are said to be one."""

    def __init__(
        self,
        origin: Origin,
        classes: Sequence[str],
        labels: Labelled,
        expected: Expected,
        bands: Bands | None = None,
    ) -> None:
        self._origin, self._classes, self._bands = origin, classes, bands or Bands()
        self._labels, self._expected = labels, expected
        self.blocks, _, self._groups = expected.least.shape
        self._sizes = np.bincount(labels.block, minlength=self.blocks)
        seen = mix.mix_of(labels.patterns, len(classes), blocks=(labels.block, self.blocks))
        self._claim = Claim(
            seen.reshape(self.blocks, -1),
            mix.out_of(seen).reshape(self.blocks, -1),
            expected.least.reshape(self.blocks, -1),
            expected.most.reshape(self.blocks, -1),
            expected.shortest,
        )

    def watched(self) -> Verdict:
        """For the daemon, which sees the first labels come one by one, and a feed being mended."""
        first, notice = past_faults(self.refuted, self.blocks, PROOF)
        return Verdict(first) if self._can_be_trusted(first) else Verdict(self.blocks, notice)

    def refuted(self, first: int, proof: float) -> Verdict | None:
        """By the plainest fault from that block on."""
        if run := self._of_one_class(first, proof):
            start, end, label = run
            finding = f"every label is {self._classes[label]}"
        elif fault := self._claim.fault(first, proof):
            start, end, finding = fault.start, fault.end, self._in_words(fault)
        else:
            return None
        return Verdict(end, self._origin.refusal(finding, self._advice(start, end)))

    def has_their_mix(self, proof: float) -> bool:
        return self._claim.fault(0, proof) is None

    def _can_be_trusted(self, first: int) -> bool:
        """The first labels of a review queue would give a wild figure before they are proof."""
        truth = self._labels.between(first, self.blocks).truth
        if not (labels := len(truth)):
            return False
        if (truth == truth[0]).all() and self._of_one_class(first, _ODD_ALONE * labels):
            return False
        evidence = self._evidence(first, self.blocks)
        evidence[:, mix.FIRST_BIN : mix.FIRST_CLASS] = 0  # some bin is always a rare one
        return bool(labels >= _FEW or evidence.max() <= PROOF * labels / _FEW)

    def _of_one_class(self, first: int, proof: float) -> tuple[int, int, int] | None:
        """The first run that lacks the other classes, and as many labels as those would bring."""
        for start, end, label in self._runs(first):
            others, usual_rate = self._share_of_others(start, end, label), 1.0
            if len(before := self._labels.between(first, start).truth):
                others = min(others, (before != label).mean() / 2)
                usual_rate = self._rate(first, start)
            evidence = -self._sizes[start:end].sum() * np.log1p(-others)
            if evidence >= proof and self._rate(start, end) <= usual_rate * (1 - others):
                return start, end, label
        return None

    def _runs(self, first: int) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the class of each run of blocks whose labels are all alike."""
        labels = self._labels.between(first, self.blocks)
        if not self._classes or not len(labels.truth):
            return
        class_of = np.full(self.blocks, _MIXED)
        class_of[labels.block] = labels.truth
        class_of[labels.block[labels.truth != class_of[labels.block]]] = _MIXED
        held = np.unique(labels.block)
        starts = held[np.append(True, np.diff(class_of[held]) != 0)]
        for start, end in pairwise([*starts.tolist(), self.blocks]):
            if 0 <= class_of[start] < len(self._classes):
                yield start, end, int(class_of[start])

    def _share_of_others(self, start: int, end: int, label: int) -> float:
        """The least that is credible. Classifiers may be far off, so if they say q, it is q²/2."""
        own = np.s_[start:end, mix.group_of(label) :: self._groups]
        outputs, given = self._claim.tried[own], self._claim.most[own]
        others = ((outputs * (1 - given)).sum() / max(1, outputs.sum())) ** 2 / 2
        if len(self._classes) == 2:
            others = max(others, self._expected.negatives) if label else min(others, _RARE)
        return float(others)

    def _rate(self, start: int, end: int) -> float:
        return float(
            self._sizes[start:end].sum() / max(1, self._expected.examples[start:end].sum())
        )

    def _in_words(self, fault: Fault) -> str:
        column, group = divmod(fault.group, self._groups)
        name, bounds = self._labels.classifiers[column], self._bands.bounds(column)
        said = mix.in_words(name, group, self._classes, bounds)
        bound = f"at {'most' if fault.allowed < fault.seen else 'least'} {fault.allowed:.1%}"
        return f"{said} on {fault.seen:.1%} of the labelled examples, and on {bound} of all"

    def _advice(self, start: int, end: int) -> str | None:
        if len(self._classes) != 2:
            return None
        claim, flags = self._claim, mix.group_of(1)
        excess = (claim.seen - claim.tried * claim.most)[start:end].sum(axis=0)
        too_many = excess.reshape(-1, self._groups)[:, flags] > 0
        evidence = self._evidence(start, end)[:, flags] * too_many
        favoured = int(evidence.argmax()) if evidence.max() > PROOF / 2 else None
        advice = self._origin.fitting(self._labels.between(start, end), favoured)
        never_flags = not self._expected.most[:, :, flags].any()
        return advice or (NOTHING_FLAGGED if never_flags else None)

    def _evidence(self, start: int, end: int) -> Floats:
        """Classifiers × groups."""
        return self._claim.evidence(start, end).reshape(-1, self._groups)

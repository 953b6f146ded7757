"""Whether labels can be a random sample of their examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._labels.vetting import mix
from streamacc._labels.vetting.advice import Labelled, Origin, fitting, refusal
from streamacc._labels.vetting.claims import PROOF, Claim, Vetted, after_faults
from streamacc._summaries.cells import Cells, Floats, Ints, labels_of

_TOLERABLE = 1.1  # a ratio between the rates of labels in a group and outside it
_FEW = 20  # labels, short of which a lesser doubt holds them back
_RARE = 0.01  # a share of positives that may be real, however many examples are flagged


class Expected(NamedTuple):
    """Of a random sample, in each block."""

    least: Floats  # the share of each classifier's outputs that is in each group
    most: Floats
    unlabelled: Floats  # the share of the examples
    shortest: int = 1
    negative: float = 0.0  # a share of negatives that there must be, whatever the outputs

    @classmethod
    def among(cls, examples: Floats, unlabelled: Floats) -> "Expected":
        """From the mix of the very examples that it was drawn from."""
        outputs = mix.out_of(examples)  # none for scores, if the counts have lost their bins
        share = examples / np.maximum(outputs, 1)
        most = np.where(outputs > 0, scaled(share, _TOLERABLE), 1)
        return cls(scaled(share, 1 / _TOLERABLE), most, unlabelled)


def scaled(share: Floats, odds: float) -> Floats:
    moved: Floats = share * odds / (1 + share * (odds - 1))
    return moved


class RandomSample:
    """Labels that are said to be one, each in a block of time. A file is a single block."""

    def __init__(
        self,
        origin: Origin,
        classes: Sequence[str],
        outputs: tuple[tuple[str, ...], Cells],
        truth: Ints,
        blocks: Ints,
        expected: Expected,
    ) -> None:
        self._origin, self._classes, self._expected = origin, classes, expected
        self._labels, self._blocks = Labelled(outputs[0], labels_of(outputs[1]), truth), blocks
        self._count = len(expected.least)
        seen = mix.mix_of(outputs[1], len(classes), blocks=(blocks, self._count))
        arrays = seen, mix.out_of(seen), expected.least, expected.most
        self._groups = seen.shape[-1]
        seen, tried, least, most = (each.reshape(self._count, -1) for each in arrays)
        self._claim = Claim(seen, tried, least, most, expected.shortest)

    def vetted(self) -> Vetted:
        """For the daemon, which sees the first labels come one by one."""
        first, notice = after_faults(self.refuted, self._count)
        if not (self._blocks >= first).any() or self._too_few_to_trust(first):
            return Vetted(self._count, notice)
        return Vetted(first)

    def refuted(self, first: int, proof: float) -> Vetted | None:
        """The plainest fault from that block on, with the block after it."""
        end, evidence = self._of_one_class(first)
        if evidence >= proof:
            label = self._labels.truth[(first <= self._blocks) & (self._blocks < end)][0]
            finding = f"every one of them is {self._classes[label]}"
        elif fault := self._claim.fault(first, proof):
            column, group = divmod(fault.group, self._groups)
            said = mix.in_words(self._labels.classifiers[column], group, self._classes)
            finding = f"{said} on {fault.seen:.1%} of their examples, and on {fault.bound} of all"
            end = fault.end
        else:
            return None
        return Vetted(end, refusal(self._origin, finding, self._advice(first, end)))

    def _of_one_class(self, first: int) -> tuple[int, float]:
        """The end of the first blocks that have a single class, and the evidence in that.

        Classifiers may be far off, so of the share q that they give to the other classes only q²/2
        is relied on.
        """
        truth, blocks = (each[self._blocks >= first] for each in (self._labels.truth, self._blocks))
        if not (self._classes and len(truth)):
            return first, 0.0
        label = int(truth[blocks.argmin()])
        end = int(blocks[truth != label].min(initial=self._count))
        given = self._expected.most[blocks[blocks < end], :, mix.group_of(label)]
        if not len(given) or label >= len(self._classes):
            return end, 0.0
        others = (1 - given.mean(axis=0).max()) ** 2 / 2
        if len(self._classes) == 2:
            others = max(others, self._expected.negative) if label else min(others, _RARE)
        missed = self._expected.unlabelled[blocks[blocks < end]].mean() >= others
        return end, float(-len(given) * np.log1p(-others) * missed)

    def _too_few_to_trust(self, first: int) -> bool:
        """The first labels of a review queue would give a wild figure before they are proof."""
        if (labels := (self._blocks >= first).sum()) >= _FEW:
            return False
        evidence = self._evidence(first, self._count)
        evidence[:, mix.FIRST_BIN : mix.FIRST_CLASS] = 0  # some bin is always a rare one
        return bool(max(evidence.max(), self._of_one_class(first)[1]) > PROOF * labels / _FEW)

    def _advice(self, first: int, end: int) -> str | None:
        if len(self._classes) != 2:
            return None
        rows, flags = (first <= self._blocks) & (self._blocks < end), mix.group_of(1)
        claim, (names, outputs, truth) = self._claim, self._labels
        more = (claim.seen - claim.tried * claim.most)[first:end].sum(axis=0)[flags :: self._groups]
        evidence = self._evidence(first, end)[:, flags] * (more > 0)
        favoured = int(evidence.argmax()) if evidence.max() > PROOF / 2 else None
        return fitting(self._origin, Labelled(names, outputs[rows], truth[rows]), favoured)

    def _evidence(self, first: int, end: int) -> Floats:
        return self._claim.evidence(np.array([first]), np.array([end])).reshape(-1, self._groups)

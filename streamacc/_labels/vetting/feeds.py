"""Vets a feed of late labels against the examples that they could have been of.

Those are known, and so are their times. So the rate of labels may change as it likes with time, if
it is the same for all the examples of one time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamacc._labels.late.matching import Matches
from streamacc._labels.late.settling import Settling
from streamacc._labels.vetting.advice import Labelled, Origin
from streamacc._labels.vetting.claims import PROOF, PROOF_ONCE, Claim, Verdict, past_faults
from streamacc._labels.vetting.cliff import cliff
from streamacc._labels.vetting.mix import mix_of
from streamacc._labels.vetting.random import Expected, RandomSample
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, Ints, coarse

REVIEWS, REST = "flagged.reported", "reported"  # the keys of two feeds; a lone one has None
_FEWEST_IN_BLOCK, _MOST_BLOCKS = 100, 500
_STRAY = 0.02  # a share of labels that may be at odds with the config
_FALSE_FLAGS = 0.1  # a share of the flags, without which nobody would review them


class Refused(NamedTuple):
    rows: Bools
    notice: Notice | None


@dataclass(frozen=True)
class Vetter:
    """Of one feed. If it is `watched`, by the daemon, a fault that is over raises no warning."""

    key: str | None
    classes: Sequence[str]
    watched: bool

    def refused(self, feed: Settling) -> Refused:
        """Its examples up to the end of the last fault. It has both kinds after a new config."""
        matches, settled = feed.matches, feed.due == 1
        rows, notice = np.zeros(len(settled), bool), None
        if not matches.examples.classifiers:
            return Refused(rows, notice)
        if (among := settled & ~feed.of_reports & matches.judged).any():
            examples = _Examples(matches[among])
            rows[among], notice = self._applied(self._as_random(examples), examples)
        if (among := feed.of_reports).any():
            examples = _Examples(matches[among])
            verdict = self._as_reports(examples, settled[among])
            rows[among], other = self._applied(verdict, examples)
            notice = notice or other
        return Refused(rows, notice)

    def of_unreported(self, matches: Matches) -> Notice | None:
        """Under `never`, where the labels of unflagged examples are in any case passed over."""
        if not matches.examples.classifiers:
            return None
        examples, unflagged = _Examples(matches), ~matches.flagged
        verdict = self._few_are(unflagged, examples, "never", "are of unflagged examples")
        return self._applied(verdict, examples).notice

    def _applied(self, verdict: Verdict, examples: "_Examples") -> Refused:
        is_over = self.watched and verdict.usable_from < examples.blocks
        return Refused(examples.block < verdict.usable_from, None if is_over else verdict.notice)

    def _as_random(self, examples: "_Examples") -> Verdict:
        if examples.labelled.all() or not examples.labelled.any():
            return Verdict()
        sample = self._sample(examples)
        if self.watched:
            return sample.watched()
        return past_faults(sample.refuted, sample.blocks, PROOF_ONCE)

    def _as_reports(self, examples: "_Examples", settled: Bools) -> Verdict:
        verdicts = self._of_negatives(examples, settled), self._of_cliff(examples, settled)
        return max(verdicts, key=lambda verdict: verdict.usable_from)

    def _of_cliff(self, examples: "_Examples", settled: Bools) -> Verdict:
        if self.key or not (found := cliff(examples.matches, settled, self._proof)):
            return Verdict()
        (name, end), origin = found, self._origin("positives")
        finding = f"no report is of an example that {name} passed, however narrowly"
        notice = origin.refusal(finding, origin.of_queue(name, "positives", "never"))
        return Verdict(int(examples.block[end - 1]) + 1, notice)

    def _of_negatives(self, examples: "_Examples", settled: Bools) -> Verdict:
        """Negative labels show that these are no reports, so that positives may be silent."""
        negative, times = examples.truth == 0, examples.matches.examples.times
        verdict = self._few_are(negative, examples, "positives", "are negative")
        if verdict.notice and len(theirs := times[negative & settled]):
            meanwhile = settled & (theirs[0] <= times) & (times <= theirs[-1])
            if self._negatives_are_spare(_Examples(examples.matches[meanwhile])):
                return Verdict()
        return verdict

    def _negatives_are_spare(self, examples: "_Examples") -> bool:
        """Whether no example is silent, or the silent ones look just like those called negative.

        At first they do in a random sample too, so that must have been ruled out.
        """
        if examples.labelled.mean() > 1 - _STRAY:
            return True
        everything = self._sample(examples)
        negatives = self._sample(_Examples(examples.matches[examples.truth != 1]))
        return negatives.has_their_mix(self._proof / 2) and not everything.has_their_mix(
            self._proof
        )

    def _few_are(self, odd: Bools, examples: "_Examples", reported: str, finding: str) -> Verdict:
        """Whether few labels are of `odd` examples."""
        if not (odd := odd & examples.labelled).any():
            return Verdict()
        seen, tried = examples.counts(odd)[:, None], examples.counts(examples.labelled)[:, None]
        claim = Claim(seen, tried, np.zeros_like(seen), np.full_like(seen, _STRAY))
        origin, labels = self._origin(reported), examples.labels(odd | (reported != "never"))
        otherwise = f"If they are a random sample, write `truth.{self.key or REST}: random`."

        def refuted(first: int, proof: float) -> Verdict | None:
            if (fault := claim.fault(first, proof)) is None:
                return None
            advice = origin.fitting(labels.between(fault.start, fault.end)) or otherwise
            notice = origin.refusal(f"{fault.seen:.1%} of the labels {finding}", advice)
            return Verdict(fault.end, notice)

        return past_faults(refuted, examples.blocks, self._proof)

    def _sample(self, examples: "_Examples") -> RandomSample:
        counts = mix_of(
            examples.patterns, len(self.classes), None, (examples.block, examples.blocks)
        )
        expected = Expected.among(counts, examples.counts(), _FALSE_FLAGS * (self.key == REVIEWS))
        return RandomSample(self._origin("random"), self.classes, examples.labels(), expected)

    def _origin(self, reported: str) -> Origin:
        return Origin(f"`truth.{self.key or REST}` is `{reported}`", key=self.key)

    @property
    def _proof(self) -> float:
        return PROOF if self.watched else PROOF_ONCE


class _Examples:
    """In blocks of like size. Those of one time are in one block."""

    def __init__(self, matches: Matches) -> None:
        self.matches, self.labelled = matches, matches.truth >= 0
        # A report that was withdrawn still came because it was positive.
        self.truth = np.where(self.labelled & matches.once_positive, 1, matches.truth)
        self.patterns, times = coarse(matches.examples.cells), matches.examples.times
        size = max(_FEWEST_IN_BLOCK, len(times) // _MOST_BLOCKS)
        starts = np.unique(times[::size])
        self.block: Ints = np.searchsorted(starts, times, "right") - 1
        self.blocks = len(starts)

    def counts(self, rows: Bools | None = None) -> Floats:
        return np.bincount(self.block, rows, self.blocks).astype(np.float64)

    def labels(self, among: Bools | bool = True) -> Labelled:
        names = self.matches.examples.classifiers
        return Labelled(names, self.patterns, self.truth, self.block).where(self.labelled & among)

"""Vets a feed of late labels: a domain's only one, its reviews, or the labels of the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._labels.late.matching import Matches
from streamacc._labels.late.settling import Settling
from streamacc._labels.vetting.advice import Origin
from streamacc._labels.vetting.claims import PROOF, PROOF_ONCE, Verdict, past_faults
from streamacc._labels.vetting.examples import Examples
from streamacc._labels.vetting.reports import Reports, few_are
from streamacc._results import Notice
from streamacc._summaries.cells import Bools

REVIEWS, REST = "flagged.reported", "reported"  # the keys of two feeds; a lone one has None
_FALSE_FLAGS = 0.1  # a share of the flags, without which nobody would review them


class Refused(NamedTuple):
    rows: Bools
    notice: Notice | None


class Vetter:
    """If the feed is `watched`, by the daemon, a fault that is over raises no warning."""

    def __init__(self, key: str | None, classes: Sequence[str], watched: bool) -> None:
        self._key, self._classes, self._watched = key, classes, watched
        self._proof = PROOF if watched else PROOF_ONCE

    def refused(self, feed: Settling) -> Refused:
        """Its examples up to the end of the last fault. It has both kinds after a new config."""
        matches, settled = feed.matches, feed.due == 1
        rows = np.zeros(len(settled), bool)
        if not matches.examples.classifiers:
            return Refused(rows, None)
        of_sample = of_reports = None
        if (own := settled & ~feed.of_reports & matches.judged).any():
            examples = Examples(matches[own], self._classes)
            rows[own], of_sample = self._applied(self._as_random(examples), examples)
        if (own := feed.of_reports).any():
            examples = Examples(matches[own], self._classes)
            reports = Reports(self._origin("positives"), examples, settled[own], self._proof)
            rows[own], of_reports = self._applied(reports.verdict(), examples)
        return Refused(rows, of_sample or of_reports)

    def of_unreported(self, matches: Matches) -> Notice | None:
        """Under `never`, where the labels of unflagged examples are in any case passed over."""
        if not matches.examples.classifiers:
            return None
        examples, unflagged = Examples(matches, self._classes), ~matches.flagged
        finding, theirs = "are of unflagged examples", examples.labels(unflagged)
        verdict = few_are(unflagged, finding, self._origin("never"), examples, theirs, self._proof)
        return self._applied(verdict, examples).notice

    def _as_random(self, examples: Examples) -> Verdict:
        if examples.labelled.all() or not examples.labelled.any():
            return Verdict()
        sample = examples.as_sample(self._origin("random"), _FALSE_FLAGS * (self._key == REVIEWS))
        if self._watched:
            return sample.watched()
        return past_faults(sample.refuted, sample.blocks, self._proof)

    def _applied(self, verdict: Verdict, examples: Examples) -> Refused:
        is_over = self._watched and verdict.usable_from < examples.blocks
        return Refused(examples.block < verdict.usable_from, None if is_over else verdict.notice)

    def _origin(self, reported: str) -> Origin:
        return Origin(f"`truth.{self._key or REST}` is `{reported}`", key=self._key)

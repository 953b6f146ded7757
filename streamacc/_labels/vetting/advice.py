"""What is said of labels that are not used, with the config that would fit them."""

from typing import NamedTuple

import numpy as np

from streamacc._methods.evidence import NOT_RANDOM
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Cells, Ints, labels_of

NEARLY_ALL = 0.95
NOTHING_FLAGGED = (
    "No example is flagged. If the highest scores are reviewed, set `threshold` to the score from "
    "which they are, and describe the queue under `truth.flagged`."
)
_NONE_FITS = (
    "No config fits labels that are chosen in this way. Label a random sample, or the examples "
    "that an audit asks for."
)


class Labelled(NamedTuple):
    """Examples that have a label."""

    classifiers: tuple[str, ...]
    patterns: Cells
    truth: Ints
    block: Ints

    def where(self, rows: Bools) -> "Labelled":
        return Labelled(self.classifiers, self.patterns[rows], self.truth[rows], self.block[rows])

    def between(self, start: int, end: int) -> "Labelled":
        return self.where((start <= self.block) & (self.block < end))


class Origin(NamedTuple):
    """How labels are said to come, in words."""

    claim: str
    way_out: str = "write"  # a config follows it
    key: str | None = None  # under `truth`, if the config already has `flagged`

    def refusal(self, finding: str, advice: str | None) -> Notice:
        message = f"{self.claim}, but {finding}. Those labels are not used. {advice or _NONE_FITS}"
        return Notice(NOT_RANDOM, message)

    def fitting(self, labels: Labelled, favoured: int | None = None) -> str | None:
        """For a binary domain's labels. The flags of the `favoured` classifier get more of them."""
        negative, flags = labels.truth == 0, labels_of(labels.patterns) == 1
        if not negative.any():
            config = "truth: {reported: positives, within: 30d}"
            config = f"truth.{self.key}: positives" if self.key else config
            return f"If just the positives are reported, {self.way_out} `{config}`."
        if self.key or negative.all():
            return None
        # Only a review finds negatives, so they show whose flags are reviewed.
        reviewed = flags[negative].mean(axis=0)
        by = int(np.lexsort((flags.mean(axis=0), reviewed))[-1])
        if reviewed[by] >= NEARLY_ALL:
            rest = "never" if flags[:, by].all() else "positives, within: 30d"
            return self.of_queue(labels.classifiers[by], "random", rest)
        if favoured is not None:
            return self.of_queue(labels.classifiers[favoured], "random", "random, within: 30d")
        return None

    def of_queue(self, classifier: str, reviews: str, rest: str) -> str:
        name = classifier.partition("@")[0]
        config = f"{{flagged: {{by: {name}, reported: {reviews}, within: 2h}}, reported: {rest}}}"
        advice = f"If what {name} flags is reviewed, {self.way_out} `truth: {config}`"
        if rest.startswith("positives"):
            return (
                f"{advice}, with your own delays, and the `share` of missed ones that is reported."
            )
        return f"{advice}, with your own delays."

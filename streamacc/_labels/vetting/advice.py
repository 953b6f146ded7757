"""What is said of labels that are not used, with the config that would fit them."""

from typing import NamedTuple

import numpy as np

from streamacc._methods.evidence import NOT_RANDOM
from streamacc._results import Notice
from streamacc._summaries.cells import Ints

_NEARLY_ALL = 0.95
_NONE_FITS = (
    "No config fits labels that are chosen in this way. Label a random sample, or the examples "
    "that an audit asks for."
)


class Origin(NamedTuple):
    """How labels come, in words."""

    claim: str
    way_out: str = "write"  # a config follows it
    key: str | None = None  # under `truth`, if the config already has `flagged`


class Labelled(NamedTuple):
    classifiers: tuple[str, ...]
    outputs: Ints
    truth: Ints


def refusal(origin: Origin, finding: str, advice: str | None) -> Notice:
    advice = advice or _NONE_FITS
    return Notice(NOT_RANDOM, f"{origin.claim}, but {finding}. They are not used. {advice}")


def fitting(origin: Origin, labels: Labelled, favoured: int | None = None) -> str | None:
    """Of a binary domain's labels. The flags of the `favoured` classifier get more of them."""
    negative, flags = labels.truth == 0, labels.outputs == 1
    if not negative.any():
        config = f"truth.{origin.key}: positives"
        if origin.key is None:
            config = "truth: {reported: positives, within: 30d}"
        return f"If just the positives are reported, {origin.way_out} `{config}`."
    if origin.key is not None or negative.all():
        return None
    # Only a review finds negatives, so they show whose flags are reviewed.
    reviewed = flags[negative].mean(axis=0)
    by = int(np.lexsort((flags.mean(axis=0), reviewed))[-1])
    if reviewed[by] >= _NEARLY_ALL:
        rest = "never" if flags[:, by].all() else "positives, within: 30d"
    elif favoured is not None:
        by, rest = favoured, "random, within: 30d"
    else:
        return None
    name = labels.classifiers[by].partition("@")[0]
    config = f"truth: {{flagged: {{by: {name}, reported: random, within: 2h}}, reported: {rest}}}"
    return f"If what {name} flags is reviewed, {origin.way_out} `{config}`, with your own delays."

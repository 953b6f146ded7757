"""How a domain stands, in a word or two, and what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._results import ClassifierEstimate, Estimate, Segment, SegmentEstimate


class Standing(NamedTuple):
    tone: str  # bad, doubt, quiet or good
    words: str
    steps: tuple[str, ...] = ()  # as in docs/runbook.md, word for word


_RESET = "run `streamacc reset-baseline -c config.yaml DOMAIN`."

# The gravest first. A key that is a warning's code, or a status, stands for that.
STANDINGS = {
    "degraded": Standing(
        "bad",
        "Degraded",
        (
            "Look for a release or a broken feature just before it began.",
            "See examples: `streamacc mistakes -c config.yaml --domain=DOMAIN --classifier=NAME`.",
            f"Roll back or mend it. Or, if the change was meant, {_RESET}",
        ),
    ),
    "segment_degraded": Standing(
        "bad",
        "Segment degraded",
        (
            "Look for what changed for those examples alone: a source, a language, a feature.",
            f"Roll back or mend it. Or, if the change was meant, {_RESET}",
        ),
    ),
    "audit_contradicts_estimate": Standing(
        "bad",
        "Audit disagrees",
        (
            "Put `calibrated` first in `methods`: it corrects the estimate by the labels.",
            "Declare classifiers that share a model or training data under `groups`.",
            "Raise `audit.budget` to narrow the intervals.",
        ),
    ),
    "agreement_shifted": Standing(
        "bad",
        "Agreement shifted",
        (
            "Look for what they share: features, preprocessing, a provider, a new source.",
            "Label some recent examples, to learn who is right.",
            f"If the new state is normal, {_RESET}",
        ),
    ),
    "outputs_shifted": Standing(
        "bad",
        "Outputs shifted",
        (
            "Look for a release, a broken feature or a new source just before it began.",
            "Label some recent examples, to learn whether the error has risen.",
            f"If the new state is normal, {_RESET}",
        ),
    ),
    "failed": Standing("bad", "Failed"),
    "labels_contradict_reference": Standing(
        "doubt",
        "Reference outdated",
        (
            "Check that the labellers and the reference mean the same by each class.",
            "Replace the reference with recent labelled examples.",
        ),
    ),
    "unlike_reference": Standing(
        "doubt",
        "Unlike reference",
        (
            "Check that the reference holds the outputs of the models that are serving.",
            "Turn on audits, or replace the reference with recent labelled examples.",
        ),
    ),
    "unmatched_labels": Standing(
        "doubt",
        "Labels unmatched",
        (
            "Check that labels carry the same domain and id as their examples.",
            "Check that they reach `kafka.truth_topics`, within `truth.within` of their examples.",
            "If labels are rare, raise `truth.sample`.",
        ),
    ),
    "many_skips": Standing(
        "doubt",
        "Many skips",
        (
            "Ask the labellers what they lack, and add those fields to `audit.context`.",
            "Until then, expect the audited errors to be too low, since hard examples get skipped.",
        ),
    ),
    "unsupported": Standing("doubt", "Unsupported"),
    "unidentifiable": Standing("quiet", "Cannot tell"),
    "insufficient_data": Standing("quiet", "Too little data"),
    "warnings": Standing("doubt", "Has warnings"),
    "fine": Standing("good", "No alarms"),
}
RANKS = {key: rank for rank, key in enumerate(STANDINGS)}


def standing_of(view: DomainView) -> str:
    """The gravest key of STANDINGS that applies."""
    leading = view.leading
    if any(map(is_degraded, leading.classifiers.values())):
        return "degraded"
    if any(degraded_segments(leading)):
        return "segment_degraded"
    keys = ["warnings" if leading.warnings else "fine"]
    keys += (w.code for estimate in view.estimates for w in estimate.warnings if w.code in RANKS)
    if leading.status != "ok" and not (leading.status == "unidentifiable" and view.headlines):
        keys.append(leading.status)
    return min(keys, key=RANKS.__getitem__)


def is_degraded(figures: ClassifierEstimate | SegmentEstimate) -> bool:
    return figures.drift is not None and figures.drift.degraded


def degraded_segments(estimate: Estimate) -> Iterator[tuple[Segment, str]]:
    """Each segment and classifier that has gone bad while the classifier as a whole has not."""
    for segment in estimate.segments or ():
        for name, figures in segment.classifiers.items():
            whole = estimate.classifiers.get(name)
            if is_degraded(figures) and not (whole and is_degraded(whole)):
                yield segment, name

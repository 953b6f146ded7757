"""What is wrong with a domain: in a word, what changed and since when, and what to do."""

import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import Figure, basis_of, estimated, of_classifier, of_metric
from streamacc._kinds import kind_named
from streamacc._results import ClassifierEstimate, Drift, Estimate, Notice, Segment, SegmentEstimate


class Condition(NamedTuple):
    tone: str  # bad, doubt, quiet or good
    words: str
    steps: tuple[str, ...] = ()  # as in docs/runbook.md, word for word


_RESET = "run `streamacc reset-baseline -c config.yaml DOMAIN`."

# The gravest first. A key that is a warning's code, or a status, stands for that.
CONDITIONS = {
    "degraded": Condition(
        "bad",
        "Degraded",
        (
            "Look for a release or a broken feature just before it began.",
            "See examples: `streamacc mistakes -c config.yaml --domain=DOMAIN --classifier=NAME`.",
            f"Roll back or mend it. Or, if the change was meant, {_RESET}",
        ),
    ),
    "segment_degraded": Condition(
        "bad",
        "Segment degraded",
        (
            "Look for what changed for those examples alone: a source, a language, a feature.",
            f"Roll back or mend it. Or, if the change was meant, {_RESET}",
        ),
    ),
    "audit_contradicts_estimate": Condition(
        "bad",
        "Audit disagrees",
        (
            "Put `calibrated` first in `methods`, or remove that key: labels then lead the record.",
            "Declare classifiers that share a model or training data under `groups`.",
            "Raise `audit.budget` to narrow the intervals.",
        ),
    ),
    "agreement_shifted": Condition(
        "bad",
        "Agreement shifted",
        (
            "Look for what they share: features, preprocessing, a provider, a new source.",
            "Label some recent examples, to learn who is right.",
            f"If the new state is normal, {_RESET}",
        ),
    ),
    "outputs_shifted": Condition(
        "bad",
        "Outputs shifted",
        (
            "Look for a release, a broken feature or a new source just before it began.",
            "Label some recent examples, to learn whether the error has risen.",
            f"If the new state is normal, {_RESET}",
        ),
    ),
    "failed": Condition("bad", "Failed"),
    "labels_not_random": Condition(
        "doubt",
        "Labels not used",
        (
            "Read the warning: it says what the labels show, and names the config that would fit.",
            "Set `truth` to match how the labels come, or mend the feed. The warning then clears.",
            "If people choose what to label, turn on an audit, and have them label its requests.",
        ),
    ),
    "labels_contradict_reference": Condition(
        "doubt",
        "Reference outdated",
        (
            "Check that the labellers and the reference mean the same by each class.",
            "Replace the reference with recent labelled examples.",
        ),
    ),
    "unlike_reference": Condition(
        "doubt",
        "Unlike reference",
        (
            "Check that the reference holds the outputs of the models that are serving.",
            "Turn on audits, or replace the reference with recent labelled examples.",
        ),
    ),
    "unmatched_labels": Condition(
        "doubt",
        "Labels unmatched",
        (
            "Check that labels carry the same domain and id as their examples.",
            "Check that they reach `kafka.truth_topics`, within `truth.within` of their examples.",
            "If labels are rare, raise `truth.sample`.",
        ),
    ),
    "many_skips": Condition(
        "doubt",
        "Many skips",
        (
            "Ask the labellers what they lack, and add those fields to `audit.context`.",
            "Until then, expect the audited errors to be too low, since hard examples get skipped.",
        ),
    ),
    "rejected_records": Condition(
        "doubt",
        "Records rejected",
        (
            "Look in the log, which explains each reason.",
            "Mend the producer or its clock, or declare what it writes in the config.",
        ),
    ),
    "unsupported": Condition("doubt", "Unsupported"),
    "unidentifiable": Condition("quiet", "Cannot tell"),
    "insufficient_data": Condition("quiet", "Too little data"),
    "warnings": Condition("doubt", "Has warnings"),
    "fine": Condition("good", "No alarms"),
}
RANKS = {key: rank for rank, key in enumerate(CONDITIONS)}


def condition_of(view: DomainView) -> str:
    """The gravest key of CONDITIONS that applies."""
    leading = view.leading
    if any(map(is_degraded, leading.classifiers.values())):
        return "degraded"
    if any(degraded_segments(leading)):
        return "segment_degraded"
    keys = ["warnings" if leading.warnings else "fine"]
    keys += (w.code for estimate in view.cited for w in estimate.warnings if w.code in RANKS)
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


class Note(NamedTuple):
    notice: Notice  # a refusal's code is its status
    refusal: bool
    methods: tuple[str, ...]  # empty if it is from all of them


def notes(view: DomainView) -> list[Note]:
    """The refusals and warnings, each said once however many methods say it."""
    records = view.cited
    methods: dict[tuple[Notice, bool], dict[str, None]] = {}
    # Agreement's advice on how to get a number is no use once it has been taken.
    taken = any(e.status == "ok" and basis_of(e) != "agreement" for e in records)
    for estimate in records:
        said = [(notice, False) for notice in estimate.warnings]
        if estimate.status != "ok" and not (taken and estimate.status == "unidentifiable"):
            said.insert(0, (Notice(estimate.status, estimate.reason or ""), True))
        for note in said:
            methods.setdefault(note, {})[estimate.method] = None
    return [
        Note(notice, refusal, tuple(names) if len(names) < len(records) else ())
        for (notice, refusal), names in methods.items()
    ]


class Change(NamedTuple):
    """A classifier against its baseline, in the whole domain or in one segment."""

    classifier: str
    segment: Segment | None
    drift: Drift
    now: Figure | None  # what the baseline is compared with
    rose: bool  # whether that is among what got worse
    others: list[str]  # what else did
    overruled: Figure | None  # what better evidence gives in place of `now`


class Alarm(NamedTuple):
    key: str  # of CONDITIONS
    steps: list[list[str]]  # each is text and code in turn
    changes: list[Change]
    notices: list[Notice]

    @property
    def since(self) -> datetime | None:
        times = [change.drift.since for change in self.changes] + [n.since for n in self.notices]
        return min(filter(None, times), default=None)


def alarms(view: DomainView) -> list[Alarm]:
    """The gravest first."""
    leading = view.leading
    changes = {
        "degraded": list(_changes(view, [(None, name) for name in leading.classifiers])),
        "segment_degraded": list(_changes(view, degraded_segments(leading))),
    }
    said = dict.fromkeys(notice for estimate in view.cited for notice in estimate.warnings)
    found = []
    for key in RANKS:
        notices = [notice for notice in said if notice.code == key]
        if (changed := changes.get(key, [])) or notices:
            classifier = changed[0].classifier if changed else ""
            steps = [
                _pieces(step, leading.domain, classifier)
                for step in CONDITIONS[key].steps
                if kind_named(leading.kind).right_or_wrong or "mistakes" not in step
            ]
            found.append(Alarm(key, steps, changed, notices))
    return found


def _changes(view: DomainView, places: Iterable[tuple[Segment | None, str]]) -> Iterator[Change]:
    for segment, name in places:
        drift = (segment or view.leading).classifiers[name].drift
        if drift is None or not drift.degraded:
            continue
        figures = [f for f in estimated(view.leading, name, segment) if f.class_name is None]
        named = [figure for figure in figures if figure.metric.name in drift.measures]
        now = next(iter(named or figures), None)
        others = [m.replace("_", " ") for m in drift.measures if not now or m != now.metric.name]
        rose = now is not None and now.value > drift.baseline and bool(named or not others)
        best = None if segment else of_metric(of_classifier(view.records, name), None)
        overruled = best if best and (now is None or best.basis != now.basis) else None
        yield Change(name, segment, drift, now, rose, others, overruled)


def _pieces(step: str, domain: str, classifier: str) -> list[str]:
    """Commands get their names, quoted so that they are safe to paste into a shell."""
    filled = {
        " DOMAIN": " " + "-- " * domain.startswith("-") + shlex.quote(domain),
        "=DOMAIN": "=" + shlex.quote(domain),
        "=NAME": "=" + shlex.quote(classifier),
    }
    return [re.sub("|".join(filled), lambda gap: filled[gap[0]], p) for p in step.split("`")]

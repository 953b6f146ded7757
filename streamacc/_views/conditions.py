"""What is wrong with a domain: in a word, what changed and since when, and what to do."""

import re
import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import basis_of
from streamacc._kinds import kind_named
from streamacc._results import ClassifierEstimate, Estimate, Notice, Segment, SegmentEstimate
from streamacc._views import faults, wording
from streamacc._views.faults import Fault
from streamacc._views.wording import Name, Sentence


class Condition(NamedTuple):
    tone: str  # bad, doubt, quiet or good
    words: str
    steps: tuple[str, ...] = ()  # as in docs/running.md, word for word


_RESET = "run `streamacc reset-baseline -c config.yaml DOMAIN`."
_MEND = f"Roll back or mend it: waiting does not end the alarm. If the change was meant, {_RESET}"

# The gravest first. A key that is a warning's code, or a status, stands for that.
CONDITIONS = {
    "degraded": Condition(
        "bad",
        "Degraded",
        (
            "Look for a release or a broken feature just before it began.",
            "See examples: `streamacc mistakes -c config.yaml --domain=DOMAIN --classifier=NAME`.",
            _MEND,
        ),
    ),
    "segment_degraded": Condition(
        "bad",
        "Segment degraded",
        (
            "Look for what changed for those examples alone: a source, a language, a feature.",
            _MEND,
        ),
    ),
    "breached": Condition(
        "bad",
        "Objective missed",
        (
            "If the figure has fallen, look for a release, a broken feature or new traffic.",
            "If it was always so, improve the model or its threshold, or change the objective.",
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
    "silent": Condition("doubt", "No traffic"),
    "labels_not_random": Condition(
        "doubt",
        "Labels not used",
        (
            "Read the warning: it says what the labels show, and names the config that would fit.",
            "Set `truth` to match how the labels come, mend the feed, or fill in the blank labels.",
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
    "unused_setting": Condition("doubt", "Setting unused"),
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
    if leading.breaches:
        return "breached"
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
    taken |= any(headline.basis == "audit" for headline in view.headlines.values())
    explained = _explained(view)
    for estimate in records:
        said = [(notice, False) for notice in estimate.warnings if notice.code not in explained]
        if estimate.status != "ok" and not (taken and estimate.status == "unidentifiable"):
            said.insert(0, (Notice(estimate.status, estimate.reason or ""), True))
        for note in said:
            methods.setdefault(note, {})[estimate.method] = None
    return [
        Note(notice, refusal, tuple(names) if len(names) < len(records) else ())
        for (notice, refusal), names in methods.items()
    ]


def _explained(view: DomainView) -> set[str]:
    """The warnings that a fault brings with it, whose advice would then mislead."""
    bases = {fault.basis for fault in faults.of_drift(view)} - {"agreement"}
    codes = {"agreement_shifted", "outputs_shifted"} if bases else set()
    if "labels" in bases:
        codes |= {"unlike_reference", "labels_contradict_reference"}
    return codes


class Alarm(NamedTuple):
    key: str  # of CONDITIONS
    claim: Sentence
    steps: list[list[str]]  # each is text and code in turn
    faults: list[Fault]
    notices: list[Notice]

    @property
    def since(self) -> datetime | None:
        times = [fault.since for fault in self.faults] + [n.since for n in self.notices]
        return min(filter(None, times), default=None)


def alarms(view: DomainView) -> list[Alarm]:
    """The gravest first. Of the warnings, they are those that have steps to take."""
    leading, found = view.leading, []
    whole = any(map(is_degraded, leading.classifiers.values()))
    faults_of = {"degraded" if whole else "segment_degraded": faults.of_drift(view)}
    faults_of["breached"] = faults.of_objectives(view)
    said = [note.notice for note in notes(view) if is_alarm(note)]
    for key, condition in CONDITIONS.items():
        own, notices = faults_of.get(key, []), [notice for notice in said if notice.code == key]
        if own or notices:
            steps = [
                _pieces(step, leading.domain, own[0].classifier or "" if own else "")
                for step in condition.steps
                if kind_named(leading.kind).right_or_wrong or "mistakes" not in step
            ]
            claim = own[0].claim if own else _claim(condition, notices, leading.time)
            found.append(Alarm(key, claim, steps, own, notices))
    return found


def is_alarm(note: Note) -> bool:
    return note.notice.code in CONDITIONS and bool(CONDITIONS[note.notice.code].steps)


def _claim(condition: Condition, notices: list[Notice], now: datetime) -> Sentence:
    names = {name for notice in notices for name in notice.classifiers}
    whose = (" for ", Name(names.pop())) if len(names) == 1 else ()
    began = min(filter(None, (notice.since for notice in notices)), default=None)
    return condition.words, *whose, *wording.since(began, now)


def _pieces(step: str, domain: str, classifier: str) -> list[str]:
    """Commands get their names, quoted so that they are safe to paste into a shell."""
    filled = {
        " DOMAIN": " " + "-- " * domain.startswith("-") + shlex.quote(domain),
        "=DOMAIN": "=" + shlex.quote(domain),
        "=NAME": "=" + shlex.quote(classifier),
    }
    return [re.sub("|".join(filled), lambda gap: filled[gap[0]], p) for p in step.split("`")]

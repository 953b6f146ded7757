"""The settings of one domain: what its outputs mean, and what is done with them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from streamacc._config.monitors import AuditSettings, DriftSettings, TruthSettings
from streamacc._config.objectives import Objective, check_objectives
from streamacc._config.spelling import NO, YES, as_number, spelling
from streamacc._metrics import METRIC_NAMED, Confusion, Metric, Priced, Ranking, Ratings, Scale
from streamacc._results import KindName
from streamacc._summaries.segments import MOST_COUNTED, SegmentKey
from streamacc._units import HOUR, MINUTE, Real, Seconds, Share

T = TypeVar("T")

METHOD_NAMES = (
    *("auto", "calibrated", "majority", "independent", "ar", "ar-2", "ar-optimistic"),
    *("ar-coupled", "mle", "map", "ee", "cee", "hcee", "logic"),
)
_AR_OF_AN_ORDER = re.compile("ar-([3-9]|[1-9][0-9]{1,3})")

PEOPLE = "truth"  # under `range` and `thresholds`, the name of those who give true labels

_TWO_CLASSES = (
    "two classes, with `positive` to say which is which, as in "
    "`classes: [fail, pass], positive: pass` (--classes fail,pass --positive pass)"
)

_PANES = 60
_MOST_PANES = 10_000


class _Rules(NamedTuple):
    refused: dict[str, str]  # the keys that it cannot serve, and why
    metrics: tuple[str, ...]  # that it can be judged by, the default first
    has_classes: bool = False
    textual: bool = False  # whether an output that looks like a number must stay as written


_OF_CLASSES = "classes", "positive", "aliases", "missing", "range", "thresholds", "ordered", "costs"
_FOR_NEITHER = dict.fromkeys(_OF_CLASSES, "it describes classes or their scores") | {
    "derived": "leave such outputs out",
    "compare": "it compares pass rates or ratings; use `segments`",
    "truth": "late labels are for classes; an `audit` or a `reference` takes true ones",
}
_FOR_ANSWERS = {"groups": "keep one system of each group, or audit them"}
_FOR_VALUES = {
    "champion": "compare the audited RMSEs instead",
    "drift.pinned": "a pin is an error rate",
}
_METRICS_OF_CLASSES = (
    "error",
    *(
        name
        for name, metric in METRIC_NAMED.items()
        if issubclass(metric.reads, Confusion | Ranking)
    ),
)
KIND_RULES = {
    "classes": _Rules({}, _METRICS_OF_CLASSES, has_classes=True),
    "answers": _Rules(_FOR_NEITHER | _FOR_ANSWERS, ("error",), textual=True),
    "values": _Rules(_FOR_NEITHER | _FOR_VALUES, ("rmse",)),
}


def check_kind(kind: str, settings: object) -> None:
    for key, why in KIND_RULES[kind].refused.items():
        if attrgetter(key)(settings):
            raise ValueError(
                f"{key}: `kind: {kind}` does not take it ({why}); remove it, or write "
                f"`{key.split('.')[-1]}: null` for this domain if it comes from `defaults`"
            )


@dataclass(frozen=True)
class WindowSettings:
    duration: Seconds = HOUR
    pane: Seconds | None = None
    examples: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.duration / self.pane_seconds <= _MOST_PANES:
            raise ValueError(f"pane: the duration must hold from 1 to {_MOST_PANES:,} panes")

    @cached_property
    def pane_seconds(self) -> float:
        return self.duration / _PANES if self.pane is None else self.pane

    def pane_at(self, time: float) -> int:
        return math.floor(time / self.pane_seconds)

    def oldest_pane(self, now: float) -> int:
        """A pane stays in the window until all of it is older than the duration."""
        return self.pane_at(now - self.duration)


@dataclass(frozen=True)
class JoinSettings:
    timeout: Seconds | None = None
    remember: Seconds = 10 * MINUTE  # how long a closed id is known, to tell its stragglers
    whole_records: bool = False  # whether they are joined too, so that a copy counts once


@dataclass(frozen=True)
class Costs:
    false_positive: float | None = None
    false_negative: float | None = None

    def __post_init__(self) -> None:
        if None in (costs := (self.false_positive, self.false_negative)):
            raise ValueError("write both, as in {false_positive: 5, false_negative: 200}")
        if not any(costs):
            raise ValueError("at least one must be above 0")


@dataclass(frozen=True, eq=False)
class DomainSettings:
    """Domains with the same entries share one, so what follows from it can be cached by it."""

    kind: KindName = "classes"
    threshold: Share = 0.5
    thresholds: dict[str, Real] = field(default_factory=dict)  # in the classifier's own range
    range: dict[str, tuple[Real, Real]] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    ordered: bool = False
    costs: Costs | None = None
    metric: str | None = None
    objectives: dict[str, Objective | None] = field(default_factory=dict)  # by metric
    aliases: dict[str, str | dict[str, str]] = field(default_factory=dict)  # or a classifier's own
    abstain: tuple[str, ...] = ()
    max_binned: int = 5
    classifiers: tuple[str, ...] = ()
    groups: tuple[tuple[str, ...], ...] = ()
    derived: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    max_segments: int = 50  # values of each field that are reported apart
    family: str | None = None
    reference: str | None = None  # a path
    champion: str | None = None
    compare: dict[str, str] = field(default_factory=dict)  # each field's baseline value
    margin: Real | None = None  # a difference that counts as none, in the metric's units
    methods: tuple[str, ...] | None = None
    window: WindowSettings = field(default_factory=WindowSettings)
    join: JoinSettings = field(default_factory=JoinSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)
    truth: TruthSettings | None = None
    drift: DriftSettings = field(default_factory=DriftSettings)

    def __post_init__(self) -> None:
        check_kind(self.kind, self)
        self._check_classes()
        self._check_scores()
        self._check_metric()
        check_objectives(self.objectives)
        check_methods(self.methods)
        if any(len(set(group)) < 2 for group in self.groups):
            raise ValueError("groups: each is a list of two or more, as in [[bert, bert2]]")
        if self.truth and self.truth.by_flags and self.known_positive is None:
            key = "flagged: a review queue" if self.truth.flagged else "reported: `positives`"
            raise ValueError(f"truth.{key} needs {_TWO_CLASSES}")
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("segments: list each field only once")
        if not 1 <= self.max_segments <= MOST_COUNTED:
            raise ValueError(f"max_segments: write a number from 1 to {MOST_COUNTED}")
        self._check_comparisons()
        # A field that is compared need not be listed as well.
        object.__setattr__(self, "segments", tuple(dict.fromkeys((*self.segments, *self.compare))))
        if self.join_timeout >= self.window.duration:
            raise ValueError("join.timeout: keep it below window.duration, or joins end too late")
        own = ((f"aliases.{name}", aliases) for name, aliases in self._own_aliases.items())
        for key, meanings in ("aliases", self.aliases_of()), *own, ("missing", self.missing):
            for name, meaning in meanings.items():
                if spelling(meaning) not in self.class_numbers:
                    listing = f"the classes: {', '.join(self.class_names)}"
                    raise ValueError(f'{key}.{name}: "{meaning}" is not one of {listing}')

    @property
    def binary(self) -> bool:
        return len(self.class_names) == 2

    @property
    def join_timeout(self) -> float:
        return self.join.timeout or min(MINUTE, self.window.duration / 2)

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """The classes by number. Of two, the positive one comes second."""
        if not KIND_RULES[self.kind].has_classes:
            return ()
        if self.classes is None:
            return ("0", "1")
        return tuple(sorted(self.classes, key=lambda name: name == self.known_positive))

    @property
    def takes_labels(self) -> bool:
        """Fresh ones, from an audit or as they come."""
        return bool(self.truth or self.audit.enabled)

    @property
    def judged_by(self) -> Metric:
        return METRIC_NAMED[self.metric or KIND_RULES[self.kind].metrics[0]]

    @property
    def watched_metrics(self) -> list[Metric]:
        """Those that its classifiers are judged by."""
        aimed_at = (METRIC_NAMED[name] for name, objective in self.objectives.items() if objective)
        metrics = dict.fromkeys([self.judged_by, *aimed_at])
        return [metric for metric in metrics if metric.of_classifier and metric.better]

    @cached_property
    def baselines(self) -> dict[str, SegmentKey]:
        return {name: SegmentKey.of(name, value) for name, value in self.compare.items()}

    @cached_property
    def scale(self) -> Scale:
        """Ordered classes are worth the numbers that name them, or else their places from 0."""
        if self.costs:
            return Scale(costs=(self.costs.false_negative or 0, self.costs.false_positive or 0))
        if not self.ordered:
            return Scale()
        numbers = [
            n for n in map(as_number, self.class_names) if n is not None and math.isfinite(n)
        ]
        named = len(numbers) == len(self.class_names)
        return Scale(tuple(map(float, numbers if named else range(len(self.class_names)))))

    @cached_property
    def known_positive(self) -> str | None:
        """The class that a high score stands for, if the settings leave no doubt of it."""
        if self.classes is None:
            return "1" if self.binary else None
        if self.positive is not None:
            return next(c for c in self.classes if spelling(c) == spelling(self.positive))
        if len(self.classes) == 2 and any(spelling(name) in NO for name in self.classes):
            return next((name for name in self.classes if spelling(name) in YES), None)
        return None

    @cached_property
    def class_numbers(self) -> dict[str, int]:
        """Each class's number, by every spelling that needs no alias."""
        numbers = {spelling(name): number for number, name in enumerate(self.class_names)}
        if self.known_positive is None:
            return numbers
        return dict.fromkeys(NO, 0) | dict.fromkeys(YES, 1) | numbers

    @cached_property
    def has_numerals(self) -> bool:
        """Whether reading an output as a number would lose it, as with the classes 1.1 and 1.10."""
        outputs = (*self.class_names, *self.aliased, *self.abstain)
        lost = ((n := as_number(t)) is not None and spelling(n) != spelling(t) for t in outputs)
        return KIND_RULES[self.kind].textual or any(lost)

    @cached_property
    def aliased(self) -> tuple[str, ...]:
        """The outputs that are aliases, for any classifier."""
        return *self.aliases_of(), *chain.from_iterable(self._own_aliases.values())

    @cached_property
    def named_classifiers(self) -> dict[str, str]:
        """Those that a setting says something of, each with such a key."""
        by_key = {"aliases": self._own_aliases, "groups": chain.from_iterable(self.groups)}
        by_key |= {key: getattr(self, key) for key in ("derived", "range", "thresholds", "missing")}
        by_key["drift.pinned"] = self.drift.pinned
        by_key |= {f"objectives.{m}": it.classifiers for m, it in self.objectives.items() if it}
        return {name: key for key, names in by_key.items() for name in names if name != PEOPLE}

    def aliases_of(self, classifier: str = "") -> dict[str, str]:
        """The domain's aliases, and over them the classifier's own."""
        own = for_version(self._own_aliases, classifier) or {}
        return {alias: name for alias, name in self.aliases.items() if isinstance(name, str)} | own

    def flaggers_among(self, classifiers: Sequence[str]) -> tuple[str, ...]:
        """The versions of the classifier whose positives are reviewed."""
        flagged = self.truth and self.truth.flagged
        return _named((flagged.by,), classifiers) if flagged else ()

    def derived_among(self, classifiers: Sequence[str]) -> tuple[str, ...]:
        return _named(self.derived, classifiers)

    def score_range(self, classifier: str) -> tuple[float, float] | None:
        return for_version(self.range, classifier)

    def groups_among(self, classifiers: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        return tuple(_named(group, classifiers) for group in self.groups)

    @cached_property
    def _own_aliases(self) -> dict[str, dict[str, str]]:
        return {name: own for name, own in self.aliases.items() if isinstance(own, dict)}

    def _check_classes(self) -> None:
        spelt: dict[str, str] = {}
        for name in self.classes or ():
            if (twin := spelt.get(spelling(name))) is not None:
                raise ValueError(f'classes: "{twin}" and "{name}" are the same class; keep one')
            spelt[spelling(name)] = name
        if self.classes is not None and len(spelt) < 2:
            raise ValueError("classes: list at least two")
        if self.positive is not None and (len(spelt) != 2 or spelling(self.positive) not in spelt):
            raise ValueError(f'positive: "{self.positive}" must be one of exactly two `classes`')

    def _check_metric(self) -> None:
        if self.costs and (self.known_positive is None or self.ordered):
            raise ValueError(f"costs: they need {_TWO_CLASSES}, and no `ordered`")
        steps = [after - before for before, after in pairwise(self.scale.values)]
        if steps and not (min(steps) > 0 or max(steps) < 0):
            raise ValueError(f"classes: with `ordered`, put {', '.join(self.class_names)} in order")
        known = KIND_RULES[self.kind].metrics
        if self.metric not in (None, *known):
            of_kind = "" if self.class_names else f", for `kind: {self.kind}`"
            raise ValueError(f'metric: "{self.metric}" is not one of {", ".join(known)}{of_kind}')
        metric = self.judged_by
        if metric.reads is Priced and not self.costs:
            raise ValueError("metric: cost needs `costs: {false_positive: 5, false_negative: 200}`")
        if metric.reads is Ratings and not self.ordered:
            raise ValueError(f"metric: {metric.name} needs `ordered: true` (--ordered)")
        if (metric.by_class or metric.reads is Ranking) and self.known_positive is None:
            raise ValueError(f"metric: {metric.name} needs {_TWO_CLASSES}; macro_f1 takes any")

    def _check_comparisons(self) -> None:
        if self.margin is not None and self.margin <= 0:
            raise ValueError("margin: write a number above 0, such as 0.01 for one point of error")
        if (self.margin or 0) > 1 and self.judged_by.is_share and not self.ordered:
            raise ValueError("margin: write a share up to 1, such as 0.01 for one point of error")
        if self.compare and self.known_positive is None and not self.ordered:
            raise ValueError(
                f"compare: it needs `ordered: true` (--ordered), or else {_TWO_CLASSES}"
            )
        for name, baseline in self.baselines.items():
            if baseline.value is None:
                raise ValueError(f"compare.{name}: write the value to compare the others with")

    def _check_scores(self) -> None:
        if self.ordered and self.range and self.binary:
            raise ValueError(
                "ordered: it takes ratings whole, and `range` cuts them in two; keep one"
            )
        for name, (low, high) in self.range.items():
            if low >= high:
                raise ValueError(f"range.{name}: write the lowest score, then the highest")
        for name, threshold in self.thresholds.items():
            low, high = self.score_range(name) or (0, 1)
            if not low <= threshold <= high:
                raise ValueError(
                    f"thresholds.{name}: {threshold:g} is outside the classifier's scores, "
                    f"{low:g} to {high:g}; `range` declares others"
                )


def last_version(name: str, among: Sequence[str]) -> str | None:
    """The name itself, or else the last version of its model."""
    versions = (other for other in among if unversioned(other) == unversioned(name))
    return max(versions, key=lambda other: (other == name, version_order(other)), default=None)


def version_order(classifier: str) -> list[tuple[int, str]]:
    """Numbers go by their value, so 1.10 comes after 1.9.3."""
    return [(len(n.lstrip("0")), n.lstrip("0")) for n in re.findall("[0-9]+|[^0-9]", classifier)]


def unversioned(classifier: str) -> str:
    return classifier.rpartition("@")[0] or classifier


def for_version(by_name: Mapping[str, T], classifier: str) -> T | None:
    """What is said of `bert` holds for `bert@2`, unless that is named itself."""
    return by_name.get(classifier, by_name.get(unversioned(classifier)))


def _named(names: Sequence[str], classifiers: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in classifiers if name in names or unversioned(name) in names)


def check_methods(methods: tuple[str, ...] | None) -> None:
    if methods is None:
        return
    if not methods or len(set(methods)) < len(methods):
        raise ValueError("methods: list at least one method, and each only once")
    for name in methods:
        if name not in METHOD_NAMES and not _AR_OF_AN_ORDER.fullmatch(name):
            raise ValueError(f'methods: "{name}" is not one of {", ".join(METHOD_NAMES)}')

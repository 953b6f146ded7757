"""The estimate record: one type for the topic, the metrics, the page, tables and the library."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast

import msgspec

from streamacc._metrics import METRICS

KindName: TypeAlias = Literal["classes", "answers", "values"]
Status: TypeAlias = Literal["ok", "insufficient_data", "unidentifiable", "unsupported", "failed"]
ByClass: TypeAlias = dict[str, float | None]  # None for a class with no support
Interval: TypeAlias = tuple[float, float]
Basis: TypeAlias = Literal["agreement", "reference", "labels"]
Verdict: TypeAlias = Literal["better", "worse", "equivalent", "undecided"]
SegmentVerdict: TypeAlias = Literal["higher", "lower", "equivalent", "undecided"]
Bound: TypeAlias = Literal["min", "max"]
Lack: TypeAlias = Literal["labels", "traffic", "scores", "metric"]

SCHEMA = 1


class _Result(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Fields that do not apply are None, and are left out of the JSON."""


class _Measured(_Result, frozen=True):
    """Besides its own fields, it has those that `_with_metrics` gives it."""

    if TYPE_CHECKING:

        def __getattr__(self, metric: str) -> Any: ...


_M = TypeVar("_M", bound=type[_Measured])


def _with_metrics(of_classifier: bool) -> Callable[[_M], _M]:
    """Adds a field for each such metric, and one for its interval."""
    fields: dict[str, Any] = {}
    for metric in (metric for metric in METRICS if metric.of_classifier == of_classifier):
        fields[metric.name] = ByClass if metric.by_class else float
        if metric.interval_field:
            fields[metric.interval_field] = dict[str, Interval] if metric.by_class else Interval

    def extended(base: _M) -> _M:
        added = [(n, kind | None, None) for n, kind in fields.items() if not hasattr(base, n)]
        options: dict[str, Any] = {"module": __name__, "namespace": {"__doc__": base.__doc__}}
        return cast(
            _M, msgspec.defstruct(base.__name__, added, bases=(base,), kw_only=True, **options)
        )

    return extended


class Notice(_Result, frozen=True):
    """A reason to doubt an estimate: `code` is for programs, `message` for people."""

    code: str
    message: str
    classifiers: tuple[str, ...] = ()
    since: datetime | None = None  # when an alarm began


class Window(_Result, frozen=True, kw_only=True):
    start: datetime | None = None
    end: datetime | None = None
    examples: int


class Rejected(_Result, frozen=True):
    """The window's input that was set aside, and so is in no figure."""

    share: float
    examples: dict[str, int] | None = None  # by reason
    outputs: dict[str, int] | None = None  # by reason: those that came alone, to be joined


class Audited(_Result, frozen=True):
    """What true labels say of a classifier over the audit's span."""

    error: float | None = None
    interval: Interval = (0.0, math.inf)  # of `error`; for real values, of `rmse`
    labels: int = 0
    precision: float | None = None
    precision_interval: Interval | None = None
    recall: float | None = None
    recall_interval: Interval | None = None
    rmse: float | None = None
    bias: float | None = None


class Audit(_Result, frozen=True):
    """The sample behind a domain's audited figures."""

    labels: int
    pending: int
    confidence: float
    start: datetime | None = None
    end: datetime | None = None
    skipped: int = 0  # requests that a labeller could not answer
    waiting: int = 0  # remembered examples whose late labels may yet come


class Change(_Result, frozen=True, rename={"class_name": "class"}):
    """A figure that got worse."""

    metric: str  # or `positive_rate`, the share of its outputs that are of the class
    baseline: float  # as it was, or would have been with the window's mix of classes
    value: float
    class_name: str | None = None


class Drift(_Result, frozen=True):
    """A classifier against its baseline error; `measures` names what got worse."""

    baseline: float | None  # None where only precision is known
    degraded: bool
    measures: tuple[str, ...] = ()
    since: datetime | None = None  # when it was found degraded
    basis: Basis | None = None  # the strongest evidence that shows it
    changes: tuple[Change, ...] = ()  # the gravest first


class SegmentName(_Result, frozen=True):
    """As in `Segment`."""

    field: str
    value: str | None
    pooled: bool = False


class Breach(_Result, frozen=True, kw_only=True, rename={"class_name": "class"}):
    """A figure that misses its objective. It stands until the figure is clear of the limit."""

    metric: str
    classifier: str | None = None
    class_name: str | None = None
    segment: SegmentName | None = None
    value: float
    interval: Interval | None = None
    bound: Bound
    limit: float
    since: datetime | None = None  # a file has no such time
    basis: Basis
    labels: int | None = None
    label_age: int | None = None  # in seconds


class _Compared(_Result, frozen=True, kw_only=True):
    metric: str | None = None  # None only in a record of an earlier release, which means error
    difference: float | None = None  # None until there are labels
    interval: Interval  # with no labels, what is certain
    margin: float | None = None  # a difference that counts as none
    lacks: Lack | None = None  # while it is undecided
    labels_needed: int | None = None  # about how many more would decide it


class Versus(_Compared, frozen=True, kw_only=True):
    """A challenger's figure less the champion's."""

    champion: str
    verdict: Verdict
    paired: bool | None = None  # on the examples that both answered, or else each on its own


class SegmentVersus(_Compared, frozen=True, kw_only=True):
    """A segment's true pass rate, or mean rating, less that of its field's baseline."""

    baseline: str
    verdict: SegmentVerdict


@_with_metrics(of_classifier=True)
class ClassifierEstimate(_Measured, frozen=True, kw_only=True):
    """A classifier in a domain. Only fresh labels can justify an interval."""

    error: float | None = None
    stderr: float | None = None
    interval: Interval | None = None
    coverage: float
    positive_rate: float | None = None
    review_age: int | None = None  # if its flags are reviewed: the `label_age` of its precision
    audited: Audited | None = None
    versus: Versus | None = None
    drift: Drift | None = None


@_with_metrics(of_classifier=True)
class SegmentEstimate(_Measured, frozen=True, kw_only=True):
    """A classifier within one segment."""

    error: float | None = None
    stderr: float | None = None
    interval: Interval | None = None
    review_age: int | None = None
    drift: Drift | None = None


@_with_metrics(of_classifier=False)
class Segment(_Measured, frozen=True):
    """The examples that have one value of one field; None stands for those that have none."""

    field: str
    value: str | None
    examples: int
    classifiers: dict[str, SegmentEstimate]
    pooled: bool = False  # whether it holds all the values that are small or past the limit
    examples_upper: int | None = None  # where `examples` is only a lower bound, the upper one
    labels: int | None = None  # the fresh labels of its own, where its figures rest on any
    basis: tuple[Basis, ...] | None = None
    label_age: int | None = None  # as an estimate's, of those labels
    versus: SegmentVersus | None = None


class Pair(_Result, frozen=True):
    classifiers: tuple[str, str]
    agreement: float
    joint_error: float | None = None
    kappa: float | None = None


class Threshold(_Result, frozen=True):
    """What a classifier would give, were scores from `threshold` up its positives."""

    domain: str
    classifier: str
    threshold: float  # in the units of its scores
    flagged: float  # the share of its outputs
    precision: float | None  # None if nothing is flagged
    recall: float
    f1: float
    cost: float | None = None  # for each example, where the domain has `costs`
    best: bool = False  # by cost if there is one, and otherwise by F1

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


class Solver(_Result, frozen=True):
    warm: bool
    iterations: int
    seconds: float


@_with_metrics(of_classifier=False)
class Estimate(_Measured, frozen=True, kw_only=True):
    """What one method makes of one domain's window."""

    schema: int
    domain: str
    method: str
    time: datetime
    status: Status
    reason: str | None = None
    kind: KindName | None = None  # None: classes
    metric: str | None = None  # what the domain is judged by, if the config says
    basis: tuple[Basis, ...] | None = None  # None only in a record of an earlier release
    label_age: int | None = None  # in seconds, of the newest labelled examples that it rests on
    warnings: tuple[Notice, ...]
    window: Window
    rejected: Rejected | None = None
    examples_used: int | None = None
    positive: str | None = None  # the positive class of a binary domain
    prevalence: dict[str, float] | None = None
    classifiers: dict[str, ClassifierEstimate]
    pairs: tuple[Pair, ...]
    dependence: float | None = None
    segments: tuple[Segment, ...] | None = None
    breaches: tuple[Breach, ...] | None = None  # None where there are no objectives
    audit: Audit | None = None
    solver: Solver | None = None

    @property
    def errors(self) -> dict[str, float]:
        """The error rate of each classifier that has one."""
        return {name: c.error for name, c in self.classifiers.items() if c.error is not None}

    def to_json(self) -> str:
        """The record as it is published."""
        return msgspec.json.encode(self).decode()

    def to_dict(self) -> dict[str, Any]:
        """The published record, as plain values."""
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])

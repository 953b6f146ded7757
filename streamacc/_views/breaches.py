"""A missed objective in words."""

from msgspec.structs import astuple

from streamacc._metrics import METRIC_NAMED
from streamacc._results import Breach, Estimate, SegmentName
from streamacc._summaries.segments import SegmentKey
from streamacc._views import wording


def sentence(breach: Breach, record: Estimate) -> str:
    """As in "prod's recall is 41.0% where land is DE, below its minimum of 60.0%"."""
    metric = METRIC_NAMED.get(breach.metric)  # `watch` may read a later release's record
    text = wording.percent if metric and metric.is_share else wording.amount
    what = metric.title if metric else breach.metric
    if breach.class_name not in (None, record.positive):
        what += f" of {breach.class_name}"
    whose = "The" if breach.classifier is None else f"{breach.classifier}'s"
    side, limit = ("below", "minimum") if breach.bound == "min" else ("above", "maximum")
    if (breach.value >= breach.limit) if breach.bound == "min" else (breach.value <= breach.limit):
        side = "not yet clear of"
    figure = f"{whose} {what} is {text(breach.value)}{where(breach.segment)}"
    return f"{figure}, {side} its {limit} of {text(breach.limit)}"


def name(breach: Breach) -> str:
    """As in "prod recall land=DE"."""
    segment = breach.segment and SegmentKey(*astuple(breach.segment))
    return " ".join(map(str, filter(None, (breach.classifier, breach.metric, segment))))


def distinct(record: Estimate) -> list[Breach]:
    """A segment's is left out where the whole domain has the same one."""

    def what(breach: Breach) -> tuple[str | None, ...]:
        return breach.metric, breach.bound, breach.classifier, breach.class_name

    found = record.breaches or ()
    whole = {what(breach) for breach in found if breach.segment is None}
    return [breach for breach in found if breach.segment is None or what(breach) not in whole]


def where(segment: SegmentName | None) -> str:
    if segment is None:
        return ""
    value = "one of the pooled values" if segment.pooled else segment.value or "missing"
    return f" where {segment.field} is {value}"

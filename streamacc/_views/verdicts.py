"""Comparisons in words: of challengers with their champion, and of segments with a baseline."""

from typing import NamedTuple

from streamacc._metrics import METRIC_NAMED, Metric
from streamacc._results import Estimate, Segment, SegmentVersus, Versus
from streamacc._views import wording
from streamacc._views.wording import Name, Sentence

TONES = {"better": "good", "worse": "bad"}

_RELATIONS = {
    "better": "is better than the champion,",
    "worse": "is worse than the champion,",
    "equivalent": "is as good as the champion,",
    "undecided": "is undecided against the champion,",
}
_OF_SEGMENTS = {
    "higher": "has a higher {} than",
    "lower": "has a lower {} than",
    "equivalent": "has the same {} as",
    "undecided": "is undecided against",
}
_ORDER = "better", "higher", "undecided", "equivalent", "lower", "worse"
_LACKS = {
    "labels": "More labels would decide it.",
    "traffic": "It needs more examples, since labels for all of these would hardly decide it.",
    "scores": "That metric needs scores from both, which must not be crowded.",
    "metric": (
        "But one gives some class far less often than the other, which error hardly shows; "
        "set the metric to recall, F1 or cost."
    ),
}


class Verdict(NamedTuple):
    """The first three make a sentence, in which the subject and the rival are users' names."""

    subject: str
    relation: str
    rival: str
    reasons: str
    tone: str


def of_challengers(estimate: Estimate) -> list[Verdict]:
    """Those that have won come first, the best of all at the top."""

    def place(each: tuple[str, Versus]) -> tuple[int, float, str]:
        name, versus = each
        gain = abs(versus.difference or 0) if versus.verdict == "better" else 0
        return _ORDER.index(versus.verdict), -gain, name

    found = [(name, each.versus) for name, each in estimate.classifiers.items() if each.versus]
    return [
        Verdict(name, _RELATIONS[v.verdict], v.champion, _reasons(v, estimate), tone_of(v))
        for name, v in sorted(found, key=place)
    ]


def of_segments(estimate: Estimate) -> list[Verdict]:
    def verdict(segment: Segment, versus: SegmentVersus) -> Verdict:
        relation = _OF_SEGMENTS[versus.verdict].format(_title(versus, estimate))
        subject = f"{segment.field} {wording.segment_value(segment)}"
        return Verdict(subject, relation, versus.baseline, _reasons(versus, estimate), "quiet")

    found = [(segment, segment.versus) for segment in estimate.segments or () if segment.versus]
    found.sort(key=lambda each: (each[1].verdict in ("undecided", "equivalent"), each[0].value))
    return [verdict(*each) for each in found]


def decision(estimate: Estimate) -> Sentence:
    """What the verdicts come to: which arm is ahead, or else whether to promote."""
    arms = [(segment, segment.versus) for segment in estimate.segments or () if segment.versus]
    if not arms:
        return _promotion(estimate)
    arms = [(segment, versus) for segment, versus in arms if segment.field == arms[0][0].field]
    field, first = Name(arms[0][0].field), arms[0][1]
    title, said = _title(first, estimate), {versus.verdict for _, versus in arms}
    if "higher" in said:
        ahead = [(v.difference or 0, s.value or "") for s, v in arms if v.verdict == "higher"]
        how = "furthest ahead" if ahead[1:] else "ahead"
        return (
            field,
            " ",
            Name(max(ahead)[1]),
            f" is {how} of ",
            Name(first.baseline),
            f" in {title}",
        )
    if said == {"lower"}:
        return field, " ", Name(first.baseline), f" is ahead in {title}"
    yet = "is yet shown to be" if "undecided" in said else "is"
    return "No ", field, f" {yet} ahead of ", Name(first.baseline), f" in {title}"


def _promotion(estimate: Estimate) -> Sentence:
    if not (found := of_challengers(estimate)):
        return ()
    best, champion = Name(found[0].subject), Name(found[0].rival)
    figures = estimate.classifiers[best]
    degraded = {n for n, each in estimate.classifiers.items() if each.drift and each.drift.degraded}
    match figures.versus and figures.versus.verdict:
        case "better" if best in degraded:
            return "Wait: ", best, " has beaten ", champion, ", but is now degraded"
        case "better" if champion in degraded:
            return "Mend ", champion, ", which is degraded, or promote ", best, " in its place"
        case "better":
            return "Promote ", best, " in place of ", champion
        case "undecided":
            return "Keep ", champion, " for now: no challenger is yet shown to be better"
        case "equivalent":
            return "Either will do: ", best, " is as good as ", champion
    return "Keep ", champion, ": no challenger is as good"


def tone_of(versus: Versus | SegmentVersus) -> str:
    return TONES.get(versus.verdict, "quiet")


def metric_of(versus: Versus | SegmentVersus) -> Metric:
    return METRIC_NAMED[versus.metric or "error"]


def difference_text(versus: Versus | SegmentVersus) -> str:
    """For a table. Shares differ by points."""
    low, high = versus.interval
    if versus.difference is None:
        return f"within {_size(versus, max(-low, high))}" if _is_bounded(versus) else ""
    if versus.verdict == "undecided":
        return f"({_gap(versus, versus.difference)} so far)"
    if versus.verdict == "equivalent":
        return f"({_gap(versus, versus.difference)})"
    return f"by {_size(versus, versus.difference)} ({_ends(versus, '–')})"


def _gap(versus: Versus | SegmentVersus, difference: float, unit: str = "") -> str:
    way = "higher" if difference > 0 else "lower"
    return f"{_size(versus, difference)}{unit} {way}" if difference else "no different"


def _reasons(versus: Versus | SegmentVersus, estimate: Estimate) -> str:
    (low, high), unit = versus.interval, " points" * metric_of(versus).is_share
    said = []
    if versus.difference is not None:
        gap = _gap(versus, versus.difference, unit) + " so far" * (versus.verdict == "undecided")
        ends = (
            "" if _size(versus, high - low) == _size(versus, 0) else f" ({_ends(versus, ' to ')})"
        )
        it = "It" if versus.verdict in ("higher", "lower") else f"Its {_title(versus, estimate)}"
        said.append(f"{it} is {gap}{ends}.")
    elif _is_bounded(versus):
        certain = "With no labels, all that is certain is that their errors are"
        said.append(f"{certain} {difference_text(versus)}{unit}.")
    if versus.verdict == "equivalent" and versus.margin:
        said.append(f"Up to {_size(versus, versus.margin)}{unit} counts as no difference.")
    if versus.verdict == "undecided":
        if (low > 0 or high < 0) and versus.lacks != "metric":
            said.append("That may yet be luck: a verdict asks for more than the interval does.")
        said.append(_lack(versus))
    if isinstance(versus, Versus) and versus.paired is False:
        said.append("Each has its own traffic, so this is fair only if that is split at random.")
    return " ".join(filter(None, said))


def _lack(versus: Versus | SegmentVersus) -> str:
    if versus.lacks not in (None, "labels") or not versus.labels_needed:
        return _LACKS.get(versus.lacks or "", "")
    about = f"About {wording.counted(versus.labels_needed, 'more label')} would decide it"
    if versus.difference is not None:
        return f"{about}."
    if _is_bounded(versus):
        return f"{about} if they are equal, and far fewer if not."
    return f"{about} if they are far apart."


def _is_bounded(versus: Versus | SegmentVersus) -> bool:
    """With no labels, two errors still differ by no more than the share of disagreements."""
    return metric_of(versus).name == "error" and versus.interval[1] < 1


def _title(versus: Versus | SegmentVersus, estimate: Estimate) -> str:
    return wording.metric_title(metric_of(versus), estimate)


def _ends(versus: Versus | SegmentVersus, between: str) -> str:
    """Sizes, as the difference is given. An interval around 0 must say which way each end lies."""
    low, high = versus.interval
    if low < 0 < high:
        return f"{_gap(versus, low)} to {_gap(versus, high)}"
    return between.join(_size(versus, end) for end in sorted(versus.interval, key=abs))


def _size(versus: Versus | SegmentVersus, gap: float) -> str:
    if not metric_of(versus).is_share:
        return wording.amount(abs(gap))
    reach = max(map(abs, versus.interval))
    return f"{100 * abs(gap):.{2 if 0 < reach < 0.01 or 0 < abs(gap) < 0.0005 else 1}f}"

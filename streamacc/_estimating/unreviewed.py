"""Reviews tell only of what was flagged, so other figures say what they rest on, or are dropped."""

from typing import Any, TypeVar

from msgspec.structs import replace

from streamacc._config.monitors import TruthSettings
from streamacc._methods.contract import Problem, Refusal, Solution
from streamacc._methods.evidence import FEWEST_LABELS, REVIEWED, UNREVIEWED
from streamacc._metrics import METRICS
from streamacc._results import Estimate, Notice
from streamacc._summaries.cells import labels_of

_FEWEST_REPORTS = 5
_FIGURES = {field for metric in METRICS for field in (metric.name, metric.interval_field) if field}

_Part = TypeVar("_Part", bound=Any)  # a record, a segment, or a classifier in either


class Unreviewed:
    """What a solution knows of the examples outside the review queue."""

    def __init__(self, problem: Problem, solution: Solution, truth: TruthSettings) -> None:
        assert truth.flagged
        table, evidence, labels = problem.table, problem.evidence, problem.labels
        self._truth, self._by, self._flaggers = truth, truth.flagged.by, evidence.flaggers or ()
        self._prior = [basis for basis in solution.basis if basis != "labels"]
        flagged = table.counts @ (evidence.strata(table.classifiers, table.labels) == REVIEWED)
        reviews = self._labels = 0
        if labels:
            queued = evidence.strata(labels.classifiers, labels_of(labels.cells)) == REVIEWED
            reviews, rest = labels[queued].amount, labels[~queued]
            # Silence is news only where there were examples enough for some to be reported.
            telling = rest.count @ rest.truth >= _FEWEST_REPORTS or not rest.has_silences
            telling |= rest.amount * flagged >= FEWEST_LABELS * table.examples
            self._labels = rest.amount * telling
        self._unseen = self._labels < min(FEWEST_LABELS, table.examples - flagged)
        self.only_precision = self._unseen and not self._prior
        if flagged and not reviews and not self._prior:
            reason = f'no example that "{self._by}" flagged has a review that is due'
            raise Refusal("insufficient_data", reason)

    def applied(self, estimate: Estimate) -> Estimate:
        rest = f'examples that "{self._by}" did not flag'
        if self._unseen:
            message = f"Too few labels tell of the {rest}, {self._consequence()}"
        elif self._truth.reported == "never":
            message = f"Recall and error rest on an audit of {self._labels:,} {rest}."
        else:
            return estimate
        estimate = replace(estimate, warnings=(*estimate.warnings, Notice(UNREVIEWED, message)))
        return self._stripped(estimate) if self.only_precision else estimate

    def _consequence(self) -> str:
        prior = "the reference" if "reference" in self._prior else "agreement"
        so = f"recall and error rest on {prior}" if self._prior else "only its precision is known"
        if self._truth.reported == "never":
            return f"so {so}. An audit would label some of them."
        return f"so {so}. More come with time; at first that takes `truth.within`."

    def _stripped(self, estimate: Estimate) -> Estimate:
        def precision_alone(name: str, figures: _Part) -> _Part:
            kept = {
                field: {estimate.positive: by_class[estimate.positive]}
                for field in ("precision", "precision_interval")
                if name in self._flaggers
                and estimate.positive in (by_class := getattr(figures, field) or {})
            }
            return replace(_without_figures(figures), stderr=None, **kept)

        def stripped(part: _Part) -> _Part:
            each = {name: precision_alone(name, c) for name, c in part.classifiers.items()}
            return replace(_without_figures(part), classifiers=each)

        pairs = tuple(replace(pair, joint_error=None) for pair in estimate.pairs)
        segments = estimate.segments and tuple(map(stripped, estimate.segments))
        warnings = tuple(each for each in estimate.warnings if each.code != "weakly_identified")
        return replace(
            stripped(estimate), pairs=pairs, dependence=None, segments=segments, warnings=warnings
        )


def _without_figures(part: _Part) -> _Part:
    return replace(part, **dict.fromkeys(_FIGURES.intersection(part.__struct_fields__)))

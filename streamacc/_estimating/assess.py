"""Runs the methods on the windows of many domains, and writes down what each of them found."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from streamacc._config.config import AUTO, CALIBRATED, LOGIC, Config
from streamacc._config.domain import DomainSettings
from streamacc._estimating.names import unknown_classifiers
from streamacc._estimating.recorder import Recorder
from streamacc._estimating.solving import batches, failure, solve
from streamacc._estimating.unreviewed import Unreviewed
from streamacc._estimating.vetting import misread, vetted, without_habits
from streamacc._kinds import KINDS
from streamacc._labels.comparing.plan import arms_of
from streamacc._methods.batches import grouped
from streamacc._methods.checks import Screening, with_least_noise
from streamacc._methods.contract import (
    Family,
    Method,
    Outcome,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.derived import Witnesses
from streamacc._methods.evidence import FEWEST_LABELS, UNUSABLE_LABELS, Evidence
from streamacc._methods.misreadings import RATINGS, stray_classes
from streamacc._methods.registry import METHODS, find_method
from streamacc._methods.segments import by_agreement
from streamacc._results import Estimate, Notice
from streamacc._summaries.segments import FEWEST_SHOWN, SegmentKey, largest
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.framing import MOST_BYTES

MOST_FAMILIES = 250  # to assess at once: more would be no quicker, and would hold more memory

# In a record's JSON, which must fit one Kafka message however wide the ensemble.
_FIGURES_BYTES, _SEGMENT_BYTES = 220, 400


@dataclass(frozen=True, eq=False)
class DomainWindow:
    """A domain's counts and its evidence, with its solutions of last time by method."""

    domain: str
    table: Table
    previous: Mapping[str, Solution] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()  # from counting, for each of its records
    evidence: Evidence = field(default_factory=Evidence)  # the config's reference is added to it
    elsewhere: Container[str] = ()  # classifiers that some domain is known to have
    family: str = ""
    linked: Table | None = None  # its family's outputs, joined by example id
    linked_warnings: tuple[Notice, ...] = ()  # from counting those


@dataclass(frozen=True, eq=False)
class Assessment:
    """The record, and the solution behind it if all its figures are known."""

    estimate: Estimate
    solution: Solution | None
    segments: Mapping[SegmentKey, Table] = field(default_factory=dict)  # as in the record
    listed: bool = True  # if not, it is only for the views
    table: Table = field(default_factory=lambda: EMPTY)
    evidence: Evidence = field(default_factory=Evidence)  # as far as it was fit to use
    of_reviews: Solution | None = (
        None  # in place of `solution`, if only precision can ever be known
    )


def assess(
    windows: Sequence[DomainWindow], config: Config, time: datetime, timer: Callable[[], float]
) -> dict[str, list[Assessment]]:
    """Assess the domains of whole families, each by its methods in their order."""
    cases = [_Case(window, config, time) for window in windows]
    wanted = dict.fromkeys(named for case in cases for named in case.methods.items())
    for name, method in sorted(wanted, key=lambda named: named[1].uses_evidence):
        admitted = {case.problem_for(name): case for case in cases if case.admits(name, method)}
        for together in _solved_together(method, admitted, config):
            started = timer()
            outcomes = solve(name, method, together, config.estimation)
            seconds = (timer() - started) / len(outcomes)
            for problem, outcome in zip(together.problems, outcomes, strict=True):
                admitted[problem].conclude(name, outcome, seconds)
    return {case.window.domain: case.assessments() for case in cases}


def _solved_together(
    method: Method, cases: Mapping[Problem, "_Case"], config: Config
) -> list[Family]:
    if method.solve_family:
        families = grouped(cases, lambda problem: cases[problem].window.family)
        return [Family(tuple(f), config.logic, cases[f[0]].window.linked) for f in families]
    together = batches([*cases]) if method.solve_batch else ([problem] for problem in cases)
    return [Family(tuple(problems)) for problems in together]


class _Case:
    """One domain on its way through its methods."""

    def __init__(self, window: DomainWindow, config: Config, time: datetime) -> None:
        settings, table = config.domain(window.domain), window.table
        kind, classes = KINDS[settings.kind], settings.class_names
        self.window, self._settings = window, settings
        evidence, doubts = vetted(window.evidence, table, config, window.domain)
        if settings.truth and settings.truth.by_flags:
            evidence = replace(evidence, flaggers=settings.flaggers_among(table.classifiers))
        self._problem = Problem(
            window.domain,
            table,
            len(classes) or int(table.labels.max(initial=0)) + 2,
            settings.groups_among(table.classifiers),
            segments=_reported_segments(table, settings),
            evidence=evidence,
            scale=settings.scale,
        )
        self._recorder = Recorder(self._problem, settings, time)
        self._warnings = tuple(dict.fromkeys(window.warnings + doubts))
        self._witnesses: Witnesses | None = None
        try:
            if classes:
                declared = settings.derived_among(table.classifiers)
                self._witnesses = Witnesses(self._problem, declared, _derived_before(window))
                if all(warning.code != RATINGS for warning in self._warnings):
                    self._warnings += stray_classes(self._problem.hard, classes)
            self._warnings += unknown_classifiers(table, config, window.domain, window.elsewhere)
            screened = self._witnesses.problem if self._witnesses else self._problem
            self._screening = kind.screen(screened, config.estimation)
            if not self._screening.refusal and (refusal := misread(table, self._warnings)):
                self._screening = replace(self._screening, refusal=refusal)
        except Exception as fault:  # noqa: BLE001 - it is logged, and must stay in its domain
            self._screening = Screening(failure("screening", fault, [self._problem]))
            self._witnesses = None
        self.methods: dict[str, Method] = {}
        self._found: dict[str, Assessment] = {}
        self._listed = config.methods(window.domain)
        for name in dict.fromkeys((*self._listed, *self._needed(config))):
            self._take_on(name)

    def admits(self, name: str, method: Method) -> bool:
        return self.methods.get(name) == method and name not in self._found

    def problem_for(self, name: str) -> Problem:
        previous = self.window.previous.get(name)
        if not self.methods[name].uses_evidence:
            problem = self._witnesses.problem if self._witnesses else self._problem
            return problem.given(previous=previous and previous.fit, evidence=Evidence())
        agreement = None
        if self._starts_from_agreement and (auto := self._found[AUTO]).solution:
            agreement = replace(auto.solution, warnings=auto.estimate.warnings)
        return self._problem.given(previous=previous and previous.fit, agreement=agreement)

    def conclude(self, name: str, outcome: Outcome, seconds: float = 0) -> None:
        """A method that has true labels to go by can use every classifier."""
        method, warnings = self.methods[name], self._warnings
        if name == LOGIC:
            warnings += self.window.linked_warnings
        if witnesses := None if method.uses_evidence else self._witnesses:
            warnings += witnesses.warnings
        segments = self._problem.segments if name in (self._listed[0], CALIBRATED) else {}
        listed = name in self._listed
        if isinstance(outcome, Solution):
            try:
                if witnesses:
                    outcome = witnesses.judge(with_least_noise(outcome, witnesses.problem))
                if outcome.measured is None or segments.keys() - outcome.segments.keys():
                    outcome = by_agreement(
                        self._problem.table, outcome, segments, self._problem.scale
                    )
                outcome, warnings = without_habits(outcome, warnings)
                doubts = warnings + self._screening.for_method(method).warnings
                estimate = self._recorder.solved(name, outcome, doubts, segments, seconds)
                found = Assessment(estimate, outcome, segments, listed)
                self._found[name] = self._beside_queue(found) if method.uses_evidence else found
                return
            except Refusal as refusal:
                outcome = refusal
            except Exception as fault:  # noqa: BLE001 - as above
                outcome = failure(name, fault, [self._problem])
        estimate = self._recorder.refused(
            name, outcome, warnings + self._screening.warnings, segments
        )
        self._found[name] = Assessment(estimate, None, segments, listed)

    def _beside_queue(self, found: Assessment) -> Assessment:
        """Drift and audits get no solution whose classes are a guess."""
        if not ((truth := self._settings.truth) and truth.flagged and found.solution):
            return found
        unreviewed = Unreviewed(self._problem, found.solution, truth)
        solution = None if unreviewed.only_precision else found.solution
        of_reviews = found.solution if not solution and truth.reported == "never" else None
        estimate = unreviewed.applied(found.estimate)
        return replace(found, estimate=estimate, solution=solution, of_reviews=of_reviews)

    def assessments(self) -> list[Assessment]:
        """Beside `calibrated`, a default method that has nothing to say is left out."""
        names = [name for name in self.methods if name in self._listed or name == CALIBRATED]
        table, evidence = self._problem.table, self._problem.evidence
        leading, *others = (replace(self._found[n], table=table, evidence=evidence) for n in names)
        if not self._settings.methods and names[0] == CALIBRATED:
            others = [found for found in others if found.estimate.status in ("ok", "failed")]
        return [leading, *others]

    @property
    def _starts_from_agreement(self) -> bool:
        reference = self._problem.evidence.reference
        return not (reference and reference.knows(self._problem.table).any())

    def _needed(self, config: Config) -> tuple[str, ...]:
        """True labels are used, whatever methods are listed."""
        if not (CALIBRATED in self._listed or config.has_true_labels(self.window.domain)):
            return ()
        return (CALIBRATED, AUTO) if self._starts_from_agreement else (CALIBRATED,)

    def _take_on(self, name: str) -> None:
        settings = self._settings
        own = KINDS[settings.kind].method(name)
        applies = own is not None and (settings.binary or not own.binary_only)
        if not (applies or settings.methods):
            return  # a default that does not apply is skipped
        self.methods[name] = method = own or find_method(name) or METHODS[name]
        if not applies:
            has = self._problem.classes if own else f"`kind: {settings.kind}`"
            needs = "two classes" if method.binary_only else "classes"
            reason = f"{name} needs {needs}, and this domain has {has}; use auto"
            self.conclude(name, Refusal("unsupported", reason))
        elif method.uses_evidence and (
            bad := [w for w in self._warnings if w.code == UNUSABLE_LABELS]
        ):
            self.conclude(name, Refusal("unidentifiable", bad[0].message))
        elif refusal := self._screening.for_method(method).refusal:
            small = refusal.status == "insufficient_data"
            if not (small and method.uses_evidence and self._has_own_labels()):
                self.conclude(name, refusal)

    def _has_own_labels(self) -> bool:
        """They speak for a window however small it is."""
        labels, examples = self._problem.labels, self._problem.table.examples
        own = labels.count @ self._problem.evidence.in_window(labels, examples) if labels else 0
        return bool(own >= min(FEWEST_LABELS, max(1, examples)))


def _reported_segments(window: Table, settings: DomainSettings) -> dict[SegmentKey, Table]:
    """Each field's largest segments, in that order, and then the rest pooled."""
    sizes = {key: table.examples for key, table in window.segments.items()}

    def by_size(key: SegmentKey) -> tuple[int, str]:
        return -sizes[key], key.value or ""

    def place(key: SegmentKey) -> tuple[object, ...]:
        return settings.segments.index(key.field), key.pooled, key.pooled or by_size(key)

    if not (window.segments and settings.segments):
        return {}
    each = sum(len(name.encode()) + _FIGURES_BYTES for name in window.classifiers) + _SEGMENT_BYTES
    fitting = max(1, MOST_BYTES // (each * len(settings.segments)))
    enough = {key: size for key, size in sizes.items() if size >= FEWEST_SHOWN or not key.value}
    shown = largest(enough, min(settings.max_segments, fitting))
    if arms := arms_of(settings, window):
        shown |= largest({arm: sizes[arm] for arm in arms}, fitting)
        shown |= set(settings.baselines.values())
    tables = Table.sum_segments([window], shown)
    named = (key for key in tables if key.field in settings.segments)
    return {key: tables[key] for key in sorted(named, key=place)}


def _derived_before(window: DomainWindow) -> set[str]:
    solutions = window.previous.values()
    return {name for s in solutions for name in s.classifiers if name not in s.fit.classifiers}

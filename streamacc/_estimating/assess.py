"""Runs the methods on the windows of many domains, and writes down what each of them found."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from streamacc._config.config import AUTO, CALIBRATED, LOGIC, Config
from streamacc._config.domain import DomainSettings
from streamacc._estimating import recorder
from streamacc._estimating.names import unknown_classifiers
from streamacc._estimating.solving import isolated, refusal_for, solve
from streamacc._estimating.unreviewed import Unreviewed
from streamacc._estimating.vetting import misread, vetted, without_habits
from streamacc._kinds import KINDS
from streamacc._labels.comparing.plan import arms_of
from streamacc._methods.batches import batched, grouped, stackable
from streamacc._methods.checks import Screening
from streamacc._methods.contract import (
    NO_STRUCTURE,
    Family,
    FoundStructure,
    Method,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.derived import Witnesses
from streamacc._methods.doubts import with_least_noise
from streamacc._methods.evidence import FEWEST_LABELS, UNUSABLE_LABELS, Evidence
from streamacc._methods.implied import Implied, by_agreement
from streamacc._methods.misreadings import RATINGS, stray_classes
from streamacc._methods.registry import METHODS, find_method
from streamacc._results import Estimate, Notice
from streamacc._summaries.scores import STEPS
from streamacc._summaries.segments import FEWEST_SHOWN, SegmentKey, largest
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.framing import MOST_BYTES

MOST_FAMILIES = 250  # to assess at once: more would be no quicker, and would hold more memory
_MOST_HELD = 4_000_000  # numbers, for all the domains that are on their way through the methods
_HELD_BY_PAIR = 10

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
    structure: FoundStructure = NO_STRUCTURE  # as stored, for while there are no `previous`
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
    found: dict[str, list[Assessment]] = {}
    for families in batched(grouped(windows, lambda window: window.family), _load):
        found |= _assessed([*chain.from_iterable(families)], config, time, timer)
    return found


def _load(family: Sequence[DomainWindow]) -> float:
    """Even a tiny window has its pairs and its steps of scores, and each segment has steps too."""
    held = 0
    for window in family:
        width, labels = len(window.table.classifiers), len(window.evidence.labels or ())
        held += width * (_HELD_BY_PAIR * width + STEPS * (1 + len(window.table.segments)) + labels)
    return held / _MOST_HELD


def _assessed(
    windows: Sequence[DomainWindow], config: Config, time: datetime, timer: Callable[[], float]
) -> dict[str, list[Assessment]]:
    cases = [_Case(window, config) for window in windows]
    for alike in grouped(cases, lambda case: case.settings.kind):
        for case, screened in zip(alike, isolated(partial(_screened, config), alike), strict=True):
            case.screened(screened, config)
    observed = recorder.observe([(case.problem, case.settings) for case in cases], time)
    seen = dict(zip(cases, observed, strict=True))
    wanted = dict.fromkeys(named for case in cases for named in case.methods.items())
    for name, method in sorted(wanted, key=lambda named: named[1].uses_evidence):
        admitted = {case.problem_for(name): case for case in cases if case.admits(name, method)}
        solved = []
        for together in _solved_together(method, admitted, config):
            started = timer()
            outcomes = solve(name, method, together, config.estimation)
            seconds = (timer() - started) / len(outcomes)
            for case, outcome in zip(
                map(admitted.__getitem__, together.problems), outcomes, strict=True
            ):
                if isinstance(outcome, Solution):
                    solved.append(_Solved(case, seen[case], outcome, seconds))
                else:
                    case.refusals[name] = outcome
        for (case, *_), found in zip(
            solved, isolated(partial(_concluded, name), solved), strict=True
        ):
            if isinstance(found, Exception):
                case.refusals[name] = refusal_for(name, found, case.problem)
            else:
                case.found[name] = found
    return {case.window.domain: case.assessments(seen[case]) for case in cases}


class _Screened(NamedTuple):
    witnesses: Witnesses | None
    warnings: tuple[Notice, ...]
    screening: Screening


def _screened(config: Config, cases: Sequence["_Case"]) -> list[_Screened]:
    """What the counts of domains of one kind say before any method runs."""
    kind, problems = KINDS[cases[0].settings.kind], [case.problem for case in cases]
    witnesses: Sequence[Witnesses | None] = [None] * len(cases)
    if cases[0].settings.class_names:
        declared = [case.settings.derived_among(case.problem.table.classifiers) for case in cases]
        witnesses = each = Witnesses.of(
            problems, declared, [problem.structure.derived for problem in problems]
        )
        problems = [own.problem for own in each]
    strays = stray_classes([(case.problem.hard, case.unordered_classes) for case in cases])
    warnings = [
        own + unknown_classifiers(window.table, config, window.domain, window.elsewhere)
        for own, window in zip(strays, (case.window for case in cases), strict=True)
    ]
    return list(map(_Screened, witnesses, warnings, kind.screen(problems, config.estimation)))


def _solved_together(
    method: Method, cases: Mapping[Problem, "_Case"], config: Config
) -> list[Family]:
    if method.solve_family:
        families = grouped(cases, lambda problem: cases[problem].window.family)
        return [Family(tuple(f), config.logic, cases[f[0]].window.linked) for f in families]
    if method.solve_batch:
        batches = stackable(cases, lambda problem: problem.table, lambda problem: problem.classes)
        return [Family(tuple(problems)) for problems in batches]
    return [Family((problem,)) for problem in cases]


class _Solved(NamedTuple):
    case: "_Case"
    seen: recorder.Observed
    solution: Solution
    seconds: float


def _concluded(name: str, solved: Sequence[_Solved]) -> list[Assessment]:
    """Completes one method's solutions, and writes them down."""
    solutions = {case: found for case, _, found, _ in solved}
    heard = {case: witnesses for case in solutions if (witnesses := case.witnesses_of(name))}
    fits = with_least_noise([(own.problem, solutions[case]) for case, own in heard.items()])
    solutions |= zip(heard, map(Witnesses.judge, heard.values(), fits), strict=True)
    unmeasured = {
        case: Implied(case.problem.table, found, case.segments(name), case.problem.scale)
        for case, found in solutions.items()
        if found.measured is None or case.segments(name).keys() - found.segments.keys()
    }
    solutions |= zip(unmeasured, by_agreement([*unmeasured.values()]), strict=True)
    findings = []
    for case, seen, _, seconds in solved:
        solution, warnings = without_habits(solutions[case], case.warnings(name))
        warnings += case.screening.for_method(case.methods[name]).warnings
        findings.append(recorder.Finding(seen, solution, warnings, case.segments(name), seconds))
    each = zip(solutions, recorder.solved(name, findings), findings, strict=True)
    return [case.assessment(estimate, finding.solution) for case, estimate, finding in each]


class _Case:
    """One domain on its way through its methods."""

    def __init__(self, window: DomainWindow, config: Config) -> None:
        settings, table = config.domain(window.domain), window.table
        classes = settings.class_names
        self.window, self.settings = window, settings
        evidence, doubts = vetted(window.evidence, table, config, window.domain)
        if settings.truth and settings.truth.by_flags:
            evidence = replace(evidence, flaggers=settings.flaggers_among(table.classifiers))
        self.problem = Problem(
            window.domain,
            table,
            len(classes) or int(table.labels.max(initial=0)) + 2,
            settings.groups_among(table.classifiers),
            segments=_reported_segments(table, settings),
            compared=settings.compare,
            structure=FoundStructure.of(window.previous.values())
            if window.previous
            else window.structure,
            evidence=evidence,
            scale=settings.scale,
            confidence=settings.audit.confidence,
        )
        self._warnings = tuple(dict.fromkeys(window.warnings + doubts))
        self._witnesses: Witnesses | None = None
        self.screening = Screening(None)
        self.methods: dict[str, Method] = {}
        self.found: dict[str, Assessment] = {}
        self.refusals: dict[str, Refusal] = {}
        self._listed = config.methods(window.domain)

    def screened(self, found: _Screened | Exception, config: Config) -> None:
        """Takes on the methods, and refuses for those that the screening rules out."""
        if isinstance(found, Exception):
            self.screening = Screening(refusal_for("screening", found, self.problem))
        else:
            self._witnesses, warnings, self.screening = found
            self._warnings += warnings
            if not self.screening.refusal and (
                refusal := misread(self.problem.table, self._warnings)
            ):
                self.screening = replace(self.screening, refusal=refusal)
        for name in dict.fromkeys((*self._listed, *self._needed(config))):
            self._take_on(name)

    def admits(self, name: str, method: Method) -> bool:
        return self.methods.get(name) == method and name not in self.refusals

    def problem_for(self, name: str) -> Problem:
        previous = self.window.previous.get(name)
        if not self.methods[name].uses_evidence:
            problem = self._witnesses.problem if self._witnesses else self.problem
            return problem.given(previous=previous and previous.fit, evidence=Evidence())
        agreement = None
        if self._starts_from_agreement and (auto := self.found.get(AUTO)) and auto.solution:
            agreement = replace(auto.solution, warnings=auto.estimate.warnings)
        return self.problem.given(previous=previous and previous.fit, agreement=agreement)

    @property
    def unordered_classes(self) -> Sequence[str]:
        """None of them, if they look like ratings."""
        rated = any(warning.code == RATINGS for warning in self._warnings)
        return () if rated else self.settings.class_names

    def segments(self, name: str) -> Mapping[SegmentKey, Table]:
        return self.problem.segments if name in (self._listed[0], CALIBRATED) else {}

    def warnings(self, name: str) -> tuple[Notice, ...]:
        of_links = self.window.linked_warnings if name == LOGIC else ()
        witnesses = self.witnesses_of(name)
        return self._warnings + of_links + (witnesses.warnings if witnesses else ())

    def assessment(self, estimate: Estimate, solution: Solution | None) -> Assessment:
        name, table, evidence = estimate.method, self.problem.table, self.problem.evidence
        listed = name in self._listed
        found = Assessment(estimate, solution, self.segments(name), listed, table, evidence)
        return self._beside_queue(found) if self.methods[name].uses_evidence else found

    def assessments(self, seen: recorder.Observed) -> list[Assessment]:
        """Beside `calibrated`, a default method that has nothing to say is left out."""
        names = [name for name in self.methods if name in self._listed or name == CALIBRATED]
        leading, *others = (self.found.get(name) or self._refused(name, seen) for name in names)
        if not self.settings.methods and names[0] == CALIBRATED:
            others = [found for found in others if found.estimate.status in ("ok", "failed")]
        return [leading, *others]

    def _refused(self, name: str, seen: recorder.Observed) -> Assessment:
        warnings = self.warnings(name) + self.screening.warnings
        estimate = recorder.refused(seen, name, self.refusals[name], warnings, self.segments(name))
        return self.assessment(estimate, None)

    def witnesses_of(self, name: str) -> Witnesses | None:
        """A method that has true labels to go by can use every classifier."""
        return None if self.methods[name].uses_evidence else self._witnesses

    def _beside_queue(self, found: Assessment) -> Assessment:
        """Drift and audits get no solution whose classes are a guess."""
        if not ((truth := self.settings.truth) and truth.flagged and found.solution):
            return found
        unreviewed = Unreviewed(self.problem, found.solution, truth)
        solution = None if unreviewed.only_precision else found.solution
        of_reviews = found.solution if not solution and truth.reported == "never" else None
        estimate = unreviewed.applied(found.estimate)
        return replace(found, estimate=estimate, solution=solution, of_reviews=of_reviews)

    @property
    def _starts_from_agreement(self) -> bool:
        reference = self.problem.evidence.reference
        return not (reference and reference.knows(self.problem.table).any())

    def _needed(self, config: Config) -> tuple[str, ...]:
        """True labels are used, whatever methods are listed."""
        if not (CALIBRATED in self._listed or config.has_true_labels(self.window.domain)):
            return ()
        return (CALIBRATED, AUTO) if self._starts_from_agreement else (CALIBRATED,)

    def _take_on(self, name: str) -> None:
        settings = self.settings
        own = KINDS[settings.kind].method(name)
        applies = own is not None and (settings.binary or not own.binary_only)
        if not (applies or settings.methods):
            return  # a default that does not apply is skipped
        self.methods[name] = method = own or find_method(name) or METHODS[name]
        if not applies:
            has = self.problem.classes if own else f"`kind: {settings.kind}`"
            needs = "two classes" if method.binary_only else "classes"
            reason = f"{name} needs {needs}, and this domain has {has}; use auto"
            self.refusals[name] = Refusal("unsupported", reason)
        elif method.uses_evidence and (
            bad := [w for w in self._warnings if w.code == UNUSABLE_LABELS]
        ):
            self.refusals[name] = Refusal("unidentifiable", bad[0].message)
        elif refusal := self.screening.for_method(method).refusal:
            small = refusal.status == "insufficient_data"
            if not (small and method.uses_evidence and self._has_own_labels()):
                self.refusals[name] = refusal

    def _has_own_labels(self) -> bool:
        """They speak for a window however small it is."""
        labels, examples = self.problem.labels, self.problem.table.examples
        own = labels.count @ self.problem.evidence.in_window(labels, examples) if labels else 0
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

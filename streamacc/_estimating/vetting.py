"""Evidence as a window may use it, and a solution without the figures that cannot be right."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, starmap

from streamacc._config.config import Config
from streamacc._config.domain import last_version
from streamacc._config.spelling import spelling
from streamacc._kinds import KINDS
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._methods.contract import Refusal, Solution
from streamacc._methods.evidence import HABIT, NON_ANSWER, Evidence, having_habits
from streamacc._results import Notice
from streamacc._summaries.reference import FEWEST_OUTPUTS, Reference, once_per_reference
from streamacc._summaries.segments import SegmentKey, by_field
from streamacc._summaries.table import Table

_NOTABLE = 0.1  # of a field's examples


def vetted(
    evidence: Evidence, table: Table, config: Config, domain: str
) -> tuple[Evidence, tuple[Notice, ...]]:
    """With the config's reference."""
    warnings: list[Notice] = []
    if labels := evidence.labels:
        settings = config.domain(domain)
        usable, notice = KINDS[settings.kind].vetted(settings, labels.truth, labels.cells, {})
        if notice:
            evidence, warnings = replace(evidence, labels=labels[usable] or None), [notice]
    if not (reference := evidence.reference or config.reference(domain)):
        return evidence, tuple(warnings)
    if respelt := _spelt_otherwise(reference.labelled.segments, table.segments):
        reference = _respelt(reference, respelt)
    warnings += starmap(Notice, reference.warnings)
    warnings += _unmatched(reference.labelled.segments, table.segments)
    predecessors = _predecessors(reference, table.classifiers)
    return replace(evidence, reference=reference, predecessors=predecessors), tuple(warnings)


@once_per_reference
def _predecessors(reference: Reference, classifiers: tuple[str, ...]) -> dict[str, str]:
    known = {name: last_version(name, reference.table.classifiers) for name in classifiers}
    return {name: last for name, last in known.items() if last and last != name}


def misread(table: Table, warnings: tuple[Notice, ...]) -> Refusal | None:
    """If the answers that agree are not those that mean the same."""
    habits = having_habits(warnings)
    if habits and len(set(table.classifiers) - habits) < SOURCES_NEEDED:
        reason = "three systems that write their answers alike are needed; see the warnings"
    elif any(warning.code == NON_ANSWER for warning in warnings):
        reason = "the systems agree on what is no answer; see `abstain`"
    else:
        return None
    return Refusal("unidentifiable", reason)


def without_habits(
    solution: Solution, warnings: tuple[Notice, ...]
) -> tuple[Solution, tuple[Notice, ...]]:
    """A habit is none where true labels accept the answers that it makes."""
    warnings = tuple(
        w for w in warnings if w.code != HABIT or w.classifiers[0] not in solution.forgiven
    )
    named = having_habits(warnings)

    def without(part: Solution) -> Solution:
        kept = [name not in named for name in part.classifiers]
        return replace(
            part,
            classifiers=tuple(compress(part.classifiers, kept)),
            error=part.error[kept],
            stderr=part.stderr[kept],
            joint_error=None if part.joint_error is None else part.joint_error[kept][:, kept],
            segments={key: without(segment) for key, segment in part.segments.items()},
        )

    return without(solution) if named else solution, warnings


_Segments = Mapping[SegmentKey, Table]
_Renamed = frozenset[tuple[SegmentKey, SegmentKey]]


def _spelt_otherwise(reference: _Segments, window: _Segments) -> _Renamed:
    """The reference's values that the window has only in another spelling, as classes may be."""
    if not (lacking := [key for key in reference if key.value and key not in window]):
        return frozenset()
    spelt = {(k.field, spelling(k.value)): k for k in window if k.value and k not in reference}
    found = ((key, spelt.get((key.field, spelling(key.value)))) for key in lacking)
    return frozenset((key, other) for key, other in found if other)


@once_per_reference  # so that what is fitted to it is kept too
def _respelt(reference: Reference, renamed: _Renamed) -> Reference:
    names, segments = dict(renamed), dict[SegmentKey, Table]()
    for key, table in reference.labelled.segments.items():
        name = names.get(key, key)
        segments[name] = segments[name] + table if name in segments else table
    return replace(reference, labelled=replace(reference.labelled, segments=segments))


def _unmatched(reference: _Segments, window: _Segments) -> Iterator[Notice]:
    there = by_field(reference)
    for field, here in by_field(window).items():
        ours, theirs = _lacking(here, there.get(field, {})), _lacking(there.get(field, {}), here)
        if ours and theirs:
            message = (
                f'The reference has "{theirs}" under {field}, and not "{ours}", so it says nothing '
                "of such segments by themselves. Write their values alike in both."
            )
            yield Notice("incomplete_reference", message)


def _lacking(own: _Segments, other: _Segments) -> str | None:
    """The largest value that the other lacks, if such values hold many of the examples."""
    sizes = {key.value: t.examples for key, t in own.items() if key.value and key not in other}
    many = sum(sizes.values()) > _NOTABLE * sum(table.examples for table in own.values())
    largest = max(sizes, key=sizes.__getitem__) if many else None
    return largest if largest and sizes[largest] >= FEWEST_OUTPUTS else None

"""What the counts say before any method runs: whether to estimate at all, and with what doubts."""

from dataclasses import dataclass

from streamacc._estimators.contract import Options, Problem, Refusal
from streamacc._results import Notice


@dataclass(frozen=True)
class Screening:
    refusal: Refusal | None
    warnings: tuple[Notice, ...] = ()


def screen(problem: Problem, options: Options) -> Screening:
    examples, needed = problem.table.examples, max(1, options.min_examples)
    if examples < needed:
        reason = f"the window holds {examples:,} examples, and min_examples is {needed:,}"
        return Screening(Refusal("insufficient_data", reason))
    if (problem.table.answered > 0).sum() < 3:
        return Screening(Refusal("unidentifiable", "fewer than three classifiers answer"))
    return Screening(None)

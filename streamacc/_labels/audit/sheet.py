"""An audit of a file, where every example is at hand: plan, choose, and report."""

from collections.abc import Sequence

import numpy as np

from streamacc._config.monitors import AuditSettings
from streamacc._labels.audit import design
from streamacc._labels.audited import Report, weigh
from streamacc._labels.champion import Contest
from streamacc._labels.evidence import SKIPPED, Answers, Evidence, label_array
from streamacc._labels.population import totals_of
from streamacc._methods.contract import KindName
from streamacc._methods.posterior import vote_shares
from streamacc._results import Audit
from streamacc._summaries.cells import Cells, Floats, Ints
from streamacc._summaries.table import Table
from streamacc._wire.monitors import UNANSWERED

_AT_ONCE = 2**20


def plan(
    table: Table, posterior: Floats | None, budget: int, contest: Contest | None = None
) -> Floats:
    """For each pattern, the chance that one of its examples is chosen."""
    labels, counts = table.labels, table.counts.astype(np.float64)
    if posterior is None:
        posterior = vote_shares(labels, int(labels.max(initial=1)) + 1)
    champion = contest.column(table.classifiers) if contest else None
    return design.chances(design.interest(labels, posterior, counts, champion), counts, budget)


def choose_values(discord: Floats, budget: int, seed: int) -> tuple[Ints, Floats]:
    """The chosen examples and their chances. One with no output has a discord of NaN."""
    counted = np.flatnonzero(~np.isnan(discord))
    each = np.ones(len(counted))
    chances = design.chances(design.worth_of(discord[counted], each), each, budget)
    chosen = design.draw(chances, chances.argsort().argsort(), np.random.default_rng(seed % 2**64))
    return counted[chosen], chances[chosen]


def choose(table: Table, chances: Floats, rows: Ints, seed: int) -> Ints:
    """The chosen examples, in order. `rows` has each example's row in the table, or -1."""
    # This is `design.draw`, reckoned by pattern, with two numbers for each example and not eight.
    kinds, rng = design.kinds(table.labels, chances), np.random.default_rng(seed % 2**64)
    by_kind = np.argsort(kinds)
    chance, counts = chances[by_kind], np.bincount(rows + 1, minlength=len(table) + 1)[1:][by_kind]
    keys = np.append(kinds, np.inf)[rows]
    for start in range(0, len(rows), _AT_ONCE):
        counted = rows[start : start + _AT_ONCE] >= 0
        keys[start : start + _AT_ONCE][counted] += rng.random(counted.sum())
    ends, offset = np.cumsum(chance * counts), rng.random()
    marks = np.arange(1, int(ends[-1] + offset) + 1) - offset
    kind = np.searchsorted(ends, marks).clip(max=len(ends) - 1)
    from_last = ((ends[kind] - marks) // chance[kind]).astype(np.int64)
    return np.unique(np.argsort(keys)[counts.cumsum()[kind] - 1 - from_last])


def report(
    table: Table,
    posterior: Floats | None,
    labelled_rows: Ints,
    probabilities: Floats,
    labels: Sequence[int] | Ints,
    settings: AuditSettings,
    classes: int,
    contest: Contest | None = None,
    kind: KindName = "classes",
    cells: Cells | None = None,
) -> Report:
    """What a sheet says. In place of a label, a request may be UNANSWERED or SKIPPED.

    A probability of 0 marks a label from a simple random sample that the sheet did not ask for.
    Answers and values come with their own `cells`, which their patterns do not tell.
    """
    outputs, counts = table.labels, table.counts.astype(np.float64)
    if posterior is None:
        posterior = vote_shares(outputs, classes or len(table.classifiers))
    known = labelled_rows >= 0
    marks = np.array([min(label, 0) for label in labels])
    answered = known & (marks == 0)
    rows = labelled_rows[answered]
    answers = Answers(
        classifiers=table.classifiers,
        cells=table.cells[rows] if cells is None else cells[answered],
        truth=label_array(list(labels), kind)[answered],
        probability=probabilities[answered],
        time=np.zeros(len(rows)),
        posterior=posterior[rows],
        kind=kind,
    )
    pending, skipped = (int((marks[known] == mark).sum()) for mark in (UNANSWERED, SKIPPED))
    champion = contest.column(table.classifiers) if contest else None
    evidence = Evidence(
        answers,
        Audit(len(rows), pending, settings.confidence, skipped=skipped),
        unanswered=pending + skipped,
        totals=totals_of(outputs, posterior, counts),
        versus=None if champion is None else totals_of(outputs, posterior, counts, None, champion),
    )
    return weigh([evidence], settings, contest)

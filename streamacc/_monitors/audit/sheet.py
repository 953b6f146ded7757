"""An audit of a file, where every example is at hand: plan, choose, and report."""

import numpy as np

from streamacc._config.monitors import AuditSettings
from streamacc._estimators.posterior import vote_shares
from streamacc._monitors.audit import design
from streamacc._monitors.audit.population import totals_of
from streamacc._monitors.audit.report import Answers, Report, weigh
from streamacc._results import Audit
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table


def plan(table: Table, posterior: Floats | None, budget: int) -> Floats:
    """For each pattern, the chance that one of its examples is chosen."""
    labels, counts = table.labels, table.counts.astype(np.float64)
    if posterior is None:
        posterior = vote_shares(labels, int(labels.max(initial=1)) + 1)
    return design.chances(design.interest(labels, posterior, counts), counts, budget)


def choose(table: Table, chances: Floats, rows: Ints, seed: int) -> Ints:
    """The chosen examples, in order. `rows` has each example's row in the table, or -1."""
    counted = np.flatnonzero(rows >= 0)
    patterns = rows[counted]
    kinds = design.kinds(table.labels, chances)
    rng = np.random.default_rng(seed % 2**64)
    return counted[design.draw(chances[patterns], kinds[patterns], rng)]


def report(
    table: Table,
    posterior: Floats | None,
    labelled_rows: Ints,
    probabilities: Floats,
    labels: Ints,
    settings: AuditSettings,
    classes: int,
) -> Report:
    """What a sheet says. A label of -1 is a request left unanswered.

    A probability of 0 marks a label from a simple random sample that the sheet did not ask for.
    """
    outputs = table.labels
    if posterior is None:
        posterior = vote_shares(outputs, classes)
    answered = (labelled_rows >= 0) & (labels >= 0)
    rows = labelled_rows[answered]
    answers = Answers(outputs[rows], labels[answered], posterior[rows], probabilities[answered])
    audit = Audit(len(rows), int(((labelled_rows >= 0) & (labels < 0)).sum()), settings.confidence)
    totals = totals_of(outputs, posterior, table.counts.astype(np.float64))
    return weigh(table.classifiers, totals, answers, audit, settings)

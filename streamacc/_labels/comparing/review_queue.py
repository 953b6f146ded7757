"""Comparisons where reviews cover what is flagged, and an audit covers only the rest.

Neither is a sample of the traffic. So each stratum is cut in two by whether its examples are
reviewed, and the window's counts say how large the parts are.
"""

import math
from dataclasses import replace

import numpy as np

from streamacc._kinds import KINDS
from streamacc._labels.comparing.differences import Differences, differences
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.traffic import Traffic, reviewed
from streamacc._labels.rows import Rows
from streamacc._labels.sample import ENDLESS, DrawnLabels, LabelSample
from streamacc._methods.evidence import TrueLabels
from streamacc._results import Audit
from streamacc._summaries.table import Table


def beside_reviews(comparison: Comparison, table: Table, labels: TrueLabels) -> Differences:
    settings, names = comparison.settings, table.classifiers
    known = labels[labels.chance == 1].among(names)
    rows = Rows(names, np.arange(len(known), dtype="u8"), known.time, known.cells, known.segments)
    chances, no_model = ENDLESS / (known.weight * known.count), np.zeros((len(known), 2))
    drawn = DrawnLabels.of(KINDS[settings.kind], rows, known.truth, chances, no_model)
    audited = int((~reviewed(settings, names, drawn.outputs)).sum())
    if not audited:
        return {}
    audit = Audit(len(known), 0, settings.audit.confidence)
    traffic = Traffic.of_table(comparison, table, by_review=True)
    sample = LabelSample(replace(drawn, steps=known.steps), audit, 0, drawn.totals(), None, traffic)
    # Reviews come by themselves, so it is the audit that could do more.
    unreviewed = int(table.counts @ ~reviewed(settings, names, table.labels))
    growth = math.inf if comparison.watched else unreviewed / audited
    found = differences([sample], comparison).items()
    return {key: replace(each, spent=audited, growth=growth) for key, each in found}

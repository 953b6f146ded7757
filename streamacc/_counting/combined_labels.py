"""Combined labels for the examples that have ids, from the owners' latest solutions."""

from collections.abc import Iterator

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._methods.posterior import likeliest, vote_shares
from streamacc._records.batch import Examples
from streamacc._results import SCHEMA
from streamacc._summaries.cells import has_output, labels_of
from streamacc._wire.published import CombinedLabel, written_classes
from streamacc._wire.state import Model


def combined_labels(
    examples: Examples, settings: DomainSettings, model: Model | None
) -> Iterator[CombinedLabel]:
    """Until the domain has a solution the vote stands in, and each record says which it was."""
    named = np.array([name is not None for name in examples.ids], bool)
    rows = np.flatnonzero(named & has_output(examples.cells).any(axis=1))
    classes = written_classes(settings)
    if model is None:
        method, posterior = "majority", vote_shares(labels_of(examples.cells[rows]), len(classes))
    else:
        method = model.method
        posterior = model.labeller().posterior(examples.classifiers, examples.cells[rows])
    labels, confidences = likeliest(posterior)
    for row, label, confidence in zip(rows.tolist(), labels, confidences.tolist(), strict=True):
        yield CombinedLabel(
            SCHEMA, examples.domain, str(examples.ids[row]), classes[label], confidence, method
        )

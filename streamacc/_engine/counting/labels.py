"""Combined labels for the examples that have ids, from the owners' latest solutions."""

from collections.abc import Iterator

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._engine.counting.tally import Batch
from streamacc._estimators.posterior import likeliest
from streamacc._results import SCHEMA
from streamacc._summaries.cells import has_output, labels_of
from streamacc._wire.published import CombinedLabel, written_classes
from streamacc._wire.state import Model


def combined_labels(
    domain: str, settings: DomainSettings, model: Model | None, batch: Batch
) -> Iterator[CombinedLabel]:
    """Until the domain has a solution the vote stands in, and each record says which it was."""
    named = np.array([name is not None for name in batch.ids], bool)
    rows = np.flatnonzero(named & has_output(batch.cells).any(axis=1))
    classes = written_classes(settings)
    if model is None:
        votes = (labels_of(batch.cells[rows])[:, :, None] == np.arange(len(classes))).sum(axis=1)
        method, posterior = "majority", votes / votes.sum(axis=1, keepdims=True)
    else:
        method = model.method
        posterior = model.labeller().posterior(batch.classifiers, batch.cells[rows])
    labels, confidences = likeliest(posterior)
    for row, label, confidence in zip(rows.tolist(), labels, confidences.tolist(), strict=True):
        yield CombinedLabel(SCHEMA, domain, str(batch.ids[row]), classes[label], confidence, method)

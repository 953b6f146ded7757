"""Precision and recall, from the rates of wrong outputs among the positives and the negatives."""

import math
from typing import Any

import numpy as np

from streamacc._audit.inference import Rates, ratio
from streamacc._audit.population import OTHER, POSITIVE
from streamacc._counts.cells import Floats


def precision_and_recall(
    positive: Rates, negative: Rates, totals: Floats, z: float
) -> list[dict[str, Any]]:
    """For each classifier, those fields of Audited that the labels bear on."""
    outputs, _, variance, _ = totals[:, [POSITIVE, OTHER]].T
    labelled = np.stack([positive.labels, negative.labels])
    counted = outputs.sum(axis=0) > 0  # if not, random labels are all that is known
    outputs, variance = np.where(counted, outputs, labelled), np.where(counted, variance, labelled)
    blur = z * ratio(np.sqrt(variance), outputs).sum(axis=0)
    precision = 1 - np.column_stack([positive.value, *reversed(positive.interval(z))])
    found = outputs[0, :, None] * precision
    missed = outputs[1, :, None] * np.column_stack([negative.value, *negative.interval(z)])
    both_sides = ((labelled > 0) | (outputs == 0)).all(axis=0)

    details: list[dict[str, Any]] = [{} for _ in counted]
    for j, fields in enumerate(details):
        if positive.labels[j]:
            value, low, high = precision[j].tolist()
            fields.update(precision=value, precision_interval=(low, high))
        hit, miss = found[j].tolist(), missed[j].tolist()
        if both_sides[j] and hit[0] + miss[0] > 0:
            value = hit[0] / (hit[0] + miss[0])
            low, high = _least_share(hit, miss, blur[j]), 1 - _least_share(miss, hit, blur[j])
            fields.update(recall=value, recall_interval=(min(low, value), max(high, value)))
    return details


def _least_share(a: list[float], b: list[float], blur: float) -> float:
    """The least credible a / (a + b), for independent amounts given as (value, low, high).

    That is the share s at which (1 − s)·a − s·b is just credibly 0, as in Fieller's interval.
    `blur` is the relative uncertainty in the numbers of outputs that they were scaled up to.
    """
    down, up = min(a[0], math.hypot(a[0] - a[1], blur * a[0])), b[2] - b[0]
    top = a[0] ** 2 - down**2
    bottom = a[0] * b[0] + math.sqrt((down * b[0]) ** 2 + up**2 * top)
    return top / (top + bottom) if top > 0 else 0.0

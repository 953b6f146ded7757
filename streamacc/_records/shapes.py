"""The three shapes of a record: one example, a batch, or one classifier's output."""

import math
from collections.abc import Mapping
from typing import Any

from streamacc._config.domain import DomainSettings
from streamacc._config.sections import Limits
from streamacc._config.spelling import spelling
from streamacc._records.attributes import Fields
from streamacc._records.batch import Batch
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection
from streamacc._records.scores import is_one_ranking

_ROUNDING = 0.01  # of each score, by which they may miss a sum of 1
_RANKING_OR_BATCH = (
    "every output is a list of different labels with their scores; give the record an `id` if they "
    "are one example's, or `ids` if they are a batch"
)
_SCORES_OR_BATCH = (
    "every output is one number for each class, and they sum to 1; give the record an `id` if "
    "they are one example's scores, or `ids` if they are a batch"
)


def batch_of(record: Record, settings: DomainSettings, limits: Limits) -> Batch:
    """The examples of a record of any shape."""
    outputs, ids = record.outputs, [record.id]
    if outputs is not None and (batch := is_batch(record, outputs, settings)):
        ids, columns = _columns(record, outputs, limits)
    else:
        written = single_output(record) if outputs is None else outputs
        columns, batch = {name: [output] for name, output in written.items()}, False
    if not (settings.segments or settings.audit.context):
        return Batch(None, range(len(ids)), record.domain, ids, columns, None, outputs is None)
    segments, context = Fields.of(settings)
    return Batch(
        None,
        range(len(ids)),
        record.domain,
        ids,
        columns,
        partial=outputs is None,
        segments=segments.columns(record.segments, len(ids), batch),
        context=context.columns(record.context, len(ids), batch),
    )


def _columns(
    record: Record, outputs: Mapping[str, Any], limits: Limits
) -> tuple[list[Any], dict[str, list[Any]]]:
    """A batch's ids and outputs."""
    given = [column for column in (*outputs.values(), record.ids) if column is not None]
    if not all(type(column) is list and len(column) == len(given[0]) for column in given):
        raise Rejection("invalid_record", "a batch's ids and outputs are lists of one length")
    # A column that is null costs a record a few bytes, and us a cell for every row.
    if len(given[0]) * len(outputs) > (limit := limits.record_bytes):
        raise Rejection("too_large", f"a batch has more outputs than {limit:,}; split it")
    nulls = [None] * len(given[0])
    return record.ids or nulls, {name: column or nulls for name, column in outputs.items()}


def single_output(record: Record) -> dict[str, Any]:
    """The output of a record that has no `outputs`, which is to be joined by its id."""
    if record.classifier is None:
        message = "the record has neither `outputs` nor `classifier`; `inputs` maps other shapes"
        raise Rejection("invalid_record", message)
    if record.id is None:
        raise Rejection("invalid_record", "one classifier's output needs an `id` to be joined")
    return {record.classifier: record.output}


def is_batch(record: Record, outputs: Mapping[str, Any], settings: DomainSettings) -> bool:
    """With no id to tell, lists are a batch unless they can be scores for the classes."""
    if record.ids is not None or record.id is not None:
        return record.ids is not None
    lists = {name: output for name, output in outputs.items() if type(output) is list}
    if lists and all(map(is_one_ranking, lists.values())):
        raise Rejection("invalid_record", _RANKING_OR_BATCH)
    classes = len(settings.class_names)
    if not lists or any(len(column) != classes for column in lists.values()):
        return bool(lists)
    if len(lists) < sum(output is not None for output in outputs.values()):
        return False
    if settings.known_positive is None:  # a bare score is then no output
        labels = {*settings.class_numbers, *map(spelling, (*settings.aliased, *settings.abstain))}
        items = [item for column in lists.values() for item in column if item is not None]
        if all(map(_is_number, items)) and not labels.issuperset(map(spelling, items)):
            return False
    if all(_sums_to_one(column, settings.score_range(name)) for name, column in lists.items()):
        raise Rejection("invalid_record", _SCORES_OR_BATCH)
    return True


def _is_number(item: object) -> bool:
    return type(item) is float or type(item) is int


def _sums_to_one(scores: list[Any], bounds: tuple[float, float] | None) -> bool:
    low, high = bounds or (0, 1)
    if not all(_is_number(score) and low <= score <= high for score in scores):
        return False
    total = sum((score - low) / (high - low) for score in scores)
    return math.isclose(total, 1, abs_tol=_ROUNDING * len(scores))

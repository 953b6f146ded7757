"""The shapes of a record, and of the outputs in it.

A record is one example, a batch, or one classifier's output. An output may hold more than a class
or a score: a class with its confidence, or scores for several classes.
"""

import math
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from streamacc._config.domain import DomainSettings
from streamacc._config.sections import Limits
from streamacc._config.spelling import spelling
from streamacc._records.attributes import Fields
from streamacc._records.batch import Batch
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection
from streamacc._results import Notice

_ROUNDING = 0.01  # of each score, by which they may miss a sum of 1
_RANKING_OR_BATCH = (
    "every output is a list of different labels with their scores; give the record an `id` if they "
    "are one example's, or `ids` if they are a batch"
)
_SCORES_OR_BATCH = (
    "every output is one number for each class, and they sum to 1; give the record an `id` if "
    "they are one example's scores, or `ids` if they are a batch"
)

RECENT_RECORDS = 50  # of a producer, which show its habit
_HABITUAL = 0.1  # the share of those that must be plain, so that a stray one shows nothing
_MOST_PRODUCERS = 1000

_LABEL_KEYS = ("label", "class", "class_name", "category", "prediction", "verdict")
_SCORE_KEYS = ("score", "confidence", "probability", "prob")
_SLACK, _EACH_SLACK = 0.05, 0.005  # by which scores may miss a sum of 1: in all, and each

NOT_EXCLUSIVE = Notice(
    "scores_not_exclusive",
    "Scores by class do not sum to 1, and only the highest of each example counts. If several "
    'can be true at once, make a domain of each: see "Multi-label outputs" in docs/outputs.md.',
)


class Ambiguous(Rejection):
    """Lists that are a batch or one example's scores. Later records may yet show which."""


class ListHabits:
    """How each producer in a domain writes lists with no id. It is known by its classifiers.

    Some batches look like scores by class, and the reverse. Rejecting just those would bias the
    counts, so they are read as the producer's other records are.
    """

    def __init__(self) -> None:
        self._seen: dict[str, deque[bool | None]] = {}

    def settled(self, classifier: str, batch: bool | None) -> bool | None:
        """None stands for lists that could be either."""
        if classifier not in self._seen:
            if len(self._seen) >= _MOST_PRODUCERS:
                self._seen.clear()
            self._seen[classifier] = deque(maxlen=RECENT_RECORDS)
        seen = self._seen[classifier]
        seen.append(batch)
        if batch is not None:
            return batch
        usual = seen.count(True) > seen.count(False)
        return usual if seen.count(usual) >= _HABITUAL * len(seen) else None


def batch_of(
    record: Record, settings: DomainSettings, limits: Limits, habits: ListHabits | None = None
) -> Batch:
    """The examples of a record of any shape."""
    outputs, ids, habits = record.outputs, [record.id], habits or ListHabits()
    if outputs is not None and (batch := is_batch(record, outputs, settings, habits)):
        ids, columns = _columns(record, outputs, limits)
    else:
        written = single_output(record) if outputs is None else outputs
        columns, batch = {name: [output] for name, output in written.items()}, False
    rows, partial, segments, context = range(len(ids)), outputs is None, {}, {}
    if settings.segments or settings.audit.context:
        of_segments, of_context = Fields.of(settings)
        segments = of_segments.columns(record.segments, len(ids), batch)
        context = of_context.columns(record.context, len(ids), batch)
    return Batch(None, rows, record.domain, ids, columns, None, partial, segments, context)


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


def is_batch(
    record: Record, outputs: Mapping[str, Any], settings: DomainSettings, habits: ListHabits
) -> bool:
    """With no id to tell, lists are a batch unless they can be scores for the classes."""
    if record.ids is not None or record.id is not None:
        return record.ids is not None
    if not (lists := {name: output for name, output in outputs.items() if type(output) is list}):
        return False
    ranked = all(map(_is_one_ranking, lists.values()))
    plainly = None if ranked else _plainly_batch(lists, outputs, settings)
    if (batch := habits.settled(min(lists), plainly)) is None:
        raise Ambiguous("invalid_record", _RANKING_OR_BATCH if ranked else _SCORES_OR_BATCH)
    return batch


def _plainly_batch(
    lists: Mapping[str, list[Any]], outputs: Mapping[str, Any], settings: DomainSettings
) -> bool | None:
    """None if the record alone cannot tell."""
    if any(len(column) != len(settings.class_names) for column in lists.values()):
        return True
    if len(lists) < sum(output is not None for output in outputs.values()):
        return False
    if settings.known_positive is None:  # a bare score is then no output
        known = {*settings.class_numbers, *map(spelling, (*settings.aliased, *settings.abstain))}
        items = [item for column in lists.values() for item in column if item is not None]
        if all(map(_is_number, items)) and not known.issuperset(map(spelling, items)):
            return False
    if all(_sums_to_one(column, settings.score_range(name)) for name, column in lists.items()):
        return None
    return True


def _is_number(item: object) -> bool:
    return type(item) is float or type(item) is int


def _sums_to_one(scores: list[Any], bounds: tuple[float, float] | None) -> bool:
    low, high = bounds or (0, 1)
    if not all(_is_number(score) and low <= score <= high for score in scores):
        return False
    total = sum((score - low) / (high - low) for score in scores)
    return math.isclose(total, 1, abs_tol=_ROUNDING * len(scores))


class ScoredClass(NamedTuple):
    label: Any
    confidence: Any  # in that label, or None


def unwrapped(output: Any) -> Any:
    """Reads outputs as Hugging Face pipelines give them. Any other stays as it is.

    `{"label": …, "score": …}` becomes a ScoredClass, and a list of several becomes scores by class.
    """
    if isinstance(output, Mapping):
        return _scored_class(output) or output
    if not is_ranking(output):
        return output
    scored = list(filter(None, map(_scored_class, output)))
    by_class = {str(each.label): each.confidence for each in scored}
    return scored[0] if len(output) == 1 else by_class if len(by_class) == len(output) else output


def is_ranking(output: Any) -> bool:
    listed = isinstance(output, list) and output and isinstance(output[0], Mapping)
    return bool(listed) and all(isinstance(i, Mapping) and _scored_class(i) for i in output)


def _is_one_ranking(output: list[Any]) -> bool:
    """Whether a list can be one example's likeliest classes, and not only a batch of outputs."""
    if not (is_ranking(output) and isinstance(by_class := unwrapped(output), dict)):
        return False
    return sum(score for score in by_class.values() if isinstance(score, float)) < 1 + _SLACK


def are_exclusive(scores: Collection[float], classes: int) -> bool:
    """Whether they can be the chances of classes of which one is true. Some may be left out."""
    total, slack = sum(scores), _SLACK + _EACH_SLACK * len(scores)
    return total < 1 + slack and (total > 1 - slack or len(scores) < classes)


def _scored_class(output: Mapping[Any, Any]) -> ScoredClass | None:
    label = next((key for key in _LABEL_KEYS if key in output), None)
    if label is None:
        return None
    score = next((key for key in _SCORE_KEYS if key in output), None)
    # Among scores by class, one class may happen to have the name of a key.
    if isinstance(output[label], float) and not (score and output[label].is_integer()):
        return None
    return ScoredClass(output[label], None if score is None else output[score])

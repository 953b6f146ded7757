"""Outputs that hold more than a label or a score."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from streamacc._results import Notice

_LABEL_KEYS = ("label", "class", "class_name", "category", "prediction", "verdict")
_SCORE_KEYS = ("score", "confidence", "probability", "prob")
_SLACK, _ROUNDING = 0.05, 0.005  # by which scores may miss a sum of 1: in all, and each

NOT_EXCLUSIVE = Notice(
    "scores_not_exclusive",
    "Scores by class do not sum to 1, and only the highest of each example counts. If several "
    'can be true at once, make a domain of each: see "Multi-label outputs" in docs/inputs.md.',
)


class Verdict(NamedTuple):
    label: Any
    confidence: Any  # in that label, or None


def unwrapped(output: Any) -> Any:
    """Reads outputs as Hugging Face pipelines give them. Any other stays as it is.

    `{"label": …, "score": …}` becomes a Verdict, and a list of several becomes scores by class.
    """
    if isinstance(output, Mapping):
        return _verdict(output) or output
    if not is_ranking(output):
        return output
    verdicts = list(filter(None, map(_verdict, output)))
    by_class = {str(verdict.label): verdict.confidence for verdict in verdicts}
    return verdicts[0] if len(output) == 1 else by_class if len(by_class) == len(output) else output


def is_ranking(output: Any) -> bool:
    listed = isinstance(output, list) and output and isinstance(output[0], Mapping)
    return bool(listed) and all(isinstance(item, Mapping) and _verdict(item) for item in output)


def is_one_ranking(output: list[Any]) -> bool:
    """Whether a list can be one example's likeliest classes, and not only a batch of verdicts."""
    if not (is_ranking(output) and isinstance(by_class := unwrapped(output), dict)):
        return False
    return sum(score for score in by_class.values() if isinstance(score, float)) < 1 + _SLACK


def are_exclusive(scores: Collection[float], classes: int) -> bool:
    """Whether they can be the chances of classes of which one is true. Some may be left out."""
    total, slack = sum(scores), _SLACK + _ROUNDING * len(scores)
    return total < 1 + slack and (total > 1 - slack or len(scores) < classes)


def _verdict(output: Mapping[Any, Any]) -> Verdict | None:
    label = next((key for key in _LABEL_KEYS if key in output), None)
    if label is None:
        return None
    score = next((key for key in _SCORE_KEYS if key in output), None)
    # Among scores by class, one class may happen to have the name of a key.
    if isinstance(output[label], float) and not (score and output[label].is_integer()):
        return None
    return Verdict(output[label], None if score is None else output[score])

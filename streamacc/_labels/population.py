"""What is known of all the examples, labelled or not: the totals that labels then correct.

Each classifier's outputs form three groups: all of them, those of class 1, and the others. Their
rates of wrong outputs give its error, its precision and its recall. Against a champion they form
three more: those that both answered, and those on which the two disagree, by the champion's class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._kinds.kind import Kind
from streamacc._labels.inference import ratio
from streamacc._methods.posterior import chance_wrong
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints
from streamacc._summaries.segments import Tags, joined_tags, read_tags
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import Sample

GROUPS = 3
ALL, POSITIVE, OTHER = range(GROUPS)
TOTALS = 4  # of a group: its size, its expected loss, and the variance of each


def groups_of(labels: Ints, champion: int | None = None) -> list[Bools]:
    """Whether each output is in ALL, POSITIVE and OTHER: by itself, or against that column."""
    answered = labels >= 0
    if champion is None:
        return [answered, labels == 1, answered & (labels != 1)]
    its = labels[:, [champion]]
    both = answered & (its >= 0)
    disagree = both & (labels != its)
    return [both, disagree & (its == 1), disagree & (its != 1)]


def loss_of(wrong: Floats, champion: int | None = None) -> Floats:
    """Against a champion: 1 where it alone is right, 0 where it alone is wrong, and else ½."""
    return wrong if champion is None else (1 + wrong - wrong[:, [champion]]) / 2


def totals_of(
    labels: Ints,
    posterior: Floats,
    counts: Floats,
    strata: Ints | None = None,
    champion: int | None = None,
    repeats: Floats | None = None,
) -> Floats:
    """Classifiers × GROUPS × TOTALS. With `strata` the rows are a sample, so totals are noisy.

    A row occurs `repeats` times, and each time stands for `counts` examples.
    """
    repeats = np.ones(len(labels)) if repeats is None else repeats
    variance = None if strata is None else _sampling_variance(counts, strata, repeats)
    predicted = loss_of(chance_wrong(labels, posterior), champion)
    totals = np.zeros((labels.shape[1], GROUPS, TOTALS))
    for group, member in enumerate(groups_of(labels, champion)):
        size, loss = (repeats * counts) @ member, (repeats * counts) @ (member * predicted)
        totals[:, group, 0], totals[:, group, 1] = size, loss
        if variance is not None:
            totals[:, group, 2] = variance(member.astype(np.float64))
            totals[:, group, 3] = variance(member * (predicted - ratio(loss, size)))
    return totals


def totals_from_sample(
    labels: Ints,
    posterior: Floats,
    probability: Floats,
    champion: int | None = None,
    repeats: Floats | None = None,
) -> Floats:
    """The totals that examples drawn with these probabilities stand for."""
    one_stratum = np.zeros(len(labels), np.int64)
    return totals_of(labels, posterior, 1 / probability, one_stratum, champion, repeats)


def spread(totals: Floats, classifiers: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The totals of some classifiers, as those of a list that includes them."""
    if tuple(classifiers) == tuple(wanted):
        return totals
    row = {name: index for index, name in enumerate(wanted)}
    widened = np.zeros((len(wanted), GROUPS, TOTALS))
    widened[[row[name] for name in classifiers]] = totals
    return widened


def _sampling_variance(counts: Floats, strata: Ints, repeats: Floats) -> Callable[[Floats], Floats]:
    """Gives the variance of each column's total, for values that these rows have."""
    within = (np.arange(strata.max(initial=0) + 1)[:, None] == strata) * repeats
    kept = within.sum(axis=1)[strata]
    scale = repeats * counts * (counts - 1) * kept / np.maximum(kept - 1, 1)
    return lambda values: scale @ (values - (within @ values)[strata] / kept[:, None]) ** 2


@dataclass(frozen=True, eq=False)
class Candidates:
    """The examples of a pane that can be asked about, from every instance that counted it."""

    classifiers: tuple[str, ...]
    ids: list[str]
    cells: Cells
    strata: Ints
    counts: Floats  # how many examples each stands for
    contexts: list[dict[str, str]]
    times: Floats
    segments: dict[str, Tags]

    @classmethod
    def of(cls, samples: Sequence[Sample], kind: Kind, time: float) -> "Candidates":
        """Join samples, each of which keeps its own strata. `time` is for one that kept none."""
        names = tuple(sorted({name for sample in samples for name in sample.classifiers}))
        blocks, numbers, totals = [], [], list[int]()
        for sample in samples:
            shape = len(sample.ids), len(sample.classifiers)
            cells = np.frombuffer(sample.cells, kind.stored).reshape(shape)
            blocks.append(aligned(sample.classifiers, cells, names, ABSENT))
            numbers.append(np.frombuffer(sample.strata, np.uint8).astype(np.int64) + len(totals))
            totals += sample.totals
        strata = np.concatenate(numbers)
        counts = np.array(totals, np.float64)[strata] / np.bincount(strata)[strata]
        ids = [id_ for sample in samples for id_ in sample.ids]
        contexts = [c for sample in samples for c in sample.contexts or [{}] * len(sample.ids)]
        times = [np.frombuffer(s.times, "<f8") if s.times else [time] * len(s.ids) for s in samples]
        tags = joined_tags([(read_tags(sample.segments), len(sample.ids)) for sample in samples])
        cells = np.concatenate(blocks)
        return cls(names, ids, cells, strata, counts, contexts, np.concatenate(times), tags)

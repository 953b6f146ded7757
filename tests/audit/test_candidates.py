import msgspec
import numpy as np
import pytest

from benchmarks.audit import CLASSES
from streamacc._labels.audit.candidates import Candidates, Sampler
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._summaries.table import Table
from streamacc._wire.monitors import Sample
from tests.support.simulate import simulate


def sample_of(data, seed=0, batch=500, ids=None):
    sampler, ids = Sampler(seed, CLASSES), ids or [str(i) for i in range(len(data.truth))]
    for at in range(0, len(ids), batch):
        sampler.offer(
            data.classifiers, data.cells[at : at + batch], ids[at : at + batch], 0, {}, {}
        )
    return sampler.sample()


def candidates(*samples):
    return Candidates.of(samples, CLASSES, 0)


def test_every_pattern_is_kept_and_stands_for_its_exact_count():
    data = simulate([0.01, 0.02, 0.3], 30_000, prevalence=0.001)
    kept = candidates(sample_of(data))
    assert len(kept.ids) < 2000
    assert np.array_equal(kept.rows.cells, data.cells[[int(id_) for id_ in kept.ids]])
    counts = np.bincount(data.table.rows_of(kept.rows.cells), kept.counts)
    assert counts == pytest.approx(data.table.counts)


@pytest.mark.parametrize("width", [3, 30])
def test_early_and_late_examples_have_the_same_chance(width):
    data = simulate([0.2] * width, 10_000)
    stood_for = np.zeros(5)
    for seed in range(10):
        kept = candidates(sample_of(data, seed))
        stood_for += np.bincount([int(id_) // 2000 for id_ in kept.ids], kept.counts)
    assert stood_for / 10 == pytest.approx([2000] * 5, rel=0.07)


def test_a_wide_ensemble_with_long_ids_fits_in_a_record():
    data = simulate([0.3] * 200, 3000)
    sample = sample_of(data, ids=[str(i).rjust(200, "𝄞") for i in range(3000)])
    stored = msgspec.msgpack.encode(sample)
    assert len(stored) < 205_000
    assert sum(sample.totals) == 3000
    assert msgspec.msgpack.decode(stored, type=Sample) == sample


def test_batches_are_aligned_by_name_and_silent_or_nameless_rows_are_left_out():
    sampler = Sampler(0, CLASSES)
    sampler.offer(
        ["b", "a"], cells_of(np.array([[1, 0], [-1, -1], [1, 1]])), ["x", "mute", None], 1, {}, {}
    )
    sampler.sample()
    sampler.offer(["c", "a"], cells_of(np.array([[1, 1], [-1, -1]])), ["y", None], 2, {}, {})
    sample = sampler.sample()
    kept = candidates(sample)
    assert kept.rows.classifiers == ("a", "b", "c")
    outputs = dict(zip(kept.ids, labels_of(kept.rows.cells).tolist(), strict=True))
    assert outputs == {"x": [0, 1, -1], "y": [1, -1, 1]}
    assert dict(zip(kept.ids, kept.rows.times, strict=True)) == {"x": 1, "y": 2}
    assert sample.without_ids == 1


def test_samples_of_several_instances_add_up_even_if_one_is_empty():
    data = simulate([0.1, 0.2, 0.3], 6000)
    parts = [sample_of(data.rows(slice(0, 50))), Sampler(0, CLASSES).sample()]
    kept = candidates(*parts, sample_of(data.rows(slice(50, None))))
    table = Table.of(kept.rows.classifiers, kept.rows.cells)
    assert np.bincount(table.rows_of(kept.rows.cells), kept.counts) == pytest.approx(
        data.table.counts
    )

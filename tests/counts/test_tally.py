"""Tallies that are counted together hold what each would alone."""

import numpy as np
import pytest

from streamacc._config.config import parse_config
from streamacc._kinds import KINDS
from streamacc._kinds.tally import Tally
from streamacc._records.batch import coded

OUTPUTS = {
    "classes": [[0, 1], [0, 1, None], [0.2, 0.9, 0.91, 1], [None]],
    "answers": [["x", "y"], ["x", "y", "z", None]],
    "values": [[1.0, 2.5], [1.0, 7.0, None]],
}


def filled(seed):
    """Of any kind, some with segments, and with classifiers that come and go."""
    rng, name = np.random.default_rng(seed), [*OUTPUTS, "classes"][seed % 4]
    kind, settings = KINDS[name], parse_config({"defaults": {"kind": name}}).domain("d")
    tally, reader = kind.tally(max_binned=2), kind.reader(settings, "a")
    for commit in range(4):
        if commit == 2:
            tally.table()
        names, rows = tuple("cba"[: rng.integers(2, 4)]), rng.integers(0, 9)
        outputs = rng.choice(np.array(OUTPUTS[name][rng.integers(len(OUTPUTS[name]))]), rows * 3)
        cells = reader.read_all(outputs.tolist()).reshape(rows, 3)[:, : len(names)]
        lands = {"land": coded(rng.choice(["DE", "FR", "US"], rows).tolist())}
        tally.add(names, cells, lands if seed % 3 else None)
    return tally


@pytest.mark.parametrize("first", [0, 40, 80])
def test_a_tally_does_not_depend_on_its_neighbours(first):
    seeds = range(first, first + 40)
    Tally.count_waiting(together := list(map(filled, seeds)))
    for seed, tally in zip(seeds, together, strict=True):
        found, alone = tally.table(), filled(seed).table()
        assert found == alone
        assert (found.unbinned, found.lacks_steps) == (alone.unbinned, alone.lacks_steps)
        assert found.counts.base is None  # or it would keep its neighbours' memory

"""The baseline's blocks for free answers and real values: snapshots of the gaps between pairs."""

import numpy as np

from streamacc._drift.blocks import BLOCK_BYTES
from streamacc._drift.observation import Observation
from streamacc._summaries.gaps import Gaps
from streamacc._summaries.table import Table
from streamacc._wire.monitors import GapBlock, Snapshot

_MOST_SNAPSHOTS = 24


def learnt_gaps(start: float, end: float, table: Table, window: Observation) -> GapBlock:
    """Of some of the window's panes. The errors are the whole window's."""
    gaps, found = Gaps.of(table), window.solution
    i, j = np.triu_indices(len(gaps.classifiers), 1)
    pairs = np.array([gaps.overlap, gaps.rms, gaps.stderr], "<f8")[:, i, j].tobytes()
    errors = dict(zip(found.classifiers, found.error.tolist(), strict=True)) if found else {}
    return GapBlock(start, end, [Snapshot(gaps.classifiers, pairs, errors)])


def merged_gaps(era: GapBlock, block: GapBlock) -> GapBlock:
    """When there are too many snapshots, every other one goes, but never the newest."""
    snapshots = era.snapshots + block.snapshots
    fitting = BLOCK_BYTES // (1 + len(snapshots[-1].pairs))
    while len(snapshots) > max(1, min(_MOST_SNAPSHOTS, fitting)):
        snapshots = snapshots[::-2][::-1]
    return GapBlock(era.start, block.end, snapshots)


def gaps_in(snapshot: Snapshot) -> Gaps:
    width = len(snapshot.classifiers)
    i, j = np.triu_indices(width, 1)
    arrays = np.zeros((3, width, width))
    arrays[:, i, j] = arrays[:, j, i] = np.frombuffer(snapshot.pairs, "<f8").reshape(3, len(i))
    return Gaps(snapshot.classifiers, *arrays)

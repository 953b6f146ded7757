"""Scores keep their steps from a record to the owner's window and labels."""

import numpy as np
import pytest
from scipy.special import expit

import streamacc
from streamacc._counting import parts
from streamacc._estimating.window import PaneWindow
from streamacc._summaries.key import TableKey
from streamacc._summaries.scores import CELL_OF_STEP, steps_of
from streamacc._wire.counts import Message, Part
from streamacc._wire.framing import unpack
from tests.counts.test_scores import NAMES, decoded, listed
from tests.support.stream import PANE, Stages

SCORES = expit(np.random.default_rng(0).normal(0, 3, (600, 3))).round(3)
LANDS = ["DE", "FR", "IT"] * 200
TRUTH = {"reported": "random", "within": "1m"}


def send(stages, rows):
    """Half as single records, and half as a batch."""
    for row in rows[::2]:
        outputs = dict(zip(NAMES, SCORES[row].tolist(), strict=True))
        stages.send({"id": row, "outputs": outputs, "segments": {"land": LANDS[row]}})
    ids = list(rows[1::2])
    outputs = dict(zip(NAMES, SCORES[ids].T.tolist(), strict=True))
    stages.send({"ids": ids, "outputs": outputs, "segments": {"land": [LANDS[i] for i in ids]}})


@pytest.mark.parametrize("keys", [{}, {"max_binned": 1}])
@pytest.mark.parametrize("sealed_bytes", [1, 128_000])
def test_a_window_has_the_counts_of_a_file_however_it_was_cut(keys, sealed_bytes, monkeypatch):
    monkeypatch.setattr(parts, "_SEALED_BYTES", sealed_bytes)
    stages = Stages(segments=["land"], **keys)
    window, written = PaneWindow(stages.config, TableKey("fraud")), []
    for start in range(0, 600, 20):
        send(stages, range(start, start + 20))
        stages.now += 1 if start < 200 else PANE / 3
        written += [m for m in stages.run.flush(stages.now).messages if isinstance(m, Part)]
        window.add(written[-1], stages.now)
        window.view(stages.now, stages.now)
        if start == 300:
            stages.restart()
    for part in written:
        window.add(part, stages.now)
    outputs = dict(zip(NAMES, SCORES.T, strict=True)) | {"land": LANDS}
    expected = streamacc.Counts(outputs, segments=["land"], **keys)._table
    table = window.view(stages.now, stages.now).table
    assert table == expected
    assert all(
        counts.sum() == 200
        for counts in table.segments["land", "DE", False].score_counts().values()
    )
    assert listed(table).keys() == set(NAMES)


def test_sealed_parts_take_no_more_memory_as_they_come(monkeypatch):
    monkeypatch.setattr(parts, "_SEALED_BYTES", 1)
    stages = Stages()
    window, held = PaneWindow(stages.config, TableKey("fraud")), []
    for _ in range(20):
        send(stages, range(20))
        window.add(stages.run.flush(stages.now).messages[0], stages.now)
        held.append(window.cells)
    assert max(held[10:]) == max(held[:10])
    assert window.view(stages.now, stages.now).table.examples == 400


def labelled_steps(stages):
    stages.step()
    labels = stages.owner._families["fraud"].domain("fraud")._evidence.labels
    assert labels.cells.dtype == np.uint16
    assert (CELL_OF_STEP[labels.steps] == labels.cells).all()
    return sorted(labels.select(NAMES).steps.tolist())


def requested(stages):
    send(stages, range(200))
    stages.step()
    stages.step()
    rows = [int(request.id) for request in stages.requests]
    for row in rows:
        stages.answer(id=row, label=row % 2)
    return rows


def volunteered(stages):
    send(stages, range(200))
    for row in range(30):
        outputs = dict(zip(NAMES, SCORES[row].tolist(), strict=True))
        stages.answer(id=row, label=row % 2, outputs=outputs)
    return list(range(30))


def late(stages):
    send(stages, range(200))
    stages.label((row, row % 2) for row in range(200))
    stages.step()
    return list(range(200))


@pytest.mark.parametrize(
    ("origin", "keys"),
    [
        (requested, {"audit": {"budget": 1200}}),
        (volunteered, {"audit": {"random_labels": True}}),
        (late, {"truth": TRUTH}),
    ],
)
def test_labels_keep_their_steps_through_a_restart_and_a_new_threshold(origin, keys):
    stages = Stages(**keys)
    steps = steps_of(decoded(SCORES[origin(stages)]))
    assert len(steps) >= 10
    assert labelled_steps(stages) == sorted(steps.tolist())
    stages.counts = {
        k: v for k, v in stages.counts.items() if isinstance(unpack(v[0], Message), Part)
    }
    stages.restart()
    assert labelled_steps(stages) == sorted(steps.tolist())
    stages.config = Stages(**keys, thresholds={"a": 0.3}).config
    stages.restart()
    send(stages, range(200, 400))
    assert labelled_steps(stages) == sorted((steps * [0, 1, 1]).tolist())

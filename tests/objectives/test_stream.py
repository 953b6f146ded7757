"""Objectives in the daemon, which looks again and again."""

from itertools import groupby
from pathlib import Path

import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.objectives.monitor import Objectives
from tests.support.production import Model, Production
from tests.support.stream import PANE, Stages, batch

MODEL = Model.scoring()  # its recall is 0.76
BROKEN = MODEL.mistaking(0.5, among=[1])  # and this one's 0.41
KEYS = {"objectives": {"recall": {"min": 0.6}}, "drift": {"enabled": False}}
REPORTS = {"reported": "positives", "within": "1h"}
QUEUE = {"flagged": {"by": "m", "reported": "random", "within": "1h"}}


def course(records):
    """Whether there is a breach, each time that this changes."""
    return [standing for standing, _ in groupby(bool(record.breaches) for record in records)]


@pytest.mark.parametrize(
    ("truth", "labelled"),
    [
        ({"reported": "random", "within": "1h"}, 0.3),
        (REPORTS | {"share": 0.6}, 0.6),
        (REPORTS | QUEUE, 1),
    ],
    ids=["random", "reports", "queue"],
)
def test_lost_recall_shows_soon_stands_and_ends(tmp_path, truth, labelled):
    production = Production(MODEL, tmp_path, 1200, labelled, steps=2, truth=truth, **KEYS)
    assert course(production.run(4)) == [False]
    production.model = BROKEN
    production.run(2.5)
    bad = production.run(2)
    assert course(bad) == [True]
    assert len({breach.since for record in bad for breach in record.breaches}) == 1
    (breach,) = bad[-1].breaches
    assert breach.value == bad[-1].classifiers["m"].recall["1"] == pytest.approx(0.41, abs=0.1)
    assert (breach.basis, breach.label_age) == ("labels", bad[-1].label_age)
    production.model = MODEL
    assert course(production.run(5)) == [True, False]


def test_a_figure_at_its_limit_in_every_segment_is_no_breach(tmp_path):
    objectives = {"recall": {"min": 0.76}, "error": {"max": 0.12}}
    keys = KEYS | {"objectives": objectives, "segments": ["land"]}
    records = Production(MODEL, tmp_path, 600, 0.5, steps=2, **keys).run(5)
    assert any(record.classifiers["m"].recall["1"] < 0.75 for record in records)
    assert course(records) == [False]


def minutes(stages, errors, count, examples=60):
    records = []
    for _ in range(count):
        stages.send(batch(examples, "fraud", errors, seed=int(stages.now / PANE)))
        records.append(stages.step())
    return records


def in_breach():
    stages = Stages(objectives={"error": {"max": 0.2}}, methods=["auto"], drift={"enabled": False})
    return stages, minutes(stages, (0.05, 0.05, 0.45), 10)[-1].breaches


def test_a_breach_does_not_flap_while_its_figure_hovers_at_the_limit():
    stages, _ = in_breach()
    records = minutes(stages, (0.05, 0.05, 0.215), 50)
    assert len(list(groupby(record.errors["c02"] > 0.2 for record in records))) >= 3
    assert course(records) == [True]


def test_since_outlasts_a_restart_and_a_lull_but_not_a_new_limit():
    stages, (before,) = in_breach()
    stages.restart()
    lull = minutes(stages, (0.05, 0.05, 0.45), 40, examples=2)[-1]
    assert lull.status == "insufficient_data"
    assert [breach.since for breach in lull.breaches] == [before.since]
    keys = {"objectives": {"error": {"max": 0.6}}}
    stages.config = stages.config.overridden(keys)
    stages.restart()
    assert stages.step().breaches == ()
    assert not any(key.kind == "objectives" for key in stages.state)


def test_a_breach_ends_once_its_classifier_has_gone_though_the_next_has_no_figure():
    stages, breaches = in_breach()
    assert [breach.classifier for breach in breaches] == ["c02"]
    for _ in range(12):
        stages.send({"outputs": {"c02@2": [0, 1] * 30}})
        last = stages.step()
    assert (last.status, last.breaches) == ("unidentifiable", ())


def test_a_stored_breach_of_format_1_is_read():
    settings = parse_config({"defaults": {"objectives": {"error": {"max": 0.2}}}}).domain("fraud")
    objectives = Objectives(settings, watched=True)
    objectives.restore("breach/0", (Path(__file__).parent / "breach-1.msgpack").read_bytes())
    stages = Stages(methods=["auto"])
    stages.send(batch(5, "fraud"))
    (breach,) = objectives.judged([stages.step()], []).breaches
    assert (breach.classifier, breach.limit, breach.since.year) == ("c02", 0.2, 2027)

"""What was stored for answers and values must open in every later release. Never regenerate it."""

import base64
import json
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

import streamacc
from streamacc._config.config import parse_config
from streamacc._drift.gaps import GapComparison, gaps_in
from streamacc._drift.verdict import FALSE_ALARMS, QUIET
from streamacc._estimating.owner import Owner
from streamacc._kinds import KINDS
from streamacc._labels.audit.candidates import Candidates
from streamacc._labels.intake import read_answer
from streamacc._records.record import AnswerRecord
from streamacc._summaries.key import TableKey
from streamacc._summaries.wide import values_of
from streamacc._wire.counts import Part
from streamacc._wire.entries import Entries
from streamacc._wire.framing import StoredTable, unpack
from streamacc._wire.monitors import GapBlock, Sample
from streamacc._wire.state import State, StateKey
from tests.support.kinds import NOISES, SIMULATIONS, outputs, values

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
CONFIG, NOW = parse_config(SAMPLE["config"]), SAMPLE["now"]
STATE = {
    StateKey.unpack(key.encode()): unpack(base64.b64decode(value), State)
    for key, value in SAMPLE["state"]
}

both_kinds = pytest.mark.parametrize("kind", SIMULATIONS)


def pickled(kind):
    return pickle.loads(base64.b64decode(SAMPLE["pickles"][kind]))


@both_kinds
def test_pickled_counts_open_whole(kind):
    fresh = streamacc.estimate(outputs(SIMULATIONS[kind](200)), kind=kind).to_dict()
    for name, found in pickled(kind).estimate().to_dict()["classifiers"].items():
        assert found == pytest.approx(fresh["classifiers"][name])


@both_kinds
def test_open_requests_still_match_their_answers(kind):
    """The true labels here are the outputs of `a`, so the rule and the digest must not change."""
    owner = Owner(CONFIG, {0}, 1)
    for key, state in STATE.items():
        owner.restore(key, state)
    for id_, label in SAMPLE["pending"][kind].items():
        owner.receive(0, read_answer(AnswerRecord(domain=kind, id=id_, label=label), CONFIG), NOW)
    pane, table = int(NOW // 60) - 1, StoredTable.of(pickled(kind)._table)
    panes_hash = CONFIG.panes_hash(TableKey(kind))
    part = Part(
        run="r", number=0, name=kind, panes_hash=panes_hash, pane=pane, end=NOW, table=table
    )
    owner.receive(0, part, NOW)
    found = owner.refresh([kind], NOW, time.perf_counter).shown[kind].leading.classifiers["a"]
    assert found.audited.labels == 8
    assert (found.audited.error if kind == "answers" else found.audited.rmse) < 0.1
    assert found.drift.baseline == pytest.approx(0.1 if kind == "answers" else 1, rel=0.5)


def test_a_baseline_and_a_sample_open():
    payload = STATE[StateKey("values", "drift", "era/0")].payload
    gaps = gaps_in(Entries("era", GapBlock).decode("era/0", payload).snapshots[0])
    assert gaps.rms[0, 3] == pytest.approx(np.hypot(1, 3), rel=0.15)
    sample = unpack(base64.b64decode(SAMPLE["sample"]), Sample)
    np.testing.assert_equal(
        values_of(Candidates.of([sample], KINDS["values"], NOW).rows.cells), [[1.5, np.nan]]
    )


@pytest.mark.parametrize(("noise", "culprit"), [(1, None), (5, "a")])
def test_a_baseline_with_no_profiles_still_names_a_predictor(noise, culprit):
    era = Entries("era", GapBlock).decode(
        "era/0", STATE[StateKey("values", "drift", "era/0")].payload
    )
    counts = streamacc.Counts(outputs(values(2000, NOISES | {"a": noise})), kind="values")
    comparison = GapComparison([era], counts._table, CONFIG.domain("values"), FALSE_ALARMS)
    assert comparison.verdict(counts._table, QUIET).alarms == ([culprit] if culprit else [])


def test_a_baseline_with_profiles_opens():
    payload = base64.b64decode(
        "hKVzdGFydMsAAAAAAAAAAKNlbmTLP/AAAAAAAACpc25hcHNob3RzkYWrY2xhc3NpZmllcnORoWGlcGFp"
        "cnPEAKZlcnJvcnOBoWHLQAAAAAAAAACocHJvZmlsZXOBoWGTy0AIAAAAAAAAy7/wAAAAAAAAyz/gAAAA"
        "AAAAqGxhYmVsbGVkw6d2ZXJzaW9uAQ=="
    )
    (snapshot,) = Entries("era", GapBlock).decode("era/0", payload).snapshots
    assert snapshot.profiles["a"]._asdict() == {"spread": 3, "offset": -1, "scatter": 0.5}
    assert snapshot.labelled

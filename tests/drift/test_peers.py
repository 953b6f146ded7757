"""What the other classifiers do neither frames one nor clears it."""

import numpy as np
import pytest

from tests.support.stream import Stages, Stream, codes

SOUND = {"a": 0.05, "b": 0.07, "c": 0.09}


class Traffic:
    """A window of ten minutes holds 1,600 examples."""

    def __init__(self, kind="classes", seed=0):
        self._kind, self._rng = kind, np.random.default_rng(seed)
        keys = {"kind": kind, "methods": ["auto"]}
        self._stream = Stream(defaults=keys, window={"duration": "10m", "pane": "1m"})
        self.run(SOUND, 25)

    def run(self, errors, minutes):
        return [self._minute(errors) for _ in range(minutes)]

    def _minute(self, errors):
        rng = self._rng
        truth = rng.random(160) < 0.3
        if self._kind == "values":
            said = {n: truth * 9 + rng.normal(0, error, 160) for n, error in errors.items()}
        else:
            said = {n: 1 * (truth ^ (rng.random(160) < error)) for n, error in errors.items()}
        self._stream.send({"domain": "d", "outputs": {n: s.tolist() for n, s in said.items()}})
        return self._stream.refresh(60)["d"]


def named(*records):
    figures = (each for record in records for each in record.classifiers.items())
    return {name for name, own in figures if own.drift and own.drift.degraded}


def test_none_is_framed_as_traffic_that_is_harder_for_all_comes_and_goes():
    framed = 0
    for seed in range(8):
        traffic = Traffic(seed=seed)
        records = traffic.run({name: error + 0.05 for name, error in SOUND.items()}, 12)
        assert "agreement_shifted" in codes(records[-1])
        framed += bool(named(*records, *traffic.run(SOUND, 10)))
    assert framed <= 1


@pytest.mark.parametrize("kind", ["classes", "values"])
@pytest.mark.parametrize("newcomer", [{"d": 0.09}, {}], ids=["is replaced", "leaves"])
def test_a_culprit_stays_named_until_it_recovers_though_a_witness(newcomer, kind):
    traffic, rest = Traffic(kind), {"b": 0.07} | newcomer
    assert named(traffic.run(SOUND | {"a": 0.3}, 10)[-1]) == {"a"}
    assert all(named(record) == {"a"} for record in traffic.run(rest | {"a": 0.3}, 25))
    assert not named(traffic.run(rest | {"a": 0.05}, 12)[-1])


def test_a_culprit_stays_named_when_a_second_one_fails():
    traffic = Traffic()
    assert named(traffic.run(SOUND | {"a": 0.25}, 20)[-1]) == {"a"}
    records = traffic.run(SOUND | {"a": 0.25, "b": 0.25}, 15)
    assert all(named(record) == {"a"} for record in records)
    assert "agreement_shifted" in codes(records[-1])


@pytest.mark.parametrize("seed", [2, 23])  # in which luck would frame one
def test_labels_frame_none_as_a_hard_segment_recedes(seed):
    stages = Stages(segments=["land"], truth={"reported": "random", "within": "1m"})
    rng, records = np.random.default_rng(seed), []
    for step, share in enumerate([0.1] * 20 + [0.45] * 16 + [0.1] * 6):
        (truth, hard), ids = (
            rng.random((2, 400)) < [[0.3], [share]],
            range(400 * step, 400 * step + 400),
        )
        said = {n: truth ^ (rng.random(400) < e + 0.15 * hard) for n, e in SOUND.items()}
        outputs, lands = {n: s.tolist() for n, s in said.items()}, {"land": [*map(str, hard)]}
        stages.send({"ids": list(ids), "outputs": outputs, "segments": lands})
        stages.label(zip(ids[:80], truth.tolist(), strict=False))
        records.append(stages.step(150))
    assert not named(*records)

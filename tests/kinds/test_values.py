"""`kind: values`, through the library."""

import math

import numpy as np
import pytest

import streamacc
from streamacc._summaries.moments import Moments
from tests.support.kinds import NOISES, figures, outputs, true_errors, values
from tests.support.stream import codes


def estimate(columns, *method, **settings):
    return streamacc.estimate(outputs(columns), *method, kind="values", **settings)


def test_independent_noise_is_recovered_and_never_called_the_whole_error():
    found = estimate(values(10_000, biases={"d": 4}))
    assert figures(found, "unshared_rmse") == pytest.approx(NOISES | {"d": 5}, rel=0.05)
    assert (found.kind, found.errors, found.warnings) == ("values", {}, ())
    assert set(found.to_dict()["classifiers"]["a"]) == {"unshared_rmse", "stderr", "coverage"}


def test_shared_error_is_not_seen():
    apart, together = (figures(estimate(values(500, shared=s)), "unshared_rmse") for s in (0, 9))
    assert together == pytest.approx(apart)


def test_the_stderr_is_about_the_spread_between_windows():
    found = [estimate(values(500, seed=seed)).classifiers["b"] for seed in range(30)]
    spread = np.std([each.unshared_rmse for each in found])
    assert 0.7 < np.mean([each.stderr for each in found]) / spread < 1.6


@pytest.mark.parametrize("moved", [{"offset": 1e12}, {"biases": {"d": 1e12}}])
def test_merged_sums_lose_nothing_to_a_large_offset(moved):
    def unshared(**more):
        parts = (outputs(values(200, seed=seed, **more)) for seed in range(10))
        found = sum(streamacc.Counts(part, kind="values") for part in parts).estimate()
        return [found.classifiers[name].unshared_rmse for name in "abc"]

    assert unshared(**moved) == pytest.approx(unshared(), rel=1e-3)


def test_moments_merge_into_those_of_all_the_rows():
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(300, 3)) + np.arange(300)[:, None] * [0, 0.01, 0.1]
    rows[rng.random(rows.shape) < 0.2] = rows[:100, 0] = np.nan
    parts = Moments.of("bc", rows[:100, 1:]), Moments.of("cba", rows[100:, ::-1])
    gaps = (rows[:, 2] - rows[:, 1])[~np.isnan(rows[:, 1:]).any(axis=1)]
    powers = [((gaps - gaps.mean()) ** power).sum() for power in (2, 3, 4)]
    assert Moments.sum(parts).terms[:, 2, 1] == pytest.approx([len(gaps), gaps.mean(), *powers])
    assert Moments.sum(parts).terms == pytest.approx(Moments.of("abc", rows).terms)


def test_nan_infinity_and_codes_are_no_output():
    sample = values(800)
    sample["a"][:200] = [None, math.nan, math.inf, "-Infinity", "NA", 1e300, 10**400, -9999] * 25
    found = estimate(sample, abstain=["-9999"])
    assert found.classifiers["a"].coverage == 0.75
    assert found.classifiers["a"].unshared_rmse < 2


@pytest.mark.parametrize("output", ["12 kg", True, [1.0, 2.0]])
def test_what_is_no_number_is_refused(output):
    sample = values(200)
    sample["a"][7] = output
    with pytest.raises(streamacc.InputError, match=r"row 7.*a value is one number"):
        estimate(sample)


def test_a_wild_value_is_named_and_leaves_the_others_alone():
    sample = values(5000)
    sample["d"][0] = 1e30
    found = estimate(sample)
    assert [(w.code, w.classifiers) for w in found.warnings] == [("wild_values", ("d",))]
    others = [found.classifiers[name].unshared_rmse for name in "abc"]
    assert others == pytest.approx([1, 1.5, 2], rel=0.08)


def test_an_average_of_the_others_is_warned_of():
    sample = values(2000)
    mean = np.mean(list(outputs(sample).values()), axis=0)
    assert "poor_fit" in codes(estimate(sample | {"mean": mean}))


def test_a_declared_group_is_measured_against_the_others():
    sample = values(5000)
    twin = np.array(sample["c"]) + np.random.default_rng(1).normal(0, 0.1, 5000)
    found = estimate(sample | {"twin": twin}, groups=[["c", "twin"]])
    assert figures(found, "unshared_rmse") == pytest.approx(NOISES | {"twin": 2}, rel=0.08)


def test_a_reference_gives_rmse_and_bias_and_follows_a_predictor_that_wanders():
    reference = values(3000, shared=4, biases={"a": -2}, seed=1)
    window = values(3000, NOISES | {"c": 6, "new": 5}, shared=4, biases={"a": -2, "b": 7})
    found = estimate(window, reference=reference)
    assert found.basis == ("reference",)
    assert figures(found, "rmse") == pytest.approx(true_errors(window), rel=0.05)
    biases = {"a": -2, "b": 7, "c": 0, "d": 0, "new": 0}
    assert figures(found, "bias") == pytest.approx(biases, abs=0.4)
    assert codes(found) == {"unlike_reference", "incomplete_reference"}


def test_one_predictor_has_only_its_reference_to_go_by():
    reference, window = (values(500, {"a": 2}, seed=seed) for seed in (0, 1))
    assert estimate(window).status == "unidentifiable"
    found = estimate(window, reference=reference)
    assert figures(found, "rmse") == pytest.approx(true_errors(reference))

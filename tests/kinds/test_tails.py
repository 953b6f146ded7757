"""An interval of real values holds, or is left out with a warning."""

import jsonschema
import numpy as np
import pytest

import streamacc
from benchmarks.datasets import NO_DATA, data_folder
from benchmarks.sheets import Trial
from benchmarks.tails import at_random, given_and_wrong, simulated
from tests.kinds.test_paths import SCHEMA
from tests.support.commands import streamacc as command
from tests.support.commands import write_columns
from tests.support.kinds import outputs, values

EXAMPLES = 3000
SAMPLE = {name: np.array(column) for name, column in values(EXAMPLES).items()}
RNG = np.random.default_rng(1)
SHOCKS = 5 * RNG.normal(size=EXAMPLES) * RNG.lognormal(0, 1.5, EXAMPLES)
ORDINARY = np.flatnonzero(np.abs(SHOCKS) < 3)[:200]  # as a sample that met no large shock
SOME = np.arange(200)


def estimate(columns, rows, method=None, **settings):
    gold = {"id": rows, "label": columns["truth"][rows]}
    return streamacc.estimate(outputs(columns), method, kind="values", gold=gold, **settings)


def warned(found):
    """Of whom, in the one warning."""
    return [warning.classifiers for warning in found.warnings if warning.code == "heavy_tails"]


def bounded(found):
    each = found.classifiers.items()
    return "".join(n for n, its in each if its.rmse_interval or its.bias_interval or its.audited)


@pytest.mark.parametrize(
    ("errors", "least_given"), [("normal", 1), ("Laplace", 0.9), ("storms, 1", 0)]
)
def test_an_interval_is_seldom_wrong_and_light_tails_keep_theirs(errors, least_given):
    trials = [simulated(errors, seed) for seed in range(15)]
    given, wrong = given_and_wrong(trials, at_random, 100).T
    assert given.min() >= least_given
    assert wrong.max() <= 0.15


@pytest.mark.skipif(data_folder() is None, reason=NO_DATA)
@pytest.mark.parametrize(("name", "least_given"), [("precipitation", 0), ("air_co_sensors", 1)])
def test_the_same_goes_for_audits_of_real_sets(name, least_given):
    given, wrong = given_and_wrong([Trial.of_set(f"values/{name}")] * 10, Trial.audit, 200).T
    assert given.min() >= least_given
    assert wrong.max() <= 0.15


def test_labels_show_a_tail_that_all_share_and_no_segment_has_an_interval():
    columns = SAMPLE | {"truth": SAMPLE["truth"] + SHOCKS, "land": np.arange(EXAMPLES) % 2}
    found = estimate(columns, SOME, segments=["land"])
    jsonschema.validate(found.to_dict(), SCHEMA)
    assert (bounded(found), warned(found)) == ("", [tuple("abcd")])
    figures = [its for part in (found, *found.segments) for its in part.classifiers.values()]
    assert [(its.rmse > 0, its.rmse_interval) for its in figures] == [(True, None)] * 12


@pytest.mark.parametrize("method", ["calibrated", "auto"])
def test_the_gaps_show_a_predictors_own_tail_that_the_labels_missed(method):
    found = estimate(SAMPLE | {"d": SAMPLE["d"] + SHOCKS}, ORDINARY, method)
    assert (bounded(found), warned(found)) == ("abc", [("d",)])


def test_the_reference_shows_a_tail_that_neither_labels_nor_gaps_do():
    columns = SAMPLE | {"truth": SAMPLE["truth"] + SHOCKS}
    assert bounded(estimate(columns, ORDINARY)) == "abcd"
    assert bounded(estimate(columns, ORDINARY, reference=columns)) == ""


def test_with_every_label_the_figures_are_exact_however_heavy_the_tail():
    columns = SAMPLE | {"truth": SAMPLE["truth"] + SHOCKS}
    found = estimate(columns, np.arange(EXAMPLES))
    true = np.sqrt(np.mean((columns["a"] - columns["truth"]) ** 2))
    assert not warned(found)
    for ends in found.classifiers["a"].rmse_interval, found.classifiers["a"].audited.interval:
        assert ends == pytest.approx((true, true))


def test_errors_that_are_mostly_0_are_no_heavy_tail():
    errors = np.random.default_rng(2).normal(size=EXAMPLES) * (np.arange(EXAMPLES) % 4 == 0)
    assert bounded(estimate({"truth": SAMPLE["truth"], "a": SAMPLE["truth"] + errors}, SOME)) == "a"


def test_one_huge_label_breaches_no_objective_but_a_gross_error_does():
    columns = SAMPLE | {"truth": SAMPLE["truth"] + SHOCKS}
    true = np.sqrt(np.mean(SHOCKS**2))
    unlucky = np.union1d(SOME, np.abs(SHOCKS).argmax())

    def breaches(limit):
        found = estimate(columns, unlucky, objectives={"rmse": {"max": limit}})
        assert found.classifiers["a"].rmse > 1.5 * true
        return len(found.breaches)

    assert (breaches(1.2 * true), breaches(true / 5)) == (0, 4)


def test_every_view_gives_the_figure_and_the_warning_and_no_interval(tmp_path):
    path = write_columns(tmp_path / "d.csv", **outputs(SAMPLE))
    labels = {"id": SOME, "label": (SAMPLE["truth"] + SHOCKS)[SOME]}
    gold = write_columns(tmp_path / "g.csv", **labels, probability=np.full(200, 200 / EXAMPLES))
    flags = "estimate", path, "--kind", "values", "--gold", gold
    for row in command(*flags, "--csv").rows:
        assert float(row["rmse"]) > 0
        assert "heavy_tails" in row["warnings"]
        assert [name for name in row if name.endswith(("_low", "_high")) and row[name]] == []
    table = command(*flags, "--report", tmp_path / "report.html").out
    assert "[" not in table
    for text in table, (tmp_path / "report.html").read_text():
        assert "no interval where none would hold" in " ".join(text.split())

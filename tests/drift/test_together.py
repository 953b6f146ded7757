"""What is judged together, or shared, comes out as it would alone, and quiet looks do little."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.drift import worsened
from streamacc._config.config import parse_config
from streamacc._drift import outcomes
from streamacc._drift.blocks import WeightedPatterns
from streamacc._drift.judge import Judge, verdicts
from streamacc._drift.look import Look
from streamacc._drift.measures import Outputs
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.verdict import FALSE_ALARMS, QUIET
from streamacc._methods.posterior import vote_shares
from streamacc._summaries.table import Table
from tests.support.commands import rows_of, write_csv
from tests.support.production import Model, Production, degraded
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch_of

ERRORS = [0.05, 0.1, 0.15, 0.1, 0.1]


def table(sample):
    return Table.of(sample.classifiers, sample.cells)


def test_windows_of_any_length_that_are_judged_together_get_their_own_verdicts():
    settings, cases = parse_config({}).domain("any").drift, []
    for seed, examples in enumerate([300, 5000, 400, 2000, 3000, 150]):
        usual = table(simulate(ERRORS, 20_000, seed=seed))
        baseline = WeightedPatterns.of(usual, vote_shares(usual.labels, 2).round())
        window = simulate(ERRORS, examples, seed=100 + seed)
        window = worsened(window, [seed], 0.3) if seed in (1, 3) else window
        judge = Judge(baseline, settings, 2, FALSE_ALARMS)
        cases.append([judge.case(WeightedPatterns.of(table(window)), QUIET)])
    together = verdicts(cases)
    assert together == [verdicts([each])[0] for each in cases]
    assert [verdict.culprit for verdict in together] == [None, "c01", None, "c03", None, None]


def test_domains_that_share_a_reference_have_the_drift_that_each_has_alone(tmp_path):
    path = write_csv(tmp_path / "known.csv", rows_of(simulate(ERRORS, 5000, seed=9)))
    traffic = {
        "sound": lambda **keys: simulate(ERRORS, 2000, **keys),
        "worse": lambda **keys: worsened(simulate(ERRORS, 2000, **keys), [0], 0.2),
        "patchy": lambda **keys: simulate(ERRORS, 2000, coverage=[1, 1, 0.5, 1, 1], **keys),
    }

    def drifts(names):
        stream = Stream(defaults={"reference": str(path), "methods": ["auto"]})
        for seed in range(3):
            stream.send(*(batch_of(traffic[name](seed=seed), domain=name) for name in names))
            records = stream.refresh(60)
        return {name: [c.drift for c in records[name].classifiers.values()] for name in names}

    together = drifts(list(traffic))
    assert [name for name, each in together.items() if each[0].degraded] == ["worse"]
    for name, found in together.items():
        alone = drifts([name])[name]
        assert [replace(d, changes=()) for d in alone] == [replace(d, changes=()) for d in found]


@pytest.mark.parametrize("classes", [2, 4])
def test_no_measure_is_screened_out_that_is_worse_beyond_the_mix_of_classes(classes):
    keys = {"classes": list("abcd")[:classes], "metric": "macro_f1"}
    measures, rng = (
        Outputs(parse_config({"defaults": keys}).domain("any")),
        np.random.default_rng(0),
    )
    shape = 2, 300, classes, classes
    counts = rng.poisson(rng.gamma(0.5, 40, shape) + 100 * np.eye(classes)).astype(float)
    counts *= rng.random((*shape[:-1], 1)) > 0.1  # some classes have no examples
    usual, window = (Outcomes(each, each) for each in counts)
    unpinned = np.full(shape[1], np.nan)
    look = Look(measures, unpinned, unpinned, unpinned, unpinned).as_read(window)
    worse = np.array([look[at].beyond_the_mix(usual[at], window[at]) >= 1 for at in range(300)])
    screened = look.may_be_worse(usual)
    assert worse.any()
    assert screened[worse].all()
    assert screened.mean() < 0.5


def test_only_a_figure_that_may_be_worse_is_put_to_the_test_of_the_mix(tmp_path, monkeypatch):
    solved, nnls = [], outcomes.nnls
    monkeypatch.setattr(outcomes, "nnls", lambda *args: solved.append(args) or nnls(*args))
    production = Production(Model.scoring(), tmp_path, hourly=8000, labelled=0)
    production.run(2)
    assert not solved
    production.model = Model.scoring(separation=1)
    assert degraded(production.run(2)[-1])
    assert solved

from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks import audit as benchmark
from streamacc._config.monitors import AuditSettings
from streamacc._labels.audited import with_audit
from streamacc._methods.posterior import implied_error
from streamacc._results import ClassifierEstimate, Estimate, Window
from streamacc._summaries.cells import labels_of
from tests.support.simulate import simulate, with_classifier

INDEPENDENT = simulate([0.02, 0.05, 0.1, 0.1], 5000, prevalence=0.2)
WRONG_TOGETHER = simulate([0.2, 0.2, 0.25, 0.3], 5000, shared=0.9)


def audit(data, posterior, budget=200, seed=0, answered=1.0, **settings):
    chosen, chances = benchmark.asked(data, posterior, budget, seed)
    filled = np.random.default_rng([seed, 1]).random(len(chosen)) < answered
    rows = benchmark.sheet_of(data, chosen, chances, np.where(filled, data.truth[chosen], -1))
    return rows.report(data.table, posterior, benchmark.settings_of(data, **settings))


def score(data, posterior, **options):
    reports = [audit(data, posterior, seed=seed, **options) for seed in range(100)]
    return benchmark.score([(data.true_errors(), benchmark.findings(r)) for r in reports])


def random_score(data):
    found = [benchmark.random_labels(data, 200, seed) for seed in range(300)]
    return benchmark.score([(data.true_errors(), each) for each in found])


def contradicted(errors, report):
    estimate = Estimate(
        schema=1,
        domain="d",
        method="auto",
        time=datetime.fromtimestamp(0, UTC),
        status="ok",
        warnings=(),
        window=Window(examples=5000),
        classifiers={n: ClassifierEstimate(error=e, coverage=1) for n, e in errors.items()},
        pairs=(),
    )
    audited = with_audit([estimate], report)
    assert audited.audit == report.audit
    assert {n: c.audited for n, c in audited.classifiers.items()} == report.classifiers
    return {
        n for w in audited.warnings if w.code == "audit_contradicts_estimate" for n in w.classifiers
    }


def modelled_errors(data, posterior):
    errors = implied_error(data.table, posterior).tolist()
    return dict(zip(data.classifiers, errors, strict=True))


def test_the_budget_is_spent_exactly_and_each_example_is_chosen_with_its_stated_chance():
    data = simulate([0.1, 0.2, 0.3], 400, coverage=0.6)
    posterior, frequency, stated = benchmark.posterior_of(data), np.zeros(400), np.zeros(400)
    for seed in range(1000):
        chosen, chances = benchmark.asked(data, posterior, 250, seed)
        assert len(set(chosen)) == 250
        frequency[chosen] += 1 / 1000
        stated[chosen] = chances
    assert frequency == pytest.approx(stated, abs=0.07)
    assert ((stated > 0) == (labels_of(data.cells) >= 0).any(axis=1)).all()


def test_a_good_model_makes_labels_worth_several_random_ones():
    found = score(INDEPENDENT, benchmark.posterior_of(INDEPENDENT))
    assert found.coverage >= 0.87
    assert found.mad < 0.5 * random_score(INDEPENDENT).mad


@pytest.mark.parametrize("model", ["fitted", "backwards", "none"])
def test_intervals_hold_however_wrong_the_model_is(model):
    fitted = benchmark.posterior_of(WRONG_TOGETHER)
    posterior = {"fitted": fitted, "backwards": fitted[:, ::-1], "none": None}[model]
    found = score(WRONG_TOGETHER, posterior)
    assert found.coverage >= 0.85
    assert found.mad < 1.25 * random_score(WRONG_TOGETHER).mad


def test_a_half_filled_sheet_gives_wider_intervals_that_still_hold():
    half, whole = score(WRONG_TOGETHER, None, answered=0.5), score(WRONG_TOGETHER, None)
    assert half.coverage >= 0.85
    assert half.width > 1.2 * whole.width
    summary = audit(WRONG_TOGETHER, None, answered=0.5).audit
    assert summary.labels + summary.pending == 200
    assert summary.pending > 50


def test_an_empty_sheet_reports_nothing():
    assert audit(INDEPENDENT, None, answered=0) is None


@pytest.mark.parametrize("classes", [2, 5])
def test_labelling_every_example_gives_the_truth_with_no_interval(classes):
    data = simulate([0.1, 0.2, 0.3], 300, classes=classes, coverage=0.8)
    report = audit(data, benchmark.posterior_of(data), budget=1000)
    for name, error in data.true_errors().items():
        found = report.classifiers[name]
        assert (found.error, *found.interval) == pytest.approx([error] * 3)
        assert (found.recall is not None) == (classes == 2)


def test_random_labels_alone_give_wilsons_interval():
    chosen = np.random.default_rng(3).choice(5000, 200, replace=False)
    rows = benchmark.sheet_of(WRONG_TOGETHER, chosen, np.zeros(200))
    report = rows.report(WRONG_TOGETHER.table, None, benchmark.settings_of(WRONG_TOGETHER))
    for name, wilson in benchmark.random_labels(WRONG_TOGETHER, 200, 3).items():
        assert benchmark.findings(report)[name] == pytest.approx(wilson, abs=0.001)


def test_intervals_of_precision_and_recall_hold_and_say_something():
    said = labels_of(WRONG_TOGETHER.cells)[:, 0] == 1
    truth = WRONG_TOGETHER.truth == 1
    found = [audit(WRONG_TOGETHER, None, seed=seed).classifiers["c00"] for seed in range(150)]
    for true, intervals in (
        (truth[said].mean(), [each.precision_interval for each in found]),
        (said[truth].mean(), [each.recall_interval for each in found]),
    ):
        assert np.mean([low <= true <= high for low, high in intervals]) >= 0.85
        assert np.diff(intervals).mean() < 0.15


def test_a_model_stuck_at_0_has_a_recall_of_0_and_no_precision():
    found = audit(with_classifier(INDEPENDENT, "stuck", 0), None).classifiers["stuck"]
    assert (found.recall, found.recall_interval, found.precision) == (0, (0, 0), None)


def test_labels_with_no_positive_give_no_recall():
    data = simulate([0.1, 0.1, 0.2], 2000, truth=np.zeros(2000, np.int64))
    for seed in range(4):
        for found in audit(data, None, budget=60, seed=seed).classifiers.values():
            assert found.precision < 0.05
            assert (found.recall, found.recall_interval) == (None, None)


def test_more_confidence_widens_the_interval():
    usual, sure = (
        audit(WRONG_TOGETHER, None, confidence=c).classifiers["c00"] for c in (0.9, 0.99)
    )
    assert sure.interval[0] < usual.interval[0] < usual.interval[1] < sure.interval[1]


def test_classifiers_that_are_wrong_together_are_contradicted():
    posterior = benchmark.posterior_of(WRONG_TOGETHER)
    errors = modelled_errors(WRONG_TOGETHER, posterior)
    assert contradicted(errors, audit(WRONG_TOGETHER, posterior)) == set(errors)
    assert not contradicted(errors, audit(WRONG_TOGETHER, posterior, tolerance=0.5))
    assert not contradicted(errors, audit(WRONG_TOGETHER, posterior, budget=20))


def test_a_sound_estimate_is_never_contradicted():
    posterior = benchmark.posterior_of(INDEPENDENT)
    errors = modelled_errors(INDEPENDENT, posterior)
    assert not any(contradicted(errors, audit(INDEPENDENT, posterior, seed=s)) for s in range(100))


def test_a_window_that_differs_from_the_audited_span_is_no_contradiction():
    report = audit(INDEPENDENT, benchmark.posterior_of(INDEPENDENT))
    assert not contradicted(INDEPENDENT.true_errors() | {"c00": 0.4}, report)


@pytest.mark.parametrize(
    ("key", "value"), [("confidence", 1), ("confidence", 0), ("max_labels", 0)]
)
def test_unusable_settings_are_refused_by_name(key, value):
    with pytest.raises(ValueError, match=f"^{key}: "):
        AuditSettings(**{key: value})


def test_audits_of_nell_and_llmbar_meet_their_targets(data):
    for name, most_mad, most_width in ("nell", 0.3, 0.6), ("llmbar", 1.2, 1):
        runs, random = [], []
        for number, domain in enumerate(benchmark.load(name)):
            posterior, truth = benchmark.posterior_of(domain), domain.true_errors()
            for seed in range(number * 20, number * 20 + 20):
                runs.append((truth, benchmark.findings(audit(domain, posterior, seed=seed))))
                random.append((truth, benchmark.random_labels(domain, 200, seed)))
        found, usual = benchmark.score(runs), benchmark.score(random)
        assert found.coverage >= 0.8
        assert found.mad <= most_mad * usual.mad
        assert found.width <= most_width * usual.width

"""Each view leads with what the team decides by: a cost, a pass rate, or a verdict."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from streamacc._config.config import parse_config
from streamacc._estimating.history import HistoryKeeper
from streamacc._views import verdicts
from tests.support.commands import streamacc, write_columns
from tests.support.labelled import Batch
from tests.support.stream import Stream
from tests.web import views
from tests.web.looking import fits_sideways, on_first_screen, table

PAST, LIVE = Batch.of(3000, 1, positives=0.05), Batch.of(2000, positives=0.05)


def models(batch):
    """The timid one errs least, and ranks as well, but misses more than the eager one."""
    return {"timid": batch.scores**1.5, "eager": batch.scores**0.4}


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    """The domain as the daemon shows it."""
    path = tmp_path_factory.mktemp("fraud") / "past.csv"
    write_columns(path, truth=PAST.truth, **models(PAST))
    costs = {"false_positive": 5, "false_negative": 200}
    stream = Stream(defaults={"reference": str(path), "costs": costs, "metric": "cost"})
    for _ in range(2):
        outputs = {name: scores.tolist() for name, scores in models(LIVE).items()}
        stream.send({"domain": "fraud", "outputs": outputs}).refresh(60)
    return stream.pipeline.views()["fraud"]


def test_a_fraud_team_sees_cost_recall_and_auc_at_once_and_the_best_threshold(screen, fraud):
    with views.Daemon([fraud]).served() as url:
        screen.goto(url)
    assert list(table(screen)) == ["timid", "eager"]
    for heading in "Cost", "Recall", "ROC AUC":
        on_first_screen(screen.get_by_role("button", name=heading))
    costs = [point.errors["eager"] for point in fraud.history]
    assert costs[-1] == pytest.approx(fraud.leading.classifiers["eager"].cost)
    expect(screen.locator(".history figcaption")).to_contain_text("Cost over time")

    kappa = screen.get_by_role("button", name="Kappa")
    expect(kappa).to_be_hidden()
    screen.get_by_text("More columns").click()
    expect(kappa).to_be_visible()

    curve, best = screen.locator(".curve", has_text="timid"), fraud.thresholds.choice("timid").best
    expect(curve).to_contain_text(f"threshold of {best.threshold}: cost {best.cost:#.3g}")
    points = curve.locator("polyline").last.get_attribute("points").split()
    across, down = np.array([point.split(",") for point in points], float).T
    plot, mark = (curve.locator(part).bounding_box() for part in (".plot", ".mark.good"))
    place = 100 * (mark["x"] - plot["x"]) / plot["width"]
    assert place == pytest.approx(across[down.argmax()], abs=1)
    assert fits_sideways(screen)


def test_a_history_of_one_metric_is_not_carried_on_with_another():
    def stored_under(**keys):
        return HistoryKeeper(parse_config({"defaults": keys}), "fraud").config_hash

    assert stored_under() == stored_under(metric="error") != stored_under(metric="recall")


@pytest.mark.parametrize(("metric", "best"), [("error", "timid"), ("recall", "eager")])
def test_the_report_ranks_by_the_true_value_of_the_metric(page, metric, best, tmp_path):
    path = write_columns(tmp_path / "f.csv", truth=LIVE.truth, **models(LIVE))
    report = tmp_path / "report.html"
    rows = streamacc("estimate", path, "--metric", metric, "--report", report, "--csv").rows
    (row,) = (row for row in rows if row["classifier"] == best)
    flagged = models(LIVE)[best] >= 0.5
    true = {"error": np.mean(flagged != LIVE.truth), "recall": flagged[LIVE.truth == 1].mean()}
    assert float(row[f"true_{metric}"]) == pytest.approx(true[metric], abs=1e-6)
    auc = roc_auc_score(LIVE.truth, LIVE.scores)
    assert float(row["true_roc_auc"]) == pytest.approx(auc, abs=0.003)
    page.goto(report.as_uri())
    claim = f"{best} is best: {true[metric]:.1%} {metric}, by the true labels"
    expect(page.locator(".answer")).to_contain_text(claim)
    expect(page.locator(".curve")).to_have_count(2)


def test_a_metric_that_only_the_true_labels_give_is_not_called_unused(tmp_path):
    path = write_columns(tmp_path / "f.csv", truth=LIVE.truth, **models(LIVE))
    out = streamacc("estimate", path, "--metric", "roc_auc").out
    assert "true ROC AUC" in out
    assert "unused_setting" not in out
    (record,) = streamacc("estimate", path, "--metric", "roc_auc", "--json").records
    assert "unused_setting" not in str(record["warnings"])


@pytest.mark.parametrize("columns", [models(LIVE), {"truth": LIVE.truth, "rule": 1 * LIVE.flagged}])
def test_a_ranking_with_no_true_labels_or_no_scores_is_called_unused(columns, tmp_path):
    path = write_columns(tmp_path / "f.csv", **columns)
    (record,) = streamacc("estimate", path, "--metric", "roc_auc", "--json").records
    assert "`metric` has no effect" in str(record["warnings"])


def test_each_true_figure_has_its_estimate_beside_it(page, tmp_path):
    past = write_columns(tmp_path / "past.csv", truth=PAST.truth, **models(PAST))
    path = write_columns(tmp_path / "f.csv", truth=LIVE.truth, **models(LIVE))
    costs, report = "false_positive=5,false_negative=200", tmp_path / "report.html"
    flags = "--reference", past, "--metric", "cost", "--costs", costs, "--report", report
    (record,) = streamacc("estimate", path, *flags, "--json").records
    page.goto(report.as_uri())
    row, flagged = table(page)["eager"], models(LIVE)["eager"] >= 0.5
    assert row["True recall"] == f"{flagged[LIVE.truth == 1].mean():.1%}"
    for metric in "recall", "precision":
        assert (
            row[f"{metric.title()} by the reference"]
            == f"{record['classifiers']['eager'][metric]['1']:.1%}"
        )


def test_where_the_metric_is_lacking_the_error_leads_and_a_line_says_why(tmp_path):
    votes = {
        name: 1 * (LIVE.flagged ^ (np.roll(LIVE.luck, n) < 0.1)) for n, name in enumerate("abc")
    }
    out = streamacc(
        "estimate", write_columns(tmp_path / "f.csv", **votes), "--metric", "roc_auc"
    ).out
    assert "error (auto)" in out
    assert "The error leads while there is no ROC AUC" in out


def test_judges_show_their_pass_rate_with_its_interval_and_its_true_value(screen, tmp_path):
    rng, report = np.random.default_rng(0), tmp_path / "report.html"
    truth = rng.random(800) < 0.4
    judges = {name: np.where(truth | (rng.random(800) < 0.3), "pass", "fail") for name in "ab"}
    labels = np.where(truth, "pass", "fail")
    gold = {"id": np.arange(100), "label": labels[:100], "probability": np.full(100, 1 / 8)}
    flags = "--classes", "fail,pass", "--positive", "pass", "--metric", "prevalence"
    flags += "--gold", write_columns(tmp_path / "gold.csv", **gold)
    path = write_columns(tmp_path / "j.csv", **judges)
    line = streamacc("estimate", path, *flags, "--report", report).out.splitlines()[1]
    said = re.fullmatch(r"Prevalence of pass: (.*)% \[(.*)–(.*)%], by fresh labels", line)
    value, low, high = said.groups()
    assert float(low) < 100 * truth.mean() < float(high)
    screen.goto(report.as_uri())
    claim = on_first_screen(screen.locator(".claim"))
    expect(claim).to_have_text(f"Prevalence of pass: {value}% ({low}–{high}%), by fresh labels")

    out = streamacc("estimate", write_columns(path, truth=labels, **judges), *flags).out
    assert f"Prevalence of pass: {truth.mean():.1%}, by the true labels" in out


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "is better than the champion, prod. Its error is 7.7 points lower (5.0 to 10.0)."),
        ({"verdict": "undecided", "interval": (-0.1, 0.02)}, "so far (10.0 lower to 2.0 higher)."),
        (
            {"metric": "cost", "difference": 1.5, "interval": (1, 2)},
            "cost is 1.50 higher (1.00 to 2.00)",
        ),
        ({"paired": False}, "Each has its own traffic"),
        ({"verdict": "undecided", "labels_needed": 40}, "may yet be luck"),
        ({"verdict": "undecided", "lacks": "traffic", "labels_needed": 40}, "needs more examples"),
        ({"verdict": "undecided", "lacks": "metric"}, "set the metric to recall"),
        ({"verdict": "equivalent", "margin": 0.1}, "Up to 10.0 points counts as no difference"),
    ],
)
def test_a_verdict_says_how_far_apart_they_are_and_what_it_lacks(fields, words):
    (found,) = verdicts.of_challengers(views.contest(**fields))
    assert words in f"{found.relation} {found.rival}. {found.reasons}"


def test_a_verdict_between_segments_is_on_the_first_screen_and_its_names_stay_text(screen):
    record = views.prompts(arms=("A", views.AWKWARD_NAMES[0]))
    record = views.compared(record, verdict="lower", difference=-0.04, interval=(-0.07, -0.01))
    with views.Daemon([views.view(record)]).served() as url:
        screen.goto(url)
    expect(on_first_screen(screen.locator(".versus"))).to_have_text(
        f"prompt {views.AWKWARD_NAMES[0]} has a lower prevalence than A. "
        "It is 4.0 points lower (1.0 to 7.0)."
    )
    assert fits_sideways(screen)

import subprocess
from collections import Counter
from dataclasses import replace
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamacc._records.rejection import REASONS
from streamacc._results import (
    Audited,
    Breach,
    Change,
    Drift,
    Notice,
    Rejected,
    Segment,
    SegmentEstimate,
    SegmentName,
)
from streamacc._telemetry import Durations, Totals
from tests.support.programs import require
from tests.web.views import (
    AWKWARD_NAMES,
    MEASURED,
    NOW,
    Daemon,
    compared,
    contest,
    estimate,
    figures,
    incident,
    prompts,
    refusal,
    segmented,
    sensors,
    view,
    with_every_metric,
)

SHIFTED = Notice("agreement_shifted", "agreement has changed")
WATCHED = figures(
    0.25,
    audited=Audited(0.3, (0.2, 0.4), 200, precision=0.6, recall=0.5),
    drift=Drift(0.1, degraded=True),
    review_age=7200,
)
BY_TOPIC = {"news": 0.5, "sport": 0.25, "other": None}
TOPIC = estimate(
    "topic",
    dict.fromkeys("ab", figures(0.5, precision=BY_TOPIC, recall=BY_TOPIC, positive_rate=None)),
    positive=None,
    prevalence={"news": 0.75, "sport": 0.25, "other": 0.0},
)

LOST_RECALL = Drift(0.1, True, ("recall",), NOW, "labels", (Change("recall", 0.74, 0.37, "1"),))
MISSED = Breach(
    metric="recall",
    classifier="prod",
    class_name="1",
    segment=SegmentName("land", AWKWARD_NAMES[2]),
    value=0.37,
    bound="min",
    limit=0.6,
    since=NOW,
    basis="labels",
)
IN_BREACH = estimate("missed", {"prod": figures(0.2, drift=LOST_RECALL)}, breaches=(MISSED,))


class Scrape:
    def __init__(self, daemon, **settings):
        with daemon.served(**settings) as url, urlopen(f"{url}/metrics") as response:
            self.text = response.read().decode()
        self.samples = [s for f in text_string_to_metric_families(self.text) for s in f.samples]
        self.names = {sample.name.removeprefix("streamacc_") for sample in self.samples}

    def __call__(self, name, *labels):
        """The series of that name, by the values of all their labels."""
        series = [sample for sample in self.samples if sample.name == f"streamacc_{name}"]
        assert all(sample.labels.keys() == set(labels) for sample in series)
        return {tuple(sample.labels[key] for key in labels): sample.value for sample in series}


def test_errors_are_given_for_every_method_and_the_rest_once():
    second = estimate(classifiers={"bert": figures(0.5)}, method="ar", warnings=(SHIFTED,))
    scrape = Scrape(Daemon([view(estimate(classifiers={"bert": WATCHED}), second)]))
    assert scrape("error_ratio", "domain", "classifier", "method") == {
        ("spam", "bert", "auto"): 0.25,
        ("spam", "bert", "ar"): 0.5,
    }
    assert scrape("leading_method_info", "domain", "method") == {("spam", "auto"): 1}
    stamps = scrape("last_estimate_timestamp_seconds", "domain", "method")
    assert stamps["spam", "ar"] == NOW.timestamp()
    for name, value in {
        "audited_error_ratio": 0.3,
        "audited_error_lower_ratio": 0.2,
        "audited_error_upper_ratio": 0.4,
        "coverage_ratio": 1,
        "degraded": 1,
        "positive_ratio": 0.3,
        "precision_ratio": 0.6,
        "recall_ratio": 0.5,
    }.items():
        assert scrape(name, "domain", "classifier") == {("spam", "bert"): value}
    assert scrape("window_examples", "domain") == {("spam",): 20_733}
    assert scrape("prevalence_ratio", "domain") == {("spam",): 0.25}
    assert scrape("agreement_shifted", "domain") == {("spam",): 0}


def test_the_series_of_many_domains_stand_together_under_one_heading_each():
    domains = {f"d{n}": view(estimate(f"d{n}", {"bert": figures(n / 1000)})) for n in range(250)}
    scrape = Scrape(Daemon(list(domains.values())))
    errors = scrape("error_ratio", "domain", "classifier", "method")
    assert errors == {(f"d{n}", "bert", "auto"): n / 1000 for n in range(250)}
    families = [family.name for family in text_string_to_metric_families(scrape.text)]
    assert len(families) == len(set(families)) == scrape.text.count("# TYPE")


def test_the_headline_is_the_best_founded_figure_and_names_its_basis():
    by_agreement = estimate("churn", {"next": figures(0.02)})
    scrape = Scrape(Daemon([incident(), view(by_agreement, contest())]))
    found = scrape("headline_error_ratio", "domain", "classifier", "basis")
    assert (found["fraud", "bert", "labels"], found["churn", "next", "labels"]) == (0.194, 0.201)
    lower = scrape("headline_error_lower_ratio", "domain", "classifier", "basis")
    assert lower == {("churn", "next", "labels"): 0.17, ("fraud", "bert", "labels"): 0.15}


def test_every_figure_follows_labels_that_methods_leaves_out_and_no_method_s_series_does():
    listed = estimate("pass", {"judge-0": figures(0.03)})
    scrape = Scrape(Daemon([replace(view(listed), unlisted=prompts())]), detailed_metrics=True)
    assert "calibrated" not in scrape.text
    assert scrape("precision_ratio", "domain", "classifier") == {("pass", "judge-0"): 0.65}
    assert scrape("f1_upper_ratio", "domain", "classifier") == {("pass", "judge-0"): 0.67}
    assert scrape("prevalence_lower_ratio", "domain") == {("pass",): 0.23}
    assert scrape("basis_info", "domain", "basis") == {("pass", "labels"): 1}
    labels, a = ("domain", "field", "value"), ("pass", "prompt", "A")
    assert scrape("segment_prevalence_ratio", *labels)[a] == 0.265
    assert scrape("segment_labels", *labels)[a] == 350
    assert scrape("segment_basis_info", *labels, "basis")[*a, "labels"] == 1
    assert scrape("segment_error_lower_ratio", *labels, "classifier")[*a, "judge-0"] == 0.28


def test_many_classes_have_error_and_macro_f1_with_intervals_by_default():
    scrape = Scrape(Daemon([view(prompts(judges=1, classes="abc"))]))
    assert {name for name in scrape.names if "lower" in name} == {
        "headline_error_lower_ratio",
        "macro_f1_lower_ratio",
    }
    assert scrape("macro_f1_ratio", "domain", "classifier") == {("pass", "judge-0"): 0.825}


def test_a_challenger_has_a_difference_and_a_verdict():
    scrape, labels = Scrape(Daemon([view(contest())])), ("domain", "classifier", "champion")
    assert scrape("versus_difference_ratio", *labels) == {("churn", "next", "prod"): -0.077}
    assert scrape("versus_verdict", *labels, "verdict") == {("churn", "next", "prod", "better"): 1}


def test_only_a_degraded_segment_has_a_series_unless_all_are_asked_for():
    daemon = Daemon([view(segmented(value=AWKWARD_NAMES[2]))])
    scrape = Scrape(daemon)
    found = scrape("segment_degraded", "domain", "classifier", "field", "value")
    assert found == {("reviews", "bert", "country", AWKWARD_NAMES[2]): 1}
    assert [name for name in scrape.names if "segment" in name] == ["segment_degraded"]
    detailed = Scrape(daemon, detailed_metrics=True).samples
    sizes = {str(s.labels): s.value for s in detailed if s.name == "streamacc_segment_examples"}
    assert sorted(sizes.values()) == [300, 812, 9_000, 10_621]


def test_unshared_error_never_passes_for_the_whole_nor_real_values_for_a_ratio():
    scrape = Scrape(Daemon([view(sensors()), view(MEASURED)]))
    assert scrape("unshared_rmse", "domain", "classifier", "method")["no2", "kerb", "auto"] == 12.5
    assert scrape("rmse", "domain", "classifier", "basis") == {("co", "roof", "labels"): 8}
    assert not [name for name in scrape.names if "error" in name]


def test_a_warning_given_twice_is_one_series():
    scrape = Scrape(Daemon([view(estimate(warnings=(SHIFTED, SHIFTED)))]))
    assert scrape.text.count("streamacc_estimate_warning{") == 1
    assert scrape("agreement_shifted", "domain") == {("spam",): 1}


def test_a_domain_without_an_estimate_has_a_status_and_no_invented_figures():
    scrape = Scrape(Daemon([view(refusal())]))
    statuses = scrape("estimate_status", "domain", "method", "status")
    assert statuses == {("spam", "auto", "unidentifiable"): 1}
    assert not scrape.names & {"error_ratio", "degraded", "agreement_shifted", "prevalence_ratio"}


def test_pairs_and_many_classes_are_given_only_on_request():
    daemon = Daemon([view(TOPIC)])
    assert not [n for n in Scrape(daemon).names if n.startswith(("pair_", "class_", "recall"))]
    scrape = Scrape(daemon, detailed_metrics=True)
    pairs = scrape("pair_agreement_ratio", "domain", "classifier", "other")
    assert pairs == {("topic", "a", "b"): 0.25}
    recalls = scrape("class_recall_ratio", "domain", "classifier", "class")
    assert recalls["topic", "a", "sport"] == 0.25
    assert ("topic", "a", "other") not in recalls


def test_every_reason_for_rejection_starts_at_zero():
    scrape = Scrape(Daemon(counted=Totals(examples=7, rejected=Counter(late=2))))
    expected = {(reason,): 0 for reason in REASONS} | {("late",): 2}
    assert scrape("records_rejected_total", "reason") == expected
    assert scrape("examples_total") == {(): 7}


@pytest.mark.parametrize(("delay", "ready"), [(None, 1), ("joining", 0)])
def test_readiness_is_a_series(delay, ready):
    assert Scrape(Daemon(delay=delay))("ready") == {(): ready}


def test_solve_durations_accumulate_over_the_buckets():
    durations = Durations()
    for seconds in 0.001, 0.5, 500:
        durations.observe(seconds)
    scrape = Scrape(Daemon(counted=Totals(solves={"ar": durations})))
    buckets = scrape("solve_duration_seconds_bucket", "method", "le")
    assert [buckets["ar", le] for le in ("0.001", "0.1", "1.0", "100.0", "+Inf")] == [1, 1, 2, 2, 3]


def test_any_name_comes_back_as_it_was():
    names = (*AWKWARD_NAMES, "two\nlines")
    scrape = Scrape(Daemon([view(estimate(name, {name: WATCHED})) for name in names]))
    assert scrape("degraded", "domain", "classifier") == {(name, name): 1 for name in names}


@pytest.fixture(scope="module")
def everything():
    doubts = {"warnings": (SHIFTED,), "rejected": Rejected(0.5)}
    watched = estimate(AWKWARD_NAMES[2], dict.fromkeys(AWKWARD_NAMES, WATCHED), **doubts)
    totals = Totals(solves={"ar": Durations()}, lag={("in", 0): 3}, audit_answers=Counter(used=1))
    many = prompts("topic", classes="abc")
    contests = contest(), contest("costly", metric="cost")
    arms = compared(with_every_metric(prompts())), compared(prompts("rated"), metric="mean")
    in_segment = Segment("land", "BR", 500, {"prod": SegmentEstimate(drift=LOST_RECALL)})
    local = estimate("local", {"prod": figures(0.2)}, segments=(in_segment,))
    shown = watched, local, many, *arms, *contests, segmented(), sensors(), MEASURED, IN_BREACH
    return Scrape(Daemon(list(map(view, shown)), totals), detailed_metrics=True)


def test_an_alarm_and_a_breach_have_their_figures_without_detailed_metrics():
    scrape = Scrape(Daemon([view(IN_BREACH), view(estimate(breaches=()))]))
    assert scrape("breaches", "domain") == {("missed",): 1, ("spam",): 0}
    shared = "domain", "classifier", "basis", "metric", "class"
    what = "missed", "prod", "labels", "recall", "1"
    for name, value in {"degraded_baseline": 0.74, "degraded_value": 0.37}.items():
        assert scrape(name, *shared, "rank") == {(*what, "1"): value}
    for name, value in {"breach_limit": 0.6, "breach_value": 0.37}.items():
        found = scrape(name, *shared, "bound", "field", "value")
        assert found == {(*what, "min", "land", AWKWARD_NAMES[2]): value}


def test_promtool_finds_no_fault_with_any_metric(everything):
    command = [require("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=everything.text, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr

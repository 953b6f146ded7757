"""Which evidence a figure is taken from, and that it says so."""

import pytest
from msgspec.structs import replace

from streamacc._estimating.figures import of_classifier, of_classifiers, of_domain, of_segments
from streamacc._results import Audited, ClassifierEstimate
from tests.web.views import (
    MEASURED,
    WEEK_S_AUDIT,
    estimate,
    figures,
    prompts,
    segmented,
    sensors,
)

AUDITED = Audited(0.3, (0.25, 0.35), 150, recall=0.4, recall_interval=(0.3, 0.5))


def record(error, *basis, audited=None):
    if error is None:
        found = ClassifierEstimate(coverage=1.0, audited=audited)
        return estimate(classifiers={"a": found}, status="unidentifiable", prevalence=None)
    found = figures(error, audited=audited)
    return estimate(classifiers={"a": found}, basis=basis or None, audit=WEEK_S_AUDIT)


CASES = {
    "the leading method, among equals": ([record(0.1), record(0.2, "agreement")], 0.1, "agreement"),
    "a reference over agreement": ([record(0.1), record(0.2, "reference")], 0.2, "reference"),
    "labels over a reference": (
        [record(0.1, "reference"), record(0.2, "agreement", "labels")],
        0.2,
        "labels",
    ),
    "a later method over none": ([record(None), record(0.2)], 0.2, "agreement"),
    "an audit over nothing": ([record(None, audited=AUDITED)], 0.3, "audit"),
    "an audit over a reference": ([record(0.1, "reference", audited=AUDITED)], 0.3, "audit"),
    "labels over an audit": ([record(0.1, audited=AUDITED), record(0.2, "labels")], 0.2, "labels"),
}


@pytest.mark.parametrize(("records", "error", "basis"), CASES.values(), ids=CASES)
def test_all_of_a_classifier_s_figures_come_from_the_best_founded_source(records, error, basis):
    assert of_classifiers(records)["a"].value == error
    assert {figure.basis for figure in of_classifier(records, "a")} == {basis}


def test_a_classifier_with_no_figure_has_no_headline():
    assert of_classifiers([record(None)]) == {}


def test_an_audited_figure_has_its_own_period_and_labels():
    _, recall = of_classifier([record(0.1, audited=AUDITED)], "a")
    assert (recall.value, recall.interval, recall.class_name) == (0.4, (0.3, 0.5), "1")
    assert (recall.start, recall.labels) == (WEEK_S_AUDIT.start, 150)


def test_unshared_error_rests_on_agreement_whatever_else_the_record_does():
    bases = {figure.metric.name: figure.basis for figure in of_classifier([MEASURED], "roof")}
    assert bases == {"rmse": "labels", "bias": "labels", "unshared_rmse": "agreement"}
    assert of_classifiers([sensors(basis=("labels",))])["roof"].basis == "agreement"


def test_the_prevalence_and_the_segments_come_from_the_best_founded_record():
    records = segmented(), prompts()
    assert [(f.value, f.basis) for f in of_domain(records)] == [(0.26, "labels")]
    found = [(s.value, whole[0].value, whole[0].labels) for s, whole, _ in of_segments(records)]
    assert found == [("A", 0.265, 350), ("B", 0.255, 351)]


def test_the_segments_of_an_earlier_release_do_not_claim_its_labels():
    (_, _, classifiers), *_ = of_segments([replace(segmented(), basis=("reference", "labels"))])
    assert classifiers["bert"][0].basis == "reference"

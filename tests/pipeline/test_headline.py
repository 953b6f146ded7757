"""Which figure leads."""

import pytest

from streamacc._estimating.figures import headlines
from streamacc._results import Audit, Audited, ClassifierEstimate, Drift, Notice
from tests.web.views import WEEK_S_AUDIT, estimate, figures, sensors

AUDITED = Audited(0.3, (0.25, 0.35), 200)
OF_A_FILE = Audit(labels=200, pending=0, confidence=0.9)
CONTRADICTED = (Notice("audit_contradicts_estimate", "", ("another",)),)
DEGRADED = Drift(0.01, degraded=True)


def record(error, basis=None, audit=None, warnings=(), drift=None):
    audited = AUDITED if audit else None
    if error is None:
        found = ClassifierEstimate(coverage=1.0, audited=audited)
        return estimate(classifiers={"a": found}, status="unidentifiable", audit=audit)
    found = figures(error, audited=audited, drift=drift)
    return estimate(classifiers={"a": found}, basis=basis, audit=audit, warnings=warnings)


CASES = {
    "the leading method, among equals": ([record(0.1), record(0.2)], 0.1, "agreement"),
    "a reference over agreement": ([record(0.1), record(0.2, ("reference",))], 0.2, "reference"),
    "labels over a reference": (
        [record(0.1, ("reference",)), record(0.2, ("agreement", "labels"))],
        0.2,
        "labels",
    ),
    "a later method over none": ([record(None), record(0.2)], 0.2, "agreement"),
    "the window over a week's audit": ([record(0.1, audit=WEEK_S_AUDIT)], 0.1, "agreement"),
    "an audit over nothing": ([record(None, audit=WEEK_S_AUDIT)], 0.3, "audit"),
    "an audit of the same file": ([record(0.1, audit=OF_A_FILE)], 0.3, "audit"),
    "labels over their own audit": ([record(0.1, ("labels",), OF_A_FILE)], 0.1, "labels"),
    "an audit that contradicts": ([record(0.1, None, WEEK_S_AUDIT, CONTRADICTED)], 0.3, "audit"),
    "a degradation over a lower audit": (
        [record(0.4, None, WEEK_S_AUDIT, CONTRADICTED, DEGRADED)],
        0.4,
        "agreement",
    ),
    "a higher audit over a degradation": (
        [record(0.1, None, WEEK_S_AUDIT, CONTRADICTED, DEGRADED)],
        0.3,
        "audit",
    ),
}


@pytest.mark.parametrize(("records", "error", "basis"), CASES.values(), ids=CASES)
def test_the_best_founded_figure_leads(records, error, basis):
    assert headlines(records)["a"][:2] == (error, basis)


def test_a_classifier_with_no_figure_has_no_headline():
    assert headlines([record(None)]) == {}


def test_unshared_error_rests_on_agreement_whatever_else_the_record_does():
    assert headlines([sensors(basis=("reference",))])["roof"][:2] == (3.25, "agreement")

"""A setting that can have no effect is named."""

import re

import pytest
import yaml

from streamacc._cli.check import _report_unused
from streamacc._config.config import parse_config
from tests.support.stream import Stream, batch

BY_CONFIG = {
    "{classes: [0, 1, 2], threshold: 0.7, thresholds: {c00: 0.2}}": "threshold thresholds",
    "{kind: answers, max_binned: 2, drift: {min_recall_drop: 0.1, min_gap_rise: 1}}": (
        "max_binned drift.min_recall_drop drift.min_gap_rise"
    ),
    "{kind: values, drift: {min_error_rise: 0.1, min_output_shift: 0.1}}": (
        "drift.min_error_rise drift.min_output_shift"
    ),
    "{max_segments: 5, margin: 0.1, family: f}": "max_segments margin family",
    "{audit: {span: 1d, max_labels: 50}}": "audit.span audit.max_labels",
    "{drift: {enabled: false, baseline: 1d, pinned: {c00: 0.1}}}": "drift.baseline drift.pinned",
    "{metric: f1, drift: {min_metric_drop: 0.2}}": "drift.min_metric_drop",
    "{audit: {budget: 5}, drift: {min_loss_rise: 0.9}}": "drift.min_loss_rise",
    "{metric: roc_auc, objectives: {cost: {max: 1}, rmse: {max: 1}, mae: {max: 1}}}": (
        "metric objectives.cost objectives.rmse objectives.mae"
    ),
    "{objectives: {recall: {min: 0.5, classes: [1, frod]}}}": "objectives.recall.classes",
    "{audit: {budget: 5, span: 1d}, metric: f1, drift: {min_metric_drop: 0.2}}": "",
    "{family: f, methods: [cee], objectives: {error: {max: 0.5}, cost: null}}": "",
}
BY_TRAFFIC = {
    ("{drift: {min_recall_drop: 0.1, pinned: {c00: 0.1}}, objectives: {error: {max: 0.1}}}", 1): (
        "drift.min_recall_drop drift.pinned objectives.error"
    ),
    ("{drift: {min_recall_drop: 0.1, pinned: {c00: 0.1}}, audit: {budget: 5}}", 1): "",
    ("{drift: {min_output_shift: 0.1}}", 1): "",
    ("{drift: {min_output_shift: 0.1}}", 3): "drift.min_output_shift",
    ("{threshold: 0.7, segments: [land]}", 3): "threshold segments",
    ("{methods: [ar], objectives: {recall: {min: 0.5}}}", 3): "objectives.recall",
}


def warnings(keys, classifiers=3):
    stream = Stream(domains={"spam": yaml.safe_load(keys)})
    found = stream.send(batch(500, errors=[0.1] * classifiers)).refresh()["spam"]
    return {warning.code: warning.message for warning in found.warnings}


def in_the_record(*about):
    return set(re.findall(r"`(\S+)` has no effect", warnings(*about).get("unused_setting", "")))


def by_check(keys, capsys):
    _report_unused(parse_config({"domains": {"spam": yaml.safe_load(keys)}}))
    return set(re.findall(r"  (.+) in domains.spam: ", capsys.readouterr().out))


@pytest.mark.parametrize(("keys", "unused"), BY_CONFIG.items())
def test_check_and_the_record_name_what_the_config_shows(keys, unused, capsys):
    assert by_check(keys, capsys) == in_the_record(keys) == set(unused.split())


@pytest.mark.parametrize(("about", "unused"), BY_TRAFFIC.items())
def test_the_record_names_what_only_the_traffic_shows(about, unused, capsys):
    assert by_check(about[0], capsys) == set()
    assert in_the_record(*about) == set(unused.split())


def test_check_names_what_the_deployment_cannot_serve(capsys):
    keys = "{classes: [a, b, c], methods: [auto, ar], truth: {reported: random, within: 1h}}"
    assert by_check(keys, capsys) == {"truth", "methods: ar"}


@pytest.mark.parametrize(
    "keys", ["{drift: {pinned: {c0: 0.1}}}", "{objectives: {error: {max: 1, classifiers: [c0]}}}"]
)
def test_a_classifier_that_never_comes_is_named(keys):
    assert 'names "c0", which gave no output' in warnings(keys)["unknown_classifier"]

"""A team's log and its late labels, in the library and with `--gold`."""

import json

import numpy as np
import pandas as pd
import pytest

import streamacc
from tests.support import commands
from tests.support.fraud import QUEUE, Fraud
from tests.support.stream import codes

TRUTH = {"flagged": QUEUE, "reported": "positives", "within": "12d", "share": 0.6}
NEVER = {"flagged": QUEUE, "reported": "never"}
OUTPUTS, LABELS, LOG = Fraud(2000, attack=30).log(44)
RECALL = LOG.flagged[LOG.truth].mean()
REVIEWS = {name: column[LOG.flagged[LABELS["id"]]] for name, column in LABELS.items()}


def recall(labels=LABELS, outputs=OUTPUTS, **truth):
    found = streamacc.estimate(outputs, gold=labels, truth=TRUTH | truth).classifiers["prod"]
    low, high = found.recall_interval["1"]
    return low, found.recall["1"], high


def test_an_attack_at_the_end_of_a_log_has_its_full_part():
    low, value, high = recall()
    assert value == pytest.approx(RECALL, abs=0.025)
    assert low < RECALL < high


def test_where_every_positive_is_reported_only_the_young_examples_are_in_doubt():
    outputs, labels, log = Fraud(2000, share=1, attack=25).log(30)
    low, _, high = recall(labels, outputs, share=1)
    assert low < log.flagged[log.truth].mean() < high < low + 0.07


def test_a_range_of_shares_widens_recall_to_what_its_ends_would_give():
    low, _, high = recall(share=[0.5, 0.7])
    assert recall(share=0.5)[0] < low < recall(share=0.5)[1]
    assert recall(share=0.7)[1] < high < recall(share=0.7)[2]


def test_labels_with_no_times_leave_the_end_of_the_log_in_doubt(caplog):
    low, _, high = recall({"id": LABELS["id"], "label": LABELS["label"]})
    assert low < RECALL < high
    assert "say when each label came" in caplog.text


@pytest.mark.parametrize("misdated", ["labels", "outputs"])
def test_a_date_that_is_years_ahead_does_not_make_the_end_of_the_log_seem_settled(misdated):
    table = {"labels": LABELS, "outputs": OUTPUTS}[misdated]
    times = table["timestamp"].copy()
    times[[5, 50]] += 36 * 365 * 86_400
    assert recall(**{misdated: table | {"timestamp": times}}) == pytest.approx(recall(), abs=0.01)


def test_with_no_reports_recall_rests_on_the_reference_or_is_not_given():
    alone = streamacc.estimate(OUTPUTS, gold=REVIEWS, truth=NEVER)
    precision = LOG.truth[LOG.flagged].mean()
    assert alone.classifiers["prod"].precision["1"] == pytest.approx(precision, abs=0.002)
    assert (alone.classifiers["prod"].recall, codes(alone)) == (None, {"unreviewed_examples"})

    reference = {"prod": LOG.scores[:40_000], "truth": LOG.truth[:40_000].astype(int)}
    record = streamacc.estimate(OUTPUTS, gold=REVIEWS, truth=NEVER, reference=reference)
    assert RECALL < record.classifiers["prod"].recall["1"] < 0.76  # it cannot know of the attack
    assert "recall and error rest on the reference" in record.warnings[-1].message


def test_an_example_that_was_both_reviewed_and_audited_counts_once():
    confirmed = LOG.ids[LOG.flagged & LOG.truth][:300]
    audited = pd.DataFrame({"id": confirmed, "label": 1, "probability": 0.5})
    gold = pd.concat([pd.DataFrame(REVIEWS), audited])
    alone, both = (streamacc.estimate(OUTPUTS, gold=g, truth=NEVER) for g in (REVIEWS, gold))
    assert both.audit.labels == alone.audit.labels
    assert both.classifiers["prod"].precision == pytest.approx(
        alone.classifiers["prod"].precision, abs=0.001
    )


def test_a_queue_may_send_only_what_it_confirms():
    confirmed = {name: column[LABELS["label"] == 1] for name, column in LABELS.items()}
    truth = TRUTH | {"flagged": QUEUE | {"reported": "positives"}}
    found = streamacc.estimate(OUTPUTS, gold=confirmed, truth=truth).classifiers["prod"]
    assert found.precision["1"] == pytest.approx(LOG.truth[LOG.flagged].mean(), abs=0.002)
    assert found.recall["1"] == pytest.approx(RECALL, abs=0.025)


def test_the_reports_of_examples_that_nobody_reviewed_do_not_raise_precision():
    reviewed = LOG.flagged & (LOG.ids % 4 == 0)
    heard = np.where(reviewed | ~LOG.flagged, LOG.heard, LOG.times + 3 * 86_400)
    came = (heard < LOG.times[-1]) & (reviewed | LOG.truth)
    gold = {"id": LOG.ids[came], "timestamp": heard[came], "label": 1 * LOG.truth[came]}
    found = streamacc.estimate(OUTPUTS, gold=gold, truth=TRUTH).classifiers["prod"]
    assert found.precision["1"] == pytest.approx(LOG.truth[LOG.flagged].mean(), abs=0.04)


@pytest.mark.parametrize(
    ("outputs", "labels", "message"),
    [
        ({"id": [1, 1, 2], "prod": [1, 0, 0]}, {"id": [1], "label": [1]}, "an id for each example"),
        ({"id": [1, 2, 3], "prod": [1, 0, 0]}, {"id": [7], "label": [1]}, "write the ids alike"),
    ],
)
def test_labels_that_cannot_be_matched_are_an_error(outputs, labels, message):
    with pytest.raises(streamacc.InputError, match=message):
        streamacc.estimate(outputs, gold=labels, truth=TRUTH)


def test_periods_and_segments_have_their_own_recall(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    missed = LOG.truth & ~LOG.flagged
    german = np.random.default_rng(0).random(len(missed)) < np.where(missed, 0.8, 0.3)
    pd.DataFrame(OUTPUTS | {"land": np.where(german, "DE", "FR")}).to_csv("fraud.csv", index=False)
    pd.DataFrame(LABELS).to_csv("labels.csv", index=False)
    (tmp_path / "queue.yaml").write_text(json.dumps({"defaults": {"truth": TRUTH}}))
    files = "fraud.csv", "--gold", "labels.csv", "--config", "queue.yaml"
    command = "estimate", *files, "--by", "land", "--json"

    whole = commands.streamacc(*command).records[0]
    for segment, among in zip(whole["segments"], [~german, german], strict=True):
        low, high = segment["classifiers"]["prod"]["recall_interval"]["1"]
        assert low < LOG.flagged[LOG.truth & among].mean() < high < low + 0.15
    assert sum(segment["labels"] for segment in whole["segments"]) == whole["audit"]["labels"]

    periods = commands.streamacc(*command, "--every", "7d").records
    weeks = [record["classifiers"]["prod"]["recall"]["1"] for record in periods]
    assert weeks[1:7] == pytest.approx([0.75] * 4 + [0.40] * 2, abs=0.07)


def test_examples_with_no_times_are_said_to_have_had_all_their_labels(caplog):
    recall(outputs={name: column for name, column in OUTPUTS.items() if name != "timestamp"})
    assert "every label is taken to have come" in caplog.text

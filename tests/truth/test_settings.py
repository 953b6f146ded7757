"""What a change of config, or a restart, does to true labels, and what `check` says beforehand."""

import numpy as np
import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.restarts import restarts
from streamacc._labels.reading import domain_reading, translation
from streamacc._summaries.cells import cells_of
from streamacc._wire.state import MonitorEntry
from tests.support.stream import Stages

AUDIT = {"audit": {"budget": 6000, "span": "1h"}}
LATE = {"truth": {"reported": "random", "within": "2m"}, "audit": {"span": "1h"}}
BOTH_ORIGINS = pytest.mark.parametrize("origin", [AUDIT, LATE], ids=["audit", "late"])
PETS = {"classes": ["cat", "dog", "fox"]}


class Site(Stages):
    """`hard` is wrong on 15%. `soft` is wrong on 30% at a threshold of 0.5, and on none at 0.7."""

    def __init__(self, **keys):
        super().__init__(methods=["majority"], **keys)
        self.rng, self.truth = np.random.default_rng(0), []

    def play(self, minutes, names=(0, 1), labelled=True):
        for _ in range(minutes):
            truth = (self.rng.random(200) < 0.4).astype(int)
            ids = list(range(len(self.truth), len(self.truth) + 200))
            self.truth += [names[y] for y in truth]
            outputs = {"hard": [names[y] for y in truth ^ (self.rng.random(200) < 0.15)]}
            if names == (0, 1):
                outputs["soft"] = np.where(truth, 0.9, self.rng.choice([0.1, 0.6], 200)).tolist()
            self.send({"ids": ids, "outputs": outputs})
            if labelled and self.config.takes_late_labels:
                self.label((id_, self.truth[id_]) for id_ in ids)
            while labelled and self.requests:
                id_ = self.requests.pop().id
                self.answer(id=id_, label=self.truth[int(id_)])
            found = self.step()
        return found

    def change(self, **keys):
        """Deploy these keys, and give what `check` foresaw of the labels."""
        self.config = Stages(methods=["majority"], **keys).config
        entries = [(k, s) for k, s in self.state.items() if isinstance(s, MonitorEntry)]
        foreseen = restarts(self.config, [], 1, entries).get("fraud", set())
        self.restart()
        return {loss for loss in foreseen if "labels" in loss}


def labels_of(found, classifier="hard"):
    audited = found.classifiers[classifier].audited
    return audited.labels if audited else 0


@BOTH_ORIGINS
@pytest.mark.parametrize("change", [{"threshold": 0.7}, {"thresholds": {"soft": 0.7}}])
def test_labels_do_not_judge_outputs_of_an_earlier_threshold(origin, change):
    site = Site(champion="hard", **origin)
    before = site.play(6)
    assert before.classifiers["soft"].versus.verdict == "worse"
    (foreseen,) = site.change(champion="hard", **origin, **change)
    assert foreseen.endswith("labels of soft")
    found = site.play(4)
    assert found.classifiers["soft"].audited.error < 0.005
    assert found.classifiers["soft"].versus.verdict == "better"
    assert labels_of(found) >= labels_of(before) + labels_of(found, "soft")
    assert site.change(champion="hard", **origin, **change) == set()


def test_a_classifier_with_no_labels_yet_does_not_move_the_error_of_one_that_has_them():
    site = Site(**LATE)
    site.play(6)
    site.config = Stages(**LATE, threshold=0.7).config  # with the default methods
    site.restart()
    found = site.play(2, labelled=False)
    assert (found.method, found.classifiers["soft"].error) == ("calibrated", None)
    assert found.classifiers["hard"].error == pytest.approx(0.15, abs=0.025)
    site.play(22, labelled=False)
    assert site.play(8).classifiers["soft"].drift.baseline < 0.02


@BOTH_ORIGINS
@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"classes": ["cat", "dog", "fox", "owl"]}, ("cat", "dog")),
        ({"classes": ["ant", "fox", "dog", "cat"]}, ("cat", "dog")),
        ({"classes": ["hound", "cat", "fox"], "aliases": {"dog": "hound"}}, ("cat", "hound")),
        (PETS | {"abstain": ["unsure"], "threshold": 0.9}, ("cat", "dog")),
    ],
    ids=["added", "reordered", "renamed", "no bearing"],
)
def test_labels_that_still_mean_the_same_are_kept(origin, change, names):
    site = Site(**origin, **PETS)
    site.play(4, ("cat", "dog"))
    before = site.play(1, ("cat", "dog"))
    assert site.change(**origin, **change) == set()
    found = site.play(1, names)
    assert labels_of(found) > labels_of(before) >= 300
    assert found.classifiers["hard"].audited.error == pytest.approx(0.15, abs=0.04)


def test_a_request_from_before_a_class_was_added_can_be_answered_with_it():
    site = Site(**AUDIT, **PETS)
    site.play(2, ("cat", "dog"), labelled=False)
    site.change(**AUDIT, classes=["owl", *PETS["classes"]])
    site.truth = ["owl"] * len(site.truth)
    assert site.play(1, ("cat", "dog")).classifiers["hard"].audited.error > 0.999


@BOTH_ORIGINS
@pytest.mark.parametrize(
    "change", [{"classes": ["cat", "owl", "fox"]}, PETS | {"aliases": {"dog": "fox", "fox": "dog"}}]
)
def test_labels_that_mean_something_else_are_left_out_until_the_change_is_undone(origin, change):
    site = Site(**origin, **PETS)
    before = site.play(3, ("cat", "dog"))
    site.requests.clear()
    site.counts.clear()
    assert site.change(**origin, **change)
    assert labels_of(site.play(1, ("cat", "fox"), labelled=False)) == 0
    site.change(**origin, **PETS)
    assert labels_of(site.play(1, ("cat", "dog"), labelled=False)) == labels_of(before)


def test_late_labels_outlast_a_change_of_reported_and_a_while_without_truth():
    site = Site(**LATE)
    before = site.play(5)
    assert site.change(audit=LATE["audit"]) == {"late labels"}
    site.play(1)
    positives = LATE | {"truth": {"reported": "positives", "within": "2m"}}
    assert site.change(**positives) == {"late labels that are not yet due"}
    assert site.play(1).classifiers["hard"].audited == before.classifiers["hard"].audited


@pytest.mark.parametrize(
    ("origin", "change", "loss"),
    [
        (AUDIT, {}, "audit labels"),
        (AUDIT, {"audit": {"budget": 6000, "span": "2m"}}, "older audit labels"),
        (AUDIT, {"audit": {"budget": 6000, "max_labels": 300}}, "older audit labels"),
        (LATE, LATE | {"audit": {"span": "1m"}}, "part of the sample for late labels"),
    ],
)
def test_check_foresees_labels_that_would_no_longer_be_held(origin, change, loss):
    site = Site(**origin)
    site.play(8)
    assert site.change(**origin) == set()
    assert site.change(**change) == {loss}


RANDOM = {"audit": {"random_labels": True, "span": "3m"}}


def test_a_restart_does_not_revive_random_labels():
    site = Site(**RANDOM)
    for id_ in range(50):
        site.answer(id=id_, label=1, outputs={"hard": 1})
    held = [site.play(1).audit.labels, site.play(4).audit.labels]
    site.restart()
    assert [*held, site.play(1).audit.labels] == [50, 0, 0]


def test_a_random_label_goes_with_its_own_outputs_when_its_id_is_used_again():
    site = Site(**RANDOM)
    for label in 0, 1:
        for id_ in range(50):
            site.answer(id=id_, label=label, outputs={"hard": label})
        found = site.play(1)
    assert found.classifiers["hard"].audited.error == 0


def test_an_audit_asks_again_about_an_id_that_is_used_again():
    site = Site(audit={"budget": 60_000, "span": "1h"})
    for label in 1, 0:
        site.send({"ids": list(range(100)), "outputs": {"hard": [1] * 100}})
        site.step(30)
        site.step()
        site.restart()  # so the earlier answers are read again
        assert (site.step(1).audit.pending, len(site.requests)) == (100, 100)
        while site.requests:
            site.answer(id=site.requests.pop().id, label=label)
        found = site.step()
    assert (found.audit.labels, found.classifiers["hard"].audited.error) == pytest.approx(
        (200, 0.5)
    )


@pytest.mark.parametrize(
    ("change", "outdated"), [({"filter": "value.live"}, False), ({"outputs": "value.new"}, True)]
)
def test_a_mapping_outdates_labelled_outputs_only_if_it_gives_them_otherwise(change, outdated):
    mapping = {"domain": "'fraud'", "outputs": "value.old"}
    configs = (
        parse_config({"kafka": {"input_topics": ["in"]}, "inputs": {"in": keys}})
        for keys in (mapping, mapping | change)
    )
    found = translation(*(domain_reading(config, "fraud") for config in configs))
    assert found.outdated(["a"], cells_of(np.array([[1]]))).tolist() == [outdated]

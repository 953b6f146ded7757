"""A figure says how old its labels are, and its interval widens with that age."""

import re
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks import old_labels
from benchmarks.shifted import write_days
from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import audited, of_classifier, of_segments
from streamacc._methods.age import unseen
from streamacc._methods.calibrated.fresh import Fresh
from streamacc._methods.evidence import Evidence, TrueLabels
from streamacc._units import DAY, HOUR
from streamacc._views import wording
from streamacc._views.scrape import domain_metrics
from tests.support.kinds import SIMULATIONS, outputs, rows, true_errors
from tests.support.labelled import Batch
from tests.support.stream import Stages, Stream


def test_intervals_widen_steadily_and_hold_an_attack_that_no_label_has_seen():
    for reference, old, window in old_labels.attacks(3):
        found = [
            old_labels.estimate(reference, old, window, age) for age in old_labels.AGES.values()
        ]
        ages = [estimate.label_age for estimate in found]
        assert ages == pytest.approx(list(old_labels.AGES.values()), abs=300)
        intervals = [estimate.classifiers["model"].interval for estimate in found]
        assert all(a[1] - a[0] < b[1] - b[0] for a, b in pairwise(intervals))
        assert all(low < window.true_errors()["model"] < high for low, high in intervals[1:])


def test_old_labels_are_moved_to_what_they_would_say_today():
    old, today = old_labels.fraud(4000, 1), old_labels.fraud(4000, 2, hidden=0.2)
    weeks_old = old.labels(slice(None), np.linspace(-14 * DAY, -7 * DAY, 4000))
    labels = TrueLabels.joined([weeks_old, today.labels(slice(1000), np.linspace(-600, 0, 1000))])
    evidence = Evidence(old_labels.fraud(4000, 0).reference, labels, -HOUR, 0, HOUR)
    with patch.object(Fresh, "taught", autospec=True, side_effect=Fresh.taught) as taught:
        old_labels.assessed(today, evidence)
    fresh = taught.call_args.args[0]
    said, is_old = fresh.as_of_today, fresh.labels.time < -DAY
    assert old.truth.mean() < 0.03 < 0.2 < today.truth.mean()
    assert said[is_old].mean() == pytest.approx(today.truth.mean(), abs=0.03)
    assert said[~is_old] == pytest.approx(fresh.labels.truth[~is_old], abs=0.03)


def test_a_few_fresh_labels_do_not_make_old_ones_fresh():
    old, steady = np.linspace(720, 888, 4000), np.linspace(0.01, 168, 4000)
    assert unseen(steady) == unseen(steady[::100]) == 0
    assert unseen(np.append([0.1, 0.2], old)) > 0.7 * unseen(old) > 6
    assert unseen(np.append(steady, old)) < 1


@pytest.mark.parametrize(
    ("kind", "change"), [("answers", {"misled": 0.04}), ("values", {"shared": 1.2})]
)
def test_so_it_is_with_answers_and_values(kind, change):
    stream, simulate = (
        Stream(defaults={"kind": kind, "audit": {"random_labels": True}}),
        SIMULATIONS[kind],
    )
    before, after = simulate(2000), simulate(2000, seed=1, **change)
    stream.send({"domain": "it", "outputs": outputs(before)})
    for id_, row in enumerate(rows(before)[:1500]):
        stream.answer(domain="it", id=id_, label=row["truth"], outputs=outputs(row))
    widths, start = [], stream.now
    for age in 2 * HOUR, DAY, 6 * DAY:
        stream.refresh(start + age - stream.now)
        found = stream.send({"domain": "it", "outputs": outputs(after)}).refresh(1)["it"]
        assert found.label_age == pytest.approx(age, abs=60)
        best = found.classifiers["a"]
        low, high = best.interval or best.rmse_interval
        assert age < DAY or low < true_errors(after)["a"] < high
        widths.append(high - low)
    assert widths == sorted(set(widths))


def test_the_age_is_that_of_the_examples_in_each_segment_and_reaches_the_views():
    stages = Stages(truth={"reported": "random", "within": "3h"}, segments=["land"])

    def send(land):
        ids = [f"{land}{stages.now}-{n}" for n in range(200)]
        stages.send({"ids": ids, "outputs": {"m": [0, 1] * 100}, "segments": {"land": land}})
        return list(zip(ids[:100], [0, 1] * 50, strict=True))

    labels = send("DE")
    stages.step(2 * HOUR)
    labels += send("US")
    stages.step(2 * HOUR)
    stages.label(labels)
    stages.step(HOUR)
    send("DE")
    send("US")
    found, view = stages.step(), stages.refresh.shown["fraud"]
    assert found.label_age == pytest.approx(3 * HOUR, abs=120)
    ages = {segment.value: round(segment.label_age / HOUR) for segment in found.segments}
    assert ages == {"DE": 5, "US": 3}
    assert wording.basis_text(view.headlines["m"]) == "by labels 3 h old"
    assert "200 labels, the newest 3 h old" in wording.facts(view)
    assert wording.basis_text(audited(found, "m")[0]) == "by audit, over 2 h, until 3 h ago"
    scraped = b"".join(domain_metrics({"fraud": view}, detailed=True)).decode()
    assert f'streamacc_label_age_seconds{{domain="fraud"}} {found.label_age}\n' in scraped


def test_beside_a_queue_an_attack_is_in_the_interval_before_most_of_its_reports_have_come():
    """The error rises from 1.7% to 2.3%. Labels that had to be 12 days old said [1.5%, 1.9%]."""
    (_, before), _, *attacked = old_labels.beside_a_queue(seed=0, days=3, per_day=5000)
    assert before.errors["prod"] == pytest.approx(0.017, abs=0.003)
    for true, record in attacked:
        low, high = record.classifiers["prod"].interval
        assert low < min(true, 0.023) < max(true, 0.023) < high
        assert record.classifiers["prod"].review_age < 4 * HOUR < DAY < record.label_age

    view, age = DomainView((record,)), record.classifiers["prod"].review_age
    said = {f.metric.name: wording.basis_text(f) for f in of_classifier([record], "prod")}
    assert said["precision"] == "by fresh labels"
    assert said["recall"] == said["error"]
    assert re.fullmatch(r"by labels \d+ (h|days) old", said["recall"])
    assert f"the newest reviews {round(age / HOUR)} h old" in wording.facts(view)
    scraped = b"".join(domain_metrics({"fraud": view}, detailed=True)).decode()
    assert f'streamacc_review_age_seconds{{domain="fraud",classifier="prod"}} {age}\n' in scraped


def test_reviews_alone_make_only_precision_fresh(tmp_path):
    old, batch, path = Batch.of(2000, 1), Batch.of(2000), tmp_path / "reference.csv"
    write_days(path, {"prod": old.scores, "truth": old.truth}, days=1)
    truth = {"flagged": {"by": "prod", "reported": "random", "within": "1m"}, "reported": "never"}
    stages = Stages(truth=truth, reference=str(path), segments=["land"])
    stages.send(batch.record | {"segments": {"land": "DE"}})
    stages.label(batch.labels("reviews"))
    stages.step(HOUR)
    stages.send(Batch.of(2000, 2).record | {"segments": {"land": "DE"}})
    found = stages.step()
    assert (found.label_age, found.segments[0].classifiers["prod"].review_age) == (None, HOUR)
    ((_, _, in_segment),) = of_segments([found])
    for figures in of_classifier([found], "prod"), in_segment["prod"]:
        said = {figure.metric.name: wording.basis_text(figure) for figure in figures}
        assert (said["precision"], said["recall"]) == ("by labels 60 min old", "by the reference")

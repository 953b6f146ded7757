"""Challengers against a champion, on a sheet and in the daemon."""

import numpy as np
import pytest

import streamacc
from benchmarks import champion as benchmark
from benchmarks.audit import CLASSES, asked, sample_of, settings_of
from benchmarks.datasets import Labelled
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.comparing.differences import differences
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.rows import Rows
from streamacc._labels.sample import DrawnLabels, LabelSample
from streamacc._results import Audit
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._units import HOUR
from tests.support.stream import Stages, Stream, batch_of, codes


def two_models(first, second, examples=5000, classes=2, names=("a", "b")):
    """Each alone is wrong on its share of the examples, and both on a tenth."""
    rng = np.random.default_rng(0)
    truth, luck = rng.integers(classes, size=examples), rng.random((examples, 1))
    wrong = (luck > 0.9) | ((luck > [0, first]) & (luck < [first, first + second]))
    outputs = (truth[:, None] + wrong * rng.integers(1, classes, (examples, 2))) % classes
    return Labelled("spam", names, cells_of(outputs), truth, classes)


def answered(stream, data, panes=1):
    """Send the examples, answer every request, and give the estimate."""
    for rows in np.array_split(np.arange(len(data.truth)), panes):
        ids = [f"{stream.now}/{row}" for row in rows]
        stream.send(batch_of(data.rows(rows), ids=ids)).refresh(after=1)
        stream.refresh(after=59)
        for request in stream.published.requests:
            label = int(data.truth[int(request.id.partition("/")[2])])
            stream.answer(domain="spam", id=request.id, label=label)
    return stream.refresh()["spam"]


@pytest.mark.parametrize("classes", [2, 4])
def test_intervals_hold_and_are_half_as_wide_as_those_of_random_labels(classes):
    data = two_models(0.02, 0.05, classes=classes)
    found = [benchmark.versus_in_file(data, 100, seed) for seed in range(100)]
    held, width, _ = benchmark.scored(data, found)
    assert held >= 0.85
    assert width <= 0.5
    mean = np.mean([versus.difference for versus in found])
    assert mean == pytest.approx(benchmark.gaps(data).mean(), abs=0.003)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (0.08, 0.02, "better"),
        (0.02, 0.08, "worse"),
        (0.01, 0.01, "equivalent"),
        (0.1, 0.1, "undecided"),
    ],
)
def test_verdicts(first, second, verdict):
    found = benchmark.versus_in_file(two_models(first, second), 100, seed=1)
    assert found.verdict == verdict
    assert (found.labels_needed is not None) == (verdict == "undecided")


def test_a_file_that_is_labelled_whole_gives_its_exact_difference_but_no_verdict_on_luck():
    data = two_models(0.1, 0.1, examples=200)
    found = benchmark.versus_in_file(data, 200, seed=0)
    assert found.interval == pytest.approx([benchmark.gaps(data).mean()] * 2)
    assert (abs(found.difference) > 0.01, found.verdict) == (True, "undecided")


def test_the_labels_said_to_be_needed_decide_it_about_half_of_the_time():
    data = two_models(0.09, 0.11, examples=20_000)
    first = [benchmark.versus_in_file(data, 100, seed) for seed in range(40)]
    needed = int(np.median([found.labels_needed for found in first if found.labels_needed]))
    then = [benchmark.versus_in_file(data, 100 + needed, seed) for seed in range(40)]
    assert 0.3 < np.mean([found.verdict == "worse" for found in then]) < 0.9


def test_repeated_looks_fool_the_interval_but_not_the_verdict():
    fooled = []
    for seed in range(12):
        data = benchmark.equal_models(1000, seed, lopsided=False)
        looks = list(benchmark.looks(data, 100, seed, panes=2, every=5))
        excluded = any(look.interval[0] > 0 or look.interval[1] < 0 for look in looks)
        fooled.append((excluded, any(look.verdict in ("better", "worse") for look in looks)))
    by_interval, by_verdict = np.sum(fooled, axis=0)
    assert by_verdict <= 1 < by_interval


def test_most_requests_go_to_disagreements_and_every_example_keeps_a_chance():
    data = two_models(0.02, 0.02)
    chosen, chances = asked(data, None, 100, seed=0, champion=0)
    assert 60 < np.count_nonzero(benchmark.gaps(data)[chosen]) < 80
    assert (1 / chances).sum() == pytest.approx(5000, rel=0.05)


def test_with_no_labels_only_the_disagreement_is_told():
    data = two_models(0.02, 0.08)
    found = Stream(defaults={"champion": "a"}).send(batch_of(data)).refresh()["spam"]
    versus, share = found.classifiers["b"].versus, np.abs(benchmark.gaps(data)).mean()
    assert (versus.difference, versus.verdict) == (None, "undecided")
    assert versus.interval == pytest.approx((-share, share))
    assert found.classifiers["a"].versus is None


@pytest.mark.parametrize(("examples", "verdict"), [(20, "undecided"), (5000, "equivalent")])
def test_models_that_never_disagree_are_equivalent_once_that_cannot_be_luck(examples, verdict):
    stream = Stream(defaults={"champion": "a"}).send(batch_of(two_models(0, 0, examples)))
    assert stream.refresh()["spam"].classifiers["b"].versus.verdict == verdict


def test_a_champion_that_is_not_there_is_named():
    found = Stream(defaults={"champion": "c"}).send(batch_of(two_models(0, 0))).refresh()["spam"]
    assert "no_champion" in codes(found)


def test_the_daemon_decides_for_a_champion_with_a_version():
    data = two_models(0.08, 0.02, names=("next", "prod@3"))
    found = answered(Stream(defaults={"champion": "prod", "audit": {"budget": 1800}}), data, 5)
    versus = found.classifiers["next"].versus
    assert (versus.champion, versus.verdict) == ("prod@3", "worse")
    assert versus.difference == pytest.approx(-benchmark.gaps(data).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("old", "new"),
    [("m@stable", "m@canary"), ("m@f3a9", "m@0b1c"), ("m@7654321", "m@1234567"), ("m", "m@a")],
)
def test_a_canary_is_no_champion_whatever_its_name_until_it_has_taken_over(old, new):
    stages = Stages(champion="m")
    stages.send({"outputs": {old: [0, 1] * 500}})
    stages.step()
    champions = []
    for share in 400, 600, 900:
        stages.restart()
        stages.now += 1200
        for name, outputs in (old, 1000 - share), (new, share):
            stages.send({"outputs": {name: [0, 1] * (outputs // 2)}})
        figures = stages.step().classifiers.values()
        champions += [each.versus.champion for each in figures if each.versus]
    assert champions == [old, old, new]


@pytest.mark.parametrize(
    ("old", "new"), [("1.9", "1.10"), ("1.9.3", "2.0"), ("1.9.10", "1.10.0"), ("v09", "v10")]
)
def test_on_a_file_the_champion_is_the_version_with_the_lower_number(old, new):
    outputs = {f"m@{old}": [0, 1] * 200 + [None] * 600, f"m@{new}": [None] * 400 + [0, 1] * 300}
    found = streamacc.estimate(outputs, champion="m")
    assert found.classifiers[f"m@{new}"].versus.champion == f"m@{old}"


def test_labels_from_before_a_promotion_judge_the_old_champion_against_the_new():
    data = two_models(0.08, 0.02)
    before, after = (RunningAudit(settings_of(data, name, budget=1000), 0) for name in "ab")
    sample = sample_of(data, map(str, range(5000)), 0)
    for request in before.draw(0, HOUR, [sample], None, {}, HOUR):
        before.answer(request.id, int(data.truth[int(request.id)]), HOUR)
    for key, value in before.changes().items():
        after.restore(key, value)
    comparison = Comparison.of(settings_of(data, "b"), data.table, watched=True)
    found = after.report(HOUR, comparison).differences["a"]
    assert found.sure[0] > 0
    assert found.value == pytest.approx(-benchmark.gaps(data).mean(), abs=0.015)


def test_random_labels_compare_examples_that_have_no_ids():
    data = two_models(0.12, 0.02, examples=600)
    stream = Stream(defaults={"champion": "a", "audit": {"random_labels": True}})
    stream.send(batch_of(data))
    for id_, (a, b) in enumerate(labels_of(data.cells).tolist()):
        stream.answer(domain="spam", id=id_, label=int(data.truth[id_]), outputs={"a": a, "b": b})
    versus = stream.refresh()["spam"].classifiers["b"].versus
    assert versus.difference == pytest.approx(benchmark.gaps(data).mean())
    assert np.diff(versus.interval) == pytest.approx(0.048, abs=0.01)  # the paired interval's


def test_an_audit_and_late_labels_of_the_same_examples_do_not_halve_their_luck():
    data = two_models(0.1, 0.1, examples=200)
    rows = Rows(data.classifiers, np.arange(200), np.zeros(200), data.cells)
    labels = DrawnLabels.of(CLASSES, rows, data.truth, np.ones(200), np.zeros((200, 2)))
    census = LabelSample(labels, Audit(200, 0, 0.9), 0, labels.totals(), labels.totals(0))
    comparison = Comparison.of(settings_of(data, "a"), data.table, watched=False)
    once, twice = (differences([census] * n, comparison)["b"] for n in (1, 2))
    assert once.sure == pytest.approx(twice.sure)
    assert once.sure[0] < once.value < once.sure[1]

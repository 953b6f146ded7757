"""What is listed for a threshold is what setting it then gives."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import streamacc
from tests.support.commands import streamacc as command
from tests.support.commands import write_columns
from tests.support.labelled import Batch

COSTS = {"false_positive": 5, "false_negative": 200}
FLAG = "--costs", "false_positive=5,false_negative=200"
LIVE, PAST = Batch.of(3000, positives=0.05, skill=2), Batch.of(6000, 1, positives=0.05, skill=2)
GOLD = {"id": np.arange(len(LIVE.truth)), "label": LIVE.truth}
SCALES = {
    "plain": (LIVE.scores, None),
    "under 0.02": (LIVE.scores * 0.019, None),
    "two digits": (LIVE.scores.round(2), None),
    "float32": (LIVE.scores.round(2).astype(np.float32), None),
    "saturated": (1 / (1 + (1 / LIVE.scores - 1) ** 12), None),
    "ratings": (np.round(1 + 9 * LIVE.scores), (1, 10)),
    "credit": (np.round(300 + 550 * LIVE.scores), (300, 850)),
    "margins": (np.round(2 * LIVE.scores - 1, 3), (-1, 1)),
    "saturated in a range": (100 / (1 + (1 / LIVE.scores - 1) ** 12), (0, 100)),
}


def by_scikit_learn(flagged, truth=LIVE.truth):
    precision, recall, f1, _ = precision_recall_fscore_support(truth, flagged, average="binary")
    cost = np.mean(5 * (flagged & (truth == 0)) + 200 * (~flagged & (truth == 1)))
    return pytest.approx([flagged.mean(), precision, recall, f1, cost])


def listed(row):
    return [row.flagged, row.precision, row.recall, row.f1, row.cost]


def once_set(threshold, scores, **settings):
    found = streamacc.estimate({"m": scores}, thresholds={"m": threshold}, **settings)
    m = found.classifiers["m"]
    return [m.positive_rate, m.precision["1"], m.recall["1"], m.f1["1"], m.cost]


@pytest.mark.parametrize("scale", SCALES)
def test_with_every_label_the_figures_are_exact_and_setting_a_threshold_gives_them(scale):
    scores, ends = SCALES[scale]
    settings = {"costs": COSTS, "gold": GOLD, "range": {"m": ends} if ends else {}}
    found = streamacc.thresholds({"m": scores}, **settings)
    best, rows = found.best["m"], found.rows
    assert best.cost == min(row.cost for row in rows)
    assert [row for row in rows if row.best] == [best]
    for row in best, rows[0], rows[-1]:
        assert listed(row) == pytest.approx(once_set(row.threshold, scores, **settings))
    if "saturated" in scale:  # a threshold near 1 allows for the rounding of a float32
        rows = [row for row in rows if row.threshold < 0.999 * (ends or (0, 1))[1]]
    for row in best, *rows[:: len(rows) // 8]:
        assert listed(row) == by_scikit_learn(scores >= scores.dtype.type(row.threshold))


@pytest.mark.parametrize("factor", [1, 0.019])
def test_the_best_listed_costs_hardly_more_than_the_best_of_all(factor):
    best = streamacc.thresholds({"m": LIVE.scores * factor}, gold=GOLD, costs=COSTS).best["m"]
    ranked = LIVE.truth[np.argsort(-LIVE.scores, kind="stable")]
    costs = 5 * (1 - ranked).cumsum() + 200 * (ranked.sum() - ranked.cumsum())
    assert best.cost < 1.03 * costs.min() / len(ranked)


@pytest.mark.parametrize("factor", [1, 0.019])
def test_by_a_reference_setting_the_best_gives_about_what_was_listed(factor):
    settings = {"costs": COSTS, "reference": {"m": PAST.scores * factor, "truth": PAST.truth}}
    found = streamacc.thresholds({"m": LIVE.scores * factor}, **settings)
    best = found.best["m"]
    assert found.estimate.basis == ("reference",)
    assert best.flagged == np.mean(LIVE.scores * factor >= best.threshold)
    after = once_set(best.threshold, LIVE.scores * factor, **settings)
    assert listed(best) == pytest.approx(after, rel=0.1)


def test_counts_that_were_pickled_and_added_give_the_same_thresholds():
    reference = {"m": PAST.scores, "truth": PAST.truth}
    parts = (streamacc.Counts({"m": part}, costs=COSTS) for part in np.split(LIVE.scores, 2))
    total = sum(pickle.loads(pickle.dumps(part)) for part in parts)
    whole = streamacc.thresholds({"m": LIVE.scores}, costs=COSTS, reference=reference)
    assert total.thresholds(reference).rows == whole.rows


def test_reviews_of_the_flagged_alone_give_a_precision_but_no_error_and_no_thresholds(tmp_path):
    config = tmp_path / "config.yaml"
    queue = "{flagged: {by: m, reported: random, within: 2h}, reported: never}"
    config.write_text(f"defaults: {{truth: {queue}}}")
    reviews = {"id": LIVE.ids[LIVE.flagged], "label": LIVE.truth[LIVE.flagged]}
    flags = "-c", config, "--gold", write_columns(tmp_path / "reviews.csv", **reviews)
    path = write_columns(tmp_path / "f.csv", id=LIVE.ids, m=LIVE.scores)
    (row,) = command("estimate", path, *flags, "--csv").rows
    assert float(row["precision"]) == pytest.approx(reviews["label"].mean(), abs=1e-6)
    assert (row["error"], row["interval_low"]) == ("", "")
    assert "reviews tell only of flagged examples" in command("thresholds", path, *flags).err


def test_where_flagging_never_pays_the_best_threshold_flags_nothing():
    costs = {"false_positive": 1000, "false_negative": 1}
    best = streamacc.thresholds({"m": LIVE.luck * 0.9}, gold=GOLD, costs=costs).best["m"]
    assert (best.flagged, best.precision, best.threshold) == (0, None, 0.9)


def test_the_command_prints_lines_rows_or_a_short_table(tmp_path):
    path = write_columns(tmp_path / "f.csv", m=LIVE.scores, rule=1 * LIVE.flagged, truth=LIVE.truth)
    ran = command("thresholds", path, *FLAG, "--json")
    (best,) = (line for line in ran.records if line.get("best"))
    names = "flagged", "precision", "recall", "f1", "cost"
    assert list(best) == ["domain", "classifier", "threshold", *names, "best"]
    assert [best[name] for name in names] == by_scikit_learn(LIVE.scores >= best["threshold"])
    assert {line["classifier"] for line in ran.records} == {"m"}
    assert "by the true labels" in ran.err

    rows = command("thresholds", path, "--csv").rows
    (by_f1,) = (row for row in rows if row["best"] == "yes")
    assert [float(row["threshold"]) for row in rows] == [line["threshold"] for line in ran.records]
    assert float(by_f1["f1"]) == max(float(row["f1"]) for row in rows)

    table = command("thresholds", path, *FLAG).out
    assert f"threshold of {best['threshold']}: cost {best['cost']:.2f}, against" in table
    assert len(table.splitlines()) < 25


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"m": 1 * LIVE.flagged, "truth": LIVE.truth}, "a threshold needs their scores"),
        ({"m": LIVE.scores}, "--reference, --gold or --truth"),
        (dict.fromkeys("abc", LIVE.scores), "--reference, --gold or --truth"),
        ({"m": LIVE.scores, "truth": 0 * LIVE.truth}, "true labels of both classes"),
        (dict.fromkeys("ab", LIVE.ids % 3), "two classes"),
    ],
)
def test_it_says_why_there_are_none(columns, words, tmp_path):
    ran = command("thresholds", write_columns(tmp_path / "f.csv", **columns))
    assert (ran.code, ran.out) == (2, "")
    assert words in ran.err


def test_a_scorer_that_the_reference_lacks_is_named_and_the_library_refuses_too(tmp_path):
    live = write_columns(tmp_path / "f.csv", m=LIVE.scores, new=LIVE.scores**2)
    past = write_columns(tmp_path / "past.csv", m=PAST.scores, truth=PAST.truth)
    ran = command("thresholds", live, "--reference", past, "--json")
    assert {line["classifier"] for line in ran.records} == {"m"}
    assert "no thresholds for new in f" in ran.err
    with pytest.raises(streamacc.InputError, match="`reference` or `gold`"):
        streamacc.thresholds({"m": LIVE.scores})

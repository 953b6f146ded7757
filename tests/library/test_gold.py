"""True labels given to the library as `gold`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streamacc
from tests.support import kinds
from tests.support.simulate import simulate

EXAMPLES = 600
SAMPLE = simulate([0.25, 0.3, 0.35], examples=EXAMPLES, seed=3, shared=0.8)
OUTPUTS = pd.DataFrame(SAMPLE.table.labels[SAMPLE.table.rows_of(SAMPLE.cells)], columns=list("abc"))
LABELS = pd.DataFrame({"id": range(EXAMPLES), "label": SAMPLE.truth})
SOME = LABELS[::4]
# The last is too small to be listed, so it is pooled.
PARTS = np.random.default_rng(0).choice(["x", "y", None, "z"], EXAMPLES, p=[0.5, 0.3, 0.15, 0.05])
BY_PART = {"segments": ["part"], "max_segments": 2}


def figures(estimate):
    return {
        key: value for key, value in estimate.to_dict().items() if key not in ("time", "solver")
    }


def test_random_labels_lead_and_give_every_figure_an_interval():
    found = streamacc.estimate(OUTPUTS, gold=SOME)
    assert (found.method, found.basis) == ("calibrated", ("agreement", "labels"))
    assert list(found.errors.values()) == pytest.approx([0.25, 0.3, 0.35], abs=0.08)
    a = found.classifiers["a"]
    assert a.interval[0] < a.error < a.interval[1]
    assert a.recall_interval["1"][0] < a.recall["1"] < a.recall_interval["1"][1]
    assert found.prevalence_interval["1"][0] < found.prevalence["1"]


def test_labels_are_found_by_id_or_else_by_row_in_a_table_or_a_file(tmp_path):
    expected = figures(streamacc.estimate(OUTPUTS, gold=SOME))
    names = {n: f"'m-{n}" for n in range(EXAMPLES)}
    named = OUTPUTS.assign(id=names.values()), SOME.assign(id=SOME["id"].map(names))
    SOME.to_csv(path := tmp_path / "sheet.csv", index=False)
    for outputs, gold in [
        (OUTPUTS.set_axis(range(5, EXAMPLES + 5)), SOME.to_dict("list")),
        (OUTPUTS, SOME.astype({"id": float, "label": bool}).set_index("id")),
        (OUTPUTS, path),
        (OUTPUTS, str(path)),
        (named[0][::-1], named[1]),
    ]:
        assert figures(streamacc.estimate(outputs, gold=gold)) == expected


def test_probabilities_undo_a_choice_that_favours_disagreement():
    chance = np.where(OUTPUTS.nunique(axis=1) > 1, 1, 0.3)
    gold = LABELS.assign(probability=chance)[np.random.default_rng(0).random(EXAMPLES) < chance]
    found, truth = streamacc.estimate(OUTPUTS, gold=gold), np.mean(OUTPUTS["c"] != SAMPLE.truth)
    c = found.classifiers["c"]
    assert [c.error, c.audited.error] == pytest.approx([truth] * 2, abs=0.05)
    assert np.mean(OUTPUTS["c"][gold["id"]] != gold["label"]) > truth + 0.1


def test_each_domain_takes_its_own_labels():
    tables = dict.fromkeys(("spam", "ham", "bare"), OUTPUTS)
    by_domain = {"spam": LABELS, "ham": LABELS.assign(label=1 - LABELS["label"])}
    together = pd.concat([table.assign(domain=domain) for domain, table in by_domain.items()])
    wrong = np.mean(OUTPUTS["a"] != SAMPLE.truth)
    for gold in by_domain, together:
        spam, ham, bare = streamacc.estimate_domains(tables, gold=gold).values()
        assert [spam.errors["a"], ham.errors["a"]] == pytest.approx([wrong, 1 - wrong])
        assert (bare.method, bare.basis) == ("calibrated", ("agreement",))


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ({"id": [0, EXAMPLES], "label": [0, 1]}, 'row 1: "default" has no example with the id'),
        ({"id": [0], "label": ["perhaps"]}, "row 0: the label 'perhaps' is not one of"),
        ({"id": [0], "label": [1], "probability": [2]}, "not above 0 and at most 1"),
        ({"id": [0], "verdict": [1]}, "the columns id and label"),
        ({"id": [0, 1], "label": [1]}, "differ in length"),
        ({"id": [0], "label": [None]}, "gold has no labels"),
        ([0, 1, 1], "gold: .* the columns id and label"),
    ],
)
def test_bad_labels_say_what_is_wrong(gold, message):
    with pytest.raises(streamacc.InputError, match=message):
        streamacc.estimate(OUTPUTS, gold=gold)


@pytest.mark.parametrize("method", [None, "majority"])
def test_a_known_label_is_its_example_s_combined_label(method):
    combined = streamacc.label(OUTPUTS, method, gold=SOME)
    assert (combined.labels[::4] == SOME["label"]).all()
    assert (combined.confidence[::4] == 1).all()
    assert combined.confidence[1::4].min() < 1


@pytest.mark.parametrize(
    "gold",
    [LABELS, SOME, SOME.assign(probability=0.25), LABELS[: EXAMPLES // 3]],
    ids=["complete", "random", "audited", "one part's"],
)
def test_counts_add_and_pickle_their_labels(gold):
    table = OUTPUTS.assign(id=range(EXAMPLES), part=PARTS)
    parts = []
    for ids in np.split(np.arange(EXAMPLES), 3):
        own = gold[gold["id"].isin(ids)]
        counts = streamacc.Counts(table.loc[ids], gold=own if len(own) else None, **BY_PART)
        parts.insert(0, pickle.loads(pickle.dumps(counts)))
    total = pickle.loads(pickle.dumps(sum(parts))).estimate()
    whole = streamacc.estimate(table, gold=gold, **BY_PART)
    assert (total.basis, total.audit) == (whole.basis, whole.audit)
    assert total.classifiers["a"].audited.interval == pytest.approx(
        whole.classifiers["a"].audited.interval
    )
    for ours, right in zip((total, *total.segments), (whole, *whole.segments), strict=True):
        assert ours.classifiers["a"].error == pytest.approx(right.classifiers["a"].error, abs=1e-3)


def each_slice(columns, **settings):
    """The domain and each segment with every example labelled: a classifier's figures there, and
    the outputs that it gave beside their labels.
    """
    frame = pd.DataFrame(columns).assign(part=PARTS)
    gold = {"id": range(EXAMPLES), "label": frame.pop("truth")}
    found = streamacc.estimate(frame, gold=gold, **BY_PART, **settings)
    assert [(s.value, s.pooled) for s in found.segments if s.value is None] == [
        (None, False),
        (None, True),
    ]
    slices = [(found, np.ones(EXAMPLES, bool))]
    slices += [(s, np.equal(PARTS, "z" if s.pooled else s.value)) for s in found.segments]
    for part, rows in slices:
        assert part.basis == ("labels",)
        for name, own in part.classifiers.items():
            heard = rows & frame[name].notna()
            yield part, gold["label"][rows], own, gold["label"][heard], frame[name][heard]


def with_gaps(columns):
    return columns | {"a": [None if n % 7 == 0 else each for n, each in enumerate(columns["a"])]}


@pytest.mark.parametrize(("classes", "models"), [("01", "a"), ("01", "abc"), ("pqrs", "abc")])
def test_with_every_label_the_figures_of_classes_are_scikit_learn_s(classes, models):
    sample = simulate([0.3] * 3, EXAMPLES, classes=len(classes), shared=0.7)
    names = np.array(list(classes))
    labels = sample.table.labels[sample.table.rows_of(sample.cells)]
    columns = {"truth": names[sample.truth]} | dict(zip(models, names[labels].T, strict=False))
    for part, all_truth, own, truth, said in each_slice(
        with_gaps(columns) if models[1:] else columns
    ):
        assert part.prevalence == pytest.approx({c: np.mean(all_truth == c) for c in classes})
        assert (own.error, *own.interval) == pytest.approx([np.mean(truth != said)] * 3)
        assert own.macro_f1 == pytest.approx(metrics.f1_score(truth, said, average="macro"))
        scores = metrics.precision_recall_fscore_support(truth, said, labels=names)
        for field, right in zip(("precision", "recall", "f1"), scores, strict=False):
            assert list(getattr(own, field).values()) == pytest.approx(right)
            ends = list(getattr(own, f"{field}_interval").values())
            assert np.array(ends) == pytest.approx(np.column_stack([right, right]))


def test_with_every_label_the_errors_of_answers_are_counted():
    columns = with_gaps(kinds.answers(EXAMPLES, misled=0.2, stumped=0.1))
    for _, _, own, truth, said in each_slice(columns, kind="answers"):
        assert (own.error, *own.interval) == pytest.approx([np.mean(truth != said)] * 3)


def test_with_every_label_the_figures_of_values_are_scikit_learn_s():
    columns = with_gaps(kinds.values(EXAMPLES, shared=4, biases={"b": 3}))
    for _, _, own, truth, said in each_slice(columns, kind="values"):
        rmse = metrics.root_mean_squared_error(truth, said)
        assert (own.rmse, *own.rmse_interval) == pytest.approx([rmse] * 3)
        assert (own.bias, *own.bias_interval) == pytest.approx([np.mean(said - truth)] * 3)

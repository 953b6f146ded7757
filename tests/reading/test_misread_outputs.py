"""Outputs and settings that would give a wrong number, in the library and in the daemon."""

import numpy as np
import pytest

import streamacc
from streamacc._summaries.cells import labels_of
from tests.support.simulate import simulate
from tests.support.stream import Stream, codes

SAMPLE = simulate([0.05, 0.1, 0.15, 0.2], 400)
LABELS = dict(zip("abcd", labels_of(SAMPLE.cells).T.tolist(), strict=True))
TRUE = dict(zip("abcd", SAMPLE.true_errors().values(), strict=True))
NAMES = "NEGATIVE", "POSITIVE"


def streamed(outputs, **settings):
    record = {"domain": "d", "ids": list(range(400)), "outputs": outputs}
    stream = Stream(defaults=settings).send(record)
    found = stream.refresh(1)["d"]
    assert not stream.rejected
    return found


everywhere = pytest.mark.parametrize("estimated", [streamacc.estimate, streamed])


def each(write):
    return {name: list(map(write, column)) for name, column in LABELS.items()}


def message(estimate, code):
    (found,) = (warning.message for warning in estimate.warnings if warning.code == code)
    return found


VERDICTS = {
    "label and score": lambda y: {"label": NAMES[y], "score": 0.9},
    "in a list": lambda y: [{"label": NAMES[y], "score": 0.9}],
    "ranked": lambda y: [{"label": NAMES[y], "score": 0.9}, {"label": NAMES[1 - y], "score": 0.1}],
    "other keys": lambda y: {"class": NAMES[y], "confidence": 0.4, "reason": "because"},
}


@pytest.mark.parametrize("write", VERDICTS.values(), ids=VERDICTS)
def test_a_label_with_its_confidence_is_that_label(write):
    for found in streamacc.estimate(each(write)), streamed(each(write), classes=NAMES):
        assert found.errors == pytest.approx(TRUE, abs=0.02)
        assert not found.warnings


def test_one_examples_ranking_with_no_id_is_not_taken_for_a_batch():
    ranking = VERDICTS["ranked"](1)
    stream = Stream(defaults={"classes": NAMES}).send({"domain": "d", "outputs": {"a": ranking}})
    assert stream.examples(1) == {}
    assert stream.rejected == {"invalid_record": 1}


def test_a_list_of_scores_needs_its_classes_in_order():
    outputs = each(NAMES.__getitem__) | {"c": each(lambda y: [0.1 + 0.8 * y, 0.9 - 0.8 * y])["c"]}
    with pytest.raises(streamacc.InputError, match="list the `classes` in the order"):
        streamacc.estimate(outputs)
    found = streamacc.estimate(outputs, classes=NAMES[::-1])
    assert found.errors == pytest.approx(TRUE, abs=0.02)


@everywhere
@pytest.mark.parametrize(("third", "warned"), [(0.05, False), (0.7, True)])
def test_scores_of_tags_that_do_not_exclude_each_other_are_warned_of(estimated, third, warned):
    outputs = each(lambda y: {"x": 0.1 + 0.75 * y, "y": 0.85 - 0.75 * y, "z": third})
    assert ("scores_not_exclusive" in codes(estimated(outputs, classes=list("xyz")))) == warned


@everywhere
def test_aliases_may_be_one_classifiers_own(estimated):
    outputs = LABELS | {"c@2": each(lambda y: 1 - 2 * y)["c"], "d": each("ny".__getitem__)["d"]}
    del outputs["c"]
    found = estimated(outputs, aliases={"c": {"-1": "1", "1": "0"}, "y": "1", "n": "0"})
    assert list(found.errors.values()) == pytest.approx(list(TRUE.values()), abs=0.02)
    assert not found.warnings


@everywhere
@pytest.mark.parametrize(
    "settings",
    [
        {"thresholds": {"z": 0.7}},
        {"missing": {"z": 0}},
        {"derived": ["z"]},
        {"groups": [["a", "z"]]},
    ],
)
def test_a_setting_for_a_classifier_that_is_not_there_is_warned_of(estimated, settings):
    said = message(estimated(LABELS, **settings), "unknown_classifier")
    assert said.startswith(f'`{next(iter(settings))}` names "z"')


@everywhere
def test_missing_asks_for_a_classifiers_version(estimated):
    outputs = {f"{name}@2": column for name, column in LABELS.items()}
    said = message(estimated(outputs, missing={"a": 0}), "unknown_classifier")
    assert said == '`missing` names "a", but needs the version too: "a@2".'
    assert "unknown_classifier" not in codes(estimated(outputs, missing={"a@2": 0}))


def test_a_default_may_name_another_domains_classifier():
    tables = {"one": LABELS, "two": {name: LABELS[name] for name in "abc"}}
    stream = Stream(defaults={"thresholds": {"d": 0.7}})
    stream.send(*({"domain": domain, "outputs": outputs} for domain, outputs in tables.items()))
    for found in stream.refresh(1), streamacc.estimate_domains(tables, thresholds={"d": 0.7}):
        assert "unknown_classifier" not in codes(found["one"]) | codes(found["two"])


@everywhere
def test_a_declared_derived_classifier_has_no_say(estimated):
    found = estimated(LABELS | {"e": LABELS["d"]}, derived=["e"])
    assert codes(found) == {"derived_classifier"}
    expected = estimated(LABELS).errors
    assert found.errors == pytest.approx(expected | {"e": expected["d"]})


@pytest.mark.parametrize("steps", [5, 10])
def test_ratings_are_warned_of_and_numbered_classes_are_not(steps):
    rng = np.random.default_rng(0)
    quality = rng.uniform(1, steps, (400, 1))
    ratings = (quality + rng.normal(0, steps / 7, (400, 4))).round().clip(1, steps).astype(int)
    found = streamacc.estimate(ratings)
    assert f"`range`, as in [1, {steps}]" in message(found, "ratings_as_classes")
    assert "ratings_as_classes" not in codes(streamacc.estimate(ratings, classes=np.arange(11)))
    digits = simulate([0.1, 0.2, 0.3], 400, classes=steps)
    assert not streamacc.estimate(labels_of(digits.cells)).warnings


def test_a_crowd_may_be_wider_than_the_daemons_limit():
    crowd = simulate(np.linspace(0.05, 0.3, 250), 2000, coverage=0.03)
    found = streamacc.estimate(np.ma.masked_less(labels_of(crowd.cells), 0))
    assert crowd.mad({f"c{int(name):03}": error for name, error in found.errors.items()}) < 2.5


def test_a_mean_of_more_scorers_than_are_binned_is_found():
    rng = np.random.default_rng(0)
    logits = 2 * SAMPLE.truth[:, None] - 1 + rng.normal(size=(400, 1)) + rng.normal(size=(400, 6))
    scores = 1 / (1 + np.exp(-2 * logits))
    found = streamacc.estimate(np.column_stack([scores, scores.mean(axis=1)]))
    assert [w.classifiers for w in found.warnings if w.code == "derived_classifier"] == [("6",)]

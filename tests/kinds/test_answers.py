"""`kind: answers`, through the library."""

import pickle

import pytest

import streamacc
from streamacc._config.spelling import canonical_answer
from tests.support.kinds import ERRORS, answers, outputs, true_errors
from tests.support.stream import codes


def estimate(columns, *method, **settings):
    return streamacc.estimate(outputs(columns), *method, kind="answers", **settings)


@pytest.mark.parametrize(
    "equal",
    [
        ["Paris", " paris ", "PARIS.", '"Paris"', "**Paris**", "“Paris.”"],
        ["New York", "new   york", "New\tYork\n"],
        ["1,000", "1000.0", 1000, 1000.0, "1e3", "+1000", "1000."],
        ["0.5", ".50", 0.5],
        ["0", "-0.0", 0],
        ["-3", "\N{MINUS SIGN}3", -3],
        ["x + 1", "x+1"],
        ["café", "cafe\N{COMBINING ACUTE ACCENT}", "CAFÉ"],
        [True, "true"],
    ],
)
def test_these_answers_are_equal(equal):
    assert len(set(map(canonical_answer, equal))) == 1


def test_these_answers_differ():
    different = ["12", "1 2", "1,2", "1.2", "-12", "12!", "12%", "1²", "1/2", "0.5", "0,500", "500"]
    different += [10**30, 10**30 + 1, "1e" + "9" * 30, ".", "*", "", "1", True]
    assert len(set(map(canonical_answer, different))) == len(different)


@pytest.mark.parametrize("systems", [3, 4])
def test_independent_errors_are_recovered_with_nothing_by_class(systems):
    sample = answers(5000, dict(list(ERRORS.items())[:systems]))
    found = estimate(sample)
    assert found.errors == pytest.approx(true_errors(sample), abs=0.01)
    assert (found.kind, found.warnings) == ("answers", ())
    assert set(found.to_dict()["classifiers"]["a"]) == {"error", "stderr", "coverage"}
    assert found.prevalence is found.positive is None


def test_questions_that_stump_them_all_are_counted_where_the_vote_misses_them():
    sample = answers(5000, stumped=0.2)
    truth = true_errors(sample)
    assert estimate(sample).errors == pytest.approx(truth, abs=0.01)
    assert estimate(sample, "majority").errors["a"] < truth["a"] - 0.04


def test_a_reference_shows_the_wrong_answers_that_all_give_and_follows_one_that_breaks():
    reference = answers(3000, misled=0.2, seed=1)
    window = answers(3000, ERRORS | {"b": 0.5}, misled=0.2)
    found, truth = estimate(window, reference=reference), true_errors(window)
    assert (found.method, found.basis) == ("calibrated", ("reference",))
    assert found.errors == pytest.approx(truth, abs=0.05)
    assert estimate(window).errors["a"] < truth["a"] - 0.15


def test_counts_hold_no_answer_and_do_not_grow_with_the_vocabulary():
    small, large = (streamacc.Counts(outputs(answers(n)), kind="answers") for n in (2000, 10_000))
    assert b"tem" not in pickle.dumps(large)
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 100


def test_blanks_and_abstentions_are_no_answer():
    sample = answers(400)
    sample["a"][:100] = [None, float("nan"), "N/A", "I don't know."] * 25
    assert estimate(sample, abstain=["i don't know"]).classifiers["a"].coverage == 0.75


@pytest.mark.parametrize(
    ("padding", "code"), [(" and so on" * 20, "long_answers"), (" kg", "unmatched_answers")]
)
def test_answers_that_cannot_match_are_warned_of(padding, code):
    sample = answers(400)
    sample["d"] = [answer + padding for answer in sample["d"]]
    warnings = [(w.code, w.classifiers) for w in estimate(sample).warnings]
    assert warnings == [("answer_format_mismatch", ("d",)), (code, ("d",))]


def test_prose_is_warned_of_however_many_write_it():
    sample = answers(400, dict.fromkeys("abcdefg", 0.2))
    prose = {name: [answer * 20 for answer in column] for name, column in sample.items()}
    assert codes(estimate(prose)) == {"long_answers"}


def test_a_copy_is_no_third_source():
    sample = answers(400, {"a": 0.1, "b": 0.2})
    found = estimate(sample | {"copy": sample["a"]})
    assert (found.status, codes(found)) == ("unidentifiable", {"dependent_classifiers"})


def test_near_copies_are_warned_of_and_do_not_outvote_the_rest():
    sample = answers(2000, dict.fromkeys("abcde", 0.2))
    found = estimate(sample | {"copy": ["slip"] * 10 + sample["a"][10:]})
    assert [w.classifiers for w in found.warnings] == [("a", "copy")]
    assert found.errors == pytest.approx(dict.fromkeys(found.errors, 0.2), abs=0.025)

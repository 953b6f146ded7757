"""Non-answers and habits of writing, which only the text of free answers shows."""

import json
import pickle

import numpy as np
import pytest

import streamacc
from tests.support.commands import streamacc as command
from tests.support.commands import write_csv
from tests.support.kinds import answers, outputs, rows, true_errors
from tests.support.stream import Stream, codes


def estimate(columns, **settings):
    return streamacc.estimate(outputs(columns), kind="answers", **settings)


def rewritten(sample, names, form, every=4):
    """Those systems write every so many answers in this form."""
    return sample | {
        name: [answer if at % every else form.format(answer) for at, answer in enumerate(column)]
        for name, column in sample.items()
        if name in set(names)
    }


def choices(examples, recall_of_d=0.8):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=examples)
    chances = {"a": 0.9, "b": 0.8, "c": 0.8, "d": np.where(truth == 3, recall_of_d, 0.8)}
    given = {
        name: (truth + (rng.random(examples) > chance) * rng.integers(1, 4, examples)) % 4
        for name, chance in chances.items()
    }
    return {
        name: ["WXYZ"[n] for n in column] for name, column in (given | {"truth": truth}).items()
    }


def message(found, code):
    (warning,) = (warning for warning in found.warnings if warning.code == code)
    return warning.message


@pytest.mark.parametrize(
    ("sample", "names", "marker"),
    [
        (answers(600), "bcd", "[invalid]"),
        (answers(600), "cd", "-1"),
        (answers(600), "abcd", "parse error"),
        (choices(600), "bcd", "?"),
    ],
)
def test_a_shared_non_answer_is_named_in_place_of_a_ranking(sample, names, marker):
    marked = rewritten(sample, names, marker)
    found = estimate(marked)
    assert (found.status, found.errors) == ("unidentifiable", {})
    assert f'"{marker}"' in message(found, "shared_non_answer")
    assert "`abstain`" in message(found, "shared_non_answer")
    assert estimate(marked, abstain=[marker]).errors == pytest.approx(true_errors(sample), abs=0.05)


def test_a_reference_shows_that_a_non_answer_is_wrong():
    window, reference = (rewritten(answers(800, seed=s), "bcd", "[invalid]") for s in (0, 1))
    found = estimate(window, reference=reference)
    assert found.errors == pytest.approx(true_errors(window), abs=0.04)


@pytest.mark.parametrize(
    "sample",
    [
        choices(600, recall_of_d=0.25),
        rewritten(answers(600), ["truth", *"abcd"], "none of them"),
        rewritten(answers(600), "d", "[invalid]"),
    ],
)
def test_a_common_right_answer_and_one_systems_failures_take_no_figure_away(sample):
    assert estimate(sample).errors == pytest.approx(true_errors(sample), abs=0.04)


def chosen_among(words, examples=1500):
    rng = np.random.default_rng(0)
    truth, count = rng.integers(len(words), size=examples), len(words)
    slips = {
        name: (rng.random(examples) < error) * rng.integers(1, count, examples)
        for name, error in {"truth": 0, "a": 0.1, "b": 0.15, "c": 0.2, "d": 0.3}.items()
    }
    return {name: [words[n] for n in (truth + slip) % count] for name, slip in slips.items()}


@pytest.mark.parametrize("words", [["yes", "no"], ["spam", "not spam"], ["error", *range(19)]])
def test_ordinary_choices_are_no_habit_no_failure_and_no_sign_of_copies(words):
    sample = chosen_among(list(map(str, words)))
    found = estimate(sample)
    assert (found.errors, codes(found)) == (pytest.approx(true_errors(sample), abs=0.04), set())


def test_a_failure_that_all_share_stands_out_among_choices():
    marked = rewritten(chosen_among([str(n) for n in range(30)]), "abcd", "timeout", every=5)
    assert '"timeout"' in message(estimate(marked), "shared_non_answer")


def test_a_system_that_seldom_says_no_is_only_wrong():
    sample = rewritten(rewritten(answers(600), ["truth", *"abc"], "no", 10), "d", "yes", 10)
    assert estimate(sample).errors == pytest.approx(true_errors(sample), abs=0.04)


@pytest.mark.parametrize(
    ("form", "named"),
    [("${}.00", "$"), ("The answer is {}", "answer is the"), ("\\boxed{{{}}}", "boxed")],
)
def test_a_habit_of_writing_is_named_in_place_of_that_systems_figure(form, named):
    sample = answers(600)
    found, truth = estimate(rewritten(sample, "a", form)), true_errors(sample)
    assert found.errors == pytest.approx({name: truth[name] for name in "bcd"}, abs=0.03)
    assert named in message(found, "answer_format_mismatch")
    assert "item" not in message(found, "answer_format_mismatch").lower()


@pytest.mark.parametrize("method", ["auto", "majority"])
@pytest.mark.parametrize(("champion", "compared"), [("a", ""), ("b", "cd")])
def test_no_method_or_comparison_has_a_figure_for_a_habit(method, champion, compared):
    found = estimate(rewritten(answers(400), "a", "{} kg"), method=method, champion=champion)
    assert list(found.errors) == list("bcd")
    assert [name for name, each in found.classifiers.items() if each.versus] == list(compared)


@pytest.mark.parametrize(
    ("names", "form", "cause"), [("a", "{} kg", '"kg"'), ("bcd", "[invalid]", "`abstain`")]
)
def test_mistakes_names_the_fault_in_place_of_right_answers(names, form, cause, tmp_path):
    path = write_csv(tmp_path / "d.csv", rows(outputs(rewritten(answers(400), names, form))))
    ran = command("mistakes", path, "--kind", "answers", "--classifier", "a")
    assert (ran.code, cause in ran.err) == (2, True)


def test_a_system_with_a_habit_is_no_third_source():
    assert estimate(rewritten(answers(600, dict.fromkeys("abc", 0.2)), "a", "{} kg")).errors == {}


def test_true_answers_show_a_lone_systems_habit_and_a_pickle_keeps_it():
    window, reference = (rewritten(answers(400, {"a": 0.1}, s), "a", "{} kg") for s in (0, 1))
    counts = streamacc.Counts(outputs(window), kind="answers", reference=reference)
    for found in counts.estimate(), pickle.loads(pickle.dumps(counts)).estimate():
        assert (found.errors, codes(found)) == ({}, {"answer_format_mismatch"})


def test_no_origin_of_labels_gives_a_figure_for_a_habit_in_a_long_file(tmp_path):
    sample = rewritten(answers(300), "a", "{} kg")
    long = [
        {"id": at, "classifier": name, "output": sample[name][at], "real": truth}
        for name in "abcd"
        for at, truth in enumerate(sample["truth"])
    ]
    gold = write_csv(tmp_path / "g.csv", rows({"id": range(300), "label": sample["truth"]}))
    flags = write_csv(tmp_path / "d.csv", long), "--kind", "answers", "--truth", "real"
    (record,) = command("estimate", *flags, "--gold", gold, "--json").records
    assert record["classifiers"]["a"] == {"coverage": 1}
    assert f"{true_errors(sample)['a']:.2%}" not in command("estimate", *flags).out


@pytest.mark.parametrize(
    ("names", "form", "code", "left"),
    [
        ("bcd", "[invalid]", "shared_non_answer", ""),
        ("a", "{} kg", "answer_format_mismatch", "bcd"),
    ],
)
def test_the_daemon_sees_them_in_a_trickle_and_forgets_them(names, form, code, left):
    stream = Stream(defaults={"kind": "answers"}, window={"duration": "10m", "pane": "1m"})

    def minutes(count, sample):
        examples = rows(outputs(sample))
        for minute in range(count):
            stream.send(*({"domain": "d", "outputs": row} for row in examples[minute::count]))
            found = stream.refresh(after=60)["d"]
        return found

    found = minutes(9, rewritten(answers(270), names, form, every=5))
    assert (list(found.errors), code in codes(found)) == (list(left), True)
    assert "Item" not in json.dumps(found.to_dict())
    found = minutes(21, answers(420))
    assert (list(found.errors), code in codes(found)) == (list("abcd"), False)

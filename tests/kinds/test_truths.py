"""True answers and true values of every origin get the same checks."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import streamacc
from tests.support.commands import streamacc as command
from tests.support.commands import write_csv
from tests.support.kinds import answers, figures, outputs, rows, true_errors, values
from tests.support.stream import Stages, codes


def with_aliases(sample):
    """Each question has a second right answer, which `b` gives half the time that it is right."""
    alias = [f"No. {at}" for at in range(len(sample["truth"]))]
    pairs = zip(sample["b"], sample["truth"], alias, strict=True)
    given = [other if at % 2 and b == truth else b for at, (b, truth, other) in enumerate(pairs)]
    return sample | {"b": given, "truth": list(map(list, zip(alias, sample["truth"], strict=True)))}


def as_gold(sample):
    return {"id": range(len(sample["truth"])), "label": sample["truth"]}


def audited(sample, kind):
    """The daemon's record, once every example has been asked about and has its label."""
    stages = Stages(kind=kind, audit={"budget": 10_000})
    stages.send({"ids": list(range(len(sample["truth"]))), "outputs": outputs(sample)})
    stages.step(), stages.step()
    for request in stages.requests:
        stages.answer(id=request.id, label=sample["truth"][int(request.id)])
    stages.step()
    stages.restart()
    return stages.step()


@pytest.mark.parametrize(
    "form", [list, np.array, str, json.dumps, "|".join, lambda t: str(np.array(t))]
)
def test_each_of_several_right_answers_counts(form):
    window, reference = answers(500), with_aliases(answers(1000, seed=1))
    sample, truth = with_aliases(window), true_errors(window)
    sample["truth"], reference["truth"] = (list(map(form, s["truth"])) for s in (sample, reference))
    found = streamacc.estimate(outputs(sample), kind="answers", reference=reference)
    assert found.errors == pytest.approx(truth, abs=0.04)
    counts = streamacc.Counts(outputs(sample), kind="answers", gold=as_gold(sample))
    found = pickle.loads(pickle.dumps(counts)).estimate()
    assert found.errors == pytest.approx(truth)
    assert {n: a.error for n, a in figures(found, "audited").items()} == pytest.approx(truth)


def test_several_right_answers_count_in_every_format_of_a_file(tmp_path):
    sample = with_aliases(window := answers(200))
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows(sample))))
    pd.DataFrame(sample).to_parquet(tmp_path / "d.parquet")
    write_csv(tmp_path / "d.csv", rows(sample))
    for name in "d.jsonl", "d.parquet", "d.csv":
        ran = command("estimate", tmp_path / name, "--kind", "answers", "--truth", "truth")
        assert f"{true_errors(window)['b']:.2%}" in ran.out


def test_an_audits_answer_may_be_a_list_and_a_correction_replaces_it():
    window = answers(300)
    sample = with_aliases(window)
    assert audited(sample, "answers").errors == pytest.approx(true_errors(window), abs=0.04)
    stages = Stages(kind="answers", audit={"random_labels": True})
    example = {"id": 1, "outputs": {"a": "Paris", "b": "City of Paris", "c": "Lyon"}}
    stages.send(example)
    for label, errors in (["Paris", "City of Paris"], [0, 0, 1]), ("Lyon", [1, 1, 0]):
        for _ in range(2):
            stages.answer(**example, label=label)
            stages.step()
            stages.restart()
        assert [a.error for a in figures(stages.step(), "audited").values()] == errors


def test_a_longer_right_answer_is_no_habit_and_no_mistake(tmp_path):
    window = answers(300)
    longer = [f"{truth} city" for truth in window["truth"]]
    sample = window | {"truth": list(map(list, zip(window["truth"], longer, strict=True)))}
    sample["b"] = [f"{answer} city" for answer in window["b"]]
    found = streamacc.estimate(outputs(sample), kind="answers", gold=as_gold(sample))
    assert found.errors == pytest.approx(true_errors(window))
    flags = write_csv(tmp_path / "d.csv", rows(outputs(sample))), "--kind", "answers"
    gold = write_csv(tmp_path / "g.csv", rows(as_gold(sample)))
    listed = command("mistakes", *flags, "--gold", gold, "--classifier", "b", "--top", 300).rows
    assert len(listed) == round(300 * true_errors(window)["b"])


def test_a_list_that_a_system_gives_whole_is_one_answer():
    sample = {"a": ["[1, 2]"], "b": ["1"], "truth": ["[1,2]"]}
    found = streamacc.estimate(outputs(sample), kind="answers", gold=as_gold(sample))
    assert found.errors == {"a": 0, "b": 1}


def test_answers_that_a_spreadsheet_rewrote_still_match():
    saved = [("3/4", "4-Mar"), ("3/4", "03-Apr"), ("1/45", "Jan-45"), ("5-6", "5/6/2026")]
    saved += [("2/10", "2026-02-10 00:00:00"), ("3/4", "46085"), ("3:4", "03:04:00")]
    saved += [("March 4", "4-Mar"), ("2026-03-04", "3/4/2026"), ("4-Mar", "4-Mar")]
    typed, labels = zip(*saved, strict=True)
    gold = {"id": range(10), "label": labels}
    found = streamacc.estimate({"a": typed, "b": ["3/5"] * 10}, kind="answers", gold=gold)
    assert found.errors == {"a": 0, "b": 1}
    for lost in "1.23457E+11", "#NAME?":
        with pytest.raises(streamacc.InputError, match="spreadsheet"):
            streamacc.estimate({"a": typed}, kind="answers", gold={"id": [0], "label": [lost]})


def coded(sample, *codes, every=10):
    truth = [
        codes[at % len(codes)] if at % every == 1 else t for at, t in enumerate(sample["truth"])
    ]
    return sample | {"truth": truth}


UNUSABLE = {
    "match any": ("answers", answers(300) | {"truth": answers(300, seed=1)["truth"]}),
    "no system ever gives": ("answers", coded(answers(300), "?")),
    "is 0, far from": ("values", coded(values(300, offset=500), 0)),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_labels_that_cannot_be_true_give_no_figure_from_any_origin(cause, tmp_path):
    kind, sample = UNUSABLE[cause]
    given = streamacc.estimate(outputs(sample), kind=kind, gold=as_gold(sample))
    for found in given, audited(sample, kind):
        assert (found.status, cause in found.reason) == ("unidentifiable", True)
        assert not any(figures(found, "audited").values())
    with pytest.raises(streamacc.InputError, match=f"the reference: .*{cause}"):
        streamacc.estimate(outputs(sample), kind=kind, reference=sample)
    path = write_csv(tmp_path / "d.csv", rows(sample))
    ran = command("estimate", path, "--kind", kind, "--truth", "truth")
    assert (ran.code, cause in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("sentinels", "every"),
    [((-9999,), 300), ((-1,), 10), ((999.9, -99, -9999), 10), ((-5000,), 300)],
)
def test_a_code_for_no_true_value_is_left_out_and_named(sentinels, every, tmp_path):
    window = values(300, offset=500)
    sample, truth = coded(window, *sentinels, every=every), true_errors(window)
    by_reference = streamacc.estimate(outputs(sample), kind="values", reference=sample)
    by_sheet = streamacc.estimate(outputs(sample), kind="values", gold=as_gold(sample))
    asked = [audited(sample, "values")] if every < 300 else []  # it may not ask about the one
    for found in by_reference, by_sheet, *asked:
        assert figures(found, "rmse") == pytest.approx(truth, rel=0.1)
        (warning,) = (w for w in found.warnings if w.code == "stray_labels")
        assert all(str(code) in warning.message for code in sentinels)
    assert by_sheet.classifiers["d"].audited.rmse == pytest.approx(truth["d"], rel=0.1)


def test_huge_real_errors_and_a_common_zero_count():
    sample = values(300)
    sample = {name: np.maximum(column, 0).tolist() for name, column in sample.items()}
    sample["truth"][7] = 50_000.0
    found = streamacc.estimate(outputs(sample), kind="values", gold=as_gold(sample))
    assert figures(found, "rmse") == pytest.approx(true_errors(sample))
    assert "stray_labels" not in codes(found)


@pytest.mark.parametrize(("offset", "settings"), [(130, {}), (500, {"abstain": ["NaN"]})])
def test_unforeseen_zeros_count_at_the_floor_or_once_the_codes_are_listed(offset, settings):
    sample = {name: np.abs(column).tolist() for name, column in values(300, offset=offset).items()}
    sample = coded(sample, 0)
    found = streamacc.estimate(outputs(sample), kind="values", gold=as_gold(sample), **settings)
    assert figures(found, "rmse") == pytest.approx(true_errors(sample))


@pytest.mark.parametrize("name", ["truth", "Ground_Truth"])
def test_true_labels_among_a_streams_outputs_are_no_witness(name):
    sample, stages = answers(300), Stages(kind="answers")
    stages.send({"ids": list(range(300)), "outputs": outputs(sample) | {name: sample["truth"]}})
    found = stages.step()
    without = streamacc.estimate(outputs(sample), kind="answers")
    assert found.errors == pytest.approx(without.errors, abs=0.001)
    assert [(w.code, w.classifiers) for w in found.warnings] == [("truth_among_outputs", (name,))]

"""Arms and canaries get their verdicts from labels of every origin."""

import json

import numpy as np
import pytest
from jsonschema import validate

import streamacc as library
from benchmarks import split_traffic
from benchmarks.champion_metrics import true_difference
from benchmarks.split_traffic import canary, prompts
from tests.support.commands import streamacc, write_csv
from tests.support.labelled import Batch
from tests.support.manual import schema
from tests.support.stream import Stages

SCHEMA = schema("estimate")
COMPARE = {"compare": {"prompt": "A"}}


def columns(split):
    named = zip(split.classifiers, split.outputs.T.tolist(), strict=True)
    return {name: [None if x < 0 else x for x in column] for name, column in named}


def names(split):
    return np.array(list("ABCDE"))[split.prompt].tolist()


def of_b(estimate):
    (found,) = (segment.versus for segment in estimate.segments if segment.value == "B")
    return found


def true_gap(split):
    return split.truth[split.prompt == 1].mean() - split.truth[split.prompt == 0].mean()


ORIGINS = {
    "audit": {"audit": {"budget": 6000}},
    "random": {"audit": {"random_labels": True}},
    "late": {"truth": {"reported": "random", "within": "1m"}},
    "reports": {"truth": {"reported": "positives", "within": "1m"}},
}


def before_and_after_a_restart(origin, outputs, truth, prompt=None, **settings):
    stages = Stages(**settings, **ORIGINS[origin])

    def shown(rows):
        segments = {} if prompt is None else {"prompt": np.take(prompt, rows).tolist()}
        own = {name: np.array(column, object)[rows] for name, column in outputs.items()}
        return {"outputs": {n: np.array(x).tolist() for n, x in own.items()}, "segments": segments}

    for rows in np.array_split(np.arange(len(truth)), 3):
        stages.send({"ids": rows.tolist()} | shown(rows))
        labelled = rows[truth[rows] == 1] if origin == "reports" else rows[::3]
        if origin == "random":
            for row in labelled.tolist():
                stages.answer(id=row, label=int(truth[row]), **shown(row))
        elif origin != "audit":
            stages.label(zip(labelled.tolist(), truth[labelled].tolist(), strict=True))
        stages.step()
    stages.step()
    for request in stages.requests:
        stages.answer(id=request.id, label=int(truth[int(request.id)]))
    yield stages.step()
    stages.restart()
    yield stages.step()


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_daemon_tells_arms_apart_that_the_judges_rate_alike(origin):
    split = prompts([0.7, 0.4], 0, flattered=0.5, examples=3000)
    traffic = columns(split), split.truth, names(split)
    for found in map(of_b, before_and_after_a_restart(origin, *traffic, **COMPARE)):
        assert (found.baseline, found.metric, found.verdict) == ("A", "prevalence", "lower")
        assert found.difference == pytest.approx(true_gap(split), abs=0.08)


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_daemon_judges_a_canary(origin):
    split = canary([0.05, 0.4], 0, examples=3000)
    for each in before_and_after_a_restart(origin, columns(split), split.truth, champion="prod"):
        found = each.classifiers["canary"].versus
        assert (found.paired, found.verdict) == (False, "worse")
        assert found.difference == pytest.approx(0.35, abs=0.1)


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_daemon_compares_the_ranking_of_scores_that_all_flag_nothing(origin):
    prod, better = (Batch.of(1500, positives=0.3, skill=skill) for skill in (0.5, 2))
    scores = np.column_stack([prod.scores, better.scores]) / 50
    outputs = {"prod": scores[:, 0].tolist(), "next": scores[:, 1].tolist()}
    settings = {"champion": "prod", "metric": "roc_auc"}
    true = true_difference("roc_auc", scores, prod.truth)
    for each in before_and_after_a_restart(origin, outputs, prod.truth, **settings):
        found = each.classifiers["next"].versus
        assert (found.verdict, found.difference) == ("better", pytest.approx(true, abs=0.05))


QUEUE = {"flagged": {"by": "prod", "reported": "random", "within": "1m"}}


@pytest.mark.parametrize("rest", [{"reported": "never"}, {"reported": "positives", "within": "1m"}])
def test_a_review_queue_is_not_taken_for_the_traffic(rest):
    """B passes more often, though as many of A's examples are flagged and confirmed."""
    prod, better = (Batch.of(4000, positives=0.4, skill=skill) for skill in (2.2, 4))
    missed = (prod.truth == 1) & ~prod.flagged
    in_b = missed | (prod.luck < 0.5)
    truth = QUEUE | rest
    stages = Stages(**COMPARE, champion="prod", truth=truth, audit={"budget": 18_000})
    record = prod.record | {"segments": {"prompt": np.where(in_b, "B", "A").tolist()}}
    record["outputs"]["next"] = better.scores.tolist()
    stages.send(record)
    stages.label(prod.labels("reviews" if rest["reported"] == "never" else "reviews and reports"))
    stages.step()
    early = stages.step()
    if rest["reported"] == "never":
        assert (of_b(early).difference, of_b(early).lacks) == (None, "labels")
    for request in stages.requests:
        stages.answer(id=request.id, label=int(prod.truth[int(request.id)]))
    found = stages.step()
    errors = [np.mean(model.flagged != prod.truth) for model in (prod, better)]
    gaps = prod.truth[in_b].mean() - prod.truth[~in_b].mean(), errors[1] - errors[0]
    arm, challenger = of_b(found), found.classifiers["next"].versus
    assert (arm.verdict, challenger.verdict) == ("higher", "better")
    assert (arm.difference, challenger.difference) == pytest.approx(gaps, abs=0.04)


def test_a_sheet_spends_its_requests_on_a_small_arm_and_decides(tmp_path):
    split = prompts([0.7] * 4 + [0.3], 0, examples=3000)
    table = {"id": range(3000), "prompt": np.where(split.prompt == 4, "B", "A")} | columns(split)
    outputs, sheet = tmp_path / "outputs.csv", tmp_path / "sheet.csv"
    write_csv(
        outputs, [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    )
    rows = streamacc("audit", outputs, "--compare", "prompt=A", "--budget", 100).rows
    assert 40 <= sum(split.prompt[int(row["id"])] == 4 for row in rows) <= 55
    write_csv(sheet, [row | {"label": split.truth[int(row["id"])]} for row in rows])
    ran = streamacc("estimate", outputs, "--compare", "prompt=A", "--gold", sheet, "--json")
    validate(ran.records[0], SCHEMA)
    baseline, arm = ran.records[0]["segments"]
    assert "versus" not in baseline
    assert arm["versus"]["verdict"] == "lower"
    assert arm["versus"]["difference"] == pytest.approx(-0.4, abs=0.1)

    refused = streamacc("estimate", outputs, "--compare", "prompt=a")
    assert '"a" is not one of the values of prompt: A, B' in refused.err
    refused = streamacc("estimate", outputs, "--compare", "prompt=A", "--compare", "prompt=B")
    assert "name one value of prompt" in refused.err


def test_a_files_reviews_and_its_sheet_of_the_rest_compare_together(tmp_path):
    prod, better = (Batch.of(2000, positives=0.3, skill=skill) for skill in (2.2, 4))
    outputs, reviews, sheet = (tmp_path / f"{name}.csv" for name in ("log", "reviews", "sheet"))
    scores = zip(prod.ids, prod.scores, better.scores, strict=True)
    write_csv(outputs, [{"id": id_, "prod": old, "next": new} for id_, old, new in scores])
    write_csv(reviews, [{"id": id_, "label": label} for id_, label in prod.labels("reviews")])
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"defaults": {"truth": QUEUE | {"reported": "never"}}}))
    flags = outputs, "-c", config, "--champion", "prod", "--metric", "recall"
    rows = streamacc("audit", *flags, "--budget", 200).rows
    write_csv(sheet, [row | {"label": prod.truth[int(row["id"])]} for row in rows])
    record = streamacc("estimate", *flags, "--gold", reviews, "--gold", sheet, "--json").records[0]
    found = record["classifiers"]["next"]["versus"]
    true = true_difference("recall", np.column_stack([prod.scores, better.scores]), prod.truth)
    assert (found["verdict"], found["difference"]) == ("better", pytest.approx(true, abs=0.06))


def test_ordered_classes_compare_the_mean_rating():
    rng = np.random.default_rng(0)
    in_b = np.arange(1000) % 2
    truth = rng.integers(1, 5, 1000) + in_b
    judges = {f"j{n}": (truth + rng.integers(-1, 2, 1000)).clip(1, 5) for n in range(3)}
    found = library.estimate(
        judges | {"prompt": np.where(in_b, "B", "A")},
        gold={"id": range(100), "label": truth[:100]},
        classes=[1, 2, 3, 4, 5],
        ordered=True,
        **COMPARE,
    )
    versus = of_b(found)
    assert (versus.metric, versus.verdict) == ("mean", "higher")
    assert versus.interval[0] < truth[1::2].mean() - truth[::2].mean() < versus.interval[1]


def test_judges_alone_decide_nothing():
    split = prompts([0.9, 0.2], 0)
    found = of_b(library.estimate(columns(split) | {"prompt": names(split)}, **COMPARE))
    assert (found.verdict, found.difference, found.lacks) == ("undecided", None, "labels")
    assert found.labels_needed >= 100


def test_a_baseline_that_is_not_there_is_named():
    split = prompts([0.5, 0.5], 0, examples=300)
    found = library.estimate(columns(split) | {"prompt": names(split)}, compare={"prompt": "C"})
    (warning,) = (each.message for each in found.warnings if each.code == "no_baseline_segment")
    assert warning.endswith('"prompt=C", so nothing is compared. Its values include A, B.')
    assert "versus" not in json.dumps(found.to_dict())


def test_an_arm_that_is_ramped_up_is_not_blamed_for_the_times():
    splits = [prompts([0.7, 0.7], seed, ramp=True) for seed in range(5)]
    found = [next(split_traffic.looks(split, 0, every=200))[0] for split in splits]
    assert np.mean([true_gap(split) for split in splits]) < -0.15
    assert np.mean([each.difference for each in found]) == pytest.approx(0, abs=0.04)
    assert {each.verdict for each in found} == {"undecided"}

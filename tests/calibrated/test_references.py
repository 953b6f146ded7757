"""References as people give them: to the commands, in a config, and to the library."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

import streamacc as library
from tests.support.commands import rows_of, streamacc, write_csv
from tests.support.kinds import SIMULATIONS, figures
from tests.support.kinds import rows as as_rows
from tests.support.simulate import simulate

BEFORE, LIVE = simulate([0.1, 0.2], 4000), simulate([0.1, 0.2], 4000, seed=1)
WORDS = {0: "ham", 1: "spam", 2: "scam"}


def without_truth(rows):
    return [{name: value for name, value in row.items() if name != "truth"} for row in rows]


@pytest.fixture
def live(tmp_path):
    return write_csv(tmp_path / "live.csv", without_truth(rows_of(LIVE)))


@pytest.fixture
def reference(tmp_path):
    return write_csv(tmp_path / "before.csv", rows_of(BEFORE))


def errors(record):
    return {name: found["error"] for name, found in record["classifiers"].items()}


def estimated(*arguments):
    return streamacc("estimate", *arguments, "--json").records


def test_two_models_get_a_number_from_a_reference_and_are_told_so_without_one(live, reference):
    (without,) = estimated(live)
    assert (without["method"], without["status"]) == ("auto", "unidentifiable")
    assert "--reference" in without["reason"]
    (record,) = estimated(live, "--reference", reference)
    assert (record["method"], record["basis"]) == ("calibrated", ["reference"])
    assert errors(record) == pytest.approx(LIVE.true_errors(), abs=0.02)
    assert len(streamacc("audit", live, "--reference", reference, "--budget", 30).rows) == 30


def test_listed_methods_keep_their_order(live, reference):
    both = estimated(live, "--reference", reference, "--method", "auto", "--method", "calibrated")
    assert [record["method"] for record in both] == ["auto", "calibrated"]
    alone = streamacc("estimate", live, "--reference", reference, "--method", "auto")
    assert "by the reference" in alone.out


def long_rows(rows):
    return [
        {"id": number, "classifier": name, "output": row[name], "truth": row["truth"]}
        for number, row in enumerate(rows)
        for name in BEFORE.classifiers
    ]


SHAPES = {
    "long": long_rows,
    "with text": lambda rows: [r | {"text": f"mail {n}", "age": n} for n, r in enumerate(rows)],
    "unlabelled rows": lambda rows: [*rows, *(row | {"truth": ""} for row in rows[:500])],
    "in domains": lambda rows: [
        *(row | {"domain": "live"} for row in rows),
        *(row | {"domain": "other", "truth": 1 - row["truth"]} for row in rows),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_a_reference_gives_the_same_figures(shape, live, reference, tmp_path):
    shaped = write_csv(tmp_path / "shaped.csv", SHAPES[shape](rows_of(BEFORE)))
    (plain,), (found,) = (estimated(live, "--reference", path) for path in (reference, shaped))
    assert found["classifiers"] == plain["classifiers"]


def test_json_lines_and_parquet_serve_too(live, reference, tmp_path):
    (tmp_path / "before.jsonl").write_text("\n".join(map(json.dumps, rows_of(BEFORE))))
    pd.DataFrame(rows_of(BEFORE)).to_parquet(tmp_path / "before.parquet")
    (plain,) = estimated(live, "--reference", reference)
    for name in "before.jsonl", "before.parquet":
        assert errors(*estimated(live, "--reference", tmp_path / name)) == errors(plain)


def test_the_true_labels_may_have_any_name_and_be_in_either_file(live, reference, tmp_path):
    def renamed(sample, name):
        rows = [without_truth([row])[0] | {"Real": row["truth"]} for row in rows_of(sample)]
        return write_csv(tmp_path / name, rows)

    (plain,) = estimated(live, "--reference", reference)
    for outputs, before, flags in (
        (write_csv(tmp_path / "a.csv", rows_of(LIVE)), reference, ()),
        (tmp_path / "a.csv", reference, ("--ignore", "truth")),
        (live, renamed(BEFORE, "b.csv"), ("--truth", "Real")),
        (renamed(LIVE, "c.csv"), reference, ("--truth", "Real")),
    ):
        assert errors(*estimated(outputs, "--reference", before, *flags)) == errors(plain)
    assert streamacc("estimate", live, "--reference", reference, "--truth", "Typo").code == 2
    for command in ("audit",), ("mistakes", "--classifier", "c01"):
        named = streamacc(*command, live, "--reference", tmp_path / "b.csv", "--truth", "Real")
        assert named.rows == streamacc(*command, live, "--reference", reference).rows


def one_model_a_row(rows):
    return [row | {"id": n, other: ""} for other in ("c00", "c01") for n, row in enumerate(rows)]


def test_rows_of_a_reference_that_share_an_id_are_one_example(live, reference, tmp_path):
    stacked = write_csv(tmp_path / "stacked.csv", one_model_a_row(rows_of(BEFORE)))
    (plain,), (found,) = (estimated(live, "--reference", path) for path in (reference, stacked))
    assert errors(found) == pytest.approx(errors(plain))


@pytest.mark.parametrize("kind", ["classes", "answers"])
def test_models_that_never_meet_in_the_reference_are_warned_of(kind, tmp_path):
    before, now = (simulate([0.2, 0.2], 2000, seed=seed, shared=0.9) for seed in (0, 1))
    live = write_csv(tmp_path / "live.csv", without_truth(rows_of(now)))
    apart = write_csv(tmp_path / "apart.csv", one_model_a_row(rows_of(before)))
    (record,) = estimated(live, "--reference", apart, "--ignore", "id", "--kind", kind)
    assert "incomplete_reference" in [warning["code"] for warning in record["warnings"]]
    if kind == "classes":
        assert errors(record) == pytest.approx(now.true_errors(), abs=0.04)


def test_a_class_that_only_the_reference_shows_is_a_class(tmp_path):
    def worded(name, sample):
        return write_csv(tmp_path / name, [{n: WORDS[v] for n, v in r.items()} for r in sample])

    rows = rows_of(simulate([0.1], 3000, classes=3))
    outputs = worded("live.csv", without_truth(row for row in rows if row["c00"] < 2))
    (record,) = estimated(outputs, "--reference", worded("before.csv", rows))
    assert record["prevalence"].keys() == set(WORDS.values())
    assert errors(record)["c00"] == pytest.approx(0.1, abs=0.02)


FAULTS = {
    "has no true labels": without_truth,
    "has 99 examples with an output and a true label": lambda rows: rows[:99],
    'has no example of the class "1"': lambda rows: [r for r in rows if r["truth"] == 0],
    "only of mail": lambda rows: [row | {"domain": "mail"} for row in rows],
    "line 3: 'oops'": lambda rows: [rows[0], rows[1] | {"c00": "oops"}, *rows],
    "line 2: the true label": lambda rows: [rows[0] | {"truth": 0.4}, *rows],
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_reference_is_refused_before_anything_runs(message, live, tmp_path):
    write_csv(tmp_path / "bad.csv", FAULTS[message](rows_of(BEFORE)))
    (config := tmp_path / "config.yaml").write_text("domains: {live: {reference: bad.csv}}")
    for command in ("estimate", live), ("run", "--input", live), ("check",):
        ran = streamacc(*command, "-c", config)
        assert ran.code == 2
        assert "bad.csv" in ran.err
        assert message in ran.err


def test_a_reference_of_other_classifiers_names_both_sides(live, tmp_path):
    rows = [{"old": row["c00"], "truth": row["truth"]} for row in rows_of(BEFORE)]
    (record,) = estimated(live, "--reference", write_csv(tmp_path / "old.csv", rows))
    assert "outputs of old, but too few or none of c00, c01" in record["reason"]


def test_a_domain_that_a_shared_reference_lacks_does_not_stop_the_others(live, tmp_path):
    other = write_csv(tmp_path / "other.csv", without_truth(rows_of(LIVE)))
    shared = write_csv(tmp_path / "all.csv", [row | {"domain": "live"} for row in rows_of(BEFORE)])
    ran = streamacc("estimate", live, other, "--reference", shared, "--json")
    assert [record["status"] for record in ran.records] == ["ok", "unidentifiable"]
    assert 'has no example of "other"' in ran.err


def test_the_library_gives_the_commands_figures(live, reference):
    outputs, before = pd.read_csv(live), pd.read_csv(reference)
    expected = errors(*estimated(live, "--reference", reference))
    first, second = library.Counts(outputs[:1000], reference=before), library.Counts(outputs[1000:])
    for found in (
        library.estimate(outputs, reference=before),
        library.estimate(pd.DataFrame(rows_of(LIVE)), "calibrated", reference=rows_of(BEFORE)),
        library.estimate(outputs, reference=reference),
        library.label(outputs, reference=before.to_dict("list")).estimate,
        library.estimate_domains({"a": outputs, "b": outputs}, reference=before)["b"],
        library.estimate_domains({"a": outputs, "b": outputs}, reference={"a": before})["a"],
        library.Counts(outputs).estimate(reference=before),
        pickle.loads(pickle.dumps(second + first)).estimate(),
    ):
        assert (found.method, found.errors) == ("calibrated", expected)
    assert library.estimate(outputs, "auto", reference=before).method == "auto"


def test_the_library_refuses_what_is_no_reference():
    outputs = pd.DataFrame(without_truth(rows_of(LIVE)))
    with pytest.raises(library.InputError, match="the reference has no true labels"):
        library.estimate(outputs, reference=outputs)
    with pytest.raises(library.InputError, match="the reference has 50 examples"):
        library.Counts(outputs).estimate(reference=rows_of(BEFORE)[:50])
    one, other = (library.Counts(outputs, reference=rows_of(s)) for s in (BEFORE, LIVE))
    with pytest.raises(library.InputError, match="different references"):
        _ = one + other


def test_pickled_counts_keep_their_reference_in_later_releases():
    """The sample is frozen: never write it again."""
    counts = pickle.loads(Path(__file__).with_name("counts-1.pickle").read_bytes())
    estimate = counts.estimate()
    assert (counts.examples, estimate.basis) == (150, ("reference",))
    assert estimate.errors == pytest.approx({"c00": 0.133}, abs=0.005)


def test_a_reference_of_records_may_keep_its_own_name_for_the_truth(tmp_path, reference):
    records = ({"outputs": without_truth([r])[0], "truth": r["truth"]} for r in rows_of(BEFORE))
    (written := tmp_path / "before.jsonl").write_text("\n".join(map(json.dumps, records)))
    rows = [without_truth([row])[0] | {"actual": row["truth"]} for row in rows_of(LIVE)]
    live = write_csv(tmp_path / "live.csv", rows), "--truth", "actual", "--reference"
    assert errors(estimated(*live, written)[0]) == errors(estimated(*live, reference)[0])


def test_a_truth_that_no_classifier_gives_is_a_class_only_if_it_is_listed(tmp_path):
    rows = rows_of(simulate([0.1, 0.2], 600, classes=3))
    marked = [row | {"truth": -1} if at % 4 == 0 else row for at, row in enumerate(rows)]
    outputs, way_out = without_truth(rows), "-1.* is not one of the classes.*`abstain`.*`classes`"
    with pytest.raises(library.InputError, match=way_out):
        library.estimate(outputs, reference=marked)
    with pytest.raises(library.InputError, match=way_out):
        library.estimate(outputs, classes=[0, 1, 2], gold={"id": [0], "label": [-1]})
    ran = streamacc("estimate", write_csv(tmp_path / "d.csv", marked), "--truth", "truth")
    assert (ran.code, "`abstain`" in ran.err) == (2, True)
    for settings, error in ({"abstain": [-1]}, 0.1), ({"classes": [-1, 0, 1, 2]}, 0.325):
        found = library.estimate(outputs, reference=marked, **settings)
        assert found.errors["c00"] == pytest.approx(error, abs=0.03)
    rare = library.estimate(outputs, reference=marked[:4] + rows[4:])
    assert rare.errors["c00"] == pytest.approx(0.1, abs=0.03)


def test_weights_undo_the_balancing_of_a_reference(tmp_path):
    live = rows_of(simulate([0.1, 0.2], 4000, prevalence=0.05, seed=1))
    balanced = rows_of(simulate([0.1, 0.2], 2000, prevalence=0.5))
    outputs = without_truth(live)
    assert "`weight`" in library.estimate(outputs, reference=balanced).warnings[0].message
    weighted = [row | {"Weight": 1 if row["truth"] else 19} for row in balanced]
    flagged = [row["truth"] for row in live if row["c00"]]
    long = [row | {"weight": weighted[row["id"]]["Weight"]} for row in long_rows(balanced)]
    commas = [row | {"weight": "0,5" if row["truth"] else "9,5"} for row in balanced]
    files = write_csv(tmp_path / "long.csv", long), write_csv(tmp_path / "commas.csv", commas)
    for reference in weighted, *files:
        counts = library.Counts(outputs, reference=reference)
        found = pickle.loads(pickle.dumps(counts)).estimate()
        assert (found.warnings, found.prevalence["1"]) == ((), pytest.approx(0.05, abs=0.015))
        precision = found.classifiers["c00"].precision["1"]
        assert precision == pytest.approx(sum(flagged) / len(flagged), abs=0.05)
    with pytest.raises(library.InputError, match='the weight "-1" is not a number from 0 up'):
        library.estimate(outputs, reference=[weighted[0] | {"Weight": -1}, *weighted])


@pytest.mark.parametrize("kind", ["classes", "answers", "values"])
def test_a_weight_counts_as_so_many_rows_in_every_kind_and_segment(kind):
    rows = (
        rows_of(simulate([0.1, 0.3], 900)) if kind == "classes" else as_rows(SIMULATIONS[kind](900))
    )
    rows = [row | {"site": at % 2} for at, row in enumerate(rows)]
    name = next(iter(without_truth(rows)[0]))
    weights = [
        0 if at < 20 else 4 if row[name] > row["truth"] else 1 for at, row in enumerate(rows)
    ]
    repeated = [row for row, weight in zip(rows, weights, strict=True) for _ in range(weight)]
    weighted = [row | {"weight": weight / 7} for row, weight in zip(rows, weights, strict=True)]
    one, other = (
        library.estimate(without_truth(repeated), kind=kind, segments=["site"], reference=reference)
        for reference in (repeated, weighted)
    )
    field = "rmse" if kind == "values" else "error"
    for expected, found in zip((one, *one.segments), (other, *other.segments), strict=True):
        assert figures(found, field) == pytest.approx(figures(expected, field), rel=0.05)


def test_segments_of_a_reference_match_whatever_their_case_or_are_warned_of():
    def sited(first, second, seed):
        parts = (rows_of(simulate([error], 500, seed=seed)) for error in (0.05, 0.4))
        return [
            r | {"site": s} for s, part in zip((first, second), parts, strict=True) for r in part
        ]

    outputs = without_truth(sited("DE", "BR", 1))
    same, lower, other = (
        library.estimate(outputs, segments=["site"], reference=sited(*names, 0))
        for names in (("DE", "BR"), ("de", "br"), ("Germany", "Brazil"))
    )
    assert (lower.segments, lower.warnings) == (same.segments, ())
    (warning,) = other.warnings
    assert (warning.code, "under site" in warning.message) == ("incomplete_reference", True)

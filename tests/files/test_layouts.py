"""Ordinary ways of saving outputs give the figures of the plain one, or name the way out."""

import json
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import streamacc as library
from streamacc._summaries.cells import labels_of
from tests.support.commands import streamacc
from tests.support.simulate import simulate

SAMPLE = simulate([0.05, 0.1, 0.2, 0.15], 200)
WIDE = pd.DataFrame(labels_of(SAMPLE.cells), columns=list("abcd")).rename_axis("id").reset_index()
TRUTH = pd.DataFrame({"id": WIDE["id"], "truth": SAMPLE.truth})
TRUE_ERRORS = {name: (WIDE[name] != SAMPLE.truth).mean() for name in "abcd"}
ERRORS = library.estimate(WIDE).errors


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="spam.csv", **options):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".parquet":
        parquet.write_table(pa.table(content), path)
    elif path.suffix == ".csv":
        content.to_csv(path, index=False, **options)
    else:
        content.to_json(path, orient="records", lines=path.suffix == ".jsonl", **options)
    return name


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def estimated(*arguments):
    """The one domain's name, examples and errors."""
    (record,) = streamacc("estimate", *arguments, "--json").records
    errors = {name: c["error"] for name, c in record["classifiers"].items() if "error" in c}
    return record["domain"], record["window"]["examples"], pytest.approx(errors)


def refusal(*arguments):
    ran = streamacc("estimate", *arguments)
    assert ran.code == 2
    return ran.err


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.csv", {}), ("a.csv", {"float_format": "%.18e"}), ("a.jsonl", {}), ("a.parquet", {})],
)
def test_ids_that_were_saved_as_floats_meet_the_whole_numbers(name, options):
    saved(WIDE[["id", "a"]].astype({"id": float}), f"spam/{name}", **options)
    for other in "bcd":
        saved(WIDE[["id", other]], f"spam/{other}.csv")
    assert estimated("spam") == ("spam", 200, ERRORS)


def test_float_ids_meet_in_sheets_and_in_the_library():
    floats, gold = WIDE.astype({"id": float}), TRUTH.astype({"id": float})
    assert estimated(saved(WIDE), "--gold", saved(gold, "gold.csv"))[2] == TRUE_ERRORS
    assert estimated(saved(floats), "--gold", saved(TRUTH, "gold.csv"))[2] == TRUE_ERRORS
    found = library.estimate(floats.astype({"id": str}), gold=TRUTH)
    assert found.errors == pytest.approx(TRUE_ERRORS)


@pytest.mark.parametrize("mapped", [False, True])
def test_float_ids_meet_in_a_stream(mapped):
    forms = {"a": float, "b": lambda n: f"{n}.0", "c": str, "d": int}
    records = [
        {"domain": "spam", "id": form(n), "classifier": name, "output": int(WIDE[name][n])}
        for n in range(200)
        for name, form in forms.items()
    ]
    config = {"inputs": {"*": {key: f"value.{key}" for key in records[0]}}} if mapped else {}
    flags = "--input", saved(lines(records), "log.jsonl"), "-c", saved(json.dumps(config), "c.yaml")
    record = streamacc("run", *flags).records[-1]
    assert record["window"]["examples"] == 200
    assert [each["coverage"] for each in record["classifiers"].values()] == [1] * 4


def test_ids_that_only_look_like_floats_stay_apart():
    ids = ["1.1", "1.10", "01.0", "1", "1e1", "10", "1.5e+00"]
    assert library.Counts({"id": ids, "a": [1] * 7}).examples == 7


@pytest.mark.parametrize("gold", [None, TRUTH[:60]], ids=["agreement", "others' labels"])
@pytest.mark.parametrize("kind", ["classes", "answers", "values"])
def test_a_classifier_that_meets_no_other_gets_no_figure(kind, gold):
    long = WIDE.melt("id", var_name="classifier", value_name="output")
    long.loc[long["classifier"] == "d", "id"] += 1000
    found = library.estimate(long, kind=kind, gold=gold)
    figures = {n for n, c in found.classifiers.items() if c.stderr is not None}
    assert figures == set("abc")
    assert ("no_shared_examples", ("d",)) in [(w.code, w.classifiers) for w in found.warnings]


TENTHS = np.arange(220) % 11 / 10
DECIMALS = [Decimal(f"{score:.6f}") for score in TENTHS]
STORED = {
    "float32": pa.array(TENTHS.astype("f4")),
    "float16": pa.array(TENTHS.astype("f2")),
    "once a float32": pa.array(TENTHS.astype("f4").astype("f8")),
    "decimal": pa.array(DECIMALS, pa.decimal128(10, 6)),
    "pairs": pa.array([[1 - s, s] for s in TENTHS], pa.list_(pa.float32())),
    "the other class": pa.array([{"0": round(1 - s, 1)} for s in TENTHS]),
}


@pytest.mark.parametrize("threshold", [0.1, 0.7, 0.9])
@pytest.mark.parametrize("scores", STORED.values(), ids=STORED)
def test_a_score_counts_the_same_however_it_was_stored(scores, threshold):
    def counts(column):
        return library.Counts({"m": column}, threshold=threshold).__getstate__()

    forms = scores, scores.to_pandas(), list(scores.to_numpy(zero_copy_only=False))
    assert {*map(counts, forms)} == {counts(TENTHS)}
    ran = streamacc(
        "estimate", saved({"m": scores}, "m.parquet"), "--threshold", threshold, "--json"
    )
    assert ran.records[0]["classifiers"]["m"]["positive_rate"] == np.mean(threshold <= TENTHS)


def test_a_float32_is_the_same_answer_as_its_decimal():
    answers = {"a": TENTHS + 1234, "b": (TENTHS + 1234).astype("f4"), "c": np.arange(220)}
    assert library.estimate(answers, kind="answers").pairs[0].agreement == 1


@pytest.mark.parametrize("name", ["truth", "Ground truth", "y_true", "gold", "label"])
def test_true_labels_are_no_classifier(name):
    wide = WIDE.assign(**{name: SAMPLE.truth})
    long = wide.melt("id", var_name="classifier", value_name="output")
    records = lines({"outputs": row} for row in wide.drop(columns="id").to_dict("records"))
    for content, file in (wide, "spam.csv"), (long, "spam.csv"), (records, "spam.jsonl"):
        assert estimated(saved(content, file)) == ("spam", 200, ERRORS)
    assert library.estimate(wide).errors == ERRORS


def test_a_reference_shows_that_label_is_a_classifier():
    outputs = WIDE.rename(columns={"a": "label"})
    found = library.estimate(outputs, reference=outputs.merge(TRUTH))
    assert found.errors["label"] == pytest.approx(TRUE_ERRORS["a"], abs=0.02)


@pytest.mark.parametrize("kind", ["classes", "values"])
def test_a_row_of_totals_is_no_example(kind):
    table = WIDE.assign(d=WIDE["a"].to_numpy()[::-1])
    total = pd.concat([table, table.sum().to_frame().T.assign(id="Total")])
    assert "line 202: this row is a total" in refusal(saved(total), "--kind", kind)


def test_scores_that_sum_to_one_only_at_first_are_two_classifiers():
    scores = WIDE.assign(**{n: (0.1 + 0.8 * WIDE[n]).where(WIDE["id"] >= 70, 0.5) for n in "ab"})
    assert list(library.estimate(scores).errors) == list("abcd")


def test_each_models_file_may_call_its_outputs_labels():
    for name in "abcd":
        saved(WIDE[["id", name]].set_axis(["id", "label"], axis=1), f"spam/{name}.csv")
    assert estimated("spam") == ("spam", 200, ERRORS)


@pytest.mark.parametrize("column", ["Truth", "fraud"])
def test_labels_may_be_in_a_file_of_their_own(column):
    labels = saved(TRUTH.set_axis(["id", column], axis=1)[::-1], "targets.csv")
    flags = ("--truth", column) * (column == "fraud")
    assert estimated(saved(WIDE), "--gold", labels, *flags) == ("spam", 200, TRUE_ERRORS)
    models = [saved(WIDE[["id", name]], f"spam/{name}.csv") for name in "abcd"]
    for files in ["spam.csv"], models:
        rows = streamacc("estimate", labels, *files, *flags, "--csv").rows
        assert {r["classifier"]: float(r["true_error"]) for r in rows} == pytest.approx(TRUE_ERRORS)
    assert "seems to hold true labels" in refusal(
        saved(TRUTH.set_axis(["id", "gold_label"], axis=1), "g.csv")
    )
    assert "needs an id column" in refusal(saved(WIDE.drop(columns="id")), labels, *flags)


def delta_table(*commits):
    saved(WIDE[:150].assign(a=0), "spam/day=a b/part-0.parquet")
    saved(WIDE, "spam/day=a b/part-1.parquet")
    for version, actions in commits:
        saved(lines(actions), f"spam/_delta_log/{version:020}.json")
    return "spam"


OLD, NEW = ({"path": f"day=a%20b/part-{number}.parquet"} for number in range(2))
WRITTEN, OVERWRITTEN = (0, [{"add": OLD}]), (1, [{"add": NEW}, {"remove": OLD}])


def test_a_delta_table_is_its_current_files():
    delta_table(WRITTEN, OVERWRITTEN)
    saved(WIDE, "spam/_temporary/0/part-2.parquet")
    saved(WIDE, "spam/part-3.parquet")  # of a write that was never committed
    assert estimated("spam") == ("spam", 200, ERRORS)
    assert estimated(".")[1] == estimated("spam/day=a b")[1] == 200


@pytest.mark.parametrize(
    "commits",
    [
        [OVERWRITTEN],
        [(0, [{"add": NEW | {"deletionVector": {"cardinality": 3}}}])],
        [(0, [{"add": NEW}, {"add": {"path": "gone.parquet"}}])],
        [(0, [{"add": NEW}, {"metaData": {"configuration": {"delta.columnMapping.mode": "id"}}}])],
    ],
)
def test_a_delta_table_whose_rows_cannot_be_told_is_refused(commits):
    assert "export its current rows" in refusal(delta_table(*commits))


@pytest.mark.parametrize(
    ("log", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_tables_with_a_log_are_refused(log, kind):
    saved(WIDE, "spam/data/0.parquet"), saved("{}", f"spam/{log}")
    assert kind in refusal("spam")
    assert kind in refusal("spam/data")


@pytest.mark.parametrize(
    "name",
    [
        "part-0000{n}-{id}-c000.zstd",
        "{id}",
        "scores_{id.hex}",
        "20260105_101500_0004{n}_{letters}_{id}",
        "domain=__HIVE_DEFAULT_PARTITION__/part-{id}.c000",
        "day=NULL/{id}/data_0",
    ],
)
def test_parts_are_one_table_however_their_writer_names_them(name):
    for n in range(10):
        names = {
            "n": n,
            "id": uuid.uuid5(uuid.NAMESPACE_OID, str(n)),
            "letters": "qrstuvwxyz"[n] * 5,
        }
        saved(WIDE[n::10], f"spam/{name.format(**names)}.parquet")
    assert estimated("spam") == ("spam", 200, ERRORS)


def test_a_null_partition_is_the_segment_with_no_value():
    saved(WIDE[:120], "spam/land=de/0.csv")
    saved(WIDE[120:], "spam/land=__HIVE_DEFAULT_PARTITION__/0.csv")
    (record,) = streamacc("estimate", "spam", "--by", "land", "--json").records
    assert {s["value"]: s["examples"] for s in record["segments"]} == {"de": 120, None: 80}


@pytest.mark.parametrize(
    ("columns", "prefix"),
    [(["proba_0", "proba_1", "proba_2"], "proba_"), (["ant", "bee", "cow"], "")],
)
def test_a_column_for_each_class_is_one_classifier(columns, prefix):
    random = np.random.default_rng(0)
    chances, truth = random.dirichlet([1, 1, 1], 200).round(4), random.integers(3, size=200)
    frame, classes = (
        pd.DataFrame(chances, columns=columns),
        [c.removeprefix(prefix) for c in columns],
    )
    gold = pd.DataFrame({"id": range(200), "label": np.take(classes, truth)})
    expected = {prefix[:-1] or "model": (chances.argmax(axis=1) != truth).mean()}
    assert f'pass --scores "{prefix}"' in refusal(saved(frame))
    assert estimated("spam.csv", "--scores", prefix, "--gold", saved(gold, "g.csv"))[2] == expected
    with pytest.raises(library.InputError, match=f'scores="{prefix}"'):
        library.estimate(frame)
    assert library.estimate(frame, scores=prefix, gold=gold).errors == pytest.approx(expected)


@pytest.mark.parametrize("written", [list, np.array])
def test_a_cell_may_hold_a_list_of_scores(written):
    lists = WIDE.assign(a=[written([1.0 - output, 0.0 + output]) for output in WIDE["a"]])
    assert estimated(saved(lists)) == ("spam", 200, ERRORS)


def test_a_list_of_whole_numbers_may_be_a_class():
    named = WIDE.drop(columns="id").replace({0: "[0, 10]", 1: "[11, 20]"})
    assert estimated(saved(named)) == ("spam", 200, ERRORS)


@pytest.mark.parametrize("indent", [0, 2])
def test_a_json_array_is_a_table(indent):
    config = saved("limits: {record_bytes: 1000}", "c.yaml")
    assert estimated(saved(WIDE, "spam.json", indent=indent), "-c", config) == ("spam", 200, ERRORS)
    bad = WIDE.assign(a=[0.5, 0.5, "?", 1] * 50)
    assert "spam.json, item 3: " in refusal(saved(bad, "spam.json", indent=indent))


def mapping(**entry):
    return "-c", saved(json.dumps({"inputs": {"classifier-outputs": entry}}), "c.yaml")


def test_nested_values_need_a_mapping_and_one_that_finds_nothing_is_named():
    tasks = [
        {"id": row["id"], "annotations": [{"by": name, "choices": [row[name]]} for name in "abcd"]}
        for row in WIDE.to_dict("records")
    ]
    file = saved(json.dumps(tasks), "tasks.json")
    entry = {"rows": "value.annotations", "domain": "'spam'", "id": "value.id"}
    entry |= {"classifier": "row.by", "output": "row.choices"}
    assert estimated(file, *mapping(**entry)) == ("spam", 200, ERRORS)
    for flags, named in [
        ((), "map them under `inputs`"),
        (entry | {"output": "row.choice"}, "inputs.classifier-outputs.output finds nothing"),
        (entry | {"id": "value.task"}, "inputs.classifier-outputs.id finds nothing"),
        (entry | {"filter": "value.done"}, "`filter`"),
    ]:
        said = refusal(file, *(flags and mapping(**flags)))
        assert named in said
        assert "--ignore" not in said


def lm_eval_runs(filters, task="sums"):
    for second, name in enumerate("abcd"):
        rows = [
            {"doc_id": n, "doc": {"q": "?"}, "filter": each, "filtered_resps": [answer]}
            for each in filters
            for n, output in enumerate(WIDE[name])
            for answer in [str(output) if each == "loose" else "[invalid]"]
        ]
        time = f"2026-01-05T10-00-0{second}.123456"
        saved(lines(rows), f"runs/{name}/samples_{task}_{time}.jsonl")
        saved(json.dumps({"results": {}}, indent=2), f"runs/{name}/results_{time}.json")
    return "runs", "--kind", "answers"


def test_the_samples_of_lm_eval_are_a_file_for_each_model():
    expected = library.estimate(WIDE, kind="answers").errors
    flags = "--column", "id=doc_id", "--column", "output=filtered_resps"
    assert estimated(*lm_eval_runs(["loose"]), *flags) == ("runs", 200, expected)
    runs = lm_eval_runs(["strict"] * 6 + ["loose"])
    assert "`filter`" in refusal(*runs, *flags)
    entry = {"filter": "value.filter == 'loose'", "domain": "'sums'", "id": "value.doc_id"}
    entry |= {"classifier": "topic", "output": "value.filtered_resps[0]"}
    assert estimated(*runs, *mapping(**entry)) == ("sums", 200, expected)
    assert "one file for each" in refusal(*lm_eval_runs(["loose"], "other"), *mapping(**entry))


def test_a_refusal_of_a_reference_names_its_line_and_the_way_out():
    live = WIDE[["id", "a"]].assign(a=0.1 + 0.8 * WIDE["a"])
    reference = live.merge(TRUTH)
    total = pd.concat([reference, reference.sum().to_frame().T.assign(id="Total")])
    said = refusal(saved(live), "--reference", saved(total, "ref.csv"))
    assert "ref.csv, line 202" in said
    assert "a total" in said
    noted = pd.concat([reference, pd.DataFrame([{"id": "Note", "a": "checked by Ann"}])])
    assert "a note" in refusal("spam.csv", "--reference", saved(noted, "ref.csv"))
    named = reference.assign(truth=np.take(["ham", "spam"], SAMPLE.truth))
    said = refusal("spam.csv", "--reference", saved(named, "ref.csv"))
    assert all(part in said for part in ("ref.csv, line 2", "`classes`", "`positive`"))


@pytest.mark.parametrize(
    "written",
    [
        str,
        lambda output: str([output]),
        lambda output: str(output | {"score": np.float32(output["score"])}),
        lambda output: json.dumps(output | {"label": output["label"] == "yes", "why": None}),
    ],
)
def test_a_cell_may_hold_a_label_with_its_score(written, tmp_path):
    scored = [{"label": ["no", "yes"][label], "score": 0.875} for label in WIDE["a"]]
    scored[:70] = [None] * 70
    cells = [output and written(output) for output in scored]
    WIDE.assign(a=cells).to_csv(path := tmp_path / "f.csv", index=False)
    (record,) = streamacc("estimate", path, "--json").records
    found = {name: figures["error"] for name, figures in record["classifiers"].items()}
    assert found == pytest.approx(library.estimate(WIDE.assign(a=scored)).errors)

"""The same examples count the same in every format and layout."""

import csv
import gzip
import io
import json
import subprocess
import sys
import tempfile
from datetime import UTC, datetime

import pandas as pd
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._files import csv_rows
from streamacc._files.examples import read_batches, read_cells
from streamacc._files.rows import ReadOptions
from streamacc._summaries.cells import labels_of
from tests.support.commands import streamacc
from tests.support.simulate import simulate

SAMPLE = simulate([0.05, 0.1, 0.2], 300)
WIDE = pd.DataFrame(labels_of(SAMPLE.cells), columns=["a", "b", "c"]).rename_axis("id")
WIDE = WIDE.reset_index()
LONG = WIDE.melt("id", var_name="classifier", value_name="output")
NESTED = {"domain": "'spam'", "id": "value.pair", "classifier": "value.by.model"}
NESTED |= {"output": "value.by.decision"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "spam").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def estimated(*arguments):
    records = streamacc("estimate", *arguments, "--json").records
    return {r["domain"]: (r["window"]["examples"], r["classifiers"]) for r in records}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    WIDE.to_csv(path := tmp_path_factory.mktemp("clean") / "spam.csv", index=False)
    found = estimated(path)
    assert found["spam"][0] == 300
    return found


def written(name, text, encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as out:  # noqa: PTH123
        out.write(text)
    return [name]


def as_csv(frame, name="spam.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return [name]


def as_parquet(frame, name="spam.parquet", **options):
    frame.to_parquet(name, **options)
    return [name]


def as_lines(frame, name="spam.jsonl"):
    return written(name, frame.to_json(orient="records", lines=True))


def mapped(write):
    rows = [{"pair": i, "by": {"model": c, "decision": o}} for i, c, o in LONG.to_numpy().tolist()]
    config = {"kafka": {"input_topics": ["judgments"]}, "inputs": {"judgments": NESTED}}
    return [*write(pd.DataFrame(rows)), "-c", *written("config.yaml", yaml.dump(config))]


def with_a_mapping_that_does_not_apply(write):
    return [*mapped(as_lines)[1:], *write(WIDE)]


def in_parts():
    for number in range(3):
        as_parquet(WIDE[number::3], f"spam/part-0000{number}-9f3a{number}c.snappy.parquet")
    written("spam/_SUCCESS", "")
    written("spam/.part-00000.csv", "not,data\n")
    return ["spam"]


def by_model(frame_of, write=as_csv, suffix="csv", **options):
    return [write(frame_of(name), f"spam/{name}.{suffix}", **options)[0] for name in "abc"]


def shuffled(frame, name):
    return frame.sample(frac=1, random_state=ord(name))


def turk(title):
    rows = "".join(f'"{i}","{title}","{c}","{o}"\n' for i, c, o in LONG.to_numpy())
    return written("spam.csv", '"id","Title","classifier","output","Approve","Reject"\n' + rows)


def with_header(header, frame=WIDE, **options):
    return written("spam.csv", header + frame.to_csv(header=False, **{"index": False} | options))


RENAMED = {"id": "task", "classifier": "worker", "output": "label"}
FLAGS = [f"--column={role}={name}" for role, name in RENAMED.items()]
SAME = {
    "parquet": lambda: as_parquet(WIDE),
    "parquet with an index": lambda: as_parquet(shuffled(WIDE.drop(columns="id"), "a")),
    "parquet of other types": lambda: as_parquet(
        WIDE.astype({"id": float, "a": bool, "b": "category", "c": "float32"})
    ),
    "parquet, long": lambda: as_parquet(LONG, row_group_size=100),
    "parquet by another name": lambda: as_parquet(WIDE, "spam.bin"),
    "flat JSON Lines": lambda: as_lines(WIDE),
    "other names": lambda: [*as_csv(LONG.rename(columns=RENAMED).assign(id=7)), *FLAGS],
    "other names in JSON": lambda: [*as_lines(LONG.rename(columns=RENAMED)), *FLAGS],
    "other names in parquet": lambda: [*as_parquet(LONG.rename(columns=RENAMED)), *FLAGS],
    "utf-16": lambda: [*as_csv(WIDE, encoding="utf-16", sep="\t"), "--encoding", "utf-16"],
    "cp1252": lambda: [
        *as_csv(WIDE.assign(né="é"), encoding="cp1252"),
        *("--encoding", "cp1252", "--ignore", "né"),
    ],
    "a mapping": lambda: mapped(as_lines),
    "a mapping of parquet": lambda: mapped(as_parquet),
    "flat rows beside a mapping": lambda: with_a_mapping_that_does_not_apply(as_lines),
    "a folder of parts": in_parts,
    "a file for each model": lambda: by_model(lambda name: shuffled(WIDE[["id", name]], name)),
    "the same, named by their files": lambda: by_model(
        lambda name: shuffled(WIDE[["id", name]].set_axis(["id", "guess"], axis=1), name),
        as_lines,
        "jsonl",
    ),
    "the same, by row": lambda: by_model(lambda name: WIDE[[name]]),
    "the same, by index": lambda: by_model(lambda name: shuffled(WIDE[[name]], name), index=True),
    "short rows": lambda: turk("tags, labels"),
    "short rows that hold semicolons": lambda: turk("Batch:7;"),
    "short rows, wide": lambda: with_header("id,a,b,c,Approve\n"),
    "R's row names": lambda: with_header(
        "a\tb\tc\n", WIDE.drop(columns="id"), index=True, sep="\t"
    ),
    "a delimiter after each row": lambda: with_header("id,a,b,c\n", lineterminator=",\n"),
    "an index saved twice": lambda: with_header(",Unnamed: 0,a,b,c\n", index=True),
    "a code fence": lambda: written("spam.csv", f"```csv\n{WIDE.to_csv(index=False)}```\n"),
}


@pytest.mark.parametrize("arguments", SAME.values(), ids=SAME)
def test_it_gives_the_estimates_of_the_clean_file(clean, arguments):
    assert estimated(*arguments()) == clean


def test_a_folders_files_are_domains_unless_they_are_numbered_parts(clean, folder):
    for part in "fraud/day=1", "fraud/day=2", "other/domain=churn":
        (folder / "logs" / part).mkdir(parents=True)
    as_csv(WIDE[:150], "logs/fraud/day=1/0.csv"), as_csv(WIDE[150:], "logs/fraud/day=2/0.csv")
    as_csv(WIDE, "logs/other/domain=churn/0.csv.gz")
    as_csv(WIDE, "spam/mail.csv"), as_lines(WIDE, "spam/chat.jsonl")
    expected = dict.fromkeys(["chat", "churn", "fraud", "mail"], clean["spam"])
    assert estimated("logs", "spam") == expected


def test_one_models_files_of_different_examples_are_not_joined():
    files = [as_csv(WIDE[["id", "a"]][day::3], f"spam/day{day}.csv")[0] for day in range(3)]
    assert [list(found[1]) for found in estimated(*files).values()] == [["a"]] * 3


REFUSED = {
    "are joined row by row, but spam/a.csv has 203": lambda: by_model(
        lambda name: WIDE[[name]][ord(name) :]
    ),
    "name its id, classifier and output with --column": lambda: as_csv(
        LONG.rename(columns=RENAMED)
    ),
    'the id "task" is not one of the columns: id, a': lambda: [*as_csv(WIDE), FLAGS[0]],
    "name it with --column output=NAME": lambda: [*as_csv(WIDE), "--column", "classifier=a"],
    "is not ROLE=NAME": lambda: [*as_csv(WIDE), "--column", "label=a"],
    "is not an encoding": lambda: [*as_csv(WIDE), "--encoding", "base64"],
    "name its --encoding": lambda: as_csv(WIDE, encoding="utf-16"),
    "spam.parquet, row 3: 7": lambda: as_parquet(WIDE.assign(a=[0.5, 0.5, 7] * 100)),
    "cannot read spam.parquet as Parquet": lambda: written("spam.parquet", "a,b\n1,0\n"),
    "holds no file whose name ends in": lambda: ["spam"],
    "is in use by this command": lambda: ["spam", "--labels-out", *as_csv(WIDE, "spam/a.csv")],
    "given twice": lambda: ["spam", *as_csv(WIDE, "spam/a.csv")],
    "line 2: a quoted cell does not end": lambda: written(
        "spam.csv", 'a,b,note\n1,0,"open\n1,1,"shut"\n'
    ),
}


@pytest.mark.parametrize(("message", "arguments"), REFUSED.items(), ids=list(REFUSED))
def test_it_is_refused_with_the_cause(message, arguments):
    ran = streamacc("estimate", *arguments())
    assert ran.code == 2
    assert message in ran.err


def test_rows_of_silence_count_where_silence_has_a_meaning():
    rules = WIDE.drop(columns="id")
    config = written("config.yaml", "defaults: {missing: {a: 0, b: 0, c: 0}}")
    silent = estimated(*as_csv(rules.replace(0, None)), "-c", *config)
    assert silent == estimated(*as_csv(rules))
    assert silent == estimated(*as_lines(rules.replace(0, None)), "-c", *config)


@pytest.mark.parametrize(
    ("write", "time"),
    [
        (as_csv, "2026-01-05T11:00:00+01:00"),
        (as_csv, "2026-01-05 10:00"),
        (as_lines, 1_767_607_200_000),
        (as_parquet, datetime(2026, 1, 5, 10)),  # noqa: DTZ001 - a time with no zone is in UTC
        (as_parquet, datetime(2026, 1, 5, 10, tzinfo=UTC)),
    ],
)
def test_times_and_segments_are_read_beside_the_outputs(folder, write, time):
    (name,) = write(WIDE.assign(timestamp=time, tier=[1, None, 2] * 100).astype({"tier": "Int8"}))
    config = parse_config({"defaults": {"segments": ["tier"]}})
    ((batch,),) = read_batches(folder / name, config, ReadOptions(times=True))
    assert (list(batch.outputs), set(batch.times)) == (["a", "b", "c"], {1_767_607_200})
    assert list(batch.segments["tier"][:3]) == ["1", None, "2"]


def test_a_sheet_may_be_of_any_format_and_encoding():
    (file,) = as_csv(WIDE)
    sheet = pd.DataFrame(streamacc("audit", file, "--budget", 50).rows)
    sheet["label"] = SAMPLE.truth[sheet["id"].astype(int)]
    expected = estimated(file, "--gold", *as_csv(sheet, "sheet.csv"))
    assert all("audited" in figures for figures in expected["spam"][1].values())
    assert estimated(file, "--gold", *as_parquet(sheet, "sheet.parquet")) == expected
    assert estimated(file, "--gold", *as_lines(sheet, "sheet.jsonl")) == expected
    files = *as_csv(WIDE, encoding="utf-16"), "--gold", *as_csv(sheet, "s.csv", encoding="utf-16")
    assert estimated(*files, "--encoding", "utf-16") == expected


def test_a_pipe_needs_no_temporary_file(clean, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(WIDE.to_parquet())))
    assert estimated("-") == {"stdin": clean["spam"]}


def test_arrow_is_imported_only_to_read_a_table(folder):
    (folder / "in.jsonl.gz").write_bytes(gzip.compress(json.dumps({"outputs": {"a": 1}}).encode()))
    script = (
        "import sys; from streamacc._cli import run, main; main.main(['estimate', 'in.jsonl.gz']);"
        "sys.exit('pyarrow' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ran.returncode, ran.stderr) == (0, b"")


CELLS = st.text('ab ,;"\n', max_size=6).map(lambda text: f"x{text}y")


@settings(
    max_examples=40, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=8), st.integers(1, 30)
)
def test_cells_and_lines_are_those_of_pythons_reader_wherever_a_chunk_ends(
    folder, monkeypatch, rows, size
):
    monkeypatch.setattr(csv_rows, "_CHARACTERS", size)
    filler = [["p" * 700, "q", "r"]] * 100  # past the lines that the header is found in
    with (folder / "t.csv").open("w", newline="") as out:
        csv.writer(out).writerows([list("abc"), *filler, *rows])
    found = list(read_cells(folder / "t.csv", parse_config())[0].items())[100:]
    assert [list(cells.values()) for _, cells in found] == rows
    spans = [1 + "".join(row).count("\n") for row in rows]
    assert [line for line, _ in found] == [102 + sum(spans[:at]) for at in range(len(rows))]


def test_results_as_csv_hold_the_records_figures_and_keep_names_as_text():
    rows = WIDE.rename(columns={"a": "=a"}).assign(truth=SAMPLE.truth, tier=["x", "y"] * 150)
    flags = *as_csv(rows), "--truth", "truth", "--by", "tier"
    (record,), found = (
        streamacc("estimate", *flags, "--json").records,
        streamacc("estimate", *flags, "--csv").rows,
    )
    assert [(row["classifier"], row["segment_value"], row["examples"]) for row in found[:4]] == [
        ("'=a", "", "300"),
        ("b", "", "300"),
        ("c", "", "300"),
        ("'=a", "x", "150"),
    ]
    b = record["classifiers"]["b"]
    expected = b["error"], b["stderr"], b["recall"]["1"], SAMPLE.true_errors()["c01"]
    written = [float(found[1][name]) for name in ("error", "stderr", "recall", "true_error")]
    assert written == pytest.approx(expected, rel=1e-5)


def test_results_as_csv_tell_pooled_segments_from_the_one_with_no_value(tmp_path):
    (config := tmp_path / "c.yaml").write_text("defaults: {max_segments: 1}")
    rows = WIDE.assign(tier=(["x"] * 4 + [""] * 4 + ["y", "z"]) * 30)
    found = streamacc("estimate", *as_csv(rows), "--by", "tier", "-c", config, "--csv").rows
    segments = {(r["segment_value"], r["segment_pooled"], r["examples"]) for r in found[3:]}
    assert segments == {("x", "", "120"), ("", "", "120"), ("", "yes", "60")}

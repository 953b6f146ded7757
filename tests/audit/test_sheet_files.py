"""A sheet as a file: what it says of its labels, and what survives a save or a spreadsheet."""

import os
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from streamacc._config.config import parse_config
from streamacc._files.requests import SheetRequests
from streamacc._files.rows import ReadOptions
from streamacc._files.sheets import probability_cell, unmarked
from streamacc._labels.audit.worklist import OPEN, Reply, Worklist
from tests.support.commands import read_csv, streamacc, write_csv
from tests.support.programs import require

CLASSES = "news", "sport", "météo"
TEXTS = "=1+1", "one, two\nthree, four\nfive, six", 'a "quote"; ünd', "50%", "1-2", "-x"
IDS = [form.format(n) for n in range(1, 11) for form in ("00{}", "{}e5", "{}-2", "MAR{}", "{}")]
TRUTH = {id_: CLASSES[n % 3] for n, id_ in enumerate(IDS)}


def tasks_of(sheet, **keys):
    return SheetRequests(sheet, parse_config({"defaults": keys})).tasks()


@pytest.fixture
def outputs(tmp_path):
    rows = [
        {"id": id_, "text": TEXTS[n % 6]}
        | {
            name: CLASSES[(n + (n % slips == 0)) % 3]
            for name, slips in (("a", 4), ("b", 7), ("c", 9))
        }
        for n, id_ in enumerate(IDS)
    ]
    return write_csv(tmp_path / "d.csv", rows), "--context", "text"


@pytest.fixture
def sheet(outputs, tmp_path):
    (tmp_path / "sheet.csv").write_text(streamacc("audit", *outputs, "--budget", 20).out, "utf-8")
    return tmp_path / "sheet.csv"


def test_a_sheet_and_its_export_know_their_classes_unless_others_are_named(sheet, tmp_path):
    assert streamacc("label", sheet, "--export", tmp_path / "open.csv").code == 0
    for path in sheet, tmp_path / "open.csv":
        task, *_ = tasks_of(path).values()
        assert (set(task.settings.classes), list(task.context)) == (set(CLASSES), ["text"])
    task, *_ = tasks_of(sheet, classes=["x", "y"]).values()
    assert task.settings.classes == ("x", "y")
    write_csv(sheet, [row | {"label_settings": "news"} for row in read_csv(sheet)])
    assert "line 2: label_settings is not as" in streamacc("label", sheet).err


@pytest.mark.parametrize("name", ["sheet-1.0.0.csv", "sheet-1.1.0.csv", "sheet-settings-1.csv"])
def test_stored_sheets_open_whole(name):
    """The commands of each release wrote these. Never write them again."""
    path = Path(__file__).with_name(name)
    tasks, rows = tasks_of(path), read_csv(path)
    assert list(tasks) == [(row["domain"], unmarked(row["id"])) for row in rows]
    for task, row in zip(tasks.values(), rows, strict=True):
        assert task.probability == float(row["probability"])
        assert task.reply.label == unmarked(row["label"])
        assert (task.reply.status == "skipped") == (row.get("skipped") == "yes")
        assert task.context == ({"text": unmarked(row["text"])} if "text" in row else {})


def test_a_save_leaves_all_but_the_answer_as_it_was(tmp_path):
    text = (
        'domain;id;probability;label;text\nd;a;0,5;{};"é, b\nc, d\ne, f"\nd;b;50%;;"g, h\ni, j"\n'
    )
    (sheet := tmp_path / "sheet.csv").write_text(text.format(""), "cp1252")
    (link := tmp_path / "link.csv").symlink_to(sheet)
    sheet.chmod(0o600)
    requests = SheetRequests(link, parse_config(), ReadOptions(encoding="cp1252"))
    Worklist(requests).reply(("d", "a"), Reply("labelled", "1"))
    assert (sheet.read_text("cp1252"), sheet.stat().st_mode & 0o777) == (text.format(1), 0o600)
    assert (sorted(tmp_path.iterdir()), link.is_symlink()) == ([link, sheet], True)


def test_notes_in_columns_with_no_name_survive_a_save(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("id,label,probability,,\na,,1,odd,ask\nb,,1,,\n")
    Worklist(SheetRequests(sheet, parse_config())).reply(("", "b"), Reply("labelled", "1"))
    assert sheet.read_text().splitlines()[1:] == ["a,,1,odd,ask", "b,1,1,,"]


@pytest.mark.parametrize(
    ("mine", "theirs", "stands"),
    [
        (Reply("skipped"), "later", Reply("labelled", "news")),
        (Reply("skipped"), "earlier", Reply("labelled", "news")),
        (Reply("labelled", "sport"), "later", Reply("labelled", "news")),
        (Reply("labelled", "sport"), "earlier", Reply("labelled", "news")),
        (Reply("labelled", "news"), "earlier", Reply("labelled", "news")),
        (Reply("labelled", "sport"), None, OPEN),
    ],
)
def test_an_undo_takes_back_no_colleagues_label(sheet, mine, theirs, stands):
    me, colleague = (Worklist(SheetRequests(sheet, parse_config())) for _ in range(2))
    key, *_ = me.tasks()
    if theirs == "earlier":
        colleague.reply(key, Reply("labelled", "news"))
    change = me.reply(key, mine)
    if theirs == "later":
        colleague.reply(key, Reply("labelled", "news"))
    assert me.undo(change) == tasks_of(sheet)[key].reply == stands


def test_label_advises_only_flags_that_it_has(sheet, tmp_path):
    id_, answers = read_csv(sheet)[0]["id"], tmp_path / "in.csv"
    answers.write_text(f"domain,id,label\nd,{id_},météo\n", "cp1252")
    assert "--encoding" in streamacc("label", sheet, "--import", answers).err
    assert "--encoding" not in streamacc("label", sheet, "--export", answers).err
    assert "took 1" in streamacc("label", sheet, "--import", answers, "--encoding", "cp1252").err
    answers.write_text("key,class,note\nx,news,\n")
    assert "--" not in streamacc("label", sheet, "--import", answers).err


def test_a_sheet_goes_through_libreoffice_in_german_and_loses_nothing(outputs, sheet, tmp_path):
    rows = read_csv(sheet)
    rows[0]["probability"] = probability_cell(1.23457e-05)
    filled = [row | {"label": TRUTH[unmarked(row["id"])]} for row in rows[:15]]
    saved = tmp_path / "saved" / write_csv(tmp_path / "filled.csv", filled + rows[15:]).name
    # It reads whatever looks like a number or a date as one, and writes cp1252 with semicolons.
    command = [require("soffice"), "--headless", f"-env:UserInstallation={tmp_path.as_uri()}/user"]
    command += ["--infilter=CSV:44,34,76,1,,1033,false,true"]
    command += ["--convert-to", "csv:Text - txt - csv (StarCalc):59,34,1"]
    command += ["--outdir", saved.parent, tmp_path / "filled.csv"]
    subprocess.run(command, env=os.environ | {"LC_ALL": "de_DE"}, check=True)
    assert ";0,0000123457;" in saved.read_text("cp1252")

    again = SheetRequests(saved, parse_config(), ReadOptions(encoding="cp1252")).tasks()
    before = tasks_of(tmp_path / "filled.csv")
    assert {k: asdict(t) for k, t in again.items()} == {k: asdict(t) for k, t in before.items()}
    assert "took 15" in streamacc("label", sheet, "--import", saved, "--encoding", "cp1252").err
    assert [row["label"] for row in read_csv(sheet)] == [row["label"] for row in filled + rows[15:]]

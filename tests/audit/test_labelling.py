"""Labelling a sheet: through a spreadsheet, and through the page's requests."""

import io
import json
import threading

import pytest

from streamacc._config.config import parse_config
from streamacc._files.requests import SheetRequests
from streamacc._labels.audit.worklist import Reply, Worklist
from streamacc._web.labelling import LabelApp
from tests.support.commands import read_csv, rows_of, streamacc, write_csv
from tests.support.simulate import simulate

SHEET = (
    "domain,id,probability,label,text\n"
    "spam,'007,0.5,,\"'=1+1, über\nsecond line\"\n"
    "spam,b,0.25,,hello\n"
    "spam,c,0.25,no,\n"
)


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "sheet.csv").write_text(SHEET, "utf-8")
    return tmp_path / "sheet.csv"


def worklist(sheet):
    return Worklist(SheetRequests(sheet, parse_config()))


def replies(sheet):
    return {key[1]: task.reply for key, task in worklist(sheet).tasks().items()}


def post(app, body, **headers):
    body, status = json.dumps(body).encode(), []
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": "/turn", "CONTENT_LENGTH": str(len(body))}
    environ |= {"HTTP_HOST": "localhost:1", "HTTP_ORIGIN": "http://localhost:1"} | headers
    answer = app(environ | {"wsgi.input": io.BytesIO(body)}, lambda line, _: status.append(line))
    return int(status[0][:3]), b"".join(answer).decode()


def test_answers_are_saved_into_the_sheet_and_all_else_in_it_stays(sheet):
    worklist(sheet).reply(("spam", "007"), Reply("labelled", "Yes"))
    worklist(sheet).reply(("spam", "b"), Reply("skipped"))
    assert sheet.read_text("utf-8-sig") == (
        "domain,id,probability,label,text,skipped\n"
        "spam,'007,0.5,1,\"'=1+1, über\nsecond line\",\n"
        "spam,b,0.25,,hello,yes\n"
        "spam,c,0.25,no,,\n"
    )
    assert worklist(sheet).tasks()["spam", "007"].context == {"text": "=1+1, über\nsecond line"}


def test_two_processes_on_one_sheet_lose_no_answer(tmp_path):
    rows = [{"domain": "d", "id": f"x{n}", "probability": 1, "label": ""} for n in range(40)]
    sheet = write_csv(tmp_path / "sheet.csv", rows)

    def label(parity):
        own = worklist(sheet)
        for n in range(parity, 40, 2):
            own.reply(("d", f"x{n}"), Reply("labelled", str(parity)))

    people = [threading.Thread(target=label, args=(parity,)) for parity in (0, 1)]
    for person in people:
        person.start()
    for person in people:
        person.join()
    assert [row["label"] for row in read_csv(sheet)] == ["0", "1"] * 20


def test_nobody_is_shown_what_another_is_looking_at_until_they_have_left(sheet):
    shared = worklist(sheet)
    (first, _), (second, _) = shared.lease("ann", 0), shared.lease("bo", 0)
    assert {first[1], second[1]} == {"007", "b"}
    assert shared.lease("cy", 60, first) is None
    assert shared.lease("ann", 60, first)[0] == first
    assert shared.lease("cy", 630)[0] == second


def test_a_skip_does_not_withdraw_a_label(sheet):
    worklist(sheet).reply(("spam", "c"), Reply("skipped"))
    assert replies(sheet)["c"] == Reply("labelled", "0")


@pytest.mark.parametrize(
    "headers",
    [
        {"HTTP_ORIGIN": "https://other.example"},
        {"HTTP_ORIGIN": "http://localhost:2"},
        {"HTTP_ORIGIN": "null"},
        {"HTTP_HOST": "other.example:1", "HTTP_ORIGIN": "http://other.example:1"},
    ],
)
def test_no_other_site_can_answer_or_read(sheet, headers):
    app = LabelApp(worklist(sheet), "")
    turn = {"person": "ann", "key": ["spam", "b"], "status": "labelled", "label": "1"}
    assert post(app, turn, **headers)[0] == 403
    assert sheet.read_text("utf-8") == SHEET
    assert post(app, turn)[0] == 200
    assert replies(sheet)["b"] == Reply("labelled", "1")


def test_a_bad_answer_is_refused_with_its_cause(sheet):
    app, turn = LabelApp(worklist(sheet), ""), {"person": "ann", "status": "labelled"}
    assert post(app, turn | {"key": ["spam", "b"], "label": "0.7"}) == (
        400,
        "the label '0.7' is not one of the classes: 0, 1\n",
    )
    assert post(app, turn | {"label": "x" * 10**5})[0] == 413


def test_open_requests_go_out_and_come_back_through_a_spreadsheet(sheet, tmp_path):
    out = tmp_path / "out.csv"
    assert streamacc("label", sheet, "--export", out).code == 0
    assert out.read_text("utf-8-sig").startswith(
        "domain,id,probability,label,skipped,text\nspam,'007,0.5,,,\"'=1+1"
    )
    out.write_text("Domain;ID;Label;Skipped\r\nspam;007;TRUE;\r\nspam;b;;Yes\r\n")
    assert "holds answers" in streamacc("label", sheet, "--export", out).err
    assert "took 2 answers" in streamacc("label", sheet, "--import", out).err
    assert "took 0 answers; 2 were known" in streamacc("label", sheet, "--import", out).err
    assert [reply.status for reply in replies(sheet).values()] == [
        "labelled",
        "skipped",
        "labelled",
    ]


@pytest.mark.parametrize(
    ("row", "message", "taken"),
    [
        ("spam,007,maybe", "line 3: the label 'maybe' is not one of the classes", False),
        ("spam,b,0", 'line 3: an earlier line gives "b" another label', False),
        ("spam,7,1", 'line 3: "spam" has no request for the id "7"', True),
    ],
)
def test_an_import_names_the_line_that_it_cannot_take(sheet, tmp_path, row, message, taken):
    (tmp_path / "in.csv").write_text(f"domain,id,label\nspam,b,1\n{row}\n")
    ran = streamacc("label", sheet, "--import", tmp_path / "in.csv")
    assert (ran.code, message in ran.err, replies(sheet)["b"].label == "1") == (2, True, taken)


def test_a_labelled_sheet_is_gold(tmp_path):
    sample = simulate([0.1, 0.2, 0.3], 1000)
    outputs = write_csv(tmp_path / "d.csv", rows_of(sample)), "--ignore", "truth"
    (sheet := tmp_path / "sheet.csv").write_text(streamacc("audit", *outputs, "--budget", 20).out)
    first, *others = (work := worklist(sheet)).tasks()
    work.reply(first, Reply("skipped"))
    for key in others:
        work.reply(key, Reply("labelled", str(sample.truth[int(key[1])])))
    (record,) = streamacc("estimate", *outputs, "--gold", sheet, "--json").records
    assert (record["audit"]["labels"], record["audit"]["skipped"]) == (19, 1)


@pytest.mark.parametrize(
    ("flags", "good", "saved", "bad"),
    [
        (("--classes", "news,sport"), "SPORT", "sport", "1"),
        (("--kind", "values"), "-2.5", "'-2.5", "inf"),
        (("--kind", "answers"), "'=x", "'=x", None),
        (("--kind", "answers"), "50%", "'50%", None),
    ],
)
def test_flags_say_what_a_sheets_labels_can_be(tmp_path, flags, good, saved, bad):
    row = {"domain": "d", "id": "x", "probability": 1}
    sheet = write_csv(tmp_path / "sheet.csv", [row | {"label": ""}])
    for label, code in (bad, 2), (good, 0):
        answers = write_csv(tmp_path / "in.csv", [row | {"label": label}])
        assert streamacc("label", sheet, *flags, "--import", answers).code == code
    assert read_csv(sheet)[0]["label"] == saved


def test_real_values_that_the_page_has_saved_serve_as_gold(tmp_path):
    rows = [{"a": n / 4 - 9, "b": n / 4 - 8, "c": n / 4 - 12} for n in range(200)]
    outputs = write_csv(tmp_path / "d.csv", rows), "--kind", "values"
    (sheet := tmp_path / "sheet.csv").write_text(streamacc("audit", *outputs, "--budget", 40).out)
    work = Worklist(SheetRequests(sheet, parse_config({"defaults": {"kind": "values"}})))
    for key in work.tasks():
        work.reply(key, Reply("labelled", str(int(key[1]) / 4 - 10)))
    (record,) = streamacc("estimate", *outputs, "--gold", sheet, "--json").records
    rmses = [figures["audited"]["rmse"] for figures in record["classifiers"].values()]
    assert rmses == pytest.approx([1, 2, 2])

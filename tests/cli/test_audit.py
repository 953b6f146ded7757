import pytest

from streamacc._files.sheets import marked, unmarked
from tests.support.commands import rows_of, streamacc, write_csv
from tests.support.simulate import simulate

# Wrong together so often that only labels can tell.
SAMPLE = simulate([0.25, 0.3, 0.35], examples=4000, seed=3, shared=0.8)
ROWS = [row | {"id": f"{n:020}"} for n, row in enumerate(rows_of(SAMPLE))]


@pytest.fixture
def spam(tmp_path):
    return write_csv(tmp_path / "spam.csv", ROWS)


def sheet(path, *flags):
    return streamacc("audit", path, "--ignore", "truth", *flags).rows


def filled(rows):
    return [row | {"label": SAMPLE.truth[int(unmarked(row["id"]))]} for row in rows]


def audited(path, rows, *flags):
    gold = write_csv(path.with_name("gold.csv"), rows)
    return streamacc("estimate", path, "--ignore", "truth", "--gold", gold, "--json", *flags)


def test_a_sheet_spends_the_budget_and_follows_the_seed(spam):
    rows = sheet(spam, "--budget", 50)
    assert list(rows[0]) == ["domain", "id", "probability", "label"]
    assert len({row["id"] for row in rows}) == 50
    assert (
        rows == sheet(spam, "--budget", 50, "--seed", 0) != sheet(spam, "--budget", 50, "--seed", 1)
    )
    assert sheet(spam, "--budget", 0) == []


@pytest.mark.parametrize("answered", [400, 200])
def test_labels_find_what_agreement_misses_even_from_half_a_sheet(spam, answered):
    rows = sheet(spam, "--budget", 400)
    (record,) = audited(spam, filled(rows[:answered]) + rows[answered:]).records
    assert (record["audit"]["labels"], record["audit"]["pending"]) == (answered, 400 - answered)
    (agreed,) = streamacc("estimate", spam, "--ignore", "truth", "--json").records
    for name, truth in SAMPLE.true_errors().items():
        found = record["classifiers"][name]
        assert [found["error"], found["audited"]["error"]] == pytest.approx([truth] * 2, abs=0.08)
        assert abs(agreed["classifiers"][name]["error"] - truth) > 0.08


def test_the_top_of_a_sheet_is_not_the_top_of_the_file(spam):
    assert max(int(unmarked(row["id"])) for row in sheet(spam)[:20]) > 2000


def test_a_sheet_saved_by_a_spreadsheet_reads_the_same(spam):
    rows = filled(sheet(spam))
    (clean,) = audited(spam, rows).records
    saved = [
        f"spam;{unmarked(row['id'])};{row['probability'].replace('.', ',')};{row['label'] == 1};ok"
        for row in rows
    ]
    gold = spam.with_name("saved.csv")
    gold.write_text("\r\n".join(["Domain;ID;Probability;Label;Note", *saved]), "utf-8-sig")
    (record,) = streamacc("estimate", spam, "--ignore", "truth", "--gold", gold, "--json").records
    assert record["classifiers"] == clean["classifiers"]


@pytest.mark.parametrize(
    "text", ["007", "123456789012", "=1+1", "@a", "-a", "1e5", "1-2", "MAR1", "TRUE", "3 pm", "'a"]
)
def test_an_id_that_a_spreadsheet_would_change_is_marked(text):
    assert (marked(text), unmarked(marked(text))) == (f"'{text}", text)


@pytest.mark.parametrize("text", ["0", "17", "m-17", "e5", "3f2a-9c", "marble"])
def test_other_ids_are_left_alone(text):
    assert marked(text) == text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "1.2E+19"}, "spreadsheet has not rewritten the id"),
        ({"label": "perhaps"}, "not one of the classes: 0, 1"),
        ({"label": 0.7}, "not one of the classes: 0, 1"),
        ({"probability": 0}, "with all its digits"),
        ({"probability": ""}, "random_labels"),
        ({"domain": "ham"}, "not among the input's: spam"),
    ],
)
def test_a_spoilt_row_is_named(spam, change, message):
    first, second = filled(sheet(spam, "--budget", 2))
    ran = audited(spam, [first, second | change])
    assert ran.code == 2
    assert "gold.csv, line 3: " in ran.err
    assert message in ran.err


def test_a_sheets_context_that_would_count_as_a_classifier_is_pointed_out(spam):
    write_csv(spam, [row | {"urgent": n % 2} for n, row in enumerate(ROWS)])
    rows = filled(sheet(spam, "--context", "urgent", "--budget", 20))
    assert 'pass --context "urgent"' in audited(spam, rows).err
    assert "urgent" not in audited(spam, rows, "--context", "urgent").err


def test_an_id_labelled_twice_counts_once_unless_the_labels_differ(spam):
    rows = filled(sheet(spam, "--budget", 20))
    assert audited(spam, [*rows, rows[0]]).records[0]["audit"]["labels"] == 20
    assert "another label" in audited(spam, [*rows, rows[0] | {"label": 1 - rows[0]["label"]}]).err


def test_a_sheet_with_no_labels_or_with_rows_deleted_is_pointed_out(spam):
    rows = sheet(spam)
    assert "has no labels" in audited(spam, rows).err
    assert "keep the rows that have no label" in audited(spam, filled(rows[:50])).err


def test_labels_that_were_not_asked_for_count_where_the_config_calls_them_random(spam, tmp_path):
    (config := tmp_path / "config.yaml").write_text("defaults: {audit: {random_labels: true}}")
    rows = [{"id": row["id"], "label": row["truth"]} for row in ROWS[:300]]
    (record,) = audited(spam, rows, "-c", config).records
    assert record["classifiers"]["c00"]["audited"]["error"] == pytest.approx(0.25, abs=0.07)


def test_ids_that_cannot_be_told_apart_are_refused_before_anyone_labels_them(tmp_path):
    path = write_csv(tmp_path / "f.csv", [row | {"id": "same"} for row in ROWS])
    ran = streamacc("audit", path, "--ignore", "truth")
    assert (ran.code, ran.out) == (2, "")
    assert 'different examples have the id "same"' in ran.err


def test_two_classifiers_get_their_figures_from_a_sheet(spam):
    rows = filled(sheet(spam, "--ignore", "c02"))
    (record,) = audited(spam, rows, "--ignore", "c02").records
    assert (record["method"], record["status"]) == ("calibrated", "ok")
    found = record["classifiers"]["c00"]
    assert [found["error"], found["audited"]["error"]] == pytest.approx([0.25] * 2, abs=0.08)

import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamacc import InputError
from streamacc._cli.send import records_of
from streamacc._config.config import parse_config
from streamacc._dataset.dataset import count_dataset
from streamacc._files.examples import read_batches
from streamacc._files.rows import ReadOptions
from streamacc._summaries.cells import cell_of

CLEAN = "id,a,b,c\nx,1,0.25,0\ny,0,0.75,\nz,1,0.5,1\n"


@pytest.fixture
def dataset(tmp_path):
    def counted(content, name="spam.csv", ignore=(), truth=None, **keys):
        path, config = tmp_path / name, parse_config(keys)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return count_dataset(
            [lambda: read_batches(path, config, ReadOptions(ignore=ignore, truth=truth))], config
        )

    return counted


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,a,b,c\nx,1,"0,25",0\ny,0,"0,75",\nz,1,"0,5",1\n',
    "per cent": "id,a,b,c\nx,1,25%,0\ny,0,75 %,\nz,1,50.0%,1\n",
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "titles": "sep=,\nOutputs, March\nExported,2026-01-05,,\n\n" + CLEAN,
    "comments": "# made by hand, twice\n" + CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\ny", "\n\n,,,\n , , , \ny") + ",,,\n\n",
    "words": "id,a,b,c\nx,TRUE,0.25,No\ny,false,0.75,NA\nz,Yes,0.5,1.0\n",
    "stray spaces": " ID , a,b ,c\n x,1 ,\xa00.25, 0\ny,0,0.75, \nz, 1,0.5 ,1\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "numpy's header": "# " + CLEAN,
    "row index": ",a,b,c\n0,1,0.25,0\n1,0,0.75,\n2,1,0.5,1\n",
    "files run together": CLEAN.replace("\nz", "\nid,a,b,c\nz"),
    "long": "id,classifier,output,note\n"
    "x,a,1,\nz,c,1,\ny,b,0.75,\nx,b,0.25,\nz,a,1,\ny,a,0,\nx,c,0,late\nz,b,0.5,\n",
    "three shapes of record": json_lines(
        {"ids": ["x"], "outputs": {"a": [1], "b": [0.25], "c": [False]}},
        {"id": 7, "classifier": "a", "output": 0},
        {"domain": "spam", "outputs": {"c": 1, "b": 0.5, "a": True}},
        {"id": "7", "classifier": "b", "output": 0.75},
    ),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_counts_as_the_clean_one(dataset, content):
    clean = dataset(CLEAN).tables
    assert clean["spam"].examples == 3
    assert dataset(content).tables == clean


def test_gzip_is_unpacked_and_left_out_of_the_domains_name(dataset):
    assert dataset(gzip.compress(CLEAN.encode()), "spam.csv.gz").tables == dataset(CLEAN).tables


BAD = {
    "": "is empty",
    "just some words\n": "found no line that names the columns",
    "0.1,0.2,0.3\n0.4,0.5,0.6\n": "line 1: these are outputs",
    "x,y,z\nx,y,y\nz,z,z\n": "line 1: these are outputs",
    "a,b,a\n1,0,1\n": 'line 1: 2 columns are named "a"',
    "a,b,c\n1,0,1\n1,0\n1,0,1\n": "line 3: the header has 3 cells, and this row 2",
    "a,b,c\n1,0,1\n1,0,5,1\n1,0,1\n": "line 3: the header has 3 cells, and this row 4",
    'a,b,c\n1,0,1\n1,0,"1\n1,0,1\n': "line 3: a quoted cell does not end",
    "a,b,,c\n1,0,1,1\n": "line 2: column 3 has a value but no name",
    b"a,b,c\n1,0,1\n1,0,caf\xe9\n": "line 3: this is not UTF-8",
    "a,b,c\n1,0,1\n1,0,l\n0,1,0\n": "line 3: 'l': the output of \"c\"",
    "a,b,c\n1,?,?\n0,0,1\n1,1,0\n": "`abstain`",
    "a,b,c\n1,-1,1\n0,1,0.2\n": "`abstain` a code for no output",
    "a,b,ms\n1,1,12.5\n0,0,3.1\n": 'pass --ignore "ms"',
    "a,b,p\nx,x,0.3\ny,y,0.9\n": 'pass --ignore "p"',
    "a,b,lang\nx,x,en\ny,y,de\nz,z,en\n": 'pass --ignore "lang"',
    "a,b,text\n" + "".join(f"1,1,t{n}\n" for n in range(200)): 'pass --ignore "text"',
    "a,b,user\n" + "".join(f"1,1,u{n}\n" for n in range(200)): '--column "id=user"',
    "a,b\nnot spam,spam\nnot_spam,spam\n": "line 3: 'not_spam' and 'not spam' differ only in",
    "classifier,output\na,1\n": "needs an id column",
    "id,classifier,output\n1,a,1\n,b,0\n": "line 3: the id is empty",
    "domain,a,b\nd,1,0\n,1,0\n": "line 3: the domain has no name",
    '{"outputs": {"a": 1}}\n{"outputs": \n': "line 2: ",
    '{"outputs": {"a": 1}}\n{"a": 1}\n': "line 2: the record has neither `outputs` nor",
}


@pytest.mark.parametrize(("content", "message"), BAD.items(), ids=lambda text: str(text)[:30])
def test_a_doubtful_file_is_refused_with_its_line_and_cause(dataset, content, message):
    with pytest.raises(InputError, match=r"spam\.csv") as caught:
        dataset(content)
    assert message in str(caught.value)


def test_a_cut_off_gzip_file_is_refused(dataset):
    with pytest.raises(InputError, match="cannot read"):
        dataset(gzip.compress(CLEAN.encode())[:-9], "spam.csv.gz")


@pytest.mark.parametrize(
    "limit", ["domains", "classifiers", "classes", "name_length", "patterns", "record_bytes"]
)
def test_the_limits_hold(dataset, limit):
    rows = "".join(f"{d},{c},{c},{c}\n" for d in ("one", "two", "six") for c in "xyz")
    with pytest.raises(InputError, match=f"limits.{limit}"):
        dataset("domain,a,b,c\n" + rows * 3000, limits={limit: 2})


def test_lines_are_counted_across_chunks_and_cells_that_span_lines(dataset):
    rows = '1,0,"one,\n""two"""\n' * 20_000
    assert dataset("a,b,text\n" + rows, ignore=["text"]).tables["spam"].examples == 20_000
    with pytest.raises(InputError, match="line 40002: "):
        dataset("a,b,text\n" + rows + "7,0,\n", ignore=["text"])


def test_rows_that_repeat_are_counted_and_checked_like_any_others(dataset):
    rows = "ham,ham,spam\nspam,spam,spam\nham,ham,spam\n" * 10_000
    assert sorted(dataset("a,b,c\n" + rows).tables["spam"].counts) == [10_000, 20_000]
    with pytest.raises(InputError, match="line 30002: the header has 3 cells"):
        dataset("a,b,c\n" + rows + "ham,ham\n" + rows)


def test_a_class_that_first_shows_late_in_the_file_is_found(dataset):
    found = dataset("a,b,c\n" + "0,0,0\n1,1,1\n" * 30_000 + "2,2,1\n")
    assert found.config.domain("spam").class_names == ("0", "1", "2")
    assert sorted(found.tables["spam"].counts) == [1, 30_000, 30_000]


def test_each_domain_has_its_own_classes_and_classifiers(dataset):
    found = dataset("domain,a,b,c\nx,1,0.3,\ny,cat,cat,dog\nx,0,1,\ny,dog,dog,dog\nz,cat,cat,cat\n")
    classes = [found.config.domain(domain).class_names for domain in "xyz"]
    assert classes == [("0", "1"), ("cat", "dog"), ("cat", "dog")]
    assert found.tables["x"].classifiers == ("a", "b")


def test_classes_that_differ_in_case_are_one_with_a_message(dataset, caplog):
    found = dataset("a,b\nSpam,spam\nham,ham\n")
    assert found.config.domain("spam").class_names == ("Spam", "ham")
    assert "'Spam' and 'spam' are read as one class" in caplog.text


def test_declared_classes_that_are_equal_as_numbers_stay_apart(dataset):
    found = dataset("a,b\n1.1,1.10\n", defaults={"classes": ["1.1", "1.10", "2"]})
    assert found.tables["spam"].labels.tolist() == [[0, 1]]


def test_of_repeated_outputs_the_first_counts_with_a_message(dataset, caplog):
    found = dataset("id,classifier,output\n1,a,1\n1,b,1\n1,a,0\n")
    assert found.tables["spam"].labels.tolist() == [[1, 1]]
    assert "1 outputs repeat" in caplog.text


def test_a_rule_with_no_row_stands_for_its_missing_class(dataset):
    keys = {"missing": {"rule": 0}, "abstain": ["unsure"]}
    found = dataset("id,classifier,output\n1,a,1\n2,a,0\n2,rule,unsure\n", defaults=keys)
    assert sorted(found.tables["spam"].labels.tolist()) == [[0, -1], [1, 0]]


def test_bins_go_when_too_many_classifiers_score(dataset):
    rows = "a,b,c\n0.9,0.9,0.9\n"
    assert dataset(rows).tables["spam"].scorers == 3
    assert (dataset(rows, defaults={"max_binned": 2}).tables["spam"].cells == cell_of(1)).all()


def test_true_labels_in_records_score_without_being_counted(dataset):
    records = json_lines({"y": 1, "outputs": {"a": 1}}, {"outputs": {"a": 1, "y": 0}})
    found = dataset(records, truth="y")
    assert (found.true_errors("spam"), found.tables["spam"].classifiers) == ({"a": 0.5}, ("a",))


def test_records_keep_the_files_order_and_are_ready_for_json(tmp_path):
    (path := tmp_path / "f.csv").write_text("domain,a,b,y\nd,1,0.5,1\ne,Yes,0.1,1\nd,0,,0\n")
    config = parse_config()
    records = records_of(read_batches(path, config, ReadOptions(ignore=["y"])), config)
    assert [(b.lines[at], r.domain, r.id, json.dumps(r.outputs)) for b, at, r in records] == [
        (2, "d", "0", '{"a": 1, "b": 0.5}'),
        (3, "e", "1", '{"a": "Yes", "b": 0.1}'),
        (4, "d", "2", '{"a": 0, "b": null}'),
    ]


PIECES = ["id", "domain", "classifier", "output", "a", "b", "1", "0.5", "inf", *',,,;\n\n"# {%']


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["", "a,b,c\n", "domain,a,b\n", "id,classifier,output\n"]),
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
)
def test_any_text_is_counted_or_refused(dataset, header, text):
    try:
        tables = dataset(header + text).tables
    except InputError:
        return
    assert sum(table.examples for table in tables.values()) <= text.count("\n") + 1

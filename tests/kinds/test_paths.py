"""Both kinds through files, the library and the daemon, and what is refused."""

import json
import pickle

import jsonschema
import pytest

import streamacc
from streamacc._config.config import parse_config
from tests.support.commands import streamacc as command
from tests.support.commands import write_csv
from tests.support.daemon import Deployment
from tests.support.kinds import SIMULATIONS, answers, outputs, rows, true_errors, values
from tests.support.manual import schema
from tests.support.stream import Stream

SCHEMA = schema("estimate")
FIELDS = {"answers": "error", "values": "unshared_rmse"}

both_kinds = pytest.mark.parametrize("kind", SIMULATIONS)


def sample_of(kind):
    sample = outputs(SIMULATIONS[kind](300))
    sample["b"][::7] = [None] * len(sample["b"][::7])
    return sample


def records_of(sample):
    """A third each as single examples, as one batch, and one output at a time."""
    examples = rows(sample)
    records = [{"outputs": dict(reversed(row.items()))} for row in examples[:100]]
    records.append({"outputs": {name: column[100:200] for name, column in sample.items()}})
    for number, row in enumerate(examples[200:]):
        records += [{"id": number, "classifier": n, "output": output} for n, output in row.items()]
    return [{"domain": "d"} | record for record in records]


def assert_same(record, expected):
    jsonschema.validate(record, SCHEMA)
    assert record["window"]["examples"] == expected["window"]["examples"]
    assert record["kind"] == expected["kind"]
    for name, found in expected["classifiers"].items():
        assert record["classifiers"][name] == pytest.approx(found, rel=1e-9)


@both_kinds
def test_every_source_gives_the_same_figures(kind, tmp_path):
    sample = sample_of(kind)
    expected = streamacc.estimate(sample, kind=kind).to_dict()
    halves = ({n: column[h] for n, column in sample.items()} for h in (slice(99), slice(99, None)))
    counts = sum(pickle.loads(pickle.dumps(streamacc.Counts(half, kind=kind))) for half in halves)
    assert_same(counts.estimate().to_dict(), expected)

    records = records_of(sample)
    stream = Stream(defaults={"kind": kind, "classifiers": list(sample)}).send(*records)
    assert_same(stream.refresh(after=1)["d"].to_dict(), expected)

    lines = tmp_path / "d.jsonl"
    lines.write_text("\n".join(map(json.dumps, records)))
    for path in lines, write_csv(tmp_path / "d.csv", rows(sample)):
        (record,) = command("estimate", path, "--kind", kind, "--json").records
        assert_same(record, expected)


def test_both_kinds_go_through_kafka_and_a_restart(broker, tmp_path):
    domains = {kind: {"kind": kind, "classifiers": list("abcd")} for kind in SIMULATIONS}
    with Deployment(
        broker, tmp_path, domains=domains, estimation={"methods": ["auto"]}
    ) as deployment:
        for total in 300, 600:
            instance = deployment.start().ready()
            for kind in SIMULATIONS:
                records = (record | {"domain": kind} for record in records_of(sample_of(kind)))
                deployment.send(
                    [r | {"id": f"{total}-{r['id']}"} if "id" in r else r for r in records]
                )
            deployment.settled(dict.fromkeys(SIMULATIONS, total), "auto")
            assert instance.stop() == 0
        published = deployment.estimates()
    for kind in SIMULATIONS:
        twice = {name: column * 2 for name, column in sample_of(kind).items()}
        assert_same(published[kind, "auto"], streamacc.estimate(twice, kind=kind).to_dict())


@both_kinds
def test_a_sheet_of_true_ones_shows_the_error_that_all_share(kind, tmp_path):
    sample = answers(2000, misled=0.2) if kind == "answers" else values(2000, shared=4)
    flags = (
        write_csv(tmp_path / "d.csv", rows(outputs(sample) | {"id": range(2000)})),
        "--kind",
        kind,
    )
    sheet = command("audit", *flags, "--budget", 400).rows
    labelled = [row | {"label": sample["truth"][int(row["id"])]} for row in sheet[:-5]]
    gold = write_csv(tmp_path / "gold.csv", labelled + sheet[-5:])
    (record,) = command("estimate", *flags, "--gold", gold, "--json").records
    jsonschema.validate(record, SCHEMA)
    assert (record["audit"]["labels"], record["audit"]["pending"]) == (395, 5)
    for name, truth in true_errors(sample).items():
        audited = record["classifiers"][name]["audited"]
        assert audited["error" if kind == "answers" else "rmse"] == pytest.approx(truth, rel=0.12)


def test_a_free_answer_in_a_csv_file_is_not_taken_for_a_figure(tmp_path):
    path = write_csv(tmp_path / "d.csv", [{"a": "50%", "b": "0.5", "c": "0,5", "d": "50 %"}])
    (record,) = command("estimate", path, "--kind", "answers", "--json").records
    assert [p["classifiers"] for p in record["pairs"] if p["agreement"]] == [["a", "d"]]


def test_the_table_and_the_report_say_that_agreement_gives_only_unshared_error(tmp_path):
    path, report = write_csv(tmp_path / "d.csv", rows(values(300))), tmp_path / "report.html"
    ran = command("estimate", path, "--kind", "values", "--truth", "truth", "--report", report)
    assert "unshared" in ran.out.lower()
    assert "unshared" in report.read_text().lower()


@both_kinds
def test_segments_name_where_one_is_worse(kind):
    usual = SIMULATIONS[kind](2000)
    worse = SIMULATIONS[kind](1000, {"a": 0.5, "b": 0.2, "c": 0.3, "d": 0.4}, seed=1)
    if kind == "values":
        worse = values(1000, {"a": 5, "b": 1.5, "c": 2, "d": 3}, seed=1)
    table = {name: usual[name] + worse[name] for name in "abcd"} | {
        "site": ["x"] * 2000 + ["y"] * 1000
    }
    found = streamacc.estimate(table, kind=kind, segments=["site"])
    for segment, sample in zip(found.segments, (usual, worse), strict=True):
        errors = {name: getattr(f, FIELDS[kind]) for name, f in segment.classifiers.items()}
        assert errors == pytest.approx(true_errors(sample), rel=0.15)


@both_kinds
def test_outputs_that_are_no_classes_are_refused_with_the_kind_to_set(kind, tmp_path):
    sample = outputs(SIMULATIONS[kind](300))
    assert f"`kind: {kind}`" in command("estimate", write_csv(tmp_path / "d.csv", rows(sample))).err
    with pytest.raises(streamacc.InputError, match=f"`kind: {kind}`"):
        streamacc.estimate(sample)
    with pytest.raises(streamacc.InputError, match=f"`kind: {kind}`"):
        streamacc.estimate(sample, classes=["x", "y"])


@pytest.mark.parametrize(
    ("kind", "key", "setting"),
    [
        ("answers", "classes", ["x", "y"]),
        ("answers", "groups", [["a", "b"]]),
        ("answers", "truth", {"reported": "random", "within": "1d"}),
        ("values", "range", {"a": [0, 10]}),
        ("values", "champion", "a"),
        ("values", "drift", {"pinned": {"a": 0.1}}),
    ],
)
def test_keys_that_a_kind_cannot_serve_are_refused(kind, key, setting):
    with pytest.raises(streamacc.ConfigError, match=f"domains.d.{key}.*`kind: {kind}`"):
        parse_config({"defaults": {key: setting}, "domains": {"d": {"kind": kind}}})
    assert parse_config({"defaults": {key: setting}, "domains": {"d": {"kind": kind, key: None}}})


@both_kinds
def test_what_needs_classes_says_so(kind):
    sample = sample_of(kind)
    assert streamacc.estimate(sample, "ar", kind=kind).status == "unsupported"
    with pytest.raises(streamacc.ConfigError, match="combined labels are for classes"):
        streamacc.label(sample, kind=kind)


def test_counts_of_two_kinds_do_not_add():
    numbers = outputs(values(10))
    with pytest.raises(streamacc.InputError, match="read outputs differently"):
        streamacc.Counts(numbers, kind="values") + streamacc.Counts(numbers, kind="answers")

"""The same examples give the same counts from a file, a replay, the library and the daemon."""

import json
import pickle
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import streamacc
from streamacc._cli.send import batched, records_of
from streamacc._config.config import parse_config
from streamacc._dataset.dataset import count_dataset
from streamacc._files.examples import read_batches
from streamacc._methods.contract import Method, Refusal
from streamacc._methods.registry import METHODS
from streamacc._replay import LocalPipeline, Replay
from tests.support.commands import streamacc as command
from tests.support.commands import write_csv
from tests.support.daemon import Deployment
from tests.support.stream import START, Stream, codes

NAMES = "abcd"
BINARY = st.sampled_from([0, 1, True, "no", "Yes.", None, "N/A"]) | st.floats(0, 1)
SETUPS = [
    ({}, BINARY),
    ({"max_binned": 2, "thresholds": {"a": 0.8}}, BINARY),
    ({"missing": {"a": "0"}, "abstain": ["pass"]}, BINARY | st.just("pass")),
    ({"classes": ["news", "sport", "7"]}, st.sampled_from(["news", " Sport", 7, "7.0", None])),
    ({"classes": ["1.1", "1.10"], "positive": "1.10"}, st.sampled_from(["1.1", "1.10", None])),
]


@st.composite
def streams(draw):
    """Settings, rows of outputs, and those rows as records of every shape in any order."""
    keys, outputs = draw(st.sampled_from(SETUPS))
    row = st.fixed_dictionaries(dict.fromkeys(NAMES, outputs))
    rows, records = draw(st.lists(row, min_size=1, max_size=12)), []
    for number, row in enumerate(rows):
        ids = st.sampled_from([number, str(number), f"{number} "])
        whole = [{"id": number, "outputs": row}]
        batch = [{"ids": [number], "outputs": {name: [row[name]] for name in NAMES}}]
        apart = [{"id": draw(ids), "classifier": name, "output": row[name]} for name in NAMES]
        records += draw(st.sampled_from([whole, batch, apart]))
    return keys, rows, [{"domain": "d"} | record for record in draw(st.permutations(records))]


@pytest.fixture
def solved():
    """The tables that `calibrated` is asked to solve, which it is for any number of classifiers."""
    tables = []

    def spy(problem, options):
        tables.append(problem.table)
        raise Refusal("unsupported", "it only looks")

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METHODS, "calibrated", Method(spy, uses_evidence=True))
        yield tables


def replay(config, lines):
    player = Replay(config, LocalPipeline(config, time.perf_counter), "test")
    for number, line in enumerate(lines):
        assert not list(player.line(number, line, START))
    return list(player.end(START))


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(streams())
def test_every_source_gives_the_same_counts(solved, tmp_path_factory, stream):
    keys, rows, records = stream
    config = parse_config(
        {"defaults": keys, "estimation": {"methods": ["calibrated"], "min_examples": 1}}
    )
    folder, lines = tmp_path_factory.mktemp("sources"), [json.dumps(r).encode() for r in records]
    (folder / "d.jsonl").write_bytes(b"\n".join(lines))
    wide = write_csv(folder / "d.csv", [{"id": n} | row for n, row in enumerate(rows)])
    outputs = [(n, name, row[name]) for n, row in enumerate(rows) for name in NAMES]
    long = [{"domain": "d", "id": n, "classifier": c, "output": o} for n, c, o in outputs]
    files = folder / "d.jsonl", wide, write_csv(folder / "long.csv", long)
    tables = [
        count_dataset([lambda f=f: read_batches(f, config)], config).tables["d"] for f in files
    ]

    solved.clear()
    replay(config, lines)
    replay(
        config,
        batched((record for *_, record in records_of(read_batches(wide, config), config)), 10**6),
    )
    streamacc.estimate(rows, "calibrated", min_examples=1, **keys)
    sum(streamacc.Counts([row], min_examples=1, **keys) for row in rows).estimate("calibrated")
    assert len(solved) == (4 if tables[0].examples else 0)
    assert all(table == tables[0] for table in tables + solved)


def scores(examples, classifiers, seed=0):
    rng = np.random.default_rng(seed)
    side = rng.choice([-1.5, 1.5], (examples, 1))
    values = 1 / (1 + np.exp(-rng.normal(side, 1.3, (examples, len(classifiers)))))
    return dict(zip(classifiers, values.round(4).T.tolist(), strict=True))


def test_the_daemon_gives_the_files_estimate(broker, tmp_path):
    columns = scores(3000, NAMES)
    rows = [{"id": n} | {name: columns[name][n] for name in NAMES} for n in range(3000)]
    (expected,) = command("estimate", write_csv(tmp_path / "d.csv", rows), "--json").records
    records = [{"id": row.pop("id"), "outputs": row} for row in rows[:1000]]
    records.append({"outputs": {name: column[1000:2000] for name, column in columns.items()}})
    records += [
        {"id": f"{row['id']}{' ' * (name == 'a')}", "classifier": name, "output": row[name]}
        for row in rows[2000:]
        for name in NAMES
    ]
    keys = {"estimation": {"methods": ["auto"]}, "defaults": {"classifiers": list(NAMES)}}
    with Deployment(broker, tmp_path, **keys) as deployment:
        deployment.start().ready()
        deployment.send({"domain": "d"} | record for record in records)
        found = deployment.settled({"d": 3000}, "auto")["d"]
    assert [p["agreement"] for p in found["pairs"]] == [p["agreement"] for p in expected["pairs"]]
    for name, figures in expected["classifiers"].items():  # a warm start stops a hair's breadth off
        assert found["classifiers"][name]["error"] == pytest.approx(figures["error"], abs=1e-4)


def test_halves_add_up_to_the_whole_though_only_one_has_too_many_scorers_for_bins():
    columns = scores(2000, "abcdef")
    first = {name: column[:1000] for name, column in columns.items()}
    second = {name: column[1000:] for name, column in columns.items() if name != "f"}
    whole = streamacc.estimate(columns | {"f": first["f"] + [None] * 1000}).errors
    stored = pickle.loads(pickle.dumps(streamacc.Counts(first)))
    assert (stored + streamacc.Counts(second)).estimate().errors == whole
    stream = Stream().send({"domain": "d", "outputs": first})
    stream.refresh()
    stream.send({"domain": "d", "outputs": second})
    assert stream.refresh()["d"].errors == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize(
    ("keys", "outputs", "examples"),
    [
        ({}, {"a": [0.33, 0.66], "b": [0.2, 0.8]}, None),
        ({}, {"a": [0, 1], "b": [1, 0]}, None),
        ({"range": {"a": [0, 100]}}, {"a": [30, 70], "b": [0.2, 0.8]}, None),
        ({"classes": [0, 1, 2]}, {"a": [0, 1, 0], "b": [0, 0, 1]}, None),
        ({"classes": ["x", "y", "z"]}, {"a": [0, 1, 0], "b": [0, 0, 1]}, 1),
        ({"classes": [0, 1, 2]}, {"a": [0.33, 0.33, 0.33], "b": [0, 0, 1]}, 1),
        ({}, {"a": [0.3, 0.7], "b": 1}, 1),
        ({}, {"a": [0, 1], "b": [1, 1]}, 2),
        ({"classes": [0, 1, 2]}, {"a": [0, 1, 0], "b": [0, 2, 1]}, 3),
    ],
)
def test_lists_with_no_id_are_never_guessed_at(keys, outputs, examples):
    stream = Stream(defaults=keys).send({"domain": "d", "outputs": outputs})
    assert stream.examples().get("d") == examples
    assert stream.rejected == ({} if examples else {"invalid_record": 1})


def test_a_short_row_whose_id_starts_like_a_comment_is_not_passed_over(tmp_path):
    (tmp_path / "d.csv").write_text("id,a,b,\n#1,1,0,\n#2,1,1\n# the end, at last\n")
    assert command("estimate", tmp_path / "d.csv", "--json").records[0]["window"]["examples"] == 2


def test_the_pattern_limit_holds_for_the_newest_panes_alone():
    stream = Stream(window={"examples": 500}, limits={"patterns": 300})
    stream.send({"domain": "d", "outputs": scores(50, ["a@1", *"bcde"])}).refresh(after=60)
    for seed in range(3):
        stream.send({"domain": "d", "outputs": scores(200, ["a@2", *"bcde"], seed)})
        estimate = stream.refresh(after=60)["d"]
    assert (estimate.window.examples, "pattern_limit" in codes(estimate)) == (600, True)
    in_library = streamacc.estimate(scores(600, "abcde"), limits={"patterns": 300})
    assert "pattern_limit" in codes(in_library)


def test_a_silence_that_stands_for_a_class_is_linked_as_in_a_file():
    def spy(family, options):
        solved.append(family.linked)
        raise Refusal("unsupported", "it only looks")

    keys = {"constraints": [{"implies": ["x", "y"]}], "domains": {"x": {"missing": {"rule": 0}}}}
    x = {"a": [0, 1, 1, 0], "b": [1, 0, 1, 0], "c": [1, 1, 0, 0]}
    tables, solved = {"x": x, "y": {"a": [1, 1]}}, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METHODS, "logic", Method(solve_family=spy))
        streamacc.estimate_domains(tables, "logic", min_examples=1, **keys)
        stream = Stream(estimation={"methods": ["logic"], "min_examples": 1}, **keys)
        for domain, outputs in tables.items():
            stream.send({"domain": domain, "ids": [*range(len(outputs["a"]))], "outputs": outputs})
        stream.refresh(after=120)
    in_library, in_stream = solved
    assert (in_library.examples, in_library) == (4, in_stream)

"""Outputs that arrive apart count as the whole examples would."""

import json

from hypothesis import given
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._counting.join.stream import Join, restored_chunks
from streamacc._wire.join import Piece, Pieces, Watermark
from tests.support.commands import streamacc
from tests.support.simulate import simulate
from tests.support.stream import START, Stream, batch, batch_of, codes

DECLARED = {"classifiers": ["a", "b", "c"]}


def piece(example, classifier, output=1):
    return {"domain": "spam", "id": example, "classifier": classifier, "output": output}


def events(stream):
    return dict(stream.pipeline.totals().joins)


def test_pieces_give_the_estimate_of_the_wide_form():
    wide = batch(500)
    pieces = [
        piece(row, name, output)
        for name, column in wide["outputs"].items()
        for row, output in enumerate(column)
    ]
    joined = Stream(defaults={"classifiers": list(wide["outputs"])}).send(*pieces).refresh()
    assert joined["spam"].classifiers == Stream().send(wide).refresh()["spam"].classifiers


def test_an_example_waits_for_its_timeout_and_then_the_rest_are_missing():
    stream = Stream(defaults=DECLARED).send(*(piece(1, name) for name in "abc"), piece(2, "a"))
    assert stream.examples(after=59) == {"spam": 1}
    figures = stream.refresh(after=1)["spam"].classifiers
    assert [figures[name].coverage for name in "abc"] == [1, 0.5, 0.5]
    assert events(stream) == {"complete": 1, "timed_out": 1}


def test_the_first_answer_stands_and_a_straggler_is_dropped_while_its_id_is_remembered():
    stream = Stream(defaults=DECLARED)
    stream.send(piece(7, "a", 1), piece("7", "a", 0), piece(7, "b"), piece(7, "c"), piece(7, "d"))
    figures = stream.refresh()["spam"].classifiers
    assert {name: figure.positive_rate for name, figure in figures.items()} == dict.fromkeys(
        "abc", 1
    )
    assert events(stream) == {"complete": 1, "duplicate": 1, "straggler": 1}
    stream.refresh(after=661)
    assert stream.send(piece(7, "d")).examples(after=60) == {"spam": 2}


def test_a_full_join_closes_its_oldest_examples_and_says_so():
    stream = Stream(defaults=DECLARED, limits={"pending_joins": 10})
    estimate = stream.send(*(piece(n, "a") for n in range(25))).refresh()["spam"]
    assert (estimate.window.examples, stream.pipeline.totals().pending_joins) == (15, 10)
    assert "join_limit" in codes(estimate)
    assert stream.examples(after=60) == {"spam": 25}


def test_any_version_answers_for_a_declared_classifier():
    stream = Stream(defaults=DECLARED)
    stream.send(*(piece(n, name) for n in (1, 2) for name in (f"a@{n}", "b", "c")))
    assert set(stream.refresh()["spam"].classifiers) == {"a@1", "a@2", "b", "c"}
    assert events(stream) == {"complete": 2}


def test_logic_links_domains_by_id():
    stream = Stream(
        estimation={"methods": ["logic"]},
        defaults={"classifiers": ["c00", "c01", "c02"]},
        constraints=[{"excludes": ["bird", "city"]}],
    )
    bird = simulate([0.1, 0.15, 0.2], 3000, prevalence=0.3, domain="bird")
    city = simulate([0.1, 0.15, 0.2], 3000, seed=1, truth=1 - bird.truth, domain="city")
    ids = list(range(3000))
    found = stream.send(batch_of(bird, ids=ids), batch_of(city, ids=ids)).refresh()
    assert events(stream) == {"complete": 3000}
    for name, error in bird.true_errors().items():
        assert abs(found["bird"].errors[name] - error) < 0.005


def test_logic_alone_warns_of_links_that_were_closed_early():
    stream = Stream(
        estimation={"methods": ["logic", "auto"]},
        constraints=[{"excludes": ["bird", "city"]}],
        limits={"pending_joins": 100},
    )
    for domain in "bird", "city":
        stream.send(batch_of(simulate([0.1, 0.15, 0.2], 500, domain=domain), ids=list(range(500))))
    stream.refresh(1)
    found = stream.published.estimates
    assert "join_limit" in codes(found["bird", "logic"]) - codes(found["bird", "auto"])


pieces = st.builds(
    lambda example, name, seen: Piece("spam", str(example), {name: 1}, START, START + seen),
    st.integers(0, 9),
    st.sampled_from("abc"),
    st.integers(0, 100),
)
marks = st.integers(0, 900).map(lambda t: Watermark([(("in", 0), START + t)], {"in": 1}))


@given(st.lists(st.tuples(st.lists(pieces).map(Pieces) | marks, st.booleans())))
def test_a_join_that_is_restored_from_its_changelog_goes_on_as_if_it_had_never_stopped(steps):
    config = parse_config({"defaults": DECLARED})
    steady, restarted, changelog = Join(config, "steady"), Join(config, "run-0"), {}
    for number, (message, restart) in enumerate(steps, 1):
        closed = [sorted(join.receive(0, message), key=repr) for join in (steady, restarted)]
        assert closed[0] == closed[1]
        changelog |= {key: value for _, key, value in restarted.changes()}
        if restart:
            latest = {key: value for key, value in changelog.items() if value is not None}
            restarted = Join(config, f"run-{number}", restored_chunks(0, latest))
        assert restarted.pending == steady.pending


def test_an_input_that_is_behind_holds_back_every_timeout():
    join = Join(parse_config(), "run")
    join.receive(0, Pieces([Piece("spam", "1", {"a": 1}, START, START)]))
    sources = {"in": 2}
    assert join.receive(0, Watermark([(("in", 0), START + 999)], sources)) == []
    assert join.receive(0, Watermark([(("in", 1), START + 59)], sources)) == []
    assert len(join.receive(0, Watermark([(("in", 1), START + 60)], sources))) == 1


def test_a_short_window_shortens_the_default_timeout():
    stream = Stream(window={"duration": "40s"}).send(piece(1, "a"))
    assert stream.examples(after=20) == {"spam": 1}


def test_a_file_is_joined_as_a_stream_is(tmp_path):
    pieces = [piece(1, "a", None), piece(1, "a", 1), piece(1, "b", 0), piece(1, "b", 1)]
    (path := tmp_path / "pieces.jsonl").write_text("\n".join(map(json.dumps, pieces)))
    (from_file,) = streamacc("estimate", path, "--json").records
    streamed = Stream().send(*pieces).refresh(after=60)["spam"].to_dict()
    assert from_file["classifiers"] == streamed["classifiers"]

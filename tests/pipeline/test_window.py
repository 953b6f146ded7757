"""What a window holds as time passes, and as domains and classifiers come and go."""

import logging

import pytest

from streamacc._config.config import parse_config
from streamacc._counting.admission import Admission
from streamacc._methods import registry
from streamacc._methods.contract import Method
from streamacc._records.rejection import Rejection
from streamacc._summaries.key import TableKey
from tests.support.simulate import simulate
from tests.support.stream import START, Stream, batch, batch_of, codes

ONE = {"domain": "spam", "outputs": {"c00": 1, "c01": 1, "c02": 0}}


def test_single_records_and_a_batch_of_them_give_one_estimate():
    whole = batch(500)
    rows = zip(*whole["outputs"].values(), strict=True)
    singles = [ONE | {"outputs": dict(zip(whole["outputs"], row, strict=True))} for row in rows]
    together, apart = Stream().send(whole).refresh(), Stream().send(*singles).refresh()
    assert together["spam"].window.examples == 500
    assert together["spam"].classifiers == apart["spam"].classifiers


def test_a_window_slides_a_pane_at_a_time():
    stream, seen = Stream(window={"duration": "3m", "pane": "1m"}), []
    for examples in 1, 10, 100, 1000, 0, 0, 0:
        seen.append(stream.send(batch(examples)).examples()["spam"])
        stream.now += 60
    assert seen == [1, 11, 111, 1111, 1110, 1100, 1000]


def test_a_window_of_examples_keeps_the_newest_whole_panes_that_hold_them():
    stream = Stream(window={"examples": 250})
    for _ in range(5):
        estimate = stream.send(batch(100)).refresh(after=60)["spam"]
    assert estimate.window.examples == 300
    assert estimate.window.start.timestamp() == START + 120


def test_equal_timestamps_count_a_future_one_empties_nothing_and_silence_expires_the_window():
    stream = Stream().send(*[ONE | {"timestamp": START}] * 200)
    stream.send(ONE | {"timestamp": "2099-01-01T00:00:00Z"}, ONE)
    assert stream.examples() == stream.examples(after=3600) == {"spam": 201}
    assert stream.rejected == {"future": 1}
    assert stream.refresh(after=60)["spam"].status == "insufficient_data"
    assert stream.refresh(after=10) == {"spam": None}
    assert set(stream.published.estimates) == {("spam", m) for m in ("auto", "ar", "map")}
    assert stream.refresh(after=10) == stream.pipeline.views() == {}


def test_a_late_record_counts_in_its_own_pane_unless_that_has_left_the_window():
    stream = Stream().send(*(ONE | {"timestamp": START - age} for age in (0, 3599, 3601)))
    assert (stream.examples(), stream.rejected) == ({"spam": 2}, {"late": 1})
    assert stream.examples(after=60) == {"spam": 1}


def test_a_classifier_joins_and_leaves_without_a_cold_solve():
    stream = Stream(window={"duration": "2m", "pane": "1m"}, estimation={"methods": ["ar-2"]})
    sizes, warm = [], []
    for minute, width in enumerate([3, 3, 4, 3, 3, 3]):
        record = batch(3000, errors=(0.1, 0.15, 0.2, 0.1)[:width], seed=minute)
        estimate = stream.send(record).refresh()["spam"]
        sizes.append(len(estimate.classifiers))
        warm.append(estimate.solver.warm)
        stream.now += 60
    assert sizes == [3, 3, 4, 4, 4, 3]
    assert warm == [False] + [True] * 5


def test_unchanged_counts_are_republished_without_a_solve():
    stream = Stream().send(batch(500))
    first, second = stream.refresh()["spam"], stream.refresh(after=10)["spam"]
    assert (second.time - first.time).seconds == 10
    assert second.classifiers == first.classifiers
    assert sum(stream.pipeline.totals().solves["auto"].counts) == 1


def test_rows_without_any_output_are_no_evidence():
    silent = {"domain": "spam", "outputs": {"c00": None, "c01": "", "c02": float("nan")}}
    assert Stream().send(*[silent] * 100, ONE).examples() == {"spam": 1}


def test_a_tiny_domain_leaves_its_neighbour_alone():
    found = Stream().send(batch(2, "tiny"), batch(500)).refresh()
    assert (found["tiny"].status, found["spam"].status) == ("insufficient_data", "ok")


def test_a_fault_in_one_domain_stays_there(monkeypatch, caplog):
    def solve(problem, options):
        return (
            registry.METHODS["majority"].solve_domain(problem, options)
            if problem.domain == "spam"
            else 1 / 0
        )

    monkeypatch.setitem(registry.METHODS, "auto", Method(solve))
    found = Stream().send(batch(500, "cursed"), batch(500)).refresh()
    assert (found["cursed"].status, found["spam"].status) == ("failed", "ok")
    assert "auto failed on cursed" in caplog.text


def test_at_the_limit_on_patterns_scores_become_labels_before_any_example_goes():
    scores = [n / 20 + 0.01 for n in range(20)]
    outputs = {"a": scores * 20, "b": sorted(scores * 20), "c": [1] * 400}
    stream = Stream(limits={"patterns": 10}).send({"domain": "spam", "outputs": outputs})
    estimate = stream.refresh()["spam"]
    assert estimate.window.examples == 400
    assert "pattern_limit" in codes(estimate)


def test_past_the_limit_on_patterns_the_window_is_exact_for_the_span_that_it_states():
    stream = Stream(limits={"patterns": 1000}, estimation={"methods": ["majority"]})
    for minute in range(20):
        stream.send(batch_of(simulate([0.3] * 16, 100, seed=minute, domain="spam")))
        estimate = stream.refresh(after=60)["spam"]
    minutes = (estimate.window.end - estimate.window.start).seconds // 60
    assert 3 < minutes < 20
    assert estimate.window.examples == 100 * minutes
    assert "pattern_limit" in codes(estimate)


def test_a_flood_of_names_cannot_displace_a_domain_and_its_places_come_free():
    stream = Stream(limits={"domains": 3}, domains={"named": {}}).send(batch(5))
    stream.send(*(batch(1, f"flood-{n}") for n in range(50)), batch(5), batch(7, "named"))
    assert stream.examples() == {"spam": 10, "flood-0": 1, "flood-1": 1, "named": 7}
    assert stream.rejected == {"too_many_domains": 48}
    for _ in range(3):
        stream.refresh(after=3700)
    assert stream.send(batch(4, "later")).examples() == {"later": 4}


BAD = {
    "empty": b"",
    "too_large": b" " * 2000,
    "schema_registry": b"\0\0\0\0\1{}",
    "not_json": b"secret",
    "invalid_record": {"domain": "spam", "ids": [1], "outputs": {"c00": [1, 0]}},
    "invalid_name": ONE | {"domain": "a\nb"},
    "invalid_timestamp": ONE | {"timestamp": "secret"},
    "invalid_output": {"domain": "spam", "outputs": {"c00": [1, 1], "c01": [1, "secret"]}},
    "too_many_classifiers": {"domain": "spam", "outputs": dict.fromkeys("abcde", 1)},
}


AMBIGUOUS = {"domain": "spam", "outputs": {"c00": [0.1, 0.9], "c01": [0.3, 0.7]}}
INFLATED = {"domain": "spam", "outputs": {"c00": [1] * 260} | dict.fromkeys(["c01", "c02", "c03"])}


@pytest.mark.parametrize(
    ("reason", "record"),
    [*BAD.items(), ("invalid_record", AMBIGUOUS), ("too_large", INFLATED)],
    ids=[*BAD, "scores or a batch", "null columns"],
)
def test_a_bad_record_is_counted_by_reason_and_logged_once_without_its_values(
    reason, record, caplog
):
    stream = Stream(limits={"record_bytes": 1000, "classifiers": 4})
    with caplog.at_level(logging.WARNING):
        stream.send(ONE, *[record] * 20, ONE)
    assert (stream.examples(), stream.rejected) == ({"spam": 2}, {reason: 20})
    assert caplog.text.count(f" as {reason}: ") == 1
    assert "secret" not in caplog.text


def test_what_is_said_of_a_classifier_holds_for_its_versions():
    keys = {"range": {"a": [0, 10]}, "thresholds": {"a": 8, "a@3": 2}, "groups": [["a", "b"]]}
    outputs = {"a@2": [5, 9] * 100, "a@3": [5, 1] * 100, "b": [0, 0, 1, 1] * 50, "c": [1, 0] * 100}
    found = Stream(defaults=keys).send({"domain": "spam", "outputs": outputs}).refresh()["spam"]
    assert [found.classifiers[name].positive_rate for name in ("a@2", "a@3")] == [0.5, 0.5]
    assert found.status == "unidentifiable"


def test_a_rejected_record_takes_no_classifiers_place():
    stream = Stream(limits={"classifiers": 4})
    stream.send({"domain": "spam", "outputs": dict.fromkeys("abcd", "junk")}, ONE)
    assert (stream.examples(), stream.rejected) == ({"spam": 1}, {"invalid_output": 1})


def test_domains_that_were_established_and_have_died_give_up_their_places():
    admission = Admission(parse_config({"limits": {"domains": 1}}), "run", ["dead"])
    admission.release_idle(START)
    with pytest.raises(Rejection, match="over limits"):
        admission.counter(TableKey("new"), START)
    admission.release_idle(START + 4000)
    assert admission.counter(TableKey("new"), START + 4000).key.name == "new"


def test_neither_an_empty_batch_nor_a_fault_in_labelling_stops_the_counting(monkeypatch, caplog):
    stream = Stream(kafka={"labels_topic": "labels"})
    assert stream.send(batch(0, ids=[]), ONE).examples() == {"spam": 1}
    assert "could not" not in caplog.text
    monkeypatch.setattr("streamacc._counting.counter.likeliest", None)
    assert stream.send(ONE).examples() == {"spam": 2}
    assert "could not combine the labels" in caplog.text


def test_a_window_of_no_examples_keeps_its_newest_pane():
    stream = Stream(window={"examples": 0})
    stream.send(batch(5)).refresh(after=60)
    assert stream.send(batch(7)).examples() == {"spam": 7}

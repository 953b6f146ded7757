"""A domain's record says what share of its input was rejected, and why."""

import json

import pytest

from streamacc._counting.intake import Clock
from streamacc._records.record import Incoming
from streamacc._results import Rejected
from streamacc._views.conditions import condition_of
from streamacc._views.wording import facts
from tests.deploy.test_schemas import validator
from tests.support.stream import START, Stages, Stream, batch, codes

ONE = {"domain": "spam", "outputs": {"c00": 1, "c01": 0, "c02": 1}}
MAJORITY = {"methods": ["majority"]}


@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("future", {"timestamp": START + 120}),
        ("late", {"timestamp": START - 9000}),
        ("invalid_timestamp", {"timestamp": START * 1000}),
        ("invalid_output", {"outputs": {"c00": ["unsure"] * 100}}),
        ("invalid_record", {"ids": [{"key": 1}] * 100}),
    ],
)
def test_a_batch_counts_for_its_examples(reason, fault):
    stream = Stream(estimation=MAJORITY).send(*[ONE] * 300, batch(100) | fault)
    estimate = stream.refresh()["spam"]
    assert (estimate.window.examples, estimate.rejected) == (300, Rejected(0.25, {reason: 100}))
    assert estimate.warnings[0].message == (
        f"25.0% of the input was rejected, and is in no figure: 100 examples as {reason}."
    )
    view = stream.pipeline.views()["spam"]
    assert condition_of(view) == "rejected_records"
    assert "25.0% of the input rejected" in facts(view)
    validator("estimate").validate(estimate.to_dict())


def test_outputs_that_come_alone_count_as_parts_of_examples():
    piece = {"domain": "spam", "output": 1}
    pieces = [
        piece | {"id": n, "classifier": name, "timestamp": START + 120 * (n % 2)}
        for n in range(40)
        for name in "abc"
    ]
    estimate = Stream(defaults={"classifiers": list("abc")}).send(*pieces).refresh()["spam"]
    assert estimate.rejected == Rejected(0.5, outputs={"future": 60})


def test_a_mapped_record_counts_for_its_rows_wherever_it_fails():
    mapping = {"domain": "'spam'", "rows": "value.rows", "outputs": "row.said"}
    sound = {"said": {"a": 1}}
    stream = Stream(inputs={"*": mapping}).send(
        {"rows": [sound] * 6},
        {"rows": [sound, {}, sound]},
        {"rows": [sound, {"said": {"a": "?"}}]},
        b"{",
    )
    reasons = {"invalid_record": 3, "invalid_output": 2, "not_json": 1}
    assert stream.refresh()["spam"].rejected == Rejected(0.5, reasons)


def test_it_is_exact_through_restarts_and_leaves_with_its_pane():
    stages = Stages(**MAJORITY)
    for _ in range(3):
        for _ in range(2):
            stages.send(batch(30, "fraud"))
            stages.send(batch(10, "fraud", timestamp=stages.now + 120))
            stages.step(5)
        stages.restart()
    assert stages.step(5).rejected == Rejected(0.25, {"future": 60})
    stages.now += 700
    stages.send(batch(30, "fraud"))
    estimate = stages.step()
    assert (estimate.rejected, "rejected_records" in codes(estimate)) == (None, False)


def test_a_backlog_from_before_the_window_is_not_part_of_it():
    stages, value = Stages(**MAJORITY), json.dumps(batch(500, "fraud")).encode()
    old = Incoming("in", 0, 0, (START - 9000) * 1000, value)
    stages.run.read("in", iter([old]), Clock(START, START + 60, watermark=0))
    stages.send(batch(30, "fraud"))
    assert (stages.step().rejected, stages.rejected) == (None, {"late": 1})


def test_one_in_thousands_is_counted_with_no_warning():
    estimate = Stream().send(batch(5000), ONE | {"timestamp": "?"}).refresh()["spam"]
    assert (estimate.rejected.examples, codes(estimate)) == ({"invalid_timestamp": 1}, set())


def test_a_domain_that_is_all_rejected_says_so_and_holds_no_place_but_a_stray_name_gets_no_record():
    stream = Stream(limits={"domains": 2})
    for _ in range(2):
        ahead = stream.now + 120
        found = stream.send(batch(60, timestamp=ahead), batch(1, "stray", timestamp=ahead)).refresh(
            10
        )
    assert found.keys() == {"spam"}
    assert found["spam"].rejected == Rejected(1, {"future": 120})
    assert stream.send(batch(5, "a"), batch(6, "b")).examples() == {"spam": 0, "a": 5, "b": 6}

"""Context in requests, skips, stray answers, and the labels that estimators are handed."""

import pytest

from streamacc._config.config import parse_config
from streamacc._kinds import KINDS
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.store import LabelStore
from streamacc._records.attributes import MOST_CONTEXT
from streamacc._wire.framing import pack
from tests.support.simulate import simulate
from tests.support.stream import START, Stream, batch, codes

AUDITED = {"audit": {"budget": 1200}}


@pytest.fixture
def stream():
    """It has made 20 requests."""
    stream = Stream(defaults=AUDITED)
    stream.send(batch(300, ids=list(range(300)))).refresh(after=1)
    stream.refresh(after=60)
    stream.stored = stream.published.state
    stream.ids = [request.id for request in stream.published.requests]
    return stream


def tally(stream):
    audit = stream.refresh()["spam"].audit
    return audit.labels, audit.skipped, audit.pending


def test_the_latest_of_a_skip_and_a_label_stands(stream):
    for answer, expected in [
        ({"skip": True}, (0, 1, 19)),
        ({"label": 1}, (1, 0, 19)),
        ({"skip": True}, (0, 1, 19)),
        ({"skip": True}, (0, 1, 19)),
    ]:
        stream.answer(domain="spam", id=stream.ids[0], **answer)
        assert tally(stream) == expected
    assert stream.pipeline.totals().audit_answers == {"skipped": 2, "accepted": 1, "duplicate": 1}


def test_answers_that_are_taken_back_leave_open_requests_and_no_skips(stream):
    for id_, answer in zip(stream.ids, [{"label": 1}, {"skip": True}] * 3, strict=False):
        stream.answer(domain="spam", id=id_, **answer)
    assert tally(stream) == (3, 3, 14)
    for id_ in stream.ids[:6]:
        stream.answer(domain="spam", id=id_, skip=True, reopen=True)
    assert tally(stream) == (0, 0, 20)
    assert "many_skips" not in codes(stream.refresh()["spam"])
    assert stream.pipeline.totals().audit_answers["reopened"] == 6


@pytest.mark.parametrize("answer", [{}, {"skip": False}, {"skip": True, "label": 1}])
def test_an_answer_is_a_label_or_a_skip(stream, answer):
    stream.answer(domain="spam", id=stream.ids[0], **answer)
    assert (tally(stream), stream.rejected) == ((0, 0, 20), {"invalid_record": 1})


@pytest.mark.parametrize(("skips", "warned"), [(2, False), (6, True)])
def test_many_skips_are_warned_of(stream, skips, warned):
    for number, id_ in enumerate(stream.ids):
        stream.answer(domain="spam", id=id_, **{"skip": True} if number < skips else {"label": 0})
    assert ("many_skips" in codes(stream.refresh()["spam"])) is warned


@pytest.mark.parametrize("late", [{}, {"truth": {"reported": "random", "within": "1d"}}])
def test_late_labels_sent_as_answers_are_logged_and_warned_of_where_expected(late, caplog):
    stream = Stream(defaults=AUDITED | late)
    stream.send(batch(300, ids=list(range(300)))).refresh(after=1)
    for id_ in range(1000, 1050):
        stream.answer(domain="spam", id=id_, label=1)
    assert ("unmatched_labels" in codes(stream.refresh()["spam"])) is bool(late)
    assert "`kafka.truth_topics`" in caplog.text


def test_estimators_get_each_label_with_the_time_of_its_example(stream):
    stream.refresh(after=600)
    for id_ in stream.ids[:3]:
        stream.answer(domain="spam", id=id_, label=1)
    stream.refresh()
    store = LabelStore(parse_config({"defaults": AUDITED}), "spam")
    assert store.labels(stream.now, stream.now) is None
    for key, entry in (stream.stored | stream.published.state).items():
        if key.kind == "audit":
            store.restore(key.name, entry.payload)
    labels = store.labels(stream.now, stream.now)
    assert (labels.truth.tolist(), labels.time.tolist()) == ([1] * 3, [START + 1] * 3)
    assert store.labels(stream.now, stream.now + 10) is labels


def requests_with(context, examples=100):
    stream = Stream(defaults={"audit": {"budget": 1200, "context": ["text", "url"]}})
    stream.send(batch(examples, ids=list(range(examples)), context=context)).refresh(after=1)
    stream.refresh(after=60)
    assert len(stream.published.requests) == 20
    return stream.published


def test_a_request_carries_its_own_examples_named_fields_and_no_state_does():
    texts = [f"private {n}" if n % 2 else None for n in range(3000)]
    published = requests_with({"text": texts, "email": "a@example.com"}, 3000)
    for request in published.requests:
        text = texts[int(request.id)]
        assert request.context == (text and {"text": text})
    assert not any(b"private" in pack(state) for state in published.state.values() if state)


def test_a_long_context_is_cut_between_characters():
    for request in requests_with({"text": "🙂" * 5000, "url": "https://example.com"}).requests:
        assert request.context == {"text": "🙂" * 999 + "…", "url": "https://example.com"}


def test_the_longest_contexts_still_fit_in_one_record():
    wide, sampler = simulate([0.3] * 200, 500), Sampler(0, KINDS["classes"])
    ids = [str(n).rjust(200, "é") for n in range(500)]
    sampler.offer(wide.classifiers, wide.cells, ids, 0, {}, {"text": ["x" * MOST_CONTEXT] * 500})
    assert len(pack(sampler.sample())) < 700_000

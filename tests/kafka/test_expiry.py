"""Which keys of the counts topic go when, on a clock that the test keeps."""

from types import SimpleNamespace

import pytest

from streamacc._config.config import parse_config
from streamacc._counting.intake import Clock
from streamacc._counting.run import Run
from streamacc._estimating.window import PaneWindow
from streamacc._kafka.expiry import Expiry
from streamacc._records.record import Incoming
from streamacc._summaries.key import TableKey
from streamacc._wire.counts import Message, Part, Progress, RunMarker
from streamacc._wire.framing import pack, unpack

START = 1_800_000_000
EXAMPLE = b"""{"domain": "%s", "id": "m", "outputs": {"a": 1},
    "context": {"text": "%s text"}, "segments": {"user": "%s user"}}"""


def settings(brief="20s", long="30d"):
    windows = {"brief": brief, "long": long}
    return parse_config(
        {
            "defaults": {"audit": {"budget": 10, "context": ["text"]}, "segments": ["user"]},
            "window": {"duration": "20s", "pane": None},
            "domains": {name: {"window": {"duration": each}} for name, each in windows.items()},
        }
    )


class Topic:
    """One partition as compaction leaves it, with a run that writes and an owner that deletes."""

    def __init__(self, config):
        self.held, self.now = {}, START
        self.run, self.expiry = Run(config, "first"), Expiry(config, 0)

    def write(self, key, value, time):
        record = SimpleNamespace(key=key, value=value, timestamp=time * 1000)
        self.expiry.note(record, value and unpack(value, Message))
        self.held[key] = record
        if value is None:
            del self.held[key]

    def commit(self, seconds, *domains):
        self.now = now = self.now + seconds
        values = (EXAMPLE % ((domain.encode(),) * 3) for domain in domains)
        records = (Incoming("in", 0, 0, now * 1000, value) for value in values)
        self.run.read("classifier-outputs", records, Clock(now, now + 60, now))
        run = self.run.name
        marker = RunMarker(run=run, number=now, time=now, previous_commit=0, routing_hash="")
        progress = Progress(run=run, caught_up=[], partitions={})
        for message in marker, *self.run.flush(now).messages, progress:
            self.write(message.key, pack(message), now)
        for record in self.expiry.due(now):
            self.write(record.key, record.value, record.time)

    def take_over(self, config):
        self.run, self.expiry = Run(config, "second"), Expiry(config, 0)
        for record in list(self.held.values()):
            self.write(record.key, record.value, record.timestamp / 1000)

    def holds(self, text):
        return any(text.encode() in record.value for record in self.held.values())

    def messages(self, kind):
        found = (unpack(record.value, Message) for record in self.held.values())
        return [message for message in found if isinstance(message, kind)]


def test_each_domain_s_text_goes_by_its_own_window_and_by_today_s_config():
    topic = Topic(settings())
    texts = "brief text", "brief user", "long text", "long user"
    topic.commit(1, "brief", "long")
    topic.commit(21)
    assert [topic.holds(text) for text in texts] == [True] * 4
    topic.commit(21)
    assert [topic.holds(text) for text in texts] == [False, False, True, True]
    topic.commit(30 * 86400)
    assert [topic.holds(text) for text in texts] == [False, False, True, True]
    topic.take_over(settings(long="1h"))
    topic.commit(1)
    assert [topic.holds(text) for text in texts] == [False] * 4


@pytest.mark.parametrize("budget", [0, 1])
def test_context_goes_to_the_join_only_where_requests_are_drawn(budget):
    run = Run(parse_config({"defaults": {"audit": {"budget": budget, "context": ["t"]}}}), "r")
    value = b'{"domain": "d", "id": 1, "classifier": "a", "output": 1, "context": {"t": "text"}}'
    records = iter([Incoming("in", 0, 0, START * 1000, value)])
    run.read("classifier-outputs", records, Clock(START, START, START))
    assert [bool(piece.context) for piece in run.flush(START).pieces] == [bool(budget)]


def test_the_keys_level_off_and_a_whole_window_stays():
    topic, sizes = Topic(settings(long="20s")), []
    for _ in range(20):
        for _ in range(10):
            topic.commit(2, "brief")
        sizes.append(len(topic.held))
        ends = [part.end for part in topic.messages(Part)]
        assert sum(end > topic.now - 18 for end in ends) == 10
    assert set(sizes[2:]) == {sizes[2]}
    assert min(marker.time for marker in topic.messages(RunMarker)) < topic.now - 30


def test_a_checkpoint_outlasts_the_counts_of_its_run_and_any_stop():
    topic = Topic(config := settings(long="20s"))
    topic.commit(1, "brief")
    assert topic.expiry.due(topic.now + 10**6) == []
    topic.take_over(config)
    topic.commit(60)
    assert (topic.messages(Part), len(topic.messages(Progress))) == ([], 2)
    topic.commit(660)
    assert [progress.run for progress in topic.messages(Progress)] == ["second"]


def test_a_window_that_is_made_longer_knows_that_counts_of_a_silent_domain_are_gone():
    topic = Topic(settings())
    topic.commit(1, "brief")
    topic.commit(3600)
    window = PaneWindow(settings(brief="1d"), TableKey("brief"))
    for part in topic.messages(Part):
        window.add(part, topic.now)
    assert [w.code for w in window.view(topic.now, topic.now).warnings] == ["incomplete_window"]
    topic.commit(34 * 86400)
    assert topic.messages(Part) == []

"""The fault of a topic that refuses writes for a while. It can befall any trial."""

from collections import Counter
from contextlib import contextmanager

from tests.faults.trial import PATIENCE, configure
from tests.support.daemon import eventually


@contextmanager
def refusing(deployment, *topics):
    """The limit leaves room for a transaction's marker, and for no record that has a value."""
    for topic in topics:
        configure(deployment, topic, {"max.message.bytes": "100"})
    try:
        yield
    finally:
        for topic in topics:
            configure(deployment, topic, {"max.message.bytes": str(2**20)})


def named(instances, topic):
    """Whether one of them names the topic in its log, and as the reason why it is not ready."""
    words = f"cannot write to the topic {topic}:"
    answers = ((each, *each.get("/-/ready")) for each in instances)
    return any(code == 503 and words in why and words in each.log for each, code, why in answers)


def refuse_writes(trial):
    """One of the topics that it keeps writing to, and half the time a kill meanwhile."""
    dead, sent = trial.config["kafka"]["dead_letter_topic"], []
    ours = (f"{trial.name}-{name}" for name in ("counts", "join", "join-state"))
    topic = trial.random.choice([trial.output, *ours, dead, dead])

    def is_named():
        sent.extend(trial.send([b"not JSON"], partition=1))
        return named(trial.live, topic)

    def has_each_letter_once():
        letters = Counter((each["partition"], each["offset"]) for _, each in trial.read(dead))
        assert set(letters.values()) == {1}
        return all((1, record.offset) in letters for record in sent)

    trial.working()
    with refusing(trial, topic):
        eventually(is_named, PATIENCE)
        if trial.random.random() < 0.5:
            trial.kill_at_random()
    trial.working()
    eventually(has_each_letter_once, PATIENCE)

"""The fault of a topic that refuses writes for a while. It can befall any trial."""

import time
from contextlib import contextmanager

from tests.faults.traffic import POISON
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
    dead = trial.config["kafka"].get("dead_letter_topic")
    topics = [trial.output, *(f"{trial.name}-{name}" for name in ("counts", "join", "join-state"))]
    topic = trial.random.choice(topics + [dead] * 2 * bool(dead))
    trial.working()
    with refusing(trial, topic):

        def is_named():
            if topic == dead:  # the brokers take a moment to hear of the change
                trial.send(POISON["invalid_output"], partition=1)
                time.sleep(1)
            return named(trial.live, topic)

        eventually(is_named, PATIENCE)
        if trial.random.random() < 0.5:
            trial.kill_at_random()
    trial.working()

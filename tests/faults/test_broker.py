"""No example is lost and none is counted twice, whatever the broker does or holds."""

from tests.faults.segments import codecs
from tests.faults.traffic import CODECS, POISON
from tests.faults.trial import FLOOD, Trial
from tests.support.broker import Broker
from tests.support.daemon import eventually


def test_counts_stay_exact_when_the_broker_restarts_or_is_down_at_start(tmp_path):
    with Broker(tmp_path / "kafka") as broker, Trial(broker, tmp_path) as trial:
        trial.begin()
        trial.suffer("restart_broker", "start_without_broker")
        trial.verdict()


def test_a_compacted_topic_restores_exactly_but_only_with_the_marker_workaround(broker, tmp_path):
    with Trial(broker, tmp_path) as trial:
        trial.begin()
        trial.compact()
        trial.verdict()
        trial.remove_instance()
        trial.sabotage = ["no_marker_workaround"]
        unprotected = trial.add_instance()
        eventually(lambda: "StopIteration raised unpacking" in unprotected.log)


def test_counts_stay_exact_through_awkward_input_with_slow_work_between_polls(broker, tmp_path):
    with Trial(broker, tmp_path, sabotage=["slow_work"]) as trial:
        trial.begin()
        trial.abort_input()
        trial.send_poison()
        trial.add_instance()
        trial.suffer("add_partition")
        eventually(lambda: len(codecs(broker, trial.input)) == len(CODECS))
        eventually(lambda: codecs(broker, trial.input, partition=3))
        trial.verdict()
        assert not codecs(broker, trial.input, partition=0), "it was to be idle"

        def rejected(reason):
            name = "streamacc_records_rejected_total"
            return sum(instance.metric(name, reason=reason) for instance in trial.live)

        assert {r: rejected(r) for r in POISON} == {r: len(bad) for r, bad in POISON.items()}
        assert rejected("too_many_domains") > FLOOD / 2  # each run lets a few in

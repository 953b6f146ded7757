"""No example is lost and none is counted twice, whatever happens to the instances."""

import pytest

from tests.faults.ledger import Miscount
from tests.faults.trial import Trial
from tests.support.daemon import eventually


def test_counts_stay_exact_through_kills(broker, tmp_path):
    with Trial(broker, tmp_path) as trial:
        trial.begin(instances=2)
        trial.suffer("kill_at_random", "kill_after_commit")
        trial.kill_before_commit()
        trial.suffer("kill_during_restore")
        trial.verdict()


def test_counts_stay_exact_from_one_instance_to_three_and_back_and_through_freezes(
    broker, tmp_path
):
    with Trial(broker, tmp_path) as trial:
        trial.begin()
        trial.suffer("scale", "freeze", "scale")
        eventually(trial.shown_once)
        assert len(trial.live) == 3
        trial.suffer("scale", "freeze_in_commit", "scale")
        assert len(trial.live) == 1
        trial.verdict()


@pytest.mark.parametrize(
    ("sabotage", "fault"),
    [("offsets_after_counts", "kill_after_commit"), ("read_uncommitted", "abort_input")],
)
def test_the_suite_fails_without_transactions(broker, tmp_path, sabotage, fault):
    with Trial(broker, tmp_path, sabotage=[sabotage]) as trial:
        trial.begin()
        trial.suffer(fault)
        with pytest.raises(Miscount, match="counted twice"):
            trial.verdict()

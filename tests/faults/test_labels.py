"""True labels give exact figures through their own mishaps, and through those of the instances."""

from tests.faults.trial import Trial


def test_labels_stay_exact_through_a_gap_reused_ids_and_a_rolling_change(broker, tmp_path):
    with Trial(broker, tmp_path, rate=200) as trial:
        trial.begin(instances=2)
        trial.gap_in_labels()
        trial.reuse_ids()
        trial.roll_out_a_threshold()
        trial.gap_in_labels()
        trial.verdict()
        assert trial.labelled.figures()["reported"]["a"][0] == 1200

"""Late labels on a real broker, while instances come and go."""

import csv
import json

import numpy as np
import pytest

from streamacc._records.record import Incoming
from tests.support.daemon import warning_codes
from tests.support.stream import Stream
from tests.truth.trial import Trial


def undisturbed(trial):
    """The audited errors that one process finds, given everything at once."""
    stream = Stream(domains=trial.config["domains"], estimation={"methods": ["majority"]})
    stream.send(*trial.examples(np.arange(len(trial.truth)))).refresh()
    feeds = {"parcels": trial.followed_up, "fraud": trial.truth, "cards": trial.looked_into}
    for domain, labelled in feeds.items():
        for id_ in np.flatnonzero(labelled).tolist():
            value = json.dumps({"domain": domain, "id": id_, "label": int(trial.truth[id_])})
            stream.pipeline.read_label(Incoming("truth", 0, 0, 0, value.encode()), stream.now)
    return stream.refresh(after=10)


def test_kills_and_rebalances_lose_no_label_and_every_kind_gives_the_true_errors(broker, tmp_path):
    with Trial(broker, tmp_path, examples=15_000, sample=10_000) as trial:
        first = trial.start().ready()
        trial.play(0)
        second = trial.start()
        trial.play(1)
        second.ready()
        trial.play(2)
        first.kill()
        trial.play(3)
        trial.start().ready()
        trial.play(4)
        second.kill()
        trial.play(5)
        found, expected = trial.outcome(), undisturbed(trial)
        for domain, record in found.items():
            assert record["audit"]["labels"] == expected[domain].audit.labels
            assert "unmatched_labels" not in warning_codes(record)
            for name, error in trial.errors.items():
                figures, exact = record["classifiers"][name], expected[domain].classifiers[name]
                assert figures["error"] == pytest.approx(error, abs=0.02)
                if domain != "cards":
                    assert figures["audited"]["error"] == pytest.approx(exact.audited.error)
                    assert figures["audited"]["error"] == pytest.approx(error, abs=0.02)
        queued, flagged = found["cards"]["classifiers"]["a"], trial.outputs[:, 0] == 1
        assert queued["precision"]["1"] == pytest.approx(trial.truth[flagged].mean())
        assert queued["recall"]["1"] == pytest.approx(flagged[trial.truth == 1].mean(), abs=0.03)

        done = trial.streamacc("mistakes", "--domain", "fraud", "--classifier", "b")
        ids = [int(row["id"]) for row in csv.DictReader(done.stdout.splitlines())]
        assert len(ids) == 20, done.stderr
        assert (trial.outputs[ids, 0] != trial.outputs[ids, 1]).all()

"""`calibrated` in the daemon: on a clock that the test keeps, and on a real broker."""

import time
from collections import defaultdict
from datetime import datetime

import pytest

from tests.support.commands import rows_of, streamacc, write_csv
from tests.support.daemon import Deployment, eventually
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch, batch_of, codes

WINDOW = {"duration": "10m", "pane": "1m"}


def reference_of(errors, folder):
    return str(write_csv(folder / "reference.csv", rows_of(simulate(errors, 3000, seed=999))))


def test_it_leads_where_there_is_a_reference_and_only_methods_with_figures_follow(tmp_path):
    known = {"reference": reference_of([0.1] * 3, tmp_path)}
    stream = Stream(domains={"lone": known, "three": known})
    stream.send(batch(500, "lone", [0.1]), batch(500, "three", [0.1] * 3))
    stream.send(batch(500, "unknown", [0.1])).refresh()
    found = defaultdict(list)
    for (domain, method), estimate in stream.published.estimates.items():
        found[domain].append((method, estimate.status))
    assert found == {
        "lone": [("calibrated", "ok")],
        "three": [(method, "ok") for method in ("calibrated", "auto", "ar", "map")],
        "unknown": [(method, "unidentifiable") for method in ("auto", "ar", "map")],
    }


def test_a_window_after_one_of_four_breaks_each_is_within_two_points(tmp_path):
    domain = {"reference": reference_of([0.05] * 4, tmp_path), "methods": ["calibrated"]}
    stream = Stream(window=WINDOW, defaults=domain)
    for minute in range(23):
        errors = [0.05, 0.05, 0.05, 0.25 if minute >= 12 else 0.05]
        found = stream.send(batch(500, errors=errors, seed=minute)).refresh(after=60)["spam"]
        assert minute >= 12 or not found.warnings
    assert list(found.errors.values()) == pytest.approx(errors, abs=0.02)
    assert "unlike_reference" in codes(found)
    assert [figures.drift.degraded for figures in found.classifiers.values()] == [0, 0, 0, 1]


def test_answers_move_the_estimate_though_the_counts_stand_still(tmp_path):
    domain = {"reference": reference_of([0.05], tmp_path), "audit": {"budget": 20_000}}
    stream, live = Stream(window=WINDOW, defaults=domain), simulate([0.3], 2000, domain="spam")
    stream.send(batch_of(live, ids=list(range(2000)))).refresh()
    before, requests = stream.refresh(after=90)["spam"], stream.published.requests
    assert len(requests) > 100
    assert (before.basis, before.errors["c00"]) == (("reference",), pytest.approx(0.05, abs=0.02))
    for request in requests:
        stream.answer(domain="spam", id=request.id, label=int(live.truth[int(request.id)]))
    after = stream.refresh(after=1)["spam"]
    low, high = after.classifiers["c00"].interval
    assert 0.2 < low < live.true_errors()["c00"] < high < 0.4
    assert codes(after) == {"labels_contradict_reference"}


def test_two_instances_and_a_restart_agree_with_the_file_command(broker, tmp_path):
    """The reference is wrong, so the figures are right only if the labels survive."""
    reference = reference_of([0.05, 0.05], tmp_path)
    live = {d: simulate([0.2, 0.3], 3000, seed=n, domain=d) for n, d in enumerate("abc")}
    rows = [
        {"domain": domain, "id": number, **row}
        for domain, sample in live.items()
        for number, row in enumerate(rows_of(sample))
    ]
    labelled = [row for row in rows if row["id"] % 15 == 0 and row["domain"] != "c"]
    sheet = [{"domain": r["domain"], "id": r["id"], "label": r["truth"]} for r in labelled]
    answers = [
        answer | {"outputs": {"c00": row["c00"], "c01": row["c01"]}}
        for answer, row in zip(sheet, labelled, strict=True)
    ]
    domain = {"reference": reference, "methods": ["calibrated"], "audit": {"random_labels": True}}
    with Deployment(broker, tmp_path, defaults=domain) as deployment:
        files = (
            write_csv(tmp_path / "live.csv", rows),
            "--gold",
            write_csv(tmp_path / "s.csv", sheet),
        )
        first, second = deployment.start().ready(), deployment.start().ready()
        expected = streamacc("estimate", *files, "-c", first.config_path, "--json").records
        assert [len(record["basis"]) for record in expected] == [2, 2, 1]

        def agrees(since):
            latest = deployment.settled(dict.fromkeys(live, 3000), "calibrated")
            for wanted in expected:
                found = latest[wanted["domain"]]
                assert datetime.fromisoformat(found["time"]).timestamp() > since
                for name, figures in wanted["classifiers"].items():
                    own, error = found["classifiers"][name], figures["error"]
                    assert own["error"] == pytest.approx(error, abs=1e-3)
                    # Only a file shows that the labelled fifteenth is of this very window, so
                    # the daemon has about that much more to doubt.
                    ends = [error + (end - error) * 15 / 14 for end in figures.get("interval", ())]
                    assert own.get("interval", []) == pytest.approx(ends, abs=2e-3)
            return True

        deployment.send([batch_of(sample, ids=list(range(3000))) for sample in live.values()])
        deployment.send(answers, deployment.config["kafka"]["audit_answers_topic"])
        eventually(lambda: agrees(since=0))
        first.kill()
        assert second.stop() == 0
        stopped = time.time()
        deployment.start()
        eventually(lambda: agrees(since=stopped))

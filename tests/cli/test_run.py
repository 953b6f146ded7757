"""`run --input`: the daemon between JSON Lines and stdout."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.commands import streamacc
from tests.support.stream import batch

YESTERDAY = 1_700_000_000


@pytest.fixture
def command(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("http: {port: 0}\nestimation: {interval: 1s, methods: [ar]}")
    return [sys.executable, "-m", "streamacc", "run", "-c", config, "--input"]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def run(command, text):
    done = subprocess.run([*command, "-"], input=text, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_the_final_estimates_are_those_of_estimate_and_a_bad_line_is_skipped(command, tmp_path):
    (path := tmp_path / "outputs.jsonl").write_text(lines(batch(500), batch(700, seed=1)))
    (*_, final), log = run(command, "\ufeff" + path.read_text().replace("\n", "\r\n\n{oops\n"))
    (offline,) = streamacc("estimate", path, "--method", "ar", "--json").records
    assert final["classifiers"] == offline["classifiers"]
    assert "counted 1,200 examples; rejected 2 records, 2 not_json" in log


def test_an_old_log_replays_by_its_own_clock_and_a_stray_date_empties_nothing(command):
    records = [batch(10, timestamp=YESTERDAY + 600 * n) for n in range(20)]
    records.insert(10, batch(10, timestamp="2099-01-01T00:00:00Z"))
    estimates, _ = run(command, lines(*records))
    assert len(estimates) > 15
    assert estimates[0]["time"].startswith("2023-11-14")
    assert [estimate["window"]["examples"] for estimate in estimates[7:]] == [70] * len(
        estimates[7:]
    )


def test_the_end_of_input_closes_the_joins_that_are_pending(command):
    pieces = [{"domain": "d", "id": n, "classifier": c, "output": 1} for c in "ab" for n in (1, 2)]
    assert run(command, lines(*pieces))[0][-1]["window"]["examples"] == 2


@pytest.mark.parametrize("topic", ["classifier-outputs", "outcomes"])
def test_a_file_may_have_the_name_of_a_topic(topic, command, tmp_path):
    with (tmp_path / "config.yaml").open("a") as config:
        config.write("\ndefaults: {truth: {reported: random, within: 1d}, methods: [majority]}")
        config.write("\nkafka: {truth_topics: [outcomes]}\ninputs: {outcomes: {id: value.txn,")
        config.write(" domain: value.domain, label: value.fraud}}")
    examples = [{"domain": "d", "id": n, "outputs": {"a": 1}} for n in range(4)]
    labels = [{"domain": "d", "id": n, "label": int(n > 0)} for n in range(4)]
    (tmp_path / topic).write_text(lines(*examples, *labels))
    done = subprocess.run([*command, topic], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1])["classifiers"]["a"]["audited"]["error"] == 0.25


def test_estimates_come_while_a_pipe_is_open_and_sigterm_ends_it_cleanly(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "-"], **pipes) as daemon:
        print(lines(batch(500)), file=daemon.stdin, flush=True)
        assert json.loads(daemon.stdout.readline())["window"]["examples"] == 500
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0


def test_an_input_of_which_nothing_counts_is_an_error(command):
    done = subprocess.run([*command, "-"], input=b"[{}, {}]", capture_output=True, check=False)
    assert done.returncode == 2
    assert b"one JSON object a line" in done.stderr

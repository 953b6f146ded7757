import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from streamacc import StreamaccError
from streamacc._cli import estimate
from streamacc._cli.main import COMMANDS
from tests.support.commands import streamacc, write_csv

ROOT = Path(__file__).parents[2]


@pytest.fixture
def words(tmp_path):
    return write_csv(tmp_path / "f.csv", [{"a": "x", "b": "x"}, {"a": "y", "b": "y"}])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_takes_a_config(command):
    ran = streamacc(command, "--help")
    assert ran.code == 0
    assert "--config" in ran.out


def test_the_version_is_printed_and_no_command_is_bad_usage():
    assert streamacc("--version").out.startswith("streamacc 1.")
    assert streamacc().code == 2


def test_a_bad_config_is_one_line_and_exit_2(words):
    ran = streamacc("estimate", words, "-c", "none.yaml")
    assert (ran.code, ran.err) == (
        2,
        "streamacc: cannot read none.yaml: No such file or directory\n",
    )


@pytest.mark.parametrize(
    ("ending", "said"), [(StreamaccError("no"), "streamacc: no\n"), (KeyboardInterrupt(), "")]
)
def test_other_endings_exit_with_1_and_no_traceback(words, monkeypatch, ending, said):
    def main(args, config):
        raise ending

    monkeypatch.setattr(estimate, "main", main)
    ran = streamacc("estimate", words)
    assert (ran.code, ran.err) == (1, said)


def test_logs_follow_the_config(words, tmp_path):
    def logged(text):
        (config := tmp_path / "config.yaml").write_text(text)
        return streamacc("estimate", words, "-c", config).err

    assert "INFO    found 2 classes" in logged("")
    (record,) = streamacc("estimate", words, "--json").records
    assert f"precision and recall are of {record['positive']!r}" in logged("")
    assert json.loads(logged("log: {format: json}"))["level"] == "info"
    assert logged("log: {level: warning}") == ""


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(tmp_path, flags):
    path = write_csv(tmp_path / "f.csv", [{"a": 1, "b": 0}])
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "streamacc", "estimate", path, *flags]
    ran = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (1, b"")


def after_estimating(expression, *flags, **environment):
    """Its value in a process of its own, which has just estimated the example file."""
    script = (
        "import json, os, sys; from streamacc._cli.main import main; "
        f"assert main(sys.argv[1:]) == 0; print(json.dumps({expression}))"
    )
    command = [sys.executable, "-c", script, "estimate", ROOT / "examples/spam.csv", *flags]
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | environment)
    return json.loads(printed.splitlines()[-1])


def test_estimating_a_file_loads_only_what_it_runs():
    unwanted = {"fastavro", "google.protobuf", "jinja2", "kafka", "pandas", "prometheus_client"}
    unwanted |= {"dateutil", "importlib.metadata", "scipy", "yaml"}
    unwanted |= {"http.server", "streamacc._kafka", "streamacc._library", "streamacc._web"}
    unwanted |= {f"streamacc._methods.{name}" for name in ("bayes", "calibrated", "logic", "paper")}
    loaded = set(after_estimating("list(sys.modules)"))
    assert "streamacc._methods.auto" in loaded
    assert loaded & unwanted == set()


def test_blas_starts_no_threads():
    pools = "__import__('threadpoolctl').threadpool_info()"
    found = after_estimating(pools, "--method", "ar", OPENBLAS_NUM_THREADS="2")
    assert {pool["num_threads"] for pool in found} == {1}

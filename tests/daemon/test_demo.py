"""The demo tells its story, wherever streamacc was installed from."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.faults.trial import admin
from tests.support.broker import free_port
from tests.support.daemon import Deployment
from tests.support.programs import require

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_story(told):
    acts = re.split(r"^\d/6 ", told, flags=re.MULTILINE)[1:]
    well, bad_release, rolled_back, neglected, fooled, challenged = acts
    assert re.findall(r"^ *(\w+) .*%.* degraded", bad_release, re.MULTILINE) == ["bert"]
    assert re.findall("Degraded: (.*?) fell .*? where (.*?),", neglected) == [
        ("gbdt's recall", "language is pt")
    ]
    assert "steady" in well
    assert "degraded" not in well + rolled_back
    assert "audit_contradicts_estimate" in fooled
    assert re.findall(r"^ *(\w+) .*] +better by", challenged, re.MULTILINE) == ["retrained"]
    assert re.findall(r"(\w+) is better than the champion", challenged) == ["retrained"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of what is needed to build the package."""
    folder, git = tmp_path_factory.mktemp("source"), require("git")
    for name in "pyproject.toml", "README.md", "Makefile", ".gitignore":
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "streamacc", folder / "streamacc")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Source"]:
        run(git, *command, cwd=folder)
    return folder


def wheel(source, folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def git_url(source, _):
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared, so that the dependencies are installed once."""
    run(sys.executable, "-m", "venv", "--without-pip", folder := tmp_path_factory.mktemp("venv"))
    return folder


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_and_the_labelling_page_run_when_installed_from_a(package, source, venv, tmp_path):
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "uninstall", "--yes", "streamacc")
    run(*pip, "install", "--no-compile", package(source, tmp_path))
    outside = os.environ | {"PYTHONPATH": ""}
    demo = [venv / "bin/streamacc", "demo", "--duration", "1", "--port", str(free_port())]
    check_story(run(*demo, cwd=tmp_path, env=outside))

    (tmp_path / "sheet.csv").write_text("domain,id,probability,label\nspam,m-1,0.5,\n")
    label = [demo[0], "label", "sheet.csv", "--port", "0"]
    with subprocess.Popen(label, cwd=tmp_path, env=outside, stderr=subprocess.PIPE) as labelling:
        try:
            with urlopen(labelling.stderr.readline().split()[-1].decode(), timeout=30) as page:
                assert b"Nothing is left to label" in page.read()
        finally:
            labelling.kill()


def test_make_demo_does_its_own_set_up(source, tmp_path):
    run(require("git"), "clone", source, tmp_path)
    flags = f"ARGS=--duration 1 --port {free_port()}"
    make = require("make"), "demo", f"PYTHON={sys.executable}", flags
    uncompiled = os.environ | {"PIP_COMPILE": "0"}  # the demo imports little of what is installed
    check_story(run(*make, cwd=tmp_path, env=uncompiled))
    found = run("bash", "-c", "source .venv/bin/activate && command -v streamacc", cwd=tmp_path)
    assert found.strip() == str(tmp_path / ".venv/bin/streamacc")


def test_the_demo_goes_through_a_broker_on_topics_of_its_own(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        flags = ["--bootstrap", broker.bootstrap, "--duration", 12, "--port", free_port()]
        done = deployment.streamacc("demo", *flags)
        assert done.returncode == 0, done.stderr
        assert "true error" in done.stdout
        demo = f"{deployment.name}-demo-"
        deployment.output = f"{demo}estimates"
        assert deployment.estimates()["spam", "auto"]["status"] == "ok"
        assert deployment.read(f"{demo}answers")
        with admin(deployment) as client:
            made = [name for name in client.list_topics() if name.startswith(deployment.name)]
        assert [name for name in made if not name.startswith(demo)] == []

"""The manual's commands run, its examples load, and its links lead somewhere."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from streamacc._config.config import parse_config
from tests.support import kinds
from tests.support.daemon import Deployment, eventually
from tests.support.fraud import QUEUE, Fraud

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", PAGES[page].read_text(), re.DOTALL)


def commands(page):
    return re.findall(r"^(?:.* \| )?streamacc .*", "\n".join(blocks(page, "sh")), re.MULTILINE)


def write_table(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.fixture
def shell(tmp_path):
    """Starts a command in a folder with the files that the manual speaks of."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples/spam.csv", tmp_path / "outputs.csv")
    write_table(tmp_path / "answers.csv", kinds.outputs(kinds.answers(200)))
    write_table(tmp_path / "judged.csv", {"prompt": [*"AB"] * 150, "judge": [0, 1, 1] * 100})
    write_table(tmp_path / "sensors.csv", kinds.outputs(kinds.values(200)))
    write_table(tmp_path / "validation.csv", kinds.values(200, seed=1))
    outputs, labels, _ = Fraud(per_day=100).log(14)
    write_table(tmp_path / "last-quarter.csv", outputs)
    write_table(tmp_path / "labels.csv", labels)
    truth = {"flagged": QUEUE, "reported": "positives", "within": "12d", "share": 0.6}
    (tmp_path / "queue.yaml").write_text(json.dumps({"defaults": {"truth": truth}}))
    (tmp_path / "config.yaml").write_text("http: {port: 0}")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE, "text": True}
    return lambda command: subprocess.Popen(["bash", "-c", command], **options)


def output_of(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, process.args
    return output


@pytest.mark.parametrize(
    "page", sorted(filter(commands, PAGES.keys() - {"README", "drift", "walkthrough"}))
)
def test_the_commands_that_need_no_broker_run(page, shell, tmp_path):
    for command in commands(page):
        printed = output_of(shell(command))
        if (sheet := tmp_path / "sheet.csv").exists():
            sheet.write_text(sheet.read_text().replace(",\n", ",1\n"))
        assert printed or "> sheet.csv" in command


def test_the_readme_gets_a_newcomer_running(broker, shell, tmp_path):
    estimate, run, send, watch = commands("README")
    (table,) = blocks("README", "text")
    shown, printed = (re.findall(r"([\d.]+)%", t) for t in (table, output_of(shell(estimate))))
    assert list(map(float, printed)) == pytest.approx(list(map(float, shown)), abs=0.11)
    with Deployment(broker, tmp_path, http={"port": 0}) as deployment:
        deployment.config["estimation"] = {"interval": "1s"}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(deployment.config))
        daemon, watching = shell(f"exec {run.rstrip('&')}"), None
        try:
            output_of(shell(send))
            deployment.send([blocks("README", "json")[0].encode()])
            deployment.settled({"spam": 2001}, "auto")
            watching = shell(f"exec {watch}")
            assert any("2,001 examples" in line for line in watching.stdout)
            eventually(lambda: shell(*commands("drift")).wait() == 0)
            daemon.send_signal(signal.SIGTERM)
            assert daemon.wait(60) == 0
        finally:
            for process in filter(None, [daemon, watching]):
                process.kill()
                process.communicate()


def examples(language, pattern, but):
    """A case for each match in the blocks of that language, on every page but one."""
    found = [
        pytest.param(text, id=page)
        for page in sorted(PAGES.keys() - {but})
        for block in blocks(page, language)
        for text in re.findall(pattern, block, re.MULTILINE | re.DOTALL)
    ]
    assert found
    return found


@pytest.mark.parametrize("text", examples("yaml", ".+", but="deployment"))  # Prometheus's config
def test_a_config_loads(text):
    parse_config(yaml.load(text, yaml.BaseLoader))


@pytest.mark.parametrize("text", examples("json", r"^{.*?}$(?=\n{|\Z)", but="inputs"))  # not ours
def test_a_record_fits_a_schema(text):
    schemas = (json.loads(path.read_text()) for path in ROOT.glob("docs/schemas/*.json"))
    assert any(Draft202012Validator(schema).is_valid(json.loads(text)) for schema in schemas)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_architecture_names_real_paths():
    paths = re.findall(r"`(_[\w/.]+)`", PAGES["architecture"].read_text())
    assert paths
    assert [path for path in paths if not (ROOT / "streamacc" / path).exists()] == []

"""Every command of docs/walkthrough.md, on a real broker and under a real Prometheus."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.broker import HOST, free_port
from tests.support.daemon import Deployment, eventually, merged, warning_codes
from tests.support.prometheus import Monitoring
from tests.test_docs import ROOT, blocks


def test_the_walkthrough_leads_to_an_alert_and_a_promotion(broker, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    port, deployment = free_port(), Deployment(broker, tmp_path)
    ours = {"kafka": deployment.config["kafka"], "http": {"port": port}}
    config = merged(yaml.safe_load(*blocks("walkthrough", "yaml")), ours)
    (tmp_path / "digits.yaml").write_text(
        yaml.safe_dump(config | {"estimation": {"interval": "1s"}})
    )
    script = "\n".join(blocks("walkthrough", "sh")).replace("9464", str(port))
    train, estimate, run, monday, tuesday, scrape, *label, watch = script.splitlines()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": env, "text": True}

    def output_of(command):
        return subprocess.check_output(["bash", "-c", command], timeout=120, **options)

    def started(command):
        arguments = ["bash", "-c", f"exec {command.rstrip('&')}"]
        process = stack.enter_context(
            subprocess.Popen(arguments, stdout=subprocess.PIPE, **options)
        )
        stack.callback(process.kill)
        return process

    def latest(examples):
        record = deployment.settled({"odd": examples}, "calibrated")["odd"]
        return record | record["classifiers"]

    def alerts():
        return {notice["labels"]["alertname"] for notice in monitoring.notices}

    output_of(train)
    assert "reference" in output_of(estimate)
    with ExitStack() as stack:
        started(run)
        output_of(monday)
        eventually(lambda: deployment.read(f"{deployment.name}-requests"))
        healthy = latest(350)
        assert (healthy["basis"], warning_codes(healthy)) == (["reference"], set())
        assert healthy["prod"]["error"] < 0.08

        monitoring = stack.enter_context(Monitoring(tmp_path, f"{HOST}:{port}"))
        output_of(tuesday)
        eventually(lambda: "StreamaccOutputsShifted" in alerts())
        assert 'streamacc_estimate_warning{domain="odd"' in output_of(scrape)
        named = {each["code"]: each.get("classifiers") for each in latest(797)["warnings"]}
        assert named["unlike_reference"] == ["prod"]

        eventually(lambda: latest(797)["audit"]["pending"] > healthy["audit"]["pending"] + 100)
        for command in label:
            output_of(command)
        eventually(lambda: latest(797)["audit"]["labels"] == 100)
        decided = latest(797)
        assert decided["basis"] == ["agreement", "reference", "labels"]
        assert decided["next"]["versus"]["verdict"] == "better"
        assert decided["prod"]["interval"][0] > healthy["prod"]["error"]
        assert any("better" in line for line in started(watch).stdout)

"""Every command of docs/tutorial.md, on a real broker and under a real Prometheus."""

import subprocess

import yaml

from tests.support.broker import HOST, free_port
from tests.support.daemon import Deployment, eventually, merged, warning_codes
from tests.support.manual import Shell, blocks, commands
from tests.support.prometheus import Monitoring


def test_the_tutorial_leads_to_an_alert_and_a_promotion(broker, tmp_path):
    port, deployment = free_port(), Deployment(broker, tmp_path)
    ours = {"kafka": deployment.config["kafka"], "http": {"port": port}}
    (written,) = blocks("yaml", "tutorial")
    config = merged(yaml.safe_load(written.code), ours)
    (tmp_path / "digits.yaml").write_text(
        yaml.safe_dump(config | {"estimation": {"interval": "1s"}})
    )
    script = [c.replace("9464", str(port)) for b in blocks("sh", "tutorial") for c in commands(b)]
    train, estimate, run, monday, tuesday, scrape, *label, watch = script

    def latest(examples):
        record = deployment.settled({"odd": examples}, "calibrated")["odd"]
        return record | record["classifiers"]

    def alerts():
        return {notice["labels"]["alertname"] for notice in monitoring.notices}

    with Shell(tmp_path) as shell:
        shell.output_of(train)
        assert "reference" in shell.output_of(estimate)
        shell.start(run)
        shell.output_of(monday)
        eventually(lambda: deployment.read(f"{deployment.name}-requests"))
        healthy = latest(350)
        assert (healthy["basis"], warning_codes(healthy)) == (["reference"], set())
        assert healthy["prod"]["error"] < 0.08

        monitoring = shell.enter_context(Monitoring(tmp_path, f"{HOST}:{port}"))
        shell.output_of(tuesday)
        eventually(lambda: "StreamaccOutputsShifted" in alerts())
        assert 'streamacc_estimate_warning{domain="odd"' in shell.output_of(scrape)
        named = {each["code"]: each.get("classifiers") for each in latest(797)["warnings"]}
        assert named["unlike_reference"] == ["prod"]

        eventually(lambda: latest(797)["audit"]["pending"] > healthy["audit"]["pending"] + 100)
        for command in label:
            shell.output_of(command)
        eventually(lambda: latest(797)["audit"]["labels"] == 100)
        decided = latest(797)
        assert decided["basis"] == ["agreement", "reference", "labels"]
        assert decided["next"]["versus"]["verdict"] == "better"
        assert decided["prod"]["interval"][0] > healthy["prod"]["error"]
        assert any("better" in line for line in shell.start(watch, stdout=subprocess.PIPE).stdout)

"""The deployment files, under every validator that needs no container engine."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from streamacc._files.config_file import load_config
from streamacc._views.conditions import CONDITIONS
from streamacc._web.routes import Routes
from tests.support.programs import require
from tests.support.prometheus import DEPLOY
from tests.web.views import Daemon

ROOT = DEPLOY.parent
SCRIPT = Path(sys.executable).with_name("streamacc")


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def passes(program, *arguments):
    done = subprocess.run([require(program), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def alerts():
    groups = read("prometheus/rules.yml")["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}


@pytest.fixture(scope="module")
def manifests():
    documents = yaml.safe_load_all((DEPLOY / "kubernetes/streamacc.yaml").read_text())
    return {document["kind"]: document for document in documents}


def test_prometheus_accepts_its_config_and_the_rules():
    assert "rules found" in passes(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_the_rules_pass_their_unit_tests():
    passes("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")


def test_every_alert_is_tested_both_quiet_and_firing(alerts):
    tests = read("prometheus/rules_test.yml")["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", ())]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(name, firing) for name in alerts for firing in (False, True)}


def test_every_alert_points_to_its_own_runbook_entry(alerts):
    entries = re.findall(
        r"^### (Streamacc\w+)$", (ROOT / "docs/running.md").read_text(), re.MULTILINE
    )
    assert entries == list(alerts)
    for name, rule in alerts.items():
        assert rule["annotations"]["runbook"] == f"docs/running.md#{name.lower()}"


def test_the_steps_on_the_page_are_the_runbook_s():
    runbook = (ROOT / "docs/running.md").read_text()
    for condition in CONDITIONS.values():
        assert "".join(f"{n}. {step}\n" for n, step in enumerate(condition.steps, 1)) in runbook


def test_alertmanager_accepts_its_config_whose_alerts_all_exist(alerts):
    config = DEPLOY / "alertmanager/alertmanager.yml"
    passes("amtool", "check-config", config)
    assert set(re.findall(r"Streamacc\w+", config.read_text())) <= set(alerts)


def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source():
    dashboard = json.loads((DEPLOY / "grafana/dashboards/streamacc.json").read_text())
    assert dashboard["templating"]["list"][0]["type"] == "datasource"
    for panel in dashboard["panels"]:
        if panel["type"] != "row":
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            assert panel["datasource"]["uid"] == "${datasource}"


def test_tables_of_the_dashboard_show_a_name_such_as_42_as_text():
    """Grafana formats any text that looks like a number, unless its unit is `string`."""
    panels = json.loads((DEPLOY / "grafana/dashboards/streamacc.json").read_text())["panels"]
    units = {p["fieldConfig"]["defaults"]["unit"] for p in panels if p["type"] == "table"}
    assert units == {"string"}


def test_compose_accepts_its_file():
    passes("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "-q")


def test_the_services_of_compose_find_their_files_and_each_other():
    services = read("compose.yaml")["services"]
    volumes = [v.split(":") for service in services.values() for v in service.get("volumes", ())]
    mounted = {inside: DEPLOY / outside for outside, inside, _ in volumes}
    assert all(path.exists() for path in mounted.values())
    (provider,) = read("grafana/provisioning/dashboards/streamacc.yml")["providers"]
    assert (mounted[provider["options"]["path"]] / "streamacc.json").exists()

    config = load_config(mounted[services["streamacc"]["command"][-1]])
    assert config.http.host == "0.0.0.0"
    (broker,) = config.kafka.bootstrap_servers
    assert f"//{broker}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]

    prometheus = read("prometheus/prometheus.yml")
    (source,) = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    for address in (
        *prometheus["scrape_configs"][0]["static_configs"][0]["targets"],
        *prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"],
        source["url"].removeprefix("http://"),
    ):
        service, port = address.split(":")
        assert services[service]["ports"] == [f"127.0.0.1:{port}:{port}"]


def test_the_image_is_built_from_files_that_exist_and_does_not_run_as_root():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    sources = [s for line in lines if re.match("COPY [^-]", line) for s in line.split()[1:-1]]
    assert all((ROOT / source).exists() for source in sources)
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert sources == admitted
    assert re.fullmatch(
        r"USER [1-9]\d*:\d+", [line for line in lines if line.startswith("USER")][-1]
    )


def test_the_manifests_fit_the_kubernetes_schemas(manifests):
    for manifest in manifests.values():
        kubernetes_validate.validate(manifest, "1.30", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifests["Service"] | {"spce": {}}, "1.30", strict=True)


def test_the_pod_s_config_loads_and_its_probes_reach_real_routes(manifests, tmp_path):
    (tmp_path / "config.yaml").write_text(manifests["ConfigMap"]["data"]["config.yaml"])
    http = load_config(tmp_path / "config.yaml").http
    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert (http.host, http.port) == ("0.0.0.0", container["ports"][0]["containerPort"])
    joining = Routes(Daemon(delay="joining"), detailed_metrics=False)
    for probe, status in ("startupProbe", 200), ("livenessProbe", 200), ("readinessProbe", 503):
        assert joining.answer(container[probe]["httpGet"]["path"]).status == status


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/streamacc.service").read_text()
    path = tmp_path / "streamacc.service"
    path.write_text(unit.replace("/opt/streamacc/bin/streamacc", shlex.quote(str(SCRIPT))))
    assert path.name not in passes("systemd-analyze", "verify", path)

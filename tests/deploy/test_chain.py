"""Kafka → streamacc → Prometheus → Alertmanager → a webhook, each of them the real program."""

import json
import re
import subprocess
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from markupsafe import escape
from msgspec.structs import replace

from streamacc._metrics import METRICS, Noise
from streamacc._results import Notice
from tests.deploy.traffic import DOMAIN, HEALTHY, SETTINGS, WithLoneModel
from tests.support.broker import HOST
from tests.support.daemon import Deployment, eventually
from tests.support.programs import require
from tests.support.prometheus import DEPLOY, Monitoring
from tests.web import views

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/streamacc.json").read_text())
VARIABLES = {"$job": "streamacc", "$__rate_interval": "15s"}
WARNED = {
    "outputs_shifted": "StreamaccOutputsShifted",
    "unlike_reference": "StreamaccReferenceOutdated",
    "labels_not_random": "StreamaccLabelsNotRandom",
    "unmatched_labels": "StreamaccLabelsUnmatched",
}
MADE_UP = [
    views.refusal("healthy pair"),
    views.refusal("warned", warnings=tuple(Notice(code, "") for code in WARNED)),
    views.segmented("42", value=DOMAIN),
    replace(views.contest(), classifiers={"next": views.contest().classifiers["next"]}),
    views.compared(views.with_every_metric(views.prompts(judges=1))),
    views.sensors(),
    views.MEASURED,
]
DOMAINS = sorted([DOMAIN, "fraud", *(record.domain for record in MADE_UP)])


class SecondInstance(views.Daemon):
    """Serves records of the kinds that the real stream does not bring about."""

    def views(self):
        now = datetime.now(UTC)
        return {each.domain: views.view(replace(each, time=now), minutes=0) for each in MADE_UP}


def degraded(monitoring, status):
    """The domains and classifiers of which the webhook has heard that."""
    heard = (notice["labels"] for notice in monitoring.notices if notice["status"] == status)
    name = "StreamaccClassifierDegraded"
    return {(each["domain"], each["classifier"]) for each in heard if each["alertname"] == name}


@pytest.fixture(scope="module")
def incident(broker, tmp_path_factory):
    """bert goes bad and recovers. At the same time a lone model loses half its recall, for good.

    Prometheus is still there afterwards, to be asked about it.
    """
    folder = tmp_path_factory.mktemp("chain")
    with Deployment(broker, folder, **SETTINGS) as deployment:
        traffic = WithLoneModel(deployment, folder)
        daemon = deployment.start().ready()
        started = time.time()
        with (
            SecondInstance().served(detailed_metrics=True) as second,
            Monitoring(
                folder, f"{HOST}:{daemon.port}", second.removeprefix("http://")
            ) as monitoring,
            traffic,
        ):
            eventually(lambda: monitoring.ask("query", query="streamacc_degraded")["result"])
            eventually(traffic.answer_requests)
            eventually(lambda: daemon.samples("streamacc_audited_error_ratio"))
            eventually(lambda: daemon.samples("streamacc_label_age_seconds", domain="fraud"))
            while_healthy = degraded(monitoring, "firing") | monitoring.alerts("fraud").keys()

            traffic.model = traffic.model.mistaking(0.6, among=[1])
            traffic.errors = HEALTHY | {"bert": 0.22}
            eventually(lambda: (DOMAIN, "bert") in degraded(monitoring, "firing"))
            metrics = daemon.get("/metrics")[1]
            time.sleep(5)  # several of Alertmanager's group intervals
            resolved_while_bad = degraded(monitoring, "resolved")

            traffic.errors = HEALTHY
            eventually(lambda: degraded(monitoring, "resolved"))
            yield SimpleNamespace(
                monitoring=monitoring,
                span={"start": started, "end": time.time()},
                too_early=while_healthy | resolved_while_bad,
                metrics=metrics,
                at_the_end=daemon.samples("streamacc_degraded", classifier="bert"),
            )


def test_the_alert_names_the_bad_classifier_and_resolves_once_it_recovers(incident):
    assert not incident.too_early
    assert degraded(incident.monitoring, "firing") == {(DOMAIN, "bert"), ("fraud", "prod")}
    assert degraded(incident.monitoring, "resolved") == {(DOMAIN, "bert")}
    assert [sample.value for sample in incident.at_the_end] == [0]
    summaries = [notice["annotations"]["summary"] for notice in incident.monitoring.notices]
    assert any(summary.startswith(f"bert in {DOMAIN} is worse") for summary in summaries)


def test_an_alert_links_to_the_page_of_its_domain(incident):
    (link,) = {
        notice["annotations"]["page"]
        for notice in incident.monitoring.notices
        if notice["labels"]["alertname"] == "StreamaccClassifierDegraded"
        and notice["labels"]["domain"] == DOMAIN
    }
    with urlopen(link, timeout=30) as page:
        assert f"<title>{escape(DOMAIN)} ·" in page.read().decode()


def test_a_lone_model_s_lost_recall_is_one_page_that_leads_to_its_figures(incident):
    monitoring = incident.monitoring
    held_back = {"StreamaccSegmentDegraded", "StreamaccObjectiveMissed"}
    eventually(lambda: held_back <= monitoring.alerts("fraud").keys())
    let_through = [name for name, active in monitoring.alerts("fraud").items() if active]
    assert let_through == ["StreamaccClassifierDegraded"]
    own = [notice for notice in monitoring.notices if notice["labels"].get("domain") == "fraud"]
    pages = [notice for notice in own if notice["labels"]["severity"] == "critical"]
    assert len({notice["group"] for notice in pages}) == 1
    assert {notice["status"] for notice in pages} == {"firing"}

    page = next(n["annotations"] for n in pages if n["labels"]["alertname"] in let_through)
    said = r"prod in fraud is worse than its baseline, judged by (labels|reference): "
    assert re.match(said, page["summary"])
    recalls = re.search(r"recall of class 1 went from (0\.\d+) to (0\.\d+)", page["summary"])
    assert float(recalls[1]) == pytest.approx(0.76, abs=0.06)
    assert float(recalls[2]) < 0.65
    with urlopen(page["page"], timeout=30) as response:
        text = response.read().decode()
    assert all(words in text for words in ("<title>fraud ·", "Degraded", "recall"))


def test_segments_and_warnings_alert_and_a_healthy_pair_does_not(incident):
    def heard():
        notices = (
            n
            for n in incident.monitoring.notices
            if n["labels"].get("domain") not in (DOMAIN, "fraud")
        )
        return {(n["labels"].get("domain"), n["labels"]["alertname"]): n for n in notices}

    segment = "42", "StreamaccSegmentDegraded"
    expected = {segment, *(("warned", alert) for alert in WARNED.values())}
    eventually(lambda: expected <= heard().keys())
    in_time = {("pass", "StreamaccErrorTooHigh")}  # which fires only if the test has been slow
    assert {(domain, alert) for domain, alert in heard() if domain} - in_time == expected
    summary = heard()[segment]["annotations"]["summary"]
    assert summary == f"bert in 42 is worse than its baseline where country is {DOMAIN}."


def test_promtool_passes_a_real_scrape(incident):
    command = [require("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=incident.metrics, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


def test_every_recording_rule_records_and_no_rule_fails(incident):
    groups = incident.monitoring.ask("rules")["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    recorded = [rule["name"] for rule in rules if rule["type"] == "recording"]
    assert [name for name in recorded if not has_data(incident, name)] == []


def test_every_query_of_the_dashboard_returns_data(incident):
    queries = [t["expr"] for panel in DASHBOARD["panels"] for t in panel.get("targets", ())]
    assert len(queries) > 30
    for query in queries:
        made_up = re.search("segment|versus|rmse|cost|roc_auc|_lower|_upper", query)
        domains = DOMAINS if made_up else [DOMAIN]
        assert any(has_data(incident, filled_in(query, domain)) for domain in domains), query


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_the_dashboard_shows_any_metric_for_the_domain_and_its_segments(incident, metric):
    panels = [p for p in DASHBOARD["panels"] if re.search(r"\$(metric|judged_by)", p["title"])]
    assert len(panels) == 3
    for panel in panels if metric.interval_field else panels[1:]:
        domain = "co" if issubclass(metric.reads, Noise) else "pass"
        queries = (filled_in(t["expr"], domain, metric.name) for t in panel["targets"])
        found = [has_data(incident, query) for query in queries]
        assert all(found[:3]) if metric.interval_field else any(found)


def test_the_dashboard_s_variables_offer_the_job_the_domain_and_the_metric(incident):
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": filled_in(series)}
        offered[variable["name"]] = incident.monitoring.ask(f"label/{label}/values", **match)
    assert offered == {
        "job": ["streamacc"],
        "domain": DOMAINS,
        "judged_by": ["error"],
        "metric": sorted(m.name for m in METRICS),
    }


def filled_in(query, domain=DOMAIN, metric="error"):
    chosen = {"${domain:raw}": domain, "${metric}": metric, "${judged_by}": metric}
    for variable, value in (VARIABLES | chosen).items():
        query = query.replace(variable, value)
    return query


def has_data(incident, query):
    found = incident.monitoring.ask("query_range", query=query, step=1, **incident.span)["result"]
    return any(value != "NaN" for series in found for _, value in series["values"])

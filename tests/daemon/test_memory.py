"""Audits and drift baselines outlive the process that made them."""

from tests.deploy.traffic import DOMAIN, HEALTHY, Traffic
from tests.support.daemon import Deployment, eventually, warning_codes
from tests.support.simulate import simulate
from tests.support.stream import batch_of


def test_an_audit_survives_a_kill_between_request_and_answer(broker, tmp_path):
    sample = simulate([0.2, 0.22, 0.25], 5000, domain="judged")
    fooled = sample.truth ^ (sample.truth.cumsum() % 4 == 0)  # what no agreement can show
    settings = {
        "window": {"duration": "10m", "pane": "2s"},
        "estimation": {"methods": ["auto"]},
        "defaults": {"audit": {"budget": 400 * 1800}},
    }
    with Deployment(broker, tmp_path, **settings) as deployment:
        topics = deployment.config["kafka"]
        instance = deployment.start().ready()
        deployment.send([batch_of(sample, ids=list(range(5000)))])
        requests = eventually(lambda: deployment.read(topics["audit_requests_topic"]))
        instance.kill()

        asked = [int(request["id"]) for _, request in requests]
        answers = [{"domain": "judged", "id": n, "label": int(fooled[n])} for n in asked]
        unasked = {"domain": "judged", "id": "complaint", "label": 1}
        deployment.send([*answers, unasked], topics["audit_answers_topic"])
        instance = deployment.start().ready()

        def audited():
            estimate = deployment.estimates()["judged", "auto"]
            assert (estimate["audit"]["labels"], estimate["audit"]["pending"]) == (len(asked), 0)
            return estimate

        estimate = eventually(audited)
        assert len(asked) >= 300
        assert deployment.read(topics["audit_requests_topic"]) == requests
        assert "audit_contradicts_estimate" in warning_codes(estimate)
        for name, column in batch_of(sample)["outputs"].items():
            error = instance.metric("streamacc_audited_error_ratio", classifier=name)
            assert abs(error - (fooled != column).mean()) < 0.1


def test_a_baseline_survives_a_restart_until_it_is_reset(broker, tmp_path):
    settings = {
        "window": {"duration": "4s", "pane": "1s"},
        "estimation": {"methods": ["auto"]},
        "defaults": {"drift": {"baseline": "1h"}},
    }
    with Deployment(broker, tmp_path, **settings) as deployment:

        def bert():
            return deployment.estimates()[DOMAIN, "auto"]["classifiers"]["bert"]["drift"]

        instance = deployment.start().ready()
        with Traffic(deployment) as traffic:
            assert not eventually(bert)["degraded"]
            assert instance.stop() == 0
            traffic.errors = HEALTHY | {"bert": 0.3}
            deployment.start().ready()
            eventually(lambda: bert()["degraded"])
            assert bert()["baseline"] < 0.1

            assert deployment.streamacc("reset-baseline", "no-such-domain").returncode == 2
            assert deployment.streamacc("reset-baseline", DOMAIN).returncode == 0
            eventually(lambda: bert()["baseline"] > 0.2 and not bert()["degraded"])

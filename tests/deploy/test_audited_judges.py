"""33 real LLM judges that are wrong together, an audit, and what Prometheus then shows."""

from datetime import datetime

import numpy as np

from benchmarks.datasets import load
from streamacc._summaries.cells import labels_of
from tests.support.broker import HOST
from tests.support.daemon import Deployment, eventually
from tests.support.prometheus import Monitoring
from tests.support.stream import batch_of

LABELS = 400
SETTINGS = {
    "window": {"duration": "20m", "pane": "2s"},  # requests are made as a pane ends
    "estimation": {"methods": None},
    "http": {"detailed_metrics": True},  # for the figures of each class
    "defaults": {"classes": [0, 1, 2, 3], "audit": {"budget": LABELS * 1800}},
}
WIDEST = {
    "headline_error": 0.09,
    "class_prevalence": 0.09,
    "class_precision": 0.25,
    "class_recall": 0.14,
}


def true_figures(judges):
    """By metric, and then by classifier and class."""
    truth, errors, precision, recall = judges.truth, {}, {}, {}
    for name, said in zip(judges.classifiers, labels_of(judges.cells).T, strict=True):
        errors[name, None] = np.mean((said != truth)[said >= 0])
        for label in np.unique(said[said >= 0]):
            precision[name, str(label)] = np.mean(truth[said == label] == label)
            recall[name, str(label)] = np.mean(said[(said >= 0) & (truth == label)] == label)
    return {
        "headline_error": errors,
        "class_precision": precision,
        "class_recall": recall,
        "class_prevalence": {(None, str(label)): np.mean(truth == label) for label in range(4)},
    }


def shown(monitoring, metric, keys):
    """The figures, and the two ends of their intervals, from one scrape."""
    query = f'{{__name__=~"streamacc_{metric}(_lower|_upper)?_ratio"}}'
    found = {}
    for series in monitoring.ask("query", query=query)["result"]:
        labels = series["metric"]
        assert labels.get("basis", "labels") == "labels"
        key = labels["__name__"], labels.get("classifier"), labels.get("class")
        found[key] = float(series["value"][1])
    ends = "", "_lower", "_upper"
    return np.array([[found[f"streamacc_{metric}{e}_ratio", *key] for key in keys] for e in ends])


def test_prometheus_shows_figures_that_agree_with_the_truth(broker, data, tmp_path):
    (judges,) = load("llmjudge_dl23")
    with Deployment(broker, tmp_path, **SETTINGS) as deployment:
        daemon, topics = deployment.start(), deployment.config["kafka"]
        with Monitoring(tmp_path, f"{HOST}:{daemon.port}") as monitoring:
            daemon.ready()
            deployment.send([batch_of(judges, ids=list(range(len(judges.truth))))])
            asked = eventually(lambda: deployment.read(topics["audit_requests_topic"]))
            answers = [
                {"domain": judges.name, "id": r["id"], "label": int(judges.truth[int(r["id"])])}
                for _, r in asked
            ]
            deployment.send(answers, topics["audit_answers_topic"])
            record = eventually(lambda: with_every_label(deployment, judges.name))
            eventually(lambda: has_scraped(monitoring, record))
            for metric, truths in true_figures(judges).items():
                check(metric, np.array(list(truths.values())), *shown(monitoring, metric, truths))


def check(metric, truth, value, low, high):
    """Each run draws other requests, and one unlucky draw moves all the figures together.

    So the 90% intervals are stretched, to about five standard deviations.
    """
    stretched = (value + 3 * (low - value) <= truth) & (truth <= value + 3 * (high - value))
    assert stretched.mean() >= 0.9, metric
    assert np.mean(high - low) < WIDEST[metric], metric
    # By agreement alone the errors are 0.1 off.
    assert np.abs(value - truth).mean() < 0.75 * WIDEST[metric], metric


def with_every_label(deployment, domain):
    record = deployment.estimates()[domain, "calibrated"]
    assert (record["audit"]["labels"], record["basis"]) == (LABELS, ["agreement", "labels"])
    return record


def has_scraped(monitoring, record):
    query = 'streamacc_last_estimate_timestamp_seconds{method="calibrated"}'
    times = [float(each["value"][1]) for each in monitoring.ask("query", query=query)["result"]]
    return max(times, default=0) >= datetime.fromisoformat(record["time"]).timestamp()

"""The requests that people are shown, as read from Kafka."""

import time

from streamacc._config.config import parse_config
from streamacc._kafka.audits import open_requests
from tests.support.daemon import Deployment


def test_a_request_for_an_id_that_is_used_again_is_open_again(broker, tmp_path):
    with Deployment(broker, tmp_path, defaults={"audit": {"budget": 1}}) as site:
        requests, answers = f"{site.name}-requests", f"{site.name}-answers"
        site.create_topic(requests, 1)
        site.create_topic(answers, 1)
        about, now = {"domain": "spam", "id": "7"}, int(1000 * time.time())
        request = about | {"schema": 1, "probability": 1, "outputs": {"a": 1}}
        site.send([request | {"context": {"text": "old"}}], requests, timestamp_ms=now - 3000)
        site.send([about | {"label": 1}], answers, timestamp_ms=now - 2000)
        site.send([request | {"context": {"text": "new"}}], requests, timestamp_ms=now - 1000)
        with open_requests(parse_config(site.config)) as topics:
            (task,) = topics.tasks().values()
        assert (task.reply.status, task.context) == ("open", {"text": "new"})

import gzip
import json
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from streamacc._config.sections import HttpSettings
from streamacc._errors import ConfigError
from streamacc._web.server import serving
from tests.web.views import Daemon, estimate, refusal, view


def ask(url, path, method="GET", headers=None):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=20)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def test_each_probe_fails_by_itself_and_says_why():
    daemon = Daemon(delay="restoring counts")
    with daemon.served() as url:
        assert ask(url, "/-/healthy") == (200, b"ok\n")
        assert ask(url, "/-/ready") == (503, b"restoring counts\n")
        daemon.illness, daemon.delay = "a commit is stuck", None
        assert ask(url, "/-/healthy") == (503, b"a commit is stuck\n")
        assert ask(url, "/-/ready") == (200, b"ok\n")


def test_any_other_path_is_not_found():
    with Daemon().served() as url:
        for path in "/healthz", "/metrics/", "/-/ready/now", "/api/v1", "/style.css":
            assert ask(url, path)[0] == 404


def test_the_api_gives_the_published_records_in_order_of_domain():
    records = [refusal("ads"), estimate("spam"), estimate("spam", method="ar")]
    with Daemon([view(*records[1:]), view(records[0])]).served() as url:
        _, body = ask(url, "/api/v1/estimates")
    assert json.loads(body) == {"estimates": [record.to_dict() for record in records]}


def test_head_answers_without_a_body():
    with Daemon().served() as url:
        assert ask(url, "/metrics", "HEAD") == (200, b"")


def test_a_large_answer_is_compressed_only_when_asked():
    with Daemon([view(estimate(f"d{n}")) for n in range(50)]).served() as url:
        _, plain = ask(url, "/api/v1/estimates")
        _, packed = ask(url, "/api/v1/estimates", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(packed) == plain


def test_a_failure_is_logged_and_serving_goes_on(caplog):
    with Daemon(counted=None).served() as url:
        assert ask(url, "/metrics")[0] == 500
        assert ask(url, "/-/healthy")[0] == 200
    assert "could not answer" in caplog.text


def test_an_idle_client_holds_up_neither_others_nor_the_exit():
    with socket.socket() as idle, Daemon().served() as url:
        idle.connect(("127.0.0.1", urlsplit(url).port))
        assert ask(url, "/-/healthy")[0] == 200


def test_a_port_is_refused_while_in_use_and_free_at_once_afterwards():
    with Daemon().served() as url:
        same = HttpSettings(port=urlsplit(url).port)
        ask(url, "/")
        with pytest.raises(ConfigError, match=rf":{same.port}.*http\.port"), serving(same, None):
            pass
    with serving(same, Daemon()):
        assert ask(url, "/")[0] == 200

import gzip
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import islice
from urllib.parse import urlsplit

import pytest

from streamacc._cli.serving import served
from streamacc._config.sections import HttpSettings
from streamacc._errors import ConfigError
from streamacc._web.routes import MOST_REQUESTS
from streamacc._web.server import MOST_CONNECTIONS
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


def test_past_the_limit_the_oldest_idle_client_is_told_why_and_a_probe_gets_its_place():
    with Daemon().served() as url, ExitStack() as stack:
        address = "127.0.0.1", urlsplit(url).port
        idle = [socket.create_connection(address, timeout=20) for _ in range(MOST_CONNECTIONS)]
        for connection in idle:
            stack.enter_context(connection)
        assert ask(url, "/-/healthy")[0] == 200
        refusal = idle[0].recv(1000)
    assert b" 503 " in refusal
    assert b"limit of 128 connections" in refusal


class Laborious(Daemon):
    """Its scrape takes CPU time, and waits to be let go."""

    def __init__(self):
        super().__init__()
        self.scrapes, self.go = 0, threading.Event()

    def totals(self):
        self.scrapes += 1
        self.go.wait(60)
        until = time.thread_time() + 0.2
        while time.thread_time() < until:
            pass
        return super().totals()


def test_a_storm_of_scrapes_shares_one_rendering_and_leaves_the_probes_answering():
    daemon, extra = Laborious(), 6
    with daemon.served() as url, ThreadPoolExecutor(MOST_REQUESTS + extra) as pool:
        storm = [pool.submit(ask, url, "/metrics") for _ in range(MOST_REQUESTS + extra)]
        refused = {each.result() for each in islice(as_completed(storm), extra)}
        probes = ask(url, "/-/healthy"), ask(url, "/-/ready")
        daemon.go.set()
        statuses = sorted(each.result()[0] for each in storm)
    assert refused == {(503, b"over the limit of 64 requests at once; try again\n")}
    assert probes == ((200, b"ok\n"), (200, b"ok\n"))
    assert statuses == [200] * MOST_REQUESTS + [503] * extra
    assert daemon.scrapes == 1


def test_a_cheap_scrape_is_always_fresh():
    daemon = Daemon()
    with daemon.served() as url:
        ask(url, "/metrics")
        daemon.shown = [view(estimate())]
        assert b'domain="spam"' in ask(url, "/metrics")[1]


def test_nothing_can_be_posted():
    with Daemon().served() as url:
        assert ask(url, "/", "POST")[0] == 501


def test_a_port_is_refused_while_in_use_and_free_at_once_afterwards():
    with Daemon().served() as url:
        same = HttpSettings(port=urlsplit(url).port)
        ask(url, "/")
        with (
            pytest.raises(ConfigError, match=rf":{same.port}.*http\.port"),
            served(same, None, True),
        ):
            pass
    with served(same, Daemon(), required=True):
        assert ask(url, "/")[0] == 200

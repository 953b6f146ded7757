"""A real Prometheus and Alertmanager on loopback, with the configs in deploy/ sped up."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tests.support.broker import HOST, free_port
from tests.support.programs import require

DEPLOY = Path(__file__).parents[2] / "deploy"

_DURATION = re.compile(r"(?:(?<=\[)|(?<=: ))(\d+)([smh])\b")


class Monitoring:
    """Scrapes `targets`. `notices` gathers the alerts that Alertmanager sends to a webhook."""

    def __init__(self, folder, *targets):
        self._folder, self._targets = folder, targets
        self._address = f"{HOST}:{free_port()}"
        self._manager = f"{HOST}:{free_port()}"
        self.notices = []

    def __enter__(self):
        with ExitStack() as stack:
            webhook = stack.enter_context(_webhook(self.notices))
            stack.enter_context(self._alertmanager(self._manager, webhook))
            stack.enter_context(self._prometheus(self._manager))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def ask(self, route, **parameters):
        """The data that a route of Prometheus's API answers with."""
        url = f"http://{self._address}/api/v1/{route}?{urlencode(parameters)}"
        with urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def alerts(self, domain):
        """Each alert that Alertmanager has of a domain, and whether it lets it through."""
        with urlopen(f"http://{self._manager}/api/v2/alerts", timeout=30) as response:
            own = (each for each in json.load(response) if each["labels"].get("domain") == domain)
            return {
                each["labels"]["alertname"]: each["status"]["state"] == "active" for each in own
            }

    def _alertmanager(self, address, webhook):
        config = yaml.safe_load(_sped_up("alertmanager/alertmanager.yml"))
        config["receivers"][0]["webhook_configs"] = [{"url": webhook}]
        return self._running(
            "prometheus-alertmanager",
            yaml.safe_dump(config),
            f"--web.listen-address={address}",
            f"--storage.path={self._folder / 'silences'}",
            "--cluster.listen-address=",
        )

    def _prometheus(self, alertmanager):
        (self._folder / "rules.yml").write_text(_sped_up("prometheus/rules.yml"))
        config = _sped_up("prometheus/prometheus.yml")
        config = config.replace('["streamacc:9464"]', json.dumps(self._targets))
        return self._running(
            "prometheus",
            config.replace("alertmanager:9093", alertmanager),
            f"--web.listen-address={self._address}",
            f"--storage.tsdb.path={self._folder / 'series'}",
            "--rules.alert.resend-delay=5s",
        )

    @contextmanager
    def _running(self, program, config, *flags):
        path = self._folder / f"{program}.yml"
        path.write_text(config)
        command = [require(program), f"--config.file={path}", *flags]
        with (
            path.with_suffix(".log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as process,
        ):
            try:
                yield
            finally:
                process.kill()


def _sped_up(name):
    """The file, with a second for each minute, and no duration under a second."""

    def shortened(duration):
        seconds = int(duration[1]) * {"s": 1, "m": 60, "h": 3600}[duration[2]]
        return f"{max(1, seconds // 60)}s"

    return _DURATION.sub(shortened, (DEPLOY / name).read_text())


@contextmanager
def _webhook(notices):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            message = json.loads(body)
            notices.extend(alert | {"group": message["groupKey"]} for alert in message["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer((HOST, 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,)).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()

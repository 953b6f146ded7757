"""Real `streamacc run` processes on a real broker, and independent clients to talk to them."""

import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from itertools import count

import yaml
from kafka import KafkaAdminClient, KafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import HOST, free_port
from tests.support.programs import require

PATIENCE = 35  # seconds; only a failing test waits this long


def eventually(check, patience=PATIENCE):
    """Call `check` until it gives a true value without failing an assertion, and return that."""
    deadline = time.monotonic() + patience
    while True:
        try:
            if result := check():
                return result
            assert time.monotonic() < deadline, f"still {result!r} after {patience} s"
        except (AssertionError, KeyError, OSError):
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.25)


def merged(base, over):
    both = {k: merged(base[k], v) for k, v in over.items() if isinstance(base.get(k), dict)}
    return base | over | both


class Instance:
    """One process, with its log in a file."""

    def __init__(self, config, path, command):
        self.port = free_port()
        self.config_path = path.with_suffix(".yaml")
        self.config_path.write_text(yaml.safe_dump(merged(config, {"http": {"port": self.port}})))
        self._log = path.with_suffix(".log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, "run", "-c", self.config_path], stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, route, timeout=10):
        """The status and the text of a route."""
        try:
            with urllib.request.urlopen(
                f"http://{HOST}:{self.port}{route}", None, timeout
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def ready(self, patience=PATIENCE):
        def check():
            if (code := self.process.poll()) is not None:
                raise RuntimeError(f"the daemon exited with {code}:\n{self.log}")
            status, text = self.get("/-/ready")
            assert status == 200, text
            return self

        return eventually(check, patience)

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        found = (sample for family in families for sample in family.samples if sample.name == name)
        return [sample for sample in found if labels.items() <= sample.labels.items()]

    def metric(self, name, **labels):
        """The sum of the matching series."""
        return sum(sample.value for sample in self.samples(name, **labels))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """A group with topics of its own. `config` is quick by default; keywords are its sections."""

    def __init__(self, broker, folder, **sections):
        self.broker = broker
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.input, self.output = f"{self.name}-in", f"{self.name}-out"
        quick = {
            "kafka": {
                "bootstrap_servers": broker.bootstrap,
                "group_id": self.name,
                "input_topics": [self.input],
                "output_topic": self.output,
                "audit_requests_topic": f"{self.name}-requests",
                "audit_answers_topic": f"{self.name}-answers",
                "partitions": 3,
                "commit_interval": "500ms",
                "client": {"session_timeout_ms": 4000},
            },
            "estimation": {"interval": "1s", "methods": ["majority"]},
        }
        self.config = merged(quick, sections)
        self.instances = []
        self._paths = (folder / f"{self.name}-{number}" for number in count())
        self._producer = None

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for instance in self.instances:
            instance.kill()
            if failure:
                print(f"--- {instance.config_path}\n{instance.log[-5000:]}")
        self.forget_producer()
        for instance in () if failure else self.instances:
            assert "the other domains go on" not in instance.log, instance.log[-5000:]

    def start(self, command=(sys.executable, "-m", "streamacc"), **sections):
        """Start one more instance, with these changes to the config."""
        self.instances.append(Instance(merged(self.config, sections), next(self._paths), command))
        return self.instances[-1]

    def streamacc(self, *arguments):
        """Run another command with this config."""
        path = next(self._paths).with_suffix(".yaml")
        path.write_text(yaml.safe_dump(self.config))
        command = [sys.executable, "-m", "streamacc", *map(str, arguments), "-c", path]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    def create_topic(self, topic, partitions=3, configs=None):
        admin = KafkaAdminClient(bootstrap_servers=self.broker.bootstrap.split(","))
        wanted = {"num_partitions": partitions, "configs": configs or {}}
        admin.create_topics({topic: wanted}, wait_for_metadata=True)
        admin.close()

    def producer(self):
        if self._producer is None:
            self._producer = KafkaProducer(
                bootstrap_servers=self.broker.bootstrap.split(","),
                linger_ms=20,
                max_request_size=2**25,
            )
        return self._producer

    def forget_producer(self):
        if self._producer:
            self._producer.close(timeout=5)
        self._producer = None

    def send(self, records, topic=None, **options):
        """Produce dicts as JSON, and bytes as they are, to a topic that exists."""
        producer = self.producer()
        values = (json.dumps(r).encode() if isinstance(r, dict) else r for r in records)
        sent = [producer.send(topic or self.input, value, **options) for value in values]
        producer.flush()
        return [future.get() for future in sent]

    def read(self, topic):
        """The committed keys and values of a topic of JSON records, through kcat."""
        command = [require("kcat"), "-C", "-b", self.broker.bootstrap, "-t", topic, "-e", "-q"]
        options = ["-Z", "-f", "%k\t%s\n", "-X", "fetch.wait.max.ms=20"]
        done = subprocess.run([*command, *options], capture_output=True, timeout=60, check=False)
        assert done.returncode == 0, done.stderr
        lines = (line.split(b"\t") for line in done.stdout.splitlines())
        return [tuple(None if t == b"NULL" else json.loads(t) for t in line) for line in lines]

    def estimates(self):
        """The latest record for each domain and method, less those that were withdrawn."""
        latest = {tuple(key): value for key, value in self.read(self.output)}
        return {key: value for key, value in latest.items() if value is not None}

    def settled(self, examples, method="majority", patience=PATIENCE):
        """Wait for whole windows that hold so many examples by domain, and return their records."""

        def check():
            latest = {domain: e for (domain, m), e in self.estimates().items() if m == method}
            found = {
                domain: (latest[domain]["window"]["examples"], is_whole(latest[domain]))
                for domain in examples.keys() & latest.keys()
            }
            assert found == {domain: (number, True) for domain, number in examples.items()}, found
            return latest

        return eventually(check, patience)


def warning_codes(estimate):
    return {warning["code"] for warning in estimate["warnings"]}


def says(estimate, words):
    """Whether it gives these words as the reason why its window is incomplete."""
    doubts = [w for w in estimate["warnings"] if w["code"] == "incomplete_window"]
    return any(words in doubt["message"] for doubt in doubts)


def is_whole(estimate):
    return "incomplete_window" not in warning_codes(estimate)

"""A real single-node Apache Kafka on loopback, run from Maven Central's jars.

`python -m tests.support.broker` runs one on 127.0.0.1:9092 until it is interrupted.
"""

import contextlib
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.cache import cached, output_of
from tests.support.programs import require

KAFKA_VERSION = "4.1.0"
HOST = "127.0.0.1"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamacc</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version></dependency>
  </dependencies>
</project>"""

_JVM_FLAGS = (
    "-Xms64m",
    "-Xmx768m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_STARTED = "Kafka Server started"
_PATIENCE = 180  # seconds; a start takes about five on an idle machine

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    # One node, and little work.
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
    # Short waits, after a client's death and after the broker's own.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}


class Broker:
    """Once stopped or killed, it can be started again on the same data and port.

    `properties` add to the server's, or replace them. `listeners` maps the names of further
    listeners to their security protocols, and `address(name)` tells where each one is.
    """

    def __init__(self, folder, port=None, properties=None, listeners=None):
        self._folder = Path(folder)
        self._process = self._watchdog = None
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: free_port() for name in protocols}
        self.port = self._ports["PLAINTEXT"] = port or self._ports["PLAINTEXT"]
        self.bootstrap = self.address("PLAINTEXT")
        self.log = self._folder / "broker.log"
        self.data = self._folder / "data"
        self.properties = _PROPERTIES | {
            "log.dirs": self.data,
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "listeners": ",".join(f"{name}://{self.address(name)}" for name in protocols),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            **(properties or {}),
        }

    def address(self, listener):
        return f"{HOST}:{self._ports[listener]}"

    def advertise(self, listener, address):
        """Send the clients of one listener to another address."""
        addresses = {name: self.address(name) for name in self._ports if name != "CONTROLLER"}
        addresses[listener] = address
        self.properties["advertised.listeners"] = ",".join(map("://".join, addresses.items()))

    def plug_in(self, source):
        """Compile a Java class, so that the properties can name it."""
        output_of(require("javac"), "-cp", f"{_jars()}/*", "-d", self._folder / "plugins", source)

    def start(self):
        java = [require("java"), *_JVM_FLAGS, "-cp", f"{_jars()}/*:{self._folder / 'plugins'}"]
        settings = self._folder / "server.properties"
        self._folder.mkdir(parents=True, exist_ok=True)
        settings.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        if not self.data.exists():
            cluster = "streamacc-test-clusteQ"  # any 16 bytes in base64
            output_of(*java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", settings)
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [*java, "kafka.Kafka", settings], stdout=log, stderr=log, start_new_session=True
            )
        # Its input closes when we die, however we die.
        self._watchdog = subprocess.Popen(
            ["sh", "-c", f"read -r line || kill -9 {self._process.pid}"],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        deadline = time.monotonic() + _PATIENCE
        while _STARTED not in self.log.read_text():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)
        return self

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        if self.running:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _end(self, how):
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait()
            self._watchdog.communicate(b"\n")
            self._process = self._watchdog = None


def free_port():
    """A port below the ephemeral range, so that no client takes it while its server is away."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.bind((HOST, port))
            return port


def _jars():
    def fetch(folder):
        (folder / "pom.xml").write_text(_POM)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        output_of(require("mvn"), "-B", "-q", "-f", folder, *goal)

    return cached(f"kafka-{KAFKA_VERSION}", fetch)


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, port=9092) as broker:
            print(f"Kafka is running on {broker.bootstrap}; Ctrl-C stops it.", flush=True)
            while broker.running:
                time.sleep(1)
            sys.exit(f"Kafka stopped:\n{broker.log.read_text()[-3000:]}")
    except KeyboardInterrupt:
        pass
    except (RuntimeError, pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

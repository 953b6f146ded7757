"""A real Schema Registry on loopback, and a stand-in for what that one cannot do."""

import base64
import json
import signal
import ssl
import subprocess
import tarfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from urllib.request import urlopen

from tests.support.broker import HOST, free_port
from tests.support.cache import cached, output_of
from tests.support.daemon import eventually
from tests.support.programs import require

APICURIO_VERSION = "2.3.1.Final"
_JVM_FLAGS = ("-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")


class Apicurio:
    """Apicurio Registry, in memory, through its Confluent API."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"http://{HOST}:{self._port}/apis/ccompat/v6"

    def __enter__(self):
        (jar,) = cached(f"apicurio-{APICURIO_VERSION}", _fetch).glob("*-runner.jar")
        address = f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self._port}"
        with (self._folder / "registry.log").open("w") as log:
            command = [require("java"), *_JVM_FLAGS, *address, "-jar", jar]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)
        try:
            eventually(lambda: urlopen(f"{self.url}/subjects", timeout=10).read(), patience=240)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


def _fetch(folder):
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{APICURIO_VERSION}:tar.gz:all"
    goal = "dependency:copy", artifact, f"-DoutputDirectory={folder}"
    output_of(require("mvn"), "-B", "-q", *goal, cwd=folder)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    archive.unlink()


class StandIn(ThreadingHTTPServer):
    """Confluent's API as far as its serializers and we use it, with GUIDs, sign-in and TLS.

    `asked` lists the paths of the GETs. Setting `trouble` to a status and a body overrides all.
    A subject that starts with a context, as `:.eu:` does, wins for its own name over other ids.
    """

    def __init__(self, authorization=None, tls: ssl.SSLContext | None = None):
        super().__init__((HOST, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://{HOST}:{self.server_port}"
        self.authorization, self.needed_headers = authorization, {}
        self.asked, self.trouble, self.next_id = [], None, 1
        self.answers = {"/schemas/types": ["AVRO", "JSON", "PROTOBUF"]}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        entry = schema | {"id": self.next_id, "guid": str(uuid.uuid4())}
        entry |= {"subject": subject, "version": 1}
        self.next_id += 1
        paths = f"/schemas/ids/{entry['id']}", f"/schemas/guids/{entry['guid']}"
        if subject.startswith(":."):
            paths = (f"{paths[0]}?{subject.split(':')[2]}",)
        self.answers |= dict.fromkeys((*paths, f"/subjects/{subject}/versions/1"), entry)
        return entry


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.asked.append(path)
        (subject,) = parse_qs(urlsplit(self.path).query).get("subject", [""])
        needed = server.needed_headers | {"Authorization": server.authorization}
        if server.trouble:
            self._answer(*server.trouble)
        elif any(self.headers[name] != text for name, text in needed.items()):
            self._answer(401, {"error_code": 401, "message": "Unauthorized"})
        elif found := server.answers.get(f"{path}?{subject}") or server.answers.get(path):
            self._answer(200, found)
        else:
            known = {"schemas": 40403, "subjects": 40401}
            self._answer(404, {"error_code": known.get(path.split("/")[1], 404), "message": "No"})

    def do_POST(self):
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, self.server.register(subject, schema))

    def _answer(self, status, body):
        encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def log_message(self, *_):
        pass

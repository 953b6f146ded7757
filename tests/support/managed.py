"""A broker that behaves as managed services do, and stand-ins for their ways of signing in."""

import json
import ssl
import struct
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote_plus

from kafka.record.util import decode_varint

from tests.support.broker import HOST, Broker
from tests.support.cluster import Link
from tests.support.secure import make_certificate

CLIENT, SECRET = "monitor", "s3cret:with+signs"
_OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
_HANDSHAKE, _AUTHENTICATE = 17, 36


class ManagedBroker(Broker):
    """Its listener OAUTH takes unsigned tokens with the scope `kafka`, and `iam` is MSK's mock."""

    def __init__(self, folder):
        self.files = folder
        login = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
        properties = {
            "create.topic.policy.class.name": "StrictPolicy",
            "transaction.max.timeout.ms": 60_000,
            "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.oauth.oauthbearer.sasl.jaas.config": f"{_OAUTH} required {login};",
            "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 60_000,
        }
        listeners = {"OAUTH": "SASL_PLAINTEXT", "IAM": "PLAINTEXT"}
        super().__init__(folder, properties=properties, listeners=listeners)
        self.plug_in(Path(__file__).with_name("StrictPolicy.java"))
        make_certificate(folder, "ca")
        make_certificate(folder, "broker", "subjectAltName=IP:127.0.0.1")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "broker.pem", folder / "broker.key")
        self.admits = lambda claim: False
        self.iam = Link(self.address("IAM"), self.tls, self._sign_in)
        self.advertise("IAM", self.iam.address)

    def __exit__(self, *failure):
        self.iam.close()
        super().__exit__(*failure)

    async def _sign_in(self, reader, writer, upstream):
        """Answers SASL for AWS_MSK_IAM in the broker's place, by asking `admits`."""
        while True:
            request = await _frame(reader)
            kind, _, number, name_length = struct.unpack_from(">hhih", request)
            if kind == _HANDSHAKE:
                answer = struct.pack(">ihih", number, 0, 1, 11) + b"AWS_MSK_IAM"
            elif kind == _AUTHENTICATE:
                body = request[10 + name_length + 1 :]
                _, start = decode_varint(body)
                admitted = self.admits(json.loads(body[start:-1]))
                said = b"\x00" if admitted else b"\x0eAccess denied"
                head = struct.pack(">ibh", number, 0, 0 if admitted else 58)
                answer = head + said + b"\x03{}" + bytes(9)
            else:
                upstream[1].write(struct.pack(">i", len(request)) + request)
                answer = await _frame(upstream[0])
            writer.write(struct.pack(">i", len(answer)) + answer)
            await writer.drain()
            if kind == _AUTHENTICATE:
                return admitted


async def _frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def token(scope="kafka", life=600):
    claims = {"sub": CLIENT, "scope": scope, "iat": time.time() - 1, "exp": time.time() + life}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(f"{urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)


class TokenServer(ThreadingHTTPServer):
    """Grants tokens for client credentials, over TLS."""

    def __init__(self, tls, life=600):
        super().__init__((HOST, 0), _Grants)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{HOST}:{self.server_port}/token"
        self.life, self.granted, self.away = life, [], False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        super().__exit__(*failure)


class _Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        basic = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        credentials = [unquote_plus(part) for part in basic.split(":")]
        if self.server.away:
            return self.send_error(503)
        if credentials != [CLIENT, SECRET] or form["grant_type"] != ["client_credentials"]:
            return self.send_error(401)
        self.server.granted.append(granted := token(form.get("scope", [""])[0], self.server.life))
        self.send_response(200)
        self.end_headers()
        grant = {"access_token": granted, "token_type": "Bearer", "expires_in": self.server.life}
        return self.wfile.write(json.dumps(grant).encode())

    def log_message(self, *_):
        pass

"""Tokens for SASL OAUTHBEARER: from a file, or from a server by OAuth's client credentials."""

import threading
import time
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path
from ssl import SSLContext
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients.failures import Unreachable

_PATIENCE_SECONDS = 5
_REFUSALS = {400, 401, 403, 404, 405}


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: dict[str, str]) -> None:
        self._extensions = extensions

    def current(self) -> str:
        """Raises ConfigError, or Unreachable if waiting may help."""
        raise NotImplementedError

    def token(self) -> str:
        try:
            return self.current()
        except StreamaccError as error:  # the client retries only its own errors
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


class TokenFile(Tokens):
    """Read at every sign-in, since something else keeps it fresh."""

    def __init__(self, path: str, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._path = Path(path)

    def current(self) -> str:
        try:
            return self._path.read_text("utf-8-sig", "replace").strip()
        except OSError as error:  # not naming the path, in case it is the token itself
            why = f"cannot read the file that it names: {error.strerror}"
            raise ConfigError(f"kafka.client.sasl_oauth_token_file: {why}") from None


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class TokenServer(Tokens):
    """A token is renewed at half its life, and serves to its end if the server is away."""

    def __init__(
        self,
        url: str,
        credentials: tuple[str, str],
        scope: str | None,
        tls: SSLContext,
        extensions: dict[str, str],
    ) -> None:
        super().__init__(extensions)
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._request = Request(url, urlencode(form).encode())
        basic = b64encode(":".join(map(quote_plus, credentials)).encode()).decode()
        self._request.add_unredirected_header("Authorization", f"Basic {basic}")
        self._tls = tls
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def current(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    grant = self._ask()
                except Unreachable:
                    if now >= self._expires_at:
                        raise
                    self._renew_at = (now + self._expires_at) / 2
                else:
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                    self._renew_at = now + grant.expires_in / 2
            return self._token

    def _ask(self) -> _Grant:
        server = "the server at kafka.client.sasl_oauth_token_url"
        try:
            with urlopen(self._request, timeout=_PATIENCE_SECONDS, context=self._tls) as answer:
                return msgspec.json.decode(answer.read(), type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise ConfigError(f"{server} sent no access_token; check the address") from None
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code in _REFUSALS:
                raise ConfigError(
                    f"{server} refused us ({error}); check the address, sasl_oauth_client_id, "
                    "sasl_oauth_client_secret and sasl_oauth_scope"
                ) from None
            raise Unreachable(f"{server} gave no token ({error})") from None

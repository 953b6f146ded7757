"""The ways of signing in to a broker: what each needs, OAuth's tokens, and why one is refused."""

import re
import ssl
import threading
import time
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.msk import SaslMechanismAwsMskIam
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients.failures import Unreachable

_PATIENCE_SECONDS = 5
_REFUSALS = {400, 401, 403, 404, 405}

_PASSWORD = "sasl_plain_username", "sasl_plain_password"
_CREDENTIALS = "sasl_oauth_token_url", "sasl_oauth_client_id", "sasl_oauth_client_secret"
_NEEDS = {
    **dict.fromkeys(("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), _PASSWORD),
    "OAUTHBEARER": _CREDENTIALS,
    "AWS_MSK_IAM": (),
}
_EXTENSION = re.compile(r"\s*([A-Za-z]+)\s*=\s*([!-~]+)\s*")
_URL = re.compile(r"https?://[\w.:\[\]-]+(/[!-~]*)?")


@dataclass(frozen=True, repr=False)  # it holds secrets
class SaslSettings:
    sasl_mechanism: str | None = None
    sasl_plain_username: str | None = None
    sasl_plain_password: str | None = None
    sasl_oauth_token_url: str | None = None
    sasl_oauth_client_id: str | None = None
    sasl_oauth_client_secret: str | None = None
    sasl_oauth_scope: str | None = None
    sasl_oauth_token_file: str | None = None
    sasl_oauth_extensions: str | None = None

    def check_sasl(self, protocol: str) -> None:
        mechanism = (self.sasl_mechanism or "").upper()
        if not mechanism:
            raise ValueError(f"sasl_mechanism: {protocol} needs it, and it is missing or empty")
        if mechanism not in _NEEDS:
            raise ValueError(f'sasl_mechanism: "{mechanism}" is not one of {", ".join(_NEEDS)}')
        needed, optional, way = _NEEDS[mechanism], ["sasl_mechanism"], mechanism
        if mechanism == "OAUTHBEARER":
            optional.append("sasl_oauth_extensions")
            if self.sasl_oauth_token_file is None:
                optional.append("sasl_oauth_scope")
                way += " with no sasl_oauth_token_file"
            else:
                needed, way = ("sasl_oauth_token_file",), f"{way} with sasl_oauth_token_file"
        for key in SaslSettings.__annotations__:
            if key in needed and not getattr(self, key):
                raise ValueError(f"{key}: {way} needs it, and it is missing or empty")
            if getattr(self, key) is not None and key not in (*needed, *optional):
                raise ValueError(f"{key}: {way} has no use for it; leave it out")
        self._check_values(mechanism, protocol)

    def _check_values(self, mechanism: str, protocol: str) -> None:
        self.extensions()
        if self.sasl_oauth_token_url and not _URL.fullmatch(self.sasl_oauth_token_url):
            raise ValueError("sasl_oauth_token_url: write it as https://HOST/PATH")
        if mechanism == "AWS_MSK_IAM":
            if protocol != "SASL_SSL":
                raise ValueError("security_protocol: AWS_MSK_IAM needs SASL_SSL")
            if not find_spec("botocore"):
                raise ValueError("sasl_mechanism: AWS_MSK_IAM needs `pip install botocore`")

    def extensions(self) -> dict[str, str]:
        written = self.sasl_oauth_extensions.split(",") if self.sasl_oauth_extensions else []
        pairs = [_EXTENSION.fullmatch(pair) for pair in written]
        if not all(pairs):
            raise ValueError("sasl_oauth_extensions: write them as NAME=VALUE,NAME=VALUE")
        return {pair[1]: pair[2] for pair in pairs if pair}


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """For OAUTHBEARER: from a file, or from a server by OAuth's client credentials."""

    def __init__(self, sasl: SaslSettings, cafile: str | None) -> None:
        self._sasl, self._cafile = sasl, cafile
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        try:
            return self.current()
        except StreamaccError as error:  # the client retries only its own errors
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions()

    def current(self) -> str:
        """Raises ConfigError, or Unreachable if waiting may help."""
        if not (path := self._sasl.sasl_oauth_token_file):
            return self._granted()
        try:  # at every sign-in, since something else keeps it fresh
            return Path(path).read_text("utf-8-sig").strip()
        except UnicodeError:
            raise ConfigError("kafka.client.sasl_oauth_token_file: it is not UTF-8") from None
        except OSError as error:  # not naming the path, in case it is the token itself
            why = f"cannot read the file that it names: {error.strerror}"
            raise ConfigError(f"kafka.client.sasl_oauth_token_file: {why}") from None

    def _granted(self) -> str:
        """A token is renewed at half its life, and serves to its end if the server is away."""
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
        url, *credentials = (getattr(self._sasl, key) for key in _CREDENTIALS)
        scope = self._sasl.sasl_oauth_scope
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        request = Request(url, urlencode(form).encode())
        basic = b64encode(":".join(map(quote_plus, credentials)).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        tls = ssl.create_default_context()
        if self._cafile:
            tls.load_verify_locations(self._cafile)
        server = "the server at kafka.client.sasl_oauth_token_url"
        try:
            with urlopen(request, timeout=_PATIENCE_SECONDS, context=tls) as answer:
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


shared_tokens = cache(_Tokens)  # so that all of the process's clients share one token


@cache
def _kept_aws_session() -> Any:
    from botocore.session import Session

    return Session()


def aws_session() -> Any:
    """A session that assumes a role is kept: a new one has a new name, and so is another principal.

    Fixed keys are read afresh, since something else may be replacing them.
    """
    from botocore.credentials import RefreshableCredentials

    session = _kept_aws_session()
    if not isinstance(session.get_credentials(), RefreshableCredentials):
        _kept_aws_session.cache_clear()
    return session


class IamSignIn(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The client's own opens a new session for each sign-in."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._boto_session_cls = aws_session


def check_credentials(options: dict[str, Any]) -> None:
    """Fetch them once here, since the client would retry for ever and give no cause."""
    if tokens := options.get("sasl_oauth_token_provider"):
        tokens.current()
    if options.get("sasl_mechanism") == "AWS_MSK_IAM":
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            session = aws_session()
            if not session.get_config_variable("region"):
                raise ConfigError("AWS_MSK_IAM needs the cluster's region in AWS_DEFAULT_REGION")
            if (credentials := session.get_credentials()) is None:
                raise Unreachable(
                    "AWS_MSK_IAM found no credentials; give this process an IAM role, "
                    "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                )
            credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Unreachable(f"AWS_MSK_IAM got no credentials ({error})") from None


def refusal_of(options: dict[str, Any], failure: Exception) -> str:
    mechanism, said = options["sasl_mechanism"], " ".join(str(failure).split(": ")[-1].split())
    if mechanism == "OAUTHBEARER":
        return f"refused our token ({said[:200]}); check its issuer, audience, scope and expiry"
    if mechanism == "AWS_MSK_IAM":
        return f"refused our IAM identity ({said[:200]}); it needs kafka-cluster:Connect"
    return (
        f'refused the password of "{options["sasl_plain_username"]}" for {mechanism}; '
        "check sasl_plain_username and sasl_plain_password in kafka.client"
    )

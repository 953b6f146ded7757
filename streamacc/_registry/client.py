"""Schema Registry's HTTP API, as far as a reader of topics needs it."""

import base64
import ssl
from http.client import HTTPException
from pathlib import Path
from typing import Literal, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from streamacc._config.registry import RegistrySettings
from streamacc._errors import ConfigError
from streamacc._records.schemas import SchemaId, SchemaUnavailable

T = TypeVar("T")

_PATIENCE = 3.0  # seconds; counting stands still for this long when the registry is frozen
_MOST_BYTES = 16 * 2**20
_ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"
_NOT_REGISTERED = (40401, 40402, 40403)  # no such subject, version or schema


class SchemaReference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: Literal["AVRO", "PROTOBUF", "JSON"] | None = None  # None is Avro
    references: list[SchemaReference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class RegistryClient:
    """None is the registry's own word that it has no such schema. All else is SchemaUnavailable."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._urls = [url.rstrip("/") for url in settings.url]
        self._tls = _tls_context(settings)

    def by_id(self, schema_id: SchemaId) -> Registered | None:
        kind = "ids" if isinstance(schema_id, int) else "guids"
        return self._get(f"/schemas/{kind}/{schema_id}", Registered)

    def by_reference(self, reference: SchemaReference) -> Registered | None:
        subject = quote(reference.subject, safe="")
        path = f"/subjects/{subject}/versions/{reference.version}?deleted=true"
        return self._get(path, Registered)

    def probe(self) -> None:
        self._get("/schemas/types", list[str], must_exist=True)

    def _get(self, path: str, shape: type[T], must_exist: bool = False) -> T | None:
        for url in self._urls[:]:
            try:
                return self._ask(url + path, shape, must_exist)
            except (OSError, HTTPException, ValueError) as error:
                trouble = f"the Schema Registry at {url} {_explained(error)}"
                self._urls.remove(url)
                self._urls.append(url)
        raise SchemaUnavailable(trouble)

    def _ask(self, url: str, shape: type[T], must_exist: bool) -> T | None:
        request = Request(url, headers={"Accept": _ACCEPT})
        if authorization := self._authorization():
            request.add_unredirected_header("Authorization", authorization)
        try:
            with urlopen(request, timeout=_PATIENCE, context=self._tls) as answer:
                return msgspec.json.decode(answer.read(_MOST_BYTES), type=shape)
        except HTTPError as error:
            with error:
                if must_exist or error.code not in (400, 404):
                    raise
                code = msgspec.json.decode(error.read(_MOST_BYTES), type=_Failure).error_code
        if code not in _NOT_REGISTERED:  # so either the id or our URL makes no sense to it
            self.probe()
        return None

    def _authorization(self) -> str | None:
        settings = self._settings
        if settings.username is not None:
            pair = f"{settings.username}:{settings.password or ''}"
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        if settings.token_file is not None:  # read each time, since such tokens are renewed
            return f"Bearer {Path(settings.token_file).read_text(encoding='utf-8').strip()}"
        return settings.token and f"Bearer {settings.token.strip()}"


def _explained(error: Exception) -> str:
    if isinstance(error, HTTPError) and error.code in (401, 403):
        return f"denies us ({error.code}); check the user or token under schema_registry"
    if isinstance(error, HTTPError) and error.code not in (400, 404):
        return f"answers with the status {error.code}"
    if isinstance(error, HTTPError | msgspec.DecodeError):
        return "does not answer as a registry does; check schema_registry.url"
    if isinstance(cause := getattr(error, "reason", error), ssl.SSLCertVerificationError):
        return f"is not trusted ({cause.verify_message}); see schema_registry.ssl_cafile"
    # Not the words of a ValueError, which may quote our Authorization header.
    return f"cannot be reached: {cause if isinstance(cause, OSError) else type(cause).__name__}"


def _tls_context(settings: RegistrySettings) -> ssl.SSLContext:
    key = "ssl_cafile"
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
        if settings.ssl_certfile is not None:
            key = "ssl_certfile, ssl_keyfile or ssl_password"
            password = settings.ssl_password or ""  # or OpenSSL would ask on the terminal
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
    except OSError as error:
        raise ConfigError(f"schema_registry: cannot use {key}: {error.strerror}") from None
    return context

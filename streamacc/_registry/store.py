"""Every schema that the config's topics need, each fetched once: from a registry, or a file."""

import base64
import math
import re
import ssl
import time
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Literal, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from streamacc._config.config import Config
from streamacc._config.sections import RegistrySettings
from streamacc._errors import ConfigError
from streamacc._records.decoding import Schema, SchemaId, SchemaUnavailable
from streamacc._records.rejection import Rejection

T = TypeVar("T")
_Key = tuple[SchemaId, str]  # with the topic

_PATIENCE = 3.0  # seconds; counting stands still for this long when the registry is frozen
_MOST_BYTES = 16 * 2**20
_ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"
_NOT_REGISTERED = (40401, 40402, 40403)  # no such subject, version or schema

_RETRY_SECONDS = 1.0
_UNKNOWN_SECONDS = 5.0  # for which the registry's word on an id stands
_MISSES_A_SECOND = 5
_MISSES_AT_ONCE = 40
_MOST_REMEMBERED = 10_000
_FIRST_IDS = (0, 100_000)  # where registries start to count
_NEAR = 50
_MAIN_FILE = "streamacc-value.proto"
_CONTEXT = re.compile(r":\.[^:]*:")  # which starts the name of a subject outside the default one


class _SchemaReference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: Literal["AVRO", "PROTOBUF", "JSON"] | None = None  # None is Avro
    references: list[_SchemaReference] | None = None
    subject: str | None = None


class _Failure(msgspec.Struct):
    error_code: int


class _RegistryClient:
    """None is the registry's own word that it has no such schema. All else is SchemaUnavailable."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._urls = [url.rstrip("/") for url in settings.url]
        self._tls = _tls_context(settings)

    def by_id(self, schema_id: SchemaId, topic: str) -> _Registered | None:
        """Each schema context has ids of its own, and the subject tells which one is meant."""
        if isinstance(schema_id, int):
            return self._get(f"/schemas/ids/{schema_id}?subject={topic}-value", _Registered)
        return self._get(f"/schemas/guids/{schema_id}", _Registered)

    def gathered(
        self, name: str, found: _Registered, sources: dict[str, str], *importers: str
    ) -> dict[str, str]:
        """Add a schema to `sources`, after all that it refers to."""
        for reference in found.references or ():
            if reference.name not in (*sources, *importers):
                subject = reference.subject
                if (context := _CONTEXT.match(found.subject or "")) and not _CONTEXT.match(subject):
                    subject = context[0] + subject
                subject = quote(subject, safe="")
                path = f"/subjects/{subject}/versions/{reference.version}?deleted=true"
                if (referred := self._get(path, _Registered)) is None:
                    lack = f"{reference.subject}, version {reference.version}"
                    raise Rejection("schema_registry", f"the registry lacks the reference {lack}")
                self.gathered(reference.name, referred, sources, *importers, name)
        sources[name] = found.schema
        return sources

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
        for name, text in self._settings.headers.items():
            request.add_unredirected_header(name, text)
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
            return f"Bearer {Path(settings.token_file).read_text('utf-8-sig').strip()}"
        return settings.token and f"Bearer {settings.token.strip()}"


def _explained(error: Exception) -> str:
    if isinstance(error, HTTPError) and error.code in (401, 403):
        return f"denies us ({error.code}); check the user, token or headers under schema_registry"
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


class SchemaStore:
    """Meets `Schemas`. Making one reads the descriptor files, and raises ConfigError if it cannot.

    Garbage may bring a new id in every record, so look-ups that find nothing are rationed. Half
    of the ration is kept for ids that may well be real: those that come again, and those near
    one that is known. With no ration left the latter wait, and the rest are rejected unasked.
    """

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = _RegistryClient(config.schema_registry) if config.schema_registry else None
        self._clock = clock
        self._files = {
            entry.descriptor: _from_file(name, entry.descriptor)
            for name, entry in config.inputs.items()
            if entry.descriptor is not None
        }
        self._known: dict[_Key, Schema] = {}
        self._refused: dict[_Key, tuple[float, str]] = {}  # until when, and why
        self._outage = -math.inf, ""  # the same
        self._ration, self._rationed_at = float(_MISSES_AT_ONCE), clock()

    def described(self, path: str) -> Schema:
        return self._files[path]

    def probe(self) -> None:
        if self._client:
            self._client.probe()

    def registered(self, schema_id: SchemaId, topic: str) -> Schema:
        if (key := (schema_id, topic)) in self._known:
            return self._known[key]
        now = self._clock()
        until, why = self._refused.get(key, (now, ""))
        if now < until:
            raise Rejection("schema_registry", why, schema_id)
        if now < self._outage[0]:
            raise SchemaUnavailable(self._outage[1])
        self._check_ration(key, now)
        try:
            self._known[key] = self._fetch(schema_id, topic)
        except Rejection as rejection:
            self._ration -= 1
            raise self._refusal(key, now + _UNKNOWN_SECONDS, rejection.message) from None
        except SchemaUnavailable as error:
            # So that a frozen registry leaves most of our time to records that do not need it.
            self._outage = now + _RETRY_SECONDS + 4 * (self._clock() - now), str(error)
            raise
        return self._known[key]

    def _check_ration(self, key: _Key, now: float) -> None:
        earned = _MISSES_A_SECOND * (now - self._rationed_at)
        self._ration, self._rationed_at = min(self._ration + earned, _MISSES_AT_ONCE), now
        if self._ration > _MISSES_AT_ONCE / 2:
            return
        is_near = isinstance(schema_id := key[0], int) and any(
            isinstance(known, int) and abs(schema_id - known) <= _NEAR
            for known in (*_FIRST_IDS, *(known for known, _ in self._known))
        )
        if self._ration >= 1 and (is_near or key in self._refused):
            return
        if is_near and key not in self._refused:
            raise SchemaUnavailable("many records bring schema ids that the registry lacks")
        raise self._refusal(key, now, "its schema id came in a flood of unknown ones")

    def _refusal(self, key: _Key, until: float, why: str) -> Rejection:
        if len(self._refused) >= _MOST_REMEMBERED:
            self._refused.clear()
        self._refused[key] = until, why
        return Rejection("schema_registry", why, key[0])

    def _fetch(self, schema_id: SchemaId, topic: str) -> Schema:
        assert self._client is not None
        if (found := self._client.by_id(schema_id, topic)) is None:
            raise Rejection("schema_registry", "the registry does not know its schema id")
        if found.schema_type == "JSON":
            return Schema("JSON", ())
        sources = self._client.gathered(_MAIN_FILE, found, {})
        if found.schema_type != "PROTOBUF":
            return Schema("AVRO", tuple(text.encode() for text in sources.values()))
        from streamacc._registry import protoc

        try:
            return protoc.from_registry(sources)
        except protoc.InvalidSchema as error:
            raise Rejection("schema_registry", f"its schema is not valid: {error}") from None
        except OSError as error:
            raise SchemaUnavailable(f"a Protobuf schema cannot be compiled: {error}") from None


def _from_file(entry: str, path: str) -> Schema:
    from streamacc._registry import protoc

    try:
        return protoc.from_file(Path(path))
    except (OSError, protoc.InvalidSchema) as error:
        why = getattr(error, "strerror", None) or error
        raise ConfigError(f"inputs.{entry}.descriptor: cannot use {path}: {why}") from None

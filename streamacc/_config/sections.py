"""The sections of the config that hold for the whole process."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from streamacc._config.domain import check_methods
from streamacc._methods.contract import Options
from streamacc._summaries.cells import MOST_CLASSES
from streamacc._units import MINUTE, Seconds

_TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")
_HEADER = re.compile(r"[\w-]+:[ -~]+", re.ASCII)


class OwnTopics(NamedTuple):
    counts: str
    state: str
    join: str
    join_state: str


@dataclass(frozen=True)
class KafkaSettings:
    bootstrap_servers: tuple[str, ...] = ("127.0.0.1:9092",)
    group_id: str = "streamacc"
    input_topics: tuple[str, ...] = ("classifier-outputs",)
    truth_topics: tuple[str, ...] = ()
    output_topic: str = "accuracy-estimates"
    dead_letter_topic: str | None = None
    labels_topic: str | None = None
    audit_requests_topic: str = "audit-requests"
    audit_answers_topic: str = "audit-answers"
    create_topics: bool = True
    partitions: int = 6
    replication_factor: int | None = None  # the broker's default
    commit_interval: Seconds = 2.0
    client: dict[str, str] = field(default_factory=dict, repr=False)  # holds secrets

    def __post_init__(self) -> None:
        for key in "bootstrap_servers", "input_topics", "partitions", "replication_factor":
            if getattr(self, key) in ((), 0):
                raise ValueError(f"{key}: at least one is needed")
        named = [("input_topics", topic) for topic in self.input_topics]
        named += [("truth_topics", topic) for topic in self.truth_topics]
        named += [(key, topic) for key, topic in vars(self).items() if key.endswith("_topic")]
        used = dict.fromkeys(self.own_topics, "one of our own topics")
        for key, topic in [("group_id", self.group_id), *named]:
            if topic is None:
                continue
            if not _TOPIC_NAME.fullmatch(topic):
                raise ValueError(f'{key}: "{topic}" may hold only letters, digits, ".", "_", "-"')
            if key != "group_id" and used.setdefault(topic, key) != key:
                raise ValueError(f'{key}: "{topic}" is already in use as {used[topic]}')

    @property
    def own_topics(self) -> OwnTopics:
        return OwnTopics(*(f"{self.group_id}-{n.replace('_', '-')}" for n in OwnTopics._fields))


@dataclass(frozen=True)
class EstimationSettings(Options):
    interval: Seconds = 10.0
    methods: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        check_methods(self.methods)
        if self.min_coverage > 1:
            raise ValueError("min_coverage: write a share, from 0 to 1")


@dataclass(frozen=True)
class HttpSettings:
    host: str = "127.0.0.1"
    port: int = 9464
    detailed_metrics: bool = False  # also series for pairs, and for each of many classes

    def __post_init__(self) -> None:
        if self.port > 65535:
            raise ValueError(f"port: {self.port} is past the last port, 65535")


@dataclass(frozen=True)
class LogSettings:
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


@dataclass(frozen=True)
class Limits:
    domains: int = 10_000
    classifiers: int = 200
    classes: int = 100
    record_bytes: int = 8 * 2**20
    name_length: int = 200
    patterns: int = 200_000
    pending_joins: int = 500_000
    future: Seconds = MINUTE  # how far ahead of our clock a record may be dated

    def __post_init__(self) -> None:
        if self.classes > MOST_CLASSES:
            raise ValueError(f"classes: counts can hold at most {MOST_CLASSES:,}")


@dataclass(frozen=True)
class ConstraintSettings:
    implies: tuple[str, str] | None = None
    excludes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        domains = self.implies or self.excludes or ()
        if (self.implies and self.excludes) or len(set(domains)) < max(2, len(domains)):
            raise ValueError("write {implies: [a, b]} or {excludes: [a, b]}, of distinct domains")


@dataclass(frozen=True)
class RegistrySettings:
    url: tuple[str, ...] = ()  # of one registry's servers
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = field(default=None, repr=False)
    ssl_password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for url in map(urlsplit, self.url or [""]):
            if "@" in url.netloc:
                raise ValueError("url: move its user and password to `username` and `password`")
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("url: write the registry's address, as in https://registry:8081")
        if sum(way is not None for way in (self.username, self.token, self.token_file)) > 1:
            raise ValueError("sign in with one of `username`, `token` and `token_file`")
        if not all(_HEADER.fullmatch(":".join(pair)) for pair in self.headers.items()):
            raise ValueError("headers: write each as `Name: value`, in ASCII and on one line")
        for key, needed in ("password", "username"), ("ssl_keyfile", "ssl_certfile"):
            if getattr(self, key) is not None and getattr(self, needed) is None:
                raise ValueError(f"{key}: it needs `{needed}` beside it")

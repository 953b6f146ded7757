"""The `schema_registry` section."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True)
class RegistrySettings:
    url: tuple[str, ...] = ()  # of one registry's servers
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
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
        for key, needed in ("password", "username"), ("ssl_keyfile", "ssl_certfile"):
            if getattr(self, key) is not None and getattr(self, needed) is None:
                raise ValueError(f"{key}: it needs `{needed}` beside it")

"""Tells whether what was stored under one config still holds under another."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Self, TypeAlias

import msgspec
from xxhash import xxh3_64_hexdigest

from streamacc._config.config import Config
from streamacc._config.mapping import Inputs, may_feed
from streamacc._summaries.key import TableKey

Parts: TypeAlias = dict[str, str]  # a hash for each mapped topic that may feed the table

_SETTINGS = ""  # among the parts, the hash of all but `inputs`; no topic has this name
# The keys of a mapping that choose and name examples, and leave their outputs as they are.
_NOT_OF_OUTPUTS = "filter", "domain", "id", "timestamp", "timestamp_unit"


def output_mappings(config: Config, domain: str) -> Parts:
    """A hash of how each mapped topic that may feed the domain gives its outputs."""
    hashes = {}
    for topic, (settings, _) in config.mapped_topics.items():
        if may_feed(settings, domain):
            keys = {k: v for k, v in settings.meaning.items() if k not in _NOT_OF_OUTPUTS}
            hashes[topic] = xxh3_64_hexdigest(msgspec.json.encode(keys, order="sorted"))
    return hashes


class Fingerprint:
    """`hash` changes with every entry of `inputs` that may feed the table.

    But a topic that is added or removed does not change what the others' counts mean. So `parts`
    is stored beside it, by which two configs are compared on the topics that they share.
    """

    def __init__(self, config: Config, key: TableKey, hash_with: Callable[[Inputs], str]) -> None:
        self._config, self._hash_with = config, hash_with
        self.hash = hash_with(config.inputs)
        domains = config.linked_domains(key.name) if key.linked else (key.name,)
        self._topics = {
            topic: mapping_hash
            for topic, (settings, mapping_hash) in config.mapped_topics.items()
            if any(may_feed(settings, domain) for domain in domains)
        }
        self._settings = hash_with({}) if config.inputs else self.hash
        is_plain = self._settings == self.hash
        self.parts = None if is_plain else {_SETTINGS: self._settings} | self._topics

    @classmethod
    def of_panes(cls, config: Config, key: TableKey) -> Self:
        return cls(config, key, partial(config.panes_hash, key))

    @classmethod
    def of_decoding(cls, config: Config, domain: str) -> Self:
        return cls(config, TableKey(domain), partial(config.decoding_hash, domain))

    def accepts(self, stored: str, parts: Parts | None) -> bool:
        if stored == self.hash:
            return True
        if parts is None:
            return stored in self._earlier
        shared = parts.keys() & self._topics.keys()
        return parts.get(_SETTINGS) == self._settings and all(
            parts[topic] == self._topics[topic] for topic in shared
        )

    @cached_property
    def _earlier(self) -> set[str]:
        """1.0.0 stored no parts, so we know its hash only if it had no entry, or all but one."""
        inputs, topics = self._config.inputs, self._config.mapped_topics
        entries = [[name for name in inputs if fnmatchcase(topic, name)] for topic in topics]
        layered = {name for names in entries if len(names) > 1 for name in names}
        alone = inputs.keys() - layered
        without = ({n: entry for n, entry in inputs.items() if n != name} for name in alone)
        return {self._settings, *map(self._hash_with, without)}

"""The whole config, and the settings that it gives each domain."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Protocol

import msgspec

from streamacc._config import mapping
from streamacc._config.convert import as_mapping, convert, refuse_unknown
from streamacc._config.domain import PEOPLE, DomainSettings, WindowSettings
from streamacc._config.mapping import Inputs, InputSettings
from streamacc._config.sections import (
    ConstraintSettings,
    EstimationSettings,
    HttpSettings,
    KafkaSettings,
    Limits,
    LogSettings,
    RegistrySettings,
)
from streamacc._errors import ConfigError
from streamacc._methods.contract import Constraint
from streamacc._summaries.key import TableKey
from streamacc._summaries.reference import Reference

AUTO, CALIBRATED, LOGIC = "auto", "calibrated", "logic"
DEFAULT_METHODS = (AUTO, "ar", "map")

# What gives a domain's counts their meaning. Hashes are stored, so a key that joins this
# list must leave the hash as it is while it has its default.
_MEANING = ("threshold", "thresholds", "range", "missing", "aliases", "abstain", "class_names")

_Keys = dict[str, Any]


class LoadedReferences(Protocol):
    """What the `reference` keys name, once a command or the library has read it."""

    def of(self, config: "Config", domain: str) -> Reference | None: ...

    def batches(self, config: "Config", domain: str) -> Sequence[Any]: ...

    def check(self, config: "Config", domains: Collection[str]) -> None: ...


@dataclass(frozen=True)
class Sections:
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    schema_registry: RegistrySettings | None = None
    inputs: Inputs = field(default_factory=dict)
    window: WindowSettings = field(default_factory=WindowSettings)
    estimation: EstimationSettings = field(default_factory=EstimationSettings)
    http: HttpSettings = field(default_factory=HttpSettings)
    log: LogSettings = field(default_factory=LogSettings)
    limits: Limits = field(default_factory=Limits)
    constraints: tuple[ConstraintSettings, ...] = ()


@dataclass(frozen=True)
class Config(Sections):
    """Build one with `parse_config`. Domains' keys stay as written until a name selects them."""

    defaults: _Keys = field(default_factory=dict)
    domains: dict[str, _Keys] = field(default_factory=dict)
    # These are no keys.
    references: LoadedReferences | None = None
    most_default_methods: int | None = None
    gold: bool = False  # whether true labels come beside the outputs, as with `--gold`

    def domain(self, name: str) -> DomainSettings:
        """The defaults, then each matching glob in the order written, then the name itself."""
        globs = [glob for glob in self.globs if glob != name and fnmatchcase(name, glob)]
        return self._settings((*globs, name) if name in self.domains else tuple(globs))

    def settings(self, key: TableKey) -> DomainSettings:
        """A linked table has the window and the join of its family's first domain."""
        members = self.linked_domains(key.name) if key.linked else ()
        return self.domain(members[0] if members else key.name)

    def methods(self, domain: str) -> tuple[str, ...]:
        leading = (CALIBRATED,) if self.has_true_labels(domain) else ()
        listed = self.domain(domain).methods
        return listed or (*leading, *DEFAULT_METHODS)[: self.most_default_methods]

    def has_true_labels(self, domain: str) -> bool:
        """Or will have, once they come."""
        settings = self.domain(domain)
        return bool(self.gold or settings.reference or settings.truth or settings.audit.enabled)

    def reference(self, domain: str) -> Reference | None:
        return self.references.of(self, domain) if self.references else None

    def family(self, domain: str) -> str:
        return self._linked_families.get(domain) or self.domain(domain).family or domain

    def family_of(self, key: TableKey) -> str:
        return key.name if key.linked else self.family(key.name)

    def linked_domains(self, family: str) -> tuple[str, ...]:
        """The domains of a family that constraints name."""
        return tuple(sorted(d for d, f in self._linked_families.items() if f == family))

    def is_linked(self, domain: str) -> bool:
        """Whether the domain's examples are needed side by side with other domains'."""
        return domain in self._linked_families and any(
            LOGIC in self.methods(other) for other in self.linked_domains(self.family(domain))
        )

    def decoding_hash(self, domain: str, inputs: Inputs | None = None) -> str:
        """Equal for two configs only if they read the domain's outputs into the same patterns."""
        return self._meaning_hash(TableKey(domain), inputs)

    def classes_hash(self, domain: str) -> str:
        """Equal for two configs only if they number the domain's classes alike."""
        settings = self.domain(domain)
        return _digest(settings.class_names or settings.kind)

    def panes_hash(self, key: TableKey, inputs: Inputs | None = None) -> str:
        """Equal for two configs only if their panes of this table can be added."""
        window = self.settings(key).window
        return _digest([self._meaning_hash(key, inputs), window.duration, window.pane_seconds])

    @cached_property
    def mapped_topics(self) -> dict[str, tuple[InputSettings, str]]:
        """The input topics that have an entry, each with its keys and their hash."""
        found = ((topic, mapping.input_of(self.inputs, topic)) for topic in self.kafka.input_topics)
        return {topic: (entry, _digest(entry.meaning)) for topic, entry in found if entry}

    @cached_property
    def routing_hash(self) -> str:
        """Equal for two configs only if they put every domain in the same family."""
        written = [("", self.defaults), *self.domains.items()]
        declared = [(name, keys["family"]) for name, keys in written if keys.get("family")]
        return _digest([declared, self._linked_families])

    @cached_property
    def all_domain_settings(self) -> tuple[DomainSettings, ...]:
        return (self._settings(()), *map(self.domain, self.domains))

    @cached_property
    def longest_window(self) -> float:
        windows = [settings.window for settings in self.all_domain_settings]
        return max(window.duration + window.pane_seconds for window in windows)

    @cached_property
    def audited(self) -> bool:
        return any(settings.audit.enabled for settings in self.all_domain_settings)

    @cached_property
    def takes_late_labels(self) -> bool:
        return any(settings.truth for settings in self.all_domain_settings)

    @cached_property
    def logic(self) -> tuple[Constraint, ...]:
        return tuple(
            Constraint("implies" if c.implies else "excludes", c.implies or c.excludes or ())
            for c in self.constraints
        )

    def overridden(self, keys: Mapping[str, Any], domain: str | None = None) -> "Config":
        """The config with these domain keys forced on one domain, or on all."""
        domains = self.domains if domain is None else {domain: {}} | self.domains
        return replace(
            self,
            defaults=_merged(self.defaults, keys) if domain is None else self.defaults,
            domains={
                name: _merged(written, keys) if domain in (None, name) else written
                for name, written in domains.items()
            },
        )._checked()

    @cached_property
    def globs(self) -> tuple[str, ...]:
        return tuple(name for name in self.domains if any(sign in name for sign in "*?["))

    @cached_property
    def _resolved(self) -> dict[tuple[str, ...], DomainSettings]:
        return {}

    @cached_property
    def _meaning_hashes(self) -> dict[tuple[object, ...], str]:
        return {}

    def _meaning_hash(self, key: TableKey, inputs: Inputs | None) -> str:
        """It is asked for at every solve, and most domains have the same."""
        if key.linked or not (inputs is None or inputs is self.inputs):
            return _digest(self._meaning(key, inputs))
        feeding = (name for name, entry in self.inputs.items() if mapping.may_feed(entry, key.name))
        if (alike := (self.domain(key.name), *feeding)) not in self._meaning_hashes:
            self._meaning_hashes[alike] = _digest(self._meaning(key, inputs))
        return self._meaning_hashes[alike]

    def _meaning(self, key: TableKey, inputs: Inputs | None) -> _Keys:
        inputs = self.inputs if inputs is None else inputs
        settings = self.settings(key)
        keys = {name: getattr(settings, name) for name in _MEANING}
        for name in "range", "thresholds":  # people's entries change no output
            keys[name] = {whose: value for whose, value in keys[name].items() if whose != PEOPLE}
        meaning = {name: value for name, value in keys.items() if value}
        if not settings.class_names:
            meaning["kind"] = settings.kind
        if feeding := mapping.meaning_of(inputs, "" if key.linked else key.name):
            meaning["inputs"] = feeding
        if key.linked:
            members = self.linked_domains(key.name)
            meaning["linked"] = {name: self.decoding_hash(name, inputs) for name in members}
        return meaning

    def _settings(self, entries: tuple[str, ...]) -> DomainSettings:
        if entries not in self._resolved:
            written = self.defaults
            for entry in entries:
                written = _merged(written, self.domains[entry])
            path = f"domains.{entries[-1]}" if entries else "defaults"
            settings = convert(DomainSettings, written, path)
            if len(settings.class_names) > self.limits.classes:
                raise ConfigError(f"{path}.classes: over limits.classes, {self.limits.classes}")
            self._resolved[entries] = settings
        return self._resolved[entries]

    @cached_property
    def _linked_families(self) -> dict[str, str]:
        clusters: list[set[str]] = []
        for constraint in self.logic:
            touched = [cluster for cluster in clusters if cluster.intersection(constraint.domains)]
            clusters = [cluster for cluster in clusters if cluster not in touched]
            clusters.append(set(constraint.domains).union(*touched))
        families: dict[str, str] = {}
        for cluster in clusters:
            declared = {family for name in cluster if (family := self.domain(name).family)}
            if len(declared) > 1:
                listing = " and ".join(sorted(declared))
                raise ConfigError(f"constraints: they link the families {listing}; declare one")
            families |= dict.fromkeys(cluster, min(declared or cluster))
        return families

    def _checked(self) -> "Config":
        _ = self.all_domain_settings
        if self.kafka.truth_topics and not self.takes_late_labels:
            raise ConfigError(
                "kafka.truth_topics: no domain takes their labels; "
                "give one `truth: {reported: random, within: 7d}` or the like"
            )
        for name in self._linked_families:
            if not self.domain(name).binary:
                raise ConfigError(
                    f'constraints: "{name}" does not have two classes; only binary ones link'
                )
        return self


def parse_config(written: object = None) -> Config:
    """Check a config given as plain values, such as YAML's."""
    keys = as_mapping(written, "")
    refuse_unknown(keys, [*(f.name for f in fields(Sections)), "defaults", "domains"], "")
    defaults = as_mapping(keys.pop("defaults", None), "defaults")
    domains = as_mapping(keys.pop("domains", None), "domains")
    keys["inputs"] = mapping.outputs_as_expressions(keys.get("inputs"))
    sections = convert(Sections, keys, "")
    mapping.check_inputs(sections.inputs, sections.kafka.input_topics, sections.kafka.truth_topics)
    inherited = {"window": keys.get("window"), "methods": sections.estimation.methods}
    return Config(
        **vars(sections),
        defaults=_merged(inherited, defaults),
        domains={name: as_mapping(entry, f"domains.{name}") for name, entry in domains.items()},
    )._checked()


def _merged(base: _Keys, over: Mapping[str, Any]) -> _Keys:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]

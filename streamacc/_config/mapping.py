"""The `inputs` section: where the records of a topic keep what a native record states."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

from streamacc._config.convert import as_mapping
from streamacc._config.expressions import Expression
from streamacc._config.presets import OPENTELEMETRY, PRESETS, SERVING
from streamacc._errors import ConfigError

ATTRIBUTES = ("segments", "context")  # these change no count of outputs
_OUTPUT_FIELDS = ("classifier", "version", "output", "outputs")
FIELDS = ("domain", "id", *_OUTPUT_FIELDS, "label", "timestamp", *ATTRIBUTES)


@dataclass(frozen=True)
class InputSettings:
    preset: str | None = None
    filter: str | None = None
    rows: str | None = None
    domain: str | None = None
    id: str | None = None
    classifier: str | None = None
    version: str | None = None
    output: str | None = None
    outputs: str | None = None
    label: str | None = None
    timestamp: str | None = None
    segments: str | None = None
    context: str | None = None
    timestamp_unit: Literal["s", "ms", "us", "ns"] | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    whole_numbers: Literal["indexes", "labels"] | None = None
    descriptor: str | None = None
    message: str | None = None
    unset: Literal["zero", "absent"] | None = None

    def __post_init__(self) -> None:
        if self.preset is not None and self.preset not in PRESETS:
            raise ValueError(f'preset: "{self.preset}" is not one of {", ".join(PRESETS)}')
        for key in "filter", "rows", *FIELDS:
            try:
                if (text := getattr(self, key)) is not None:
                    Expression(text)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None

    @property
    def written(self) -> dict[str, Any]:
        return {key.name: value for key in fields(self) if (value := getattr(self, key.name))}

    @property
    def meaning(self) -> dict[str, Any]:
        """For hashes: only what was written, so that a key added later changes none."""
        idle = (*ATTRIBUTES, "descriptor", *["whole_numbers"] * (self.whole_numbers == "labels"))
        idle += ("unset",) * (self.unset == "zero")
        return {key: value for key, value in self.written.items() if key not in idle}

    @cached_property
    def only_domain(self) -> str | None:
        """The domain, if it is the same for every record."""
        if self.domain is None or (expression := Expression(self.domain)).reads:
            return None
        return str(expression.find({}))

    @property
    def maps(self) -> bool:
        """False if the records are native, though perhaps in Protobuf."""
        return bool(self.written.keys() - {"descriptor", "message", "unset"})

    @property
    def output_names(self) -> frozenset[str]:
        """The fields on the way to the outputs, or to the true label."""
        keys, given = ("output", "outputs", "label"), self.expressions
        names = frozenset(name for key in keys if key in given for name in given[key].names)
        return given["rows"].names if names == {"row"} else names or frozenset(keys)

    @property
    def is_serving(self) -> bool:
        return self.preset in SERVING

    @property
    def rows_stand_alone(self) -> bool:
        """A Collector batches events that have nothing to do with each other."""
        return self.preset == OPENTELEMETRY

    @property
    def filters(self) -> list[Expression]:
        """A filter adds to the preset's. Every other key replaces the preset's."""
        texts = self._preset.get("filter"), self.filter
        return [Expression(text) for text in texts if text]

    @property
    def expressions(self) -> dict[str, Expression]:
        """Those of `rows` and the FIELDS that are given, here or by the preset."""
        replaced = ("classifier", "version", "output") if self.outputs else ()
        texts = {k: text for k, text in self._preset.items() if k not in replaced} | self.written
        return {key: Expression(texts[key]) for key in ("rows", *FIELDS) if key in texts}

    @property
    def _preset(self) -> dict[str, str]:
        return PRESETS[self.preset] if self.preset else {}


Inputs = dict[str, InputSettings]


def outputs_as_expressions(written: object) -> dict[str, Any]:
    """`outputs: {bert: value.score}` is YAML's way to write what is also a JMESPath object."""
    entries = {n: as_mapping(e, f"inputs.{n}") for n, e in as_mapping(written, "inputs").items()}
    for entry in entries.values():
        for key in "outputs", *ATTRIBUTES:
            if isinstance(paths := entry.get(key), Mapping):
                pairs = (f"{json.dumps(str(name))}: {path}" for name, path in paths.items())
                entry[key] = "{" + ", ".join(pairs) + "}"
    return entries


def input_of(inputs: Inputs, topic: str) -> InputSettings | None:
    """Each matching glob in the order written, then the name itself. None for native records."""
    entries = [inputs[name] for name in _in_order(inputs) if fnmatchcase(topic, name)]
    merged = {key: value for entry in entries for key, value in entry.written.items()}
    merged["aliases"] = {k: v for entry in entries for k, v in entry.aliases.items()}
    return InputSettings(**merged) if entries else None


def meaning_of(inputs: Inputs, domain: str) -> list[tuple[str, dict[str, Any]]]:
    return [(n, inputs[n].meaning) for n in _in_order(inputs) if may_feed(inputs[n], domain)]


def check_inputs(inputs: Inputs, input_topics: Sequence[str], truth_topics: Sequence[str]) -> None:
    topics = (*input_topics, *truth_topics)
    for name in inputs:
        if not any(fnmatchcase(topic, name) for topic in topics):
            keys = "kafka.input_topics" + " or truth_topics" * bool(truth_topics)
            raise ConfigError(f"inputs.{name}: it matches none of {keys}: {', '.join(topics)}")
    for topic in topics:
        settings = input_of(inputs, topic)
        if settings and (lack := _misplaced(settings, topic in truth_topics) or _lack(settings)):
            raise ConfigError(f"inputs.{topic}: {lack}")


def may_feed(settings: InputSettings, domain: str) -> bool:
    return settings.label is None and settings.only_domain in (None, domain)


def _in_order(inputs: Inputs) -> list[str]:
    return sorted(inputs, key=lambda name: "" if set(name) & set("*?[") else name)


def _misplaced(settings: InputSettings, of_labels: bool) -> str | None:
    given = settings.expressions.keys() - {"rows"}
    if of_labels and given and given != {"domain", "id", "label"}:
        return "a topic of late labels needs `domain`, `id` and `label`, and maps no other field"
    if "label" in given and not of_labels:
        return "`label` is a true label, for kafka.truth_topics; a classifier's is its `output`"
    return None


def _lack(settings: InputSettings) -> str | None:
    if settings.descriptor is not None and settings.message is None:
        return "Protobuf needs both `descriptor`, a file, and `message`, the name of a type in it"
    if settings.written and not settings.maps:
        return None
    given = settings.expressions
    if "domain" not in given:
        return "`domain` is needed: a path, `topic`, or a constant such as \"'spam'\""
    if "outputs" in given and given.keys() & {"classifier", "version", "output"}:
        return "`outputs` names its own classifiers; drop `classifier`, `version` and `output`"
    if not (given.keys() & {"outputs", "label"} or given.keys() >= {"id", "classifier", "output"}):
        return "write `id`, `classifier` and `output`; or `outputs`, for several classifiers"
    if "rows" in given and "row" in given["rows"].reads:
        return "`rows` cannot start at `row`, which is one of them"
    if "rows" not in given and any("row" in e.reads for e in (*given.values(), *settings.filters)):
        return "a path starts at `row`, so `rows` must say where the rows are"
    if settings.timestamp_unit and "timestamp" not in given:
        return "`timestamp_unit` needs a `timestamp`"
    return None

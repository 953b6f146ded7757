"""Turns a value of any shape into native records, as the config's `inputs` describes."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from streamacc._config.config import Config
from streamacc._config.expressions import Scope
from streamacc._config.mapping import InputSettings
from streamacc._config.presets import OPENTELEMETRY
from streamacc._config.spelling import as_number, spelling
from streamacc._errors import ConfigError
from streamacc._records import serving
from streamacc._records.batch import checked_id
from streamacc._records.decoding import (
    Decode,
)
from streamacc._records.otlp import log_rows
from streamacc._records.record import Headers, LabelRecord, Record
from streamacc._records.rejection import Reason, Rejection
from streamacc._records.serving import ClassOrder, ScoresByClass

Raw = bytes | None
SetAside = Callable[[Rejection], None] | None
Finders = list[tuple[str, Callable[[Scope], Any]]]

_FALSE: tuple[Any, ...] = (None, "", [], {})  # and false itself; to JMESPath, 0 is true
_UNFIT = "gives a function or a comparison what it cannot take"
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Mapper:
    """Gives a record for each row that the filters keep, or raises Rejection for them all.

    Given `aside`, a bad row goes there instead, and the others stand.
    """

    def __init__(self, config: Config, topic: str, settings: InputSettings, decode: Decode) -> None:
        self._config, self._topic, self._settings = config, topic, settings
        self._decode = decode
        self._order = lru_cache(maxsize=1024)(self._new_order)
        self._has_indexes = settings.is_serving or settings.whole_numbers == "indexes"
        self._cloud_events = settings.preset == "kserve"
        self._aliases = {spelling(alias): name for alias, name in settings.aliases.items()}
        self._per_second = _PER_SECOND[settings.timestamp_unit or "s"]

        fields, filters = settings.expressions, settings.filters
        everything = (*fields.values(), *filters)
        self._reads = {part for expression in everything for part in expression.reads}
        self._names = {name for expression in everything for name in expression.names}
        self._rows: Finders = [("rows", fields.pop("rows").find)] if "rows" in fields else []
        # Each expression runs as early, and so as seldom, as what it reads allows.
        self._early_filters = [f.find for f in filters if not f.reads & {"value", "row"}]
        self._filters = [f.find for f in filters if f.reads & {"value", "row"} == {"value"}]
        self._row_filters = [f.find for f in filters if "row" in f.reads]
        self._fields = [(key, e.find) for key, e in fields.items() if "row" not in e.reads]
        self._row_fields = [(key, e.find) for key, e in fields.items() if "row" in e.reads]
        # Rows that nothing else tells apart are different examples, known by their position.
        by_row = [key for key, _ in self._row_fields]
        self._numbered = {"id", "domain", "classifier", "version"}.isdisjoint(by_row)
        # The user's own expressions must find a row as it was written.
        self._names_scores = by_row == ["output"] and not (settings.output or self._row_filters)

    def __call__(
        self, key: Raw, value: Raw, headers: Headers, aside: SetAside = None
    ) -> list[Record]:
        scope = self._kept_scope(key, value, headers)
        if scope is None:
            return []
        found = self._found(self._fields, scope, {})
        if not self._rows:
            return [self._record(found)]
        rows = self._row_list(self._found(self._rows, scope, {})["rows"], found.get("domain"))
        numbered = self._numbered and len(rows) > 1
        records = []
        for position, row in enumerate(rows):
            scope["row"] = row
            try:
                if self._row_filters and not self._passes(self._row_filters, scope):
                    continue
                record = self._record(self._found(self._row_fields, scope, found))
            except Rejection as rejection:
                if aside is None:
                    raise
                aside(rejection.of(self._row_remains(scope)))
                continue
            if numbered and record.id is not None:
                record.id = f"{record.id}/{position}"
            records.append(record)
        return records

    def remains(self, key: Raw, value: Raw, headers: Headers) -> list[Record]:
        scope: Scope = {"topic": self._topic}
        rows = [None]
        with suppress(Rejection):
            scope = self._kept_scope(key, value, headers) or scope
            if self._rows:
                rows = self._row_list(self._found(self._rows, scope, {})["rows"], None)
        return [record for row in rows for record in self._row_remains(scope | {"row": row})]

    def _row_remains(self, scope: Scope) -> list[Record]:
        finders = dict(self._fields + self._row_fields)
        with suppress(Rejection):
            if self._passes(self._row_filters, scope):
                domain = self._text(
                    self._found([("domain", finders["domain"])], scope, {}), "domain"
                )
                return [Record(domain, classifier=None if "outputs" in finders else "?")]
        return []

    def _kept_scope(self, key: Raw, value: Raw, headers: Headers) -> Scope | None:
        """Decodes the value last, since one that is filtered out may be large, or not JSON."""
        scope: Scope = {"topic": self._topic}
        if "key" in self._reads and key is not None:
            try:
                scope["key"] = key.decode()
            except UnicodeDecodeError:
                raise Rejection("invalid_record", "the record's key is not UTF-8") from None
        if "headers" in self._reads:
            scope["headers"] = self._header_texts(headers)
        event = None
        if self._cloud_events and not serving.is_binary_event(scope["headers"]):
            event = self._decode(value, headers)
            scope["headers"] |= serving.attributes_as_headers(event)
        if self._early_filters and not self._passes(self._early_filters, scope):
            return None
        if event is not None:
            scope["value"] = serving.event_data(event, self._decode)
        elif "value" in self._reads:
            scope["value"] = self._decode(value, headers)
        return scope if not self._filters or self._passes(self._filters, scope) else None

    def _header_texts(self, headers: Headers) -> dict[str, str]:
        """Other programs add binary headers, which matter only if a path names them."""
        texts = {}
        for name, content in headers:
            try:
                if content is not None:
                    texts[name] = content.decode()
            except UnicodeDecodeError:
                if name in self._names:
                    raise Rejection("invalid_record", f'the header "{name}" is not UTF-8') from None
        return texts

    def _passes(self, filters: list[Callable[[Scope], Any]], scope: Scope) -> bool:
        for find in filters:
            try:
                verdict = find(scope)
            except (ValueError, TypeError, ArithmeticError, RecursionError):
                raise self._rejection("filter", _UNFIT) from None
            if verdict is not True and (verdict is False or verdict in _FALSE):
                return False
        return True

    def _found(self, finders: Finders, scope: Scope, found: dict[str, Any]) -> dict[str, Any]:
        for key, find in finders:
            try:
                found[key] = find(scope)
            except (ValueError, TypeError, ArithmeticError, RecursionError):
                raise self._rejection(key, _UNFIT) from None
        return found

    def _row_list(self, rows: Any, domain: Any) -> list[Any]:
        if self._settings.rows is None and self._settings.is_serving:
            names_scores = self._names_scores and type(domain) in (str, int)
            order = self._order_of(str(domain)) if names_scores else None
            rows = serving.response_rows(rows, order)
        elif self._settings.rows is None and self._settings.preset == OPENTELEMETRY:
            rows = log_rows(rows)
        if type(rows) is dict and "shape" in rows:
            return serving.tensor_rows(rows)
        if type(rows) is not list:
            raise self._wrong("rows", rows, "a list or a tensor")
        return rows

    def _record(self, found: dict[str, Any]) -> Record:
        if "label" in found:
            domain, id_ = self._text(found, "domain"), self._text(found, "id")
            if found["label"] is None:
                raise self._wrong("label", None, "a class")
            return LabelRecord(domain, id_, label=self._output(found["label"], domain))
        record = Record(domain := self._text(found, "domain"))
        if "outputs" in found:
            if type(outputs := found["outputs"]) is not dict:
                raise self._wrong("outputs", outputs, "an object of outputs by classifier")
            record.outputs = {name: self._output(each, domain) for name, each in outputs.items()}
        else:
            record.classifier = self._text(found, "classifier")
            record.output = self._output(found["output"], domain)
            if found.get("version") not in (None, ""):
                record.classifier += "@" + self._text(found, "version")
        if record.outputs is None or found.get("id") is not None:
            record.id = self._text(found, "id")
        record.segments, record.context = found.get("segments"), found.get("context")
        if "timestamp" in found:
            record.timestamp = self._timestamp(found["timestamp"])
        return record

    def _order_of(self, domain: str) -> ClassOrder | None:
        return self._order(domain) if len(domain) <= self._config.limits.name_length else None

    def _new_order(self, domain: str) -> ClassOrder | None:
        try:
            return ClassOrder(self._config.domain(domain), self._topic, self._settings)
        except ConfigError:  # its globs clash, which counting will report
            return None

    def _text(self, found: dict[str, Any], key: str) -> str:
        """Numbers become text, so that 17 in a value meets "17" in a header."""
        item = found[key]
        if type(item) is str and item:
            return item
        if type(item) is float and key == "id":
            return checked_id(item, self._config.limits.name_length)
        if type(item) is int or (type(item) is float and key == "version"):
            return str(item)
        raise self._wrong(key, item, "text or a whole number")

    def _output(self, output: Any, domain: str) -> Any:
        if type(output) is ScoresByClass:
            return dict(output)
        if type(output) is list and len(output) == 1:  # as a model with one sigmoid writes it
            output = output[0]
        order = self._has_indexes and self._order_of(domain)
        if order and (by_class := order.without_indexes(output)):
            return by_class
        if not self._aliases or output is None or type(output) is list:
            return output
        if type(output) is not dict:
            return self._aliases.get(spelling(output), output)
        renamed = {self._aliases.get(spelling(k), k): score for k, score in output.items()}
        if len(renamed) < len(output):
            raise self._rejection("aliases", "gives two scores to one class", "invalid_output")
        return renamed

    def _timestamp(self, stamp: Any) -> float | str:
        if type(stamp) not in (str, int, float):
            raise self._wrong("timestamp", stamp, "text or a number", "invalid_timestamp")
        number = as_number(str(stamp))
        return stamp if number is None else number / self._per_second

    def _wrong(
        self, key: str, item: Any, wanted: str, reason: Reason = "invalid_record"
    ) -> Rejection:
        if item is None or item == "":
            return self._rejection(key, "finds nothing in the record", reason)
        return Rejection(reason, f"inputs.{self._topic}.{key} must find {wanted}", item)

    def _rejection(self, key: str, what: str, reason: Reason = "invalid_record") -> Rejection:
        return Rejection(reason, f"inputs.{self._topic}.{key} {what}")

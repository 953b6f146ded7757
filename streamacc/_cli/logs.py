"""Logs on stderr: lines for a person to read, or one JSON object a line."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from logging.handlers import BufferingHandler

from streamacc._config.sections import LogSettings

_SILENT = logging.CRITICAL + 1


def start_logging(settings: LogSettings) -> None:
    handler = _Stderr()
    handler.setFormatter(_Json() if settings.format == "json" else _Text())
    logging.basicConfig(level=settings.level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # The client logs each retry of what we report once. Its own debug lines hold payloads.
    logging.getLogger("kafka").setLevel(logging.INFO if settings.level == "debug" else _SILENT)


@contextmanager
def gathered_warnings() -> Iterator[list[logging.LogRecord]]:
    """The warnings that we log within the block, which go to stderr as well."""
    handler, ours = BufferingHandler(sys.maxsize), logging.getLogger("streamacc")
    handler.setLevel(logging.WARNING)
    ours.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        ours.removeHandler(handler)


class _Stderr(logging.Handler):
    """Looks stderr up for each line, since a live display takes it over to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except (OSError, TypeError, ValueError):
            self.handleError(record)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{_time(record, 'seconds')} {record.levelname:<7} {record.message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record, "milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _time(record: logging.LogRecord, precision: str) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")

"""Runs records through an `inputs` entry."""

import json

import msgspec

from streamacc._config.config import parse_config
from streamacc._records.reader import TopicReader

TOPIC = "classifier-outputs"


def mapped(entry, value, headers=None, key=None):
    """The native records, as the fields that they set. A value that is not bytes goes as JSON."""
    mapper = TopicReader(parse_config({"inputs": {TOPIC: entry}}), TOPIC).mapper
    raw = value if isinstance(value, bytes | None) else json.dumps(value).encode()
    records = mapper(key, raw, [(name, text.encode()) for name, text in (headers or {}).items()])
    return [
        {name: item for name, item in msgspec.structs.asdict(record).items() if item is not None}
        for record in records
    ]

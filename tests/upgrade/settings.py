"""Prints every flag and config key of a release, as JSON. Only 1.0.0 and 1.1.0 can run it."""

import dataclasses
import json
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints

from streamacc._cli.main import COMMANDS, _parser
from streamacc._config.config import Sections
from streamacc._config.domain import DomainSettings
from streamacc._config.presets import PRESETS

METHODS = import_module("streamacc._estimators.registry").METHODS  # this tree has no such module
MAPPED = {"domain": "topic", "id": "key", "classifier": "topic", "output": "value"}
NEEDED = {  # beside a key, for its section to be valid
    "inputs": MAPPED | {"timestamp": "key"},
    "constraints": {"implies": ["a", "b"]},
    "truth": {"reported": "random", "within": "1d"},
    "schema_registry": {"url": "http://127.0.0.1:8081"},
}


def flags(command):
    commands = _parser(command)._subparsers._group_actions[0].choices
    return [flag for action in commands[command]._actions for flag in action.option_strings]


def sections(kind, needed=None):
    """One section for each key and each of its choices. A null leaves a key at its default."""
    needed = needed or {}
    for key, hint in get_type_hints(kind).items():
        yield {key: None} | needed
        for part in hint, *get_args(hint):
            if get_origin(part) is Literal:
                yield from (needed | {key: choice} for choice in get_args(part))
            elif dataclasses.is_dataclass(part):
                wrap = {dict: lambda s: {"*": s}, tuple: lambda s: [s]}.get(get_origin(hint), dict)
                yield from ({key: wrap(inner)} for inner in sections(part, NEEDED.get(key)))


configs = [
    *sections(Sections),
    *({"domains": {"spam": keys}} for keys in sections(DomainSettings)),
    *({"defaults": keys} for keys in sections(DomainSettings)),
    *({"inputs": {"*": {"preset": name, "domain": "topic"}}} for name in PRESETS),
    {"estimation": {"methods": list(METHODS)}},
]
print(json.dumps({"flags": {command: flags(command) for command in COMMANDS}, "configs": configs}))

"""Reads a YAML config, filling in `${VAR}` from the environment and `${file:PATH}` from files."""

import os
import re
from collections.abc import Callable, Hashable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml

from streamacc._config.config import Config, parse_config
from streamacc._errors import ConfigError

_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_MOST_BYTES = 10_000_000
_BYTES_AROUND_A_VALUE = 4


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as text, and refuses a key written twice, which YAML would let one win."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _check_size(_size(node, {}))
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f'the key "{key.value}" is written twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            written = file.read(_MOST_BYTES + 1)
        _check_size(len(written))
        return parse_config(_expanded(yaml.load(written, _TextLoader), cache(_filled_in)))
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Not str(error): that quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        way_out = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"{path}, line {line}: {error.problem}{way_out}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: {error.reason}; save it as UTF-8 text") from None
    except (RecursionError, yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read as a config ({type(error).__name__})") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    """About how long it would be with every alias written out, which can be astronomic."""
    if node not in known:
        if isinstance(node, yaml.ScalarNode):
            inside = len(node.value)
        else:
            children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            inside = sum(_size(child, known) for child in children)
        known[node] = _BYTES_AROUND_A_VALUE + inside
    return known[node]


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise ConfigError(
            f"with its aliases written out it is over {_MOST_BYTES // 10**6} MB; "
            "put what domains share under `defaults`, or under a glob"
        )


def _expanded(value: object, filled_in: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {key: _expanded(item, filled_in) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, filled_in) for item in value]
    return filled_in(value) if isinstance(value, str) else value


def _filled_in(text: str) -> str:
    return _VARIABLE.sub(_referred, text)


def _referred(reference: re.Match[str]) -> str:
    escaped, name = reference.groups()
    if escaped:
        return reference[0][1:]
    if name.startswith("file:"):
        return Path(name.removeprefix("file:")).read_text(encoding="utf-8").rstrip("\r\n")
    if name not in os.environ:
        raise ConfigError(f"the environment variable {name} is not set")
    return os.environ[name]

"""A program, a command line or a config that was written for a release still works."""

import json
import pickle
import re
from itertools import chain
from pathlib import Path

import pytest

from streamacc import ConfigError, Counts
from streamacc._config.config import parse_config
from tests.support.commands import streamacc
from tests.upgrade.calls import results
from tests.upgrade.exports import exports

HERE = Path(__file__).parent
SCHEMAS = ["audit-answer", "audit-request", "dead-letter", "estimate", "input", "label"]
WITHDRAWN = [{"inputs": {"*": {"preset": "opentelemetry", "domain": "topic"}}}]  # see CHANGELOG.md


@pytest.fixture(scope="module")
def settings(release):
    return json.loads(release.run(HERE / "settings.py"))


def takes_every_call(new, old):
    def by_position(parameters):
        return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]

    defaults = {name: default for name, _, default in new}
    optional = {name for name, kind, default in new if default or kind.startswith("VAR")}
    return (
        by_position(new)[: len(by_position(old))] == by_position(old)
        and all(name in defaults and default in (None, defaults[name]) for name, _, default in old)
        and defaults.keys() - optional <= {name for name, _, _ in old}
    )


def test_every_exported_name_takes_the_calls_that_it_took(release):
    old, new = json.loads(release.run(HERE / "exports.py")), exports()
    assert {"estimate", "Counts.estimate", "Estimate.errors", "Window.examples"} <= old.keys()
    assert old.keys() - new.keys() == set()
    # A reference makes another method the default. The next test holds what None means without.
    for parameter in chain(*old.values(), *new.values()):
        if parameter[0] == "method" and parameter[2] == "None":
            parameter[2] = "'auto'"
    assert [name for name in old if not takes_every_call(new[name], old[name])] == []


def test_calls_that_name_no_method_give_what_they_gave(release):
    old = json.loads(release.run(HERE / "calls.py"))
    assert results() == old
    assert len(old) == 5


def test_a_changed_signature_is_noticed():
    first, second = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert takes_every_call([first, second, ["c", "KEYWORD_ONLY", "None"]], [first, second])
    for changed in (
        [first],
        [second, first],
        [first, ["b", "KEYWORD_ONLY", "1"]],
        [first, ["b", "POSITIONAL_OR_KEYWORD", "2"]],
        [first, second, ["c", "KEYWORD_ONLY", None]],
    ):
        assert not takes_every_call(changed, [first, second])


def test_every_command_has_its_flags(settings):
    assert "--gold" in settings["flags"]["estimate"]
    for command, flags in settings["flags"].items():
        offered = re.findall(r"(?:\n  |, )(--?[a-z-]+)", streamacc(command, "--help").out)
        assert set(flags) - set(offered) == set(), command


def test_every_config_key_and_choice_is_accepted(settings):
    assert {"defaults": {"audit": {"budget": None}}} in settings["configs"]
    refused = []
    for config in settings["configs"]:
        try:
            parse_config(config)
        except ConfigError:
            refused.append(config)
    assert refused == WITHDRAWN


def fields(schema, path="", root=None):
    """The paths of a JSON Schema's properties, and of the values that it lists."""
    root = root or schema
    if isinstance(schema, list):
        return {field for each in schema for field in fields(each, path, root)}
    if not isinstance(schema, dict):
        return set()
    found = {f"{path}={value}" for value in schema.get("enum", ())}
    for name, inner in schema.get("properties", {}).items():
        found |= {f"{path}.{name}", *fields(inner, f"{path}.{name}", root)}
    others = [inner for key, inner in schema.items() if key not in ("properties", "$defs")]
    if "$ref" in schema:
        others.append(root["$defs"][schema["$ref"].rpartition("/")[2]])
    return found | fields(others, path, root)


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_record_has_its_fields(release, name):
    """Other tests hold these schemas to the code."""
    path = f"docs/schemas/{name}.json"
    old, new = release.file(path), (HERE.parents[1] / path).read_text()
    assert fields(json.loads(old))
    assert fields(json.loads(old)) - fields(json.loads(new)) == set()


def test_counts_that_the_release_pickled_open_and_add(release):
    outputs = {"a": [1, 0, 1, 1] * 50, "b": [0.9, 0.2, 0.4, None] * 50, "c": [1, 0, 0, 1] * 50}
    reference = outputs | {"truth": [1, 0, 0, 1, 1] * 40}
    keys = {"reference": reference} if release.version >= (1, 1) else {}
    counts = f"streamacc.Counts({outputs}, **{keys})"
    program = f"import pickle, streamacc; print(pickle.dumps({counts}).hex())"
    old, new = pickle.loads(bytes.fromhex(release.run("-c", program))), Counts(outputs, **keys)
    assert (old + new).examples == 400
    assert old.estimate("majority").classifiers == new.estimate("majority").classifiers

    given = None if keys else reference
    again = pickle.loads(pickle.dumps(old + new))
    for counts in old, old + new, again + new, new:
        scorer = counts.estimate(reference=given).classifiers["b"]
        assert (scorer.error is not None, scorer.roc_auc is not None) == (True, counts is new)

"""Imports point inward, and only the edges touch the world."""

import ast
from pathlib import Path

import pytest

from streamacc._config.domain import METHOD_NAMES
from streamacc._methods.registry import METHODS

PACKAGE = Path(__file__).parents[1] / "streamacc"

# A part may import only from those after it.
EDGES = ["__main__", "_cli", "__init__", "_library", "_kafka", "_web", "_views"]
EDGES += ["_files", "_registry"]
CORE = ["_replay", "_dataset", "_estimating", "_counting", "_drift", "_labels", "_kinds"]
CORE += ["_records", "_wire", "_config", "_methods", "_telemetry", "_results", "_metrics"]
ORDER = [*EDGES, *CORE, "_summaries", "_special", "_deferred", "_errors", "_units"]

# What does I/O or reads a clock: modules, built-in functions, and methods of anything.
WORLDLY_MODULES = {
    *("asyncio", "glob", "os", "pathlib", "select", "shutil", "signal", "subprocess", "sys"),
    *("tempfile", "time", "timeit", "http", "socket", "ssl", "urllib3"),
    *("kafka", "prometheus_client", "rich"),
}
WORLDLY_FUNCTIONS = {"input", "open", "print", "urlopen"}
WORLDLY_METHODS = {
    *("now", "today", "utcnow", "open", "urlopen", "read_bytes", "read_text", "write_bytes"),
    *("write_text", "fromfile", "tofile", "loadtxt", "genfromtxt", "savetxt"),
}


def imports():
    """Each importing file, its part of the package, the module imported, and the names taken."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, part, alias.name.split("."), []) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, part, node.module.split("."), [alias.name for alias in node.names]


def test_imports_point_inward():
    outward = [
        (path, module)
        for path, part, module, _ in imports()
        if module[0] == "streamacc" and ORDER.index([*module, "__init__"][1]) < ORDER.index(part)
    ]
    assert outward == []


def worldly(source):
    """The names by which this code would do I/O or read a clock."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                found |= WORLDLY_MODULES & {alias.name.split(".")[0] for alias in names}
            case ast.ImportFrom(module):
                found |= WORLDLY_MODULES & {module.split(".")[0]}
            case ast.Call(ast.Name(name)) if name in WORLDLY_FUNCTIONS:
                found.add(name)
            case ast.Call(ast.Attribute(attr=name)) if name in WORLDLY_METHODS:
                found.add(name)
            case ast.Attribute(ast.Name("datetime" | "date"), name) if name in WORLDLY_METHODS:
                found.add(name)
    return found


def test_only_the_edges_do_io_or_read_a_clock():
    parts = {path: path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    core = [path for path, part in parts.items() if part.removesuffix(".py") not in EDGES]
    assert len(core) > 50
    assert {path: found for path in core if (found := worldly(path.read_text()))} == {}


@pytest.mark.parametrize(
    ("source", "caught"),
    [
        ("with open(name) as file: pass", "open"),
        ("gzip.open(name)", "open"),
        ("path.read_text()", "read_text"),
        ("datetime.now(UTC)", "now"),
        ("datetime.datetime.utcnow()", "utcnow"),
        ("field(default_factory=datetime.now)", "now"),
        ("def f():\n    from time import monotonic", "time"),
        ("import os.path", "os"),
    ],
)
def test_io_and_clocks_are_caught(source, caught):
    assert worldly(source) == {caught}


def test_no_module_takes_what_another_keeps_to_itself():
    taken = [(path, name) for path, _, _, names in imports() for name in names if name[0] == "_"]
    assert taken == []


def test_only_the_seam_imports_the_kafka_client_or_makes_its_objects():
    behind = {"factory", "workarounds"}
    users = {
        path.parent.relative_to(PACKAGE).as_posix()
        for path, _, module, names in imports()
        if module[0] == "kafka" or ("clients" in module and behind & {*module, *names})
    }
    assert users == {"_kafka/clients"}


def test_the_config_names_every_method_and_imports_none():
    taken = {
        module[-1] for _, part, module, _ in imports() if part == "_config" and "_methods" in module
    }
    assert taken == {"contract"}
    assert tuple(METHODS) == METHOD_NAMES

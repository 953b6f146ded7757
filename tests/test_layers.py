"""Imports point inward, and only the edges touch the world."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "streamacc"

# A part may import only from those after it.
EDGES = ["__main__", "_cli", "_demo", "__init__", "_library", "_kafka", "_web", "_files"]
CORE = ["_engine", "_monitors", "_join", "_examples", "_formats", "_wire", "_config"]
CORE += ["_estimators", "_summaries"]
ORDER = [*EDGES, *CORE, "_results", "_errors", "_units"]
WORLDLY = {"http", "kafka", "os", "pathlib", "prometheus_client", "rich", "socket", "sys", "time"}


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


def test_only_the_edges_do_io_or_read_a_clock():
    assert [
        (path, m) for path, part, m, _ in imports() if part not in EDGES and m[0] in WORLDLY
    ] == []


def test_no_module_takes_what_another_keeps_to_itself():
    taken = [(path, name) for path, _, _, names in imports() for name in names if name[0] == "_"]
    assert taken == []

"""The manual's pages and their blocks of code, and a shell in which to try its commands."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
_BLOCK = re.compile(r"```(\w*)\n(.*?)\n *```(?:\n\n```text\n(.*?)\n```)?", re.DOTALL)


class Block(NamedTuple):
    page: str
    language: str
    code: str
    shown: str  # its output, if a `text` block comes straight after it


BLOCKS = [
    Block(page, *found)
    for page, path in PAGES.items()
    for found in _BLOCK.findall(path.read_text(encoding="utf-8"))
]


def blocks(language, page=None):
    return [each for each in BLOCKS if each.language == language and page in (None, each.page)]


def commands(block):
    return [line.partition("  #")[0].strip() for line in block.code.splitlines()]


class Shell(ExitStack):
    """Bash, in a folder that has the examples. What it has started ends when it does."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        shutil.copytree(ROOT / "examples", folder / "examples")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}

    def output_of(self, command):
        arguments = ["bash", "-o", "pipefail", "-c", command]
        return subprocess.check_output(arguments, timeout=120, **self._options)

    def start(self, command, **pipes):
        arguments = ["bash", "-c", f"exec {command.rstrip('&')}"]
        process = self.enter_context(subprocess.Popen(arguments, **pipes, **self._options))
        self.callback(process.kill)
        return process


def schema(name):
    """One of the published JSON Schemas."""
    return json.loads((ROOT / f"docs/schemas/{name}.json").read_text())

import sys
from pathlib import Path

import pytest

from tests.support.cache import cached, output_of
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
COMMIT = "3a9103a2e5d6e4aeb6e13f124b6ab2080d0663d0"


class Release:
    """Release 1.0.0, installed from this repository's history into an environment of its own."""

    def __init__(self):
        folder = cached(f"release-{COMMIT[:7]}", self._install)
        self.python = (folder / "bin/python", "-I")  # isolated, so that it cannot import this tree
        self.command = (*self.python, "-m", "streamacc")

    def run(self, *arguments):
        return output_of(*self.python, *arguments)

    def file(self, path):
        return output_of(require("git"), "show", f"{COMMIT}:{path}", cwd=ROOT)

    @staticmethod
    def _install(folder):
        require("git")
        output_of(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = [sys.executable, "-I", "-m", "pip", "--python", folder / "bin/python"]
        output_of(*pip, "install", f"git+{ROOT.as_uri()}@{COMMIT}")


@pytest.fixture(scope="session")
def release():
    return Release()

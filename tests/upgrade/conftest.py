import sys
from pathlib import Path

import pytest

from tests.support.cache import cached, output_of
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
COMMITS = {
    "1.0.0": "3a9103a2e5d6e4aeb6e13f124b6ab2080d0663d0",
    "1.1.0": "1f60c8d2f39a8701c7b9ef04d29a5dbd6601fc5f",
}


class Release:
    """Installed from this repository's history into an environment of its own."""

    def __init__(self, version):
        self.version = tuple(map(int, version.split(".")))
        self._commit = COMMITS[version]
        folder = cached(f"release-{self._commit[:7]}", self._install)
        self.python = (folder / "bin/python", "-I")  # isolated, so that it cannot import this tree
        self.command = (*self.python, "-m", "streamacc")

    def run(self, *arguments):
        return output_of(*self.python, *arguments)

    def file(self, path):
        return output_of(require("git"), "show", f"{self._commit}:{path}", cwd=ROOT)

    def _install(self, folder):
        require("git")
        output_of(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = [sys.executable, "-I", "-m", "pip", "--python", folder / "bin/python"]
        output_of(*pip, "install", "--no-compile", f"git+{ROOT.as_uri()}@{self._commit}")


@pytest.fixture(scope="session", params=COMMITS)
def release(request):
    return Release(request.param)

"""Programs that some tests need and that pip does not install."""

import os
import shutil

import pytest


def require(name):
    """The program's path. Without it the test is skipped, except in CI, which skips nothing."""
    if path := shutil.which(name):
        return path
    reason = f"{name} is not installed, or not on the PATH"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)

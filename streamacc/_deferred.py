"""Functions whose modules are slow to load, and so wait until a command calls them."""

import threading
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

# Threads that import one package at once may each find the other's half of it unfinished.
_importing = threading.RLock()


def deferred(name: str) -> Callable[..., Any]:
    """Stands for what is named as `package.module:function`."""
    return lambda *args, **keywords: _resolved(name)(*args, **keywords)


@cache
def _resolved(name: str) -> Any:
    with _importing:
        return resolve_name(name)

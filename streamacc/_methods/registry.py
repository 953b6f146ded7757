"""The methods for classes, by name. Those of other kinds go by some of the same names."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from streamacc._deferred import deferred
from streamacc._methods.contract import Method


def _solver(module: str, function: str = "solve") -> Callable[..., Any]:
    """A command loads only the methods that it runs."""
    return deferred(f"streamacc._methods.{module}:{function}")


METHODS: dict[str, Method] = {
    "auto": Method(solve_batch=_solver("auto"), models_groups=True),
    "calibrated": Method(solve_batch=_solver("calibrated"), uses_evidence=True, models_groups=True),
    "majority": Method(_solver("majority")),
    "independent": Method(_solver("paper.independent"), binary_only=True),
    "ar": Method(solve_batch=_solver("paper.ar"), binary_only=True),
    "ar-2": Method(solve_batch=_solver("paper.ar_pairs"), binary_only=True),
    "ar-optimistic": Method(
        solve_batch=partial(_solver("paper.ar"), cost=_solver("paper.joint", "Size")),
        binary_only=True,
    ),
    "ar-coupled": Method(solve_family=_solver("paper.coupled"), binary_only=True),
    "mle": Method(solve_batch=_solver("paper.mle"), binary_only=True),
    "map": Method(solve_batch=_solver("paper.map"), binary_only=True),
    "ee": Method(_solver("bayes.ee")),
    "cee": Method(solve_family=_solver("bayes.cee")),
    "hcee": Method(solve_family=_solver("bayes.hcee")),
    "logic": Method(solve_family=_solver("logic"), binary_only=True),
}


def find_method(name: str) -> Method | None:
    """One of the table's, or `ar-M` for any order M above 2."""
    if order := re.fullmatch("ar-([3-9]|[1-9][0-9]+)", name):
        return Method(
            solve_batch=partial(_solver("paper.ar_order"), int(order[1])), binary_only=True
        )
    return METHODS.get(name)

"""The methods for classes, by name. Those of other kinds go by some of the same names."""

import re
from functools import partial

from streamacc._methods import auto, calibrated, logic, majority
from streamacc._methods.bayes import cee, ee, hcee
from streamacc._methods.contract import Method
from streamacc._methods.paper import ar, ar_order, ar_pairs, coupled, independent, joint, mle
from streamacc._methods.paper import map as map_

METHODS: dict[str, Method] = {
    "auto": Method(auto.solve, models_groups=True),
    "calibrated": Method(calibrated.solve, uses_evidence=True, models_groups=True),
    "majority": Method(majority.solve),
    "independent": Method(independent.solve, binary_only=True),
    "ar": Method(ar.solve, binary_only=True),
    "ar-2": Method(ar_pairs.solve, binary_only=True),
    "ar-optimistic": Method(partial(ar.solve, cost=joint.Size), binary_only=True),
    "ar-coupled": Method(solve_family=coupled.solve, binary_only=True),
    "mle": Method(mle.solve, binary_only=True),
    "map": Method(map_.solve, binary_only=True),
    "ee": Method(ee.solve),
    "cee": Method(solve_family=cee.solve),
    "hcee": Method(solve_family=hcee.solve),
    "logic": Method(solve_family=logic.solve, binary_only=True),
}


def find_method(name: str) -> Method | None:
    """One of the table's, or `ar-M` for any order M above 2."""
    if order := re.fullmatch("ar-([3-9]|[1-9][0-9]+)", name):
        return Method(partial(ar_order.solve, int(order[1])), binary_only=True)
    return METHODS.get(name)

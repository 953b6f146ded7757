"""The methods by name."""

import re
from functools import partial

from streamacc._estimators import auto, calibrated, logic, majority
from streamacc._estimators.answers import agreement as answers
from streamacc._estimators.answers import calibrated as calibrated_answers
from streamacc._estimators.bayes import cee, ee, hcee
from streamacc._estimators.contract import KindName, Method
from streamacc._estimators.paper import ar, ar_order, ar_pairs, coupled, independent, mle
from streamacc._estimators.paper import map as map_
from streamacc._estimators.values import agreement as values
from streamacc._estimators.values import calibrated as calibrated_values

METHODS: dict[str, Method] = {
    "auto": Method(auto.solve, models_groups=True),
    "calibrated": Method(
        calibrated.solve, needs_three_sources=False, uses_truth=True, models_groups=True
    ),
    "majority": Method(majority.solve),
    "independent": Method(independent.solve, binary_only=True),
    "ar": Method(ar.solve, binary_only=True),
    "ar-2": Method(ar_pairs.solve, binary_only=True),
    "ar-optimistic": Method(ar.solve_optimistic, binary_only=True),
    "ar-coupled": Method(solve_family=coupled.solve, binary_only=True),
    "mle": Method(mle.solve, binary_only=True),
    "map": Method(map_.solve, binary_only=True),
    "ee": Method(ee.solve),
    "cee": Method(solve_family=cee.solve),
    "hcee": Method(solve_family=hcee.solve),
    "logic": Method(solve_family=logic.solve, binary_only=True),
}
METHODS_BY_KIND: dict[KindName, dict[str, Method]] = {
    "classes": METHODS,
    "answers": {
        "auto": Method(answers.solve),
        "majority": Method(majority.solve),
        "calibrated": Method(calibrated_answers.solve, needs_three_sources=False, uses_truth=True),
    },
    "values": {
        "auto": Method(values.solve),
        "calibrated": Method(calibrated_values.solve, needs_three_sources=False, uses_truth=True),
    },
}


def find_method(name: str, kind: KindName = "classes") -> Method | None:
    """A method in the kind's table; for classes, also `ar-M` for any order M above 2."""
    if kind == "classes" and (order := re.fullmatch("ar-([3-9]|[1-9][0-9]{1,3})", name)):
        return Method(partial(ar_order.solve, int(order[1])), binary_only=True)
    return METHODS_BY_KIND[kind].get(name)

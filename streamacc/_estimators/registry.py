"""The methods by name."""

from streamacc._estimators import auto, logic, majority
from streamacc._estimators.bayes import cee, ee, hcee
from streamacc._estimators.contract import Method

METHODS: dict[str, Method] = {
    "auto": Method(auto.solve, models_groups=True),
    "majority": Method(majority.solve),
    "ee": Method(ee.solve),
    "cee": Method(solve_family=cee.solve),
    "hcee": Method(solve_family=hcee.solve),
    "logic": Method(solve_family=logic.solve, binary_only=True),
}


def find_method(name: str) -> Method | None:
    return METHODS.get(name)

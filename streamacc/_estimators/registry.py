"""The methods by name."""

from streamacc._estimators import auto, majority
from streamacc._estimators.contract import Method

METHODS: dict[str, Method] = {
    "auto": Method(auto.solve, models_groups=True),
    "majority": Method(majority.solve),
}


def find_method(name: str) -> Method | None:
    return METHODS.get(name)

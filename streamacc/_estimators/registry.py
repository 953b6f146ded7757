"""The methods by name."""

from streamacc._estimators import majority
from streamacc._estimators.contract import Method

METHODS: dict[str, Method] = {
    "majority": Method(majority.solve),
}


def find_method(name: str) -> Method | None:
    return METHODS.get(name)

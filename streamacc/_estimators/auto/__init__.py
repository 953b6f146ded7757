"""`auto`: our own estimator, and the default."""

from streamacc._estimators.auto.solver import solve

__all__ = ["solve"]

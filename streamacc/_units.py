"""Kinds of number that settings can ask for. A plain `int` or `float` setting is at least 0."""

from typing import Annotated, TypeAlias

Seconds: TypeAlias = Annotated[float, "duration"]  # written as 1h, 30m or 45s, and more than 0
Share: TypeAlias = Annotated[float, "share"]  # from 0 to 1
Real: TypeAlias = Annotated[float, "real"]  # of either sign

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

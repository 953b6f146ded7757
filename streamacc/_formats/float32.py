"""A 32-bit float cannot hold 0.7, and what it holds instead is below a threshold of 0.7."""

_PRECISION = 2.0**-24


def as_written(number: float) -> float:
    """The number of up to six decimals that a 32-bit float stands for, if there is one."""
    if not -1e9 < number < 1e9:
        return number
    short = round(number * 1e6) / 1e6
    return short if abs(short - number) <= abs(number) * _PRECISION else number

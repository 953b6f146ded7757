"""Narrow floats, as the numbers that were put into them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """A float16 holds 0.9 as 0.8999. Each becomes the short decimal that it stands for, if any."""
    if array.dtype.kind != "f" or array.dtype.itemsize >= 8:
        return array
    wide = array.astype(np.float64)
    with np.errstate(all="ignore"):  # at 0, infinity and NaN, which stay as they are
        scale = 10 ** (np.finfo(array.dtype).precision - np.ceil(np.log10(np.abs(wide))))
        short = np.rint(wide * scale.clip(1)) / scale.clip(1)
        return np.where(short.astype(array.dtype) == array, short, wide)

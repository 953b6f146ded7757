"""Notices answers to requests that were never made, which are mostly late labels sent astray."""

import math
from collections import deque

from streamacc._results import Notice

_LATEST_ANSWERS = 100
_FEWEST_STRAYS = 10


class StrayAnswers:
    """It stores nothing: a new owner reads the last window's answers again."""

    def __init__(self, window_seconds: float) -> None:
        self._window_seconds = window_seconds
        self._latest: deque[bool] = deque(maxlen=_LATEST_ANSWERS)
        self._last_stray = -math.inf

    def note(self, stray: bool, now: float) -> None:
        self._latest.append(stray)
        if stray:
            self._last_stray = now

    def warning(self, now: float) -> Notice | None:
        if now - self._last_stray > self._window_seconds:
            return None
        if (strays := sum(self._latest)) < max(_FEWEST_STRAYS, len(self._latest) / 2):
            return None
        message = (
            f"{strays} of the last {len(self._latest)} audit answers match no request, and were "
            "ignored. Labels that nobody asked for need `truth` and `kafka.truth_topics`."
        )
        return Notice("unmatched_labels", message)

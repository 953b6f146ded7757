"""Turns labels an hour into a whole number of requests for each pane."""

import math

from streamacc._counts.entries import Entry
from streamacc._units import HOUR


class Pace(Entry):
    """Where the drawing stands."""

    drawn_until: float
    credit: float = 0.0  # budget that earlier panes had too few examples to use
    fraction: float = 0.0  # of a request, by which the allowances so far exceed a whole number
    ahead: bool = False  # whether the request that `fraction` is part of was already made
    without_ids: float = 0.0  # the share of examples, in the last few panes

    def allow(self, end: float, pane_seconds: float, budget: float, most: int) -> float:
        """Move on to `end`, and give the mean number of requests that its pane may make.

        Unused budget keeps for an hour, so that traffic which comes in bursts gets its share.
        """
        earned = self.credit + budget * (end - self.drawn_until) / HOUR
        earned = min(earned, budget * max(pane_seconds, HOUR) / HOUR)
        allowance = min(earned, most)
        self.drawn_until, self.credit = end, earned - allowance
        return allowance

    def round(self, allowance: float, luck: float) -> int:
        """Round up or down without bias, keeping the running total within 1 of the allowances'.

        This is Chromy's sequential rounding. Plain carrying would ask at the same minute of every
        hour, and might never meet an hourly job. `luck` is uniform between 0 and 1.
        """
        before, was_ahead = self.fraction, self.ahead
        whole = math.floor(before + allowance)
        self.fraction = before + allowance - whole
        if self.fraction >= before:
            self.ahead = was_ahead or luck * (1 - before) < self.fraction - before
        else:
            self.ahead = was_ahead and luck * before < self.fraction
        return whole + self.ahead - was_ahead

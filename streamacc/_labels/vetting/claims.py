"""Tests a claim on how many labels fall in each group, and finds from when on it holds.

Labels come in blocks, oldest first. The evidence against a claim is a binomial log likelihood
ratio, which chance takes past x less often than e^−x (Chernoff's bound). It is sought in stretches
of every length, since a feed can go wrong at any time. A fault is over once later labels favour the
claim over the fault by as much, as in Page's CUSUM test.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints

# The daemon looks again after every label, for months. A file is looked at once.
PROOF, PROOF_ONCE = 12.0, 8.0
_ROUNDING = 1e-6


class Vetted(NamedTuple):
    first: int  # of the blocks that can be used
    notice: Notice | None = None  # why the earlier ones cannot


class Fault(NamedTuple):
    group: int
    seen: float  # its share of the labels
    expected: float  # the nearest share that the claim allows
    end: int  # the first block after it; past the last one while it lasts

    @property
    def bound(self) -> str:
        return f"at {'most' if self.expected < self.seen else 'least'} {self.expected:.1%}"


@dataclass(frozen=True, eq=False)
class Claim:
    """Of `tried` labels, `seen` are in a group that should have a share from `least` to `most`.

    All are blocks × groups.
    """

    seen: Floats
    tried: Floats
    least: Floats
    most: Floats
    shortest: int = 1  # the fewest blocks that are judged by themselves

    def evidence(self, starts: Ints, ends: Ints) -> Floats:
        """Against it, in each of these stretches and each group."""
        seen, tried, least, most = (sums[ends] - sums[starts] for sums in self._running_sums())
        nearest = seen.clip(least - _ROUNDING, most + _ROUNDING)
        ratio: Floats = rel_entr(seen, nearest) + rel_entr(tried - seen, tried - nearest)
        return ratio

    def fault(self, first: int, proof: float) -> Fault | None:
        """The plainest from that block on, if the evidence for it amounts to `proof`."""
        starts, ends = self._stretches(first)
        evidence = self.evidence(starts, ends)
        if evidence.max(initial=0) < proof + np.log(evidence.size):
            return None
        stretch, group = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
        start, length = starts[stretch], ends[stretch] - starts[stretch]
        seen, tried, least, most = (
            each[start:, group] for each in (self.seen, self.tried, self.least, self.most)
        )
        labels, found = tried[:length].sum(), seen[:length].sum()
        claimed = most if found > tried[:length] @ most[:length] else least
        expected = tried[:length] @ claimed[:length]
        odds = (found + 0.5) / (labels - found + 0.5) * (labels - expected + 0.5) / (expected + 0.5)
        support = np.cumsum(seen * np.log(odds) - tried * np.log1p(claimed * (odds - 1)))
        peak = int(support.argmax())
        lasts = peak + int(np.argmax([*(support[peak:] < support[peak] - proof), True]))
        return Fault(group, found / labels, expected / labels, int(start + lasts))

    def _running_sums(self) -> Floats:
        each = self.seen, self.tried, self.tried * self.least, self.tried * self.most
        return np.pad(np.cumsum(each, axis=1), ((0, 0), (1, 0), (0, 0)))

    def _stretches(self, first: int) -> tuple[Ints, Ints]:
        """Half overlapping. The block in which an earlier fault ended is judged by itself."""
        last, length = len(self.seen), self.shortest
        stretches = [(first, last), *[(first, first + 1)] * (first > 0)]
        while length < last - first:
            ends = range(last, first + length, -max(1, length // 2))
            stretches += [(end - length, end) for end in (*ends, first + length)]
            length *= 2
        starts, stops = np.transpose(stretches)
        return starts, stops


def after_faults(refuted: Callable[[int, float], Vetted | None], blocks: int) -> Vetted:
    """Past the last fault that `refuted` finds from some block on, with its notice."""
    found = Vetted(0)
    while found.first < blocks and (later := refuted(found.first, PROOF)):
        found = later
    return found

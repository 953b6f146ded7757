"""Tests a claim on how many labels fall in each group, and finds from when on it holds.

Labels come in blocks of time, oldest first. The evidence against a claim is a binomial log
likelihood ratio, which chance takes past x less often than e^−x (Chernoff's bound). It is sought in
stretches of every length, since a feed can go wrong at any time. A fault is over once later labels
favour the claim over the fault by as much, as in Page's CUSUM test.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamacc._results import Notice
from streamacc._special import rel_entr
from streamacc._summaries.cells import Floats, Ints

PROOF = 12.0  # for the daemon, which looks again after every label, for months
PROOF_ONCE = 8.0  # for a file
_ROUNDING = 1e-6


class Verdict(NamedTuple):
    usable_from: int = 0  # a block
    notice: Notice | None = None  # why the earlier ones are not


class Fault(NamedTuple):
    group: int
    seen: float  # its share of the labels
    allowed: float  # the nearest share that the claim allows
    start: int
    end: int  # the first block after it; past the last one while it lasts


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

    def evidence(self, starts: Ints | int, ends: Ints | int) -> Floats:
        """Against it, in each of these stretches and each group."""

        def total(counts: Floats) -> Floats:
            running = np.pad(counts.cumsum(axis=0), ((1, 0), (0, 0)))
            within: Floats = running[ends] - running[starts]
            return within

        seen, tried = total(self.seen), total(self.tried)
        least, most = total(self.tried * self.least), total(self.tried * self.most)
        nearest = seen.clip(least - _ROUNDING, most + _ROUNDING)
        ratio: Floats = rel_entr(seen, nearest) + rel_entr(tried - seen, tried - nearest)
        return ratio

    def fault(self, first: int, proof: float) -> Fault | None:
        """The plainest from that block on, if the evidence for it amounts to `proof`."""
        starts, ends = self._stretches(first)
        evidence = self.evidence(starts, ends)
        if evidence.max(initial=0) < proof + np.log(evidence.size):  # each is a chance to be wrong
            return None
        stretch, group = divmod(int(evidence.argmax()), evidence.shape[1])
        start, end = int(starts[stretch]), int(ends[stretch])

        tried = self.tried[start:end, group]
        labels, seen = tried.sum(), self.seen[start:end, group].sum()
        limits = self.most if seen > tried @ self.most[start:end, group] else self.least
        allowed = float(tried @ limits[start:end, group])
        odds_ratio = _odds(seen, labels) / _odds(allowed, labels)
        # The log likelihood ratio of the fault to the claim, in each block.
        support = self.seen * np.log(odds_ratio) - self.tried * np.log1p(limits * (odds_ratio - 1))
        end = start + _blocks_until_over(support[start:, group], proof)
        return Fault(group, seen / labels, allowed / labels, start, end)

    def _stretches(self, first: int) -> tuple[Ints, Ints]:
        """Their starts and ends. Lengths double, and those of one length overlap by half."""
        last, length = len(self.seen), self.shortest
        stretches = [(first, last)]
        if first:  # an earlier fault may reach into this block
            stretches.append((first, first + 1))
        while length < last - first:
            ends = [*range(last, first + length, -max(1, length // 2)), first + length]
            stretches += [(end - length, end) for end in ends]
            length *= 2
        starts, stops = np.transpose(stretches)
        return starts, stops


def past_faults(
    refuted: Callable[[int, float], Verdict | None], blocks: int, proof: float
) -> Verdict:
    """`refuted` finds one fault from some block on. The verdict is that of the last of them."""
    verdict = Verdict()
    while verdict.usable_from < blocks and (later := refuted(verdict.usable_from, proof)):
        verdict = later
    return verdict


def _odds(count: float, total: float) -> float:
    return (count + 0.5) / (total - count + 0.5)


def _blocks_until_over(support: Floats, proof: float) -> int:
    running = support.cumsum()
    peak = int(running.argmax())
    over = np.flatnonzero(running[peak:] < running[peak] - proof)
    return peak + int(over[0]) if len(over) else len(support)

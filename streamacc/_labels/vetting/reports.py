"""Whether labels can be reports of positives, so that silence means negative."""

import numpy as np

from streamacc._labels.vetting.advice import NEARLY_ALL, NOTHING_FLAGGED, Labelled, Origin
from streamacc._labels.vetting.claims import Claim, Verdict, past_faults
from streamacc._labels.vetting.cliff import cliff
from streamacc._labels.vetting.examples import Examples
from streamacc._summaries.cells import Bools

_STRAY = 0.02  # a share of labels that may be at odds with the config


class Reports:
    """Labels that are said to be such. The `settled` examples have had all their time for one."""

    def __init__(self, origin: Origin, examples: Examples, settled: Bools, proof: float) -> None:
        self._origin, self._examples, self._settled, self._proof = origin, examples, settled, proof

    def verdict(self) -> Verdict:
        return max(self._of_negatives(), self._of_cliff(), key=lambda each: each.usable_from)

    def _of_negatives(self) -> Verdict:
        examples, negative = self._examples, self._examples.truth == 0
        labels = examples.labels()
        verdict = few_are(negative, "are negative", self._origin, examples, labels, self._proof)
        return Verdict() if verdict.notice and self._are_harmless(negative) else verdict

    def _are_harmless(self, negative: Bools) -> bool:
        """They are if no example is silent, or if the silent ones look just like them.

        At first they do in a random sample too, so that must have been ruled out.
        """
        examples, origin = self._examples, self._origin
        if not len(times := examples.times[negative & self._settled]):
            # So early, only a review queue can be told.
            return bool((examples.matches.suspicion[negative] > 0).mean() < NEARLY_ALL)
        meanwhile = (times[0] <= examples.times) & (examples.times <= times[-1])
        examples = examples.where(self._settled & meanwhile)
        if examples.labelled.mean() > 1 - _STRAY:
            return True
        unreported = examples.where(examples.truth != 1)
        like_silent = unreported.as_sample(origin).has_their_mix(self._proof / 2)
        return like_silent and not examples.as_sample(origin).has_their_mix(self._proof)

    def _of_cliff(self) -> Verdict:
        examples, origin = self._examples, self._origin
        if origin.key or not (found := cliff(examples.matches, self._settled, self._proof)):
            return Verdict()
        name, end = found
        finding = f"no report is of an example that {name} passed, however narrowly"
        notice = origin.refusal(finding, origin.of_queue(name, "positives", "never"))
        return Verdict(int(examples.block[end - 1]) + 1, notice)


def few_are(
    odd: Bools, finding: str, origin: Origin, examples: Examples, telling: Labelled, proof: float
) -> Verdict:
    """Whether few of the labels are of `odd` examples. The `telling` ones show what would fit."""
    if not (odd := odd & examples.labelled).any():
        return Verdict()
    seen, tried = examples.by_block(odd)[:, None], examples.by_block(examples.labelled)[:, None]
    claim = Claim(seen, tried, np.zeros_like(seen), np.full_like(seen, _STRAY))
    otherwise = f"If they are a random sample, write `truth.{origin.key or 'reported'}: random`."
    if origin.key:
        otherwise = f"{otherwise} If they are reviews, set `threshold` to where those begin."
    elif not examples.matches.suspicion.any():
        otherwise = f"{otherwise} {NOTHING_FLAGGED}"

    def refuted(first: int, proof: float) -> Verdict | None:
        if (fault := claim.fault(first, proof)) is None:
            return None
        advice = origin.fitting(telling.between(fault.start, fault.end)) or otherwise
        notice = origin.refusal(f"{fault.seen:.1%} of the labels {finding}", advice)
        return Verdict(fault.end, notice)

    return past_faults(refuted, examples.blocks, proof)

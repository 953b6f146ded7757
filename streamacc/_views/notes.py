"""A domain's refusals and warnings, each said once however many methods say it."""

from collections.abc import Sequence
from typing import NamedTuple

from streamacc._estimating.headline import basis_of
from streamacc._results import Estimate, Notice


class Note(NamedTuple):
    notice: Notice  # a refusal's code is its status
    refusal: bool
    methods: tuple[str, ...]  # empty if it is from all of them


def notes(estimates: Sequence[Estimate]) -> list[Note]:
    methods: dict[tuple[Notice, bool], dict[str, None]] = {}
    # Agreement's advice on how to get a number is no use once it has been taken.
    taken = any(e.status == "ok" and basis_of(e) != "agreement" for e in estimates)
    for estimate in estimates:
        said = [(notice, False) for notice in estimate.warnings]
        if estimate.status != "ok" and not (taken and estimate.status == "unidentifiable"):
            said.insert(0, (Notice(estimate.status, estimate.reason or ""), True))
        for note in said:
            methods.setdefault(note, {})[estimate.method] = None
    return [
        Note(notice, refusal, tuple(names) if len(names) < len(estimates) else ())
        for (notice, refusal), names in methods.items()
    ]

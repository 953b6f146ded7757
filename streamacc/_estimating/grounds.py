"""What the config adds to the grounds of a window: the reference, and who replaces whom in it."""

from collections.abc import Sequence
from dataclasses import replace

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._methods.contract import Grounds, Problem


def configured_grounds(grounds: Grounds, config: Config, problem: Problem) -> Grounds:
    reference = grounds.reference or config.reference(problem.domain)
    before = reference.table.classifiers if reference else ()
    return replace(
        grounds,
        reference=reference,
        confidence=config.domain(problem.domain).audit.confidence,
        predecessors=_predecessors(problem.table.classifiers, before),
    )


def _predecessors(now: Sequence[str], before: Sequence[str]) -> dict[str, str]:
    """Of several versions, that with the longest name is the last: 10 comes after 9."""
    last = {unversioned(name): name for name in sorted(before, key=lambda name: (len(name), name))}
    return {n: last[unversioned(n)] for n in now if n not in before and unversioned(n) in last}

"""Which classifiers can check each other, where outputs are answers or values and not classes."""

from dataclasses import dataclass

import numpy as np

from streamacc._summaries.cells import Bools
from streamacc._summaries.gaps import Gaps

_FEWEST_IN_COMMON = 10


@dataclass(frozen=True, eq=False)
class Triples:
    """Classifiers × classifiers."""

    duplicates: Bools  # the same on every example
    separate: Bools  # they have met, and are neither duplicates nor declared as a group

    @classmethod
    def of(cls, gaps: Gaps, groups: tuple[tuple[str, ...], ...]) -> "Triples":
        met = (gaps.overlap >= _FEWEST_IN_COMMON) & ~np.eye(len(gaps.classifiers), dtype=bool)
        answered = gaps.overlap.diagonal()
        duplicates = (
            met & (gaps.rms == 0) & (2 * gaps.overlap >= np.minimum.outer(answered, answered))
        )
        separate = met & ~duplicates
        for group in groups:
            members = np.isin(gaps.classifiers, group)
            separate &= ~(members & members[:, None])
        return cls(duplicates, separate)

    @property
    def exist(self) -> bool:
        """Whether some three are all separate from each other."""
        separate = self.separate.astype(np.float32)
        return bool(((separate @ separate) * separate).any())

"""`kind: classes`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._kinds.classes.reader import OutputReader
from streamacc._kinds.kind import Kind, Readable
from streamacc._methods.registry import find_method
from streamacc._methods.screening import screen
from streamacc._summaries.cells import Bools, Cells, labels_of
from streamacc._wire.published import written_classes


class Classes(Kind):
    reader = OutputReader
    cell = np.dtype("H")
    method = staticmethod(find_method)
    screen = staticmethod(screen)
    caveat = (
        "By agreement alone, classifiers that are wrong together look right. True errors may be "
        "higher, and in another order."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        return cells

    def truths(self, labels: Sequence[int]) -> NDArray[Any]:
        return np.array(labels, np.int64)

    def wrong(self, cells: Cells, truth: NDArray[Any]) -> Bools:
        wrong: Bools = labels_of(cells) != truth[:, None]
        return wrong

    def written(self, settings: DomainSettings, _: Sequence[str], cells: Cells) -> Readable:
        names = (*written_classes(settings), None)  # so that -1 is no output
        return [names[label] for label in labels_of(cells)]

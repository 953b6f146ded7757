"""`kind: classes`."""

from collections.abc import Sequence

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds.classes.reader import OutputReader
from streamacc._kinds.kind import Kind, Written
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.registry import find_method
from streamacc._methods.screening import Screening, screen
from streamacc._summaries.cells import Cells, labels_of
from streamacc._wire.published import written_classes


class Classes(Kind):
    reader = OutputReader
    cell = np.dtype("H")
    caveat = (
        "By agreement alone, classifiers that are wrong together look right. True errors may be "
        "higher, and in another order."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        return cells

    def written(
        self, settings: DomainSettings, classifiers: Sequence[str], cells: Cells
    ) -> Written:
        names = (*written_classes(settings), None)  # so that -1 is no output
        return [names[label] for label in labels_of(cells)]

    def method(self, name: str) -> Method | None:
        return find_method(name)

    def screen(self, problem: Problem, options: Options) -> Screening:
        return screen(problem, options)

"""What free answers and real values leave out of a record, and what they add."""

from collections.abc import Iterable
from math import isnan

from msgspec.structs import replace

from streamacc._engine.estimating.recorder import Recorder
from streamacc._estimators.contract import Refusal, Solution
from streamacc._results import Estimate, Notice, Pair, Solver
from streamacc._summaries.cells import Floats


class AnswersRecorder(Recorder):
    kind = "answers"

    def _doubts(self, solution: Solution, overlap: Floats) -> Iterable[Notice]:
        """Those of classes measure against guessing, and a free answer cannot be guessed."""
        return ()


class ValuesRecorder(Recorder):
    kind = "values"

    def solved(
        self, method: str, solution: Solution, warnings: tuple[Notice, ...], seconds: float
    ) -> Estimate:
        observed = self.refused(method, Refusal("ok", ""), solution.warnings + warnings)
        classifiers = dict(observed.classifiers)
        for field, figures in solution.figures.items():
            for name, figure in zip(solution.classifiers, figures.tolist(), strict=True):
                if not isnan(figure):
                    classifiers[name] = replace(classifiers[name], **{field: figure})
        return replace(
            observed,
            reason=None,
            basis=solution.basis,
            examples_used=solution.examples_used,
            classifiers=classifiers,
            solver=Solver(warm=False, iterations=0, seconds=seconds),
        )

    def _pairs(self, joint_error: Floats, closeness: Floats) -> tuple[Pair, ...]:
        return ()


RECORDERS = {"classes": Recorder, "answers": AnswersRecorder, "values": ValuesRecorder}

"""What an owner has to publish."""

from collections import Counter
from dataclasses import dataclass, field

from streamacc._estimating.board import Board, DomainView
from streamacc._results import Estimate
from streamacc._telemetry import Durations, Telemetry
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import State, StateKey


@dataclass(slots=True)
class Publication:
    """It holds one value for each key, so merging into an unsent one keeps memory bounded."""

    estimates: dict[tuple[str, str], Estimate | None] = field(default_factory=dict)
    state: dict[StateKey, State | None] = field(default_factory=dict)
    requests: list[AuditRequest] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.estimates or self.state or self.requests)

    def merge(self, later: "Publication") -> None:
        self.estimates |= later.estimates
        self.state |= later.state
        self.requests += later.requests


@dataclass(slots=True)
class Refresh(Publication):
    """The outcome of refreshing one family, with what only this process needs to know of it."""

    shown: dict[str, DomainView | None] = field(default_factory=dict)  # None: no longer shown
    solves: list[tuple[str, float]] = field(default_factory=list)  # methods and seconds
    answers: Counter[str] = field(default_factory=Counter)  # by outcome

    def record_in(self, board: Board, telemetry: Telemetry) -> None:
        for domain, view in self.shown.items():
            if view:
                board.post(view)
            else:
                board.remove([domain])
        with telemetry as totals:
            totals.audit_answers.update(self.answers)
            for method, seconds in self.solves:
                totals.solves.setdefault(method, Durations()).observe(seconds)

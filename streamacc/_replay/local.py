"""Both stages in one thread, with lists where Kafka has topics."""

import math
from collections.abc import Callable, Iterable

from streamacc._config.config import Config
from streamacc._counting.intake import Clock
from streamacc._counting.run import Run
from streamacc._estimating.board import Board, DomainView
from streamacc._estimating.owner import Owner
from streamacc._estimating.publication import Publication
from streamacc._records.record import Incoming, Origin
from streamacc._telemetry import Telemetry, Totals
from streamacc._wire.counts import Progress, RunMarker
from streamacc._wire.join import JoinMessage, Piece, Pieces, Watermark

_RUN = "local"


class LocalPipeline:
    """The caller keeps the clock. Its records stand for those of the first input topic."""

    def __init__(self, config: Config, timer: Callable[[], float]) -> None:
        self._board, self._telemetry = Board(), Telemetry()
        self._config = config
        self._timer = timer
        self._topic = config.kafka.input_topics[0]
        self._run = Run(config, _RUN)
        self._owner = Owner(config, owned={0}, partitions=1)
        self._owner.receive(
            0, RunMarker(run=_RUN, number=0, time=0, previous_commit=0, routing_hash=""), 0
        )

    def read(self, records: Iterable[Origin], now: float, latest: float) -> None:
        """Count records at `now`; any that is dated after `latest` is from the future."""
        unread = iter(records)
        while self._run.read(self._topic, unread, Clock(now, latest, now)) and self._run.full:
            self._commit(now, now)

    def read_answer(self, record: Origin, now: float) -> None:
        self._run.read_answer(record, now)

    def read_label(self, record: Origin, now: float) -> None:
        self._run.read_label(record, now)
        if self._run.full:
            self._commit(now, now)

    def refresh(self, now: float, final: bool = False) -> Publication:
        """Estimate from all that has been read. At the `final` refresh, joins wait no longer."""
        self._commit(now, math.inf if final else now)
        published = Publication()
        for family in sorted(self._owner.families()):
            refresh = self._owner.refresh(family, now, self._timer)
            refresh.record_in(self._board, self._telemetry)
            published.merge(refresh)
        return published

    def views(self) -> dict[str, DomainView]:
        return self._board.snapshot()

    def totals(self) -> Totals:
        return self._telemetry.snapshot()

    def unhealthy(self) -> str | None:
        return None

    unready = unhealthy  # with no broker there is nothing to join or to wait for

    def _commit(self, now: float, reached: float) -> None:
        source, sources = (self._topic, 0), {self._topic: 1}
        messages: list[JoinMessage] = [
            Pieces(self._hand_over(now)),
            Watermark([(source, reached)], sources),
        ]
        for message in messages:
            self._run.read_join(Incoming("join", 0, 0, now * 1000, None), message, now)
        self._hand_over(now)
        progress = Progress(run=_RUN, caught_up=[(source, now)], partitions=sources)
        self._owner.receive(0, progress, now)

    def _hand_over(self, now: float) -> list[Piece]:
        commit = self._run.flush(now)
        commit.record_in(self._telemetry)
        for message in commit.messages:
            self._owner.receive(0, message, now)
        return commit.pieces

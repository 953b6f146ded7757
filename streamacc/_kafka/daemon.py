"""Runs the stages side by side, and answers for them over HTTP."""

import logging
import threading
import time
from collections.abc import Mapping

from streamacc._config.config import Config
from streamacc._estimating.board import Board, DomainView, Silence
from streamacc._kafka import clients
from streamacc._kafka.counting import CountingStage
from streamacc._kafka.estimating import EstimatingStage
from streamacc._kafka.stage import Stage
from streamacc._kafka.unsent import RelayStage
from streamacc._telemetry import Telemetry, Totals

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 10


class Daemon:
    def __init__(self, config: Config, stop: threading.Event) -> None:
        clients.check_client(config.kafka)
        self._stop = stop
        self._board, self._telemetry = Board(), Telemetry()
        self._stages: list[Stage] = [
            CountingStage(config, self._telemetry, stop),
            EstimatingStage(config, self._telemetry, stop, self._board),
        ]
        if config.audited or config.kafka.dead_letter_topic or config.kafka.labels_topic:
            self._stages.append(RelayStage(config, self._telemetry, stop, self._stages[:2]))

    def run(self) -> None:
        """Until `stop` is set, or a stage gives up; then its error is raised."""
        failures: list[BaseException] = []

        def work(stage: Stage) -> None:
            try:
                stage.run()
            except BaseException as error:  # noqa: BLE001 - raised again below
                failures.append(error)
                self._stop.set()

        threads = [
            threading.Thread(target=work, args=(stage,), name=stage.name, daemon=True)
            for stage in self._stages
        ]
        for thread in threads:
            thread.start()
        while not self._stop.is_set():  # not `wait`: a signal handler sets it, on this thread
            time.sleep(0.1)
        # What a stage cannot commit in this time is read again by the next instance.
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        if failures:
            raise failures[0]

    def views(self) -> Mapping[str, DomainView]:
        return self._board.snapshot()

    def silent(self) -> dict[str, Silence]:
        return self._board.silent()

    def totals(self) -> Totals:
        return self._telemetry.snapshot()

    def unhealthy(self) -> str | None:
        return next(filter(None, (s.unhealthy(time.monotonic()) for s in self._stages)), None)

    def unready(self) -> str | None:
        reasons = ((s.name, s.refusals.reason() or s.unready) for s in self._stages)
        return "\n".join(f"{stage}: {reason}" for stage, reason in reasons if reason) or None

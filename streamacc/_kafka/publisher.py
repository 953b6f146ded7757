"""Publishes an owner's estimates, state and audit requests from a thread of its own.

They go in transactions that carry the owner's offsets, so the broker refuses those of an
instance that has been replaced. While the broker is away, newer values replace unsent ones.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._errors import StreamaccError
from streamacc._estimating.board import Publication
from streamacc._kafka.clients import KafkaError
from streamacc._kafka.clients.failures import WriteRefused
from streamacc._kafka.clients.reader import Assignment, Offsets, Reassigned
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._kafka.stage import Complaints, Refusals
from streamacc._kafka.topics import ensure_topics
from streamacc._kafka.unsent import DivertingWriter
from streamacc._metrics import METRICS
from streamacc._results import Estimate, Notice
from streamacc._telemetry import Telemetry
from streamacc._wire.framing import key_of, pack

_LARGEST_RECORD = 900_000  # Kafka's default limit is 1 MB
_MOST_UNSENT_REQUESTS = 100_000  # past it the oldest go, as if nobody had answered them
_GATHER_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_CLOSING_SECONDS = 3.0
_BY_CLASS = {name for m in METRICS if m.by_class for name in (m.name, m.interval_field)}


class Publisher:
    def __init__(
        self,
        config: Config,
        telemetry: Telemetry,
        assignment: Assignment,
        offsets: Offsets,
        refusals: Refusals,
    ) -> None:
        self._config, self._telemetry, self._refusals = config, telemetry, refusals
        self._assignment, self._offsets = assignment, offsets
        self._unsent = Publication()
        self._lock = threading.Lock()
        self._submitted, self._closed = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self.thread.start()

    def submit(self, publication: Publication) -> None:
        with self._lock:
            self._unsent.merge(publication)
        self._submitted.set()

    def close(self) -> None:
        self._closed.set()
        self._submitted.set()
        self.thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        writer = DivertingWriter(self._config.kafka, self._refusals)
        complaints = Complaints(self._config, "publishing")
        closed, failing = False, False
        while not closed:
            # Even with nothing to say, commit now and then, so that the group shows no false lag.
            self._submitted.wait(self._config.estimation.interval)
            closed = self._closed.wait(_GATHER_SECONDS)
            self._submitted.clear()
            try:
                if self._offsets:  # or else there are more instances than partitions
                    self._send(writer)
                failing = False
            except Exception as error:  # noqa: BLE001 - logged, and the thread must outlive it
                if closed or self._closed.is_set():
                    break
                with self._telemetry as totals:
                    totals.publish_failures += 1
                if not isinstance(error, Reassigned | WriteRefused):
                    complaints.note(error)
                # The first failure is tried again at once, which ends its open transaction.
                if failing and not self._closed.wait(_RETRY_SECONDS):
                    with suppress(KafkaError, StreamaccError):
                        ensure_topics(self._config)
                failing = True
                self._submitted.set()
        writer.close()

    def _send(self, writer: Writer) -> None:
        with self._lock:
            sending, self._unsent = self._unsent, Publication()
        offsets = {p: (offset, "") for p, offset in self._offsets.items()}
        try:
            writer.commit(self._records(sending), offsets, self._assignment)
        except WriteRefused as refusal:
            held, others = _split(sending, refusal.topic == self._config.kafka.output_topic)
            if others:
                writer.commit(self._records(others), offsets, self._assignment)
            sending = held
            raise
        else:
            sending = Publication()
        finally:
            with self._lock:
                sending.merge(self._unsent)
                del sending.requests[:-_MOST_UNSENT_REQUESTS]
                self._unsent = sending

    def _records(self, publication: Publication) -> Iterator[Outgoing]:
        kafka = self._config.kafka
        for key, estimate in publication.estimates.items():
            value = None if estimate is None else encoded(estimate)
            yield Outgoing(kafka.output_topic, key_of(*key), value)
        state_topic = kafka.own_topics.state
        for state_key, state in publication.state.items():
            yield Outgoing(state_topic, state_key.pack(), None if state is None else pack(state), 0)
        for request in publication.requests:
            request_key = key_of(request.domain, request.id)
            yield Outgoing(kafka.audit_requests_topic, request_key, msgspec.json.encode(request))


def _split(whole: Publication, estimates_refused: bool) -> tuple[Publication, Publication]:
    """What must wait, and what need not.

    A request goes with the state that records it. A listing tells the next owner which estimates
    to withdraw, so it may not get ahead of them.
    """
    if not estimates_refused:
        return Publication({}, whole.state, whole.requests), Publication(whole.estimates)
    listings = {key: state for key, state in whole.state.items() if key.kind == "listing"}
    others = {key: state for key, state in whole.state.items() if key not in listings}
    return Publication(whole.estimates, listings), Publication({}, others, whole.requests)


def encoded(estimate: Estimate) -> bytes:
    """With ever less detail, since a record too large would fail every domain's transaction."""
    if len(value := msgspec.json.encode(estimate)) <= _LARGEST_RECORD:
        return value
    segments = tuple(map(_each_overall, estimate.segments or ()))
    briefest = replace(_each_overall(estimate), pairs=())
    for omitted, brief, kept in (
        ("The figures by class within segments", estimate, segments),
        ("Pairs and figures by class", briefest, tuple(map(_overall, segments))),
    ):
        warnings = (
            *brief.warnings,
            Notice("detail_omitted", f"{omitted} did not fit in one record."),
        )
        value = msgspec.json.encode(replace(brief, segments=kept or None, warnings=warnings))
        if len(value) <= _LARGEST_RECORD:
            break
    return value


def _overall(figures: Any) -> Any:
    return replace(
        figures, **{name: None for name in figures.__struct_fields__ if name in _BY_CLASS}
    )


def _each_overall(held: Any) -> Any:
    return replace(held, classifiers={name: _overall(c) for name, c in held.classifiers.items()})

"""kafka-python's connections, taught not to wait on a broker that has gone silent.

A frozen broker takes connections and never answers. The cluster drops it within seconds, but
the client would go on waiting for it, and would not ask anyone else meanwhile.
"""

import math
import random
import time
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.admin import DescribeConfigsRequest
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest

_HEAD_START_SECONDS = 0.5  # that a broker has before the next one is asked too
_OVERDUE_SECONDS = 1.0
_SILENT_SHARE = 1 / 3  # of a request's timeout, after which a link with no byte on it is dead
_PAUSE_SECONDS = 0.1


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: NetworkSelector, **options: Any) -> None:
        super().__init__(net, **options)
        self._fetch_wait = options.get("fetch_max_wait_ms", 0) / 1000
        self._once_listed: set[tuple[str, int]] = set()
        self.cluster.add_listener(self._drop_delisted)
        net.call_later(_OVERDUE_SECONDS, self._watch)

    def send(self, request: Any, node_id: Any = None, request_timeout_ms: Any = None) -> Future:
        anyone_knows = isinstance(request, MetadataRequest | FindCoordinatorRequest) or (
            node_id is None and isinstance(request, DescribeConfigsRequest)
        )
        if not anyone_knows:
            return super().send(request, node_id, request_timeout_ms)
        first = self.least_loaded_node() if node_id is None else node_id
        others = [node for node in _shuffled(self.cluster.brokers()) if node != first]
        return self._ask_around(request, [first, *others[:2]])

    def _ask_around(self, request: Any, nodes: list[Any]) -> Future:
        """The first answer from any of them, or else the last failure."""
        answer, asked, send = Future(), set(), super().send

        def ask_next() -> None:
            if nodes and not (answer.is_done or self.closed):
                asked.add(node := nodes.pop(0))
                self._net.call_later(_HEAD_START_SECONDS, ask_next)
                send(request, node).add_both(hear, node)

        def hear(node: Any, outcome: Any) -> None:
            asked.discard(node)
            if not (isinstance(outcome, Exception) or answer.is_done):
                answer.success(outcome)
            ask_next()
            if not (asked or answer.is_done):
                answer.failure(outcome)

        ask_next()
        return answer

    async def _do_bootstrap(self, deadline: float | None) -> bool:
        """The client's own gives all of its time to one address."""
        nodes = self.cluster.bootstrap_brokers()
        try:
            while not self.closed and (left := (deadline or math.inf) - time.monotonic()) > 0:
                with suppress(errors.KafkaError, OSError):
                    answer = self._ask_around(self.cluster.metadata_request(), _shuffled(nodes))
                    self.cluster.update_metadata(await self.wait_for(answer, min(left, 60) * 1000))
                if self.cluster.brokers():
                    self.cluster.start_refresh_loop()
                    return True
                await self._net.sleep(_PAUSE_SECONDS)
            raise errors.KafkaTimeoutError("no bootstrap server answered")
        finally:
            for node in nodes:
                self.close(node.node_id)

    def _watch(self) -> None:
        """While an answer is overdue, keep asking the cluster whether it has changed."""
        now = time.monotonic()
        for link in list(self._conns.values()) if self.bootstrapped else ():
            if link.initializing:
                self.cluster.request_update()
            elif link.in_flight_requests:
                _, _, sent, timeout_at, _ = link.in_flight_requests[0]
                silence = now - max(sent, link.transport.last_read) - self._fetch_wait
                if silence > _SILENT_SHARE * (timeout_at - sent):
                    link.close(errors.KafkaConnectionError("the broker has gone silent"))
                elif silence > _OVERDUE_SECONDS:
                    self.cluster.request_update()
        if not self.closed:
            self._net.call_later(_OVERDUE_SECONDS, self._watch)

    def _drop_delisted(self, cluster: Any) -> None:
        listed = {(broker.host, broker.port) for broker in cluster.brokers()}
        self._once_listed |= listed
        for node_id, link in list(self._conns.items()):
            node = cluster.broker_metadata(node_id)
            if node is None or (node.host, node.port) in self._once_listed - listed:
                link.close(errors.KafkaConnectionError("the broker has left the cluster"))

    async def _connect(self, node: Any, link: Any, timeout_at: float, **_: object) -> None:
        """The client backs off from a refusal, but not from a peer that accepts and hangs up."""
        await super()._connect(node, link, reset_backoff_on_connect=False, timeout_at=timeout_at)
        if link.connected:
            _reconnect_if_refused_later(link)
            self.reset_backoff(node.node_id)
        elif not self.connection_delay(node.node_id):
            self.update_backoff(node.node_id)

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        """A broker gives its reason and hangs up. The client drops the reason if both are in."""
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def last_words_first() -> tuple[bytes, Exception | None]:
            received, ending = receive()
            return received, None if received else ending

        transport._sock_recv = last_words_first
        return transport


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        net = NetworkSelector(**options)
        super().__init__(net, Connections(net, **options))


class ProducerNetwork(Network):
    def await_ready(self, node_id: Any, timeout_ms: int = 30_000) -> bool:
        """If this raised, the producer would lose the transaction's request that it has in hand."""
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except (errors.KafkaConnectionError, errors.UnknownBrokerIdError):
            self._net.poll(timeout_ms=_PAUSE_SECONDS * 1000, future=Future())
            return False

    def connection_delay(self, node_id: Any) -> float:
        """The producer sleeps for this many milliseconds, and would spin while it connects."""
        return _PAUSE_SECONDS * 1000


def _reconnect_if_refused_later(link: Any) -> None:
    """A broker refuses renewed credentials that name another principal, but only on this link.

    The client would fail the requests that wait on it for good. A new link tells if they are bad.
    """
    sign_in = link._sasl_authenticate

    async def sign_in_again() -> None:
        try:
            await sign_in()
        except errors.SaslAuthenticationFailedError as error:
            raise errors.KafkaConnectionError(str(error)) from None

    link._sasl_authenticate = sign_in_again


def _shuffled(brokers: list[Any]) -> list[Any]:
    return random.sample([broker.node_id for broker in brokers], len(brokers))

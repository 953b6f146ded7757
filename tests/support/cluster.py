"""Three real brokers with replicated topics, and links to them that can be cut or go silent."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.support.broker import HOST, Broker, free_port
from tests.support.daemon import eventually

_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "leader.imbalance.check.interval.seconds": 30,
    "controller.quorum.fetch.timeout.ms": 3000,
}


class Link:
    """A loopback proxy. `greet(reader, writer, upstream)` may speak to each client first."""

    def __init__(self, target, tls=None, greet=None):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._target, self._greet = target, greet
        self._era = 0
        self._clients = set()
        self._loop = asyncio.new_event_loop()
        listen = asyncio.start_server(self._serve, HOST, self.port, ssl=tls)
        self._server = self._loop.run_until_complete(listen)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def silence(self):
        """Open connections drop every byte from now on, as when a firewall has forgotten them."""
        self._era += 1

    def cut(self):
        """Open connections are reset, whatever is under way on them."""
        self._loop.call_soon_threadsafe(lambda: [c.transport.abort() for c in self._clients])

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, reader, writer):
        era = self._era
        self._clients.add(writer)

        async def carry(source, sink):
            with closing(sink), suppress(OSError):
                while data := await source.read(2**16):
                    if era == self._era:
                        sink.write(data)
                        await sink.drain()

        with closing(writer), suppress(OSError, EOFError):
            upstream = await asyncio.open_connection(*self._target.split(":"))
            with closing(upstream[1]):
                if self._greet is None or await self._greet(reader, writer, upstream):
                    await asyncio.gather(carry(reader, upstream[1]), carry(upstream[0], writer))
        self._clients.discard(writer)


class Cluster:
    """Each node is a broker and a controller. `linked` reaches them through `links`."""

    def __init__(self, folder, properties=None):
        properties = _REPLICATED | (properties or {})
        self.brokers = {
            node: Broker(folder / str(node), None, properties, {"LINKED": "PLAINTEXT"})
            for node in (1, 2, 3)
        }
        self.links = {node: Link(b.address("LINKED")) for node, b in self.brokers.items()}
        voters = ",".join(f"{node}@{b.address('CONTROLLER')}" for node, b in self.brokers.items())
        for node, broker in self.brokers.items():
            broker.properties |= {"node.id": node, "controller.quorum.voters": voters}
            broker.advertise("LINKED", self.links[node].address)
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers.values())
        self.linked = [link.address for link in self.links.values()]
        self.data = self.brokers[1].data

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as pool:  # none is ready before it has a quorum
                list(pool.map(Broker.start, self.brokers.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node, broker in self.brokers.items():
            broker.kill()
            self.links[node].close()

    def leader(self, topic, partition=0):
        def elected():
            (found,) = (p for p in self._partitions([topic]) if p["partition_index"] == partition)
            return found["leader_id"] > 0 and found["leader_id"]

        return eventually(elected)

    def wait_until_replicated(self):
        eventually(lambda: all(len(p["isr_nodes"]) == 3 for p in self._partitions()), 400)

    def _partitions(self, topics=None):
        try:
            with closing(KafkaAdminClient(bootstrap_servers=self.bootstrap.split(","))) as admin:
                return [p for topic in admin.describe_topics(topics) for p in topic["partitions"]]
        except KafkaError as error:
            raise AssertionError(error) from error  # which `eventually` waits out

"""What is kept on the state topic: all that cannot be worked out again from the counts."""

from typing import Literal, NamedTuple, Protocol, TypeAlias

import msgspec
import numpy as np

from streamacc._methods.contract import NO_STRUCTURE, FoundStructure
from streamacc._methods.posterior import Labeller
from streamacc._wire.framing import StoredTable, key_of

EntryKind: TypeAlias = Literal[
    "listing", "model", "audit", "drift", "history", "segments", "figures", "objectives"
]


class StateKey(NamedTuple):
    domain: str
    kind: EntryKind
    name: str = ""

    def pack(self) -> bytes:
        return key_of(*self)

    @classmethod
    def unpack(cls, key: bytes) -> "StateKey | None":
        """None for a kind that a later release has added, which is left as it is."""
        try:
            return msgspec.json.decode(key, type=cls)
        except msgspec.DecodeError:
            return None


PARTITIONING_KEY = key_of("partitioning")  # of no domain, so not a StateKey


class Partitioning(msgspec.Struct, frozen=True, tag="partitioning"):
    """How many partitions of the counts topic, and of both join topics, are in use."""

    counts: int
    join: int
    changed: float = 0  # when, if ever


class Published(msgspec.Struct, frozen=True, omit_defaults=True, tag="listing"):
    """A domain has estimates on the output topic, which some later owner must withdraw."""

    methods: tuple[str, ...]
    established: bool  # it has had enough examples, so a flood of names must not displace it
    structure: FoundStructure = NO_STRUCTURE  # stored as an array, so it may only grow
    champion: str | None = None  # with its version


class Model(msgspec.Struct, frozen=True, tag="model"):
    """The latest solution, in the form that counting needs to write combined labels."""

    decoding_hash: str = msgspec.field(name="meaning")
    method: str
    table: StoredTable
    posterior: bytes
    prevalence: list[float]
    error: list[float]

    @classmethod
    def of(cls, labeller: Labeller, decoding_hash: str, method: str) -> "Model":
        table, known = StoredTable.of(labeller.table), labeller.known.astype("<f8").tobytes()
        rates = labeller.prevalence.tolist(), labeller.error.tolist()
        return cls(decoding_hash, method, table, known, *rates)

    def labeller(self) -> Labeller:
        known = np.frombuffer(self.posterior, "<f8").reshape(-1, len(self.prevalence))
        return Labeller(self.table.table(), known, np.array(self.prevalence), np.array(self.error))


class MonitorEntry(msgspec.Struct, frozen=True, omit_defaults=True, tag="memo"):
    """An entry of a monitor, or of the history. Each has formats of its own."""

    config_hash: str = msgspec.field(name="meaning")
    payload: bytes
    hash_parts: dict[str, str] | None = None  # see `Fingerprint`
    portable: bool = False  # whether the payload says what it means, so that any config can use it


State: TypeAlias = Published | Model | MonitorEntry


class Durable(Protocol):
    """What a domain's owner keeps on the state topic."""

    kind: EntryKind  # its name on the state topic
    config_hash: str  # entries that were stored under another start again

    def changes(self) -> dict[str, bytes | None]:
        """The entries to store since the last call; None deletes one."""

    def restore(self, key: str, value: bytes) -> None:
        """Take back an entry that `changes` gave, here or on another instance."""

    def idle(self, now: float) -> bool:
        """Whether everything has expired, and `changes` has handed over the deletions."""

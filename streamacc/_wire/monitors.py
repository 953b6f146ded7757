"""What monitors store: each entry is a value on the state topic, and a sample one on counts."""

import msgspec


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """A stratified sample of the examples that have an id. It is stored with the counts."""

    classifiers: tuple[str, ...]
    ids: list[str]
    cells: bytes  # ids × classifiers, as little-endian 16-bit cells
    strata: bytes  # the stratum of each id
    totals: list[int]  # how many examples each stratum holds
    without_ids: int


VERSION = 1


class Entry(msgspec.Struct, kw_only=True):
    """One stored record. Its fields are a stored format: to change them, raise VERSION."""

    version: int = VERSION


UNANSWERED = -1


class Item(msgspec.Struct, array_like=True, gc=False):
    id: str
    probability: float  # 0 for a random label
    cells: bytes  # little-endian 16-bit, for the classifiers that its period had so far
    posterior: bytes  # little-endian 32-bit floats, as the model stood at the request
    label: int = UNANSWERED


class Page(Entry):
    period: int
    items: list[Item]
    size: int = 0

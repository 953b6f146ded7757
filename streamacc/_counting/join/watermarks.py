"""A time for each source partition, gathered from the several instances that read them."""

from collections.abc import Iterable, Mapping

from streamacc._wire.counts import Source


class Watermarks:
    def __init__(self) -> None:
        self._times: dict[Source, float] = {}
        self._partitions: Mapping[str, int] = {}

    def update(self, times: Iterable[tuple[Source, float]], partitions: Mapping[str, int]) -> None:
        self._times.update(times)
        self._partitions = partitions

    def earliest(self) -> float:
        """The time that every source has reached; 0 until all of them have been heard from."""
        sources = ((topic, p) for topic, count in self._partitions.items() for p in range(count))
        return min((self._times.get(source, 0.0) for source in sources), default=0.0)

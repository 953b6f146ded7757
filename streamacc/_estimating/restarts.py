"""Which domains a config would start again, given what is stored."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._errors import ConfigError
from streamacc._estimating.domain import OwnedDomain
from streamacc._wire.counts import Part
from streamacc._wire.framing import partition_of, table_key
from streamacc._wire.state import MonitorEntry, StateKey

_WHAT_IS_KEPT = {
    "drift": "drift baseline",
    "audit": "audit labels",
    "segments": "segment baselines",
    "figures": "drift baseline",
}


def restarts(
    config: Config,
    parts: Iterable[tuple[int, Part]],
    partitions: int,
    entries: Iterable[tuple[StateKey, MonitorEntry]],
) -> dict[str, set[str]]:
    """What each such domain would lose. `parts` come with their partitions, the oldest first."""
    losses: dict[str, set[str]] = defaultdict(set)
    latest = {part.name: (n, part.panes_hash, part.hash_parts) for n, part in parts}
    for name, (partition, panes_hash, hash_parts) in latest.items():
        key = table_key(name)
        with suppress(ConfigError):  # its globs clash, so it is not counted at all
            has_moved = partition_of(config.family_of(key), partitions) != partition
            if has_moved or not Fingerprint.of_panes(config, key).accepts(panes_hash, hash_parts):
                losses[key.name].add("linked table" if key.linked else "window")
    by_domain = defaultdict(list)
    for state_key, entry in entries:
        by_domain[state_key.domain].append((state_key, entry))
    for name, held in by_domain.items():
        with suppress(ConfigError):
            domain = OwnedDomain(config, name)
            for state_key, entry in held:
                if not domain.can_use(state_key.kind, entry):
                    losses[name].add(_WHAT_IS_KEPT.get(state_key.kind, state_key.kind))
                elif state_key.kind == "audit":
                    with suppress(ValueError):  # the daemon warns of what it cannot read
                        domain.restore(state_key, entry)
            if lost := domain.lost_labels():
                losses[name] |= lost
    return losses

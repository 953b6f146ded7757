"""Watches a domain for drift, and writes what it finds into the leading record."""

from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._drift.blocks import reference_block
from streamacc._drift.observation import Observation
from streamacc._drift.watch import Watch
from streamacc._results import Estimate
from streamacc._wire.state import EntryKind


class DriftMonitor(Watch):
    kind: EntryKind = "drift"

    def __init__(self, config: Config, domain: str) -> None:
        reference = config.reference(domain)
        first = reference_block(reference) if reference and reference.classes else None
        super().__init__(config.domain(domain), first)
        self.config_hash = config.decoding_hash(domain)

    def observe(self, estimate: Estimate, window: Observation) -> Estimate:
        if not self._settings.drift.enabled:
            return estimate
        pins = self._pins(window.table.classifiers) if self._settings.drift.pinned else {}
        found = self.look(estimate, window, pins)
        classifiers = {
            name: replace(figures, drift=found.drifts.get(name))
            for name, figures in estimate.classifiers.items()
        }
        warnings = (*estimate.warnings, found.warning) if found.warning else estimate.warnings
        return replace(estimate, classifiers=classifiers, warnings=warnings)

    def _pins(self, classifiers: tuple[str, ...]) -> dict[str, float]:
        """The pin of `bert` holds for `bert@2`, unless that has its own."""
        pinned = self._settings.drift.pinned
        pins = ((name, pinned.get(name, pinned.get(unversioned(name)))) for name in classifiers)
        return {name: pin for name, pin in pins if pin is not None}

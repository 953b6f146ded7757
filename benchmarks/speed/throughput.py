"""Records for each CPU-second of the whole daemon, with transactions and estimates on."""

from benchmarks.speed import traffic
from benchmarks.speed.measure import (
    cpu_seconds,
    deployment,
    peer_rate,
    report,
    started,
    until_counted,
)

_RECORDS = 2_000_000
_BATCH = 500


def run(broker, folder) -> None:
    def rates(records, examples: int, polled: int = 0, **sections) -> tuple[float, float]:
        """Our examples, and the bare loop's records, for each CPU-second on the same topic."""
        with deployment(broker, folder, **sections) as deployed:
            traffic.produce(deployed, records)
            instance, imports = started(deployed)
            until_counted(instance, examples)
            ours = examples / (cpu_seconds(instance) - imports)
            instance.stop()
            return ours, peer_rate("bare_poll", deployed, polled) if polled else 0

    singles = {}
    for kind, outputs, target in ("labels", traffic.labels, 0.9), ("scores", traffic.scores, 0.7):
        singles[kind], bare = rates(traffic.singles(_RECORDS, outputs), _RECORDS, _RECORDS)
        compare(f"one example a record, {kind} ÷ bare poll", singles[kind], bare, target)
        batches = [traffic.batch("spam", _BATCH, outputs=outputs) for _ in range(1000)] * 60
        ours, _ = rates(batches, len(batches) * _BATCH)
        compare(f"batches of {_BATCH}, {kind}, in examples ÷ bare poll", ours, bare, 15)

    width, declared = len(traffic.CLASSIFIERS), {"classifiers": list(traffic.CLASSIFIERS)}
    examples = _RECORDS // width
    ours, bare = rates(traffic.pieces(examples), examples, _RECORDS, defaults=declared)
    compare("one record a classifier, joined ÷ bare poll", width * ours, bare, 0.2)

    for window, records, target in ("hopping", 5_000, 8), ("tumbling", 100_000, None):
        with deployment(broker, folder) as keyed:  # Quix Streams windows by key
            traffic.produce(keyed, traffic.singles(records), key=b"spam")
            quix = peer_rate(f"quix_{window}", keyed, records)
        compare(f"one example a record ÷ Quix Streams, {window}", singles["labels"], quix, target)


def compare(work: str, ours: float, theirs: float, target: float | None) -> None:
    report(work, ours / theirs, "≥", target, f"{ours:,.0f} ÷ {theirs:,.0f}")

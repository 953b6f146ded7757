"""Whether the size of what late labels need follows the traffic.

    python -m benchmarks.late_labels [--examples N] [--sample N]

One daemon on a real broker gets two domains with both kinds of late labels, and then another gets
ten times as many examples and labels. A topic's size is that of the latest value of each key,
which is what compaction leaves.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from streamacc._config.config import parse_config
from streamacc._kafka.clients.reader import latest_values
from tests.support.broker import Broker
from tests.truth.trial import ROUNDS, Trial


def measure(broker: Broker, folder: Path, examples: int, sample: int) -> list[float]:
    """Resident memory and the sizes of the two topics in MB, and the worst gaps in points."""
    with Trial(broker, folder, examples, sample) as trial:
        del trial.config["domains"]["cards"]  # benchmarks.review_queue measures those
        instance = trial.start().ready()
        for number in range(ROUNDS):
            trial.play(number)
        figures = [
            (found["audited"]["error"] - trial.errors[name], found["error"] - trial.errors[name])
            for record in trial.outcome(patience=600).values()
            for name, found in record["classifiers"].items()
        ]
        sizes = [psutil.Process(instance.process.pid).memory_info().rss]
        kafka = parse_config(trial.config).kafka
        for topic, partitions in ("counts", kafka.partitions), ("state", 1):
            latest = latest_values(kafka, f"{trial.name}-{topic}", range(partitions))
            sizes.append(sum(map(len, latest.values())))
    gaps = [100 * max(map(abs, column)) for column in zip(*figures, strict=True)]
    return [size / 1e6 for size in sizes] + gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--examples", type=int, default=20_000, help="for each domain, at first")
    parser.add_argument("--sample", type=int, default=10_000)
    args = parser.parse_args()
    print("| Examples | Memory, MB | Counts topic | State topic | Worst `audited` | `calibrated` |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder, Broker(Path(folder, "broker")) as broker:
        for examples in args.examples, 10 * args.examples:
            row = measure(broker, Path(folder), examples, args.sample)
            print(f"| {examples:,} | {' | '.join(f'{value:.2f}' for value in row)} |", flush=True)


if __name__ == "__main__":
    main()

"""A long run of the fault suite: is any example lost, or counted twice?"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.trial import Trial
from tests.support.broker import Broker

# How often each fault comes, in a hundred.
SHARES = {
    "kill_at_random": 18,
    "kill_before_commit": 6,
    "kill_after_commit": 10,
    "kill_during_restore": 6,
    "scale": 22,
    "freeze": 6,
    "freeze_in_commit": 6,
    "restart_broker": 1,
    "start_without_broker": 1,
    "add_partition": 6,
    "abort_input": 8,
    "send_poison": 8,
    "compact": 2,
}
LEAST_EXAMPLES = 50_000  # for each fault


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    faults = list(Counter(SHARES).elements()) * (1 + (args.faults - 1) // 100)
    random.Random(args.seed).shuffle(faults)
    del faults[args.faults :]
    folder, started = Path(tempfile.mkdtemp(prefix="streamacc-faults-")), time.monotonic()
    print(f"Logs are in {folder}", flush=True)
    with Broker(folder / "kafka") as broker, Trial(broker, folder, args.seed, 12_000) as trial:
        ledger = trial.traffic.ledger
        trial.begin(instances=2)
        for number, fault in enumerate(faults, 1):
            print(f"{time.monotonic() - started:4.0f} s  {number:3}  {fault}", flush=True)
            getattr(trial, fault)()
            if number % 4 == 0:  # the others strike while it is still recovering
                trial.working()
        while sum(ledger.totals.values()) < LEAST_EXAMPLES * len(faults):
            trial.working()
        checked = trial.verdict()
    print(
        f"{len(faults)} faults, {sum(ledger.totals.values()):,} examples, {checked:,} estimates "
        f"checked in {time.monotonic() - started:.0f} s: none lost and none counted twice."
    )


if __name__ == "__main__":
    main()

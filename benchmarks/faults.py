"""A long run of the fault suite: is any example lost, or counted twice?"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.datasets import NO_DATA, data_folder
from tests.faults.nell import join_through_a_kill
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
RATE = 12_000  # examples a second
LEAST_EXAMPLES = 50_000  # for each fault


def suffer(broker: Broker, folder: Path, number: int, seed: int) -> str:
    faults = list(Counter(SHARES).elements()) * (1 + (number - 1) // 100)
    random.Random(seed).shuffle(faults)
    with Trial(broker, folder, seed, RATE) as trial:
        ledger = trial.traffic.ledger
        trial.begin(instances=2)
        for done, fault in enumerate(faults[:number], 1):
            print(f"{time.strftime('%X')}  {done:3}  {fault}", flush=True)
            getattr(trial, fault)()
            if done % 4 == 0:  # the others strike while it is still recovering
                trial.working()
        while sum(ledger.totals.values()) < LEAST_EXAMPLES * number:
            trial.working()
        checked = trial.verdict()
    return f"{number} faults, {sum(ledger.totals.values()):,} examples, {checked:,} estimates"


def join_nell(broker: Broker, folder: Path, seed: int) -> str:
    if (data := data_folder()) is None:
        raise SystemExit(NO_DATA)
    paths = sorted((data / "nell").glob("*.csv"))
    examples = join_through_a_kill(broker, folder, paths, seed)
    return f"{len(paths)} domains, {examples:,} examples in each of three forms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nell", action="store_true", help="instead, join NELL through a kill")
    args = parser.parse_args()
    folder, started = Path(tempfile.mkdtemp(prefix="streamacc-faults-")), time.monotonic()
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    with Broker(folder / "kafka") as broker:
        if args.nell:
            checked = join_nell(broker, folder, args.seed)
        else:
            checked = suffer(broker, folder, args.faults, args.seed)
    shutil.rmtree(folder)
    print(f"{checked}, in {time.monotonic() - started:.0f} s: none lost and none counted twice.")


if __name__ == "__main__":
    main()

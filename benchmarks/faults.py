"""A long run of the fault suite: is any example lost or counted twice, and how soon is it back?"""

import argparse
import math
import os
import shutil
import signal
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from benchmarks.datasets import NO_DATA, data_folder
from tests.faults.failover import FailoverTrial
from tests.faults.nell import join_through_a_kill
from tests.faults.refusing import refuse_writes
from tests.faults.trial import Trial
from tests.support.broker import Broker
from tests.support.cluster import Cluster

# How often each fault comes, in a hundred.
ON_ONE_BROKER = {
    "kill_at_random": 12,
    "kill_before_commit": 6,
    "kill_after_commit": 10,
    "kill_during_restore": 6,
    "scale": 13,
    "freeze": 6,
    "freeze_in_commit": 6,
    "restart_broker": 1,
    "start_without_broker": 1,
    "add_partition": 6,
    "grow_our_topics": 2,
    "delete_offsets": 2,
    "rewind_offsets": 2,
    "abort_input": 7,
    "send_poison": 7,
    "compact": 2,
    "refuse_writes": 2,
    "gap_in_labels": 3,
    "reuse_ids": 3,
    "roll_out_a_threshold": 3,
}
ON_THREE_BROKERS = {
    "kill_leader": 1,
    "kill_group_coordinator": 1,
    "kill_transaction_coordinator": 1,
    "freeze_leader": 2,
    "freeze_group_coordinator": 2,
    "freeze_transaction_coordinator": 2,
    "rolling_restart": 1,
    "silence_link": 3,
    "cut_links": 18,
    "stall_broker": 10,
    "delete_offsets": 2,
    "rewind_offsets": 2,
    "grow_our_topics": 3,
    "add_partition": 2,
    "kill_at_random": 3,
    "kill_before_commit": 2,
    "kill_after_commit": 3,
    "kill_during_restore": 1,
    "scale": 5,
    "freeze": 4,
    "freeze_in_commit": 4,
    "abort_input": 9,
    "send_poison": 8,
    "refuse_writes": 2,
    "gap_in_labels": 3,
    "reuse_ids": 3,
    "roll_out_a_threshold": 3,
}
KAFKAS_OWN_TIMEOUTS = {"broker.session.timeout.ms": 9000, "broker.heartbeat.interval.ms": 2000}
DEAD_LETTERS = {"dead_letter_topic": "dead-letters"}
RATE = 12_000  # examples a second, on one broker


def suffer(trial: Trial, shares: dict[str, int], number: int, minutes: float) -> str:
    """Each hundred faults end in a verdict of their own."""
    deadline, recoveries, done = time.monotonic() + 60 * minutes, defaultdict(list), 0
    trial.begin(instances=2)
    while True:
        faults = list(Counter(shares).elements())
        trial.random.shuffle(faults)
        for fault in faults[: number - done]:
            started, done = time.strftime("%X"), done + 1
            line = f"{started}  {done:3}  {fault}"
            strike = refuse_writes if fault == "refuse_writes" else getattr(type(trial), fault)
            if recovery := strike(trial):
                recoveries[fault].append(recovery)
                line += f": fresh in {recovery.estimates:.1f} s, producer {recovery.producer:.1f} s"
            print(f"{line}  (load {os.getloadavg()[0]:.1f})", flush=True)
            if done % 4 == 0:  # the others strike while it is still recovering
                trial.working()
            if time.monotonic() > deadline:
                number = done
                break
        checked, examples = trial.verdict(), sum(trial.traffic.ledger.totals.values())
        summary = f"{done} faults, {examples:,} examples, {checked:,} estimates"
        print(f"Exact after {summary}.{table(recoveries)}", flush=True)
        if done >= number:
            return summary
        trial.traffic.start()


def table(recoveries: dict[str, list]) -> str:
    """A recovery is slow if it takes over 30 s, and over twice as long as the producer's."""
    rows = []
    for fault, each in sorted(recoveries.items()):
        spans = [
            f"{median(times):.0f} s, at most {max(times):.0f} s"
            for times in zip(*each, strict=True)
        ]
        slow = sum(one.estimates > max(30, 2 * one.producer) for one in each)
        rows.append(f"\n| {fault} | {len(each)} | {' | '.join(spans)} | {slow} |")
    head = "\n| Fault | Times | Fresh estimates | A plain producer | Slow |\n|---|---|---|---|---|"
    return head + "".join(rows) if rows else ""


def join_nell(broker: Broker, folder: Path, seed: int) -> str:
    if (data := data_folder()) is None:
        raise SystemExit(NO_DATA)
    paths = sorted((data / "nell").glob("*.csv"))
    examples = join_through_a_kill(broker, folder, paths, seed)
    return f"{len(paths)} domains, {examples:,} examples in each of three forms"


def cost_of_waiting(broker: Broker, folder: Path) -> str:
    """A minute with the broker at work, then two silences of a minute."""
    defaults = {"commit_interval": "2s", "client": {"session_timeout_ms": 15_000}}
    with Trial(broker, folder, rate=200, kafka=defaults, estimation={"interval": "10s"}) as trial:
        trial.begin()
        (daemon,) = trial.live

        def usage() -> list[float]:
            names = "process_cpu_seconds_total", "process_resident_memory_bytes"
            return [daemon.metric(name) for name in names]

        for state in "at work", "frozen", "frozen":
            before = usage()
            if state == "frozen":
                broker.freeze()
            time.sleep(60)
            cpu, memory = (now - then for now, then in zip(usage(), before, strict=True))
            print(f"60 s, broker {state}: {cpu:.1f} s of CPU, {memory / 1e6:+.1f} MB", flush=True)
            broker.thaw()
            trial.working()
        return f"{trial.verdict()} estimates"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop early after so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nell", action="store_true", help="instead, join NELL through a kill")
    parser.add_argument(
        "--waiting", action="store_true", help="instead, the cost of a frozen broker"
    )
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended
    folder, started = Path(tempfile.mkdtemp(prefix="streamacc-faults-")), time.monotonic()
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    if args.nell:
        with Broker(folder / "kafka") as broker:
            checked = join_nell(broker, folder, args.seed)
    elif args.waiting:
        with Broker(folder / "kafka") as broker:
            checked = cost_of_waiting(broker, folder)
    elif args.brokers == 1:
        with (
            Broker(folder / "kafka") as broker,
            Trial(broker, folder, args.seed, RATE, kafka=DEAD_LETTERS) as trial,
        ):
            checked = suffer(trial, ON_ONE_BROKER, args.faults, args.minutes)
    else:
        cluster = Cluster(folder / "kafka", KAFKAS_OWN_TIMEOUTS)
        with cluster, FailoverTrial(cluster, folder, args.seed, kafka=DEAD_LETTERS) as trial:
            checked = suffer(trial, ON_THREE_BROKERS, args.faults, args.minutes)
    shutil.rmtree(folder)
    print(f"{checked}, in {time.monotonic() - started:.0f} s: none lost and none counted twice.")


if __name__ == "__main__":
    main()

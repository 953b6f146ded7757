"""Whether one model's faults are named, by a reference and late labels, and its twins are not.

    STREAMACC_DATA=path/to/data python -m benchmarks.alarms [--runs N] [--days N]

Each stream goes through both stages of the daemon, with a window of an hour.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.datasets import data_folder
from benchmarks.shifted import Shifted
from tests.support.production import Model, Production, degraded

HEALTHY_HOURS, DUE_HOURS, WINDOWS = 4, 1, 2
HOURS_A_RELEASE, CANARY_HOURS = 84, 6
NIGHT_POINTS = 4  # of error; three are the least change that counts
REAL = "api_sentiment", "census_employment", "rain_australia", "spam"


@dataclass(frozen=True)
class Fault:
    name: str
    start: Callable[[Production], None]
    place: str | None  # the segment
    change: tuple[str, str | None]  # the metric, and the class
    keys: dict = field(default_factory=dict)


def real(name: str, seed: int) -> Model:
    shifted = Shifted.load(name)
    truth = shifted.truth
    scores = shifted.scores[:, seed % len(shifted.classifiers)]
    return Model(scores, truth, np.bincount(truth) / len(truth))


def real_classes() -> Model:
    """No real set here has dozens of classes, so ten copies of one with four stand side by side."""
    with (data_folder() / "sets" / "emocontext.csv").open() as file:
        rows = list(csv.DictReader(file))
    name = next(column for column in rows[0] if column not in ("id", "truth"))
    names, numbers = np.unique(
        [[r[name], r["truth"]] for r in rows if r[name]], return_inverse=True
    )
    said, truth = np.concatenate([numbers.reshape(-1, 2) + len(names) * n for n in range(10)]).T
    return Model(said, truth, np.bincount(truth) / len(truth))


def worse_by(model: Model, points: float) -> Model:
    def error(of: Model) -> float:
        wrong = (of.outputs >= 0.5) != of.truth
        return of.mix @ (np.bincount(of.truth, wrong) / np.bincount(of.truth))

    return model.mistaking(points / 100 / (error(model.mistaking(1)) - error(model)))


def scenarios(data: str, seed: int) -> Iterator[tuple[Model, Fault]]:
    def setting(attribute: str, value: object) -> Callable[[Production], None]:
        return lambda production: setattr(production, attribute, value)

    if data == "real":
        model, many = real(REAL[seed % len(REAL)], seed // len(REAL)), real_classes()
        rare = replace(model, mix=np.array([0.985, 0.015]))
    else:
        model, many, rare = Model.scoring(), Model.of_classes(), Model.scoring(0.015, 3, 0.1)
    lost = setting("model", rare.mistaking(0.5, among=[1]))
    reports = {"truth": {"reported": "positives", "within": "1h"}, "hourly": 10_000}
    yield rare, Fault("Half the recall, at 1.5%", lost, None, ("recall", "1"), reports)
    dead = 7 * seed % len(many.mix)
    died = setting("model", many.without_class(dead))
    yield many, Fault("A dead class of 40", died, None, ("recall", str(dead)))
    canary = setting("canary", ("m@99", worse_by(model, 8), 0.1))
    yield model, Fault("A canary, 8 points worse", canary, None, ("error", None))
    brazil, by_land = setting("in_brazil", worse_by(model, 16)), {"segments": ["land"]}
    yield model, Fault("A segment, 16 points worse", brazil, "BR", ("error", None), by_land)


def started(model: Model, fault: Fault, seed: int, folder: str) -> Production:
    production = Production(model, folder, seed=seed, **{"hourly": 4000} | fault.keys)
    production.cycle = 0.5
    return production


def named(production: Production, fault: Fault) -> tuple[bool, bool]:
    """Rightly and in time; and whether any healthy classifier or segment was named."""
    early = any(map(degraded, production.run(HEALTHY_HOURS)))
    fault.start(production)
    name = production.canary[0] if production.canary else production.name
    right = wrong = False
    for alarms in map(degraded, production.run(DUE_HOURS + WINDOWS)):
        changes = alarms[name, fault.place].changes if (name, fault.place) in alarms else ()
        right |= fault.change in [(change.metric, change.class_name) for change in changes]
        wrong |= bool(alarms.keys() - {(name, fault.place), (name, None)})
    return right, early or wrong


def false_alarms(production: Production, days: float) -> int:
    """A new version that is just as good comes twice a week, first as a canary."""
    alarms, alarmed, production.steps = 0, False, 2
    for hour in range(round(24 * days)):
        release, since = divmod(hour, HOURS_A_RELEASE)
        if since == HOURS_A_RELEASE - CANARY_HOURS:
            production.canary = f"m@{release + 2}", production.model, 0.1
        elif release and not since:
            production.name, production.canary = f"m@{release + 1}", None
        for record in production.run(1):
            alarms += bool(degraded(record)) and not alarmed
            alarmed = bool(degraded(record))
    return alarms


def hard_nights(model: Model, days: float, folder: str) -> tuple[int, bool]:
    """A twin's alarms; and whether a fault that begins on its last night is named in time."""

    def start(production: Production) -> None:
        production.at_night = worse_by(model, NIGHT_POINTS + 8)

    fault = Fault("", start, None, ("error", None), {"segments": ["land"]})
    twin = started(model, fault, 0, folder)
    twin.at_night = worse_by(model, NIGHT_POINTS)
    alarms = false_alarms(twin, days - (HEALTHY_HOURS + 5) / 24)
    return alarms, named(twin, fault)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8, help="of each fault")
    parser.add_argument("--days", type=float, default=30, help="of each healthy twin")
    parser.add_argument("--data", nargs="+", default=["simulated", "real"])
    args = parser.parse_args()
    print("| Fault | Outputs | Named in time | A healthy one named | Twin's alarms | Then named |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for data in args.data:
            runs = zip(*(scenarios(data, seed) for seed in range(max(1, args.runs))), strict=True)
            for each in runs:
                found = [
                    named(started(model, fault, seed, folder), fault)
                    for seed, (model, fault) in enumerate(each)
                ]
                right, wrong = np.mean(found, axis=0)
                model, fault = each[0]
                twin = started(model, fault, args.runs, folder)
                alarms = false_alarms(twin, args.days)
                at_last = "yes" if named(twin, fault)[0] else "no"
                cells = fault.name, data, f"{right:.0%}", f"{wrong:.0%}", str(alarms), at_last
                print("|", " | ".join(cells), "|", flush=True)
        print("\n| Hard nights | Alarms | Then named |\n|---|---|---|")
        models = {"simulated": Model.scoring()} if "simulated" in args.data else {}
        models |= {name: real(name, 0) for name in REAL if "real" in args.data}
        for name, model in models.items():
            alarms, at_last = hard_nights(model, args.days, folder)
            print(f"| {name} | {alarms} | {'yes' if at_last else 'no'} |", flush=True)


if __name__ == "__main__":
    main()

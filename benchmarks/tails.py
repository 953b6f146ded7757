"""How often an RMSE has an interval, and how often it has a wrong one, as tails get heavier.

    STREAMACC_DATA=path/to/data python -m benchmarks.tails [--draws N] [SET ...]

Each cell is the share of predictors and draws that have an interval, and then the share that have
one which misses the truth. For a 90% interval, the second should be at most 10%.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.sheets import Trial

EXAMPLES = 4000
LONE = "Student's t, 2; one predictor"
REAL = ("air_co_sensors", "london_no2", "temperature_srft", "precipitation")


def in_storms(spread: float, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """All the errors of an example have one scale, which is lognormal."""
    return rng.normal(size=shape) * rng.lognormal(0, spread, (shape[0], 1))


SIMULATED = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "two scales": lambda rng, shape: rng.normal(size=shape) * rng.choice([1, 1, 8], (shape[0], 1)),
    "Student's t, 3": lambda rng, shape: rng.standard_t(3, shape),
    "Student's t, 2": lambda rng, shape: rng.standard_t(2, shape),
    LONE: lambda rng, shape: rng.standard_t(2, shape),
    "storms, 0.5": partial(in_storms, 0.5),
    "storms, 1": partial(in_storms, 1.0),
}


def simulated(name: str, seed: int) -> Trial:
    """Half of each predictor's squared error is its own, and half is shared."""
    rng, names = np.random.default_rng(seed), "a" if name == LONE else "abcd"
    truth, errors = (
        rng.normal(0, 50, EXAMPLES),
        SIMULATED[name](rng, (EXAMPLES, 1 + len(names))),
    )
    outputs = truth[:, None] + errors[:, :1] + errors[:, 1:]
    return Trial(dict(zip(names, outputs.T, strict=True)), truth.tolist(), kind="values")


def at_random(trial: Trial, labels: int, seed: int):
    examples = len(trial.truth)
    rows = np.random.default_rng(seed).choice(examples, labels, replace=False)
    return trial.record(rows.tolist(), [labels / examples] * labels)


def given_and_wrong(trials: list[Trial], labelled, labels: int) -> np.ndarray:
    """Those two shares, for the leading figure and then for `audited`."""
    found = []
    for seed, trial in enumerate(trials):
        for name, its in labelled(trial, labels, seed).classifiers.items():
            true = trial.true.classifiers[name].rmse
            both = its.rmse_interval, its.audited and its.audited.interval
            found.append([[bool(e), bool(e) and not e[0] <= true <= e[1]] for e in both])
    return np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", metavar="SET", default=[*SIMULATED, *REAL])
    parser.add_argument("--draws", type=int, default=40)
    args = parser.parse_args()
    print("| Errors | An audit of 200 | Its `audited` | 200 at random | 30 at random |")
    print("|---" * 5 + "|")
    for name in args.sets:
        if name in SIMULATED:
            trials = [simulated(name, seed) for seed in range(args.draws)]
        else:
            trials = [Trial.of_set(f"values/{name}")] * args.draws
        shares = [*given_and_wrong(trials, Trial.audit, 200)]
        shares += (given_and_wrong(trials, at_random, labels)[0] for labels in (200, 30))
        cells = (f"{given:.0%}, {wrong:.0%}" for given, wrong in shares)
        print(
            "|", " | ".join([name if name in SIMULATED else f"`{name}`", *cells]), "|", flush=True
        )


if __name__ == "__main__":
    main()

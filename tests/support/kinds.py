"""Simulated free answers and real values, as columns by name with the true ones under `truth`."""

import numpy as np

ERRORS = {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}
NOISES = {"a": 1.0, "b": 1.5, "c": 2.0, "d": 3.0}


def answers(examples, errors=ERRORS, seed=0, stumped=0.0, misled=0.0):
    """On a share `stumped` all are wrong, each in its own way; on a share `misled`, all alike."""
    rng = np.random.default_rng(seed)
    truth, luck = rng.integers(10**9, size=examples), rng.random(examples)
    columns = {"truth": truth}
    for name, error in errors.items():
        wrong = (rng.random(examples) < error) | (luck < stumped)
        given = truth + wrong * rng.integers(1, 200, examples)
        columns[name] = np.where(luck > 1 - misled, truth - 1, given)
    return {name: [f"Item {n}" for n in column.tolist()] for name, column in columns.items()}


def values(examples, noises=NOISES, seed=0, shared=0.0, biases=None, offset=0.0):
    rng = np.random.default_rng(seed)
    truth = offset + rng.normal(0, 50, examples)
    common = truth + rng.normal(0, shared, examples)
    columns = {
        name: common + (biases or {}).get(name, 0) + rng.normal(0, noise, examples)
        for name, noise in noises.items()
    }
    return {name: column.tolist() for name, column in ({"truth": truth} | columns).items()}


SIMULATIONS = {"answers": answers, "values": values}


def outputs(columns):
    return {name: column for name, column in columns.items() if name != "truth"}


def rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def true_errors(columns):
    """Error rates of answers, and RMSEs of values."""
    truth = np.array(columns["truth"])
    if truth.dtype.kind == "U":
        return {n: np.mean(truth != column) for n, column in outputs(columns).items()}
    return {n: np.mean((truth - column) ** 2) ** 0.5 for n, column in outputs(columns).items()}


def figures(estimate, field):
    return {name: getattr(found, field) for name, found in estimate.classifiers.items()}

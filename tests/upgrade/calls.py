"""Prints what the library's functions give by default, as JSON. Any release can run it."""

import json

import numpy as np

import streamacc


def results():
    random = np.random.default_rng(0)
    truth = random.random((1000, 1)) < 0.3
    outputs = (truth ^ (random.random((1000, 4)) < [0.02, 0.2, 0.3, 0.3])).astype(int)
    estimates = (
        streamacc.estimate(outputs),
        streamacc.estimate_domains({"spam": outputs})["spam"],
        streamacc.Counts(outputs).estimate(),
    )
    labels = streamacc.label(outputs), streamacc.label_domains({"spam": outputs})["spam"]
    return [
        *([e.method, [round(error, 2) for error in e.errors.values()]] for e in estimates),
        *(each.labels.tolist() for each in labels),
    ]


if __name__ == "__main__":
    print(json.dumps(results()))

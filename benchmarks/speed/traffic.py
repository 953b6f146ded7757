"""Simulated records of four classifiers, produced through kcat so that producing is quick."""

import subprocess

import msgspec
import numpy as np

from tests.support.programs import require

CLASSIFIERS = ("a", "b", "c", "d")
_ERRORS = np.array([0.05, 0.1, 0.15, 0.2])
_random = np.random.default_rng(0)


def labelled(examples: int) -> np.ndarray:
    """The true label, and then each classifier's."""
    truth = _random.random((examples, 1)) < 0.3
    return (truth ^ (_random.random((examples, 1 + len(_ERRORS))) < [0, *_ERRORS])).astype(int)


def labels(examples: int) -> np.ndarray:
    return labelled(examples)[:, 1:]


def scores(examples: int) -> np.ndarray:
    return ((labels(examples) + _random.uniform(0.001, 0.999, (examples, 4))) / 2).round(4)


def singles(examples: int, outputs=labels):
    for number, row in enumerate(outputs(examples).tolist()):
        named = dict(zip(CLASSIFIERS, row, strict=True))
        yield {"domain": "spam", "id": f"m-{number}", "outputs": named}


def batch(domain: str, examples: int, classifiers=CLASSIFIERS, outputs=labels, **fields) -> dict:
    columns = dict(zip(classifiers, outputs(examples).T.tolist(), strict=True))
    return {"domain": domain, "outputs": columns, **fields}


def pieces(examples: int):
    for whole in singles(examples):
        for name, output in whole["outputs"].items():
            yield {"domain": "spam", "id": whole["id"], "classifier": name, "output": output}


def produce(deployment, records, key: bytes = b"", topic: str = "") -> None:
    lines = b"\n".join(key + b"\t" * bool(key) + msgspec.json.encode(r) for r in records)
    command = [
        require("kcat"),
        "-P",
        "-b",
        deployment.broker.bootstrap,
        "-t",
        topic or deployment.input,
    ]
    subprocess.run([*command, *(["-K", "\t"] if key else [])], input=lines, check=True)

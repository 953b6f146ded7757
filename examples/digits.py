"""The two models of docs/tutorial.md, which say whether a handwritten digit is odd.

    python examples/digits.py             trains them, and writes their outputs as CSV files
    python examples/digits.py open.csv    fills in the first labels of that sheet

The images and their labels are Alpaydin and Kaynak's "Optical Recognition of Handwritten Digits",
which comes with scikit-learn.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

DIGITS = load_digits()
ODD = DIGITS.target % 2
ORDER = np.random.default_rng(0).permutation(len(ODD))
TRAINING, VALIDATION, MONDAY, TUESDAY = np.split(ORDER, [600, 1000, 1350])
LABELS = 100


def train_and_predict() -> None:
    models = {"prod": trained(shifts=[0]), "next": trained(shifts=[-1, 0, 1])}
    write("validation.csv", outputs(models, VALIDATION) | {"truth": ODD[VALIDATION]})
    for day, rows, shift in ("monday", MONDAY, 0), ("tuesday", TUESDAY, 1):
        pictures = [drawn(image) for image in scanned(rows, shift)]
        write(f"{day}.csv", outputs(models, rows, shift) | {"picture": pictures})


def scanned(rows: np.ndarray, shift: int) -> np.ndarray:
    """As a scanner sees them whose tray has slipped by so many pixels."""
    return np.roll(DIGITS.images[rows], shift, axis=2).reshape(len(rows), -1)


def trained(shifts: list[int]) -> RandomForestClassifier:
    images = np.concatenate([scanned(TRAINING, shift) for shift in shifts])
    return RandomForestClassifier(random_state=0).fit(images, np.tile(ODD[TRAINING], len(shifts)))


def outputs(models: dict, rows: np.ndarray, shift: int = 0) -> dict:
    images = scanned(rows, shift)
    scores = {name: model.predict_proba(images)[:, 1].round(3) for name, model in models.items()}
    return {"domain": ["odd"] * len(rows), "id": rows, **scores}


def drawn(image: np.ndarray) -> str:
    return "\n".join(map("".join, np.where(image.reshape(8, 8) > 6, "⬛", "⬜")))


def write(name: str, columns: dict) -> None:
    with Path(name).open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows([columns, *zip(*columns.values(), strict=True)])


def fill_in(sheet: str) -> None:
    with Path(sheet).open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    for row in rows[:LABELS]:
        row["label"] = ODD[int(row["id"])]
    write(sheet, {name: [row[name] for row in rows] for name in rows[0]})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fill_in(sys.argv[1])
    else:
        train_and_predict()

"""`calibrated` beside NannyML's CBPE, on real models under shift.

STREAMACC_DATA=path/to/data NANNYML_PYTHON=path/to/python python -m benchmarks.calibrated
"""

import argparse
from collections.abc import Callable
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.shifted import Shifted, nannyml_python

TUNED_ON = ("electricity", "hotel", "rain_australia")
HELD_OUT = ("api_sentiment", "census_employment", "spam")
LABELS = 20
_MEMORIES = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1)

WAYS: dict[str, Callable] = {
    "Random labels": lambda shifted, seed: shifted.by_random_labels(LABELS, seed),
    "Requested labels": lambda shifted, seed: shifted.by_requested_labels(LABELS, seed),
    "A window late": lambda shifted, seed: shifted.by_random_labels(LABELS, seed, late=1),
}


def scored(shifted: Shifted, solutions: list) -> tuple[float, float]:
    """MAD, and the share of intervals that hold the truth."""
    held = []
    for found, truth in zip(solutions, shifted.errors, strict=True):
        if found.measured.intervals:
            low, high = found.measured.intervals["error"].T
            held.append((low <= truth + 1e-12) & (truth - 1e-12 <= high))
    return shifted.mad(np.array([found.error for found in solutions])), np.mean(held or np.nan)


def measured(parts: list[Shifted], draws: int) -> dict[str, tuple[float, float]]:
    """The figures of one set, given whole or as one part for each model."""
    runs = [(parts[seed % len(parts)], seed) for seed in range(draws)]
    alone = min(
        fmean(part.mad(part.by_labels_alone(LABELS, seed, memory)) for part, seed in runs)
        for memory in _MEMORIES
    )
    found = {
        "Labels alone": (alone, np.nan),
        "Reference": np.mean([scored(part, part.by_reference()) for part in parts], axis=0),
    }
    for title, way in WAYS.items():
        found[title] = np.mean([scored(part, way(part, seed)) for part, seed in runs], axis=0)
    return found


def print_table(title: str, cbpe: dict[str, float], sets: dict[str, dict]) -> None:
    ours = ["Reference", *WAYS]

    def row(*cells: str) -> None:
        print("|", " | ".join(cells), "|")

    def cell(mad: float, held: float) -> str:
        return f"{mad:.2f}" if np.isnan(held) else f"{mad:.2f} ({held:.0%})"

    def ratios(names: list[str], under: Callable[[str], float]) -> list[str]:
        means = (geometric_mean(sets[n][way][0] / under(n) for n in names) for way in ours)
        return [f"{mean:.2f}" for mean in means]

    row(title, "CBPE", "Labels alone", *ours)
    print("|---" * (3 + len(ours)) + "|")
    for name, found in sets.items():
        row(f"`{name}`", f"{cbpe[name]:.2f}", *(cell(*figures) for figures in found.values()))
    row("÷ CBPE", "", "", *ratios(list(sets), cbpe.get))
    row("÷ CBPE, held-out sets", "", "", *ratios([n for n in sets if n in HELD_OUT], cbpe.get))
    row("÷ labels alone", "", "", *ratios(list(sets), lambda n: sets[n]["Labels alone"][0]))
    held = (fmean(found[way][1] for found in sets.values()) for way in WAYS)
    row("Intervals that hold", "", "", "", *(f"{share:.0%}" for share in held))
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="of labels; a multiple of 4")
    draws = parser.parse_args().draws
    nannyml_python()
    sets = [Shifted.load(name) for name in (*TUNED_ON, *HELD_OUT)]
    cbpe = {shifted.name: shifted.mad(1 - shifted.by_cbpe("accuracy")[0]) for shifted in sets}
    alone = {shifted.name: measured(shifted.one_at_a_time(), draws) for shifted in sets}
    print_table("One model at a time", cbpe, alone)
    together = {s.name: measured([s], draws) for s in sets if len(s.classifiers) > 1}
    print_table("All four models", cbpe, together)


if __name__ == "__main__":
    main()

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "fraud_threshold.py")


def test_the_chosen_threshold_truly_costs_about_the_least_that_any_does(capsys):
    example = runpy.run_path(EXAMPLE, run_name="__main__")

    lines = capsys.readouterr().out.splitlines()[2:]
    today, cheapest, within = (line.strip("| ").split(" | ") for line in lines)
    scores, fraud = example["payments"](60_000, seed=2)
    least = min(example["true_cost"](scores, fraud, t) for t in np.linspace(0, 1, 500))
    assert float(cheapest[-1]) < 1.05 * least < float(within[-1]) < float(today[-1])
    assert float(within[2].rstrip("%")) <= 3
    for *_, estimated, true in today, cheapest, within:
        assert float(estimated) == pytest.approx(float(true), rel=0.1)

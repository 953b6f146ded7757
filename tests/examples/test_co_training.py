import runpy
import sys
from pathlib import Path

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "co_training.py")


def test_the_example_prints_a_table_in_which_co_training_helps(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--seeds", "2", "--rounds", "3"])
    runpy.run_path(EXAMPLE, run_name="__main__")

    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    errors = {(world, teacher): float(error.rstrip("%")) for world, teacher, error, *_ in rows}
    assert len(errors) == 12
    for world in {world for world, _ in errors}:
        assert errors[world, "streamacc"] < errors[world, "no co-training"]

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_few_labels_overrule_the_judges(capsys):
    runpy.run_path(str(ROOT / "examples" / "prompts.py"), run_name="__main__")
    out = capsys.readouterr().out

    judged_a, judged_b, _, low, high, true_a, true_b = map(int, re.findall(r"(-?\d+)%", out))
    assert judged_b > judged_a
    assert low < true_b - true_a < high
    assert re.findall(r"labels: (\w+)", out) == ["undecided", "lower"]

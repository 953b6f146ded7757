"""`estimate` and `audit` on a large file, beside a bare `csv.reader` pass over the same rows."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from pyarrow import csv, parquet

from benchmarks.speed.measure import report

ERRORS = np.array([0.05, 0.1, 0.15, 0.2])
KINDS = ("scores", "labels", "words", "domains", "long")
_ROWS, _ROWS_AT_ONCE = 10_000_000, 100_000
_BARE = "import csv, sys\nfor row in csv.reader(open(sys.argv[1], newline='')): pass"


def lines(kind: str, start: int, rows: int) -> list[str]:
    rng = np.random.default_rng(start)
    shape = (rows // len(ERRORS) if kind == "long" else rows, len(ERRORS))
    labels = rng.integers(2, size=(shape[0], 1)) ^ (rng.random(shape) < ERRORS)
    if kind in ("labels", "words"):
        names = np.array(["0", "1"] if kind == "labels" else ["ham", "spam"])
        return list(map(",".join, names[labels].tolist()))
    written = np.array([f"{score / 10_000:.4f}" for score in range(10_000)], object)
    scores = written[labels * 5000 + rng.integers(5000, size=shape)].tolist()
    if kind == "long":
        examples = enumerate(scores, start)
        return [f"m-{n},{c},{s}" for n, row in examples for c, s in zip("abcd", row, strict=True)]
    if kind == "domains":
        return [f"m-{n},d{n % 10}," + ",".join(row) for n, row in enumerate(scores, start)]
    return list(map(",".join, scores))


def write(path: Path, kind: str, rows: int) -> None:
    header = {"long": "id,classifier,output", "domains": "id,domain,a,b,c,d"}.get(kind, "a,b,c,d")
    with path.open("w") as out:
        print(header, file=out)
        for start in range(0, rows, _ROWS_AT_ONCE):
            out.write("\n".join(lines(kind, start, min(_ROWS_AT_ONCE, rows - start))) + "\n")


def measure(*arguments: str) -> tuple[float, float, str]:
    """The CPU seconds, the peak resident megabytes and the output of a Python process."""
    before, peak = os.times(), 0
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        # Not `ru_maxrss`, which a child inherits from us.
        while child.poll() is None:
            peak = max(peak, psutil.Process(child.pid).memory_info().rss)
            time.sleep(0.01)
        output, after = child.stdout.read(), os.times()
    assert child.returncode == 0, arguments
    return sum(after[2:4]) - sum(before[2:4]), peak / 1e6, output


def run(_, folder) -> None:
    path = folder / "outputs.csv"
    for kind in KINDS:
        write(path, kind, _ROWS)
        bare, _, _ = measure("-c", _BARE, str(path))
        parquet.write_table(csv.read_csv(path), path.with_suffix(".parquet"))
        for file, most in (path, 3), (path.with_suffix(".parquet"), 1):
            ours, memory, output = measure("-m", "streamacc", "estimate", str(file), "--json")
            examples = sum(json.loads(line)["window"]["examples"] for line in output.splitlines())
            assert examples == _ROWS // (len(ERRORS) if kind == "long" else 1)
            work = f"estimate on {_ROWS:,} rows, {kind}{file.suffix}:"
            report(f"{work} ÷ csv.reader", ours / bare, "≤", most, f"{ours:.1f} s ÷ {bare:.1f} s")
            report(f"{work} MB resident", memory, "≤", 500)
        seconds, memory, _ = measure("-m", "streamacc", "audit", str(path), "--budget", "100")
        report(f"audit of {kind}.csv: MB resident", memory, "≤", 500, f"{seconds:.1f} s")

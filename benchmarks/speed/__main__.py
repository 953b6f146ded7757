"""`python -m benchmarks.speed [PART...]`: every part but the soak, unless some are named."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from tests.support.broker import Broker

PARTS = (
    "throughput",
    "release",
    "formats",
    "scale",
    "refresh",
    "restart",
    "many",
    "solvers",
    "files",
    "start",
    "calibrated",
    "soak",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parts = parser.parse_args().parts or PARTS[:-1]
if unknown := set(parts).difference(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
    for part in parts:
        import_module(f"benchmarks.speed.{part}").run(broker, Path(folder))

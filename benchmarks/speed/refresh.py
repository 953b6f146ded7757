"""The CPU of a refresh with no broker, beside release 1.1.0 on the same records.

By itself it takes the names of some workloads, and can profile one.
"""

import argparse
import cProfile
import json
import os
import pstats
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed import refresh_work
from benchmarks.speed.measure import report
from tests.upgrade.conftest import COMMITS, ROOT

_DOMAINS = {"default": 200, "drift": 1000, "calibrated": 1000, "segments": 20}
_TARGETS = {"default": 1 / 3, "drift": None, "calibrated": 1}


def _measured(tree: Path, work: str, domains: int) -> dict:
    command = [sys.executable, "-P", refresh_work.__file__, work, str(domains)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)}))


def _side_by_side(*runs: tuple[Path, str, int]) -> list[dict]:
    """They run at once, so that a busy machine slows both."""
    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(lambda each: _measured(*each), runs))


def _report(work: str, ours: dict, theirs: dict, domains: int, target: float | None) -> None:
    detail = " ÷ ".join(f"{1000 * each['seconds'] / domains:.2f}" for each in (ours, theirs))
    report(work, ours["seconds"] / theirs["seconds"], "≤", target, f"{detail} ms a domain")


def release_tree(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", COMMITS["1.1.0"]], cwd=ROOT)
    release = tempfile.mkdtemp(dir=folder)
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    return Path(release)


def beside_release(folder: Path, work: str, domains: int) -> None:
    ours, theirs = _side_by_side((ROOT, work, domains), (release_tree(folder), work, domains))
    _report(f"{domains:,} domains, {work} ÷ 1.1.0", ours, theirs, domains, _TARGETS[work])
    if work == "default":
        gap = max(abs(error - ours["errors"][key]) for key, error in theirs["errors"].items())
        report("  the largest gap between their errors, in points", 100 * gap, "≤", 0.3)


def segments(domains: int) -> None:
    for work in _TARGETS:
        many, none = _side_by_side((ROOT, f"{work}:50", domains), (ROOT, f"{work}:0", domains))
        _report(f"{domains:,} domains, {work}: 50 segments ÷ none", many, none, domains, 5)


def run(_, folder: Path, works=tuple(_DOMAINS), domains: int | None = None) -> None:
    for work in works:
        if work == "segments":
            segments(domains or _DOMAINS[work])
        else:
            beside_release(folder, work, domains or _DOMAINS[work])


def profile(work: str, domains: int, folder: str) -> None:
    prepared, scale = refresh_work.prepared(work, domains, folder)
    with cProfile.Profile() as profiler:
        prepared.refresh(scale)
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("streamacc/", 120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=[*_DOMAINS], help=", ".join(_DOMAINS))
    parser.add_argument("--domains", type=int)
    parser.add_argument("--profile", action="store_true", help="default:50 has 50 segments")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if given.profile:
            profile(given.works[0], given.domains or 200, temporary)
        else:
            run(None, Path(temporary), given.works, given.domains)

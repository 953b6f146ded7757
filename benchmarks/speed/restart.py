"""The CPU and memory of a restart with no broker, beside release 1.1.0 on the same counts topic."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kafka.record import MemoryRecordsBuilder

from benchmarks.speed import restart_work
from benchmarks.speed.measure import report
from benchmarks.speed.refresh import release_tree
from benchmarks.speed.refresh_work import Work, with_reference
from streamacc._wire.framing import pack
from tests.upgrade.conftest import ROOT

_DOMAINS = 1000
_BATCH = 500  # records


def counts_topic(work: Work) -> bytes:
    """What counting writes as it fills the windows, as a broker would send it."""
    messages, batches = [], []
    owner = work.stream.pipeline._owner
    owner.receive = lambda partition, message, now: messages.append(message)
    work.fill()
    for first in range(0, len(messages), _BATCH):
        batch = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=2**30)
        for message in messages[first : first + _BATCH]:
            batch.append(int(1000 * work.stream.now), message.key, pack(message))
        batch.close()
        batches.append(first.to_bytes(8) + batch.buffer()[8:])  # it starts with its offset
    return b"".join(batches)


def run(_, folder: Path, domains: int = _DOMAINS) -> None:
    work = with_reference(Work, folder, domains, methods=["auto"])
    (topic := folder / "counts").write_bytes(counts_topic(work))

    def measured(tree: Path) -> dict:
        command = [sys.executable, "-P", restart_work.__file__, topic]
        environment = os.environ | {"PYTHONPATH": str(tree), "OPENBLAS_NUM_THREADS": "1"}
        return json.loads(subprocess.check_output(command, env=environment))

    with ThreadPoolExecutor(2) as pool:  # at once, so that a busy machine slows both
        ours, theirs = pool.map(measured, (ROOT, release_tree(folder)))
    assert ours["examples"] == theirs["examples"] > 0
    for figure, work, unit, size, target in (
        ("seconds", f"{domains:,} domains, from a restart until published", "ms", 1e-3, 1 / 3),
        ("restoring", "  of which reading the counts", "ms", 1e-3, None),
        ("bytes", "  memory", "kB", 1e3, None),
    ):
        each = " ÷ ".join(f"{side[figure] / domains / size:.2f}" for side in (ours, theirs))
        ratio = ours[figure] / theirs[figure]
        report(f"{work} ÷ 1.1.0", ratio, "≤", target, f"{each} {unit} a domain")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        run(None, Path(temporary), *map(int, sys.argv[1:]))

"""Audits files through the command line, fills in each sheet, and prints each leading record.

    python benchmarks/sheet_rounds.py FOLDER BUDGET AUDIT_FLAGS FLAGS

The folder has `outputs-N.csv` and `truth-N.json` for each round N. Any release can run this.
"""

import csv
import io
import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

from streamacc._cli.main import main


def printed(*arguments: object) -> list[str]:
    with redirect_stdout(io.StringIO()) as out:
        if code := main(list(map(str, arguments))):
            raise SystemExit(code)
    return out.getvalue().splitlines()


if __name__ == "__main__":
    folder, budget = Path(sys.argv[1]), sys.argv[2]
    (audit_flags, flags), sheet = map(shlex.split, sys.argv[3:]), folder / "sheet.csv"
    for number in range(len(list(folder.glob("outputs-*")))):
        outputs = folder / f"outputs-{number}.csv"
        truth = json.loads((folder / f"truth-{number}.json").read_text())
        asked = printed(
            "audit", outputs, "--budget", budget, "--seed", number, *audit_flags, *flags
        )
        rows = [row | {"label": truth[int(row["id"])]} for row in csv.DictReader(asked)]
        with sheet.open("w", newline="") as out:
            writer = csv.DictWriter(out, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        records = printed("estimate", outputs, "--gold", sheet, "--json", *flags)
        print(next(record for record in records if '"audited"' in record))

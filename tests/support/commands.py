"""Runs a command in this process, and writes simulated outputs as files for it."""

import contextlib
import csv
import io
import json
import logging
from dataclasses import dataclass

from streamacc._cli.main import main
from streamacc._summaries.cells import labels_of


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def records(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


def streamacc(*arguments):
    out, err, root = io.StringIO(), io.StringIO(), logging.getLogger()
    handlers, level = root.handlers[:], root.level
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        finally:
            root.handlers[:] = handlers
            root.setLevel(level)
    return Ran(code, out.getvalue(), err.getvalue())


def rows_of(sample):
    """A simulated sample as rows of a table, with its true labels under `truth`."""
    labels = labels_of(sample.cells).tolist()
    return [
        {
            name: "" if label < 0 else label
            for name, label in zip(sample.classifiers, row, strict=True)
        }
        | {"truth": truth}
        for row, truth in zip(labels, sample.truth.tolist(), strict=True)
    ]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as out:
        writer = csv.DictWriter(out, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_columns(path, **columns):
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return write_csv(path, [dict(zip(columns, row, strict=True)) for row in rows])


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))

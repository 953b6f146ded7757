"""Columns that look like classifiers and are not: true labels, and the scores of each class."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.spelling import SILENCE, as_number, spelling
from streamacc._errors import InputError
from streamacc._kinds.decoder import NAME_OF_TRUTH
from streamacc._records.batch import Batch, listed, taken

log = logging.getLogger(__name__)

_MAYBE_TRUTH = {"actual", "gold", "label", "target"}  # a model's column may be named so too
_PREFIX = re.compile(r".*[ _.:-]|\D*(?=\d+$)|")
_GLANCE, _FEWEST = 64, 10  # rows
_ROUNDING = 0.005  # of each score


def without_truths(batch: Batch, truth: str | None, config: Config) -> Batch:
    """`truth` names the true labels. Others that are named like them are left out."""
    alone = len(batch.outputs) == 1 and not batch.partial
    for name, column in batch.outputs.items():
        maybe = name.casefold() in _MAYBE_TRUTH and batch.truth is None and not alone
        if name == truth:
            batch = replace(batch, truth=column)
        elif NAME_OF_TRUTH.fullmatch(name) or (maybe and not _in_reference(name, batch, config)):
            if alone and batch.truth is None:
                raise batch.error(0, f'"{name}" seems to hold true labels, and no outputs are left')
            _warn_of_truth(batch.file, name)
        else:
            continue
        batch = replace(batch, outputs={n: c for n, c in batch.outputs.items() if n != name})
    return batch


def _in_reference(name: str, batch: Batch, config: Config) -> bool:
    """There it stands beside the true labels, and so is a classifier."""
    labelled = config.references.batches(config, batch.domain) if config.references else ()
    return any(name in each.outputs for each in labelled)


@cache
def _warn_of_truth(file: str | None, name: str) -> None:
    """Once, though a file is read several times."""
    way_out = f'pass --truth "{name}"' if file else 'name it "truth"'
    problem = f"{name!r} seems to hold true labels, and is left out"
    log.warning("%s; to use them, %s, and if it is a classifier, rename it", problem, way_out)


def with_scores_gathered(batch: Batch, prefixes: Sequence[str]) -> Batch:
    """The columns that start with a prefix become one. The rest of each name is its class."""
    outputs = dict(batch.outputs)
    for prefix in sorted(prefixes, key=len, reverse=True):
        left = (name for name in batch.outputs if name in outputs)
        if names := [name for name in left if name.lower().startswith(prefix.lower())]:
            classes = [name[len(prefix) :].lstrip("_") for name in names]
            rows = zip(*(map(_score, listed(outputs.pop(name))) for name in names), strict=True)
            scores = [dict(zip(classes, row, strict=True)) for row in rows]
            outputs[prefix.strip(" _.:-") or "model"] = scores
    return replace(batch, outputs=outputs) if prefixes else batch


def check_not_scores(batch: Batch) -> None:
    """Refuse columns that sum to 1 in every row, as no separate classifiers' scores do."""
    if len(batch) < _FEWEST:
        return
    groups, glances = defaultdict(list), {}
    rows = np.arange(0, len(batch), 1 + len(batch) // _GLANCE)
    for name, column in batch.outputs.items():
        glances[name] = np.array([as_number(str(v)) for v in taken(column, rows)], np.float64)
        if (np.nan_to_num(glances[name], posinf=0, neginf=0) % 1).any():
            for prefix in dict.fromkeys([_PREFIX.findall(name)[0], ""]):
                groups[prefix].append(name)
    for prefix, names in sorted(groups.items(), reverse=True):
        sums = np.sum([glances[name] for name in names], axis=0)
        misses = np.abs(sums[~np.isnan(sums)] - 1)
        if len(names) > 1 and len(misses) >= _FEWEST and (misses <= _ROUNDING * len(names)).all():
            way = f'--scores "{prefix}"' if batch.file else f'scores="{prefix}"'
            raise InputError(
                f"{batch.file or 'the table'}: the columns {', '.join(names)} sum to 1, so they "
                f"are one classifier's scores by class; pass {way}"
            )


def _score(cell: Any) -> Any:
    """What is no number stays, for the decoder to name."""
    if isinstance(cell, str) and spelling(cell) in SILENCE:
        return None
    return number if isinstance(cell, str) and (number := as_number(cell)) is not None else cell

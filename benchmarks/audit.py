"""How close audits come to the truth, and how often their intervals hold it.

    python -m benchmarks.audit [--draws N] [SET ...]

Each set is audited as a file, and as a stream of 50 panes that two instances count. Both are
compared with as many random labels, 200, and their Wilson intervals.
"""

import argparse
from dataclasses import dataclass
from statistics import NormalDist, geometric_mean

import numpy as np

from benchmarks.datasets import Labelled, baselines, load
from streamacc._config.monitors import AuditSettings
from streamacc._labels.audit import sheet
from streamacc._labels.audit.ledger import Ledger
from streamacc._labels.audit.sample import Sampler
from streamacc._labels.audited import Report
from streamacc._methods import auto
from streamacc._methods.contract import Options, Refusal
from streamacc._methods.labeller import Labeller
from streamacc._summaries.cells import labels_of
from streamacc._units import HOUR

LABELS = 200
RANDOM_DRAWS = 2000
FEWEST_EXAMPLES = 400
LEAST_COVERAGE = 0.1
Z = NormalDist().inv_cdf(0.95)

Findings = dict[str, tuple[float, float, float]]  # each classifier's error, low and high


def posterior_of(domain: Labelled) -> np.ndarray | None:
    try:
        return auto.solve(domain.problem, Options()).posterior
    except Refusal:
        return None


def audit_file(domain: Labelled, posterior, labels: int, seed: int) -> Report:
    table = domain.table
    rows = table.rows_of(domain.cells)
    chances = sheet.plan(table, posterior, labels)
    chosen = sheet.choose(table, chances, rows, seed)
    answers = rows[chosen], chances[rows[chosen]], domain.truth[chosen]
    return sheet.report(table, posterior, *answers, AuditSettings(), domain.classes)


def audit_stream(domain: Labelled, posterior, labels: int, seed: int, panes: int = 50) -> Report:
    """The examples arrive in random order, one pane an hour."""
    rng = np.random.default_rng(seed)
    labeller = None if posterior is None else Labeller.fit(domain.table, posterior)
    ledger = Ledger(AuditSettings(budget=labels / panes), domain.classes, seed)
    for hour, pane in enumerate(np.array_split(rng.permutation(len(domain.truth)), panes)):
        samples = []
        for part in np.array_split(pane, [len(pane) // 3]):
            sampler = Sampler(int(rng.integers(2**32)))
            sampler.offer(domain.classifiers, domain.cells[part], list(map(str, part.tolist())))
            samples.append(sampler.sample())
        end = (hour + 1) * HOUR
        for request in ledger.draw(end - HOUR, end, samples, labeller, end):
            ledger.answer(request.id, int(domain.truth[int(request.id)]), end)
    return ledger.report(panes * HOUR)


def findings(report: Report) -> Findings:
    return {name: (found.error, *found.interval) for name, found in report.classifiers.items()}


def random_labels(domain: Labelled, labels: int, seed: int) -> Findings:
    chosen = np.random.default_rng(seed).choice(len(domain.truth), labels, replace=False)
    outputs = labels_of(domain.cells[chosen])
    n = np.maximum((outputs >= 0).sum(axis=0), 1)
    error = ((outputs >= 0) & (outputs != domain.truth[chosen, None])).sum(axis=0) / n
    centre = (error + Z**2 / (2 * n)) / (1 + Z**2 / n)
    reach = Z * np.sqrt(error * (1 - error) / n + (Z / (2 * n)) ** 2) / (1 + Z**2 / n)
    found = zip(error, centre - reach, centre + reach, strict=True)
    return dict(zip(domain.classifiers, found, strict=True))


@dataclass(frozen=True)
class Score:
    mad: float  # in points, as is the width
    coverage: float
    width: float


def score(runs: list[tuple[dict[str, float], Findings]]) -> Score:
    """Average over runs, each of the true errors and what was found."""
    means = []
    for truth, found in runs:
        true = np.array(list(truth.values()))
        error, low, high = np.array([found[name] for name in truth]).T
        held = (low - 1e-9 <= true) & (true <= high + 1e-9)
        means.append((100 * np.abs(error - true).mean(), held.mean(), 100 * (high - low).mean()))
    return Score(*np.mean(means, axis=0))


def measure(name: str, draws: int) -> tuple[Score, Score, Score]:
    """The scores of random labels, of a file's audit, and of a stream's."""
    domains = load(name)
    each = draws if len(domains) == 1 else max(1, draws // 5)
    random, file, stream = [], [], []
    for number, domain in enumerate(domains):
        truth = domain.true_errors(int(np.ceil(LEAST_COVERAGE * len(domain.truth))))
        posterior = posterior_of(domain)
        seeds = range(RANDOM_DRAWS // len(domains))
        random += [(truth, random_labels(domain, LABELS, seed)) for seed in seeds]
        for seed in range(number * each, (number + 1) * each):
            file.append((truth, findings(audit_file(domain, posterior, LABELS, seed))))
            stream.append((truth, findings(audit_stream(domain, posterior, LABELS, seed))))
    return score(random), score(file), score(stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", metavar="SET")
    parser.add_argument("--draws", type=int, default=100)
    args = parser.parse_args()
    names = args.sets or [n for n in baselines() if len(load(n)[0].truth) >= FEWEST_EXAMPLES]
    print("Each pair is file / stream. Ratios are to random labels.\n")
    print("| Set | Random MAD | Audited MAD | Ratio | Holds the truth, % | Width ratio |")
    print("|---|---|---|---|---|---|")
    rows = []
    for name in names:
        random, *audits = measure(name, args.draws)
        row = [
            (a.mad, a.mad / random.mad, 100 * a.coverage, a.width / random.width) for a in audits
        ]
        rows.append(row)
        print(f"| {name} | {random.mad:.2f} | {_pairs(row)} |", flush=True)
    overall = [
        (mad.mean(), geometric_mean(ratio), held.mean(), geometric_mean(width))
        for mad, ratio, held, width in np.transpose(rows, (1, 2, 0))
    ]
    print(f"| Mean (geometric for ratios) | | {_pairs(overall)} |")


def _pairs(row: list[tuple[float, ...]]) -> str:
    columns = zip(*row, (2, 2, 0, 2), strict=True)
    return " | ".join(f"{file:.{d}f} / {stream:.{d}f}" for file, stream, d in columns)


if __name__ == "__main__":
    main()

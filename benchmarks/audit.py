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
from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import AuditSettings
from streamacc._kinds import KINDS
from streamacc._labels.audit import sheet
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.audit.sheet import SheetRows
from streamacc._labels.audited import Report
from streamacc._methods.contract import Options, Refusal
from streamacc._methods.posterior import Labeller, vote_shares
from streamacc._summaries.cells import labels_of
from streamacc._units import HOUR
from streamacc._wire.monitors import Sample
from tests.support.assessing import solved_alone

LABELS = 200
RANDOM_DRAWS = 2000
FEWEST_EXAMPLES = 400
LEAST_COVERAGE = 0.1
Z = NormalDist().inv_cdf(0.95)
CLASSES = KINDS["classes"]

Findings = dict[str, tuple[float, float, float]]  # each classifier's error, low and high


def posterior_of(domain: Labelled) -> np.ndarray | None:
    try:
        return solved_alone("auto", domain.problem, Options()).posterior
    except Refusal:
        return None


def settings_of(domain: Labelled, champion: str | None = None, **audit) -> DomainSettings:
    classes = tuple(map(str, range(domain.classes))) if domain.classes > 2 else None
    return DomainSettings(classes=classes, champion=champion, audit=AuditSettings(**audit))


def asked(domain: Labelled, posterior, labels: int, seed: int, champion: int | None = None):
    """The examples on a file's sheet, and their chances."""
    table = domain.table
    if posterior is None:
        posterior = vote_shares(table.labels, domain.classes)
    doubt = CLASSES.uncertainty(table.classifiers, table.cells, table.counts, posterior)
    return sheet.choose(
        table.labels, doubt, table.rows_of(domain.cells), None, champion, labels, seed
    )


def sheet_of(domain: Labelled, chosen, chances, labels=None) -> SheetRows:
    """Filled in with these labels, or else with the truth."""
    labels = domain.truth[chosen] if labels is None else labels
    outputs = domain.classifiers, domain.cells[chosen]
    return SheetRows.of(CLASSES, outputs, labels.tolist(), chances, {})


def audit_file(domain: Labelled, posterior, labels: int, seed: int) -> Report:
    filled = sheet_of(domain, *asked(domain, posterior, labels, seed))
    return filled.report(domain.table, posterior, settings_of(domain))


def sample_of(domain: Labelled, ids, seed: int, time: float = 0) -> Sample:
    """What an instance keeps of a pane."""
    sampler = Sampler(seed, CLASSES)
    sampler.offer(domain.classifiers, domain.cells, list(ids), time, {}, {})
    return sampler.sample()


def audit_stream(domain: Labelled, posterior, labels: int, seed: int, panes: int = 50) -> Report:
    """The examples arrive in random order, one pane an hour."""
    rng = np.random.default_rng(seed)
    labeller = None if posterior is None else Labeller.fit(domain.table, posterior)
    audit = RunningAudit(settings_of(domain, budget=labels / panes), seed)
    for hour, pane in enumerate(np.array_split(rng.permutation(len(domain.truth)), panes)):
        end = (hour + 1) * HOUR
        samples = [
            sample_of(domain.rows(part), map(str, part.tolist()), int(rng.integers(2**32)), end)
            for part in np.array_split(pane, [len(pane) // 3])
        ]
        for request in audit.draw(end - HOUR, end, samples, labeller, {}, end):
            audit.answer(request.id, int(domain.truth[int(request.id)]), end)
    return audit.report(panes * HOUR)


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

"""How well audits compare a challenger with a champion.

    python -m benchmarks.champion [--draws N] [--runs N]

Each pair of models in the sets under `shift/` gets 100 requested labels, as a file and as a stream
of 20 panes. Widths are compared with the paired normal interval from 100 random labels. Then two
equal models are watched, with a look after every label, for a verdict that one of them is better.
"""

import argparse
import csv
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from statistics import NormalDist

import numpy as np

from benchmarks.audit import asked, sample_of, settings_of, sheet_of
from benchmarks.datasets import NO_DATA, Labelled, data_folder, score_cells
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.verdicts import Verdicts
from streamacc._results import Versus
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._units import HOUR

LABELS = 100
Z = NormalDist().inv_cdf(0.95)


@cache
def score_pairs() -> list[tuple[str, tuple[str, str], np.ndarray, np.ndarray]]:
    """For every two models of a set: its name, theirs, their live scores, and the truth."""
    if (folder := data_folder()) is None:
        raise SystemExit(NO_DATA)
    found = []
    for path in sorted((folder / "shift").glob("*.csv")):
        rows = [r for r in csv.DictReader(path.read_text().splitlines()) if r["period"] == "live"]
        truth = np.array([int(row["truth"]) for row in rows])
        for names in combinations(sorted(rows[0].keys() - {"period", "truth", "segment"}), 2):
            scores = np.array([[float(row[name] or "nan") for name in names] for row in rows])
            found.append((path.stem, names, scores, truth))
    return found


def pairs() -> Iterator[Labelled]:
    for name, models, scores, truth in score_pairs():
        yield Labelled(name, models, score_cells(scores, 0.5), truth)


def gaps(domain: Labelled) -> np.ndarray:
    """For each example that both answered, the second classifier's mistake less the first's."""
    outputs = labels_of(domain.cells)
    wrong = (outputs != domain.truth[:, None])[(outputs >= 0).all(axis=1)].astype(int)
    return wrong[:, 1] - wrong[:, 0]


def versus_in_file(domain: Labelled, labels: int, seed: int) -> Versus:
    champion, challenger = domain.classifiers
    filled = sheet_of(domain, *asked(domain, None, labels, seed, champion=0))
    comparison = Comparison.of(settings_of(domain, champion), domain.table, watched=False)
    report = filled.report(domain.table, None, comparison.settings)
    return Verdicts(comparison, domain.table, report.differences).of_challenger(challenger)


def looks(
    domain: Labelled, labels: int, seed: int, panes: int = 20, spans: int = 1, every: int = 1
) -> Iterator[Versus]:
    """What the daemon says after `every` so many labels, of `labels` in each of its spans."""
    champion, challenger = domain.classifiers
    settings = settings_of(domain, champion, budget=labels / panes, span=panes * HOUR)
    audit = RunningAudit(settings, seed)
    comparison, answered = Comparison.of(settings, domain.table, watched=True), 0
    for hour, pane in enumerate(np.array_split(np.arange(len(domain.truth)), panes * spans)):
        end = (hour + 1) * HOUR
        sample = sample_of(domain.rows(pane), map(str, pane), seed * panes * spans + hour, end)
        for request in audit.draw(end - HOUR, end, [sample], None, {}, end):
            audit.answer(request.id, int(domain.truth[int(request.id)]), end)
            answered += 1
            if not answered % every and (found := audit.report(end, comparison).differences):
                yield Verdicts(comparison, domain.table, found).of_challenger(challenger)


def versus_in_stream(domain: Labelled, labels: int, seed: int) -> Versus:
    return next(looks(domain, labels, seed, every=labels))


def scored(domain: Labelled, found: list[Versus]) -> tuple[float, float, float]:
    """The share of intervals that hold the truth, their width ratio, and the share decided."""
    gap = gaps(domain)
    low, high = np.array([versus.interval for versus in found]).T
    held = (low <= gap.mean()) & (gap.mean() <= high)
    ratio = (high - low).mean() / (2 * Z * gap.std() / np.sqrt(LABELS))
    return held.mean(), ratio, np.mean([versus.verdict != "undecided" for versus in found])


def equal_models(examples: int, seed: int, lopsided: bool) -> Labelled:
    """Each alone is wrong on 8%. If `lopsided`, one raises false alarms and the other misses."""
    rng = np.random.default_rng(seed)
    truth, luck = rng.integers(2, size=examples), rng.random(examples)
    alone = np.column_stack([luck < 0.08, luck > 0.92])
    if lopsided:
        alone = (luck < 0.16)[:, None] & (truth[:, None] == [0, 1])
    wrong = alone | (np.abs(luck - 0.5) < 0.05)[:, None]
    return Labelled("equal", ("a", "b"), cells_of(truth[:, None] ^ wrong), truth)


def false_verdicts(runs: int, labels: int, spans: int = 1, every: int = 1) -> float:
    """The share of runs in which `better` or `worse` ever appears."""
    seen = []
    for seed in range(runs):
        domain = equal_models(20 * labels * spans, seed, lopsided=seed % 4 == 0)
        verdicts = (found.verdict for found in looks(domain, labels, seed, 20, spans, every))
        seen.append(any(verdict in ("better", "worse") for verdict in verdicts))
    return float(np.mean(seen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=100, help="for each pair of models")
    parser.add_argument("--runs", type=int, default=200, help="of two equal models")
    args = parser.parse_args()
    print("Each pair of figures is file / stream.\n")
    print("| Set | Models | Holds the truth, % | Width ratio | Decided, % |\n|---|---|---|---|---|")
    rows = []
    for domain in pairs():
        draws = range(len(rows) * args.draws, (len(rows) + 1) * args.draws)
        audits = versus_in_file, versus_in_stream
        rows.append([scored(domain, [audit(domain, LABELS, s) for s in draws]) for audit in audits])
        print(f"| {domain.name} | {', '.join(domain.classifiers)} | {_cells(rows[-1])} |")
    for name, summary in ("Mean", np.mean), ("Least", np.min), ("Most", np.max):
        print(f"| {name} | | {_cells(summary(rows, axis=0))} |")
    for spans, every in ((1, 1), (4, 10)) if args.runs else ():
        share = false_verdicts(args.runs, 300, spans, every)
        print(
            f"Equal models, {spans} span(s) of 300 labels, a look after every {every}: "
            f"a false verdict in {share:.1%} of runs"
        )


def _cells(row) -> str:
    columns = zip(*row, (100, 1, 100), (0, 2, 0), strict=True)
    return " | ".join(f"{k * file:.{d}f} / {k * stream:.{d}f}" for file, stream, k, d in columns)


if __name__ == "__main__":
    main()

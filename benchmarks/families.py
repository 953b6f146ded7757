"""Measures `ee`, `cee`, `hcee` and `logic`: python -m benchmarks.families [TABLE]...

The tables `real`, `linked` and `lopsided` need STREAMACC_DATA; `shared` and `speed` are simulated.
"""

import csv
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from benchmarks.datasets import NELL_THRESHOLD, NO_DATA, Labelled, data_folder, load, score_cells
from streamacc._methods.contract import Constraint, Family, Options
from streamacc._methods.posterior import likeliest
from streamacc._methods.registry import METHODS
from streamacc._summaries.cells import ABSENT, labels_of
from streamacc._summaries.key import linked_column
from streamacc._summaries.table import Table, aligned
from tests.support.assessing import solved_alone
from tests.support.simulate import simulate

BAYESIAN = ("ee", "cee", "hcee")
SEEDS = range(5)

# Platanios's talk "Co-Training and Estimating Accuracy from Unlabeled Data": all data, and 10%.
PUBLISHED = {
    "nell": {"ee": (0.29, 0.65), "cee": (0.31, 0.58), "hcee": (0.31, 0.31)},
    "brain": {"ee": (6.77, 20.20), "cee": (4.07, 4.69), "hcee": (4.04, 5.74)},
}
PROFILES = {
    "far apart": [(0.05, 0.05, 0.3, 0.3), (0.3, 0.3, 0.05, 0.05), (0.05, 0.3, 0.3, 0.05)],
    "close": [(0.05, 0.1, 0.2, 0.3), (0.3, 0.2, 0.05, 0.1), (0.1, 0.3, 0.1, 0.2)],
}


def solve(method, family, seed=0):
    """One solution for each of the family's problems."""
    found, options = METHODS[method], Options(seed=seed)
    if found.solve_family:
        return found.solve_family(family, options)
    return [solved_alone(method, problem, options) for problem in family.problems]


def family_of(domains):
    return Family(tuple(domain.problem for domain in domains))


def mad(domains, solutions):
    errors = [dict(zip(s.classifiers, s.error, strict=True)) for s in solutions]
    return np.mean([domain.mad(e) for domain, e in zip(domains, errors, strict=True)])


def label_error(domains, labels):
    """The percentage of wrong labels, averaged over domains."""
    return 100 * np.mean([np.mean(d.truth != x) for d, x in zip(domains, labels, strict=True)])


def own_labels(domains, solutions):
    pairs = zip(domains, solutions, strict=True)
    return [likeliest(s.posterior)[0][d.table.rows_of(d.cells)] for d, s in pairs]


def sharing_domains(profiles, each=6, examples=100, seed=0):
    """So many small domains with each profile of error rates, and the rates of each domain."""
    rates = np.repeat(profiles, each, axis=0)
    shares = np.random.default_rng(seed).uniform(0.2, 0.6, len(rates))
    domains = [
        simulate(errors, examples, seed=[seed, index], prevalence=share, domain=f"d{index:03}")
        for index, (errors, share) in enumerate(zip(rates, shares, strict=True))
    ]
    return domains, rates


def recovery(method, solutions, rates):
    """Of the pairs that the last draw joins, the share that are alike; and the other way round."""
    if method == "cee":
        found = [solution.state.clusters[solution.classifiers[0]] for solution in solutions]
        true = [tuple(row) for row in rates]
    else:
        found = [cluster for s in solutions for cluster in s.state.clusters.values()]
        true = rates.ravel().tolist()
    joined, alike = (
        np.array([a == b for index, a in enumerate(side) for b in side[:index]])
        for side in (found, true)
    )
    return alike[joined].mean(), joined[alike].mean()


@dataclass(frozen=True, eq=False)
class Linked:
    """Domains whose examples have ids: numbers from 0, or -1 for an example without one."""

    domains: list[Labelled]
    ids: list[np.ndarray]
    constraints: tuple[Constraint, ...]

    def joined(self):
        """The column names, and one row of cells for each id."""
        examples = 1 + max(ids.max() for ids in self.ids)
        names, blocks = [], []
        for domain, ids in zip(self.domains, self.ids, strict=True):
            names += [linked_column(domain.name, name) for name in domain.classifiers]
            blocks.append(np.full((examples, len(domain.classifiers)), ABSENT, np.uint16))
            blocks[-1][ids[ids >= 0]] = domain.cells[ids >= 0]
        return names, np.hstack(blocks)

    @property
    def family(self):
        linked = Table.of(*self.joined())
        return replace(family_of(self.domains), constraints=self.constraints, linked=linked)

    def labels(self, family, solutions):
        """Each domain's labels from `logic`, for examples that all have ids."""
        names, cells = self.joined()
        rows = family.linked.rows_of(aligned(names, cells, family.linked.classifiers, ABSENT))
        return [s.linked.labels[rows[ids]] for s, ids in zip(solutions, self.ids, strict=True)]

    def violations(self, labels):
        """How many times an example's labels break a constraint."""
        known = defaultdict(lambda: np.full(1 + max(ids.max() for ids in self.ids), np.nan))
        for domain, ids, given in zip(self.domains, self.ids, labels, strict=True):
            known[domain.name][ids] = given
        broken = 0
        for rule in self.constraints:
            sides = np.array([known[name] for name in rule.domains])
            implies = rule.relation == "implies"
            broken += (sides[0] > sides[1] if implies else np.nansum(sides, axis=0) > 1).sum()
        return int(broken)


def load_linked():
    folder = data_folder()
    if folder is None:
        raise SystemExit(NO_DATA)
    header, *rows = csv.reader((folder / "linked/outputs.csv").read_text().splitlines())
    _, *rules = csv.reader((folder / "linked/constraints.csv").read_text().splitlines())
    by_domain = defaultdict(list)
    for example, domain, *values in rows:
        by_domain[domain].append([float(value) for value in (example, *values)])
    domains, ids = [], []
    for name, records in sorted(by_domain.items()):
        values = np.array(records)
        cells = score_cells(values[:, 2:], NELL_THRESHOLD)
        domains.append(Labelled(name, tuple(header[3:]), cells, values[:, 1].astype(np.int64)))
        ids.append(values[:, 0].astype(np.int64))
    return Linked(domains, ids, tuple(Constraint(rule[0], tuple(rule[1:])) for rule in rules))


def simulated_kinds(kinds, errors=(0.1, 0.2, 0.3), examples=2000, seed=0, prefix="kind"):
    """One domain for each of some kinds. An example is of one kind, or of none."""
    kind = np.random.default_rng(seed).integers(kinds + 1, size=examples)
    domains = []
    for index in range(kinds):
        flips = simulate(errors, examples, seed=[seed, index, 1], prevalence=0)
        truth = (kind == index).astype(np.int64)
        cells = score_cells(np.abs(truth[:, None] - labels_of(flips.cells)), threshold=0.5)
        domains.append(Labelled(f"{prefix}{index:03}", flips.classifiers, cells, truth))
    rule = Constraint("excludes", tuple(domain.name for domain in domains))
    return Linked(domains, [np.arange(examples)] * kinds, (rule,))


def real():
    yield "Data", "Method", "MAD", "Published", "Label error", "MAD at 10%", "Published at 10%"
    for name, published in PUBLISHED.items():
        domains = [domain.hard() for domain in load(name)]
        for method, (whole, tenth) in published.items():
            solutions = solve(method, family_of(domains))
            wrong = label_error(domains, own_labels(domains, solutions))
            small = np.mean([mad(domains, solve(method, _tenth(domains, s), s)) for s in SEEDS])
            yield name, method, mad(domains, solutions), whole, f"{wrong:.2f}%", small, tenth


def _tenth(domains, seed):
    rng = np.random.default_rng(seed)
    return family_of(d.rows(rng.permutation(len(d.truth))[: len(d.truth) // 10]) for d in domains)


def shared():
    yield "Rates", "Method", "MAD", "From the long-run rates", "Joined rightly", "Found"
    for name, profiles in PROFILES.items():
        for method in BAYESIAN:
            gaps, found = [], []
            for seed in SEEDS:
                domains, rates = sharing_domains(profiles, seed=seed)
                solutions = solve(method, family_of(domains), seed)
                long_run = 100 * np.abs([s.error for s in solutions] - rates).mean()
                gaps.append((mad(domains, solutions), long_run))
                found += [] if method == "ee" else [recovery(method, solutions, rates)]
            shares = [f"{share:.0%}" for share in np.mean(found, axis=0)] if found else ["", ""]
            yield name, method, *np.mean(gaps, axis=0), *shares


def linked():
    yield "Method", "MAD", "Label error", "Broken constraints"
    data = load_linked()
    family, domains = data.family, data.domains
    for method in ("majority", "ee", "logic"):
        solutions = solve(method, family)
        joint = method == "logic"
        labels = data.labels(family, solutions) if joint else own_labels(domains, solutions)
        wrong = f"{label_error(domains, labels):.2f}%"
        yield method, mad(domains, solutions), wrong, data.violations(labels)


def lopsided():
    yield "Data", "`majority`", "`ee`"
    for name in ("api_imdb", "crowd_bluebird", "ws_youtube"):
        domains = load(name)
        yield name, *(mad(domains, solve(m, family_of(domains))) for m in ("majority", "ee"))


def speed():
    yield "Method", "Input", "Cold, CPU seconds", "Warm"
    for method, name, family in _workloads():
        times = [time.process_time()]
        solutions = solve(method, family)
        times.append(time.process_time())
        pairs = zip(family.problems, solutions, strict=True)
        solve(method, replace(family, problems=tuple(replace(p, previous=s) for p, s in pairs)))
        times.append(time.process_time())
        yield method, name, *(f"{end - start:.3f}" for start, end in pairwise(times))


def _workloads():
    small = simulate([0.05, 0.1, 0.2, 0.3], 10_000).problem
    many = replace(small, table=replace(small.table, counts=small.table.counts * 10**5))
    yield "ee", "16 patterns, 10⁴ examples", Family((small,))
    yield "ee", "16 patterns, 10⁹ examples", Family((many,))
    wide, varied = simulate([0.2] * 200, 50_000), simulate([0.2] * 6, 20_000, classes=50)
    yield "ee", "200 classifiers, 50,000 patterns", family_of([wide])
    yield "ee", f"50 classes, {len(varied.table):,} patterns", family_of([varied])
    for count in (102, 408):
        domains, _ = sharing_domains(PROFILES["far apart"], count // 3, examples=500)
        yield from ((method, f"{count} domains", family_of(domains)) for method in ("cee", "hcee"))
    for count in (100, 400):
        yield "logic", f"{count} exclusive domains, 2,000 ids", simulated_kinds(count).family


def main(wanted):
    tables = {table.__name__: table for table in (real, shared, linked, lopsided, speed)}
    if not set(wanted) <= set(tables):
        raise SystemExit(__doc__)
    for name in wanted or tables:
        print(f"\n{name}\n")
        for index, row in enumerate(tables[name]()):
            cells = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
            print("|", " | ".join(cells), "|", flush=True)
            if index == 0:
                print("|" + "---|" * len(cells))


if __name__ == "__main__":
    main(sys.argv[1:])

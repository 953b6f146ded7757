"""The paper's methods on the paper's data, beside the published figures.

python -m benchmarks.paper
"""

from itertools import combinations

import numpy as np
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Labelled, load
from streamacc._methods.contract import Family, Options, Refusal, Solution
from streamacc._methods.paper.splits import SplitState
from streamacc._methods.registry import find_method
from streamacc._summaries.cells import labels_of
from tests.support.assessing import solved_alone
from tests.support.simulate import simulate

EVERY = (
    "majority",
    "independent",
    "ar",
    "ar-2",
    "ar-3",
    "ar-optimistic",
    "ar-coupled",
    "mle",
    "map",
)

# MAD of single rates / pairs / all joint rates, from Platanios, Blum and Mitchell (UAI 2014).
# Those for 11 brain classifiers are from Platanios's talk; the paper's are for 8 that it leaves
# unnamed.
PUBLISHED = {
    "NELL": {
        "ar": "0.49 / 0.31 / 0.29",
        "ar-2": "0.52 / 0.35 / 0.31",
        "mle": "2.77 / 2.19 / 1.84",
        "map": "1.54 / 1.30 / 1.08",
    },
    "NELL without CMC": {"independent": "2.82"},
    "NELL, 50 examples": {
        "ar": "0.82 / 0.39 / 0.40",
        "mle": "20.06 / 19.96 / 15.42",
        "map": "13.11 / 15.17 / 11.14",
    },
    "brain": {
        "ar": "15.29; of 8: 4.36 / 4.14 / 2.01",
        "ar-2": "5.14; of 8: 4.40 / 4.06 / 1.90",
        "mle": "of 8: 32.02 / 12.33 / 4.50",
        "map": "of 8: 27.95 / 18.60 / 7.26",
    },
}


def solved(method, domains, **settings):
    """An outcome for each domain, with no screening, as in the paper."""
    found, problems = find_method(method), tuple(domain.problem for domain in domains)
    options = Options(**settings)
    if found.solve_family:
        yield from found.solve_family(Family(problems), options)
        return
    for problem in problems:
        try:
            yield solved_alone(method, problem, options)
        except Refusal as refusal:
            yield refusal


def superset_sums(q):
    """e_A for every set A, written as a bit mask, from the chance of each exact set."""
    width = len(q).bit_length() - 1
    rates = q.reshape((2,) * width)
    for axis in range(width):
        rates = np.flip(np.flip(rates, axis).cumsum(axis), axis)
    return rates.ravel()


def true_rates(domain: Labelled):
    width = len(domain.classifiers)
    wrong = (labels_of(domain.cells) != domain.truth[:, None]) @ (1 << np.arange(width))
    return superset_sums(np.bincount(wrong, minlength=2**width) / len(wrong))


def estimated_rates(solution: Solution):
    """Every e_A. A method that keeps no distribution gets the paper's fill-in above pairs."""
    if isinstance(solution.state, SplitState):
        return superset_sums(solution.state.distribution)
    width = len(solution.error)
    rates = np.ones(2**width)
    for size in range(1, width + 1):
        for chosen in combinations(range(width), size):
            mask = sum(1 << i for i in chosen)
            if size == 2:
                rates[mask] = solution.joint_error[chosen]
            else:
                rates[mask] = np.mean([rates[mask ^ 1 << i] * solution.error[i] for i in chosen])
    return rates


def mads(method, domains, **settings):
    """Of single rates, pairs and all sets, then the domains refused."""
    rows = []
    for solution, domain in zip(solved(method, domains, **settings), domains, strict=True):
        if isinstance(solution, Refusal):
            continue
        gaps = 100 * np.abs(estimated_rates(solution) - true_rates(domain))
        sizes = np.bitwise_count(np.arange(len(gaps)))
        rows.append([gaps[sizes == 1].mean(), gaps[sizes == 2].mean(), gaps[sizes > 0].mean()])
    return *np.mean(rows, axis=0), len(domains) - len(rows)


def sampled(domains, size, seed):
    rng = np.random.default_rng(seed)
    return [d.rows(rng.permutation(len(d.truth))[: size(len(d.truth))]) for d in domains]


def without(domain: Labelled, name):
    kept = [i for i, classifier in enumerate(domain.classifiers) if classifier != name]
    names = tuple(domain.classifiers[i] for i in kept)
    return Labelled(domain.name, names, domain.cells[:, kept], domain.truth)


def simulated_family(shared, examples=2000, domains=12, seed=0):
    """Five classifiers whose rates differ from domain to domain, and whose dependence does not."""
    rates = np.random.default_rng(0).uniform(0.05, 0.35, (domains, 5))
    return [
        simulate(e, examples, seed=seed * domains + d, shared=np.array(shared))
        for d, e in enumerate(rates)
    ]


def coupling_table(families):
    weights = 0, 1, 10, 100
    table = Table("ar-coupled, single rates", *(f"coupling {weight}" for weight in weights))
    for name, domains in families.items():
        table.add_row(name, *(f"{mads('ar-coupled', domains, coupling=w)[0]:.2f}" for w in weights))
    return table


def main():
    nell, brain = [domain.hard() for domain in load("nell")], load("brain")
    table = Table("data", "method", "single", "pairs", "all sets", "refused", "published")

    def report(name, methods, domains, size=None):
        for method in methods:
            samples = [sampled(domains, size, seed) for seed in range(10)] if size else [domains]
            *ours, refused = np.mean([mads(method, sample) for sample in samples], axis=0)
            published = PUBLISHED.get(name, {}).get(method, "")
            table.add_row(name, method, *(f"{mad:.2f}" for mad in ours), f"{refused:g}", published)
        table.add_section()

    report("NELL", EVERY, nell)
    report("NELL without CMC", ["independent"], [without(domain, "CMC") for domain in nell])
    report("NELL, 10%", ["ar", "ar-coupled"], nell, lambda examples: examples // 10)
    report("NELL, 50 examples", ["ar", "mle", "map"], nell, lambda examples: 50)
    report("brain", EVERY, brain)
    report("brain, 10%", ["ar", "ar-coupled"], brain, lambda examples: examples // 10)
    print("Mean absolute gap to the true rates, in points. Samples are means over 10 seeds.")
    families = {
        "simulated, one pair dependent": simulated_family([0.6, 0.6, 0, 0, 0]),
        "simulated, all dependent": simulated_family(0.4),
        "simulated, independent": simulated_family(0.0),
        "NELL": nell,
        "brain": brain,
    }
    Console(width=120).print(table, coupling_table(families))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""`auto` on every real data set, beside the majority vote, Crowd-Kit and Snorkel.

python -m benchmarks.accuracy
"""

import time
from dataclasses import replace
from itertools import product

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.stats import gmean, norm
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Labelled, baselines, load
from benchmarks.shifted import Shifted
from benchmarks.warm_start import timed, windows
from streamacc._methods.contract import Options
from streamacc._methods.posterior import likeliest
from streamacc._summaries.cells import cells_of, labels_of
from tests.support.assessing import assessed, solved_alone, warned
from tests.support.simulate import names, simulate, with_copy

SECOND_CLASSIFIER = {"nell": "CMC", "brain": "Classifier 2"}
COPIES = ("copy 1", "copy 2")


def assessments(domains, method="auto", groups=()):
    return [assessed(d.table, method, classes=d.classes, groups=groups) for d in domains]


def mad(domains, found):
    """The mean over domains, in points. It is NaN if any domain was refused."""
    pairs = zip(domains, found, strict=True)
    return np.mean([d.mad(a.estimate.errors) if a.solution else np.nan for d, a in pairs])


def label_error(domains, found):
    """The share of wrong combined labels, as a mean over domains, in percent."""
    shares = []
    for domain, assessment in zip(domains, found, strict=True):
        labels, _ = likeliest(assessment.solution.posterior)
        shares.append(np.mean(labels[domain.table.rows_of(domain.cells)] != domain.truth))
    return 100 * np.mean(shares)


def with_two_copies(name):
    """Hard labels, and two copies of the second classifier with 0.5% of their outputs flipped."""
    domains = [domain.hard() for domain in load(name)]
    for copy in COPIES:
        domains = [with_copy(d, SECOND_CLASSIFIER[name], copy, flipped=0.005) for d in domains]
    return domains


def names_the_copies(name, assessment):
    warnings = warned(assessment.estimate, "dependent_classifiers")
    return any({SECOND_CLASSIFIER[name], *COPIES} <= set(named) for named in warnings)


def crowd_kit(domain: Labelled):
    """The error rates that Crowd-Kit's posterior labels imply, and the seconds that it took."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    labels = labels_of(domain.cells)
    task, worker = np.nonzero(labels >= 0)
    answers = pd.DataFrame({"task": task, "worker": worker, "label": labels[task, worker]})
    started = time.process_time()
    posterior = DawidSkene(n_iter=100).fit_predict_proba(answers)
    seconds = time.process_time() - started
    posterior = posterior.reindex(range(len(labels)), columns=range(domain.classes), fill_value=0)
    wrong = np.bincount(worker, 1 - posterior.to_numpy()[task, answers.label], labels.shape[1])
    errors = wrong / np.maximum((labels >= 0).sum(axis=0), 1)
    return dict(zip(domain.classifiers, errors, strict=True)), seconds


def crowd_kit_mad(domains):
    return np.mean([domain.mad(crowd_kit(domain)[0]) for domain in domains])


def figures(*values):
    return ["fails" if np.isnan(value) else f"{value:.2f}" for value in values]


def sets_table():
    """Snorkel's figures are those recorded in baselines.csv; the others are measured now."""
    table = Table("set", "auto", "vote", "Crowd-Kit", "Snorkel", "÷ best", "÷ vote", "warnings")
    over_best, over_vote = [], []
    for name, recorded in baselines().items():
        domains = load(name)
        found = assessments(domains)
        ours, vote = mad(domains, found), mad(domains, assessments(domains, "majority"))
        others = vote, crowd_kit_mad(domains), recorded.get("snorkel", np.nan)
        over_best.append(ours / np.nanmin(others))
        over_vote.append(ours / vote)
        codes = sorted({notice.code for one in found for notice in one.estimate.warnings})
        table.add_row(name, *figures(ours, *others, over_best[-1], over_vote[-1]), ", ".join(codes))
    table.caption = (
        f"auto over the best of the three, geometric mean: {gmean(over_best):.2f}. "
        f"auto over the vote, at worst: {np.max(over_vote):.2f}."
    )
    return table


def validation_table():
    """Agreement, beside quoting each model's error on its validation set for every window."""
    table = Table("set", "auto", "the validation error")
    for name in "electricity", "rain_australia", "spam", "api_sentiment":
        shifted = Shifted.load(name)
        ours = mad(shifted.windows, assessments(shifted.windows))
        quoted = shifted.mad(shifted.wrong[: shifted.first_live].mean(axis=0))
        table.add_row(name, *figures(ours, quoted))
    return table


def labels_table():
    table = Table("data", "auto", "vote", "auto's labels wrong, %", "the vote's, %")
    rows = {
        "nell, scores": load("nell"),
        "nell, hard labels": [domain.hard() for domain in load("nell")],
        "brain": load("brain"),
    }
    for name, domains in rows.items():
        both = assessments(domains), assessments(domains, "majority")
        measures = product((mad, label_error), both)
        table.add_row(name, *figures(*(measure(domains, found) for measure, found in measures)))
    return table


def copies_table():
    table = Table("with two undeclared copies", "auto", "vote", "Crowd-Kit", "copies named")
    for name in SECOND_CLASSIFIER:
        domains = with_two_copies(name)
        found, votes = assessments(domains), assessments(domains, "majority")
        mads = figures(mad(domains, found), mad(domains, votes), crowd_kit_mad(domains))
        named = sum(names_the_copies(name, assessment) for assessment in found)
        table.add_row(name, *mads, f"in {named} of {len(domains)} domains")
    return table


def correlated(correlations, seed, examples=20_000):
    """Errors of 5 to 35%, made when a normal noise is low. Each noise has a share common to all."""
    rng, common = np.random.default_rng(seed), np.array(correlations)
    truth, errors = rng.integers(2, size=examples), rng.uniform(0.05, 0.35, len(common))
    noise = np.sqrt(common) * rng.normal(size=(examples, 1))
    noise += np.sqrt(1 - common) * rng.normal(size=noise.shape)
    labels = truth[:, None] ^ (noise < norm.ppf(errors))
    return Labelled("simulated", names(len(common)), cells_of(labels), truth)


def simulated_table():
    table = Table("simulated, 10 seeds", "auto", "vote", "ee")
    rows = {
        "8 independent": ([0] * 8, ()),
        "8, all correlated by 0.3": ([0.3] * 8, ()),
        "8, all correlated by 0.6": ([0.6] * 8, ()),
        "3 of 5 correlated by 0.8": ([0.8] * 3 + [0] * 2, ()),
        "the same, declared as a group": ([0.8] * 3 + [0] * 2, [names(3)]),
    }
    for name, (correlations, groups) in rows.items():
        domains = [correlated(correlations, seed) for seed in range(10)]
        found = (assessments(domains, method, groups) for method in ("auto", "majority", "ee"))
        table.add_row(name, *figures(*(mad(domains, one) for one in found)))
    return table


def solve_times(domain):
    """Milliseconds for a cold and a warm solve from counts, after the window slid by a sixtieth."""
    before, window, *_ = windows(domain)

    def solve(previous):
        return solved_alone("auto", replace(window.problem, previous=previous), Options())

    return timed(solve, None)[1], timed(solve, solved_alone("auto", before.problem, Options()))[1]


def speed_table():
    table = Table("window", "cold, ms", "warm, ms", "Crowd-Kit, ms", "÷ cold", "÷ warm")
    nell = load("nell")
    theirs = 1000 * np.mean([crowd_kit(windows(domain)[1])[1] for domain in nell])
    for name, domains in ("nell, scores", nell), ("nell, hard labels", [d.hard() for d in nell]):
        ours = np.mean([solve_times(domain) for domain in domains], axis=0)
        table.add_row(name, *figures(*ours), *(f"{n:.0f}" for n in (theirs, *theirs / ours)))
    for classifiers, classes in (200, 2), (5, 50), (200, 50):
        sample = simulate(np.linspace(0.05, 0.4, classifiers), 50_000, classes=classes)
        name = f"{classifiers} classifiers, {classes} classes"
        table.add_row(name, *(f"{taken:.0f}" for taken in solve_times(sample)))
    return table


def main():
    print("Mean absolute gap to the true error rates, in points.")
    real = validation_table, sets_table, labels_table, copies_table
    for table in *real, simulated_table, speed_table:
        Console(width=160).print(table())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

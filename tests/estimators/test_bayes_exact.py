"""The samplers against posteriors that are summed over every labelling and every partition."""

import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
from scipy.special import betaln, gammaln

from streamacc._methods.bayes import cee, hcee
from streamacc._methods.bayes.flips import PRIOR_RIGHT, PRIOR_WRONG, Flips
from streamacc._methods.bayes.sampling import Chain, Sharing
from streamacc._methods.contract import Problem
from streamacc._summaries.table import Table
from tests.support.simulate import table_of


def partitions(size):
    """Every partition, as each member's block, numbered in order of first appearance."""
    found = [()]
    for _ in range(size):
        found = [(*p, block) for p in found for block in range(max(p, default=-1) + 2)]
    return found


def canonical(blocks):
    numbers = {}
    return tuple(numbers.setdefault(block, len(numbers)) for block in blocks)


def restaurant(partition, concentration):
    seatings = math.prod(concentration * math.factorial(n - 1) for n in Counter(partition).values())
    return seatings / math.prod(concentration + seated for seated in range(len(partition)))


def ee_prior(tables):
    return {tuple(range(sum(len(table.classifiers) for table in tables))): 1.0}


def cee_prior(tables):
    prior = defaultdict(float)
    for clusters in partitions(len(tables)):
        ties = [(c, name) for c, t in zip(clusters, tables, strict=True) for name in t.classifiers]
        prior[canonical(ties)] += restaurant(clusters, cee.ALPHA)
    return prior


def hcee_prior(tables):
    """The Chinese restaurant franchise, which the sampler itself does not use."""
    prior = defaultdict(float)
    for seatings in product(*(partitions(len(table.classifiers)) for table in tables)):
        seats = canonical((domain, t) for domain, seating in enumerate(seatings) for t in seating)
        chance = math.prod(restaurant(seating, hcee.ALPHA) for seating in seatings)
        for dishes in partitions(max(seats) + 1):
            prior[canonical(dishes[t] for t in seats)] += chance * restaurant(dishes, hcee.GAMMA)
    return prior


def log_evidence(ties, wrong, right):
    members = np.eye(max(ties) + 1)[list(ties)]
    pooled = betaln(PRIOR_WRONG + wrong @ members, PRIOR_RIGHT + right @ members)
    return (pooled - betaln(PRIOR_WRONG, PRIOR_RIGHT)).sum(axis=-1)


def labellings(table, classes):
    """For each way to label the examples one by one: its log prior, and the wrong outputs."""
    outputs = np.repeat(table.labels, table.counts, axis=0)
    for truth in product(range(classes), repeat=len(outputs)):
        wrong = ((outputs >= 0) & (outputs != np.array(truth)[:, None])).sum(axis=0)
        flat_prior = gammaln(1 + np.bincount(truth, minlength=classes)).sum()
        yield flat_prior - wrong.sum() * math.log(classes - 1), wrong


def exact_errors(tables, classes, prior):
    joint = list(product(*(labellings(table, classes) for table in tables)))
    log_prior = np.array([sum(log for log, _ in labelling) for labelling in joint])
    wrong = np.array([np.concatenate([wrong for _, wrong in labelling]) for labelling in joint])
    answered = np.concatenate([table.answered for table in tables])
    weights = sum(
        chance * np.exp(log_prior + log_evidence(ties, wrong, answered - wrong))
        for ties, chance in prior.items()
    )
    return weights @ wrong / weights.sum() / answered


def sampled_errors(tables, classes, sharing):
    problems = [Problem("tiny", table, classes) for table in tables]
    return Chain(problems, sharing, seed=0, steps=1).run(16_000).error


@pytest.mark.parametrize(
    ("patterns", "classes"),
    [
        ({"111": 2, "000": 3, "110": 2, "010": 1, "100": 1}, 2),
        ({"11-": 2, "0-0": 2, "-10": 2, "101": 1, "1--": 1}, 2),
        ({"000": 1, "112": 2, "012": 1, "2-1": 1, "220": 1}, 3),
    ],
)
def test_ee_draws_from_the_exact_posterior(patterns, classes):
    tables = [table_of(patterns)]
    exact = exact_errors(tables, classes, ee_prior(tables))
    assert sampled_errors(tables, classes, Sharing) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("sharing", "prior"), [(cee.DomainClusters, cee_prior), (hcee.RateClusters, hcee_prior)]
)
def test_coupled_samplers_draw_from_the_exact_posterior(sharing, prior, monkeypatch):
    monkeypatch.setattr(hcee, "GAMMA", 1.0)  # so that sharing matters with so few examples
    tables = [table_of({"110": 3, "001": 3, "111": 1}), table_of({"1-0": 2, "01-": 1, "-01": 1})]
    exact = exact_errors(tables, 2, prior(tables))
    assert np.abs(exact - exact_errors(tables, 2, ee_prior(tables))).max() > 0.04
    assert sampled_errors(tables, 2, sharing) == pytest.approx(exact, abs=0.015)


def named(*classifiers):
    table = table_of({"0" * len(classifiers): 1})
    return Table.of(classifiers, table.cells)


@pytest.mark.parametrize(
    ("sharing", "prior", "tables", "alpha"),
    [
        (cee.DomainClusters, cee_prior, [named("a", "b"), named("a"), named("a", "b")], 0.7),
        (hcee.RateClusters, hcee_prior, [named("a", "b", "c"), named("a", "d")], 0.7),
        (hcee.RateClusters, hcee_prior, [named("a", "b", "c"), named("a", "d")], hcee.ALPHA),
    ],
)
def test_clusters_given_the_labels_have_their_exact_law(sharing, prior, tables, alpha, monkeypatch):
    monkeypatch.setattr(cee, "ALPHA", alpha)
    monkeypatch.setattr(hcee, "ALPHA", alpha)
    wrong, right = np.array([1.0, 6, 3, 2, 7]), np.array([19.0, 14, 17, 18, 13])
    exact = {t: p * math.exp(log_evidence(t, wrong, right)) for t, p in prior(tables).items()}

    clusters, rng = sharing(Flips(tables, 2), np.arange(5)), np.random.default_rng(0)
    draws = Counter()
    for _ in range(6000):
        clusters.regroup(wrong, right, rng)
        draws[canonical(clusters.ties)] += 1

    total = sum(exact.values())
    assert set(draws) <= set(exact)
    assert max(abs(draws[ties] / 6000 - chance / total) for ties, chance in exact.items()) < 0.02

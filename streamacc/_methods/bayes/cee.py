"""`cee`: `ee` for a family, whose domains fall into clusters that share their error rates.

Each domain's vector of rates is drawn from G ~ DP(α, Π_j Beta), so domains with few examples
borrow from those that look like them (Platanios, Dubey and Mitchell, ICML 2016). Prevalences
are never shared. The source gives every domain the same classifiers; we match them by name, and
a domain has no say in the rates of those that it lacks.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.bayes.flips import Flips, log_marginal
from streamacc._methods.bayes.sampling import Sharing, choose, sample
from streamacc._methods.contract import Family, Options, Outcome
from streamacc._summaries.cells import Floats, Ints

ALPHA = 1.0


def solve(family: Family, options: Options) -> Sequence[Outcome]:
    return sample(family.problems, DomainClusters, options)


class DomainClusters(Sharing):
    """A Chinese restaurant process over domains. Clusters are numbered from 0, with no gaps."""

    def __init__(self, flips: Flips, clusters: Ints) -> None:
        names = [name for classifiers in flips.classifiers for name in classifiers]
        number = {name: index for index, name in enumerate(dict.fromkeys(names))}
        self._flips = flips
        self._names = len(number)
        self._name_of_rate = np.array([number[name] for name in names])
        # A classifier that has just joined is alone, and so has a later number than the rest.
        self._seat(np.array([clusters[rates].min() for rates in flips.rates_of]))

    def _seat(self, cluster_of_domain: Ints) -> None:
        self._cluster_of_domain = np.unique(cluster_of_domain, return_inverse=True)[1]
        self.clusters = self._cluster_of_domain[self._flips.domain_of_rate]
        pairs = self.clusters * self._names + self._name_of_rate
        self.ties = np.unique(pairs, return_inverse=True)[1]

    def regroup(self, wrong: Floats, right: Floats, rng: np.random.Generator) -> None:
        """Each domain in turn leaves its cluster, and joins one by its size and its fit."""
        cluster_of = self._cluster_of_domain.copy()
        sizes = np.bincount(cluster_of, minlength=len(cluster_of)).astype(np.float64)
        outputs = np.stack([wrong, right])
        totals = np.zeros((2, self._names, len(sizes)))
        for total, output in zip(totals, outputs, strict=True):
            np.add.at(total, (self._name_of_rate, self.clusters), output)
        for domain, rates in enumerate(self._flips.rates_of):
            names, own = self._name_of_rate[rates], outputs[:, rates]
            sizes[cluster_of[domain]] -= 1
            totals[:, names, cluster_of[domain]] -= own

            weights = sizes.copy()
            weights[sizes.argmin()] = ALPHA  # an empty cluster stands for a new one
            open_to = weights.nonzero()[0]
            others = totals[:, names[:, None], open_to]
            fit = log_marginal(*(others + own[:, :, None])) - log_marginal(*others)
            cluster_of[domain] = open_to[choose(np.log(weights[open_to]) + fit.sum(axis=0), rng)]

            sizes[cluster_of[domain]] += 1
            totals[:, names, cluster_of[domain]] += own
        self._seat(cluster_of)

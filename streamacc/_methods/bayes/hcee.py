"""`hcee`: `ee` for a family in which any classifier of any domain may share a rate with another.

G_0 ~ DP(γ, Beta), each domain has G_d ~ DP(α, G_0), and e_dj ~ G_d (Platanios, Dubey and
Mitchell, ICML 2016). So rates gather in clusters across the family, and a domain leans to the
clusters that it already uses. Names play no part. We sample the same model by direct assignment:
G_0's weights are drawn, and the tables of the Chinese restaurant franchise are only counted.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.bayes.flips import Flips, log_marginal
from streamacc._methods.bayes.sampling import Sharing, choose, sample
from streamacc._methods.contract import Family, Options, Outcome
from streamacc._summaries.cells import Floats, Ints

ALPHA = 10.0  # large, since sharing a domain is little reason for two classifiers to be alike
GAMMA = 5.0  # at 1, small domains merge rates that differ, and do worse than they would alone


def solve(family: Family, options: Options) -> Sequence[Outcome]:
    return sample(family.problems, RateClusters, options)


class RateClusters(Sharing):
    """A hierarchical Dirichlet process over rates. Clusters are numbered from 0, with no gaps."""

    def __init__(self, flips: Flips, clusters: Ints) -> None:
        self._flips = flips
        self.clusters = self.ties = clusters
        self._weights = np.bincount(clusters) / (len(clusters) + GAMMA)  # of G_0

    def regroup(self, wrong: Floats, right: Floats, rng: np.random.Generator) -> None:
        """Each rate in turn leaves its cluster, and joins one by its weight and its fit."""
        cluster_of = self.clusters.copy()
        room = len(cluster_of) + 1
        sizes = np.bincount(cluster_of, minlength=room)
        wrongs, rights, weights = np.zeros((3, room))
        np.add.at(wrongs, cluster_of, wrong)
        np.add.at(rights, cluster_of, right)
        new = len(self._weights)  # an empty cluster that holds all the weight of the unused ones
        weights[: new + 1] = rng.dirichlet(np.append(self._tables(rng), GAMMA))
        for rates in self._flips.rates_of:
            in_domain = np.bincount(cluster_of[rates], minlength=room)
            for rate in range(rates.start, rates.stop):
                old = cluster_of[rate]
                sizes[old] -= 1
                in_domain[old] -= 1
                wrongs[old] -= wrong[rate]
                rights[old] -= right[rate]
                if not sizes[old]:
                    weights[new] += weights[old]
                    weights[old] = 0

                open_to = weights.nonzero()[0]
                prior = in_domain[open_to] + ALPHA * weights[open_to]
                w, r = wrongs[open_to], rights[open_to]
                fit = log_marginal(w + wrong[rate], r + right[rate]) - log_marginal(w, r)
                cluster_of[rate] = chosen = open_to[choose(np.log(prior) + fit, rng)]

                sizes[chosen] += 1
                in_domain[chosen] += 1
                wrongs[chosen] += wrong[rate]
                rights[chosen] += right[rate]
                if chosen == new:
                    new = int(sizes.argmin())
                    weights[new] = weights[chosen] * rng.beta(GAMMA, 1)
                    weights[chosen] -= weights[new]
        used, self.clusters = np.unique(cluster_of, return_inverse=True)
        self.ties, self._weights = self.clusters, weights[used]

    def _tables(self, rng: np.random.Generator) -> Ints:
        """How many times each cluster was drawn from G_0, and not copied within a domain."""
        pairs = np.sort(self._flips.domain_of_rate * len(self._weights) + self.clusters)
        earlier = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
        clusters = pairs % len(self._weights)
        pull = ALPHA * self._weights[clusters]
        return np.bincount(clusters[rng.random(len(pairs)) * (pull + earlier) <= pull])

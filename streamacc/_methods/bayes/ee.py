"""`ee`: Bayesian error estimation, one domain at a time.

The prevalence has a flat prior, each label is drawn from it, and classifier j flips the label
with chance e_j ~ Beta, independently of the others (Platanios, Dubey and Mitchell, ICML 2016).
The source draws a label for each example; we draw a count for each pattern, which has the same
law. It reports e_j; we report the expected share of the window's outputs that are wrong, as the
other methods do, so that the prior reaches the result only by way of the labels.
"""

import numpy as np

from streamacc._methods.bayes.flips import Flips
from streamacc._methods.bayes.sampling import sample
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._summaries.cells import Floats, Ints


def solve(problem: Problem, options: Options) -> Solution:
    [outcome] = sample([problem], SeparateRates, options)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


class SeparateRates:
    """The prior under which no two rates are the same."""

    def __init__(self, flips: Flips, clusters: Ints) -> None:
        self.clusters = self.ties = np.arange(len(clusters))

    def regroup(self, wrong: Floats, right: Floats, rng: np.random.Generator) -> None:
        """There is only one grouping."""

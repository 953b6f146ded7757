"""`ee`: Bayesian error estimation, one domain at a time.

The prevalence has a flat prior, each label is drawn from it, and classifier j flips the label
with chance e_j ~ Beta, independently of the others (Platanios, Dubey and Mitchell, ICML 2016).
The source draws a label for each example; we draw a count for each pattern, which has the same
law. It reports e_j; we report the expected share of the window's outputs that are wrong, as the
other methods do, so that the prior reaches the result only by way of the labels.
"""

from streamacc._methods.bayes.sampling import Sharing, sample
from streamacc._methods.contract import Options, Problem, Refusal, Solution


def solve(problem: Problem, options: Options) -> Solution:
    [outcome] = sample([problem], Sharing, options)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome

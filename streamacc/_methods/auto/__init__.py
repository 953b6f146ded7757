"""`auto`: our own estimator, and the default. benchmarks/methods.md has the reasons.

The model is Dawid and Skene's, a confusion matrix for each classifier, with three departures.
Classifiers that share most of their errors hang together from one hidden opinion. Confidence bins
and telling silences are outputs too. And where the sources are still seen to err together, the
likelihood is tempered. The assumption left is that the sources are right more often than not on
the whole, and that they share no errors if the counts show none.
"""

from streamacc._methods.auto.solver import solve

__all__ = ["solve"]

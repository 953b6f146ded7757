"""`logic`: constraints between domains expose errors even where a domain's classifiers agree.

An example's hidden label is an assignment of yes or no to all the domains that constraints tie
together. It ranges over the assignments that break none, each with a prevalence of its own.
Given the assignment, every classifier flips its domain's label independently, at one rate for
both classes. A domain without a record for an example says nothing of it, and a domain that is
tied to no other is fitted alone.

The idea is from Platanios's talk "Co-Training and Estimating Accuracy from Unlabeled Data". Here
the constraints are hard, and the fit is by EM on counts.
"""

from streamacc._methods.logic.solver import solve

__all__ = ["solve"]

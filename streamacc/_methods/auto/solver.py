"""The steps of a solve: read the cells, find the groups, fit, temper, and hand on to the next."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from streamacc._methods.auto.fitting import Fitter, fit_variance
from streamacc._methods.auto.groups import Grouping, sources_of
from streamacc._methods.auto.likelihoods import Likelihoods, corrections, patterns_at_once
from streamacc._methods.auto.model import Edges
from streamacc._methods.auto.residuals import Leftover, dependence_notices, fit_notices
from streamacc._methods.auto.symbols import Alphabet, Correlations, classes_given
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.posterior import binomial_stderr, implied_error, vote_shares
from streamacc._summaries.cells import Floats, Ints, places
from streamacc._summaries.table import thinned

_MOVED = 0.05  # in a correlation, beyond _NOISE standard errors
_NOISE = 4.0

_VOTE_SHARE = 2 / 3  # of the posterior, where a fit would take the rules' topics for classes


@dataclass(frozen=True, eq=False)
class _WarmStart:
    """A fitted model, and the correlations when its line of warm starts began from cold.

    A warm start is taken only while the correlations stay near that anchor. So a steady stream
    keeps to one optimum, and a stream that has changed is never held in the old one.
    """

    classifiers: tuple[str, ...]
    alphabet: Alphabet
    groups: list[Ints]
    model: Edges
    anchor: Floats  # NaN for a pair that has none yet

    def for_classifiers(self, names: tuple[str, ...]) -> "_WarmStart":
        """The same, after some have joined or left. One that joined has no say at first."""
        if names == self.classifiers:
            return self
        old = places(self.classifiers, names)
        stayed = old >= 0
        groups = [np.flatnonzero(np.isin(old, group)) for group in self.groups]
        lasting = [index for index, group in enumerate(groups) if len(group) > 1]
        alphabet, model = self.alphabet, self.model
        outputs = np.where(stayed[:, None, None], model.outputs[old], 1 / alphabet.size)
        opinions = model.opinions[[] if alphabet.pooled else lasting]
        rules, telling = alphabet.rules[old] & stayed, alphabet.telling[old] & stayed
        anchor = np.where(np.outer(stayed, stayed), self.anchor[old][:, old], np.nan)
        alphabet = replace(alphabet, rules=rules, telling=telling)
        model = Edges(model.classes, opinions, outputs)
        return _WarmStart(names, alphabet, [groups[index] for index in lasting], model, anchor)

    def suits(self, alphabet: Alphabet, groups: list[Ints], pairs: Correlations) -> bool:
        """Whether the model is a safe start for this window."""
        allowed = _MOVED + _NOISE / np.sqrt(np.maximum(pairs.overlap, 1))
        return bool(
            np.array_equal(self.alphabet.classes, alphabet.classes)
            and self.alphabet.pooled == alphabet.pooled
            and list(map(tuple, self.groups)) == list(map(tuple, groups))
            and np.isfinite(self.anchor.diagonal()).mean() > 0.5
            and not (np.abs(pairs.correlation - self.anchor) > allowed).any()
        )


def solve(problem: Problem, options: Options) -> Solution:
    table, names = problem.table, problem.table.classifiers
    classes = classes_given(problem.hard)
    if len(classes) < 2:
        raise Refusal("unidentifiable", "every output is of one class, so none checks another")
    sample = thinned(problem.hard, patterns_at_once(table, len(classes)))
    counts = sample.counts.astype(np.float64)
    state = problem.previous and problem.previous.state
    last = state.for_classifiers(names) if isinstance(state, _WarmStart) else None

    was_telling = last.alphabet.telling if last else np.zeros(len(names), np.bool_)
    alphabet = Alphabet.of(sample, classes, was_telling)
    pairs = Correlations.of(alphabet.verdicts(sample.cells), counts)
    grouping = Grouping(problem, pairs, alphabet, last.groups if last else [])
    groups = grouping.groups

    tree = alphabet.tree(sample.cells, groups)
    fitter = Fitter(tree, counts, alphabet)
    start = last if last and last.suits(alphabet, groups, pairs) else None
    model, sweeps, converged = fitter.fit(start.model if start else None)
    anchor = pairs.correlation
    if start:  # only new pairs are anchored as they are now
        anchor = np.where(np.isnan(start.anchor), anchor, start.anchor)

    beliefs, sources = tree.believe(model), sources_of(groups, len(names))
    splits = corrections(sample, tree.groups, beliefs, model.classes)
    by_tree = Likelihoods(sample, beliefs.log_likelihood, model.classes, classes)
    patterns = by_tree.corrected(splits)
    residuals = Leftover.of(tree.symbols, counts, patterns.untempered, sources)
    temperature, higher = residuals.temperatures()
    variance = fit_variance(tree, beliefs, counts, fitter.prior, alphabet.pooled)
    variance += _shift(patterns, temperature, higher, problem.classes) ** 2
    moved = _shift(patterns, 1.0, temperature, problem.classes)
    if sample is not table:
        patterns = Likelihoods.of(table, model, alphabet, groups).corrected(splits)

    posterior = patterns.posterior(temperature, problem.classes)
    if alphabet.thin:
        posterior += _VOTE_SHARE * (vote_shares(table.labels, problem.classes) - posterior)
    answered = table.answered
    heard = answered > 0
    error = implied_error(table, posterior)[heard].clip(0, 1)
    return Solution(
        classifiers=tuple(compress(names, heard)),
        error=error,
        stderr=np.sqrt(variance[heard]).clip(binomial_stderr(error, answered[heard]), 0.5),
        posterior=posterior,
        examples_used=table.examples,
        models_classes=True,
        warnings=(
            *dependence_notices(residuals, grouping, alphabet.pooled),
            *fit_notices(residuals, temperature, moved),
        ),
        warm=start is not None,
        iterations=sweeps,
        converged=converged,
        state=_WarmStart(names, alphabet, groups, model, anchor),
    )


def _shift(patterns: Likelihoods, temperature: float, higher: float, classes: int) -> Floats:
    """How far each error rate moves between two temperatures."""
    if higher == temperature:
        return np.zeros(len(patterns.table.classifiers))
    before, after = (patterns.posterior(value, classes) for value in (temperature, higher))
    return implied_error(patterns.table, after) - implied_error(patterns.table, before)

"""Co-training on two views, plain and with streamacc choosing and weighting the added labels.

    python examples/co_training.py [--seeds N] [--rounds N]

Each example has two views, which are two sets of features, and only a few have labels. Every
round trains on the labels so far, and adds the examples that it is surest of. A sure mistake is
then taught back to both views, so it matters who is believed.
"""

import argparse
from dataclasses import dataclass

import numpy as np

import streamacc

FEATURES = 20  # in each view
LABELLED = 10
UNLABELLED = 2000
HELD_OUT = 5000
ADDED_PER_CLASS = 20  # each round

VIEWS = (slice(0, FEATURES), slice(FEATURES, 2 * FEATURES))
# Two classifiers that disagree cannot tell which is wrong. With one on each half view, four can.
HALVES = [slice(start, start + FEATURES // 2) for start in range(0, 2 * FEATURES, FEATURES // 2)]


@dataclass(frozen=True)
class World:
    """Each feature is its view's signal times the class (±1), plus noise."""

    signals: tuple[float, float]
    common_noise: float = 0.0  # misleads both views at once, which no agreement can reveal

    def draw(self, examples, rng):
        labels = np.arange(examples) % 2
        seen = 2 * labels - 1 + self.common_noise * rng.normal(size=examples)
        means = np.outer(seen, np.repeat(self.signals, FEATURES))
        return means + rng.normal(size=means.shape), labels


WORLDS = {
    "two fair views": World((0.25, 0.25)),
    "one view nearly useless": World((0.35, 0.05)),
    "views misled together": World((0.25, 0.25), common_noise=0.7),
}


def train(features, labels, weights):
    """Naive Bayes with unit variances: a function from features to each one's log odds."""
    no, yes = (np.average(features, axis=0, weights=weights * (labels == c)) for c in (0, 1))
    return lambda x: (x - (yes + no) / 2) * (yes - no)


def surest(log_odds):
    """The rows to add as class 0, then those to add as class 1."""
    order = np.argsort(log_odds, kind="stable")
    return order[:ADDED_PER_CLASS], order[-ADDED_PER_CLASS:]


def teach_plainly(evidence, waiting):
    """Each view adds the examples that it is surest of, and all count in full."""
    first, second = (evidence[waiting, view].sum(axis=1) for view in VIEWS)
    # Going by rank gives both views the same say, as in classic co-training.
    ranks = np.stack([first, second]).argsort(axis=1).argsort(axis=1) - (len(waiting) - 1) / 2
    return ranks[np.abs(ranks).argmax(axis=0), np.arange(len(waiting))], np.ones(len(waiting))


def teach_by_sum(evidence, waiting):
    """A control: the views' log odds are added up, with no estimate of their errors."""
    return evidence[waiting].sum(axis=1), np.ones(len(waiting))


def teach_with_streamacc(evidence, waiting):
    """The combined label chooses the examples, and its confidence weights them."""
    log_odds = np.column_stack([evidence[:, half].sum(axis=1) for half in HALVES])
    # All the unlabelled examples go in: those still waiting are the hard ones, a biased sample.
    combined = streamacc.label(1 / (1 + np.exp(-log_odds)))
    margin = 2 * combined.confidence[waiting] - 1
    # Examples with the same pattern of outputs get the same confidence, so the scores break ties.
    tie_break = 1e-9 * log_odds[waiting].sum(axis=1)
    return np.where(combined.labels[waiting] == 1, margin, -margin) + tie_break, margin


TEACHERS = {"plain": teach_plainly, "summed": teach_by_sum, "streamacc": teach_with_streamacc}


def co_train(features, labels, unlabelled, teacher, rounds):
    """The final model, and the rows and labels that were added.

    A teacher takes every feature's log odds for the unlabelled examples, and the rows that wait
    for a label. For each such row it gives a leaning to class 1, and a weight.
    """
    weights = np.ones(len(labels))
    waiting, added = np.arange(len(unlabelled)), np.empty(0, int)
    for _ in range(rounds):
        leaning, trust = teacher(train(features, labels, weights)(unlabelled), waiting)
        chosen = np.concatenate(surest(leaning))
        features = np.vstack([features, unlabelled[waiting[chosen]]])
        labels = np.append(labels, np.repeat([0, 1], ADDED_PER_CLASS))
        weights = np.append(weights, trust[chosen])
        added, waiting = np.append(added, waiting[chosen]), np.delete(waiting, chosen)
    return train(features, labels, weights), added, labels[LABELLED:]


def experiment(world, seed, rounds):
    """For each teacher, the percentages of wrong held-out predictions and wrong added labels."""
    rng = np.random.default_rng(seed)
    features, labels = world.draw(LABELLED, rng)
    unlabelled, hidden = world.draw(UNLABELLED, rng)
    held_out, truth = world.draw(HELD_OUT, rng)

    def error(model):
        return 100 * np.mean((model(held_out).sum(axis=1) > 0) != truth)

    results = {"no co-training": (error(train(features, labels, np.ones(LABELLED))), 0.0)}
    for name, teacher in TEACHERS.items():
        model, added, given = co_train(features, labels, unlabelled, teacher, rounds)
        results[name] = error(model), 100 * np.mean(given != hidden[added])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    most_rounds = UNLABELLED // (2 * ADDED_PER_CLASS)
    if arguments.seeds < 2 or not 1 <= arguments.rounds <= most_rounds:
        parser.error(f"give at least 2 seeds, and from 1 to {most_rounds} rounds")
    print("| World | Labels added by | Error | Change from plain | Wrong added labels |")
    print("|---|---|---|---|---|")
    for title, world in WORLDS.items():
        runs = [experiment(world, seed, arguments.rounds) for seed in range(arguments.seeds)]
        plain = np.array([run["plain"][0] for run in runs])
        for name in runs[0]:
            error, wrong = np.transpose([run[name] for run in runs])
            change = error - plain
            noise = change.std(ddof=1) / np.sqrt(len(runs))
            print(
                f"| {title} | {name} | {error.mean():.1f}% "
                f"| {change.mean():+z.1f} ± {noise:.1f} | {wrong.mean():.1f}% |"
            )


if __name__ == "__main__":
    main()

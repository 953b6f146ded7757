"""How often the daemon's verdicts on split traffic are false, and how soon they come.

    python -m benchmarks.split_traffic [--runs N]

Traffic is simulated for a span of 20 panes, in which an audit gets 200 labels. Either it is split
between prompts, whose pass rates are compared, or a canary has a tenth of it. The first kind
of equal prompts is looked at after every label, and the others after every tenth.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.audit import CLASSES
from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import AuditSettings
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.verdicts import Verdicts
from streamacc._results import SegmentVersus, Versus
from streamacc._summaries.cells import cells_of
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._units import HOUR

LABELS, PANES, EXAMPLES = 200, 20, 6000
DECIDED = {"higher", "lower", "better", "worse"}


@dataclass(frozen=True)
class Split:
    settings: DomainSettings
    classifiers: tuple[str, ...]
    outputs: np.ndarray  # -1 for none
    truth: np.ndarray
    prompt: np.ndarray  # A is 0

    @property
    def arms(self) -> list[SegmentKey]:
        names = "ABCDE"[: self.prompt.max() + 1] if self.settings.compare else ""
        return [SegmentKey("prompt", name) for name in names]

    @property
    def table(self) -> Table:
        def counted(rows) -> Table:
            cells = cells_of(self.outputs[rows])
            return Table.of(self.classifiers, cells, np.ones(len(cells), np.int64))

        segments = {arm: counted(self.prompt == n) for n, arm in enumerate(self.arms)}
        return replace(counted(slice(None)), segments=segments)


def prompts(
    rates: Sequence[float], seed: int, flattered=0.0, ramp=False, wrong=0.1, examples=EXAMPLES
) -> Split:
    """Three judges are each `wrong` on a share, and all pass a `flattered` share of B's failures.

    On a `ramp` B's share rises from none to all, while every prompt's pass rate falls by 50 points.
    """
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, examples)
    prompt = rng.random(examples) < time if ramp else rng.integers(len(rates), size=examples)
    prompt = prompt.astype(int)
    truth = rng.random(examples) < np.take(rates, prompt) - ramp * (time - 0.5) / 2
    seeming = truth | ((prompt == 1) & (rng.random(examples) < flattered))
    outputs = seeming[:, None] ^ (rng.random((examples, 3)) < wrong)
    settings = DomainSettings(compare={"prompt": "A"})
    return Split(settings, ("j1", "j2", "j3"), outputs.astype(int), truth.astype(int), prompt)


def canary(errors: Sequence[float], seed: int, examples=EXAMPLES) -> Split:
    """The errors are the champion's and the canary's."""
    rng = np.random.default_rng(seed)
    truth, served = rng.random(examples) < 0.3, (rng.random(examples) < 0.1).astype(int)
    said = truth ^ (rng.random(examples) < np.take(errors, served))
    outputs = np.where(served[:, None] == [1, 0], said[:, None], -1)
    settings = DomainSettings(champion="prod")
    return Split(settings, ("canary", "prod"), outputs, truth.astype(int), 0 * served)


def looks(
    split: Split, seed: int, every: int, labels=LABELS, panes=PANES
) -> Iterator[list[Versus | SegmentVersus]]:
    """What the daemon says of each comparison, after `every` so many labels."""
    settings = replace(split.settings, audit=AuditSettings(budget=labels / panes, span=24 * HOUR))
    audit, table, answered = RunningAudit(settings, seed), split.table, 0
    comparison = Comparison.of(settings, table, watched=True)
    cells, tags = cells_of(split.outputs), np.array([arm.tag for arm in split.arms], "u4")
    for hour, pane in enumerate(np.array_split(np.arange(len(cells)), panes)):
        end, sampler = (hour + 1) * HOUR, Sampler(seed * panes + hour, CLASSES)
        segments = {"prompt": tags[split.prompt[pane]]} if len(tags) else {}
        sampler.offer(split.classifiers, cells[pane], list(map(str, pane)), end, segments, {})
        for request in audit.draw(end - HOUR, end, [sampler.sample()], None, table.segments, end):
            audit.answer(request.id, int(split.truth[int(request.id)]), end)
            answered += 1
            if not answered % every:
                verdicts = Verdicts(comparison, table, audit.report(end, comparison).differences)
                of_arms = map(verdicts.of_arm, split.arms[1:])
                yield [*of_arms, *map(verdicts.of_challenger, comparison.challengers)]


EQUAL = {
    "Two prompts at 70%": lambda seed: prompts([0.7, 0.7], seed),
    "The judges pass half of B's failures": lambda seed: prompts([0.7, 0.7], seed, flattered=0.5),
    "Faultless judges, but for a fifth of B's failures": (
        lambda seed: prompts([0.7, 0.7], seed, flattered=0.2, wrong=0)
    ),
    "B is ramped up as both get worse": lambda seed: prompts([0.7, 0.7], seed, ramp=True),
    "Five prompts at 70%": lambda seed: prompts([0.7] * 5, seed),
    "A canary, both wrong on 10%": lambda seed: canary([0.1, 0.1], seed),
}
UNEQUAL = {  # with the right verdict
    "Prompts at 70% and 80%": ("higher", lambda seed: prompts([0.7, 0.8], seed)),
    "Prompts at 70% and 50%": ("lower", lambda seed: prompts([0.7, 0.5], seed)),
    "The same, flattered": ("lower", lambda seed: prompts([0.7, 0.5], seed, flattered=0.5)),
    "A canary wrong on 30%, against 10%": ("worse", lambda seed: canary([0.1, 0.3], seed)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100, help="of each kind of traffic")
    runs = range(parser.parse_args().runs)
    print("| Equal sides | Ever a verdict, % | Ever an interval clear of 0, % |\n|---|---|---|")
    for place, (name, traffic) in enumerate(EQUAL.items()):
        every = 10 if place else 1
        seen = [[v for look in looks(traffic(s), s, every) for v in look] for s in runs]
        decided = np.mean([any(v.verdict in DECIDED for v in run) for run in seen])
        clear = np.mean([any(np.prod(v.interval) > 0 for v in run) for run in seen])
        print(f"| {name} | {100 * decided:.0f} | {100 * clear:.0f} |", flush=True)
    print("\n| Unequal sides | Found by 100 labels, % | By 200, % | Ever the wrong way, % |")
    print("|---|---|---|---|")
    for name, (right, traffic) in UNEQUAL.items():
        said = np.array([[v.verdict for (v,) in looks(traffic(s), s, every=10)] for s in runs])
        wrong = np.isin(said, [*DECIDED - {right}])
        shares = (each.any(axis=1).mean() for each in (said[:, :10] == right, said == right, wrong))
        print(f"| {name} | {' | '.join(f'{100 * share:.0f}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()

"""Two faults of free answers that only their text shows, so they are looked for while counting.

Each answer is held against a rival: the one that most other systems give, or the true one.

A non-answer, such as a parser's mark of failure, is a rival that keeps coming back, and that a
system which otherwise agrees with the rest does not follow. A habit of writing makes answers that
differ from their rivals and yet contain them, or are contained in them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import sqrt

from streamacc._config.spelling import canonical_answer
from streamacc._kinds.kind import Watch
from streamacc._methods.evidence import HABIT, NON_ANSWER
from streamacc._records.batch import Examples
from streamacc._results import Notice
from streamacc._summaries.wide import PROSE_LENGTH

# Looking costs as much as reading. So past these cells, in one call or in all, it takes a sample.
_MOST_CELLS, _THINNEST = 20_000, 10
_MOST_KEPT = 100  # texts that are still counted once there are ten times as many
_FEWEST, _NOTABLE = 20, 0.03  # answers, and a share of a system's
_RECURRING = 10  # if answers are few and each comes so often, the questions offer a choice
_OUTSTANDING = 3  # times as common as the average choice
_READILY = 0.6  # of the rate at which a system follows any rival
_VERDICTS = "yes", "no"  # answers, however seldom a system gives one of them
_HABITUAL = 0.2  # of a system's differing answers; sound real systems reach 0.14

_TERM = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]?\d+)?|[^\W\d_]+", re.IGNORECASE)
_WORD_OR_SIGN = re.compile(r"[^\W\d]+|[^\w\s.,]")
# Where all give it on the same questions, only its words can tell it from a right answer.
_FAILURE = re.compile(r"\b(invalid|error|time(d )?out|failed|no answer|don't know|cannot|can't)\b")


@dataclass
class _System:
    met: int = 0
    apart: int = 0
    rivals: Counter[str] = field(default_factory=Counter)
    followed: Counter[str] = field(default_factory=Counter)
    nested: Counter[str] = field(default_factory=Counter)  # by which of the two is the longer
    extras: Counter[str] = field(default_factory=Counter)  # what only one of them has

    def add(self, answer: str, rival: str, same: bool) -> None:
        self.met += 1
        self.rivals[rival] += 1
        self.followed[rival] += same
        if len(self.rivals) + len(self.extras) > 10 * _MOST_KEPT:
            self.rivals = Counter(dict(self.rivals.most_common(_MOST_KEPT)))
            self.followed = Counter({rival: self.followed[rival] for rival in self.rivals})
            self.extras = Counter(dict(self.extras.most_common(_MOST_KEPT)))
        if same:
            return
        self.apart += 1
        if self._follows(answer) and self._follows(rival):
            return  # two answers in their own right, as "spam" and "not spam" are
        own, theirs = _terms(answer), _terms(rival)
        if own.strip() and theirs.strip() and (theirs in own or own in theirs):
            self.nested["add to" if len(answer) > len(rival) else "leave out a part of"] += 1
            self.extras.update({*_WORD_OR_SIGN.findall(answer)} ^ {*_WORD_OR_SIGN.findall(rival)})

    def _follows(self, rival: str) -> bool:
        """Whether it gives this answer where it is due, about as readily as any other."""
        return self.followed[rival] > _READILY * self.rivals[rival] * (1 - self.apart / self.met)

    def non_answers(self) -> Iterator[str]:
        is_open = len(self.rivals) >= min(_MOST_KEPT, self.met / _RECURRING)
        for rival, count in self.rivals.items():
            if count < max(_FEWEST, _NOTABLE * self.met) or canonical_answer(rival) in _VERDICTS:
                continue
            followed = self.followed[rival]
            usual = (self.met - self.apart - followed) / max(1, self.met - count)
            # Among a few choices, a sound system may well be slow to pick one.
            seldom = (_READILY * usual if is_open else 0.1) * count
            shunned = usual > 0.5 and followed + 2 * sqrt(followed + 1) < seldom
            stands_out = is_open or count > _OUTSTANDING * self.met / len(self.rivals)
            if shunned or (stands_out and _FAILURE.search(rival)):
                yield rival

    def habit(self) -> str | None:
        """It quotes only what keeps coming back, and so no answer."""
        for how, count in self.nested.most_common(1):
            if count - 2 * sqrt(count) > max(_HABITUAL * self.apart, _NOTABLE / 2 * self.met):
                often = sorted(e for e, n in self.extras.items() if n >= max(5, count / 2))[:5]
                return f"{how} the answer that they are compared with" + (
                    f' ("{" ".join(often)}")' if often else ""
                )
        return None


class Habits(Watch):
    def __init__(self) -> None:
        self._by_others: dict[str, _System] = defaultdict(_System)
        self._by_truth: dict[str, _System] = defaultdict(_System)
        self._cells = 0

    def add(self, examples: Examples, texts: Mapping[int, str]) -> None:
        self._cells += examples.cells.size
        step = max(min(self._cells // _MOST_CELLS, _THINNEST), examples.cells.size // _MOST_CELLS)
        rows = slice(None, None, 1 + step)
        truths = [] if examples.truth is None else examples.truth[rows].tolist()
        for row, cells in enumerate(examples.cells[rows].tolist()):
            votes = Counter(cell for cell in cells if cell in texts)
            leaders = votes.most_common(3)
            for name, cell in zip(examples.classifiers, cells, strict=True):
                if cell not in texts:
                    continue
                others = [(count - (each == cell), each) for each, count in leaders]
                (first, rival), (second, _), *_ = sorted([*others, (0, cell)], reverse=True)
                if first > second:
                    self._by_others[name].add(texts[cell], texts[rival], cell == rival)
                if truths and (truth := truths[row]) in texts:
                    self._by_truth[name].add(texts[cell], texts[truth], cell == truth)

    def warnings(self) -> Iterator[Notice]:
        if marks := {mark for system in self._by_others.values() for mark in system.non_answers()}:
            named = ", ".join(f'"{mark[:PROSE_LENGTH]}"' for mark in sorted(marks)[:5])
            message = (
                f"Several systems often give {named}, which looks like no answer, and would count "
                "as right where they meet. List it under `abstain`, or give true labels. If it is "
                "one of a fixed set of choices, use `kind: classes`."
            )
            yield Notice(NON_ANSWER, message)
        systems = *self._by_others.items(), *self._by_truth.items()
        for name, habit in {name: found for name, s in systems if (found := s.habit())}.items():
            message = (
                f"Many of its answers only {habit}, and would count as wrong, so it has no "
                "figures. Send only the final answer, in the same form for all."
            )
            yield Notice(HABIT, message, (name,))


def _terms(answer: str) -> str:
    """Its words and numbers, each between spaces."""
    return f" {' '.join(map(canonical_answer, _TERM.findall(answer)))} "

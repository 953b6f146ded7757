"""Which domains the constraints tie together, and the labellings of them that break none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streamacc._methods.contract import Constraint, Refusal
from streamacc._summaries.cells import Bools

MOST_ASSIGNMENTS = 4096


@dataclass(frozen=True, eq=False)
class Tied:
    """Domains that constrain one another, and no other. Both matrices are domains × domains."""

    domains: tuple[str, ...]
    implies: Bools
    excludes: Bools  # a domain that excludes itself can never be positive

    def assignments(self) -> Bools:
        """Every consistent labelling: assignments × domains.

        The relations are closed, so each labelling of the first few domains extends to them all,
        and the count only grows: we can refuse as soon as it passes the limit.
        """
        found = np.zeros((1, 0), np.bool_)
        for new in range(len(self.domains)):
            may_be_no = ~found[:, self.implies[:new, new]].any(axis=1)
            may_be_yes = (
                found[:, self.implies[new, :new]].all(axis=1)
                & ~found[:, self.excludes[new, :new]].any(axis=1)
                & ~self.excludes[new, new]
            )
            labels = np.repeat([False, True], [may_be_no.sum(), may_be_yes.sum()])
            found = np.column_stack([np.vstack([found[may_be_no], found[may_be_yes]]), labels])
            if len(found) > MOST_ASSIGNMENTS:
                raise Refusal(
                    "unsupported",
                    f"the constraints on {self} allow more than {MOST_ASSIGNMENTS:,} combinations "
                    "of labels; add excludes where they hold, or tie fewer domains together",
                )
        return found

    def __str__(self) -> str:
        return f"{self.domains[0]} and the {len(self.domains) - 1} tied to it"


def tied_domains(domains: Sequence[str], constraints: Sequence[Constraint]) -> Iterator[Tied]:
    """Split the domains into sets that can be labelled apart.

    Constraints still act through a domain that is not given: if a bird is an animal and no
    animal is a city, then no bird is a city, whether or not anyone classifies animals.
    """
    given = sorted(domains)
    names = dict.fromkeys([*given, *(name for rule in constraints for name in rule.domains)])
    number = {name: index for index, name in enumerate(names)}

    def numbered(relation: str) -> list[list[int]]:
        return [[number[d] for d in c.domains] for c in constraints if c.relation == relation]

    reach = _closure(numbered("implies"), len(number))[: len(given)]
    rivals = [(a, b) for rule in numbered("excludes") for a in rule for b in rule if a != b]
    excludes = reach @ _relation(rivals, len(number)) @ reach.T
    implies = reach[:, : len(given)]
    sets, set_of = connected_components(implies + excludes, directed=False)
    for index in range(sets):
        members = np.flatnonzero(set_of == index)
        yield Tied(
            tuple(given[member] for member in members),
            implies[members][:, members].toarray(),
            excludes[members][:, members].toarray(),
        )


def _relation(pairs: Sequence[Sequence[int]], size: int) -> sparse.csr_array:
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns)), (size, size))


def _closure(pairs: Sequence[Sequence[int]], size: int) -> sparse.csr_array:
    """What each domain implies in any number of steps, itself included."""
    reach = _relation([*pairs, *((index, index) for index in range(size))], size)
    while (further := reach @ reach).nnz > reach.nnz:
        reach = further
    return reach

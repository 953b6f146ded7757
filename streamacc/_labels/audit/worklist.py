"""An audit's requests as work for people: what is open, and who is looking at which."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple, Protocol, TypeAlias

from streamacc._config.domain import DomainSettings
from streamacc._errors import InputError
from streamacc._kinds import KINDS
from streamacc._kinds.classes.kind import RatingReader
from streamacc._records.batch import TRUTH
from streamacc._units import MINUTE

Key: TypeAlias = tuple[str, str]  # a domain and an id
ReplyStatus: TypeAlias = Literal["open", "skipped", "labelled"]

_LEASE = 10 * MINUTE
# People who run a process each cannot see each other's leases, so each draws from this many.
_CHOICE = 40


class Reply(NamedTuple):
    status: ReplyStatus
    label: str = ""


OPEN = Reply("open")


class Change(NamedTuple):
    """What one person's answer did, so that an undo takes back that and no more."""

    key: Key
    before: Reply
    after: Reply


@dataclass(frozen=True)
class Task:
    """It holds no classifier's output, so that none can sway the answer."""

    probability: float
    context: Mapping[str, str]
    settings: DomainSettings
    reply: Reply = OPEN

    def changed_by(self, reply: Reply) -> bool:
        """Two people may have had it at once, and one's skip must not undo the other's label."""
        return reply != self.reply and not (reply.status == "skipped" and self.reply.label)

    def checked(self, reply: Reply) -> Reply:
        """The reply, with its label as the domain spells it."""
        if reply.status != "labelled":
            return Reply(reply.status)
        classes, text = self.settings.class_names, reply.label.strip()
        reader = KINDS[self.settings.kind].reader(self.settings, TRUTH)
        if not text:
            raise InputError("the label is empty")
        if (number := reader.label(text)) is None or number < 0:
            raise InputError(f"the label {reply.label!r} is not {reader.expected}")
        if isinstance(reader, RatingReader):
            return Reply("labelled", reader.ratings.kept(text, number))
        return Reply("labelled", classes[number] if classes else text)


class Requests(Protocol):
    """Where requests and their answers are kept: Kafka's topics, or a sheet."""

    def tasks(self) -> Mapping[Key, Task]:
        """As they stand now, the most wanted first."""

    def editing(self) -> AbstractContextManager[Mapping[Key, Task]]:
        """The tasks with everyone's latest answers, by which to decide what to record."""

    def record(self, replies: Mapping[Key, Reply]) -> None:
        """Only while editing. Returns once a crash could not lose them."""


class Worklist:
    def __init__(self, requests: Requests, domains: Sequence[str] = ()) -> None:
        self._requests = requests
        self._domains = domains
        self._leases: dict[str, tuple[Key, float]] = {}  # by person, with when each ends

    def tasks(self) -> dict[Key, Task]:
        found = self._requests.tasks().items()
        return {key: task for key, task in found if not self._domains or key[0] in self._domains}

    def progress(self) -> Counter[ReplyStatus]:
        return Counter(task.reply.status for task in self.tasks().values())

    def lease(self, person: str, now: float, wanted: Key | None = None) -> tuple[Key, Task] | None:
        """An open task that nobody else is looking at; the `wanted` one if it still is open."""
        self._leases = {
            p: held for p, held in self._leases.items() if held[1] > now and p != person
        }
        tasks, taken = self.tasks(), {key for key, _ in self._leases.values()}
        free = (key for key, task in tasks.items() if task.reply == OPEN and key not in taken)
        if wanted in tasks and tasks[wanted].reply == OPEN and wanted not in taken:
            choice = [wanted]
        elif not (choice := list(islice(free, _CHOICE))):
            return None
        key = random.choice(choice)
        self._leases[person] = key, now + _LEASE
        return key, tasks[key]

    def reply(self, key: Key, reply: Reply) -> Change | None:
        """None if the request is gone."""
        with self._requests.editing() as tasks:
            if (task := tasks.get(key)) is None:
                return None
            if not task.changed_by(reply := task.checked(reply)):
                return Change(key, task.reply, task.reply)
            self._requests.record({key: reply})
            return Change(key, task.reply, reply)

    def undo(self, change: Change) -> Reply | None:
        """The reply that stands afterwards, which may be another's. None if the request is gone."""
        with self._requests.editing() as tasks:
            if (task := tasks.get(change.key)) is None:
                return None
            if task.reply != change.after or task.reply == change.before:
                return task.reply
            self._requests.record({change.key: task.checked(change.before)})
            return change.before

    def reopen_skipped(self) -> None:
        with self._requests.editing():
            skipped = (key for key, task in self.tasks().items() if task.reply.status == "skipped")
            self._requests.record(dict.fromkeys(skipped, OPEN))

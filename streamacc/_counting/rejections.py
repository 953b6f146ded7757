"""Sets a bad record aside: counts it, keeps it for the dead-letter topic, and logs it rarely."""

import logging
from collections import Counter

from streamacc._counting.commit import CELLS_PER_RECORD, Commit
from streamacc._records.record import Origin
from streamacc._records.rejection import Rejection
from streamacc._results import SCHEMA
from streamacc._wire.published import MOST_DEAD_BYTES, DeadLetter

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_LONGEST_MESSAGE = 1000


class Rejections:
    def __init__(self, keep_letters: bool) -> None:
        self._keep_letters = keep_letters
        self._logged: dict[str, float] = {}
        self._unlogged: Counter[str] = Counter()

    def set_aside(self, origin: Origin, rejection: Rejection, commit: Commit, now: float) -> None:
        reason, value = rejection.reason, origin.value
        commit.rejected[reason] += 1
        if self._keep_letters:
            kept = value and value[:MOST_DEAD_BYTES]
            place = origin.topic, origin.partition, origin.offset
            message = rejection.detail[:_LONGEST_MESSAGE]
            commit.dead_letters.append(
                DeadLetter(SCHEMA, *place, reason, message, kept, truncated=kept != value)
            )
            commit.room -= CELLS_PER_RECORD + len(kept or b"")
        if now - self._logged.get(reason, -_QUIET_SECONDS) < _QUIET_SECONDS:
            self._unlogged[reason] += 1
            return
        self._logged[reason] = now
        more = self._unlogged.pop(reason, 0)
        log.warning(
            "rejected %s[%d] at %d as %s: %s%s",
            *(origin.topic, origin.partition, origin.offset),
            *(reason, rejection.message[:_LONGEST_MESSAGE]),
            f" (and {more:,} like it since the last such line)" if more else "",
        )

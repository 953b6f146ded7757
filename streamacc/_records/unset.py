"""Outputs in Protobuf fields that are written alike whether they are 0 or not set."""

import logging
from typing import Any

from streamacc._config.mapping import InputSettings

log = logging.getLogger(__name__)


class UnsetOutputs:
    """Finds such fields for one topic. `doubt` names them if its config does not say which."""

    def __init__(self, topic: str, settings: InputSettings) -> None:
        self._topic, self._meaning, self._names = topic, settings.unset, settings.output_names
        self._undecided: set[str] = set()

    def absent(self, message: Any, holder: str) -> list[str]:
        """Those fields of a message type, held in the field `holder`, in which 0 is no output."""
        named = [field for field in message.fields if field.name in self._names]
        found = [
            field
            for field in named or (message.fields if holder in self._names else ())
            if not (field.has_presence or field.is_repeated)
            and field.type not in (field.TYPE_STRING, field.TYPE_BYTES)
        ]
        if self._meaning is None and (new := {f.full_name for f in found} - self._undecided):
            self._undecided |= new
            log.warning("%s", self.doubt)
        return [field.name for field in found if self._meaning == "absent"]

    @property
    def doubt(self) -> str | None:
        if not self._undecided:
            return None
        return (
            f"inputs.{self._topic}.unset: Protobuf cannot tell 0 from no output in "
            f"{', '.join(sorted(self._undecided))}; write `zero` if a model always gives an "
            "output, or `absent` if none is ever 0, or else declare the field `optional`"
        )

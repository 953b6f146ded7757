"""Plays the story to both stages in this process."""

import time

from streamacc._config.config import Config
from streamacc._demo.story import DOMAIN, Story
from streamacc._pipeline.counting.rejections import Incoming
from streamacc._pipeline.local import LocalPipeline


class LocalStage:
    """It keeps the story's own time, so a busy machine sees the same story, only later."""

    def __init__(self, config: Config, story: Story) -> None:
        self.source = LocalPipeline(config, time.perf_counter)
        self._story = story
        self._step = config.domain(DOMAIN).window.pane_seconds
        self._start = (time.time() // self._step - 0.5) * self._step  # in the middle of a pane

    def step(self) -> None:
        batch = self._story.next_batch()
        now = self._start + self._story.steps * self._step
        self.source.read([Incoming("demo", 0, self._story.steps, now * 1000, batch)], now, now + 1)
        for request in self.source.refresh(now).requests:
            if answer := self._story.answer(request.id):
                self.source.read_answer(Incoming("answers", 0, 0, now * 1000, answer), now)

    def close(self) -> None:
        """Nothing is held."""

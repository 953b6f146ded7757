"""`streamacc watch`: the estimates topic as a live table, or as one table after another."""

import argparse
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamacc._cli.serving import stop_on_signals
from streamacc._config.config import Config
from streamacc._estimating.board import DomainView
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import partitions_of
from streamacc._kafka.following import Follower
from streamacc._views.conditions import condition_of
from streamacc._views.terminal import render, stdout_console

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.5
_PAGING = "degraded", "segment_degraded", "breached"


def main(args: argparse.Namespace, config: Config) -> int:
    kafka, console = config.kafka, stdout_console()
    with clients.connected(kafka):
        stop = stop_on_signals()
        if not (partitions := partitions_of(kafka, kafka.output_topic)):
            log.info("waiting for the topic %s, which `streamacc run` creates", kafka.output_topic)
        while not partitions:
            time.sleep(2 * _TURN_SECONDS)
            if stop.is_set():
                return 0
            partitions = partitions_of(kafka, kafka.output_topic)
        with closing(Follower(config, partitions)) as follower:
            if not console.is_terminal or console.is_dumb_terminal:
                _follow(follower, stop, lambda views: console.print(_screen(views), ""))
                return 0
            with Live(console=console, auto_refresh=False) as live:
                _follow(
                    follower,
                    stop,
                    lambda views: live.update(_screen(views, most=console.height), refresh=True),
                )
    return 0


def _follow(
    follower: Follower, stop: threading.Event, show: Callable[[Mapping[str, DomainView]], None]
) -> None:
    show(follower.views())
    while not stop.is_set():
        time.sleep(_TURN_SECONDS)
        if follower.catch_up():
            show(follower.views())


def _screen(views: Mapping[str, DomainView], most: int | None = None) -> RenderableType:
    """A terminal shows only the top, so domains that are degraded or in breach come first."""
    if not views:
        return Text("No estimates yet.")
    newest = max(view.leading.time.timestamp() for view in views.values())
    moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(newest))
    heading = Text(f"{len(views):,} domain{'s' * (len(views) != 1)}, as of {moment}\n", "dim")
    shown = sorted(views, key=lambda domain: condition_of(views[domain]) not in _PAGING)[:most]
    return Group(heading, render({domain: views[domain] for domain in shown}))

"""`streamacc demo`: the daemon on a simulated stream, with the truth beside its estimates."""

import argparse
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamacc._cli.serving import checked_port, served, stop_on_signals
from streamacc._cli.tables import render, stdout_console
from streamacc._config.config import Config
from streamacc._demo import (
    ACTS,
    DOMAIN,
    STEPS_PER_WINDOW,
    WINDOWS,
    KafkaPlayer,
    LocalPlayer,
    Story,
    staged,
)
from streamacc._errors import ConfigError
from streamacc._web.routes import Source

_DEFAULT_SECONDS = 42.0
_SHORTEST_KAFKA_WINDOW = 3.0  # commits and polls take real time
_ENDLESS_WINDOW = 120.0  # long enough for the alert rules to fire in each act


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--duration",
        type=float,
        metavar="SECONDS",
        help=f"how long to take (default: {_DEFAULT_SECONDS:g}; on Kafka, until stopped)",
    )
    parser.add_argument("--port", type=int, metavar="N", help="of the status page and /metrics")
    parser.add_argument("--bootstrap", metavar="HOST:PORT", help="go through this Kafka broker")


def main(args: argparse.Namespace, config: Config) -> int:
    window, steps = _pace(args.duration, on_kafka=args.bootstrap is not None)
    config = staged(_with_flags(config, args), window)
    story, stop = Story(f"m{time.time():.0f}", config.estimation.seed), stop_on_signals()
    player = KafkaPlayer(config, story, stop) if args.bootstrap else LocalPlayer(config, story)
    console = stdout_console()
    with (
        closing(player),
        served(config.http, player.daemon, required=args.port is not None),
        Live(console=console, transient=True, auto_refresh=False) as live,
    ):
        for _ in _ticks(window / STEPS_PER_WINDOW, steps, stop):
            player.step()
            if story.act_is_over or story.steps >= steps:
                live.update(Text())
                console.print(_scene(story, player.daemon), Text())
            else:
                live.update(_scene(story, player.daemon), refresh=True)
    return 0


def _pace(duration: float | None, on_kafka: bool) -> tuple[float, float]:
    """The seconds of a window, and the number of steps."""
    if duration is not None and not 0 <= duration < math.inf:
        raise ConfigError(f"--duration: {duration:g} is not a number of seconds, such as 30")
    if not on_kafka:
        seconds = _DEFAULT_SECONDS if duration is None else max(duration, 0.07)
        return seconds / WINDOWS, WINDOWS * STEPS_PER_WINDOW
    if duration is None:
        return _ENDLESS_WINDOW, math.inf
    window = max(duration / WINDOWS, _SHORTEST_KAFKA_WINDOW)
    return window, round(duration / window * STEPS_PER_WINDOW)


def _with_flags(config: Config, args: argparse.Namespace) -> Config:
    if args.port is not None:
        config = replace(config, http=replace(config.http, port=checked_port(args.port)))
    if args.bootstrap is not None:
        servers = tuple(args.bootstrap.split(","))
        config = replace(config, kafka=replace(config.kafka, bootstrap_servers=servers))
    return config


def _ticks(seconds: float, steps: float, stop: threading.Event) -> Iterator[None]:
    started, taken = time.monotonic(), 0
    while taken < steps and not stop.is_set():
        if (early := started + (taken + 1) * seconds - time.monotonic()) > 0:
            time.sleep(min(early, 0.1))
        else:
            taken += 1
            yield


def _scene(story: Story, source: Source) -> RenderableType:
    caption = Text(f"{ACTS.index(story.act) + 1}/{len(ACTS)}  {story.act.caption}\n", "bold cyan")
    if (view := source.views().get(DOMAIN)) is None:
        return caption
    return Group(caption, render({DOMAIN: replace(view, truth=story.true_errors)}))

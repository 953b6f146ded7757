"""What the commands that run for a while share: the HTTP server, and stopping on a signal."""

import argparse
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from streamacc._config.sections import HttpSettings
from streamacc._errors import ConfigError
from streamacc._web.routes import Inspectable, Routes
from streamacc._web.server import serving

log = logging.getLogger(__name__)

_REMEDY = "set http.port to a free port, and http.host to an address of this machine"


def port_number(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text} is not a port, from 0 to 65535")
    return int(text)


@contextmanager
def served(settings: HttpSettings, source: Inspectable, required: bool) -> Iterator[None]:
    """Where the terminal is the main output, a port in use need not stop the command."""
    routes = Routes(source, settings.detailed_metrics)
    with ExitStack() as stack:
        try:
            port = stack.enter_context(serving(routes, settings.host, settings.port, _REMEDY))
            log.info("the status page is at http://%s:%d/", settings.host, port)
        except ConfigError as error:
            if required:
                raise
            log.warning("going on without the status page: %s", error)
        yield


def stop_on_signals() -> threading.Event:
    """The event must be polled, not waited for, on the main thread, where the handler runs."""
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    return stop

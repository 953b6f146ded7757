"""Turns SIGTERM and Ctrl-C into a request to finish."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """The event must be polled, not waited for, on the main thread, where the handler runs."""
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    return stop

import inspect
import os

import pytest
from hypothesis import settings

from benchmarks.datasets import NO_DATA, data_folder
from streamacc._cli.logs import gathered_warnings
from tests.support.broker import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and our matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# `release` and `source` install packages, and so need a package index.
SERVER_FIXTURES = {"broker", "browser", "firefox", "registry", "release", "source"}
SERVER_TIME_LIMIT = 600  # seconds; the other tests have the limit in pyproject.toml
SLOWEST_FOLDERS = {"faults", "upgrade"}  # they go first, so that no worker ends long after the rest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in SLOWEST_FOLDERS)
    for item in items:
        if SERVER_FIXTURES & fixtures_of(item) or starts_brokers(item.module):
            item.add_marker(pytest.mark.servers)
        if item.get_closest_marker("servers") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(SERVER_TIME_LIMIT))


def fixtures_of(item):
    """pytest lists a test's plain parameters among its fixtures too."""
    names = set(item.fixturenames)
    for mark in item.iter_markers("parametrize"):
        given, indirect = mark.args[0], mark.kwargs.get("indirect") or ()
        if indirect is not True:
            listed = given.replace(",", " ").split() if isinstance(given, str) else given
            names -= set(listed) - set(indirect)
    return names


def starts_brokers(module):
    classes = (item for item in vars(module).values() if inspect.isclass(item))
    return any(issubclass(each, Broker) for each in classes)


@pytest.fixture(autouse=True)
def no_hidden_fault(request):
    """A domain's fault is logged and goes no further, so a test could pass over it.

    A test that means to cause one takes `caplog`.
    """
    with gathered_warnings() as logged:
        yield
    faults = [record.getMessage() for record in logged if record.exc_info]
    assert "caplog" in request.fixturenames or not faults, faults[0]


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    return data_folder() or pytest.skip(NO_DATA)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka that tests share: each uses topics and a group of its own."""
    # Or, after a test has frozen it, it could fence itself for the heartbeats that it missed.
    patient = {"broker.session.timeout.ms": 3_600_000}
    with Broker(tmp_path_factory.mktemp("kafka"), properties=patient) as running:
        yield running

import os

import pytest
from hypothesis import settings

from benchmarks.datasets import NO_DATA, data_folder
from tests.support.broker import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and our matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    return data_folder() or pytest.skip(NO_DATA)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka that tests share: each uses topics and a group of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running

import os

import pytest
from hypothesis import settings

from benchmarks.datasets import NO_DATA, data_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and our matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    return data_folder() or pytest.skip(NO_DATA)

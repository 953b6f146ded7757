import pytest

from tests.support.registry import Apicurio, StandIn


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def stand_in():
    with StandIn() as running:
        yield running

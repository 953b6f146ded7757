"""A test is marked `servers` for the fixtures that it uses, and not for its parameters' names."""

import pytest


@pytest.fixture
def source():
    """Has the name of a server's fixture."""


def is_marked(request):
    return request.node.get_closest_marker("servers") is not None


def test_a_fixture_marks_its_test(source, request):
    assert is_marked(request)


@pytest.mark.parametrize(("source", "browser"), [(1, 2)], indirect=["source"])
def test_a_fixture_that_is_given_a_parameter_marks_its_test(source, browser, request):
    assert is_marked(request)


@pytest.mark.parametrize("registry", [1])
@pytest.mark.parametrize(("source", "browser"), [(1, 2)])
def test_parameters_do_not(source, browser, registry, request):
    assert not is_marked(request)

"""Whatever the stream holds, audits and drift give finite figures and no exception."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.audit import audit_file, audit_stream, posterior_of
from benchmarks.drift import Stream
from tests.support.simulate import simulate


@st.composite
def populations(draw, classes):
    width = draw(st.integers(1, 5))
    each = st.lists(st.sampled_from([0, 0.01, 0.3, 1]), min_size=width, max_size=width)
    return simulate(
        draw(each),
        300,
        classes=classes,
        prevalence=draw(st.sampled_from([0, 0.01, 0.5, 1])) if classes == 2 else None,
        coverage=np.array([1, *(1 - np.array(draw(each)[1:]))]),
        shared=draw(st.sampled_from([0, 1])),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 4])
@settings(max_examples=40)
@given(st.data())
def test_any_change_of_population_gives_a_valid_record(classes, choices):
    stream = Stream(600, 0, classes, panes=2)
    stream.run(
        simulate([0.1, 0.2, 0.1], 2000, classes=classes), choices.draw(st.sampled_from([0, 2]))
    )
    for _ in range(2):
        for record in stream.run(choices.draw(populations(classes)), 2):
            for drift in (c.drift for c in record.classifiers.values() if c.drift):
                assert 0 <= drift.baseline <= 1
                assert drift.degraded == bool(drift.measures)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 4])
@settings(max_examples=40)
@given(st.data(), st.sampled_from([1, 3, 50, 299]))
def test_every_audited_figure_lies_in_its_interval(classes, choices, labels):
    population = choices.draw(populations(classes))
    posterior = posterior_of(population)
    file = audit_file(population, posterior, labels, 0)
    stream = audit_stream(population, posterior, labels, 0, panes=3)
    for found in [*file.classifiers.values(), *stream.classifiers.values()]:
        for value, interval in (
            (found.error, found.interval),
            (found.precision, found.precision_interval),
            (found.recall, found.recall_interval),
        ):
            assert value is None or 0 <= interval[0] <= value <= interval[1] <= 1

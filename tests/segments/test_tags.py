"""The manual's recipe for outputs that are several tags."""

import numpy as np
import pytest
import yaml

from streamacc._summaries.cells import labels_of
from tests.support.manual import blocks
from tests.support.simulate import simulate
from tests.support.stream import Stream

MODELS = "bert", "forest", "rules"
ERRORS = {"sports": [0.02, 0.1, 0.2], "health": [0.2, 0.05, 0.1]}


def test_each_tag_is_estimated_as_a_domain():
    samples = {
        tag: simulate(errors, 1500, seed=seed, prevalence=0.3)
        for seed, (tag, errors) in enumerate(ERRORS.items())
    }
    given = np.stack([labels_of(sample.cells) for sample in samples.values()], axis=2)
    tags = np.array(list(samples))
    records = [
        {"article": f"a-{n}", "model": model, "tags": tags[said == 1].tolist()}
        for n, example in enumerate(given)
        for model, said in zip(MODELS, example, strict=True)
    ]
    (recipe,) = (block.code for block in blocks("yaml") if "value.tags" in block.code)
    stream = Stream(**yaml.safe_load(recipe), defaults={"classifiers": list(MODELS)})
    found = stream.send(*records).refresh()
    assert stream.rejected == {}
    assert found.keys() == samples.keys()
    for tag, sample in samples.items():
        assert found[tag].window.examples == 1500
        truth = list(sample.true_errors().values())
        assert list(found[tag].errors.values()) == pytest.approx(truth, abs=0.025)

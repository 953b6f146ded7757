"""The audit, through both stages."""

from collections import defaultdict

import numpy as np
import pytest

from tests.support.stream import Stream

AUDITED = {"audit": {"budget": 3000}, "classifiers": list("abcd")}


@pytest.mark.parametrize("delay", ["by a join's timeout", "on their way to Kafka"])
def test_the_audit_is_fair_though_the_hard_examples_are_delayed(delay):
    stream, random = Stream(defaults=AUDITED), np.random.default_rng(0)
    truth, wrong, arrivals = {}, [], defaultdict(list)
    for step in range(120):
        for name in (f"{step}-{row}" for row in range(40)):
            truth[name], hard = int(random.random() < 0.4), random.random() < 0.3
            slips = (random.random(4) < (0.35 if hard else 0.03)).tolist()
            outputs = {c: truth[name] ^ slip for c, slip in zip("abcd", slips, strict=True)}
            wrong.append(slips[0])
            example = {"domain": "spam", "id": name, "timestamp": stream.now}
            if "join" in delay:
                answering = "abc" if hard else "abcd"
                arrivals[step] += [
                    example | {"classifier": c, "output": outputs[c]} for c in answering
                ]
            else:
                arrivals[step + 9 * hard].append(example | {"outputs": outputs})
        found = stream.send(*arrivals.pop(step, [])).refresh(after=10)
        for request in stream.published.requests:
            stream.answer(domain="spam", id=request.id, label=truth[request.id])
    assert found["spam"].classifiers["a"].audited.error == pytest.approx(np.mean(wrong), abs=0.025)

"""Any settings, through any run of what befalls a domain: its record stays sound, and is shown."""

import json
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from jsonschema import Draft202012Validator

from streamacc._views.page.report import render_report
from streamacc._views.page.status import render_status
from streamacc._views.scrape import domain_metrics
from tests.support.commands import write_columns
from tests.support.manual import schema
from tests.support.stream import PANE, Stages

SCHEMA = Draft202012Validator(schema("estimate"))
QUEUE = {"by": "a", "reported": "random", "within": "1m"}
AUDITS = [{}, {"audit": {"budget": 3000, "span": "15m"}}, {"audit": {"random_labels": True}}]
SEGMENTS = [{}, {"segments": ["land"]}]
RANDOM = [{"truth": {"reported": "random", "within": within}} for within in ("2m", "10m")]
# For each sort of output, lists of settings. A domain takes one from each list.
CHOICES = {
    "scores": [
        AUDITS,
        [*SEGMENTS, {"compare": {"land": "l0"}}],
        [{}, {"champion": "a"}],
        [{}, {"objectives": {"recall": {"min": 0.9}, "error": {"max": 0.1}}}],
        [{}, *({"metric": name} for name in ("recall", "f1", "roc_auc", "average_precision"))],
        [
            {},
            *RANDOM,
            {"truth": {"reported": "positives", "within": "4m"}},
            {"truth": {"reported": "positives", "within": "4m", "flagged": QUEUE}},
            {"truth": {"reported": "never", "flagged": QUEUE}},
        ],
    ],
    "ratings": [
        [{"classes": [0, 1, 2], "ordered": True}],
        AUDITS,
        [*SEGMENTS, {"compare": {"land": "l0"}}],
        [{}, {"champion": "a"}],
        [{}, {"metric": "macro_f1"}, {"metric": "mae"}, {"objectives": {"kappa": {"min": 0.8}}}],
        [{}, *RANDOM],
    ],
    "answers": [[{"kind": "answers"}], AUDITS, SEGMENTS, [{}, {"champion": "a"}]],
    "values": [[{"kind": "values"}], AUDITS, SEGMENTS, [{}, {"objectives": {"rmse": {"max": 1}}}]],
}
ENSEMBLES = "a", "a b", "a b c d", "a b c d", "a@2 b c", "x y z"
SEEDS = *range(20), 30, 62, 954  # the last three reach rare, empty counts


class Life:
    """A domain whose traffic, classifiers and labels change without warning."""

    def __init__(self, seed, folder):
        self.rng = np.random.default_rng(seed)
        self.sort = self.pick(["scores", "scores", "scores", "ratings", "answers", "values"])
        self.keys = {k: v for each in CHOICES[self.sort] for k, v in self.pick(each).items()}
        if self.rng.random() < 0.4:
            self.keys["reference"] = str(self.reference(folder / "reference.csv"))
        self.stages, self.truths, self.sent = Stages(**self.keys), {}, Counter()

    def pick(self, among):
        return among[self.rng.integers(len(among))]

    def reference(self, path):
        names = self.pick(ENSEMBLES).split()
        truth, said = self.drawn(names, 300, noise=0.2, prevalence=0.3)
        return write_columns(path, truth=truth, **dict(zip(names, said, strict=True)))

    def spell(self):
        """Some minutes in which things stay as they are. It yields after each refresh."""
        names, size = self.pick(ENSEMBLES).split(), self.pick([0, 0, 1, 5, 150, 150, 150])
        noise, mute = self.pick([0, 0.2, 0.2, 0.5]), self.pick([0, 0, 0.3, 0.95])
        prevalence, labelled = self.pick([0, 0.3, 0.3, 1]), self.pick([0, 0.3, 1])
        if self.rng.random() < 0.3:
            self.stages.restart()
        for _ in range(self.pick([1, 4])):
            if size:
                self.label(self.send(names, size, noise, mute, prevalence), labelled)
            self.stages.step(self.pick([PANE, PANE, PANE, 7 * PANE]))
            yield self.stages.refresh.shown.get("fraud")

    def drawn(self, names, size, noise, prevalence):
        most = {"scores": 1, "ratings": 2}.get(self.sort, 50)
        truth = self.rng.binomial(most, prevalence, size)
        said = (truth + self.rng.normal(0, 2 * noise, (len(names), size))).clip(0, most)
        return truth, said if self.sort in ("scores", "values") else said.round()

    def send(self, names, size, noise, mute, prevalence):
        truth, said = self.drawn(names, size, noise, prevalence)
        said = np.where(self.rng.random(said.shape) < mute, None, said)
        ids = [str(len(self.truths) + row) for row in range(size)]
        self.truths.update(zip(ids, truth.tolist(), strict=True))
        lands = [f"l{land}" for land in self.rng.integers(self.pick([1, 3]), size=size)]
        outputs = dict(zip(names, said.tolist(), strict=True))
        self.stages.send({"ids": ids, "outputs": outputs, "segments": {"land": lands}})
        self.sent[self.stages.now] += int(np.not_equal(said, None).any(axis=0).sum())
        return ids

    def label(self, ids, share):
        labels = [(id_, self.truths[id_]) for id_ in ids if self.rng.random() < share]
        if "truth" in self.keys:
            self.stages.label(labels)
        if not self.keys.get("audit", {}).get("random_labels"):
            labels = [(request.id, self.truths[request.id]) for request in self.stages.requests]
            self.stages.requests = []
        for id_, label in labels:
            self.stages.answer(id=id_, label=label)

    @property
    def in_window(self):
        return sum(n for time, n in self.sent.items() if time >= self.stages.now - 10 * PANE)


def intervals(value):
    if isinstance(value, dict):
        for key, held in value.items():
            if key.endswith("interval"):
                yield from held.values() if isinstance(held, dict) else [held]
            else:
                yield from intervals(held)
    elif isinstance(value, list):
        for held in value:
            yield from intervals(held)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_domain_has_a_sound_record_whatever_befalls_it(seed, tmp_path):
    life = Life(seed, tmp_path)
    for _ in range(8):
        for view in life.spell():
            assert (view.leading.window.examples if view else 0) == life.in_window
            for estimate in view.records if view else ():
                assert estimate.status != "failed"
                record = json.loads(estimate.to_json())
                assert all(low <= high for low, high in intervals(record))
        if view:
            SCHEMA.validate(json.loads(view.leading.to_json()))
            views, now = {"fraud": view}, datetime.fromtimestamp(life.stages.now, UTC)
            assert b" nan\n" not in b"".join(domain_metrics(views, detailed=True))
            assert "fraud" in render_status(views, {}, None, {}, now)
            assert "fraud" in render_report(views)

"""A live stream of four classifiers, with someone who answers its audit requests."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from tests.support.production import Model

DOMAIN = 'Bob\'s "spam" \\ mail'  # every program on the way must keep it as text
HEALTHY = {"bert": 0.04, "gbdt": 0.06, "judge": 0.08, "rules": 0.12}
SETTINGS = {
    "window": {"duration": "8s", "pane": "1s"},
    "estimation": {"methods": ["auto", "ar"]},
    "defaults": {"audit": {"budget": 36_000}, "drift": {"baseline": "1h"}},
}

_BATCH = 400


class Traffic:
    """Sends from a thread. Set `errors` to change how good the classifiers are."""

    def __init__(self, deployment):
        self.errors = HEALTHY
        self._deployment = deployment
        self._random = np.random.default_rng(0)
        self._truth = {}
        self._ids = map(str, count())
        self._stop = threading.Event()

    def __enter__(self):
        self._deployment.send([self.batch()])
        self._sending = ThreadPoolExecutor(1).submit(self._send)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._sending.result()

    def batch(self):
        truth = self._random.random(_BATCH) < 0.3
        ids = [next(self._ids) for _ in truth]
        self._truth |= zip(ids, truth.astype(int).tolist(), strict=True)
        ids[:40] = [None] * 40  # so that there is always a warning, audit_without_ids
        slips = {name: self._random.random(_BATCH) < error for name, error in self.errors.items()}
        outputs = {name: (truth ^ slipped).tolist() for name, slipped in slips.items()}
        return {"domain": DOMAIN, "ids": ids, "outputs": outputs}

    def answer_requests(self):
        """Answer every request so far, and return the answers."""
        topics = self._deployment.config["kafka"]
        asked = [request for _, request in self._deployment.read(topics["audit_requests_topic"])]
        answers = [{"domain": DOMAIN, "id": r["id"], "label": self._truth[r["id"]]} for r in asked]
        self._deployment.send(answers, topics["audit_answers_topic"])
        return answers

    def _send(self):
        while not self._stop.wait(0.25):
            self._send_batch()

    def _send_batch(self):
        self._deployment.send([self.batch()])


class WithLoneModel(Traffic):
    """Beside that stream, one model whose labels come a batch late. Set `model` to break it."""

    def __init__(self, deployment, folder):
        super().__init__(deployment)
        self.model, self._labels = Model.scoring(), []
        rows = zip(*self.model.drawn(5000, self._random), strict=True)
        (reference := folder / "reference.csv").write_text(
            "prod,truth\n" + "".join(f"{score},{truth}\n" for score, truth in rows)
        )
        self._topic = f"{deployment.name}-truth"
        deployment.config["kafka"]["truth_topics"] = [self._topic]
        deployment.config["domains"] = {
            "fraud": {
                "reference": str(reference),
                "truth": {"reported": "random", "within": "3s"},
                "objectives": {"recall": {"min": 0.6}},
                "segments": ["land"],
                "methods": ["calibrated"],
                "audit": {"budget": 0},
            }
        }

    def _send_batch(self):
        super()._send_batch()
        scores, truth = self.model.drawn(80, self._random)
        ids = [next(self._ids) for _ in truth]
        record = {"domain": "fraud", "ids": ids, "outputs": {"prod": scores.tolist()}}
        self._deployment.send([record | {"segments": {"land": ["DE", "FR"] * 40}}])
        self._deployment.send(self._labels, self._topic)
        labelled = zip(ids, truth.tolist(), strict=True)
        self._labels = [{"domain": "fraud", "id": id_, "label": label} for id_, label in labelled]

"""Live domains with short windows, in each of which one classifier goes bad and stays so.

Whoever lost the baseline would learn a new one from the bad traffic, and name nobody.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from tests.deploy.traffic import DOMAIN
from tests.support import kinds
from tests.support.daemon import eventually, merged

WATCHED = {
    "window": {"duration": "4s", "pane": "1s"},
    "join": {"timeout": "1s"},
    "drift": {"baseline": "1h"},
}
FROM_THE_FIRST = {DOMAIN: WATCHED | {"audit": {"budget": 3600}}}
SINCE_1_1 = {
    "live-segment": WATCHED | {"segments": ["land"]},
    "live-answers": WATCHED | {"segments": ["land"], "kind": "answers"},
    "live-values": WATCHED | {"segments": ["land"], "kind": "values"},
}
ERRORS = {"a": 0.04, "b": 0.06, "c": 0.08, "d": 0.12}
BAD_ERROR, BAD_NOISE = 0.4, 4.0  # of `a`
BATCH, SMALL = 400, 20  # examples, and those of them in the small segment


class Watched:
    """Adds its domains to the site's config, and once entered sends to them from a thread."""

    def __init__(self, site, release):
        self._site = site
        self._domains = FROM_THE_FIRST | (SINCE_1_1 if release.version >= (1, 1) else {})
        site.config = merged(site.config, {"domains": self._domains})
        self._bad = False
        self._stop = threading.Event()

    def __enter__(self):
        self._site.producer()  # before two threads can each make one
        self._sending = ThreadPoolExecutor(1).submit(self._send)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._sending.result()

    def go_bad(self):
        eventually(self._drift)
        self._bad = True

    def check(self):
        """Wait until `a` is named in each domain, against the error that it was made to have."""

        def named():
            for domain, drift in self._drift().items():
                assert drift["degraded"], domain
                healthy, within = (kinds.NOISES["a"], 0.2) if "values" in domain else (0.04, 0.04)
                assert drift["baseline"] == pytest.approx(healthy, abs=within), domain
            return True

        eventually(named)

    def _drift(self):
        leading = self._site.leading()
        found = {domain: leading[domain] for domain in self._domains}
        if "live-segment" in found:
            segments = {s["value"]: s for s in found["live-segment"]["segments"]}
            found["live-segment"] = segments["small"]
        return {domain: each["classifiers"]["a"]["drift"] for domain, each in found.items()}

    def _send(self):
        for number in count():
            self._site.send(self._batch(domain, number) for domain in self._domains)
            if self._stop.wait(0.25):
                return

    def _batch(self, domain, number):
        ids = [f"{number}-{n}" for n in range(BATCH)]
        ids[-40:] = [None] * 40  # so that there is always a warning, audit_without_ids
        lands = ["small"] * SMALL + ["large"] * (BATCH - SMALL)
        outputs = kinds.outputs(self._columns(domain, number))
        return {"domain": domain, "ids": ids, "outputs": outputs, "segments": {"land": lands}}

    def _columns(self, domain, seed):
        if domain == "live-values":
            return kinds.values(BATCH, kinds.NOISES | ({"a": BAD_NOISE} if self._bad else {}), seed)
        if domain == "live-answers":
            return kinds.answers(BATCH, ERRORS | ({"a": BAD_ERROR} if self._bad else {}), seed)
        errors = {name: np.full(BATCH, error) for name, error in ERRORS.items()}
        if self._bad:
            errors["a"][: SMALL if domain == "live-segment" else BATCH] = BAD_ERROR
        random = np.random.default_rng(seed)
        truth = random.random(BATCH) < 0.3
        return {name: (truth ^ (random.random(BATCH) < e)).tolist() for name, e in errors.items()}

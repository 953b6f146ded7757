"""Two models that are wrong together, with both kinds of late labels, for a real daemon."""

import json

import numpy as np

from tests.support.daemon import PATIENCE, Deployment, eventually, is_whole

ROUNDS = 6
_BATCH = 500


class Trial(Deployment):
    """`parcels` has labels for a random 70%, on a mapped topic; `fraud` has native reports.

    `cards` has reviews of all that `a` flags, and reports of 70% of the positives that it misses.

    Each round sends some examples. Positive labels come a round before them, and the rest after.
    """

    def __init__(self, broker, folder, examples, sample):
        super().__init__(broker, folder, window={"duration": "20m", "pane": "1s"})
        self.outcomes, self.reports = f"{self.name}-outcomes", f"{self.name}-reports"
        self.config["kafka"]["truth_topics"] = [self.outcomes, self.reports]
        del self.config["estimation"]["methods"]
        mapping = {"domain": "'parcels'", "rows": "value", "id": "row[0]", "label": "row[1]"}
        self.config["inputs"] = {self.outcomes: mapping}
        self.config["domains"] = {
            domain: {"truth": {"reported": reported, "within": "3s", "sample": sample}}
            for domain, reported in (("parcels", "random"), ("fraud", "positives"))
        }
        queue = {"flagged": {"by": "a", "reported": "random", "within": "3s"}, "share": 0.7}
        self.config["domains"]["cards"] = {
            "truth": self.config["domains"]["fraud"]["truth"] | queue
        }
        rng = np.random.default_rng(0)
        self.truth = (rng.random(examples) < 0.15).astype(int)
        fooled = rng.random(examples) < np.where(self.truth, 0.5, 0.05)
        slips = rng.random((examples, 2)) < [0.02, 0.06]
        self.outputs = self.truth[:, None] ^ (fooled[:, None] | slips)
        self.followed_up = rng.random(examples) < 0.7
        self.looked_into = (self.outputs[:, 0] == 1) | (self.followed_up & (self.truth == 1))
        self._rounds = np.array_split(np.arange(examples), ROUNDS)

    @property
    def errors(self):
        return dict(zip("ab", (self.outputs != self.truth[:, None]).mean(axis=0), strict=True))

    def examples(self, rows):
        for ids in np.array_split(rows, len(rows) // _BATCH + 1):
            outputs = dict(zip("ab", self.outputs[ids].T.tolist(), strict=True))
            for domain in self.config["domains"]:
                yield {"domain": domain, "ids": ids.tolist(), "outputs": outputs}

    def play(self, number):
        rows = self._rounds[number]
        if number == 0:
            self._send_labels(rows, 1)
        self.send(self.examples(rows))
        self._send_labels(rows, 0)
        if number + 1 < ROUNDS:
            self._send_labels(self._rounds[number + 1], 1)

    def outcome(self, patience=PATIENCE):
        """The leading record of each domain, once every example has counted and waited."""

        def check():
            found = {d: e for (d, method), e in self.estimates().items() if method == "calibrated"}
            for domain in self.config["domains"]:
                record = found[domain]
                assert is_whole(record)
                assert record["window"]["examples"] == len(self.truth)
                assert record["audit"]["labels"]
                assert "waiting" not in record["audit"]
            return found

        return eventually(check, patience)

    def _send_labels(self, rows, label):
        rows = rows[self.truth[rows] == label]
        pairs = [[id_, label] for id_ in rows[self.followed_up[rows]].tolist()]
        batches = (pairs[start : start + _BATCH] for start in range(0, len(pairs), _BATCH))
        self.send((json.dumps(batch).encode() for batch in batches), self.outcomes)
        if label:
            reports = ({"domain": "fraud", "id": id_, "label": 1} for id_ in rows.tolist())
            self.send(reports, self.reports)
        known = rows[self.looked_into[rows]].tolist() if "cards" in self.config["domains"] else []
        self.send(({"domain": "cards", "id": id_, "label": label} for id_ in known), self.reports)

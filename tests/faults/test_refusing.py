"""A topic that refuses writes is named, stops only what needs it, and loses nothing."""

from tests.faults.refusing import named, refuse_writes, refusing
from tests.faults.trial import Trial
from tests.support.daemon import Deployment, eventually

SETTINGS = {
    "kafka": {"partitions": 1},
    "window": {"duration": "10m", "pane": "1s"},
    "defaults": {"audit": {"budget": 10**6}},
}


class Site(Deployment):
    def __init__(self, broker, folder):
        super().__init__(broker, folder, **SETTINGS)
        self.requests, self.answers, self.dead, self.labels, self.state = (
            f"{self.name}-{name}" for name in ("requests", "answers", "dead", "labels", "state")
        )
        self.config["kafka"] |= {"dead_letter_topic": self.dead, "labels_topic": self.labels}
        self.ids, self.rejected = [], []

    def send_round(self):
        ids = [str(len(self.ids) + number) for number in range(10)]
        outputs = dict.fromkeys("abc", [1, 0] * 5)
        _, bad = self.send([{"domain": "spam", "ids": ids, "outputs": outputs}, b"not JSON"])
        self.ids += ids
        self.rejected.append(bad.offset)

    def field(self, topic, name):
        return sorted(value[name] for _, value in self.read(topic))

    def audit(self):
        return self.settled({"spam": len(self.ids)})["spam"]["audit"]


def test_what_a_topic_refuses_waits_through_a_kill_and_arrives_once(broker, tmp_path):
    with Site(broker, tmp_path) as site:
        instance, topics = site.start().ready(), (site.requests, site.dead, site.labels)
        with refusing(site, *topics):
            site.send_round()
            eventually(lambda: all(named([instance], topic) for topic in topics))
            site.send_round()
            eventually(lambda: site.audit()["pending"] == 20)
            assert instance.get("/-/healthy")[0] == 200
            instance.kill()
            instance = site.start()
            eventually(lambda: all(named([instance], topic) for topic in topics))
            assert [site.read(topic) for topic in topics] == [[], [], []]
        site.send_round()
        eventually(lambda: site.field(site.requests, "id") == sorted(site.ids))
        eventually(lambda: site.field(site.labels, "id") == sorted(site.ids))
        eventually(lambda: site.field(site.dead, "offset") == site.rejected)
        instance.ready()


def test_estimates_and_state_do_not_wait_for_each_other(broker, tmp_path):
    with Site(broker, tmp_path) as site:
        instance = site.start().ready()
        with refusing(site, site.output):
            site.send_round()
            eventually(lambda: named([instance], site.output))
            eventually(lambda: site.field(site.requests, "id") == sorted(site.ids))
        instance.ready()
        with refusing(site, site.state):
            site.send_round()
            site.send([{"domain": "spam", "id": "0", "label": 1}], site.answers)
            eventually(lambda: named([instance], site.state))
            eventually(lambda: (site.audit()["labels"], site.audit()["pending"]) == (1, 19))
            assert len(site.read(site.requests)) == 10, "a request goes with its state"
        eventually(lambda: site.field(site.requests, "id") == sorted(site.ids))
        instance.ready()


def test_counts_stay_exact_through_the_long_run_s_fault(broker, tmp_path):
    with Trial(broker, tmp_path, rate=200, kafka={"dead_letter_topic": tmp_path.name}) as trial:
        trial.begin()
        refuse_writes(trial)
        trial.verdict()

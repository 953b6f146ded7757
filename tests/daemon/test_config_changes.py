"""`check` tells what a new config will cost, and the daemon then loses no more than that."""

from tests.deploy.traffic import DOMAIN, HEALTHY, Traffic
from tests.support.daemon import Deployment, eventually
from tests.support.stream import batch

MAPPING = {"domain": "value.question", "outputs": "value.said"}


def test_an_added_entry_spares_every_window_and_baseline_and_check_foresees_the_rest(
    broker, tmp_path
):
    watched = {"window": {"duration": "4s", "pane": "1s"}, "drift": {"baseline": "1h"}}
    settings = {"estimation": {"methods": ["auto"]}, "domains": {DOMAIN: watched}}
    with Deployment(broker, tmp_path, **settings) as site:
        config, (first, added) = site.config, (f"{site.name}-{n}" for n in ("first", "added"))
        config["kafka"]["input_topics"].append(first)
        config["inputs"] = {first: MAPPING}

        def drift():
            return site.estimates()[DOMAIN, "auto"]["classifiers"]["bert"]["drift"]

        old = site.start().ready()
        site.send([batch(500)])
        with Traffic(site) as traffic:
            eventually(drift)
            traffic.errors = HEALTHY | {"bert": 0.3}
            eventually(lambda: drift()["degraded"])

            config["kafka"]["input_topics"].append(added)
            config["inputs"][added] = MAPPING
            assert "changes     ok: no domain would start again" in site.streamacc("check").stdout
            assert old.stop() == 0
            new = site.start().ready()
            site.send([{"question": "spam", "said": {"c00": 1, "c01": 1, "c02": 0}}], added)
            site.settled({"spam": 501}, "auto")
            eventually(lambda: new.metric("streamacc_degraded", classifier="bert"))
            assert "starts again" not in new.log

            config["domains"] = {DOMAIN: watched | {"threshold": 0.7}}
            checked = site.streamacc("check")
        assert checked.returncode == 0
        assert "1 of the stored domains would start again" in checked.stdout
        assert f"  {DOMAIN}: drift baseline, window\n" in checked.stdout

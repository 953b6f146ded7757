"""Twenty minutes in which domains and classifiers keep coming and going."""

import time

from benchmarks.speed import traffic
from benchmarks.speed.measure import deployment, report, resident_megabytes

_MINUTES = 20
_DOMAINS = 100  # alive at once; each second brings a new one and ends an old one


def run(broker, folder) -> None:
    defaults = {
        "join": {"timeout": "5s", "remember": "10s"},
        "audit": {"budget": 600, "span": "1m"},
    }
    defaults["drift"] = {"baseline": "1m"}
    with deployment(broker, folder, window={"duration": "30s"}, defaults=defaults) as deployed:
        instance, begun, megabytes = deployed.start().ready(), time.monotonic(), []
        for second in range(60 * _MINUTES):
            time.sleep(max(0, begun + second - time.monotonic()))
            traffic.produce(deployed, _records(second))
            if second % 15 == 0:
                instance.get("/metrics")
            if second % 60 == 59:
                megabytes.append(resident_megabytes(instance))
        # By the fifth minute the first domains and all that was kept of them have expired.
        detail = "by minute: " + " ".join(f"{m:.0f}" for m in megabytes)
        report("MB resident, last minute ÷ fifth", megabytes[-1] / megabytes[4], "≤", 1.05, detail)


def _records(second: int):
    names = ("a", "b", "c", f"model-{second // 20}")
    for domain in ("steady", *(f"domain-{n}" for n in range(second, second + _DOMAINS))):
        yield traffic.batch(domain, 20, names, ids=[f"{second}-{row}" for row in range(20)])
    for piece in traffic.pieces(50):
        yield piece | {"domain": f"joined-{second // 30}", "id": f"{second}-{piece['id']}"}

"""Half an hour of every kind of work, while domains and classifiers keep coming and going."""

import time

import numpy as np

from benchmarks.speed import traffic
from benchmarks.speed.measure import deployment, report, resident_megabytes

_MINUTES, _SETTLED = 30, 20
_TRUTH = "soak-truth"
_EACH_SECOND = 200  # examples of each special domain
_DOMAINS = 30  # alive at once; each second brings a new one and ends an old one


def run(broker, folder) -> None:
    defaults = {
        "join": {"timeout": "5s", "remember": "10s"},
        "audit": {"budget": 600, "span": "1m"},
    }
    defaults["drift"] = {"baseline": "1m"}
    domains = {
        "late": {"truth": {"reported": "random", "within": "30s", "sample": 2000}, "champion": "a"},
        "cut": {"segments": ["country", "user"]},
        "answers": {"kind": "answers"},
        "values": {"kind": "values"},
    }
    sections = {"window": {"duration": "30s"}, "defaults": defaults, "domains": domains}
    with deployment(broker, folder, kafka={"truth_topics": [_TRUTH]}, **sections) as deployed:
        instance, begun, megabytes = deployed.start().ready(), time.monotonic(), []
        for second in range(60 * _MINUTES):
            time.sleep(max(0, begun + second - time.monotonic()))
            traffic.produce(deployed, _records(second))
            traffic.produce(deployed, _late_labels(second - 10), topic=_TRUTH)
            if second % 15 == 0:
                instance.get("/metrics")
            if second % 60 == 59:
                megabytes.append(resident_megabytes(instance))
        assert instance.metric("streamacc_records_rejected_total") == 0, instance.log[-2000:]
        # Memory grows until the status page holds as many silent domains as it ever will.
        detail = "by minute: " + " ".join(f"{m:.0f}" for m in megabytes)
        growth = megabytes[-1] / megabytes[_SETTLED - 1]
        report(f"MB resident, minute {_MINUTES} ÷ minute {_SETTLED}", growth, "≤", 1.05, detail)


def _ids(second: int) -> list[str]:
    return [f"{second}-{row}" for row in range(_EACH_SECOND)]


def _late_labels(second: int):
    return (
        {"domain": "late", "id": name, "label": row % 2} for row, name in enumerate(_ids(second))
    )


def _records(second: int):
    names = ("a", "b", "c", f"model-{second // 20}")
    for domain in ("steady", *(f"domain-{n}" for n in range(second, second + _DOMAINS))):
        yield traffic.batch(domain, 20, names, ids=[f"{second}-{row}" for row in range(20)])
    ids, truth = _ids(second), np.arange(_EACH_SECOND)[:, None]
    yield traffic.batch(
        "late", 0, outputs=lambda _: truth % 2 ^ (traffic.scores(len(ids)) > 0.95), ids=ids
    )
    segments = {"country": [f"c{row % 3}" for row in range(len(ids))], "user": ids}
    yield traffic.batch("cut", len(ids), ids=ids, segments=segments)
    yield traffic.batch(
        "answers",
        0,
        outputs=lambda _: 1000 * second + 2 * truth + traffic.labels(len(ids)),
        ids=ids,
    )
    yield traffic.batch("values", 0, outputs=lambda _: truth + traffic.scores(len(ids)), ids=ids)
    for piece in traffic.pieces(50):
        yield piece | {"domain": f"joined-{second // 30}", "id": f"{second}-{piece['id']}"}

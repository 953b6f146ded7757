"""`python -m benchmarks.scrape`: what 10,000 domains cost to scrape, to list and to remember."""

import random
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamacc._estimating.board import DomainView
from streamacc._estimating.history import History, Point
from streamacc._results import Drift
from tests.web.views import NOW, Daemon, estimate, figures

_DOMAINS = 10_000
_SAMPLE = 500  # domains that prometheus-client is timed on
_STORM = 100


def main() -> None:
    daemon = Daemon([_domain(number) for number in range(_DOMAINS)])
    with daemon.served() as url:
        before = _peak_megabytes()
        scrape, size = _cpu_seconds(lambda: _get(f"{url}/metrics"))
        print(f"a scrape, with gzip     {scrape:6.2f} s of CPU, {size / 1e6:.1f} MB")
        with ThreadPoolExecutor(_STORM) as pool:
            storm = [pool.submit(_get, f"{url}/metrics", "identity") for _ in range(_STORM)]
            probes = []
            while not all(each.done() for each in storm):
                asked = time.monotonic()
                assert _get(f"{url}/-/healthy")
                probes.append(time.monotonic() - asked)
        served, growth = sum(each.result() > 0 for each in storm), _peak_megabytes() - before
        print(f"{_STORM} scrapes at once     {served} served, {growth:.0f} MB more at the peak")
        print(f"the slowest probe then  {max(probes, default=0):6.2f} s")
        print(f"the list of domains     {_cpu_seconds(lambda: _get(url))[0]:6.2f} s of CPU")
    print(f"prometheus-client       {_reference(daemon):6.2f} s of CPU for those series, no gzip")
    _history()


def _domain(number: int) -> DomainView:
    errors = [random.Random(4 * number + n).random() / 4 for n in range(4)]
    classifiers = {
        f"model-{n}": figures(error, positive_rate=error + 0.1, drift=Drift(error, False))
        for n, error in enumerate(errors)
    }
    return DomainView((estimate(f"domain-{number}", classifiers),))


def _get(url: str, encoding: str = "gzip") -> int:
    """The size of the answer, which is not kept; 0 if it was refused."""
    try:
        with urlopen(Request(url, headers={"Accept-Encoding": encoding}), timeout=300) as answer:
            return sum(map(len, iter(lambda: answer.read(2**16), b"")))
    except HTTPError:
        return 0


def _reference(daemon: Daemon) -> float:
    """Scaled up from a sample, and without the time to make the samples."""
    with Daemon(daemon.shown[:_SAMPLE]).served() as url, urlopen(f"{url}/metrics") as answer:
        families = list(text_string_to_metric_families(answer.read().decode()))
    registry = CollectorRegistry()
    registry.collect = lambda: families
    return _cpu_seconds(lambda: generate_latest(registry))[0] * _DOMAINS / _SAMPLE


def _history() -> None:
    records, history, times = _domain(0).estimates, History(), range(0, 25 * 3600, 10)
    started = time.process_time()
    for seconds in times:
        point = Point.of(records)
        history = history.extended(Point(NOW + timedelta(seconds=seconds), point.errors, {}))
    each = (time.process_time() - started) / len(times)
    size = history.times.nbytes + history.figures.nbytes
    print(f"history, at a refresh   {each * _DOMAINS:6.2f} s of CPU, {size:,} bytes a domain")


def _cpu_seconds(work):
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


if __name__ == "__main__":
    main()

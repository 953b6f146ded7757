"""How long each HTTP route takes with 1,000 domains, while another thread keeps Python busy."""

import random
import threading
import time
from statistics import median
from urllib.request import Request, urlopen

from streamacc._results import Drift
from tests.web.views import Daemon, estimate, figures, view

DOMAINS, CLASSIFIERS, METHODS = 1000, 4, ("ar", "map")


def made_up(domain, method, rng):
    steady = Drift(0.1, degraded=False)
    classifiers = {f"c{n}": figures(rng.random() / 4, drift=steady) for n in range(CLASSIFIERS)}
    return estimate(domain, classifiers, method=method)


def spin(done):
    while not done.is_set():
        sum(range(1000))


def fetch(url):
    """Wall seconds for one answer, and the bytes sent."""
    started = time.perf_counter()
    with urlopen(Request(url, headers={"Accept-Encoding": "gzip"})) as response:
        size = len(response.read())
    return time.perf_counter() - started, size


def main():
    rng = random.Random(0)
    views = [view(*(made_up(f"domain-{n}", m, rng) for m in METHODS)) for n in range(DOMAINS)]
    print(f"{'route':<18} {'CPU s':>6} {'busy, wall s':>13} {'kB sent':>8}")
    with Daemon(views).served() as root:
        for route in "/metrics", "/api/v1/estimates", "/":
            started = time.process_time()
            _, size = fetch(root + route)
            cpu = time.process_time() - started
            done = threading.Event()
            threading.Thread(target=spin, args=(done,)).start()
            try:
                wall = median(fetch(root + route)[0] for _ in range(5))
            finally:
                done.set()
            print(f"{route:<18} {cpu:>6.2f} {wall:>13.2f} {size / 1000:>8,.0f}")


if __name__ == "__main__":
    main()

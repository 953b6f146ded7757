"""A config past the limit is refused quickly, in a process with little memory and time."""

import resource
import subprocess
import sys

import pytest

from streamacc._files.config_file import load_config


def levels(first, each):
    lines = (f"k{n}: &k{n} " + each.replace("*", f"*k{n - 1}") for n in range(1, 40))
    return "\n".join([f"k0: &k0 {first}", *lines])


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize(
    "text",
    [levels("[a]", "[*, *, *]"), levels("{a: b}", "{<<: [*, *, *]}"), "# " + "x" * 10**7],
    ids=["lists", "merges", "plain"],
)
def test_a_config_that_expands_past_the_limit_is_refused(text, tmp_path):
    (path := tmp_path / "config.yaml").write_text(text)
    command = [sys.executable, "-m", "streamacc", "check", "-c", path]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped, check=False)
    assert done.returncode == 2
    assert "with its aliases written out it is over 10 MB" in done.stderr


def test_many_domains_may_share_an_alias(tmp_path):
    shared = f"{{classifiers: [{', '.join(f'model-{n}' for n in range(30))}]}}"
    others = "".join(f"  d{n}: *shared\n" for n in range(1, 500))
    (path := tmp_path / "config.yaml").write_text(f"domains:\n  d0: &shared {shared}\n{others}")
    assert len(load_config(path).domain("d499").classifiers) == 30

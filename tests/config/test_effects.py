"""Every key of the config changes what the daemon does."""

import dataclasses
import re
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
import yaml

from streamacc._config.config import Sections, parse_config
from streamacc._config.domain import DomainSettings
from streamacc._files.config_file import load_config
from tests.support.daemon import merged
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch, batch_of

ROOT = Path(__file__).parents[2]
BASE = {
    "window": {"duration": "2m", "pane": "1m"},
    "estimation": {"methods": ["auto"]},
    "defaults": {"audit": {"budget": 6000}},
}

# A setting, and the context in which it matters.
EFFECTS = {
    "window: {duration: 3m}": "",
    "window: {pane: 30s}": "",
    "window: {examples: 10}": "",
    "estimation: {methods: [ar]}": "",
    "estimation: {seed: 1}": "",
    "estimation: {min_examples: 9999}": "",
    "estimation: {min_coverage: 1}": "estimation: {methods: [ar]}",
    "estimation: {each_better_than_chance: true}": "estimation: {methods: [ar]}",
    "estimation: {prior_weight: 0}": "estimation: {methods: [map]}",
    "estimation: {coupling: 0}": "{estimation: {methods: [ar-coupled]}, defaults: {family: f}}",
    "limits: {domains: 0}": "",
    "limits: {classifiers: 0}": "",
    "limits: {record_bytes: 0}": "",
    "limits: {name_length: 0}": "",
    "limits: {patterns: 0}": "",
    "limits: {pending_joins: 0}": "",
    "limits: {future: 1s}": "",
    "constraints: [{excludes: [spam, other]}]": "estimation: {methods: [logic]}",
    "inputs: {classifier-outputs: {domain: value.domain, outputs: value.none}}": "",
    "defaults: {kind: answers}": "",
    "defaults: {threshold: 0}": "",
    "defaults: {thresholds: {c00: 0}}": "",
    "defaults: {range: {c00: [0, 2]}}": "",
    "defaults: {missing: {c03: 0}}": "",
    "defaults: {classes: [0, 1, 2]}": "",
    "defaults: {positive: 0}": "defaults: {classes: [0, 1]}",
    "defaults: {ordered: true}": "",
    "defaults: {costs: {false_positive: 1, false_negative: 9}}": "",
    "defaults: {metric: recall}": "",
    "defaults: {objectives: {error: {max: 0.1}}}": "",
    "defaults: {aliases: {odd: 1}}": "",
    "defaults: {abstain: [odd]}": "",
    "defaults: {max_binned: 0}": "",
    "defaults: {classifiers: [c00]}": "defaults: {join: {timeout: 110s}}",
    "defaults: {groups: [[c00, c01]]}": "",
    "defaults: {derived: [c00]}": "",
    "defaults: {segments: [country]}": "",
    "defaults: {max_segments: 1}": "defaults: {segments: [country]}",
    "defaults: {family: f}": "estimation: {methods: [ar-coupled]}",
    "defaults: {methods: [ar]}": "",
    "defaults: {join: {timeout: 110s}}": "",
    "defaults: {join: {remember: 1s}}": "",
    "defaults: {join: {whole_records: true}}": "defaults: {join: {timeout: 110s}}",
    "defaults: {champion: c00}": "",
    "defaults: {compare: {country: DE}}": "defaults: {segments: [country]}",
    "defaults: {margin: 1}": "defaults: {champion: c00}",
    "defaults: {truth: {reported: random, within: 1m}}": "",
    "defaults: {audit: {context: [text]}}": "",
    "defaults: {audit: {budget: 0}}": "",
    "defaults: {audit: {span: 2m}}": "",
    "defaults: {audit: {confidence: 0.5}}": "",
    "defaults: {audit: {tolerance: 1}}": "",
    "defaults: {audit: {max_labels: 10}}": "",
    "defaults: {audit: {random_labels: true}}": "",
    "defaults: {drift: {enabled: false}}": "",
    "defaults: {drift: {baseline: 1m}}": "",
    "defaults: {drift: {pinned: {c00: 0}}}": "",
    "defaults: {drift: {min_error_rise: 1}}": "",
    "defaults: {drift: {min_recall_drop: 1}}": "",
    "defaults: {drift: {min_precision_drop: 1}}": "",
    "defaults: {drift: {min_positive_rate_change: 0.05}}": "",
    "defaults: {drift: {min_gap_rise: 9}}": "defaults: {kind: values}",
    "defaults: {drift: {min_output_shift: 0}}": "defaults: {groups: [[c00, c01, c02]]}",
}
# These need a broker, a port, a terminal or the real clock, and are tested with those.
AT_THE_EDGES = (
    "defaults.reference",
    "defaults.drift.min_metric_drop",  # these two need hours of labels: see tests/drift
    "defaults.drift.min_loss_rise",
    "schema_registry",
    "kafka.",
    "http.",
    "log.",
    "estimation.interval",
    "limits.classes",
)


def traffic(minute, now):
    """A little of everything, in which c01 goes bad after six minutes."""
    errors = [0.05, 0.05 if minute < 6 else 0.35, 0.1, 0.1]
    sample = simulate(errors, 1000, seed=minute, prevalence=0.2, coverage=[1, 1, 1, 0.8])
    ids = [f"{minute}-{row}" for row in range(1000)]
    spam = batch_of(sample, domain="spam", ids=ids)
    spam["segments"] = {"country": ["DE", "FR"] * 500}
    spam["context"] = {"text": "hello"}
    sureness = np.random.default_rng(minute).uniform(0.01, 0.49, 1000)
    spam["outputs"]["c00"] = np.abs(spam["outputs"]["c00"] - sureness).tolist()
    return [
        spam,
        batch(1000, "other", (0.1, 0.1, 0.2, 0.8), minute, ids=ids, timestamp=now + 5),
        {"domain": "spam", "outputs": {"c00": "odd"}},
        {"domain": "spam", "id": minute % 4, "classifier": "c00", "output": 1},
    ]


@cache
def outcome(*settings):
    config = BASE
    for text in filter(None, settings):
        config = merged(config, yaml.safe_load(text))
    stream, seen = Stream(**config), []
    for minute in range(10):
        stream.send(*traffic(minute, stream.now)).refresh(after=60)
        for record in (e.to_dict() for e in stream.published.estimates.values() if e):
            warnings = [each for each in record["warnings"] if each["code"] != "unused_setting"]
            seen.append(record | {"solver": None, "warnings": warnings})
        for request in stream.published.requests:
            seen.append(request.context)
            stream.answer(domain=request.domain, id=request.id, label=1)
        stream.answer(domain="spam", id=f"unasked-{minute}", label=1, outputs={"c00": 0})
    return seen, stream.rejected


@pytest.mark.parametrize(("setting", "context"), EFFECTS.items(), ids=EFFECTS)
def test_a_key_has_an_effect(setting, context):
    assert outcome(context, setting) != outcome(context)


def test_the_same_config_has_the_same_outcome():
    assert outcome("defaults: {threshold: 0.5}") == outcome("")


def keys(settings, prefix=""):
    for name, kind in get_type_hints(settings).items():
        if dataclasses.is_dataclass(kind):
            yield from keys(kind, f"{prefix}{name}.")
        else:
            yield prefix + name


KEYS = [*keys(Sections), *(k for k in keys(DomainSettings, "defaults.") if "window" not in k)]


def test_no_key_is_left_out():
    tested = [".".join(re.findall(r"(\w+): ", setting)) + "." for setting in EFFECTS]
    left = [key for key in KEYS if not any(t.startswith(f"{key}.") for t in tested)]
    assert [key for key in left if not key.startswith(AT_THE_EDGES)] == []


def test_the_shipped_config_is_the_defaults_and_loads_with_its_comments_taken_in(
    tmp_path, monkeypatch
):
    shipped, plain = load_config(ROOT / "config.yaml"), parse_config()
    assert asdict(shipped.domain("any")) == asdict(plain.domain("any"))
    assert all(getattr(shipped, key) == getattr(plain, key) for key in get_type_hints(Sections))
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")
    settings = (ROOT / "config.yaml").read_text().partition("\n\n")[2]
    (tmp_path / "all.yaml").write_text(re.sub(r"^( *)# ", r"\1", settings, flags=re.MULTILINE))
    assert load_config(tmp_path / "all.yaml").domain("spam").audit.budget == 10

"""docs/reference.md and the code have the same names: none is missing, and none is stale."""

import dataclasses
import inspect
import io
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import msgspec
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import streamacc
from streamacc._cli.main import COMMANDS
from streamacc._config.config import DEFAULT_METHODS, Sections, parse_config
from streamacc._config.convert import convert
from streamacc._config.domain import METHOD_NAMES, DomainSettings
from streamacc._config.presets import PRESETS
from streamacc._kafka.clients.settings import ClientSettings
from streamacc._metrics import METRICS
from streamacc._records.rejection import REASONS
from streamacc._results import Status
from streamacc._telemetry import JOIN_EVENTS
from streamacc._views.spreadsheet import write_results
from tests.support import commands
from tests.web.test_metrics import everything  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")


def section(title):
    """With its subsections."""
    marks, text = re.search(rf"^(#+) {title}\n(.*)", PAGE, re.MULTILINE | re.DOTALL).groups()
    return re.split(rf"^#{{1,{len(marks)}}} ", text, flags=re.MULTILINE)[0]


def tables(title):
    """Each as its header and its rows, which are lists of cells."""
    for table in re.findall(r"(?:^\|.*\n)+", section(title), re.MULTILINE):
        lines = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        header, _, *body = ([cell.strip() for cell in line] for line in lines)
        yield header, body


def rows(title, heading=""):
    found = [row for header, body in tables(title) if header[0].startswith(heading) for row in body]
    assert found
    return found


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def listed(title, heading=""):
    """Each name in the first column, with the other cells of its row."""
    found = [(name, rest) for first, *rest in rows(title, heading) for name in names(first)]
    assert len(found) == len(dict(found))
    return dict(found)


def parts(hint):
    yield hint
    for inner in () if get_origin(hint) is Literal else get_args(hint):
        yield from parts(inner)


def choices(hint):
    return {each for part in parts(hint) if get_origin(part) is Literal for each in get_args(part)}


def keys(settings, prefix=""):
    """Each key's type and default."""
    hints = get_type_hints(settings, include_extras=True)
    for field in dataclasses.fields(settings):
        key, hint = prefix + field.name, hints[field.name]
        inner = next(filter(dataclasses.is_dataclass, parts(hint)), None)
        inner = ClientSettings if key == "kafka.client" else inner
        if inner:
            step = {"inputs": ".TOPIC.", "objectives": ".METRIC."}.get(key, ".")
            yield from keys(inner, key + step)
        else:
            missing = field.default is dataclasses.MISSING
            yield key, (hint, field.default_factory() if missing else field.default)


KEYS = dict([*keys(DomainSettings), *keys(Sections)])
DOCUMENTED_KEYS = {
    ".".join([*names(header[0]), name]): (default, meaning)
    for header, body in tables("Config")
    for first, default, meaning in body
    for name in names(first)
}


def test_config_keys():
    assert DOCUMENTED_KEYS.keys() == {*KEYS, "window"}


@pytest.mark.parametrize("key", KEYS)
def test_a_key_has_its_default_and_its_choices(key):
    (hint, default), (written, meaning) = KEYS[key], DOCUMENTED_KEYS[key]
    if re.fullmatch("`[^`]+`", written):
        holder = dataclasses.make_dataclass("Holder", [("key", hint)])
        value = yaml.load(written.strip("`"), yaml.BaseLoader)
        assert convert(holder, {"key": value}, "").key == default
    else:
        assert not default
    if not key.startswith("truth.flagged."):  # whose choices are among those of `truth`
        assert choices(hint) <= set(names(written + meaning))


def test_defaults_that_depend_on_other_keys():
    def domain(**keys):
        return parse_config({"defaults": keys}).domain("any")

    def sample(reported):
        return domain(truth={"reported": reported, "within": "1d"}).truth.sample_size

    plain, brief = domain(), domain(window={"duration": "40s"})
    assert (plain.join_timeout, brief.join_timeout, plain.window.pane_seconds) == (60, 20, 60)
    expected = {
        "join.timeout": "a minute, or half a shorter window",
        "window.pane": "a sixtieth of it",
        "classes": " and ".join(plain.class_names),
        "metric": f"`{plain.judged_by.name}`, or `{domain(kind='values').judged_by.name}`",
        "drift.baseline": f"{plain.drift.baseline_seconds(1)} windows",
        "truth.sample": f"{sample('random'):,}; {sample('positives'):,} under `positives`",
        "estimation.methods": f"`[{', '.join(DEFAULT_METHODS)}]`",
    }
    assert {key: DOCUMENTED_KEYS[key][0][: len(text)] for key, text in expected.items()} == expected


def test_methods_and_presets():
    _, *others = names("".join(DOCUMENTED_KEYS["estimation.methods"]))
    assert {*DEFAULT_METHODS, *others} == set(METHOD_NAMES)
    assert set(names(DOCUMENTED_KEYS["inputs.TOPIC.preset"][1])) == set(PRESETS)


def test_commands_and_their_flags():
    assert listed("Commands", "Command").keys() == COMMANDS.keys()
    file_commands = names(re.search(r"\*file commands\* are .*", PAGE)[0])
    documented = defaultdict(set)
    for flag, (whose, _) in listed("Commands", "Flag").items():
        named = [*names(whose), *file_commands * ("file commands" in whose)]
        for command in COMMANDS if whose == "all" else named:
            documented[command].add(flag.split()[0])
    helps = {command: commands.streamacc(command, "--help").out for command in COMMANDS}
    offered = {c: set(re.findall(r"(?:\n  |, )(--?[a-z-]+)", text)) for c, text in helps.items()}
    assert documented == {command: flags - {"-h", "--help"} for command, flags in offered.items()}


def test_columns_of_the_csv():
    write_results(out := io.StringIO(), [])
    ranged = [metric.name for metric in METRICS if metric.interval_field]
    of_metrics = {form.format(name) for name in ranged for form in ("{}_low", "{}_high", "true_{}")}
    documented = {*listed("Commands", "Columns"), *of_metrics, *(m.name for m in METRICS)}
    assert documented == set(out.getvalue().strip().split(","))


def test_records_have_the_fields_of_their_schemas():
    """tests/deploy/test_schemas.py holds those to the code."""
    documented = {
        re.search(r"schemas/(.*)\)", record)[1]: set(names(fields))
        for record, fields in rows("Records", "Record")
    }
    schemas = {path.name: json.loads(path.read_text()) for path in ROOT.glob("docs/schemas/*")}
    del schemas["estimate.json"]
    assert documented == {name: set(schema["properties"]) for name, schema in schemas.items()}


def test_metrics_of_the_estimate_record():
    documented = {name: of for name, (of, _) in listed("The estimate record", "Metric").items()}
    assert documented == {
        m.name: "a classifier" if m.of_classifier else "a domain" for m in METRICS
    }


@pytest.mark.parametrize("name", listed("The estimate record", "Object"))
def test_fields_of_the_estimate_record(name):
    documented = set(names(*listed("The estimate record", "Object")[name]))
    fields = msgspec.structs.fields(getattr(streamacc, name))
    own = {field.encode_name for field in fields}
    if name in ("Estimate", "ClassifierEstimate", "Segment", "SegmentEstimate"):
        own -= {field for metric in METRICS for field in (metric.name, metric.interval_field)}
    values = {value for field in fields for value in choices(field.type)}
    assert own <= documented <= own | values


def test_statuses_and_rejections():
    assert listed("Statuses").keys() == set(get_args(Status))
    assert listed("Rejections").keys() == set(REASONS)


def test_warnings():
    paths = (path for path in ROOT.glob("streamacc/**/*.py") if "_views" not in path.parts)
    source = "".join(path.read_text() for path in paths)
    constants = {}
    for targets, values in re.findall(r'^([A-Z_, ]+) = ("\w+"(?:, "\w+")*)', source, re.MULTILINE):
        constants |= zip(targets.split(", "), values.split(", "), strict=False)
    given = re.findall(r'\b(?:Notice|naming)\(\s*("\w+"|[A-Z_]+),', source)
    raised = {constants.get(code, code).strip('"') for code in given}
    documented = listed("Warnings").keys()
    assert raised <= documented
    assert [code for code in documented if f'"{code}"' not in source] == []


def test_prometheus_metrics_and_their_labels(everything):  # noqa: F811
    served = defaultdict(set)
    for family in text_string_to_metric_families(everything.text):
        for sample in family.samples if family.name.startswith("streamacc_") else ():
            name = family.name if family.type == "histogram" else sample.name
            name = re.sub("^streamacc_|_lower|(?<!examples)_upper", "", name)
            served[name] |= sample.labels.keys() - {"domain", "pooled", "le"}
    documented = listed("Prometheus metrics")
    assert {name: set(re.findall(r"\w+", row[0])) for name, row in documented.items()} == served
    assert names(documented["join_events_total"][1]) == list(JOIN_EVENTS)


def test_alerts():
    groups = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    shipped = {rule["alert"]: [rule["for"], rule["labels"]["severity"]] for rule in rules}
    assert {name: row[:2] for name, row in listed("Alerts").items()} == shipped


def test_routes():
    source = (ROOT / "streamacc/_web/routes.py").read_text()
    assert listed("Routes").keys() == set(re.findall(r'case "(/.*)":', source))


def test_exported_names():
    documented = listed("Python")
    types = listed("The estimate record", "Object")
    assert {*types, *(call.partition("(")[0] for call in documented)} == set(streamacc.__all__)
    for call in (call for call in documented if "(" in call):
        name = call.partition("(")[0]
        parameters = inspect.signature(getattr(streamacc, name)).parameters.values()
        bare = (str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
        assert call == f"{name}({', '.join(bare)})"
    for call in "Labels", "Thresholds", "Counts(outputs, **settings)":
        exported = getattr(streamacc, call.partition("(")[0])
        members = {*vars(exported), *inspect.get_annotations(exported)}
        assert set(names(*documented[call])) == {name for name in members if name[0] != "_"}

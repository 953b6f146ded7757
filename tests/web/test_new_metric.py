"""A metric that is added to the table reaches every view, with no other edit."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FUNCTION = '''
def lift(table: Confusion) -> Floats:
    """Made up."""
    return _share(table.hits.sum(axis=-1), 2 * table.outputs)


METRICS = (*METRICS, Metric(lift, Confusion, "uplift"))
'''
SHOW = """
import io, json
from msgspec.structs import replace
from rich.console import Console
from streamacc._views.page.report import render_report
from streamacc._views.spreadsheet import write_results
from streamacc._views.terminal import render
from streamacc._web.routes import Routes
from tests.web.views import Daemon, prompts, view

def lifted(part, lift, **changes):
    more = {"lift": lift, "lift_interval": (lift - 0.1, lift + 0.1)}
    classifiers = {name: replace(found, **more) for name, found in part.classifiers.items()}
    return replace(part, classifiers=classifiers, **changes)

record = lifted(prompts(), 0.412, segments=(lifted(prompts().segments[0], 0.437),))
views, routes = {"pass": view(record)}, Routes(Daemon([view(record)]), detailed_metrics=True)
Console(file=(terminal := io.StringIO()), width=200).print(render(views))
write_results(sheet := io.StringIO(), views.values())
shown = {"terminal": terminal.getvalue(), "csv": sheet.getvalue(), "report": render_report(views)}
print(json.dumps(shown | {path: routes.answer(path).body.decode() for path in ("/", "/metrics")}))
"""


def test_every_view_shows_it_with_its_interval_for_the_domain_and_a_segment(tmp_path):
    shutil.copytree(ROOT / "streamacc", tmp_path / "streamacc")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    with (tmp_path / "streamacc/_metrics.py").open("a", encoding="utf-8") as table:
        table.write(FUNCTION)
    shown = json.loads(subprocess.check_output([sys.executable, "-c", SHOW], cwd=tmp_path))

    for name in "terminal", "report", "/":
        for words in "uplift", "41.2%", "31.2–51.2", "43.7%", "33.7–53.7":
            assert words in shown[name], name
    rows = csv.DictReader(shown["csv"].splitlines())
    assert {(r["lift"], r["lift_high"]) for r in rows} == {("0.412", "0.512"), ("0.437", "0.537")}

    # The dashboard offers what metric_info lists, and finds its series by these patterns.
    assert 'streamacc_metric_info{metric="lift"} 1' in shown["/metrics"]
    dashboard = (ROOT / "deploy/grafana/dashboards/streamacc.json").read_text()
    patterns = set(re.findall(r"streamacc_[^\\]*\$\{metric}[^\\]*", dashboard))
    assert len(patterns) >= 6
    for pattern in patterns:
        assert re.search("\n" + pattern.replace("${metric}", "lift") + "{", shown["/metrics"])

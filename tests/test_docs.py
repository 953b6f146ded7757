"""Every block of the manual is run, what it shows is what comes out, and its links lead somewhere.

tests/test_tutorial.py runs the tutorial's commands, and tests/mapping/test_recipes.py the mappings.
"""

import csv
import json
import re
import shutil
import signal
import subprocess
from itertools import pairwise
from urllib.request import Request, urlopen

import pytest
import yaml
from jsonschema import Draft202012Validator

from streamacc._files.config_file import load_config
from tests.support.commands import read_csv, streamacc, write_csv
from tests.support.daemon import Deployment, eventually
from tests.support.manual import BLOCKS, PAGES, ROOT, Shell, blocks, commands

SET_UP, *SCRIPTS = (block for block in blocks("sh") if block.page != "tutorial")
ON_KAFKA = [block for block in SCRIPTS if "-c config.yaml" in block.code]
ON_FILES = [block for block in SCRIPTS if block not in ON_KAFKA]
FIGURE = re.compile(r"\d+\.(\d+)")


def page_of(block):
    return block.page


def begins_with(printed, shown):
    """Figures may differ in their last digit, as they do between releases of NumPy."""
    words = (FIGURE.sub("#", " ".join(line.split())) + " " for line in (printed, shown))
    figures = zip(FIGURE.finditer(printed), FIGURE.finditer(shown), strict=False)
    return str.startswith(*words) and all(
        abs(float(real[0]) - float(said[0])) < 2.5 * 10 ** -len(said[1]) for real, said in figures
    )


def assert_shows(printed, shown):
    """The manual may leave out lines, and the ends of lines."""
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        assert any(begins_with(each, line) for each in lines), f"{line}\nis not in\n{printed}"


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as ready:
        yield ready


def test_no_block_is_left_untried():
    manual = [block for block in BLOCKS if block.page != "architecture"]  # which has diagrams
    assert {b.language for b in manual} <= {"sh", "python", "yaml", "json", "csv", "properties"}
    with_output = [*ON_FILES, *blocks("python"), *blocks("json")]
    assert [block for block in manual if block.shown and block not in with_output] == []
    after_headers = [b for a, b in pairwise(manual) if a.language == "properties"]
    assert all(block.language == "json" and block.shown for block in after_headers)


def test_the_readme_sets_up_with_commands_that_ci_runs():
    demo, activate, test = commands(SET_UP)
    assert demo == "make demo"  # tests/daemon/test_demo.py runs it in a new clone, and then this:
    assert activate in (ROOT / "tests/daemon/test_demo.py").read_text()
    program, target = test.split()
    assert re.search(rf"^{program} .* {target}( |$)", (ROOT / ".ci/run").read_text(), re.MULTILINE)


def first_question_of(shell, command):
    """What the labelling page gets when it is opened. The command then ends on Ctrl-C."""
    serving = shell.start(f"{command} --port 0", stderr=subprocess.PIPE)
    address = next(found[0] for line in serving.stderr if (found := re.search(r"http\S+", line)))
    opening = Request(f"{address}turn", b'{"person": "reader"}', {"Origin": address.rstrip("/")})

    def question():
        with urlopen(opening, timeout=30) as response:
            return json.load(response)["task"]

    shown = json.dumps(eventually(question))
    serving.send_signal(signal.SIGINT)
    assert serving.wait(60) == 0
    return shown


@pytest.mark.parametrize("block", ON_FILES, ids=page_of)
def test_commands_on_files_print_what_is_shown(block, shell):
    printed = ""
    for command in commands(block):
        if command.startswith("streamacc label"):
            printed = first_question_of(shell, command)
            assert any(row["answer"] in printed for row in read_csv(shell.folder / "sheet.csv"))
        else:
            printed = shell.output_of(command)
    assert printed
    assert_shows(printed, block.shown)


def test_commands_on_kafka_work_beside_the_readme_s_daemon(broker, shell):
    run, send, watch, *others = (command for block in ON_KAFKA for command in commands(block))
    steps = re.findall(r"`(streamacc [^`]*-c config.yaml[^`]*)`", PAGES["running"].read_text())
    others += {step.replace("DOMAIN", "spam").replace("NAME", "bert") for step in steps}
    deployment = Deployment(
        broker,
        shell.folder,
        http={"port": 0},
        window={"pane": "2s", "duration": "10m"},
        domains={"spam": {"audit": {"budget": 100_000}, "methods": ["auto"]}},
    )
    (shell.folder / "config.yaml").write_text(yaml.safe_dump(deployment.config))
    daemon, sheet = shell.start(run), shell.folder / "open.csv"
    shell.output_of(send)
    eventually(lambda: deployment.settled({"spam": 2000}, "auto")["spam"]["audit"]["pending"])
    watching = shell.start(watch, stdout=subprocess.PIPE)
    assert any("2,000 examples" in line for line in watching.stdout)
    watching.kill()

    for command in dict.fromkeys(others):
        if command == "streamacc label -c config.yaml":
            assert "spam" in first_question_of(shell, command)
        else:
            shell.output_of(command)
        if "--export" in command:
            write_csv(sheet, [row | {"label": 1} for row in read_csv(sheet)[:5]])
    eventually(lambda: deployment.estimates()["spam", "auto"]["audit"]["labels"] == 5)
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(60) == 0


@pytest.mark.parametrize("page", sorted({block.page for block in blocks("python")}))
def test_python_prints_what_is_shown(page, capsys):
    names = {}
    for block in blocks("python", page):
        exec(block.code, names)
        assert_shows(capsys.readouterr().out, block.shown)


@pytest.mark.parametrize("block", blocks("yaml"), ids=page_of)
def test_a_config_loads(block, shell, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")
    shutil.copy(ROOT / "examples/validation.csv", shell.folder)
    (shell.folder / "config.yaml").write_text(block.code)
    load_config(shell.folder / "config.yaml")


@pytest.mark.parametrize("block", [b for b in blocks("json") if not b.shown], ids=page_of)
def test_records_of_our_own_fit_a_schema(block):
    schemas = [json.loads(path.read_text()) for path in ROOT.glob("docs/schemas/*.json")]
    for record in map(json.loads, re.split(r"\n(?={)", block.code)):
        assert any(Draft202012Validator(schema).is_valid(record) for schema in schemas), record


@pytest.mark.parametrize("block", blocks("csv"), ids=page_of)
def test_a_table_is_read_with_one_example_for_each_id(block, tmp_path):
    (tmp_path / "outputs.csv").write_text(block.code)
    (record,) = streamacc("estimate", tmp_path / "outputs.csv", "--json").records
    ids = {row["id"] for row in csv.DictReader(block.code.splitlines())}
    assert record["window"]["examples"] == len(ids)
    assert {"rules", "bert"} <= record["classifiers"].keys()


def assert_exists(path, anchor):
    assert path.exists(), path
    if anchor:
        headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


@pytest.mark.parametrize(
    "page",
    [ROOT / "CHANGELOG.md", *PAGES.values(), *sorted(ROOT.glob("benchmarks/**/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert_exists(page.parent / target if target else page, anchor)


def test_messages_and_comments_name_pages_that_exist():
    folders = "streamacc", "benchmarks", "examples", "deploy"
    files = [ROOT / "config.yaml", *(path for f in folders for path in (ROOT / f).rglob("*"))]
    text = "".join(p.read_text() for p in files if p.is_file() and p.suffix not in (".pyc", ".md"))
    named = set(re.findall(r"\b((?:docs|benchmarks)/[\w/-]+\.md)#?([\w-]*)", text))
    assert named
    for page, anchor in named:
        assert_exists(ROOT / page, anchor)


def test_the_architecture_names_real_paths():
    paths = re.findall(r"`(_[\w/.]+)`", PAGES["architecture"].read_text())
    assert paths
    assert [path for path in paths if not (ROOT / "streamacc" / path).exists()] == []

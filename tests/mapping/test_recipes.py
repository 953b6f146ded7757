"""The configs and records in the docs do what the docs say."""

import re
from pathlib import Path

import pytest

from streamacc._cli.check import described
from streamacc._config.expressions import Expression
from streamacc._counting.dry_run import DryRun
from streamacc._files.config_file import load_config
from streamacc._kafka.clients.settings import ClientSettings
from streamacc._labels.intake import read_answer
from streamacc._records.decoding import json_decoder
from streamacc._records.reader import TopicReader
from streamacc._records.record import AnswerRecord

DOCS = Path(__file__).parents[2] / "docs"


def section(title):
    return re.split(r"\n#+ ", (DOCS / "inputs.md").read_text().partition(f"# {title}\n")[2])[0]


def blocks(title, language):
    return re.findall(rf"```{language}\n(.*?)\n```", section(title), re.DOTALL)


def config_of(title, folder):
    (folder / "config.yaml").write_text(blocks(title, "yaml")[0])
    return load_config(folder / "config.yaml")


@pytest.mark.parametrize(
    "title", ["Plain JSON", "KServe", "SageMaker", "OpenTelemetry", "LLM judges"]
)
def test_a_recipes_record_is_understood_as_shown(title, tmp_path):
    config = config_of(title, tmp_path)
    lines = "".join(blocks(title, "properties")).splitlines()
    headers = [(name, text.encode()) for name, text in (line.split(": ") for line in lines)]
    mapper = TopicReader(config, config.kafka.input_topics[0]).mapper
    rows = mapper(None, blocks(title, "json")[0].encode(), headers)
    dry_run = DryRun(config)
    dry_run.take(rows, 1e9, 1e9)
    assert [described(dry_run.reading(rows[0]), len(rows))] == blocks(title, "text")
    assert {row.classifier for row in rows} <= set(config.domain(rows[0].domain).classifiers)


def test_the_multi_label_recipe_makes_a_domain_of_each_tag(tmp_path):
    title = "Multi-label outputs"
    rows = TopicReader(config_of(title, tmp_path), "tags").mapper(
        None, blocks(title, "json")[0].encode(), []
    )
    assert {row.domain: row.output for row in rows} == {
        "insult": 0.91,
        "threat": 0.84,
        "spam": 0.02,
    }
    assert {(row.id, row.classifier) for row in rows} == {("c-4", "large")}


def test_the_judges_recipe_is_audited_and_its_answer_is_accepted(tmp_path):
    config = config_of("LLM judges", tmp_path)
    written = json_decoder(1000, AnswerRecord)(blocks("LLM judges", "json")[1].encode())
    answer = read_answer(written, config)
    settings = config.domain(answer.domain)
    assert settings.audit.enabled
    assert settings.class_names[answer.label] == "fail"


def test_the_sample_expressions_are_valid():
    samples = re.findall(r"^\| [^|]+ \| `([^`]+)`", section("Expressions"), re.MULTILINE)
    assert len(samples) > 5
    for sample in samples:
        text = sample.strip('"') if sample.startswith('"') else sample.replace(r"\|", "|")
        assert Expression(text).reads <= {"value", "headers"}


def test_every_client_setting_is_documented():
    page = (DOCS / "security.md").read_text()
    assert [key for key in ClientSettings.__dataclass_fields__ if key not in page] == []

"""The mappings and records in the manual do what the manual says."""

import re

import pytest

from streamacc._cli.check import described
from streamacc._config.expressions import Expression
from streamacc._counting.dry_run import DryRun
from streamacc._files.config_file import load_config
from streamacc._labels.intake import read_answer
from streamacc._records.decoding import json_decoder
from streamacc._records.reader import TopicReader
from streamacc._records.record import AnswerRecord
from tests.support.manual import BLOCKS, PAGES, blocks

RECIPES = [block for block in blocks("json") if block.shown]


def config_of(record, folder):
    """The last one before it."""
    *_, block = (each for each in BLOCKS[: BLOCKS.index(record)] if each.language == "yaml")
    (folder / "config.yaml").write_text(block.code)
    return load_config(folder / "config.yaml")


def rows_of(record, config):
    before = BLOCKS[BLOCKS.index(record) - 1]
    lines = before.code.splitlines() if before.language == "properties" else []
    headers = [(name, text.encode()) for name, text in (line.split(": ") for line in lines)]
    mapper = TopicReader(config, config.kafka.input_topics[0]).mapper
    return mapper(None, record.code.encode(), headers)


@pytest.mark.parametrize("record", RECIPES, ids=lambda record: record.shown.partition(",")[0])
def test_a_recipes_record_is_understood_as_shown(record, tmp_path):
    config = config_of(record, tmp_path)
    rows = rows_of(record, config)
    dry_run = DryRun(config)
    dry_run.take(rows, 1e9, 1e9)
    assert described(dry_run.reading(rows[0]), len(rows)) == record.shown
    if listed := config.domain(rows[0].domain).classifiers:
        assert {row.classifier for row in rows} <= set(listed)


def test_the_multi_label_recipe_makes_a_domain_of_each_tag(tmp_path):
    (record,) = (each for each in RECIPES if "insult" in each.code)
    rows = rows_of(record, config_of(record, tmp_path))
    assert {row.domain: row.output for row in rows} == {"insult": 0.91, "spam": 0.02}
    assert {(row.id, row.classifier) for row in rows} == {("c-4", "large")}


def test_the_sample_answer_to_an_audit_is_accepted(tmp_path):
    (records,) = (block for block in blocks("json", "labels") if "probability" in block.code)
    _, labelled, _ = records.code.splitlines()
    config = config_of(records, tmp_path)
    answer = read_answer(json_decoder(1000, AnswerRecord)(labelled.encode()), config)
    settings = config.domain(answer.domain)
    assert settings.audit.enabled
    assert settings.class_names[answer.label] == "1"


def test_the_sample_expressions_are_valid():
    samples = re.findall(r"`([^`\n:]*\bvalue\.[^`\n:]+)`", PAGES["outputs"].read_text())
    assert len(samples) > 5
    for sample in samples:
        assert Expression(sample).reads <= {"value", "headers"}

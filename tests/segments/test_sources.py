"""Segments from files, the library and Kafka."""

import json

import numpy as np
import pytest

import streamacc
from benchmarks.segments import ERRORS, as_record, errors_by_segment, population
from streamacc._summaries.cells import labels_of
from tests.support import commands
from tests.support.daemon import Deployment
from tests.support.simulate import simulate
from tests.support.stream import batch_of


@pytest.fixture
def outputs(tmp_path):
    record = as_record(population(3000, seed=1, bad=0.35))
    countries = ["" if value == "s01" else value for value in record["segments"]["country"]]
    columns = record["outputs"] | {"country": countries}
    rows = [columns, *zip(*columns.values(), strict=True)]
    (tmp_path / "spam.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return tmp_path / "spam.csv", columns


def test_a_file_and_the_library_agree(outputs):
    path, columns = outputs
    (record,) = commands.streamacc("estimate", path, "--by", "country", "--json").records
    assert list(record["classifiers"]) == ["c00", "c01", "c02", "c03"]
    assert {segment["value"] for segment in record["segments"]} >= {"s00", None}
    found = streamacc.estimate(columns, segments=["country"])
    assert found.to_dict()["segments"] == record["segments"]
    assert "s00" in commands.streamacc("estimate", path, "--by", "country").out


def test_a_column_that_is_not_there_is_an_error_and_not_one_empty_segment(outputs):
    result = commands.streamacc("estimate", outputs[0], "--by", "contry", "--ignore", "country")
    assert result.code == 2
    assert '--by: "contry"' in result.err


def test_small_segments_borrow_from_the_domain():
    parts = {str(n): simulate(ERRORS, 120, seed=n, prevalence=0.3) for n in range(25)}
    together = np.array(list(map(errors_by_segment(parts).get, parts)))
    alone = [list(streamacc.estimate(labels_of(p.cells)).errors.values()) for p in parts.values()]
    true = np.array([list(part.true_errors().values()) for part in parts.values()])
    assert np.abs(together - true).mean() < 0.9 * np.abs(alone - true).mean()


@pytest.mark.parametrize("method", ["auto", "calibrated", "ar"])
def test_a_large_segment_speaks_for_itself(method):
    parts, known = population(40_000, seed=1, bad=0.35), simulate(ERRORS, 3000, prevalence=0.3)
    record, reference = as_record(parts), batch_of(known)["outputs"] | {"truth": known.truth}
    settings = {"reference": reference} if method == "calibrated" else {}
    table = record["outputs"] | record["segments"]
    largest, *_ = streamacc.estimate(table, method, segments=["country"], **settings).segments
    errors = {name: figures.error for name, figures in largest.classifiers.items()}
    assert errors == pytest.approx(parts["s00"].true_errors(), abs=0.03)


def test_a_classifier_that_is_silent_in_a_segment_has_no_figure_there_and_misleads_nobody():
    parts = {
        "all": simulate(ERRORS, 6000, seed=1),
        "few": simulate(ERRORS, 3000, seed=2, coverage=[0, 1, 1, 1]),
    }
    record = as_record(parts)
    _, few = streamacc.estimate(
        record["outputs"] | record["segments"], segments=["country"]
    ).segments
    errors = {name: figures.error for name, figures in few.classifiers.items()}
    assert errors == pytest.approx(parts["few"].true_errors(), abs=0.015)


def test_two_instances_and_a_restart_give_what_the_file_gives(broker, outputs, tmp_path):
    path, columns = outputs
    (expected,) = commands.streamacc("estimate", path, "--by", "country", "--json").records
    records = [
        json.dumps(
            {"domain": "spam", "outputs": row, "segments": {"country": row.pop("country")}}
        ).encode()
        for row in (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )
    ]
    settings = {"estimation": {"methods": ["auto"]}, "defaults": {"segments": ["country"]}}
    with Deployment(broker, tmp_path, **settings) as deployment:
        first = deployment.start().ready()
        deployment.start().ready()
        deployment.send(records[:2000])
        deployment.settled({"spam": 2000}, "auto")
        assert first.stop() == 0
        deployment.send(records[2000:])
        deployment.start().ready()
        deployment.settled({"spam": len(records)}, "auto")
        published = deployment.estimates()["spam", "auto"]["segments"]
    assert [(s["value"], s["examples"]) for s in published] == [
        (s["value"], s["examples"]) for s in expected["segments"]
    ]
    for ours, theirs in zip(published, expected["segments"], strict=True):
        for name, figures in theirs["classifiers"].items():
            assert ours["classifiers"][name]["error"] == pytest.approx(figures["error"], abs=0.002)

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter

import pytest
import yaml

from streamacc._cli.send import batched, send
from streamacc._config.config import parse_config
from streamacc._errors import StreamaccError
from streamacc._kafka.clients.admin import partitions_of
from streamacc._records.record import Record
from tests.support.broker import Broker, free_port
from tests.support.commands import streamacc
from tests.support.daemon import Deployment


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path, kafka={"partitions": 1}) as deployment:
        yield deployment


def table(path, rows):
    lines = (f"{row},{row % 2},{row / rows:.4f},yes" for row in range(rows))
    path.write_text("id,rules,bert,truth\n" + "\n".join(lines))
    return path


def examples(values):
    """Each example of some records, as its domain, id and outputs."""
    for value in values:
        if "ids" not in value:
            yield value["domain"], value["id"], value["outputs"]
        for row, example_id in enumerate(value.get("ids", ())):
            yield value["domain"], example_id, {n: c[row] for n, c in value["outputs"].items()}


def sent(site):
    return [value for _, value in site.read(site.input)]


def has_topic(site, topic):
    return bool(partitions_of(parse_config(site.config).kafka, topic))


def test_rows_arrive_in_order_and_in_batches_and_only_the_input_topic_is_made(site, tmp_path):
    done = site.streamacc("send", table(tmp_path / "spam.csv", 1200), "--ignore", "truth")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "sent 1,200 rows of 1 domain" in done.stderr
    values = sent(site)
    assert len(values) == 3
    assert list(examples(values)) == [
        ("spam", str(row), {"rules": row % 2, "bert": round(row / 1200, 4)}) for row in range(1200)
    ]
    assert not has_topic(site, site.output)


def test_a_shuffle_loses_nothing_and_keeps_the_outputs_of_an_id_together(site, tmp_path):
    rows = [(str(row), name, row % 2) for name in "ab" for row in range(100)]
    path = tmp_path / "long.csv"
    path.write_text("id,classifier,output\n" + "\n".join(",".join(map(str, row)) for row in rows))
    assert site.streamacc("send", path, "--shuffle").returncode == 0
    arrived = [(value["id"], value["classifier"], value["output"]) for value in sent(site)]
    assert Counter(arrived) == Counter(rows)
    ids = [example_id for example_id, _, _ in arrived]
    assert ids[::2] == ids[1::2] != [str(row) for row in range(100)]


def test_a_rate_spreads_rows_over_time_and_a_files_own_times_are_dropped(site, tmp_path):
    record = {"domain": "d", "outputs": {"a": 1}, "timestamp": "2001-01-01T00:00:00Z"}
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(site.config))
    start = time.monotonic()
    command = [sys.executable, "-m", "streamacc", "send", "-", "--rate", "10", "-c", path]
    subprocess.run(command, input=(json.dumps(record) + "\n").encode() * 21, check=True)
    assert time.monotonic() - start > 2
    assert [value | {"id": value["id"].rpartition("-")[2]} for value in sent(site)] == [
        {"domain": "d", "id": str(n), "outputs": {"a": 1}} for n in range(21)
    ]


def test_rows_with_no_id_get_ids_that_are_shared_only_by_outputs_of_one_example(site, tmp_path):
    (config := tmp_path / "send.yaml").write_text(yaml.safe_dump(site.config))
    for name in "monday", "tuesday":
        (tmp_path / f"{name}.csv").write_text("domain,a,b,c\n" + "wide,1,0,1\n" * 5)
    for folder, header, row in ("plain", "output", "1"), ("indexed", ",output", "{},1"):
        (tmp_path / folder).mkdir()
        for model in "abc":
            rows = "\n".join([header, *map(row.format, range(5))])
            (tmp_path / folder / f"{model}.csv").write_text(rows)
    for names in 2 * [("monday.csv", "tuesday.csv"), ("plain",), ("indexed",)]:
        done = streamacc("send", *(tmp_path / name for name in names), "-c", config)
        assert done.code == 0, done.err
    ids = Counter((v["domain"], id_) for v in sent(site) for id_ in v.get("ids") or [v["id"]])
    assert Counter((domain, times) for (domain, _), times in ids.items()) == {
        ("wide", 1): 20,
        ("plain", 3): 10,
        ("indexed", 3): 10,
    }


def test_one_bad_row_at_the_end_means_that_nothing_is_sent(site, tmp_path):
    bad = tmp_path / "bad.csv"
    bad.write_text("a,b\n1,0\n1,maybe\n")
    done = site.streamacc("send", table(tmp_path / "good.csv", 50), bad)
    assert done.returncode == 2
    assert "bad.csv, line 3: 'maybe'" in done.stderr
    assert not has_topic(site, site.input)


def test_a_topic_that_may_not_be_created_is_named_with_its_command(site, tmp_path):
    site.config["kafka"]["create_topics"] = False
    done = site.streamacc("send", table(tmp_path / "spam.csv", 5))
    assert done.returncode == 2
    assert f"--create --topic {site.input}" in done.stderr


def test_native_records_are_not_sent_to_a_mapped_topic(site, tmp_path):
    site.config["inputs"] = {"*": {"preset": "kserve", "domain": "topic"}}
    done = site.streamacc("send", table(tmp_path / "spam.csv", 5))
    assert done.returncode == 2
    assert "maps every input topic" in done.stderr


def test_a_broker_that_is_away_is_one_line(site, tmp_path):
    away = site.config["kafka"]["bootstrap_servers"] = f"127.0.0.1:{free_port()}"
    done = site.streamacc("send", table(tmp_path / "spam.csv", 5), "--ignore", "truth")
    assert done.returncode == 1
    assert done.stderr == f"streamacc: no Kafka broker answers at {away} (connection refused)\n"


def test_a_broker_that_dies_midway_is_reported_with_how_far_we_got(tmp_path):
    with Broker(tmp_path) as broker:
        client = {"delivery_timeout_ms": 3000, "request_timeout_ms": 2000}
        config = parse_config({"kafka": {"bootstrap_servers": broker.bootstrap, "client": client}})
        rows = (Record("d", row, outputs={"a": 1}) for row in range(100))
        sending = send(config, "in", rows, rate=100)
        next(sending)
        broker.kill()
        with pytest.raises(StreamaccError, match="10 rows were sent, and up to 10 more"):
            list(sending)


def test_batches_keep_to_their_size_and_never_name_a_classifier_that_a_row_did_not():
    shapes = [{"a": 1}, {"a": 0, "b": None}, {"a": [0.2, 0.8], "b": "yes"}]
    rows = [Record(f"d{n % 2}", n or None, outputs=shapes[n % 3]) for n in range(600)]
    values = list(batched(rows, 400))
    assert max(map(len, values)) <= 400
    assert len(values) < 100
    assert sorted(examples(map(json.loads, values)), key=lambda example: example[1] or 0) == [
        (row.domain, row.id, row.outputs) for row in rows
    ]


def test_a_folder_of_models_is_sent_id_by_id_with_no_temporary_file(site, tmp_path, monkeypatch):
    (folder := tmp_path / "spam").mkdir()
    for model in "abc":
        rows = "".join(f"{row},{row % 2}\n" for row in range(50))
        (folder / f"{model}.csv").write_text("key,guess\n" + rows)
    (config := tmp_path / "send.yaml").write_text(yaml.safe_dump(site.config))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no-such-folder"))
    done = streamacc("send", folder, "-c", config, "--column", "id=key")
    assert done.code == 0, done.err
    values = sent(site)
    assert {value["domain"] for value in values} == {"spam"}
    assert [value["classifier"] for value in values] == list("abc") * 50
    assert all(len({value["id"] for value in values[at : at + 3]}) == 1 for at in range(0, 150, 3))

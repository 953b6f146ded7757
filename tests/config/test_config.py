import pytest

from streamacc import ConfigError
from streamacc._config.config import parse_config
from streamacc._files.config_file import load_config
from streamacc._summaries.key import TableKey


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    return loaded


BAD = {
    "[a]": "the config: expected `key: value` pairs",
    "windw: {}": "windw: unknown key; did you mean window?",
    "http: {zzz: 1}": "http.zzz: unknown key; the keys are host, port",
    "domains: {a: {treshold: 1}}": "domains.a.treshold: unknown key; did you mean threshold?",
    "http: {port: [1]}": "http.port: expected a single value",
    "http: {port: 1.5}": 'http.port: "1.5" is not a whole number',
    "http: {port: 70000}": "http.port: 70000 is past the last port",
    "http: {detailed_metrics: maybe}": '"maybe" is not true or false',
    "log: {level: loud}": '"loud" is not one of debug, info',
    "window: {duration: 1 hr}": '"1 hr" is not a duration above 0; write 1h, 30m or 45s',
    "window: {duration: 1m, pane: 1h}": "window.pane: the duration must hold from 1",
    "estimation: {prior_weight: -1}": '"-1" is not a number from 0 up',
    "estimation: {min_coverage: 2}": "estimation.min_coverage: write a share",
    "estimation: {methods: []}": "list at least one method",
    "estimation: {methods: [best]}": '"best" is not one of auto',
    "kafka: {input_topics: []}": "kafka.input_topics: at least one is needed",
    "kafka: {output_topic: a b}": '"a b" may hold only letters',
    "kafka: {output_topic: classifier-outputs}": "is already in use as input_topics",
    "limits: {classes: 5000}": "counts can hold at most 4,095",
    "defaults: {threshold: 50}": '"50" is not a number from 0 to 1',
    "defaults: {thresholds: {a: high}}": 'thresholds.a: "high" is not a number',
    "defaults: {thresholds: {a: 3}}": "3 is outside the classifier's scores, 0 to 1",
    "defaults: {range: {a: 3}}": "range.a: expected a list",
    "defaults: {range: {a: [1]}}": "expected 2 values, not 1",
    "defaults: {range: {a: [1, 0]}}": "write the lowest score, then the highest",
    "defaults: {classes: [a]}": "classes: list at least two",
    "defaults: {classes: [a, A.]}": '"a" and "A." are the same class',
    "defaults: {classes: [a, b], positive: c}": '"c" must be one of exactly two',
    "defaults: {aliases: {ok: fine}}": 'aliases.ok: "fine" is not one of the classes: 0, 1',
    "defaults: {missing: {a: 2}}": 'missing.a: "2" is not one of the classes',
    "{limits: {classes: 2}, defaults: {classes: [a, b, c]}}": "over limits.classes, 2",
    "defaults: {groups: [a, b]}": "as in [[bert, bert2]]",
    "defaults: {join: {timeout: 1h}}": "join.timeout: keep it below window.duration",
    "kafka: {output_topic: streamacc-state}": "in use as one of our own topics",
    "constraints: [{implies: [a, a]}]": "of distinct domains",
    "{constraints: [{implies: [a, b]}], defaults: {classes: [x, y, z]}}": "only binary ones link",
    "{constraints: [{implies: [a, b]}], domains: {a: {family: f}, b: {family: g}}}": "f and g",
    "http: {}\nhttp: {}": 'line 2: the key "http" is written twice',
    "http:\n\tport: 1": "indent with spaces",
    "http: {host: '${STREAMACC_UNSET}'}": "the environment variable STREAMACC_UNSET is not set",
    "http: {host: '${file:no-such-file}'}": "cannot read no-such-file",
    "http: &loop {host: *loop}": "cannot be read as a config",
    b"http: {host: caf\xe9}": "save it as UTF-8",
}


@pytest.mark.parametrize(("text", "message"), BAD.items(), ids=lambda text: str(text)[:40])
def test_a_bad_config_names_the_key_and_the_way_out(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert message in str(caught.value)


def test_an_empty_file_is_the_defaults(load):
    assert load("# nothing\n") == parse_config()


def test_a_syntax_error_does_not_quote_a_line_that_may_hold_a_password(load):
    with pytest.raises(ConfigError, match="line 1") as caught:
        load("kafka: {client: {sasl_plain_password: hunter2]}")
    assert "hunter2" not in str(caught.value)


def test_names_stay_text(load):
    settings = load("defaults: {classes: [no, 1.10, 007]}").domain("d")
    assert settings.class_names == ("no", "1.10", "007")


def test_zero_is_not_unset(load):
    config = load("{defaults: {threshold: 0}, estimation: {min_examples: 0}, limits: {domains: 0}}")
    assert config.domain("d").threshold == config.estimation.min_examples == 0
    assert config.limits.domains == 0


def test_values_come_from_the_environment_and_from_files(load, monkeypatch, tmp_path):
    monkeypatch.setenv("SERVERS", "127.0.0.1:1, 127.0.0.1:2")
    (secret := tmp_path / "group").write_text("team\n")
    config = load(
        f"kafka:\n  bootstrap_servers: ${{SERVERS}}\n  group_id: ${{file:{secret}}}\n"
        "defaults:\n  family: $${KEPT}"
    )
    assert config.kafka.bootstrap_servers == ("127.0.0.1:1", "127.0.0.1:2")
    assert (config.kafka.group_id, config.family("d")) == ("team", "${KEPT}")


def test_a_name_overrides_a_glob_and_a_glob_the_defaults(load):
    config = load(
        "window: {duration: 1h30m}\n"
        "domains: {ab: {threshold: 0.1}, 'a*': {threshold: 0.2, window: {examples: 5}}}"
    )
    assert [config.domain(name).threshold for name in ("ab", "ac", "b")] == [0.1, 0.2, 0.5]
    assert (config.domain("ab").window.duration, config.domain("ab").window.examples) == (5400, 5)


def test_the_fingerprint_follows_what_patterns_mean_and_nothing_else(load):
    plain = load("").panes_hash(TableKey("d"))
    assert load("estimation: {interval: 1s}").panes_hash(TableKey("d")) == plain
    for text in "defaults: {threshold: 0}", "defaults: {abstain: [x]}", "window: {pane: 5s}":
        assert load(text).panes_hash(TableKey("d")) != plain


def test_a_mapping_changes_only_the_domains_that_it_can_feed(load):
    mapped = load("inputs: {classifier-outputs: {domain: \"'a'\", outputs: value}}")
    assert [mapped.panes_hash(TableKey(d)) == load("").panes_hash(TableKey(d)) for d in "ab"] == [
        False,
        True,
    ]


def test_constraints_put_the_domains_that_they_link_in_one_family(load):
    config = load("constraints: [{implies: [bird, animal]}, {excludes: [animal, city]}]")
    assert [config.family(name) for name in ("bird", "city", "spam")] == ["animal"] * 2 + ["spam"]

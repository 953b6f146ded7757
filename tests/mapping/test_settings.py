import pytest

from streamacc._config.config import parse_config
from streamacc._config.mapping import input_of, meaning_of
from streamacc._errors import ConfigError
from streamacc._records.reader import TopicReader
from streamacc._summaries.key import TableKey

WHOLE = {"domain": "'spam'", "id": "key", "classifier": "topic", "output": "value.y"}


def config(inputs):
    return parse_config({"kafka": {"input_topics": ["m-a", "m-b", "native"]}, "inputs": inputs})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (WHOLE | {"domain": "spam"}, "domain: .*value.spam for a field, or \"'spam'\""),
        (WHOLE | {"filter": "value.env == prod"}, "filter: .*not at prod"),
        (WHOLE | {"filter": "value.n > 5"}, "filter: .*not JMESPath.*backticks"),
        (WHOLE | {"id": "headers.request-id"}, "id: .*not JMESPath.*dash"),
        (WHOLE | {"id": ""}, "id: .*not JMESPath"),
        (WHOLE | {"output": "[0]"}, "output: a path starts at"),
        (WHOLE | {"output": "top(value.y)"}, r"output: top\(\) is not one of.*argmax"),
        (WHOLE | {"output": "argmax(value.y, key)"}, "takes 1 in its brackets, not 2"),
        (WHOLE | {"clasifier": "key"}, "did you mean classifier"),
        (WHOLE | {"output": "row"}, "`rows` must say"),
        (WHOLE | {"rows": "row"}, "`rows` cannot start"),
        (WHOLE | {"outputs": "value.all"}, "drop `classifier`"),
        (WHOLE | {"id": None}, "write `id`, `classifier` and `output`"),
        (WHOLE | {"timestamp_unit": "ms"}, "needs a `timestamp`"),
        ({"preset": "kserve"}, "`domain` is needed"),
        ({"preset": "kfserving"}, "not one of kserve"),
        ({"preset": "opentelemetry"}, '"opentelemetry" is not one of .*opentelemetry-evaluations'),
    ],
)
def test_a_mapping_that_cannot_work_is_refused_before_any_record(entry, message):
    with pytest.raises(ConfigError, match=f"^inputs.m-a.*{message}"):
        config({"m-a": entry})


def test_an_entry_for_no_input_topic_is_refused():
    with pytest.raises(ConfigError, match=r"inputs\.m_a: it matches none of .*m-a, m-b"):
        config({"m_a": WHOLE})


def test_a_topics_own_entry_refines_a_glob_and_other_topics_stay_native():
    both = config({"m-a": {"output": "value.score"}, "m-*": WHOLE})
    assert input_of(both.inputs, "m-a").output == "value.score"
    assert input_of(both.inputs, "m-b").output == "value.y"
    assert TopicReader(both, "native").mapper is None


def test_the_fingerprint_follows_the_mapping_but_not_the_order_of_topics():
    changed = WHOLE | {"output": "value.z"}
    variants = [{}, {"m-a": WHOLE}, {"m-a": changed}, {"m-a": WHOLE, "m-b": changed}]
    prints = [config(inputs).panes_hash(TableKey("spam")) for inputs in variants]
    assert len(set(prints)) == len(prints)
    assert config({"m-b": changed, "m-a": WHOLE}).panes_hash(TableKey("spam")) == prints[-1]


def test_keys_that_were_not_written_stay_out_of_the_fingerprint():
    assert meaning_of(config({"m-a": WHOLE}).inputs, "spam") == [("m-a", WHOLE)]

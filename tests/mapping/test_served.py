"""What model servers and OpenTelemetry's Collector really write, through to the counts."""

import json
import struct

import numpy as np
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from streamacc._config.config import parse_config
from streamacc._counting.dry_run import DryRun
from streamacc._records.reader import TopicReader
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from tests.formats.messages import message_class
from tests.support.mapped import TOPIC
from tests.support.registry import StandIn
from tests.support.stream import Stream

HEADERS = {
    "ce_type": "org.kubeflow.serving.inference.response",
    "ce_id": "r",
    "ce_inferenceservicename": "bert",
    "type": "io.seldon.serving.inference.response",
    "requestid": "r",
    "modelid": "bert",
}
SPAM_FIRST = {"classes": ["spam", "ham"], "positive": "spam"}
TOPICS = {"classes": ["news", "sport", "other"]}


def records(preset, value, domain=None, **keys):
    entry = {"preset": preset, "domain": "'d'", **keys}
    config = parse_config({"inputs": {TOPIC: entry}, "defaults": domain})
    written = value if isinstance(value, bytes) else json.dumps(value).encode()
    headers = [(name, text.encode()) for name, text in HEADERS.items()]
    return config, TopicReader(config, TOPIC, SchemaStore(config)).records(None, written, headers)


def classes(*arguments, **keys):
    """The class that each example counts as."""
    config, rows = records(*arguments, **keys)
    dry_run = DryRun(config)
    dry_run.take(rows, 1e9, 1e9)
    return [dry_run.reading(row).outputs["bert"][1] for row in rows]


def frame(**columns):
    tensors = [
        {"name": name, "shape": [len(data)], "datatype": "FP64", "data": data}
        for name, data in columns.items()
    ]
    return {"model_name": "bert", "id": "r", "outputs": tensors}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"names": ["ham", "spam"], "ndarray": [[0.9, 0.1]]}, "ham"),
        ({"names": ["Ham", "Spam"], "tensor": {"shape": [1, 2], "values": [0.9, 0.1]}}, "ham"),
        ({"names": ["ham"], "ndarray": [[0.9]]}, "ham"),
        ({"names": ["t:0", "t:1"], "ndarray": [[0.9, 0.1]]}, "spam"),
        ({"names": ["0", "1"], "ndarray": [[0.9, 0.1]]}, "spam"),
        ({"names": ["proba"], "ndarray": [[0.9]]}, "spam"),
        ({"names": [], "ndarray": ["ham"]}, "ham"),
    ],
)
def test_seldon_s_names_order_the_scores_if_they_are_classes(data, expected):
    assert classes("seldon", {"data": data}, SPAM_FIRST) == [expected]


def test_an_expression_of_the_user_s_own_still_sees_the_row_as_written():
    value = {"data": {"names": ["ham", "spam"], "ndarray": [[0.9, 0.1]]}}
    assert classes("seldon", value, SPAM_FIRST, output="row[1]") == ["ham"]


@pytest.mark.parametrize("predictions", [[1, 0, 2], [1.0, 0.0, 2.0], [[1], [0], [2]]])
def test_a_server_s_class_indexes_are_places_in_the_classes(predictions):
    assert classes("kserve", {"predictions": predictions}, TOPICS) == ["sport", "news", "other"]


def test_numbers_that_are_classes_or_aliases_stay_so_and_no_index_is_past_the_end():
    assert classes("kserve", {"predictions": [1]}, {"classes": ["1", "2", "3"]}) == ["1"]
    assert classes("kserve", {"predictions": [1]}, TOPICS, aliases={"1": "news"}) == ["news"]
    for wrong in 3, -1, 0.5:
        with pytest.raises(Rejection):
            classes("kserve", {"predictions": [wrong]}, TOPICS)


ZERO = [0, "0", {"label": 0, "score": 0.9}]
BY_NUMBER = [
    {"0": 0.9, "1": 0.1},
    {"0": 0.9},
    [{"label": "1", "score": 0.1}, {"label": "0", "score": 0.9}],
]


@pytest.mark.parametrize(("whole_numbers", "expected"), [("labels", "ham"), ("indexes", "spam")])
def test_a_class_s_number_means_the_same_wherever_it_is_written(whole_numbers, expected):
    for value in (
        *({"predictions": [output]} for output in (*ZERO, *BY_NUMBER)),
        frame(**{"1": [0.1], "0": [0.9]}),
        {"data": {"names": ["0", "1"], "ndarray": [[0.9, 0.1]]}},
    ):
        assert classes("kserve", value, SPAM_FIRST, whole_numbers=whole_numbers) == [expected]
    value = {"predictions": [[0.9, 0.1], 1.0]}
    assert classes("kserve", value, SPAM_FIRST, whole_numbers=whole_numbers) == ["spam", "spam"]


def test_where_the_positive_is_first_scores_go_by_place_and_a_bare_number_is_refused():
    assert classes("kserve", {"predictions": BY_NUMBER}, SPAM_FIRST) == ["spam"] * 3
    assert classes("kserve", {"predictions": [{"2": 0.6, "0": 0.4}]}, TOPICS) == ["other"]
    for output in *ZERO, 1:
        with pytest.raises(Rejection, match="whole_numbers to indexes or to labels"):
            classes("kserve", {"predictions": [output]}, SPAM_FIRST)


def test_a_late_label_may_be_an_index_too():
    entry = {"domain": "'d'", "id": "key", "label": "value", "whole_numbers": "indexes"}
    kafka = {"truth_topics": ["truth"]}
    defaults = SPAM_FIRST | {"truth": {"reported": "random", "within": "1h"}}
    config = parse_config({"kafka": kafka, "inputs": {"truth": entry}, "defaults": defaults})
    assert TopicReader(config, "truth").records(b"r", b"0", [])[0].label == "spam"


@pytest.mark.parametrize("preset", ["kserve", "open-inference", "seldon"])
def test_a_data_frame_of_scores_has_a_tensor_for_each_class(preset):
    assert classes(preset, frame(**{"0": [0.9, 0.2], "1": [0.1, 0.8]})) == ["0", "1"]
    assert classes(preset, frame(ham=[0.9, 0.2], spam=[0.1, 0.8]), SPAM_FIRST) == ["ham", "spam"]


def test_other_columns_leave_the_first_tensor_to_count_with_a_warning_if_they_sum_to_one(caplog):
    assert classes("kserve", frame(label=[1, 0], confidence=[0.6, 0.7])) == ["1", "0"]
    assert not caplog.text
    unknown = frame(p_no=[0.9], p_yes=[0.1])
    assert classes("kserve", unknown) == ["1"]
    assert "name them under `aliases`" in caplog.text
    assert classes("kserve", unknown, aliases={"p_no": "0", "p_yes": "1"}) == ["0"]


def test_tensorflow_serving_s_columnar_form_has_a_row_for_each_example():
    assert classes("kserve", {"outputs": [[0.1, 0.9]]}) == ["1"]
    assert classes("seldon", {"outputs": [[0.1], [0.9]]}) == ["0", "1"]
    assert classes("kserve", {"outputs": [0.1, 0.9]}) == ["0", "1"]


RESPONSE = """
message Contents { repeated int64 int64_contents = 3; repeated float fp32_contents = 6;
  repeated bytes bytes_contents = 8; }
message Parameter { oneof choice { bool bool_param = 1; string string_param = 3; } }
message Tensor { string name = 1; string datatype = 2; repeated int64 shape = 3;
  Contents contents = 5; }
message Response { string model_name = 1; string id = 3; map<string, Parameter> parameters = 4;
  repeated Tensor outputs = 5; repeated bytes raw_output_contents = 6; }"""


def test_open_inference_in_protobuf_reads_as_its_json_does():
    response = message_class("Response", RESPONSE)
    texts = b"".join(struct.pack("<I", len(text)) + text for text in (b"no", b"yes"))
    for datatype, data, contents, raw in [
        ("INT64", [0, 1], "int64_contents", np.array([0, 1], "<i8").tobytes()),
        ("FP32", [0.7, 0.0], "fp32_contents", np.array([0.7, 0], "<f4").tobytes()),
        ("BYTES", ["no", "yes"], "bytes_contents", texts),
    ]:
        tensor = {"name": "out", "datatype": datatype, "shape": [2, 1]}
        twin = {"model_name": "bert", "id": "r", "outputs": [tensor | {"data": data}]}
        typed = {contents: [item.encode() if datatype == "BYTES" else item for item in data]}
        common = {"model_name": "bert", "id": "r", "parameters": {"v": {"string_param": "3"}}}
        expected = records("open-inference", twin, version="'3'")[1]
        assert len(expected) == 2
        for message in (
            response(**common, outputs=[tensor | {"contents": typed}]),
            response(**common, outputs=[tensor], raw_output_contents=[raw]),
        ):
            value = message.SerializeToString()
            assert records("open-inference", value, version="value.parameters.v")[1] == expected


@pytest.mark.parametrize("has_registry", [False, True])
@pytest.mark.parametrize("preset", ["open-inference", "seldon-core-2"])
def test_a_response_reads_alike_in_a_registry_s_frame(preset, has_registry):
    tensor = {"datatype": "FP32", "shape": [1], "contents": {"fp32_contents": [0.7]}}
    bare = message_class("Response", RESPONSE)(model_name="bert_1", id="r", outputs=[tensor])
    with StandIn() as registry:
        registry.register("s", {"schemaType": "PROTOBUF", "schema": f'syntax="proto3";{RESPONSE}'})
        inputs = {TOPIC: {"preset": preset, "domain": "'d'"}}
        section = {"url": registry.url} if has_registry else None
        config = parse_config({"inputs": inputs, "schema_registry": section})
        reader = TopicReader(config, TOPIC, SchemaStore(config))
        for prefix in b"", b"\0\0\0\0\1\2\6":
            assert reader.records(None, prefix + bare.SerializeToString(), [])[0].output == 0.7


def otlp(events):
    """A Collector's batch in both encodings. Each event is a service, a span and attributes."""
    request, as_json = ExportLogsServiceRequest(), []
    for service, span, attributes in events:
        of_resource = request.resource_logs.add()
        of_resource.resource.attributes.add(key="service.name", value={"string_value": service})
        log = of_resource.scope_logs.add().log_records.add(span_id=bytes.fromhex(span))
        pairs = []
        for key, item in attributes.items():
            kind = "string" if isinstance(item, str) else "double"
            log.attributes.add(key=f"gen_ai.{key}", value={f"{kind}_value": item})
            pairs.append({"key": f"gen_ai.{key}", "value": {f"{kind}Value": item}})
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
        logs = [{"logRecords": [{"spanId": span, "attributes": pairs}]}]
        as_json.append({"resource": resource, "scopeLogs": logs})
    return request.SerializeToString(), json.dumps({"resourceLogs": as_json}).encode()


def evaluation(service, metric, score, span="eee19b7ec3c1b174", response=""):
    kind = "label" if isinstance(score, str) else "value"
    scored = {"evaluation.name": metric, f"evaluation.score.{kind}": score}
    return service, span, scored | ({"response.id": response} if response else {})


def test_an_evaluation_s_metric_is_its_domain_and_its_response_or_else_its_span_its_id():
    events = [
        evaluation("small", "Relevance", 0.0),
        ("web", "", {"request.model": "large"}),
        evaluation("large", "Toxicity", "pass", span="0" * 16, response="r"),
        evaluation("large", "Toxicity", "fail", response="s"),
    ]
    protobuf, as_json = otlp(events)
    for value in protobuf, as_json:
        rows = records("opentelemetry-evaluations", value, domain=None)[1]
        assert [(row.classifier, row.id, row.output) for row in rows] == [
            ("small", "eee19b7ec3c1b174", 0),
            ("large", "r", "pass"),
            ("large", "s", "fail"),
        ]


def test_a_foreign_event_is_rejected_alone():
    stream = Stream(inputs={TOPIC: {"preset": "opentelemetry-evaluations"}})
    good = [evaluation("small", "Relevance", 0.9, span=f"{n + 1:016x}") for n in range(99)]
    foreign = [evaluation("small", "Tone", "polite"), ("small", "", {"evaluation.name": "Length"})]
    stream.send(otlp([foreign[0], *good, foreign[1]])[1])
    assert stream.examples(after=100) == {"Relevance": 99}
    assert sum(stream.rejected.values()) == 1

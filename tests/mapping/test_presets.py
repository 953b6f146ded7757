"""Each sample has the shape that the source's specification, or its logger's code, gives."""

import base64
import json

import pytest

from streamacc._records.rejection import Rejection
from tests.support.mapped import mapped

KSERVE = {"preset": "kserve", "domain": "'spam'"}
OPEN_INFERENCE = {"preset": "open-inference", "domain": "'spam'"}
EVENT = {
    "specversion": "1.0",
    "type": "org.kubeflow.serving.inference.response",
    "source": "http://localhost:9081/",
    "id": "r",
    "inferenceservicename": "bert",
    "component": "predictor",
}
BINARY = {f"ce_{name}": text for name, text in EVENT.items()}
STRUCTURED = {"content-type": "application/cloudevents+json; charset=UTF-8"}
V1 = {"predictions": [0.9, 0.2]}


def response(shape, data):
    tensor = {"name": "scores", "datatype": "FP32", "shape": shape, "data": data}
    return {"model_name": "bert", "model_version": "3", "id": "r", "outputs": [tensor]}


def two_rows(first=0.9, second=0.2, classifier="bert"):
    common = {"domain": "spam", "classifier": classifier}
    return [common | {"id": "r/0", "output": first}, common | {"id": "r/1", "output": second}]


@pytest.mark.parametrize(
    ("value", "headers"),
    [
        (V1, BINARY),
        ({"predictions": [[0.9], [0.2]]}, BINARY),
        (response([2], [0.9, 0.2]), BINARY),
        (EVENT | {"data": V1}, STRUCTURED),
        (EVENT | {"data": V1}, {}),
        (EVENT | {"data": V1}, STRUCTURED | BINARY),
        (EVENT | {"data": json.dumps(V1)}, STRUCTURED),
        (EVENT | {"data_base64": base64.b64encode(json.dumps(V1).encode()).decode()}, STRUCTURED),
    ],
)
def test_kserve_reads_alike_in_every_mode_and_protocol(value, headers):
    assert mapped(KSERVE, value, headers) == two_rows()


def test_kserve_leaves_out_requests_whatever_they_hold():
    request = "org.kubeflow.serving.inference.request"
    assert mapped(KSERVE, b"\x89PNG", BINARY | {"ce_type": request}) == []
    assert mapped(KSERVE, EVENT | {"type": request, "data_base64": "iVBORw=="}, STRUCTURED) == []


def test_a_filter_adds_to_the_presets():
    entry = KSERVE | {"filter": "headers.ce_component == 'predictor'"}
    assert mapped(entry, V1, BINARY) == two_rows()
    assert mapped(entry, V1, BINARY | {"ce_component": "transformer"}) == []
    assert mapped(entry, V1, BINARY | {"ce_type": "other"}) == []


def test_what_is_no_cloud_event_is_rejected_rather_than_filtered_out():
    with pytest.raises(Rejection, match="not a CloudEvent"):
        mapped(KSERVE, V1)


@pytest.mark.parametrize("data", [[0.1, 0.9, 0.8, 0.2], [[0.1, 0.9], [0.8, 0.2]]])
def test_a_tensor_is_cut_into_rows_whether_flat_or_nested(data):
    assert mapped(OPEN_INFERENCE, response([2, 2], data)) == two_rows([0.1, 0.9], [0.8, 0.2])


def test_a_tensor_can_be_chosen_by_name_and_a_version_told_apart():
    value = response([2, 1], [0.9, 0.2])
    value["outputs"].insert(0, {"name": "embedding", "shape": [1], "data": [5]})
    entry = OPEN_INFERENCE | {
        "rows": "value.outputs[?name == 'scores'] | [0]",
        "version": "value.model_version",
    }
    assert mapped(entry, value) == two_rows(classifier="bert@3")


@pytest.mark.parametrize(
    ("shape", "data"), [([3], [1, 0]), ([-1, -2], [1, 0]), ("2", [1, 0]), ([2], None)]
)
def test_a_tensor_that_does_not_fit_its_shape_is_rejected(shape, data):
    with pytest.raises(Rejection, match="tensor"):
        mapped(OPEN_INFERENCE, response(shape, data))


@pytest.mark.parametrize(
    "value",
    [
        {"data": {"names": ["p"], "ndarray": [[0.9], [0.2]]}},
        {"data": {"tensor": {"shape": [2, 1], "values": [0.9, 0.2]}}},
        V1,
        response([2], [0.9, 0.2]),
    ],
)
def test_seldon_reads_responses_in_each_of_its_protocols(value):
    entry = {"preset": "seldon", "domain": "'spam'"}
    headers = {"type": "io.seldon.serving.inference.response", "requestid": "r", "modelid": "bert"}
    assert mapped(entry, value, headers) == two_rows()
    assert mapped(entry, value, headers | {"type": "io.seldon.serving.inference.request"}) == []


def test_seldon_core_2_s_versions_are_those_of_one_classifier():
    value = response([2], [0.9, 0.2]) | {"model_name": "spam_bert_12", "model_version": "1"}
    entry = {"preset": "seldon-core-2", "domain": "'spam'"}
    assert mapped(entry, value) == two_rows(classifier="spam_bert@12")
    assert mapped(OPEN_INFERENCE, value) == two_rows(classifier="spam_bert_12")


def test_base64_may_hold_lines_of_csv_but_only_text():
    rows = "split(from_base64(value.data), '\n')[?@]"
    entry = {"domain": "'spam'", "id": "'r'", "classifier": "'bert'", "rows": rows, "output": "row"}
    assert mapped(entry, {"data": base64.b64encode(b"0.9\n0.2\n").decode()}) == two_rows(
        "0.9", "0.2"
    )
    for data in "/w==", "0.9":
        with pytest.raises(Rejection, match="rows gives a function"):
            mapped(entry, {"data": data})


def test_evaluations_that_are_named_for_their_judge_are_picked_out_of_other_logs():
    def log(attributes):
        pairs = [
            {"key": f"gen_ai.{key}", "value": {"stringValue" if v == str(v) else "doubleValue": v}}
            for key, v in attributes.items()
        ]
        return {"spanId": "eee19b7ec3c1b174", "attributes": pairs}

    logs = [
        log({"evaluation.name": "a", "response.id": "r", "evaluation.score.label": "pass"}),
        log({"request.model": "other"}),
        {"body": {"stringValue": "started"}},
        log({"evaluation.name": "b", "evaluation.score.value": 0.0}),
    ]
    value = {"resourceLogs": [{"scopeLogs": [{"logRecords": logs[:2]}, {"logRecords": logs[2:]}]}]}
    entry = {
        "preset": "opentelemetry-evaluations",
        "domain": "'qa'",
        "id": 'row.attributes."gen_ai.response.id" || row.spanId',
        "classifier": 'row.attributes."gen_ai.evaluation.name"',
    }
    assert mapped(entry, value) == [
        {"domain": "qa", "id": "r", "classifier": "a", "output": "pass"},
        {"domain": "qa", "id": "eee19b7ec3c1b174", "classifier": "b", "output": 0.0},
    ]

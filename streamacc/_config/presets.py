"""The keys of `inputs` that each preset fills in, for the shapes that serving systems log."""


def _attribute(name: str) -> str:
    """OTLP's JSON lists attributes as {"key": ..., "value": {"stringValue": ...}}."""
    return f"(row.attributes[?key == '{name}'].value.*[] | [0])"


PRESETS = {
    # KServe's logger, with either version of its prediction protocol.
    "kserve": {
        "filter": "headers.ce_type == 'org.kubeflow.serving.inference.response'",
        "rows": "not_null(value.predictions, value.outputs[0])",
        "id": "headers.ce_id",
        "classifier": "headers.ce_inferenceservicename",
        "output": "row",
    },
    # A response of the Open Inference Protocol, in JSON.
    "open-inference": {
        "rows": "value.outputs[0]",
        "id": "value.id",
        "classifier": "value.model_name",
        "output": "row",
    },
    # Seldon Core 1's Kafka logger, with its own protocol, TensorFlow's or Open Inference.
    "seldon": {
        "filter": "headers.type == 'io.seldon.serving.inference.response'",
        "rows": "not_null(value.data.ndarray, value.data.tensor.{shape: shape, data: values},"
        " value.predictions, value.outputs[0])",
        "id": "headers.requestid",
        "classifier": "headers.modelid",
        "output": "row",
    },
    # OpenTelemetry's gen_ai.evaluation.result events, among logs in OTLP's JSON encoding.
    "opentelemetry": {
        "rows": "value.resourceLogs[].scopeLogs[].logRecords[]",
        "filter": _attribute("gen_ai.evaluation.name"),
        "id": f"{_attribute('gen_ai.response.id')} || row.spanId",
        "classifier": _attribute("gen_ai.evaluation.name"),
        "output": f"not_null({_attribute('gen_ai.evaluation.score.label')},"
        f" {_attribute('gen_ai.evaluation.score.value')})",
    },
}

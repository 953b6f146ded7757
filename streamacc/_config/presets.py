"""The keys of `inputs` that each preset fills in, for the shapes that serving systems log."""

# A preset's `rows` is `value` where finding them takes more than a path: see `_records`.
SERVING = ("kserve", "open-inference", "seldon", "seldon-core-2")
OPENTELEMETRY = "opentelemetry-evaluations"
PRESETS = {
    # KServe's logger, with either version of its prediction protocol.
    "kserve": {
        "filter": "headers.ce_type == 'org.kubeflow.serving.inference.response'",
        "rows": "value",
        "id": "headers.ce_id",
        "classifier": "headers.ce_inferenceservicename",
        "output": "row",
    },
    # A response of the Open Inference Protocol.
    "open-inference": {
        "rows": "value",
        "id": "value.id",
        "classifier": "value.model_name",
        "output": "row",
    },
    # Seldon Core 1's Kafka logger, with its own protocol, TensorFlow's or Open Inference.
    "seldon": {
        "filter": "headers.type == 'io.seldon.serving.inference.response'",
        "rows": "value",
        "id": "headers.requestid",
        "classifier": "headers.modelid",
        "output": "row",
    },
    # Seldon Core 2 calls the second version of the model iris `iris_2`.
    "seldon-core-2": {
        "rows": "value",
        "id": "value.id",
        "classifier": "join('_', split(value.model_name, '_')[:-1])",
        "version": "split(value.model_name, '_')[-1]",
        "output": "row",
    },
    # OpenTelemetry's gen_ai.evaluation.result events, among other logs.
    OPENTELEMETRY: {
        "rows": "value",
        "filter": 'row.attributes."gen_ai.evaluation.name"',
        "domain": 'row.attributes."gen_ai.evaluation.name"',
        # The SDK stamps whichever span is current, which may be the evaluator's own.
        "id": 'row.attributes."gen_ai.response.id" || row.spanId',
        "classifier": 'row.resource."service.name"',
        "output": 'not_null(row.attributes."gen_ai.evaluation.score.label",'
        ' row.attributes."gen_ai.evaluation.score.value")',
    },
}

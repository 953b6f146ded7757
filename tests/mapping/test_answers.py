"""The daemon and the answer's JSON Schema agree on what a skip is."""

import json

import pytest
from jsonschema import Draft202012Validator

from streamacc._records.decoding import json_decoder
from streamacc._records.record import AnswerRecord
from streamacc._records.rejection import Rejection
from tests.support.manual import schema

SCHEMA = schema("audit-answer")
ANSWER = {"domain": "spam", "id": "m-17", "label": 1}

fits_the_schema = Draft202012Validator(SCHEMA).is_valid


def decoded(answer):
    return json_decoder(1000, AnswerRecord)(json.dumps(answer).encode())


@pytest.mark.parametrize("skip", ["true", "no", 1, 0, None, {}])
def test_a_skip_that_is_no_boolean_is_rejected_by_name(skip):
    answer = ANSWER | {"skip": skip}
    with pytest.raises(Rejection, match=r"Expected `bool`.*skip"):
        decoded(answer)
    assert not fits_the_schema(answer)


def test_a_label_may_bring_its_outputs_and_segments_and_say_that_it_is_no_skip():
    answer = ANSWER | {"skip": False, "outputs": {"bert": 0.9}, "segments": {"country": "DE"}}
    assert decoded(answer) == AnswerRecord(**answer)
    assert fits_the_schema(answer)

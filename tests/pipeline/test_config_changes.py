"""What a change of `inputs` costs: only the domains that a changed mapping may feed."""

import base64

import pytest

from streamacc._config.config import parse_config
from streamacc._config.fingerprint import Fingerprint
from streamacc._estimating.domain import OwnedDomain
from streamacc._summaries.key import TableKey
from streamacc._wire.counts import Message
from streamacc._wire.framing import unpack
from streamacc._wire.state import State

ANY = {"domain": "value.domain", "outputs": "value.outputs"}
CHANGED = ANY | {"outputs": "value.other"}
FRAUD = ANY | {"domain": "'fraud'"}


def fingerprint(inputs, table=TableKey("spam"), **sections):  # noqa: B008 - it is frozen
    topics = {"input_topics": ["m-a", "m-b", "n-a"]}
    config = parse_config({"kafka": topics, "inputs": inputs, **sections})
    return Fingerprint.of_panes(config, table)


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ({}, {"m-a": ANY}, True),
        ({"m-a": ANY}, {"m-a": ANY, "m-b": CHANGED, "n-*": ANY}, True),
        ({"m-a": ANY}, {"m-*": ANY}, True),
        ({"m-a": ANY, "m-b": FRAUD}, {"m-a": ANY, "m-b": FRAUD | {"outputs": "value"}}, True),
        ({"m-*": FRAUD}, {"m-*": FRAUD, "m-b": {"outputs": "value"}}, True),
        ({"m-a": ANY}, {"m-a": CHANGED}, False),
        ({"m-a": ANY}, {"m-a": CHANGED, "m-b": ANY}, False),
        ({"m-*": ANY}, {"m-*": ANY, "m-b": {"aliases": {"1": "0", "0": "1"}}}, False),
    ],
)
def test_counts_hold_in_both_directions_unless_a_shared_topic_is_read_otherwise(old, new, kept):
    first, second = fingerprint(old), fingerprint(new)
    assert second.accepts(first.hash, first.parts) == kept
    assert first.accepts(second.hash, second.parts) == kept
    stricter = fingerprint(new, defaults={"threshold": 0.7})
    assert not stricter.accepts(first.hash, first.parts)


def test_a_linked_table_follows_the_mappings_of_its_domains():
    def linked(inputs):
        constraints = [{"excludes": ["fraud", "spam"]}]
        return fingerprint(inputs, TableKey("fraud", linked=True), constraints=constraints)

    old = linked({"m-a": FRAUD})
    assert linked({"m-a": FRAUD, "m-b": ANY}).accepts(old.hash, old.parts)
    assert not linked({"m-a": FRAUD | {"outputs": "value"}}).accepts(old.hash, old.parts)


def test_a_hash_that_was_stored_without_parts_outlives_one_added_entry():
    old = fingerprint({"m-*": ANY}).hash
    assert fingerprint({"m-*": ANY, "n-a": CHANGED}).accepts(old, None)
    assert not fingerprint({"m-*": CHANGED, "n-a": ANY}).accepts(old, None)
    assert not fingerprint({"m-*": ANY, "m-b": CHANGED}).accepts(old, None)


# As they were first stored. Never regenerate them.
STORED_PART = (
    "AYqkdHlwZaRwYXJ0o3J1bqFypm51bWJlcgCmZG9tYWlupHNwYW2rZmluZ2VycHJpbnSwMGRmMmJjZTNjNGQ5NzRjY6Rw"
    "YW5lAaNlbmTLQF4AAAAAAACldGFibGWDq2NsYXNzaWZpZXJzkqNjMDCjYzAxpWNlbGxzxAQgAAEApmNvdW50c8QIAwAA"
    "AAAAAACsY2xvc2VkX2Fsb25lA6poYXNoX3BhcnRzgqCwNTNhMmZjMTE1NTY3OTZhOKNtLWGwZjE0NWRjMTM5Yzk5YzBm"
    "OQ=="
)
STORED_ENTRY = (
    "AYSkdHlwZaRtZW1vp21lYW5pbmewZjY1MjVjZjE3YzQ5ODFiZadwYXlsb2FkxAVlbnRyeapoYXNoX3BhcnRzgqCwMDFl"
    "YWUzY2YxMjg3OGM5ZKNtLWGwZjE0NWRjMTM5Yzk5YzBmOQ=="
)


def test_stored_parts_of_hashes_outlive_added_entries():
    inputs = {"m-a": ANY, "m-b": CHANGED, "n-a": FRAUD}
    part = unpack(base64.b64decode(STORED_PART), Message)
    assert part.closed_alone == part.table.table().examples == 3
    assert fingerprint(inputs).accepts(part.panes_hash, part.hash_parts)
    config = parse_config({"kafka": {"input_topics": list(inputs)}, "inputs": inputs})
    entry = unpack(base64.b64decode(STORED_ENTRY), State)
    assert OwnedDomain(config, "spam").can_use("drift", entry)
    assert not OwnedDomain(config.overridden({"threshold": 0.7}), "spam").can_use("drift", entry)

from tests.support.stream import Stream, codes


def joined(id_of):
    stream = Stream()
    outputs = (
        {"domain": "spam", "id": example, "classifier": name, "output": n % 2}
        for n in range(200)
        for name in "abc"
        if (example := id_of(name, n))
    )
    return stream.send(*outputs).refresh(after=100)["spam"]


def test_outputs_whose_ids_never_meet_are_warned_of():
    for id_of, names in [
        (lambda name, n: f"{name}-{n}", ("a", "b", "c")),
        (lambda name, n: f"own-{n}" if name == "c" else f"m-{n}", ("c",)),
    ]:
        (warning,) = (w for w in joined(id_of).warnings if w.code == "outputs_seldom_meet")
        assert warning.classifiers == names
        assert f"{200 * len(names)} outputs" in warning.message


def test_a_sample_that_is_judged_and_rules_that_seldom_fire_are_not():
    sampled = joined(lambda name, n: f"m-{n}" if name == "a" or n < 25 else None)
    rules = [{"domain": "spam", "outputs": {"abc"[n % 3]: 1}} for n in range(300)]
    assert "outputs_seldom_meet" not in codes(sampled) | codes(
        Stream().send(*rules).refresh()["spam"]
    )

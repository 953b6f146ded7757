from tests.faults.nell import join_through_a_kill


def test_nell_joined_through_a_kill_gives_the_counts_of_the_wide_form(broker, tmp_path, data):
    paths = [data / "nell" / f"{domain}.csv" for domain in ("beverage", "fruit")]
    assert join_through_a_kill(broker, tmp_path, paths) == 37_843

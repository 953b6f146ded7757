"""What the terminal says of each kind of record."""

import re

from rich.console import Console

from streamacc._views.terminal import render, stdout_console
from tests.web.views import contest, estimate, figures, incident, segmented, sensors, view


def printed(capsys, *views):
    stdout_console().print(render({each.leading.domain: each for each in views}))
    return re.sub(" +", " ", capsys.readouterr().out)


def test_the_present_leads_with_its_basis_and_noise_is_not_shown_as_accuracy(capsys):
    text = printed(capsys, incident())
    assert "classifier by agreement by audit, over 7 days" in text
    assert "bert 19.40% 3.40% [2.0–5.0%] 80.6% 80.6% degraded, was 3.0%" in text
    assert "±" not in text


def test_labels_lead_whatever_the_order_of_methods_and_a_challenger_has_its_verdict(capsys):
    assert "better -7.7 (-10.0 to -5.0)" in printed(capsys, view(contest()))
    text = printed(capsys, view(estimate("churn", {"next": figures(0.02)}), contest()))
    assert "classifier by fresh labels by agreement" in text
    assert "next 20.10% [17.0–23.5%] 2.00%" in text


def test_a_narrow_terminal_breaks_no_figure_and_says_what_it_leaves_out(capsys):
    others = (estimate("churn", {"next": figures(0.1)}, method=m) for m in ("auto", "ar", "map"))
    Console(width=80).print(render({"churn": view(contest(), *others)}))
    text = capsys.readouterr().out
    assert {"20.10%", "[17.0–23.5%]", "better", "(calibrated)"} <= set(text.split())
    assert "A wider terminal also shows recall." in text


def test_the_truth_comes_first_and_gives_the_order(capsys):
    text = printed(capsys, view(estimate(), truth={"bert": 0.3, "judge": 0.2, "rules": 0.1}))
    assert re.findall(r"(\w+) ([\d.]+)% ([\d.]+)%", text)[:2] == [
        ("rules", "10.00", "20.00"),
        ("judge", "20.00", "10.00"),
    ]


def test_segments_are_listed_with_the_degraded_first_and_their_values_stay_text(capsys):
    text = printed(capsys, view(segmented(value="[red]\x1b[2J")))
    assert text.index("[red]\\x1b[2J 812 35.0% degraded 10.0%") < text.index("FR 9,000 5.0%")


def test_agreement_on_values_and_answers_is_said_to_give_only_unshared_error(capsys):
    text = printed(capsys, view(sensors()), view(estimate(kind="answers")))
    assert "unshared RMSE (auto)" in text
    assert "kerb 12.5" in text
    assert "does not share" in text
    assert "the error that is not shared" in text

"""What the terminal says of each kind of record."""

import re
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed
from rich.console import Console

from streamacc._results import ClassifierEstimate, Drift, Segment, SegmentEstimate
from streamacc._views.terminal import render, stdout_console
from tests.web.views import (
    contest,
    estimate,
    figures,
    incident,
    metrics,
    prompts,
    segmented,
    sensors,
    view,
)


def printed(capsys, *views):
    stdout_console().print(render({each.leading.domain: each for each in views}))
    return re.sub(" +", " ", capsys.readouterr().out)


def test_the_present_leads_with_its_basis_and_noise_is_not_shown_as_accuracy(capsys):
    text = printed(capsys, incident())
    assert "Figures by fresh labels" in text
    assert text.count("by fresh labels") == 2  # once more, for the prevalence
    assert "bert 19.40% [15.0–24.0] 80.6% 80.6% 80.6% 90.3% 3.40% [2.0–5.0] degraded, was" in text
    assert "±" not in text


def test_labels_lead_whatever_the_order_of_methods_and_a_challenger_has_its_verdict(capsys):
    assert "better by 7.7 (5.0–10.0)" in printed(capsys, view(contest()))
    text = printed(capsys, view(estimate("churn", {"next": figures(0.02)}), contest()))
    assert "Figures by fresh labels" in text
    assert "error (calibrated) by agreement precision" in text
    assert re.search(r"next 20.10% \[17.0–23.5] 2.00%", text)


def test_a_narrow_terminal_breaks_no_figure_and_says_what_it_leaves_out(capsys):
    others = (estimate("churn", {"next": figures(0.1)}, method=m) for m in ("auto", "ar", "map"))
    Console(width=80).print(render({"churn": view(contest(), *others)}))
    text = capsys.readouterr().out
    assert {"20.10%", "[17.0–23.5]", "better", "(calibrated)"} <= set(text.split())
    assert "by 7.7 (5.0–10.0)" in text
    assert {"precision", "recall"} <= set(text.split("A wider")[0].split())
    assert "also shows error (auto), error (ar) and error (map)." in " ".join(text.split())


def test_the_truth_comes_first_and_gives_the_order(capsys):
    text = printed(capsys, view(estimate(), truth={"bert": 0.3, "judge": 0.2, "rules": 0.1}))
    assert re.findall(r"(\w+) ([\d.]+)% ([\d.]+)%", text)[:2] == [
        ("rules", "10.00", "20.00"),
        ("judge", "20.00", "10.00"),
    ]


def test_segments_are_listed_with_the_degraded_first_and_their_values_stay_text(capsys):
    text = printed(capsys, view(segmented(value="[red]\x1b[2J")))
    assert text.index("[red]\\x1b[2J bert 35.0% degraded") < text.index("FR bert 5.0%")


def test_segments_rest_on_the_labels_and_keep_the_leading_record_s_alarm(capsys):
    bad = SegmentEstimate(error=0.01, drift=Drift(0.0, degraded=True))
    listed = estimate("pass", {"judge-0": figures(0.03)})
    listed = changed(listed, segments=(Segment("prompt", "B", 5_000, {"judge-0": bad}),))
    text = printed(capsys, replace(view(listed), unlisted=prompts(judges=1)))
    assert "prevalence by fresh labels: 26.0% [23.0–29.0%]" in text
    assert "B 5,000 351 25.5% [22.5–28.5] 31.0% [29.0–33.0] degraded 69.0% [67.0–71.0]" in text


@pytest.mark.parametrize("arms", ["AB", "ABCDEFGHIJKLMNOPQRST"])
def test_the_segments_of_30_classifiers_fit_a_terminal_with_no_figure_broken(capsys, arms):
    Console(width=80).print(render({"pass": view(prompts(judges=30, arms=arms))}))
    above, matrix = capsys.readouterr().out.split("For each prompt, error by fresh labels")
    assert "Figures by fresh labels" in above
    assert len(re.findall(r"[\d.]+% \[[\d.]+–[\d.]+]", matrix)) == 30 * len(arms)


def test_many_classes_have_macro_f1_and_no_class_s_precision(capsys):
    text = printed(capsys, view(prompts(classes="abc")))
    assert "judge-0 35.00% [33.0–37.0] 82.5% [80.5–84.5]" in text
    assert "precision" not in text


def test_agreement_on_values_and_answers_is_said_to_give_only_unshared_error(capsys):
    text = printed(capsys, view(sensors()), view(estimate(kind="answers")))
    assert "unshared RMSE (auto)" in text
    assert "kerb 12.5" in text
    assert "does not share" in text
    assert "the error that is not shared" in text


def test_every_figure_of_a_segment_fits_one_line_of_120_columns(capsys):
    stdout_console().print(render({"pass": view(prompts())}))
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 120


def test_an_exact_figure_has_no_range(capsys):
    exact = {"bert": ClassifierEstimate(coverage=1.0, **metrics(0.25, margin=0))}
    text = printed(capsys, view(estimate("spam", exact, basis=("labels",))))
    assert "bert 25.00% 75.0% 75.0% 75.0% 87.5%" in text
    assert "the figures are exact" in text

"""Decides between two prompts, from three judges and a few true labels.

    python examples/prompts.py

The answers are simulated. Prompt B writes longer ones, which the judges like, but fewer of them are
right. The judges alone would choose B.
"""

import numpy as np

import streamacc

ANSWERS, LABELS = 4000, 300
JUDGES = ["judge_1", "judge_2", "judge_3"]


def judged_answers(rng: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each answer's prompt and verdicts, and whether it is really right."""
    prompt = rng.choice(["A", "B"], ANSWERS)
    right = rng.random(ANSWERS) < np.where(prompt == "A", 0.75, 0.6)
    looks_right = right | (rng.random(ANSWERS) < np.where(prompt == "A", 0.05, 0.6))
    verdicts = {judge: looks_right ^ (rng.random(ANSWERS) < 0.05) for judge in JUDGES}
    return {"id": np.arange(ANSWERS), "prompt": prompt, **verdicts}, right


def verdict_on_b(estimate: streamacc.Estimate) -> str:
    (versus,) = (segment.versus for segment in estimate.segments if segment.value == "B")
    if versus.difference is None:
        return f"{versus.verdict}; it lacks about {versus.labels_needed} {versus.lacks}"
    low, high = versus.interval
    return f"{versus.verdict}; B less A is {versus.difference:+.0%} ({low:+.0%} to {high:+.0%})"


def main() -> None:
    rng = np.random.default_rng(0)
    answers, right = judged_answers(rng)
    by_prompt = {prompt: answers["prompt"] == prompt for prompt in "AB"}
    for prompt, own in by_prompt.items():
        passed = np.mean([answers[judge][own] for judge in JUDGES])
        print(f"The judges pass {passed:.0%} of {prompt}'s answers.")

    estimate = streamacc.estimate(answers, compare={"prompt": "A"})
    print("B against A, with no labels:", verdict_on_b(estimate))

    # People would label these. `streamacc audit --compare prompt=A` chooses more telling ones.
    chosen = rng.choice(ANSWERS, LABELS, replace=False)
    gold = {"id": chosen, "label": right[chosen]}
    estimate = streamacc.estimate(answers, compare={"prompt": "A"}, gold=gold)
    print(f"B against A, with {LABELS} labels:", verdict_on_b(estimate))

    for prompt, own in by_prompt.items():
        print(f"In truth, {right[own].mean():.0%} of {prompt}'s answers are right.")


if __name__ == "__main__":
    main()

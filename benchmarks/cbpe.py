"""NannyML's CBPE on a reference and a file of outputs, with a period for each day.

    python benchmarks/cbpe.py reference.csv outputs.csv [metric ...]

It prints each classifier's estimates as JSON, by metric and period; the default metric is accuracy.
NannyML pins old libraries, so this runs in an environment of its own, and imports nothing of ours.
"""

import json
import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd


def estimates(reference: pd.DataFrame, outputs: pd.DataFrame, name: str, metrics: list) -> list:
    estimator = nannyml.CBPE(
        y_pred_proba=name,
        y_pred="predicted",
        y_true="truth",
        timestamp_column_name="timestamp",
        chunk_period="D",
        metrics=metrics,
        problem_type="classification_binary",
    )

    def predicted(frame: pd.DataFrame) -> pd.DataFrame:
        columns = frame.columns.intersection(["timestamp", "truth", name])
        return frame[columns].assign(predicted=(frame[name] >= 0.5).astype(int))

    estimator.fit(predicted(reference))
    found = estimator.estimate(predicted(outputs)).filter(period="analysis").to_df()
    return [found[metric, "value"].tolist() for metric in metrics]


if __name__ == "__main__":
    reference, outputs = (pd.read_csv(path, parse_dates=["timestamp"]) for path in sys.argv[1:3])
    names, metrics = outputs.columns.drop("timestamp"), sys.argv[3:] or ["accuracy"]
    print(json.dumps({name: estimates(reference, outputs, name, metrics) for name in names}))

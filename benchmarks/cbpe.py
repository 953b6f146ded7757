"""NannyML's CBPE on a reference and a file of outputs, with a period for each day.

    python benchmarks/cbpe.py reference.csv outputs.csv

It prints each classifier's estimated error by period, as JSON. NannyML pins old libraries, so this
runs in an environment of its own, and imports nothing of ours.
"""

import json
import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd


def estimated_errors(reference: pd.DataFrame, outputs: pd.DataFrame, name: str) -> list[float]:
    estimator = nannyml.CBPE(
        y_pred_proba=name,
        y_pred="predicted",
        y_true="truth",
        timestamp_column_name="timestamp",
        chunk_period="D",
        metrics=["accuracy"],
        problem_type="classification_binary",
    )

    def predicted(frame: pd.DataFrame) -> pd.DataFrame:
        columns = frame.columns.intersection(["timestamp", "truth", name])
        return frame[columns].assign(predicted=(frame[name] >= 0.5).astype(int))

    estimator.fit(predicted(reference))
    found = estimator.estimate(predicted(outputs)).filter(period="analysis").to_df()
    return (1 - found["accuracy", "value"]).tolist()


if __name__ == "__main__":
    reference, outputs = (pd.read_csv(path, parse_dates=["timestamp"]) for path in sys.argv[1:])
    names = outputs.columns.drop("timestamp")
    print(json.dumps({name: estimated_errors(reference, outputs, name) for name in names}))

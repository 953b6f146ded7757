"""Estimates as CSV."""

import csv
from io import StringIO

from streamacc._views.spreadsheet import write_results
from tests.web.views import MEASURED, prompts, view

RELEASED = (
    "domain,method,classifier,status,examples,error,stderr,interval_low,interval_high,coverage,"
    "positive_rate,unshared_rmse,rmse,bias,audited_error,audited_rmse,audited_low,audited_high,"
    "difference,verdict,precision,recall,f1,true_error,segment_field,segment_value,segment_pooled,"
    "start,end,warnings,reason,"
)


def written(record):
    write_results(out := StringIO(), [view(record)])
    assert out.getvalue().startswith(RELEASED)
    return list(csv.DictReader(out.getvalue().splitlines()))


def test_a_domain_s_rows_and_a_segment_s_have_every_figure_with_its_evidence():
    whole, a, _ = written(prompts(judges=1))
    columns = "basis", "labels", "prevalence", "prevalence_high", "recall_low", "interval_low"
    assert [whole[c] for c in columns] == [
        "agreement labels",
        "200",
        "0.26",
        "0.29",
        "0.63",
        "0.33",
    ]
    assert [a[c] for c in columns] == ["agreement labels", "350", "0.265", "0.295", "0.68", "0.28"]


def test_the_interval_of_real_values_is_that_of_their_rmse():
    rows = written(MEASURED)
    assert [(r["interval_low"], r["rmse_low"], r["bias_low"]) for r in rows] == [
        ("7", "7", "-3")
    ] * 2

# promtool test rules deploy/prometheus/rules_test.yml
# Values are a minute apart. `stale` is how Prometheus marks a series that has gone.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a degraded classifier is named until it recovers
    interval: 1m
    input_series:
      - {series: 'streamacc_degraded{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 0x4 1x4 0x4}
      - {series: 'streamacc_degraded{job="streamacc", instance="a", domain="spam", classifier="rules"}', values: 0x14}
    alert_rule_test:
      - {alertname: StreamaccClassifierDegraded, eval_time: 4m}
      - alertname: StreamaccClassifierDegraded
        eval_time: 6m
        exp_alerts: &degraded
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: bert in spam is worse than its baseline.
              runbook: docs/running.md#streamaccclassifierdegraded
              page: ""
      - {alertname: StreamaccClassifierDegraded, eval_time: 10m}

  - name: a domain that moves, with a gap and then with an overlap, keeps its one alert
    interval: 1m
    input_series:
      - {series: 'streamacc_degraded{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 1x4 stale}
      - {series: 'streamacc_degraded{job="streamacc", instance="b", domain="spam", classifier="bert"}', values: _x7 1x3 stale}
      - {series: 'streamacc_degraded{job="streamacc", instance="c", domain="spam", classifier="bert"}', values: _x9 1x2 0x2}
    alert_rule_test:
      - {alertname: StreamaccClassifierDegraded, eval_time: 6m, exp_alerts: *degraded}
      - {alertname: StreamaccClassifierDegraded, eval_time: 7m, exp_alerts: *degraded}
      - {alertname: StreamaccClassifierDegraded, eval_time: 10m, exp_alerts: *degraded}
      - {alertname: StreamaccClassifierDegraded, eval_time: 12m}

  - name: a move raises nothing in a healthy domain
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x4 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x4 stale}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="spam"}', values: 900x4 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 1x4 stale}
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="b", domain="spam", method="auto"}', values: _x7 1x30}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="b", domain="spam", method="auto", status="ok"}', values: _x7 1x30}
      - {series: 'streamacc_window_examples{job="streamacc", instance="b", domain="spam"}', values: _x7 900x30}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="b", domain="spam", classifier="bert"}', values: _x7 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{domain="spam", alertstate="firing"}[30m])', eval_time: 30m}

  - name: withdrawn estimates raise their own alert before the others end
    interval: 1m
    input_series:
      - {series: 'streamacc_degraded{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 1x4 stale}
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x9 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x4 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="insufficient_data"}', values: _x5 1x4 stale}
    alert_rule_test:
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 14m}
      - {alertname: StreamaccClassifierDegraded, eval_time: 18m, exp_alerts: *degraded}
      - alertname: StreamaccEstimatesUnavailable
        eval_time: 15m
        exp_alerts: &unavailable
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: spam has no error rates, so its other alerts cannot be trusted to fire or to last.
              runbook: docs/running.md#streamaccestimatesunavailable
              page: ""
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 6h, exp_alerts: *unavailable}
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 7h}

  - name: a leading method that never could estimate is trouble, and a trickle of data is not
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x20}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="unsupported"}', values: 1x14 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: _x15 1x5}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="majority", status="ok"}', values: 1x20}
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="rare", method="auto"}', values: 1x20}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="rare", method="auto", status="insufficient_data"}', values: 1x20}
    alert_rule_test:
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 10m, exp_alerts: *unavailable}
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 15m}

  - name: shifted agreement
    interval: 1m
    input_series:
      - {series: 'streamacc_agreement_shifted{job="streamacc", instance="a", domain="spam"}', values: 0x9 1x9 0}
    alert_rule_test:
      - {alertname: StreamaccAgreementShifted, eval_time: 14m}
      - alertname: StreamaccAgreementShifted
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: Agreement in spam has changed, and no one classifier explains it.
              runbook: docs/running.md#streamaccagreementshifted
              page: ""
      - {alertname: StreamaccAgreementShifted, eval_time: 20m}

  - name: only the leading method's error can be too high
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x30}
      - {series: 'streamacc_error_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", method="auto"}', values: 0.1x14 0.3x15}
      - {series: 'streamacc_error_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", method="ar"}', values: 0.4x30}
    alert_rule_test:
      - {alertname: StreamaccErrorTooHigh, eval_time: 24m}
      - alertname: StreamaccErrorTooHigh
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: bert in spam is wrong 30% of the time.
              runbook: docs/running.md#streamaccerrortoohigh
              page: ""

  - name: no level that nobody chose is critical, and objectives take its place
    interval: 1m
    input_series:
      - {series: 'streamacc_audited_error_lower_ratio{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 0.3x30}
      - {series: 'streamacc_headline_error_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", basis="audit"}', values: 0.4x30}
      - {series: 'streamacc_breaches{job="streamacc", instance="a", domain="spam"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{domain="spam"}[30m])', eval_time: 30m}

  - name: a missed objective is one alert, whichever figures miss, until none does
    interval: 1m
    input_series:
      - {series: 'streamacc_breaches{job="streamacc", instance="a", domain="spam"}', values: 2x9 4x9 0x9}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="recall", class="1", bound="min", basis="labels"}', values: 0.4123x9 stale}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="recall", class="1", bound="min", basis="labels", field="land", value="DE"}', values: 0.3x9 stale}
      - {series: 'streamacc_breach_limit{job="streamacc", instance="a", domain="spam", classifier="bert", metric="recall", class="1", bound="min", basis="labels"}', values: 0.6x9 stale}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="error", bound="max", basis="labels", field="land", value="BR"}', values: _x10 0.2x9 stale}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="error", bound="max", basis="labels", field="land", value="DE"}', values: _x10 0.3x9 stale}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="error", bound="max", basis="labels", field="land", value="FR"}', values: _x10 0.4x9 stale}
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="spam", classifier="bert", metric="error", bound="max", basis="labels", field="land", value="US"}', values: _x10 0.5x9 stale}
      - {series: 'streamacc_breach_limit{job="streamacc", instance="a", domain="spam", classifier="bert", metric="error", bound="max", basis="labels", field="land", value="BR"}', values: _x10 0.1x9 stale}
    alert_rule_test:
      - {alertname: StreamaccObjectiveMissed, eval_time: 4m}
      - alertname: StreamaccObjectiveMissed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: "bert in spam misses its objectives: recall of class 1 is 0.412, against a min of 0.6, judged by labels."
              runbook: docs/running.md#streamaccobjectivemissed
              page: ""
      - alertname: StreamaccObjectiveMissed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: >-
                bert in spam misses its objectives:
                error is 0.2 where land is BR, against a max of 0.1, judged by labels;
                error is 0.3 where land is DE, against a max of 0.1, judged by labels;
                error is 0.4 where land is FR, against a max of 0.1, judged by labels; 4 in all.
              runbook: docs/running.md#streamaccobjectivemissed
              page: ""
      - {alertname: StreamaccObjectiveMissed, eval_time: 20m}

  - name: a pass rate is of no classifier
    interval: 1m
    input_series:
      - {series: 'streamacc_breach_value{job="streamacc", instance="a", domain="judged", metric="prevalence", class="pass", bound="min", basis="agreement"}', values: 0.7x9}
      - {series: 'streamacc_breach_limit{job="streamacc", instance="a", domain="judged", metric="prevalence", class="pass", bound="min", basis="agreement"}', values: 0.8x9}
    alert_rule_test:
      - alertname: StreamaccObjectiveMissed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc, domain: judged}
            exp_annotations:
              summary: "judged misses its objectives: prevalence of class pass is 0.7, against a min of 0.8, judged by agreement."
              runbook: docs/running.md#streamaccobjectivemissed
              page: ""

  - name: a release raises nothing while its version waits for labels, but its silence does
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="calibrated"}', values: 1x150}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="calibrated", status="ok"}', values: 1x59 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="calibrated", status="unidentifiable"}', values: _x60 1x90}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="spam"}', values: 900x150}
      - {series: 'streamacc_error_ratio{job="streamacc", instance="a", domain="spam", classifier="prod", method="calibrated"}', values: 0.1x59 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="prod"}', values: 1x39 0.9-0.04x19 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="prod@2"}', values: _x40 0.1+0.04x19 1x59 0.1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{domain="spam"}[2h])', eval_time: 119m}
      - expr: max by (alertname, classifier) (ALERTS{domain="spam", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{alertname="StreamaccClassifierSilent", classifier="prod"}', value: 1}]

  - name: a contradiction outlasts a gap, and ends with an estimate that lacks it
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x16 stale _ 1x5}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x16 stale _ 1x5}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="auto", code="poor_fit"}', values: 1x16 stale _ 1x5}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="auto", code="audit_contradicts_estimate"}', values: _x10 1x6 stale _ 1 stale}
    alert_rule_test:
      - {alertname: StreamaccAuditContradictsEstimate, eval_time: 14m}
      - alertname: StreamaccAuditContradictsEstimate
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: True labels contradict the error rates that agreement gives in spam.
              runbook: docs/running.md#streamaccauditcontradictsestimate
              page: ""
      - {alertname: StreamaccAuditContradictsEstimate, eval_time: 20m}

  - name: a classifier that leaves is silent, unless it always was or its whole domain left
    interval: 1m
    input_series:
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="spam"}', values: 900x200}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="bert"}', values: 1x59 0.3x9 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="rules"}', values: 0.02x59 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="judge"}', values: 0.3x200}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="gone"}', values: 900x59 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="gone", classifier="bert"}', values: 1x59 stale}
    promql_expr_test:
      - expr: max by (domain, classifier) (ALERTS{alertname="StreamaccClassifierSilent", alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{domain="spam", classifier="bert"}', value: 1}]
    alert_rule_test:
      - {alertname: StreamaccClassifierSilent, eval_time: 64m}
      - alertname: StreamaccClassifierSilent
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: bert in spam answers 0% as often as usual.
              runbook: docs/running.md#streamaccclassifiersilent
              page: http://a/?domain=spam

  - name: an alert gives the figures and their evidence, and links to the page of whichever instance has the domain
    interval: 1m
    input_series:
      - {series: 'streamacc_degraded{job="streamacc", instance="a", domain="a&b c", classifier="bert"}', values: 1x4 stale}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="a&b c"}', values: 900x4 stale}
      - {series: 'streamacc_degraded{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert"}', values: _x5 1x4}
      - {series: 'streamacc_window_examples{job="streamacc", instance="b:9464", domain="a&b c"}', values: _x5 900x4}
      - {series: 'streamacc_degraded_since_timestamp_seconds{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert", basis="labels"}', values: _x5 0x4}
      - {series: 'streamacc_degraded_value{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert", basis="labels", metric="recall", class="1", rank="1"}', values: _x5 0.3712x4}
      - {series: 'streamacc_degraded_baseline{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert", basis="labels", metric="recall", class="1", rank="1"}', values: _x5 0.74x4}
      - {series: 'streamacc_degraded_value{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert", basis="labels", metric="error", rank="2"}', values: _x5 0.2x4}
      - {series: 'streamacc_degraded_baseline{job="streamacc", instance="b:9464", domain="a&b c", classifier="bert", basis="labels", metric="error", rank="2"}', values: _x5 0.1x4}
    alert_rule_test:
      - alertname: StreamaccClassifierDegraded
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc, domain: "a&b c", classifier: bert}
            exp_annotations:
              summary: "bert in a&b c is worse than its baseline, judged by labels: recall of class 1 went from 0.74 to 0.371; error went from 0.1 to 0.2."
              runbook: docs/running.md#streamaccclassifierdegraded
              page: http://b:9464/?domain=a%26b+c

  - name: a degraded segment is named with its classifier, through a move, until it recovers
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x6 stale _ 1x30}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x6 stale _ 1x30}
      - {series: 'streamacc_segment_degraded{job="streamacc", instance="a", domain="spam", classifier="bert", field="country", value="DE"}', values: 1x6 stale _ 1x2 stale}
      - {series: 'streamacc_segment_degraded{job="streamacc", instance="a", domain="spam", classifier="bert", field="country"}', values: 1x6 stale _ 1x2 stale}
      - {series: 'streamacc_segment_degraded{job="streamacc", instance="a", domain="spam", classifier="bert", field="country", pooled="true"}', values: 1x6 stale _ 1x2 stale}
    alert_rule_test:
      - {alertname: StreamaccSegmentDegraded, eval_time: 4m}
      - alertname: StreamaccSegmentDegraded
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert, field: country, value: DE}
            exp_annotations:
              summary: bert in spam is worse than its baseline where country is DE.
              runbook: docs/running.md#streamaccsegmentdegraded
              page: ""
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert, field: country}
            exp_annotations:
              summary: bert in spam is worse than its baseline where country is missing.
              runbook: docs/running.md#streamaccsegmentdegraded
              page: ""
          - exp_labels: {severity: critical, job: streamacc, domain: spam, classifier: bert, field: country, pooled: "true"}
            exp_annotations:
              summary: bert in spam is worse than its baseline where country is one of the pooled values.
              runbook: docs/running.md#streamaccsegmentdegraded
              page: ""
      - {alertname: StreamaccSegmentDegraded, eval_time: 12m}
      - {alertname: StreamaccSegmentDegraded, eval_time: 35m}

  - name: a lone model raises nothing while healthy, but does when its outputs shift or stop
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x79 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="unidentifiable"}', values: 1x79 stale}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="spam"}', values: 900x79 stale}
      - {series: 'streamacc_coverage_ratio{job="streamacc", instance="a", domain="spam", classifier="prod"}', values: 1x79 stale}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="auto", code="outputs_shifted"}', values: _x60 1x9 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{domain="spam"}[1h])', eval_time: 59m}
    alert_rule_test:
      - alertname: StreamaccOutputsShifted
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: The outputs in spam have changed, through a model or through its traffic.
              runbook: docs/running.md#streamaccoutputsshifted
              page: http://a/?domain=spam
      - {alertname: StreamaccOutputsShifted, eval_time: 70m}
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 90m, exp_alerts: *unavailable}

  - name: a lone model that waits for its first labels raises nothing, until its traffic stops
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x9 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="unidentifiable"}', values: 1x9 stale}
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="calibrated"}', values: _x10 1x70}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="calibrated", status="insufficient_data"}', values: _x10 1x70}
      - {series: 'streamacc_window_examples{job="streamacc", instance="a", domain="spam"}', values: 900x59 3x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{domain="spam"}[1h])', eval_time: 59m}
    alert_rule_test:
      - alertname: StreamaccEstimatesUnavailable
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: spam has no error rates, so its other alerts cannot be trusted to fire or to last.
              runbook: docs/running.md#streamaccestimatesunavailable
              page: http://a/?domain=spam

  - name: losing the third classifier loses the error rates
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x20}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x4 stale}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="unidentifiable"}', values: _x5 1x15}
    alert_rule_test:
      - {alertname: StreamaccEstimatesUnavailable, eval_time: 15m, exp_alerts: *unavailable}

  - name: the headline is what can be too high, and with an interval only as a whole
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x30}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x30}
      - {series: 'streamacc_error_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", method="auto"}', values: 0.03x30}
      - {series: 'streamacc_headline_error_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", basis="labels"}', values: 0.4x30}
      - {series: 'streamacc_headline_error_lower_ratio{job="streamacc", instance="a", domain="spam", classifier="bert", basis="labels"}', values: 0.3x30}
      - {series: 'streamacc_error_ratio{job="streamacc", instance="a", domain="spam", classifier="judge", method="auto"}', values: 0.4x30}
      - {series: 'streamacc_headline_error_ratio{job="streamacc", instance="a", domain="spam", classifier="judge", basis="audit"}', values: 0.3x30}
      - {series: 'streamacc_headline_error_lower_ratio{job="streamacc", instance="a", domain="spam", classifier="judge", basis="audit"}', values: 0.1x30}
    alert_rule_test:
      - alertname: StreamaccErrorTooHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam, classifier: bert}
            exp_annotations:
              summary: bert in spam is wrong 40% of the time, judged by labels.
              runbook: docs/running.md#streamaccerrortoohigh
              page: ""

  - name: trouble with the reference or with labels alerts when it lasts
    interval: 1m
    input_series:
      - {series: 'streamacc_leading_method_info{job="streamacc", instance="a", domain="spam", method="auto"}', values: 1x50}
      - {series: 'streamacc_estimate_status{job="streamacc", instance="a", domain="spam", method="auto", status="ok"}', values: 1x50}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="calibrated", code="unlike_reference"}', values: 1x19 stale}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="calibrated", code="labels_contradict_reference"}', values: _x20 1x19 stale}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="calibrated", code="unmatched_labels"}', values: 1x39 stale}
      - {series: 'streamacc_estimate_warning{job="streamacc", instance="a", domain="spam", method="calibrated", code="labels_not_random"}', values: 1x39 stale}
    alert_rule_test:
      - {alertname: StreamaccReferenceOutdated, eval_time: 29m}
      - alertname: StreamaccReferenceOutdated
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: The reference of spam no longer describes its traffic.
              runbook: docs/running.md#streamaccreferenceoutdated
              page: ""
      - {alertname: StreamaccReferenceOutdated, eval_time: 40m}
      - {alertname: StreamaccLabelsUnmatched, eval_time: 29m}
      - alertname: StreamaccLabelsUnmatched
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: True labels for spam match no example.
              runbook: docs/running.md#streamacclabelsunmatched
              page: ""
      - {alertname: StreamaccLabelsUnmatched, eval_time: 40m}
      - {alertname: StreamaccLabelsNotRandom, eval_time: 29m}
      - alertname: StreamaccLabelsNotRandom
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: True labels for spam are not what the config says.
              runbook: docs/running.md#streamacclabelsnotrandom
              page: ""
      - {alertname: StreamaccLabelsNotRandom, eval_time: 40m}

  - name: estimates that stop being refreshed are stale
    interval: 1m
    input_series:
      - {series: 'streamacc_last_estimate_timestamp_seconds{job="streamacc", instance="a", domain="spam", method="auto"}', values: 0+60x10 600x10}
    alert_rule_test:
      - {alertname: StreamaccEstimatesStale, eval_time: 17m}
      - alertname: StreamaccEstimatesStale
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, domain: spam}
            exp_annotations:
              summary: The latest estimate of spam is 8m 0s old.
              runbook: docs/running.md#streamaccestimatesstale
              page: ""

  - name: one instance in trouble is a warning, and all of them are an outage
    interval: 1m
    input_series:
      - {series: 'up{job="streamacc", instance="a"}', values: 1x4 0x30}
      - {series: 'streamacc_ready{job="streamacc", instance="a"}', values: 1 1 0 0 0 stale}
      - {series: 'up{job="streamacc", instance="b"}', values: 1x19 stale}
      - {series: 'up{job="other", instance="c"}', values: 1x35}
    alert_rule_test:
      - {alertname: StreamaccInstanceNotReady, eval_time: 11m}
      - alertname: StreamaccInstanceNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, instance: a}
            exp_annotations:
              summary: a does not answer, or is not ready.
              runbook: docs/running.md#streamaccinstancenotready
      - {alertname: StreamaccDown, eval_time: 24m}
      - alertname: StreamaccDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamacc}
            exp_annotations:
              summary: No instance of streamacc answers.
              runbook: docs/running.md#streamaccdown

  - name: rejections and failed writes alert when they go on, and not for one burst
    interval: 1m
    input_series:
      - {series: 'streamacc_records_rejected_total{job="streamacc", instance="a", reason="late"}', values: 0 500x40}
      - {series: 'streamacc_records_rejected_total{job="streamacc", instance="a", reason="not_json"}', values: 0x19 1+1x20}
      - {series: 'streamacc_commit_failures_total{job="streamacc", instance="a"}', values: 0 2x40}
      - {series: 'streamacc_publish_failures_total{job="streamacc", instance="a"}', values: 0x19 1+1x20}
    alert_rule_test:
      - {alertname: StreamaccRecordsRejected, eval_time: 17m}
      - alertname: StreamaccRecordsRejected
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, reason: not_json}
            exp_annotations:
              summary: Records keep being rejected as not_json.
              runbook: docs/running.md#streamaccrecordsrejected
      - {alertname: StreamaccWritesFailing, eval_time: 17m}
      - alertname: StreamaccWritesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc}
            exp_annotations:
              summary: streamacc keeps failing to write to Kafka.
              runbook: docs/running.md#streamaccwritesfailing

  - name: lag adds up over partitions, each counted once
    interval: 1m
    input_series:
      - {series: 'streamacc_consumer_lag_records{job="streamacc", instance="a", topic="in", partition="0"}', values: 60000x40}
      - {series: 'streamacc_consumer_lag_records{job="streamacc", instance="b", topic="in", partition="0"}', values: 60000x40}
      - {series: 'streamacc_consumer_lag_records{job="streamacc", instance="b", topic="in", partition="1"}', values: 0x19 60000x20}
    alert_rule_test:
      - {alertname: StreamaccLagging, eval_time: 34m}
      - alertname: StreamaccLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamacc, topic: in}
            exp_annotations:
              summary: streamacc is 120k records behind on in.
              runbook: docs/running.md#streamacclagging

# Alerts for streamacc. docs/running.md says what to do about each.
# The lag of 100,000 records is a starting point. After an edit: promtool test rules rules_test.yml
#
# A domain's series move with the domain from one instance to another, and are missing for up to
# a minute on the way. So the recording rules drop `instance`, and the alerts read the last value
# recorded in 15 minutes. That is longer than StreamaccEstimatesUnavailable takes to fire, so no
# alert ends for want of data before another has said that the data is gone.
groups:
  - name: streamacc-domains
    interval: 30s
    rules:
      - record: domain:streamacc_leading_status:max
        expr: |
          max by (job, domain, status) (
            streamacc_estimate_status
            and on (job, instance, domain, method) streamacc_leading_method_info
          )
      - record: domain:streamacc_estimate_ok:max
        expr: max by (job, domain) (domain:streamacc_leading_status:max{status="ok"})
      # With one or two classifiers there is no error rate without labels, nor until enough of
      # them have come, but drift is watched.
      - record: domain:streamacc_watched:max
        expr: |
          max by (job, domain) (domain:streamacc_leading_status:max{status=~"ok|unidentifiable"})
          or max by (job, domain) (
            streamacc_estimate_status{method="calibrated", status="insufficient_data"}
            and on (job, instance, domain, method) streamacc_leading_method_info
            and on (job, instance, domain) streamacc_window_examples >= 100
          )
      - record: domain:streamacc_estimate_age_seconds:min
        expr: min by (job, domain) (time() - streamacc_last_estimate_timestamp_seconds)
      - record: domain:streamacc_agreement_shifted:max
        expr: max by (job, domain) (streamacc_agreement_shifted)
      - record: domain:streamacc_audit_contradicts:max
        expr: |
          max by (job, domain) (streamacc_estimate_warning{code="audit_contradicts_estimate"})
          or 0 * domain:streamacc_estimate_ok:max
      - record: domain:streamacc_outputs_shifted:max
        expr: |
          max by (job, domain) (streamacc_estimate_warning{code="outputs_shifted"})
          or 0 * domain:streamacc_watched:max
      - record: domain:streamacc_reference_outdated:max
        expr: |
          max by (job, domain) (
            streamacc_estimate_warning{code=~"unlike_reference|labels_contradict_reference"}
          )
          or 0 * domain:streamacc_watched:max
      - record: domain:streamacc_labels_unmatched:max
        expr: |
          max by (job, domain) (streamacc_estimate_warning{code="unmatched_labels"})
          or 0 * domain:streamacc_watched:max
      - record: domain:streamacc_labels_not_random:max
        expr: |
          max by (job, domain) (streamacc_estimate_warning{code="labels_not_random"})
          or 0 * domain:streamacc_watched:max
      - record: classifier:streamacc_degraded:max
        expr: max by (job, domain, classifier) (streamacc_degraded)
      # What is healthy has no series in these two, so what has recovered is given a 0.
      - record: segment:streamacc_degraded:max
        expr: |
          group by (job, domain, classifier, field, value, pooled) (
            streamacc_segment_degraded or streamacc_degraded_since_timestamp_seconds{field!=""}
          )
          or (
            0 * group by (job, domain, classifier, field, value, pooled) (
              max_over_time(streamacc_segment_degraded[20m])
              or max_over_time(streamacc_degraded_since_timestamp_seconds{field!=""}[20m])
            )
            and on (job, domain) domain:streamacc_estimate_ok:max
          )
      - record: classifier:streamacc_breached:max
        expr: |
          group by (job, domain, classifier) (streamacc_breach_value)
          or (
            0 * group by (job, domain, classifier) (max_over_time(streamacc_breach_value[20m]))
            and on (job, domain) streamacc_breaches
          )
      - record: classifier:streamacc_error_ratio:max
        expr: |
          max by (job, domain, classifier) (
            streamacc_error_ratio
            and on (job, instance, domain, method) streamacc_leading_method_info
          )
      # The headline error; or, where it has an interval, the least that it can be.
      - record: classifier:streamacc_headline_error_ratio:least
        expr: |
          max by (job, domain, classifier) (streamacc_headline_error_lower_ratio)
          or max by (job, domain, classifier) (streamacc_headline_error_ratio)
          or classifier:streamacc_error_ratio:max
      # The versions of a model count as one, under its name, so that a release silences nothing.
      - record: classifier:streamacc_coverage_ratio:max
        expr: |
          clamp_max(
            sum by (job, domain, classifier) (
              label_replace(
                max by (job, domain, classifier, version) (
                  label_replace(streamacc_coverage_ratio, "version", "$1", "classifier", ".+(@.*)")
                ),
                "classifier", "$1", "classifier", "(.+)@.*"
              )
            ),
            1
          )
          and on (job, domain) streamacc_window_examples >= 100
      - record: classifier:streamacc_coverage_ratio:usual
        expr: avg_over_time(classifier:streamacc_coverage_ratio:max[6h]) > 0.05
      # 0 for a classifier that has left a domain which still has traffic.
      - record: classifier:streamacc_coverage_ratio:over_usual
        expr: |
          (classifier:streamacc_coverage_ratio:max or 0 * classifier:streamacc_coverage_ratio:usual)
          / classifier:streamacc_coverage_ratio:usual
          and on (job, domain) streamacc_window_examples >= 100

      # Which figures are bad may change while a fault lasts. So they are in the summary, and not
      # among the labels, where each change would start a new alert.
      - alert: StreamaccClassifierDegraded
        expr: last_over_time(classifier:streamacc_degraded:max[15m]) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: &degraded >-
            {{ $it := printf "job=%q,domain=%q,classifier=%q,field=%q,value=%q,pooled=%q" $labels.job $labels.domain $labels.classifier $labels.field $labels.value $labels.pooled -}}
            {{ $labels.classifier }} in {{ $labels.domain }} is worse than its baseline
            {{- if $labels.field }} where {{ $labels.field }} is
            {{ if $labels.pooled }}one of the pooled values{{ else }}{{ or $labels.value "missing" }}{{ end }}
            {{- end }}
            {{- with printf "streamacc_degraded_since_timestamp_seconds{%s,basis!=''}" $it | query }}, judged by {{ . | first | label "basis" }}{{ end }}
            {{- range $n, $now := printf "max by (rank, metric, class) (streamacc_degraded_value{%s})" $it | query | sortByLabel "rank" }}
            {{- if $n }};{{ else }}:{{ end }} {{ .Labels.metric }}{{ with .Labels.class }} of class {{ . }}{{ end }} went
            {{- with printf "streamacc_degraded_baseline{%s,rank=%q}" $it .Labels.rank | query }} from {{ . | first | value | printf "%.3g" }}{{ end }}
            to {{ .Value | printf "%.3g" }}
            {{- end }}.
          runbook: docs/running.md#streamaccclassifierdegraded
          # If people reach the instances by other addresses than Prometheus does, change this.
          page: &page >-
            {{ with printf "streamacc_window_examples{job=%q,domain=%q}" $labels.job $labels.domain | query -}}
            http://{{ . | first | label "instance" }}/?domain={{ $labels.domain | urlquery }}
            {{- end }}

      - alert: StreamaccSegmentDegraded
        expr: last_over_time(segment:streamacc_degraded:max[15m]) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: *degraded
          runbook: docs/running.md#streamaccsegmentdegraded
          page: *page

      # It names three breaches at most, and no segment's that the whole domain shares.
      - alert: StreamaccObjectiveMissed
        expr: last_over_time(classifier:streamacc_breached:max[15m]) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $it := printf "job=%q,domain=%q,classifier=%q" $labels.job $labels.domain $labels.classifier -}}
            {{ with $labels.classifier }}{{ . }} in {{ end }}{{ $labels.domain }} misses its objectives
            {{- $all := printf "max without (instance) (streamacc_breach_value{%s,field=''} or on (metric, class, bound) streamacc_breach_value{%s})" $it $it | query }}
            {{- range $n, $now := $all | sortByLabel "value" | sortByLabel "class" | sortByLabel "metric" | sortByLabel "field" }}
            {{- if lt $n 3 }}
            {{- if $n }};{{ else }}:{{ end }} {{ .Labels.metric }}{{ with .Labels.class }} of class {{ . }}{{ end }} is {{ .Value | printf "%.3g" }}
            {{- if .Labels.field }} where {{ .Labels.field }} is
            {{ if .Labels.pooled }}one of the pooled values{{ else }}{{ or .Labels.value "missing" }}{{ end }}
            {{- end }}, against a {{ .Labels.bound }} of
            {{ with printf "streamacc_breach_limit{%s,metric=%q,bound=%q}" $it .Labels.metric .Labels.bound | query }}{{ . | first | value }}{{ end }},
            judged by {{ .Labels.basis }}
            {{- else if eq $n 3 }}; {{ len $all }} in all{{ end }}
            {{- end }}.
          runbook: docs/running.md#streamaccobjectivemissed
          page: *page

      - alert: StreamaccAgreementShifted
        expr: last_over_time(domain:streamacc_agreement_shifted:max[15m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Agreement in {{ $labels.domain }} has changed, and no one classifier explains it."
          runbook: docs/running.md#streamaccagreementshifted
          page: *page

      - alert: StreamaccOutputsShifted
        expr: last_over_time(domain:streamacc_outputs_shifted:max[15m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The outputs in {{ $labels.domain }} have changed, through a model or through its traffic."
          runbook: docs/running.md#streamaccoutputsshifted
          page: *page

      # A rough guard, for the domains that have no `objectives`.
      - alert: StreamaccErrorTooHigh
        expr: |
          last_over_time(classifier:streamacc_headline_error_ratio:least[15m]) > 0.25
          unless on (job, domain) last_over_time(streamacc_breaches[15m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.classifier }} in {{ $labels.domain }} is wrong
            {{ with printf "streamacc_headline_error_ratio{job=%q,domain=%q,classifier=%q}" $labels.job $labels.domain $labels.classifier | query -}}
            {{ . | first | value | humanizePercentage }} of the time, judged by {{ . | first | label "basis" }}
            {{- else }}{{ $value | humanizePercentage }} of the time{{ end }}.
          runbook: docs/running.md#streamaccerrortoohigh
          page: *page

      - alert: StreamaccAuditContradictsEstimate
        expr: last_over_time(domain:streamacc_audit_contradicts:max[15m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "True labels contradict the error rates that agreement gives in {{ $labels.domain }}."
          runbook: docs/running.md#streamaccauditcontradictsestimate
          page: *page

      - alert: StreamaccReferenceOutdated
        expr: last_over_time(domain:streamacc_reference_outdated:max[15m]) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The reference of {{ $labels.domain }} no longer describes its traffic."
          runbook: docs/running.md#streamaccreferenceoutdated
          page: *page

      - alert: StreamaccLabelsNotRandom
        expr: last_over_time(domain:streamacc_labels_not_random:max[15m]) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "True labels for {{ $labels.domain }} are not what the config says."
          runbook: docs/running.md#streamacclabelsnotrandom
          page: *page

      - alert: StreamaccLabelsUnmatched
        expr: last_over_time(domain:streamacc_labels_unmatched:max[15m]) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "True labels for {{ $labels.domain }} match no example."
          runbook: docs/running.md#streamacclabelsunmatched
          page: *page

      - alert: StreamaccClassifierSilent
        expr: last_over_time(classifier:streamacc_coverage_ratio:over_usual[15m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.classifier }} in {{ $labels.domain }} answers {{ $value | humanizePercentage }} as often as usual."
          runbook: docs/running.md#streamaccclassifiersilent
          page: *page

      # A domain that has never had enough data, or enough classifiers, is not trouble. Nor is one
      # whose new version has yet to be judged.
      - alert: StreamaccEstimatesUnavailable
        expr: |
          max_over_time(domain:streamacc_estimate_ok:max[6h])
          unless domain:streamacc_estimate_ok:max
          unless on (job, domain) (
            streamacc_coverage_ratio{classifier=~".+@.*"}
            unless on (job, domain, classifier) max_over_time(classifier:streamacc_error_ratio:max[6h])
          )
          or (
            max_over_time(domain:streamacc_watched:max[6h])
            or max by (job, domain) (
              last_over_time(domain:streamacc_leading_status:max{status=~"unsupported|failed"}[15m])
            )
          )
          unless domain:streamacc_watched:max
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} has no error rates, so its other alerts cannot be trusted to fire or to last."
          runbook: docs/running.md#streamaccestimatesunavailable
          page: *page

      - alert: StreamaccEstimatesStale
        expr: last_over_time(domain:streamacc_estimate_age_seconds:min[15m]) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The latest estimate of {{ $labels.domain }} is {{ $value | humanizeDuration }} old."
          runbook: docs/running.md#streamaccestimatesstale
          page: *page

  - name: streamacc-daemon
    interval: 30s
    rules:
      - record: topic:streamacc_consumer_lag_records:sum
        expr: sum by (job, topic) (max by (job, topic, partition) (streamacc_consumer_lag_records))

      - alert: StreamaccDown
        expr: absent(up{job="streamacc"} == 1)
        for: 5m
        labels: {severity: critical, job: streamacc}
        annotations:
          summary: "No instance of streamacc answers."
          runbook: docs/running.md#streamaccdown

      - alert: StreamaccInstanceNotReady
        expr: max by (job, instance) (up{job="streamacc"} == 0 or streamacc_ready == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is not ready."
          runbook: docs/running.md#streamaccinstancenotready

      - alert: StreamaccRecordsRejected
        expr: sum by (job, reason) (rate(streamacc_records_rejected_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records keep being rejected as {{ $labels.reason }}."
          runbook: docs/running.md#streamaccrecordsrejected

      - alert: StreamaccLagging
        expr: last_over_time(topic:streamacc_consumer_lag_records:sum[2m]) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "streamacc is {{ $value | humanize }} records behind on {{ $labels.topic }}."
          runbook: docs/running.md#streamacclagging

      - alert: StreamaccWritesFailing
        expr: |
          sum by (job) (
            rate(streamacc_commit_failures_total[5m]) + rate(streamacc_publish_failures_total[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "streamacc keeps failing to write to Kafka."
          runbook: docs/running.md#streamaccwritesfailing

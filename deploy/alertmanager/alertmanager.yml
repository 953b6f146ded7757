route:
  receiver: team
  group_by: [alertname, job] # one message, however many domains an outage takes with it
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # One fault may show in a segment, in the domain and as a breach. They are one incident.
    - matchers: [severity = critical, domain != ""]
      group_by: [job, domain]
    - matchers: [classifier != ""]
      group_by: [alertname, job, domain]

inhibit_rules:
  - source_matchers: [alertname = StreamaccDown]
    target_matchers: [alertname =~ "StreamaccEstimatesUnavailable|StreamaccInstanceNotReady"]
    equal: [job]
  # Of a classifier's alerts, each holds back those that say less.
  - source_matchers: [alertname = StreamaccClassifierDegraded]
    target_matchers: [alertname = StreamaccSegmentDegraded]
    equal: [job, domain, classifier]
  - source_matchers: [alertname =~ "StreamaccClassifierDegraded|StreamaccSegmentDegraded"]
    target_matchers: [alertname =~ "StreamaccObjectiveMissed|StreamaccErrorTooHigh"]
    equal: [job, domain, classifier]
  # A fault also moves the outputs, and makes them unlike the reference.
  - source_matchers: [severity = critical, domain != ""]
    target_matchers:
      - alertname =~ "StreamaccOutputsShifted|StreamaccAgreementShifted|StreamaccReferenceOutdated"
    equal: [job, domain]

receivers:
  # As it stands, alerts show only on Alertmanager's own page. Say where they should go:
  - name: team
    # webhook_configs:
    #   - url: https://hooks.example.com/streamacc

route:
  receiver: team
  group_by: [alertname, job] # one message, however many domains an outage takes with it
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [classifier != ""]
      group_by: [alertname, job, domain]

inhibit_rules:
  - source_matchers: [alertname = StreamaccDown]
    target_matchers: [alertname =~ "StreamaccEstimatesUnavailable|StreamaccInstanceNotReady"]
    equal: [job]
  - source_matchers: [alertname = StreamaccClassifierDegraded]
    target_matchers: [alertname =~ "StreamaccErrorTooHigh|StreamaccSegmentDegraded"]
    equal: [job, domain, classifier]
  - source_matchers: [alertname = StreamaccClassifierDegraded]
    target_matchers: [alertname = StreamaccReferenceOutdated]
    equal: [job, domain]
  - source_matchers: [alertname = StreamaccAuditedErrorTooHigh]
    target_matchers: [alertname = StreamaccErrorTooHigh]
    equal: [job, domain, classifier]

receivers:
  # As it stands, alerts show only on Alertmanager's own page. Say where they should go:
  - name: team
    # webhook_configs:
    #   - url: https://hooks.example.com/streamacc

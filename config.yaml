# Every key has a default, and those set here have theirs. docs/reference.md lists them all.
# ${VAR} reads the environment, and ${file:PATH} a file.

kafka:
  bootstrap_servers: 127.0.0.1:9092
  group_id: streamacc                 # instances with one group share the work
  input_topics: [classifier-outputs]
  # truth_topics: [outcomes]          # true labels that arrive late: docs/labels.md
  output_topic: accuracy-estimates
  create_topics: true                 # if false, `streamacc check` says what to create
  # dead_letter_topic: rejected-outputs
  # labels_topic: combined-labels     # our best guess at the class of each example with an id
  # client:                           # TLS and SASL: docs/running.md
  #   security_protocol: SASL_SSL
  #   sasl_mechanism: SCRAM-SHA-512
  #   sasl_plain_username: streamacc
  #   sasl_plain_password: ${KAFKA_PASSWORD}

window:
  duration: 1h
  # examples: 50000                   # keep only the newest panes that hold so many

estimation:
  interval: 10s
  min_examples: 100                   # with fewer, the status is insufficient_data
  # methods: [auto, ar, map]          # the first leads; unless you list them, calibrated
  #                                   # comes before these wherever there are true labels

http:
  host: 127.0.0.1
  port: 9464

log:
  format: text                        # or json

defaults:                             # for every domain
  threshold: 0.5                      # the least score that is positive

# domains:                            # by name or glob; the others are found in the stream
#   spam:
#     thresholds: {bert: 0.8}
#     groups: [[bert, bert2]]         # known to make the same mistakes
#     classifiers: [bert, bert2, judge, rules]  # lets a join close without waiting
#     reference: validation.csv       # outputs with true labels: docs/labels.md
#     audit: {budget: 10}             # ask for ten true labels an hour: docs/labels.md
#     metric: cost                    # what it is judged by: docs/decisions.md
#     costs: {false_positive: 5, false_negative: 200}
#     objectives: {recall: {min: 0.6}}  # alert beyond these limits: docs/alarms.md
#     champion: bert                  # compare the others with it: docs/decisions.md
#     truth: {reported: random, within: 3d}  # how its late labels come
#     segments: [country]             # figures for each value too: docs/decisions.md
#     compare: {country: DE}          # compare the others' true positive share with DE's
#   topic-*:
#     classes: [news, sport, other]

# inputs:                             # for records of another shape: docs/outputs.md
#   classifier-outputs:
#     preset: kserve
#     domain: "'spam'"

# constraints:                        # for the logic method
#   - {implies: [bird, animal]}
#   - {excludes: [animal, city]}

"""Follows the estimates topic: python examples/consumer.py HOST:PORT TOPIC"""

import json
import sys

from kafka import KafkaConsumer

servers, topic = sys.argv[1:]
# Estimates are written in transactions, and a record with no value ends a domain.
settings = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
for record in KafkaConsumer(topic, bootstrap_servers=servers, **settings):
    if record.value and (estimate := json.loads(record.value))["status"] == "ok":
        errors = {name: figures.get("error") for name, figures in estimate["classifiers"].items()}
        print(estimate["time"], estimate["domain"], estimate["method"], errors, flush=True)

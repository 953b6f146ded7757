"""The topics that a config needs: their settings, and making them."""

import logging
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka.clients import KafkaError
from streamacc._kafka.clients.admin import Admin, Plan, Refused
from streamacc._kafka.clients.reader import LogReader
from streamacc._units import DAY, HOUR, MINUTE
from streamacc._wire.counts import Message
from streamacc._wire.framing import FormatError, unpack

log = logging.getLogger(__name__)

MARKERS_PER_WINDOW = 60
_LETTER_SECONDS = 7 * DAY


@dataclass(frozen=True)
class Inspection:
    partitions: dict[str, int]  # of the topics that exist
    missing: list[Plan]
    mistimed: list[Plan]  # kept too long or too briefly, with the settings that put it right
    faults: list[str]  # what would lose counts, and only an operator can mend


def retention(config: Config, window: float) -> float:
    return 1.1 * window + config.limits.future + 10 * MINUTE


def unsent_topic(kafka: KafkaSettings) -> str:
    """It is also the name of the group that reads it."""
    return f"{kafka.group_id}-unsent"


def destinations(kafka: KafkaSettings) -> list[str | None]:
    """Where the records in each partition of the unsent topic are bound."""
    return [kafka.audit_requests_topic, kafka.dead_letter_topic, kafka.labels_topic]


def unsent_plan(kafka: KafkaSettings) -> Plan:
    return Plan(unsent_topic(kafka), len(destinations(kafka)), _queue(_LETTER_SECONDS))


def _queue(seconds: float, file_seconds: float = 10 * MINUTE) -> dict[str, str]:
    """Kafka deletes a file at a time, and by default a file takes a week of records."""
    return {
        "cleanup.policy": "delete",
        "retention.ms": _ms(seconds),
        "segment.ms": _ms(file_seconds),
    }


def _plans(config: Config) -> list[Plan]:
    kafka, own = config.kafka, config.kafka.own_topics
    kept = retention(config, config.longest_window)
    # The open segment is never compacted, and a restore has to read all of it.
    compacted = {
        "cleanup.policy": "compact",
        "segment.ms": _ms(2 * MINUTE),
        "min.cleanable.dirty.ratio": "0.1",
        "max.compaction.lag.ms": _ms(10 * MINUTE),
        "delete.retention.ms": _ms(HOUR),
    }
    sliding = {"cleanup.policy": "compact,delete", "retention.ms": _ms(kept)}
    plain = [*kafka.input_topics, *kafka.truth_topics, kafka.labels_topic]
    plans = [Plan(name, kafka.partitions, {}) for name in plain if name is not None]
    if kafka.dead_letter_topic is not None:
        plans.append(Plan(kafka.dead_letter_topic, kafka.partitions, _queue(_LETTER_SECONDS, HOUR)))
    if spans := [s.audit.span for s in config.all_domain_settings if s.audit.enabled]:
        plans.append(Plan(kafka.audit_requests_topic, 1, _queue(max(spans), HOUR)))
        plans.append(Plan(kafka.audit_answers_topic, 1, {}))
    return [
        *plans,
        Plan(kafka.output_topic, 1, {"cleanup.policy": "compact", "segment.ms": _ms(10 * MINUTE)}),
        Plan(own.counts, kafka.partitions, compacted | sliding),
        Plan(own.state, 1, compacted),
        Plan(own.join, kafka.partitions, _queue(kept)),
        Plan(own.join_state, kafka.partitions, compacted),
    ]


def inspect_topics(admin: Admin, config: Config, excused: Container[object] = ()) -> Inspection:
    """Compare the cluster with the plans, and change nothing."""
    own, wanted = config.kafka.own_topics, {plan.name: plan for plan in _plans(config)}
    partitions = admin.partitions(wanted, excused)
    missing = [plan for name, plan in wanted.items() if name not in partitions]
    mistimed, faults = [], []
    timed = [name for name in partitions if name in own or "retention.ms" in wanted[name].settings]
    for name, found in admin.settings(timed).items():
        plan = wanted[name]
        policy = plan.settings["cleanup.policy"]
        has_policy = set(found["cleanup.policy"].replace(" ", "").split(","))
        if name in own and has_policy != set(policy.split(",")):
            faults.append(f"the topic {name} needs cleanup.policy={policy}")
        if changes := _changes(config.kafka, plan, found):
            mistimed.append(plan._replace(settings=changes))
    return Inspection(partitions, missing, mistimed, faults)


def _changes(kafka: KafkaSettings, plan: Plan, found: Mapping[str, str]) -> dict[str, str]:
    """No record may outlast the plan, and only a dead letter may go sooner."""
    changes = {}
    delay = "max.compaction.lag.ms" if plan.name in kafka.own_topics else "segment.ms"
    for key in "retention.ms", delay:
        if key in plan.settings and key in found:
            has, planned = int(found[key]), int(plan.settings[key])
            least = 0 if key == delay or plan.name == kafka.dead_letter_topic else planned
            if not least <= has <= planned:
                changes[key] = plan.settings[key]
    return changes


def alteration(kafka: KafkaSettings, plan: Plan) -> str:
    settings = ",".join(map("=".join, plan.settings.items()))
    return (
        f"kafka-configs.sh --bootstrap-server {kafka.bootstrap_servers[0]} --alter "
        f"--topic {plan.name} --add-config {settings}"
    )


def ensure_topics(config: Config) -> dict[str, int]:
    """Make what is missing, if we may, and give every topic's number of partitions."""
    kafka = config.kafka
    with closing(Admin(kafka)) as admin:
        admin.check_version()
        written = [kafka.output_topic, *destinations(kafka)]  # a denial there stops nothing else
        found = inspect_topics(admin, config, written)
        if found.missing:
            create_topics(admin, kafka, found.missing)
            found = inspect_topics(admin, config, written)
        if found.missing:
            raise KafkaError(f"the topic {found.missing[0].name} is not there yet")
        if found.faults:
            raise ConfigError("; ".join(found.faults))
        # The other topics may be shared, and what they keep is for their operator to give up.
        for name, _, settings in (p for p in found.mistimed if p.name in kafka.own_topics):
            for key, ms in settings.items():  # one by one, since a service may refuse some
                if kafka.create_topics and admin.configure(name, {key: ms}):
                    log.info("set %s of %s to %s", key, name, ms)
                else:
                    command = alteration(kafka, Plan(name, 0, {key: ms}))
                    log.warning("%s keeps records too long or too briefly; run: %s", name, command)
        return found.partitions


def check_may_create(kafka: KafkaSettings, missing: list[Plan]) -> None:
    if missing and not kafka.create_topics:
        raise ConfigError(f"kafka.create_topics is false, so {_creation_advice(kafka, missing)}")


def create_topics(admin: Admin, kafka: KafkaSettings, missing: list[Plan]) -> None:
    check_may_create(kafka, missing)
    for plan in missing:
        try:
            _create(admin, plan)
        except Refused as refusal:
            refused = f"Kafka would not create {plan.name} ({refusal})"
            raise ConfigError(f"{refused}, so {_creation_advice(kafka, missing)}") from None
    admin.wait_for([plan.name for plan in missing])


def _create(admin: Admin, plan: Plan) -> None:
    """Managed services refuse some tuning. It makes restarts quicker, but counts do not need it."""
    wanted = plan.settings

    def only(*keys: str) -> dict[str, str]:
        return {key: wanted[key] for key in keys if key in wanted}

    kept = only("cleanup.policy", "retention.ms")
    slower = kept | dict.fromkeys(only("segment.ms"), _ms(10 * MINUTE))
    for settings in wanted, slower, kept, (barest := only("cleanup.policy")):
        try:
            if admin.create(plan._replace(settings=settings)):
                left = ", ".join(key for key, _ in sorted(wanted.items() - settings.items()))
                log.info("created the topic %s%s", plan.name, left and f", without our {left}")
            return
        except Refused:
            if settings == barest:
                raise


def _creation_advice(kafka: KafkaSettings, missing: list[Plan]) -> str:
    return "create the missing topics:" + "".join(
        f"\n  kafka-topics.sh --bootstrap-server {kafka.bootstrap_servers[0]} --create "
        f"--topic {plan.name} --partitions {plan.partitions}"
        + "".join(f" --config {key}={value}" for key, value in plan.settings.items())
        for plan in missing
    )


def _ms(seconds: float) -> str:
    return str(round(seconds * 1000))


def stored_messages(kafka: KafkaSettings, partitions: range) -> Iterator[tuple[Any, Message]]:
    """The records of the counts topic with their messages. Their owners warn of unreadable ones."""
    with closing(LogReader(kafka, kafka.own_topics.counts, partitions)) as reader:
        for record in reader.to_the_end():
            with suppress(FormatError):
                yield record, unpack(record.value, Message)

"""Estimates the examples at hand, with the defaults that suit a file rather than a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from streamacc._config.config import Config
from streamacc._config.sections import Limits
from streamacc._estimating.assess import Assessment, Subject, assess
from streamacc._summaries.table import Table

_MOST_CLASSIFIERS = 2000


def with_file_defaults(config: Config) -> Config:
    """The daemon's default is several methods side by side; one answer is enough here.

    And its default limit on classifiers is a guard against bad names, where a file may be a crowd.
    """
    limits = config.limits
    if limits.classifiers == Limits().classifiers:
        limits = replace(limits, classifiers=_MOST_CLASSIFIERS)
    return replace(config, most_default_methods=1, limits=limits)


def in_one_family(config: Config) -> Config:
    return config.overridden({"family": "all"})


def assess_families(
    subjects: Iterable[Subject],
    linked: Mapping[str, Table],
    config: Config,
    time: datetime,
    timer: Callable[[], float],
) -> Iterator[tuple[str, list[Assessment]]]:
    families: dict[str, list[Subject]] = {}
    for subject in subjects:
        families.setdefault(config.family(subject.domain), []).append(subject)
    for family, members in families.items():
        yield from assess(members, config, time, timer, linked.get(family)).items()

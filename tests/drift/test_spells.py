"""Traffic that is harder every night raises no alarm every night, and hides no grave fault."""

import numpy as np
import pytest

from streamacc._drift import spells
from streamacc._units import DAY, HOUR
from streamacc._wire.monitors import Standing
from tests.support.production import Model, Production, degraded

MODEL, HARDER = Model.scoring(), Model.scoring(separation=1.85)


def alarmed(records):
    return any(map(degraded, records))


def after_a_hard_night(labelled, folder):
    production = Production(MODEL, folder, hourly=3000, labelled=labelled, steps=1)
    production.at_night = HARDER
    assert alarmed(production.run(24))
    assert not degraded(production.run(6)[-1])
    production.restart()
    return production


@pytest.mark.parametrize("labelled", [0, 1])
def test_the_next_nights_are_quiet_unless_they_are_far_worse(labelled, tmp_path):
    production = after_a_hard_night(labelled, tmp_path)
    assert not alarmed(production.run(36))
    production.at_night = Model.scoring(separation=1.4)
    assert degraded(production.run(3)[-1])


def test_a_release_that_is_as_good_keeps_the_spell():
    production = Production(MODEL, hourly=3000, steps=1)
    production.name, production.at_night = "m@1", HARDER
    assert alarmed(production.run(30))
    production.name = "m@2"
    assert not alarmed(production.run(24))


def test_a_mild_fault_that_begins_at_night_is_named_when_it_outlasts_it(tmp_path):
    production = after_a_hard_night(1, tmp_path)
    production.run(12)
    production.model = HARDER
    assert degraded(production.run(13)[-1])


def spell_after(hours, days=0, gravity=0.0, severe=False, spell=None, since=0):
    """Of an alarm that long, and then of so many days whose gravity is that."""
    calm = Standing(None, "outputs", "m", born=0, seen_at=0, spell=spell)
    raised = Standing(None, "outputs", "m", 0, 0, raised={"error": 0.5}, since=since, severe=severe)
    raised = spells.followed(calm, raised, {"error": 1.5}, since)
    standing = spells.followed(raised, calm, {}, since + hours * HOUR)
    for hour in range(hours, 24 * days):
        standing = spells.followed(standing, standing, {"error": gravity}, since + hour * HOUR)
    return standing.spell


def excused_hours(spell, day):
    gravities = (spells.excused(spell, ["error"], day * DAY + h * HOUR) for h in range(24))
    return np.flatnonzero([np.any(each) for each in gravities]).tolist()


def test_a_spell_covers_its_own_hours_and_measures_on_later_days():
    spell = spell_after(3, since=10 * HOUR)
    assert (excused_hours(spell, 0), excused_hours(spell, 1)) == ([], list(range(8, 16)))
    assert spells.excused(spell, ["error", "recall/1"], DAY + 10 * HOUR).tolist() == [1, 0]


def test_two_spells_are_joined_across_midnight():
    spell = spell_after(2, spell=spell_after(2, since=3 * HOUR), since=DAY + 20 * HOUR)
    assert excused_hours(spell, 4) == [*range(8), *range(18, 24)]


@pytest.mark.parametrize(
    ("alarm", "kept"),
    [
        ({"hours": 6, "days": 10, "gravity": 0.7}, True),
        ({"hours": 6, "days": 4}, True),
        ({"hours": 6, "days": 5}, False),
        ({"hours": 6, "severe": True}, False),
        ({"hours": 17}, False),
    ],
    ids=["it recurs", "a weekend", "it was a fault", "severe", "long"],
)
def test_only_what_is_mild_and_short_and_recurs_stays_a_spell(alarm, kept):
    assert bool(spell_after(**alarm)) == kept

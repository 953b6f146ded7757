"""Structure needs less evidence to stay than to be found, and a restart must not forget it."""

import numpy as np
import pytest

from streamacc._methods.contract import FoundStructure
from streamacc._wire.framing import unpack
from streamacc._wire.state import Published, State, StateKey
from tests.support.simulate import simulate
from tests.support.stream import Stages, batch_of

LISTING = StateKey("fraud", "listing")
ERRORS = [0.15, 0.15, 0.1, 0.2, 0.2, 0.25]


def group(strength, seed):
    shared = np.array([strength, strength, 0, 0, 0, 0])
    return batch_of(simulate(ERRORS, 600, seed=seed, shared=shared, domain="fraud"))


def derived(strength, seed):
    record = batch_of(simulate(ERRORS[:5], 600, seed=seed, domain="fraud"))
    vote = np.mean([*record["outputs"].values()], axis=0) > 0.5
    flipped = np.random.default_rng(seed).random(600) < (1 - strength) / 40
    record["outputs"]["vote"] = (vote ^ flipped).astype(int).tolist()
    return record


def telling(strength, seed):
    sample = simulate(ERRORS[:4], 600, seed=seed, domain="fraud")
    silent = np.random.default_rng(seed + 99).random(600) < 0.2 + 0.1 * strength * sample.truth
    record = batch_of(sample)
    record["outputs"]["c00"] = np.where(silent, None, record["outputs"]["c00"]).tolist()
    return record


@pytest.mark.parametrize("fading", [group, derived, telling])
def test_a_restart_gives_the_same_figures_while_structure_fades(fading):
    steady, restarted = Stages(methods=["auto"]), Stages(methods=["auto"])
    structures = []
    for step, strength in enumerate(np.linspace(1, 0, 50)):
        restarted.restart()
        for stages in steady, restarted:
            stages.send(fading(strength, step))
        expected, found = steady.step(), restarted.step()
        assert found.errors == pytest.approx(expected.errors, abs=2e-4)
        assert restarted.state[LISTING] == steady.state[LISTING]
        structures.append(any(restarted.state[LISTING].structure))
    assert any(structures)
    assert not structures[-1]


def test_a_listing_of_release_1_2_0_opens():
    stored = bytes.fromhex(  # never to be made again
        "0184a474797065a76c697374696e67a76d6574686f647391a46175746fab65737461626c69736865"
        "64c3a9737472756374757265939192a161a16291a16391a4766f7465"
    )
    structure = FoundStructure(groups=(("a", "b"),), telling=("c",), derived=("vote",))
    assert unpack(stored, State) == Published(("auto",), True, structure)

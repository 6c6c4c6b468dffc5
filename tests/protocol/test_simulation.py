"""The protocol holds through races and faults. TWINTIDE_SOAK multiplies the number of seeds."""

import os

import pytest

from tests.protocol.simulation import Simulation

SEEDS = 14 * int(os.environ.get("TWINTIDE_SOAK", "1"))
pytestmark = pytest.mark.usefixtures("simulated")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_answer_is_right_and_the_state_settles(seed):
    assert Simulation(seed).run().witness.commits


def test_a_seed_gives_the_same_run_every_time():
    first, second = (Simulation(3).run() for _ in range(2))
    assert first.witness.swaps == second.witness.swaps
    assert first.network.struck == second.network.struck

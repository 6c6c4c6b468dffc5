"""The simulation notices when a rule is broken, so its silence otherwise means something."""

import inspect
import textwrap
from dataclasses import dataclass

import pytest

from tests.protocol.simulation import Simulation
from twintide.batch import scope
from twintide.core.errors import TwintideError
from twintide.core.protocol import apply, collect, commit, fold, gaps, pin, publish, seal, swap
from twintide.core.state.parts import Coverage
from twintide.core.state.snapshot import Snapshot

SPARE_SEEDS = 40


@dataclass(frozen=True)
class Break:
    function: object
    guard: str
    instead: str
    features: tuple
    symptom: str
    seed: int = 0

    def install(self, monkeypatch):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert self.guard in source
        made = {}
        exec(source.replace(self.guard, self.instead), self.function.__globals__, made)
        monkeypatch.setattr(self.function, "__code__", made[self.function.__name__].__code__)


WRONG = "wrong answer|wrong counts"
BREAKS = {
    "a swap looks for its id after a lost reply": Break(
        swap.swap, "operation in current.operations", "False", ("lost reply",), "none displaced it|held its pin"
    ),
    "a writer stops when it sees another": Break(
        commit.Writer._holds, "manifest.writer.id == self._lease", "True", ("second writer",), "writer"
    ),
    "a commit uses the definitions in force": Break(
        commit.Writer.verify, "manifest.definitions != self.snapshot.manifest.definitions", "False", ("edit",), WRONG
    ),
    "no fold crosses a pin": Break(
        fold.fold,
        "manifest.pin.cut if manifest.pin else",
        "manifest.head if manifest.pin else",
        ("second fold",),
        WRONG,
        seed=3,
    ),
    "a fold's inputs are unchanged": Break(
        fold.fold, "set(inputs) <= set(current.speed)", "True", ("second fold",), WRONG
    ),
    "a fold leaves out published rows": Break(
        fold.fold, "(plan.name, inputs)", "(plan.name, [each.but(last=10**9) for each in inputs])", ("backfill",), WRONG
    ),
    "publishing needs the pin": Break(
        pin.require_pin, "not holds(pinned, manifest)", "False", ("second run", "second fold", "jump"), WRONG, seed=1
    ),
    "a run publishes nothing for an edited view": Break(
        publish._same_state,
        "manifest.views[view].id == pinned.manifest.views[view].id",
        "True",
        ("edit",),
        WRONG,
        seed=2,
    ),
    "an edited view gets new state": Break(
        apply._switch, "state.fingerprint != fingerprint", "False", ("edit",), WRONG, seed=2
    ),
    "a new view is building": Break(
        Snapshot.building, "return (periods & behind) |", "return set() &", ("edit",), WRONG
    ),
    "each period has its own cut": Break(
        Coverage._cut,
        "cuts.get(period, self.whole_cut)",
        "self.newest_cut",
        ("backfill",),
        WRONG,
    ),
    "each view has its own cut": Break(
        Snapshot.speed_pieces, "self.history(view)", "self.history('events.rejects')", ("backfill",), WRONG
    ),
    "a parser that moves times rebuilds everything": Break(
        scope.choose, "catalog.off_clock(clock)", "()", ("new parser",), f"{WRONG}|never settles", seed=1
    ),
    "a seal starts at the sealed position": Break(
        seal.seal, "require(", "require(True or ", ("second fold",), f"sealed position went back|{WRONG}", seed=12
    ),
    "no seal crosses a pin": Break(
        seal._next_inputs, "manifest.pin.cut > manifest.sealed", "False", ("second fold", "second run"), WRONG, seed=3
    ),
    "a seal counts its records": Break(seal.seal, "and group[0].range:", "and False:", ("drop",), WRONG, seed=1),
    "a period with a hole keeps its answer": Break(scope.choose, "not gap.accepted", "False", ("drop",), WRONG, seed=1),
    "a gap is recorded at the current position": Break(
        gaps.require_whole, "topics == topics", "topics", ("drop", "second writer"), "a gap that isn't one"
    ),
    "a swap refuses objects below the floor": Break(
        swap.swap,
        "born >= current.floor",
        "True",
        ("collect", "jump"),
        "names what was collected|has no object",
        seed=1,
    ),
    "the floor stays below a live pin": Break(
        collect._raise_floor,
        "min(floor, pin.born)",
        "floor",
        ("collect", "jump"),
        "no progress",
        seed=7,
    ),
}


@pytest.mark.usefixtures("simulated")
@pytest.mark.parametrize("rule", BREAKS)
def test_the_simulation_fails_without(rule, monkeypatch):
    broken = BREAKS[rule]
    broken.install(monkeypatch)
    # The first seed is known to fail. One more call to the store anywhere reshuffles every run, hence the spares.
    with pytest.raises((AssertionError, TwintideError), match=broken.symptom):
        for seed in range(broken.seed, broken.seed + SPARE_SEEDS):
            Simulation(seed, broken.features).run()

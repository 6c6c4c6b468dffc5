"""What a measure is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

import typer


@dataclass(frozen=True)
class Size:
    events: int
    runs: int
    warm_up_seconds: float
    """A JVM goes on compiling for over a minute, however many runs that takes."""
    window_seconds: float
    """How long one run lasts under a steady load."""

    def repeat(self, label: str, run: Callable[[], float]) -> list[float]:
        """The seconds that `run` returns once it is warm. Engines can't take turns: Spark ends workers that wait."""

        def told(kind: str) -> float:
            seconds = run()
            say(f"{label}, {kind}: {seconds:.3g} s")
            return seconds

        warmed = 0.0
        while warmed < self.warm_up_seconds:
            warmed += told("warm-up")
        return [told("timed") for _ in range(self.runs)]

    @property
    def first_window(self) -> float:
        """The seconds of steady load that aren't counted."""
        return max(self.warm_up_seconds, self.window_seconds)


FULL = Size(events=4_000_000, runs=3, warm_up_seconds=75, window_seconds=30)
QUICK = Size(events=50_000, runs=1, warm_up_seconds=0, window_seconds=1)


@dataclass(frozen=True)
class Figure:
    what: str
    unit: str
    """More is better for a rate, which ends in /s, and less for anything else."""
    own: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    must: float | None = None
    """The least advantage that meets the target; below 1 where Twintide may take longer."""

    @property
    def advantage(self) -> float:
        ratio = float(median(self.own) / median(self.theirs))
        return ratio if self.unit.endswith("/s") else 1 / ratio

    @property
    def missed(self) -> bool:
        return self.must is not None and self.advantage < self.must

    def unjudged(self) -> Figure:
        return replace(self, must=None)

    def row(self) -> dict[str, str]:
        return {
            "what": f"{self.what}, {self.unit}",
            "Twintide": _spread(self.own),
            "against": f"{self.peer}: {_spread(self.theirs)}" if self.theirs else "",
            "advantage": f"{self.advantage:.2f}" if self.theirs else "",
            "must": "" if self.must is None else f"{self.must:.2f}{' MISSED' * self.missed}",
        }


def _spread(values: Sequence[float]) -> str:
    middle, least, most = (f"{float(f'{each(values):.3g}'):,.10g}" for each in (median, min, max))
    return middle if len(values) == 1 else f"{middle} ({least} to {most})"


def say(text: str) -> None:
    typer.echo(text, err=True)

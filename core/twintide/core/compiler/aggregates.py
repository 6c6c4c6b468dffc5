"""How each aggregate splits into mergeable states. An entry declares its states and returns its finish."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from twintide.core.engine import listed


@dataclass(frozen=True)
class Call:
    function: str
    inputs: tuple[str, ...]
    """Columns of the plan's rows. Where a FILTER excludes an event, the last is NULL."""
    distinct: bool


@dataclass
class States:
    """What a view's aggregates keep. Those that ask for the same thing share it."""

    calls: list[Call]
    merges: dict[str, str] = field(default_factory=dict)
    """The merge function of each partial aggregate."""
    distinct: list[str] = field(default_factory=list)

    def merged(self, aggregate: str, merge: str) -> str:
        self.merges.setdefault(aggregate, merge)
        return f"{merge}(s{list(self.merges).index(aggregate)})"

    def values(self, name: str) -> str:
        if name not in self.distinct:
            self.distinct.append(name)
        return f"d{self.distinct.index(name)}"


def _count(states: States, call: Call) -> str:
    return f"coalesce({states.merged(f'count({listed(call.inputs)})', 'sum')}, 0)"


def _itself(states: States, call: Call) -> str:
    return states.merged(f"{call.function}({call.inputs[0]})", call.function)


def _avg(states: States, call: Call) -> str:
    return f"{states.merged(f'sum({call.inputs[0]})', 'sum')}::DOUBLE / {_count(states, call)}"


def _arg(extreme: str, of_two: str, states: States, call: Call) -> str:
    """The value in the first or last row that has one.

    Ties go by all the values that the view picks in this order, so that every layer picks the same event, and
    picks it for all of them. Events that have every value share one state, which is the usual case.
    """
    value, order = call.inputs
    siblings = (other.inputs for other in states.calls if other.function == call.function)
    values = list(dict.fromkeys(picked for picked, by in siblings if by == order))
    row = f"{extreme}(struct_pack({listed(dict.fromkeys([order, *values]))}))"
    whole = " AND ".join(f"{name} IS NOT NULL" for name in (order, *values))
    best = states.merged(f"{row} FILTER ({whole})", extreme)
    if len(values) > 1:
        rest = states.merged(f"{row} FILTER ({order} IS NOT NULL AND {value} IS NOT NULL AND NOT ({whole}))", extreme)
        best = f"CASE WHEN {rest} IS NULL THEN {best} ELSE {of_two}({best}, {rest}) END"
    return f"struct_extract({best}, '{value}')"


@dataclass(frozen=True)
class Aggregate:
    split: Callable[[States, Call], str]
    arguments: int = 1
    counts_repeats: bool = False
    """Whether DISTINCT changes the result."""


AGGREGATES = {
    "count": Aggregate(_count, counts_repeats=True),
    "sum": Aggregate(_itself, counts_repeats=True),
    "avg": Aggregate(_avg, counts_repeats=True),
    "min": Aggregate(_itself),
    "max": Aggregate(_itself),
    "arg_min": Aggregate(partial(_arg, "min", "least"), arguments=2),
    "arg_max": Aggregate(partial(_arg, "max", "greatest"), arguments=2),
}
SYNONYMS = {
    "count_star": "count",
    "mean": "avg",
    "argmin": "arg_min",
    "min_by": "arg_min",
    "argmax": "arg_max",
    "max_by": "arg_max",
}


def split(states: States, call: Call) -> str:
    aggregate = AGGREGATES[call.function]
    if call.distinct and aggregate.counts_repeats:
        return f"{call.function}(DISTINCT {states.values(call.inputs[0])})"
    return aggregate.split(states, call)

"""Adding up the seeds."""

from collections import Counter
from statistics import median

from tests.chaos.faults import FAULTS

_SHOWN_PROBLEMS = 10
_UNTIL = {None: "fresh answer", "seals": "next seal", "publications": "next publication"}


def summary(seeds):
    totals, kinds = Counter(), {}
    for seed in seeds:
        totals.update(seed["totals"])
    for kind, fault in FAULTS.items():
        if alike := [each for seed in seeds for each in seed["faults"] if each["kind"] == kind]:
            kinds[kind] = {
                "times": len(alike),
                "until": _UNTIL[fault.awaits],
                "median_s": round(median(each["recovery"] for each in alike), 1),
                "most_s": max(each["recovery"] for each in alike),
                "errors": sum(each["errors"] for each in alike),
                "slowest_error_s": max(each["slowest_error"] for each in alike),
            }
    return {"passed": not any(seed["problems"] for seed in seeds), "totals": totals, "kinds": kinds, "seeds": seeds}


def lines(summary):
    """The table is Markdown."""
    yield "| Fault | Times | Recovered at | Median, s | Most, s | Readers' errors | Slowest error, s |"
    yield "|---|--:|---|--:|--:|--:|--:|"
    for kind, row in summary["kinds"].items():
        yield "| " + " | ".join([f"`{kind}`".ljust(19), *(f"{value:5}" for value in row.values())]) + " |"
    yield "\n" + ", ".join(f"{number:,} {name}" for name, number in summary["totals"].items()) + "."
    for seed in summary["seeds"]:
        yield f"Seed {seed['seed']}: {len(seed['problems']) or 'no'} problems."
        yield from (f"  {problem[:600]}" for problem in seed["problems"][:_SHOWN_PROBLEMS])

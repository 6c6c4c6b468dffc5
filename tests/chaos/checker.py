"""Judging a finished run. Each function yields what is wrong."""

from bisect import bisect_left
from collections import defaultdict
from itertools import groupby, pairwise

from tests.chaos.oracle import Oracle, parse_log


def check_history(states):
    for before, after in pairwise(states):
        place = f"From version {before.version} to {after.version}"
        shrunk = any(after.offsets.get(part, 0) < offset for part, offset in before.offsets.items())
        if after.version <= before.version or after.commit < before.commit or after.cut < before.cut or shrunk:
            yield f"{place}, a position went back: {before}, then {after}."
        if after.commit == before.commit and after.offsets != before.offsets:
            yield f"{place}, offsets moved with no commit: {before.offsets}, then {after.offsets}."


def check_answers(log, states, readers):
    """`readers` has each one's answers, in order."""
    right, times = _right_answers(log, states), [state.at for state in states]
    for answers in readers:
        reached = (0, 0)
        for answer in answers:
            place = f"The answer to `{answer.query}` at commit {answer.commit}"
            # A swap may be stamped before it shows, but the one before it had shown by then.
            shown = states[max(0, bisect_left(times, answer.began - 0.001) - 2)]
            reached = max(reached, (shown.commit, shown.cut))
            choices = {cut: rows[answer.query] for cut, rows in right[answer.commit].items()}
            cuts = [cut for cut, rows in choices.items() if rows == answer.rows]
            current = [cut for cut in cuts if (answer.commit, cut) >= reached and cut >= reached[1]]
            if not cuts:
                yield f"{place} is wrong: {answer.rows}. By cut, the oracle has {choices}."
            elif not current:
                yield f"{place} went back from commit {reached[0]} with cut {reached[1]}."
            else:
                reached = (answer.commit, min(current))
            if answer.settled and cuts and answer.commit not in cuts:
                yield f"{place} claims to be settled, though no batch run has covered it."
            if answer.gaps:
                yield f"{place} reports a gap: {answer.gaps}."


def _right_answers(log, states):
    """By commit, cut and query."""
    parsed, offsets, right = parse_log(log), {state.commit: state.offsets for state in states}, defaultdict(dict)
    for cut, alike in groupby(states, lambda state: state.cut):
        oracle = Oracle(parsed, offsets.get(cut, {}))
        for commit, _ in groupby(alike, lambda state: state.commit):
            oracle.read_to(offsets[commit])
            right[commit][cut] = oracle.answers()
    return right


def check_ledger(log, confirmed, unknown):
    """A confirmed send is where the broker said. One whose outcome is unknown may be there or not."""
    for (partition, offset), record in confirmed.items():
        if log[partition][offset : offset + 1] != [record]:
            yield f"Kafka confirmed {record} at {partition}@{offset}, and doesn't have it there."
    for record in {record for records in log.values() for record in records} - {*confirmed.values(), *unknown}:
        yield f"Kafka has {record}, which nobody sent."


def check_end(log, last, counts):
    """`counts` is what `status` says of the source, once a batch run has covered everything."""
    ends = {partition: len(records) for partition, records in log.items() if records}
    if last.offsets != ends:
        yield f"The stream ended at {last.offsets}, and Kafka at {ends}."
    oracle = Oracle(parse_log(log), ends)
    oracle.read_to(ends)
    right = {"read": sum(ends.values()), **oracle.counts}
    if (found := {name: counts[name] for name in right}) != right:
        yield f"The source counts {found}, and the oracle {right}."

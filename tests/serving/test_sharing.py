"""Reads that seek keys, share a query or use what is cached, against SQL on a reader that has nothing cached."""

import asyncio
import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from tests.support.world import World, events_source
from twintide.core.errors import TwintideError, UsageError
from twintide.core.state.cache import Cache
from twintide.core.state.objects import Objects
from twintide.serving import Reader
from twintide.serving.lanes import Lanes
from twintide.serving.selection import Selection

START = datetime(2026, 3, 1, tzinfo=UTC)
COLUMNS = {"name": "varchar", "cell": "integer", "born": "date", "seen": "timestamp", "x": "integer"}
VALUES = {
    "name": ["", "7", "é", "Z", "it's", "x" * 60 + "a", "x" * 60 + "b", *(f"n{n}" for n in range(8))],
    "cell": ["-3", "0", "7", "70", "2147483647"],
    "born": ["1969-12-31", "2001-02-03"],
    "seen": ["2020-01-01T00:00:00Z", "2020-01-01T00:00:00.5Z"],
    "x": ["1", "2", "3"],
}
VIEWS = {
    "latest": "SELECT name, max(ts) AS last, arg_max(x, ts) AS x, arg_max(cell, ts) AS cell FROM events GROUP BY ALL",
    "daily": "SELECT ts::date AS day, name, cell, count(*) AS n, count(DISTINCT x) AS xs FROM events GROUP BY ALL",
    "typed": "SELECT sum(x) AS total, born, seen, cell FROM events GROUP BY ALL HAVING total > 2 ORDER BY total DESC",
    "top": "SELECT name, cell, count(*) AS n FROM events GROUP BY ALL ORDER BY n DESC LIMIT 9",
    "listed": "SELECT x, name FROM events",
}
FILTERS = {
    "latest": [["name"], ["name"], ["name", "x"], ["cell"]],
    "daily": [[], ["name"], ["cell"], ["cell", "name"]],
    "typed": [["born"], ["seen", "cell"]],
    "top": [["name"]],
    "listed": [["name"], ["x"]],
}


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setattr("twintide.core.state.tiles.TILE_BYTES", 1024)
    monkeypatch.setattr("twintide.serving.seek._MOST_SCANS", 2)
    monkeypatch.setattr("twintide.core.protocol.fold.FAN_IN", 2)
    monkeypatch.setattr("tests.support.world.now", lambda: int((START + timedelta(days=4)).timestamp() * 1000))
    retention = {"daily": {"retention": "4d"}}
    return World(tmp_path, {"events": events_source(COLUMNS)}, VIEWS, view_settings=retention, timezone="Asia/Shanghai")


def commit(world, draw, count=80):
    def event():
        time = START + timedelta(minutes=draw.randrange(4 * 1440))
        return {"ts": time.isoformat(), **{name: draw.choice([*values, None]) for name, values in VALUES.items()}}

    world.commit(*(event() for _ in range(count)))


def steps(world, draw):
    """Every kind of change, in a seeded order."""

    def expire():
        world.time += 86_400_000
        world.upkeep()

    day = (START + timedelta(days=draw.randrange(4))).date()
    edited = VIEWS | {"latest": VIEWS["latest"].replace("GROUP BY", "WHERE x > 1 GROUP BY")}
    changes = [
        lambda: commit(world, draw),
        lambda: commit(world, draw, 3),
        world.fold,
        world.batch,
        lambda: world.batch((day, day)),
        lambda: world.apply(views=edited),
        lambda: world.apply(view_settings={"daily": {"retention": "4d", "lookup": ["cell"]}}),
        lambda: (world.collect(), world.collect()),
    ]
    draw.shuffle(changes)
    changes.insert(3, expire)
    return [lambda: commit(world, draw), *changes]


def questions(draw, view):
    """Selections of which most can share a query, and some are the same."""
    columns, limit = draw.choice(FILTERS[view]), draw.choice([None, None, 2])
    start = draw.choice([None, "2026-03-03"]) if view == "daily" else None
    wheres = [
        tuple((column, tuple(draw.sample(VALUES[column], draw.choice([1, 1, 1, 2])))) for column in columns)
        for _ in range(draw.choice([1, 3]))
    ]
    return [Selection(where, start, limit=limit) for where in [*wheres, wheres[0]]]


def fresh(objects, view, selection):
    conditions = [f"{column} IN ({', '.join(map(quoted, texts))})" for column, texts in selection.where]
    conditions += [f"day >= '{selection.start}'"] * bool(selection.start)
    order = {"typed": "total DESC, born, seen, cell", "top": "n DESC, name, cell"}.get(view, "ALL")
    answer = Reader(objects).query(f"FROM {view} WHERE {' AND '.join(conditions) or 'true'} ORDER BY {order}")
    return replace(answer, rows=answer.rows[: selection.limit])


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


@pytest.mark.parametrize(("seed", "room"), [(2, 1 << 26), (3, 60_000)])
def test_a_kept_reader_answers_as_a_new_one_does(world, seed, room):
    draw, kept = random.Random(seed), Reader(Objects(world.store, room))
    answered = []
    for step in steps(world, draw):
        step()
        for view in ["latest", "daily", draw.choice(["typed", "top", "listed"])]:
            selections = questions(draw, view)
            expected = [fresh(world.objects, view, selection) for selection in selections]
            assert kept.render(view, selections) == [answer.json() for answer in expected], selections
            where, start, *_, limit = selections[0]
            assert kept.view(view, where=dict(where), start=start, limit=limit) == expected[0]
            answered += expected
    assert sum(bool(answer.rows.num_rows) for answer in answered) > len(answered) / 3
    assert {gap.reason for answer in answered for gap in answer.gaps} >= {"building", "expired"}


def test_threads_get_a_state_that_was_live_while_they_read(world):
    draw, kept, done = random.Random(4), Reader(Objects(world.store, 200_000)), Event()
    asked = {view: questions(draw, view) for view in ("latest", "daily")}
    manifests, swap = [world.store.manifest], world.store.swap_manifest

    def recorded(old, new):
        manifests.append(new)
        assert swap(old, new)
        return True

    def read(view):
        seen = set()
        while not done.wait(0.02):
            # The newest entry may still be on its way into the store.
            first = max(len(manifests) - 2, 0) + (manifests[-1] == world.store.manifest and len(manifests) > 1)
            rendered = kept.render(view, asked[view])
            seen.add((view, first, len(manifests), tuple(rendered)))
        return seen

    world.store.swap_manifest, world.store.delete = recorded, lambda keys: None
    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read, view) for view in [*asked] * 2]
        try:
            for step in steps(world, draw):
                step()
        finally:
            done.set()

    def right(view, number):
        if (view, number) not in known:
            world.store.manifest = manifests[number]
            known[view, number] = tuple(fresh(objects, view, selection).json() for selection in asked[view])
        return known[view, number]

    known, objects = {}, Objects(world.store)
    for view, first, last, rendered in set().union(*(reader.result() for reader in readers)):
        assert any(rendered == right(view, number) for number in range(first, last))


def test_a_shared_read_renders_every_type_as_any_other_read_does(tmp_path):
    kinds = [
        *("sum(x)", "avg(x) / 0", "(max(x) / 4)::DECIMAL(2,2)", "(max(x) / 3)::FLOAT", "max(x) > 0", "max(ts)"),
        *("max(ts)::DATE", "max(ts)::TIMESTAMP::TIME", "max(ts)::TIMESTAMP::TIMESTAMP_NS", "max(ts) - min(ts)"),
        *("encode(max(name))", "md5(max(name))::UUID", "to_json([max(name)])", "[max(x), NULL]", "array_value(max(x))"),
        *("{last: max(ts), n: sum(x)}", "MAP {max(name): max(ts)}", "max(born)"),
    ]
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(kinds))
    views = {
        name: f"SELECT cell, {sql} FROM events GROUP BY ALL" for name, sql in [("v", columns), ("bits", "max(x)::BIT")]
    }
    world = World(tmp_path, {"events": events_source(COLUMNS)}, views, timezone="Asia/Kathmandu")
    world.commit(*({"ts": f"2026-03-0{n} 10:00:00.25", "cell": 1, "x": n, "name": 'é"\n'} for n in (1, 2)))
    for view in [*views] * 3:
        expected = world.reader.query(f"FROM {view}")
        assert expected.rows.num_rows == 1
        assert world.reader.render(view, [Selection((("cell", ("1",)),))]) == [expected.json()]


def test_a_tile_gives_no_rows_of_a_period_that_a_batch_run_has_taken_over(tmp_path):
    world = World(tmp_path, {"events": events_source(COLUMNS)}, {"v": "SELECT name, count(*) n FROM events GROUP BY 1"})
    world.commit(*[{"ts": f"2026-03-0{day}", "name": name} for day in (1, 2) for name in ("a", "b", None)] * 2)
    kept = Reader(Objects(world.store))
    for step in (world.seal, lambda: world.batch((START.date(), START.date()))):
        step()
        for reader in (*[kept] * 10, world.reader):
            assert reader.view("v", where={"name": "b"}).rows.to_pylist() == [{"name": "b", "n": 4}]


def test_a_read_that_fails_takes_no_other_with_it(tmp_path):
    views = {"v": "SELECT cell, (100 * sum(x))::TINYINT AS small FROM events GROUP BY ALL"}
    world = World(tmp_path, {"events": events_source(COLUMNS)}, views)
    world.commit(*({"ts": "2026-03-01", "cell": cell, "x": x} for cell, x in [(1, 1), (2, 2), (3, 0)]))
    selections = [Selection((("cell", (text,)),)) for text in ("1", "2", "one", "03")]
    first, overflow, wrong, last = world.reader.render("v", selections)
    assert [json.loads(each)["rows"] for each in (first, last)] == [
        [{"cell": 1, "small": 100}],
        [{"cell": 3, "small": 0}],
    ]
    assert "The query failed" in str(overflow) and not isinstance(overflow, UsageError)
    assert "'one' isn't" in str(wrong) and isinstance(wrong, UsageError)


def test_a_request_never_joins_a_read_that_has_begun():
    begun, release, reads = Event(), Event(), []

    def render(view, selections):
        reads.append(keys := [selection.where[0][1][0] for selection in selections])
        begun.set()
        assert view == "other" or release.wait(120)
        return [TwintideError(key) if key == "c" else key.encode() for key in keys]

    async def scenario():
        lanes = Lanes(render)

        def ask(key, view="v"):
            return lanes.read(view, Selection((("k", (key,)),)))

        first = ask("a")
        await asyncio.to_thread(begun.wait, 120)
        later = [ask(key) for key in "abcd"]
        later.pop(1).cancel()
        assert await ask("e", "other") == b"e"
        release.set()
        return await asyncio.gather(first, *later, return_exceptions=True)

    assert list(map(str, asyncio.run(scenario()))) == ["b'a'", "b'a'", "c", "b'd'"]
    assert reads == [["a"], ["e"], ["a", "b", "c", "d"]]


def test_the_cache_keeps_what_was_used_last_within_its_room():
    cache, made = Cache(30), []
    for key, size in [
        ("a", 10),
        ("b", 10),
        ("c", 10),
        ("a", 10),
        ("d", 10),
        ("a", 10),
        ("b", 10),
        ("e", 31),
        ("b", 10),
    ]:
        assert cache.one(key, lambda key=key: made.append(key) or key, lambda _, size=size: size) == key
    assert "".join(made) == "abcdbe"

"""A small project, and the same rows in a DuckDB that Twintide has never touched."""

from pathlib import Path

import duckdb

from tests.support.world import World, events_source

COLUMNS = {"id": "bigint", "k": "varchar", "n": "integer", "x": "double", "price": "decimal(9,2)", "ok": "boolean"}
COLUMNS |= {"day": "date"}
ROWS = [
    ("2026-03-01T10:00:00Z", 1, "a", 1, 0.5, "1.10", True, "2026-01-01"),
    ("2026-03-01T10:20:00.6Z", 2, "b", 2, -1.5, "2.25", False, "2026-01-09"),
    ("2026-03-01T23:59:59Z", 3, "a", 3, None, None, None, None),
    ("2026-03-02T00:00:00Z", 4, None, 3, 0.0, "0.05", True, "2026-01-01"),
    ("2026-03-02T08:00:00Z", 5, "a|c", None, 2.0, "-4.00", False, "2025-12-31"),
    ("2026-03-01T10:00:00Z", 6, "b", 7, 0.5, "1.10", True, "2026-02-01"),
    ("2026-04-01T00:00:00Z", 7, "a", 1, 8.0, "9.99", False, "2026-01-01"),
    ("2026-03-02T08:00:00Z", 8, "", 2, 0.25, "3.00", True, "2026-01-02"),
]
TABLES = {
    "customers": (
        "k,country,weight\na,SG,1\nb,CN,2\nz,DE,3\n",
        {"k": "varchar", "country": "varchar", "weight": "bigint"},
    ),
    "moves": (
        "k,since,home\na,2026-01-01 00:00:00Z,CN\na,2026-03-01 12:00:00Z,SG\n",
        {"k": "varchar", "since": "timestamptz", "home": "varchar"},
    ),
}


def paragraphs(name):
    return Path(__file__).with_name(name).read_text().strip().split("\n\n")[1:]


def sample_world(root, sql):
    tables = {}
    for name, (text, columns) in TABLES.items():
        (root / f"{name}.csv").write_text(text)
        if name in sql:
            tables[name] = {"files": f"{name}.csv", "columns": columns}
    sources = {"events": events_source(COLUMNS), "clicks": events_source({}, kafka={"topic": "clicks"})}
    return World(root, sources, {"v": sql}, tables=tables)


def records():
    return [dict(zip(["ts", *COLUMNS], row, strict=True)) for row in ROWS]


def plain(root, sql):
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("SET timezone = 'UTC'")
        db.execute(f"CREATE TABLE events (ts timestamptz, {', '.join(map(' '.join, COLUMNS.items()))})")
        db.executemany(f"INSERT INTO events VALUES ({', '.join('?' * len(ROWS[0]))})", ROWS)
        for name, (_, columns) in TABLES.items():
            db.execute(f"CREATE TABLE {name} AS FROM read_csv('{root / name}.csv', header = true, columns = {columns})")
        return db.sql(sql).to_arrow_table()

import pytest

from tests.compiler.sample import paragraphs, plain, records, sample_world
from tests.support.world import as_tuples


def comparable(table, ordered):
    rows = [tuple(f"{v:.12g}" if isinstance(v, float) else str(v) for v in row) for row in as_tuples(table)]
    return [(field.name, field.type) for field in table.schema], rows if ordered else sorted(rows)


@pytest.mark.parametrize("sql", paragraphs("accepted.sql"), ids=lambda sql: " ".join(sql.split())[:100])
def test_a_view_means_what_it_means_in_duckdb(tmp_path, sql):
    world = sample_world(tmp_path, sql)
    world.commit(*records()[:4])
    world.commit(*records()[4:])

    answer, ordered = world.reader.view("v"), "ORDER BY" in sql
    assert answer.gaps == ()
    assert comparable(answer.rows, ordered) == comparable(plain(tmp_path, sql), ordered)

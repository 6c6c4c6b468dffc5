import pytest

from twintide.core.compiler.project import compile_project
from twintide.core.errors import UsageError
from twintide.core.project.folder import matching_files, open_project

PROJECT = """\
name: shop
timezone: UTC
sources:
  orders:
    files: in/*
    format: json
    columns: {ts: timestamp, uid: bigint}
    time: ts
"""


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.delenv("TWINTIDE_PROFILE", raising=False)
    monkeypatch.delenv("SHOP_NAME", raising=False)

    def opened(text=PROJECT, profile=None):
        (tmp_path / "twintide.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return open_project(tmp_path, profile)

    return opened


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("timezone", "timezon", "2:1: timezon: there is no such key. Did you mean timezone?"),
        ("columns", "colums", "7:5: sources.orders.colums: there is no such key. Did you mean columns?"),
        (
            "json",
            "{type: csv, delimeter: ;}",
            "6:25: sources.orders.format.delimeter: there is no such key. Did you mean delimiter?",
        ),
        (
            "",
            "profiles: {prod: {spark: {mastr: yarn}}}",
            "9:27: profiles.prod.spark.mastr: there is no such key. Did you mean master?",
        ),
        ("", "tables: {t: {files: a, keys: b}}", "9:24: tables.t.keys: there is no such key. Did you mean key?"),
        ("    time: ts\n", "", "4:3: sources.orders: add the key time."),
        (
            "json",
            "xml",
            "6:5: sources.orders.format.type: 'xml' can't be used. Choose 'json', 'csv', 'access_log', 'regex', "
            "'parquet', 'avro' or 'python'.",
        ),
        ("bigint", "bigit", "7:30: sources.orders.columns.uid: there is no type bigit. Did you mean bigint?"),
        (
            "bigint",
            "decimal(18,2)",
            '7:30: sources.orders.columns.uid: write a decimal with its digits and in quotes, such as "decimal(18,2)".',
        ),
        (
            "bigint",
            '"decimal(40,2)"',
            "7:30: sources.orders.columns.uid: decimal(40,2) needs 1 to 38 digits, and no more than "
            "that after the point.",
        ),
        ("uid", "TS", "7:5: sources.orders.columns: the name TS is taken; SQL ignores letter case. Rename one."),
        (
            "uid",
            "__uid",
            "7:30: sources.orders.columns.__uid: '__uid' can't be used. Names that start with __ are Twintide's own.",
        ),
        ("time: ts", "time: tss", "8:5: sources.orders.time: there is no column tss. Did you mean ts?"),
        (
            "time: ts",
            "time: uid",
            "8:5: sources.orders.time: declare uid as timestamp, or compute the time with {column: ts, sql: ...}.",
        ),
        ("", "    id: [uuid]", "9:5: sources.orders.id: there is no column uuid. Did you mean uid?"),
        ("", "    period: week", "9:5: sources.orders.period: 'week' can't be used. Choose 'day' or 'hour'."),
        ("", "    time: ts", "9:5: sources.orders.time: this key is given twice. Remove one."),
        ("UTC", "Asia/Shanghi", "2:1: timezone: there is no time zone Asia/Shanghi. Did you mean Asia/Shanghai?"),
        ("UTC", "localtime", "2:1: timezone: there is no time zone localtime. Use a name such as Asia/Shanghai."),
        ("UTC", "", "2:1: timezone: this needs one value."),
        ("UTC", "[UTC]", "2:1: timezone: this needs one value."),
        ("shop", "${SHOP_NAME}", "1:1: name: the environment variable SHOP_NAME isn't set."),
        (
            "in/*",
            "${SHOP_NAME:-in}/*",
            "5:5: sources.orders.files: ${SHOP_NAME:-in} can't be used. Write ${NAME}, and set that variable.",
        ),
        ("shop", "my shop", "1:1: name: 'my shop' can't be used. Use letters, digits, '_' and '-'."),
        (
            "    files: in/*\n",
            "",
            "4:3: sources.orders: say where the records come from, with kafka: {topic: NAME} or files: GLOB.",
        ),
        (
            "in/*",
            "*.json",
            "5:13: this isn't valid YAML: expected alphabetic or numeric character, but found '.'. "
            "Put a value that starts with * in quotes.",
        ),
        ("    time", "\ttime", "8:1: this isn't valid YAML: found character '\\t' that cannot start any token."),
        ("", "    kafka: null", "9:5: sources.orders.kafka: leave the key out, or quote null if it is a name."),
        ("", "    id: {uid: 1}", "9:5: sources.orders.id: this needs a value or a list, such as [a, b]."),
        (
            "json",
            "{type: csv, encoding: utf-16}",
            "6:25: sources.orders.format.encoding: utf-16 can't be cut into lines by bytes. Convert "
            "the files to utf-8.",
        ),
        (
            "json",
            "{type: csv, encoding: klingon}",
            "6:25: sources.orders.format.encoding: there is no encoding klingon. Use a name such as "
            "utf-8, gb18030 or cp1252.",
        ),
        (
            "json",
            "{type: csv, delimiter: '\\t'}",
            "6:25: sources.orders.format.delimiter: '\\\\t' can't be used. Give up to 16 characters, "
            'such as ";", "||" or "\\t".',
        ),
        (
            "json",
            "{type: csv, header: maybe}",
            "6:25: sources.orders.format.header: 'maybe' can't be used. Choose true or false.",
        ),
        (
            "time: ts",
            "time: {column: ts, format: yyyy-MM-dd}",
            "8:24: sources.orders.time.format: write a pattern such as %Y-%m-%d %H:%M:%S, or one of "
            "epoch_s, epoch_ms, epoch_us.",
        ),
        (
            "time: ts",
            "time: {column: ts, format: '%Q'}",
            "8:24: sources.orders.time.format: with no year, every time would be in 1900. Add %Y, "
            "or compute the time with sql.",
        ),
        (
            "time: ts",
            "time: {column: ts, format: '%H:%M'}",
            "8:24: sources.orders.time.format: with no year, every time would be in 1900. Add %Y, "
            "or compute the time with sql.",
        ),
        (
            "time: ts",
            "time: {column: ts, sql: now()}",
            " sources.orders.time.sql:1:1: now reads the clock, so the layers would disagree. Use "
            "the event's time, or filter in a query.",
        ),
        (
            "time: ts",
            "time: {column: ts, sql: uid}",
            " sources.orders.time.sql: this gives int64, and not a time. Try to_timestamp(seconds).",
        ),
        (
            "time: ts",
            "time: {column: ts, sql: uuid}",
            ' sources.orders.time: Referenced column "uuid" not found in FROM clause! Candidate bindings: "uid"',
        ),
        ("time: ts", "time: {column: ts, sql: ts FROM orders}", ' sources.orders.time: syntax error at or near "FROM"'),
        (
            "",
            "tables: {Orders: {files: a}}",
            "9:1: tables: the name Orders is taken; SQL ignores letter case. Rename one.",
        ),
        ("", "tables: {t: {files: a.csv}}", " tables.t: no file matches a.csv."),
        ("", "views: {sales: {lookup: uid}}", " views.sales: there is no views/sales.sql. There are none."),
        (
            "",
            "profiles: {prod: {kafka: {bootstrap: 'a:1, b'}}}",
            "9:27: profiles.prod.kafka.bootstrap.1: 'b' can't be used. Write host:port.",
        ),
        (PROJECT, "- a", "1:1: this needs keys and values, such as {key: value}."),
    ],
)
def test_a_fault_has_its_place_and_a_way_out(opened, old, new, message):
    with pytest.raises(UsageError) as raised:
        compile_project(opened(PROJECT.replace(old, new) if old else PROJECT + new))
    assert str(raised.value) == f"twintide.yaml:{message}"


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + PROJECT, PROJECT.replace("\n", "\r\n"), f"---\n{PROJECT}views:\n", PROJECT.replace("bigint", "LONG")],
)
def test_a_file_as_people_save_it_is_the_clean_one(opened, text):
    assert opened(text).spec == opened().spec


def test_a_space_pasted_from_a_web_page_is_named(opened):
    with pytest.raises(UsageError, match="Line 1 has a no-break space"):
        opened(PROJECT.replace("name: ", "name:\N{NO-BREAK SPACE}"))


def test_another_encoding_is_named(opened):
    with pytest.raises(UsageError, match=r"byte 2 isn't UTF-8\. Save the file as UTF-8"):
        opened(f"# é\n{PROJECT}".encode("cp1252"))


def test_words_that_yaml_would_convert_stay_names(opened):
    text = PROJECT.replace("uid:", "no: int, on: int, 010:").replace("json", "{type: csv, nulls: NULL}")
    source = opened(text).source("orders")
    assert (list(source.columns), source.format.nulls) == (["ts", "no", "on", "010"], ("NULL",))


def test_the_environment_gives_values_and_never_structure(opened, monkeypatch):
    monkeypatch.setenv("SHOP_NAME", "a: [b] ${HOME}")
    assert opened(PROJECT.replace("in/*", "in/${SHOP_NAME}/*")).source("orders").files == ("in/a: [b] ${HOME}/*",)


def test_a_source_can_be_based_on_another(opened):
    spec = opened(PROJECT.replace("orders:", "orders: &base") + "  refunds: {<<: *base, period: hour}\n").spec
    assert spec.sources["refunds"] == spec.sources["orders"].but(period="hour")


def test_a_profile_is_chosen_by_the_option_and_then_the_environment(opened, monkeypatch):
    text = PROJECT + "profiles:\n  prod: {archive: 'hdfs:///data/'}\n  stack: {spark: {master: yarn}}\n"
    monkeypatch.setenv("TWINTIDE_PROFILE", "prod")
    assert opened(text).archive == "hdfs:///data/shop"
    stack = opened(text, "stack").profile
    assert (stack.spark.master, stack.kafka.bootstrap) == ("yarn", ("127.0.0.1:9092",))
    with pytest.raises(UsageError, match=r"There is no profile pord\. Did you mean prod"):
        opened(text, "pord")


def test_a_project_is_found_from_a_folder_inside_it(opened, tmp_path):
    (tmp_path / "views").mkdir()
    assert opened() == open_project(tmp_path / "views")


def test_a_view_is_named_after_its_file(opened, tmp_path):
    (tmp_path / "views").mkdir()
    for name in ("Sales.SQL", ".#sales.sql", "notes.txt"):
        (tmp_path / "views" / name).write_bytes(b"\xef\xbb\xbfFROM orders\r\n")
    assert opened().views() == {"Sales": "FROM orders\n"}
    (tmp_path / "views" / "daily sales.sql").touch()
    with pytest.raises(UsageError, match=r"views/daily sales\.sql: a view is named after its file"):
        opened().views()


def test_globs_match_visible_files_once(tmp_path):
    (tmp_path / "in[1]" / "sub").mkdir(parents=True)
    for name in ("a.csv", ".a.csv.swp", "sub/b.csv"):
        (tmp_path / "in[1]" / name).touch()
    assert matching_files(tmp_path, ["in[1]", "./**/*.csv"]) == ["in[1]/a.csv", "in[1]/sub/b.csv"]

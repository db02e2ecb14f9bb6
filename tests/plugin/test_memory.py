"""Local cases play in memory only where real files would give the same verdict."""

import json
import random
from pathlib import Path

import pytest

from fluid.api import (
    Broken,
    Context,
    FilesNeeded,
    FluidError,
    Location,
    MemoryTables,
    Project,
    fixture_rows,
    node_of,
    read_step,
)
from tests.plugin.support import BAD, GIVEN, GOOD, add, add_copy, copied
from tests.support import source_product, sql_product

FORMATS = ("parquet", "csv", "json")
TEXTS = ["a", "", " ", " a ", "NULL", "null", r"\N", "1", "010", "a,b", 'a"b', "a'b", "#a", "=1"]
MOMENTS = ["2024-02-29 23:59:59.999999", "2024-01-01T00:00:00+05:30", "0001-01-01 00:00:00"]
CELLS = {
    "VARCHAR": [
        *TEXTS,
        "a\nb",
        "a\r\nb",
        "\t",
        "a\0b",
        "\ufeffa",
        "é😀",
        "\\",
        "sep=;",
        "2024-01-01",
    ],
    "VARCHAR(3)": ["abc", "abcd", ""],
    "UUID": ["123e4567-e89b-12d3-a456-426614174000", "123E4567-E89B-12D3-A456-426614174000"],
    "TINYINT": [0, -99, 127, -128, 128],
    "SMALLINT": [0, 9999, -32768, "007"],
    "INTEGER": [0, -1, 2**31 - 1, "-0", "1.0"],
    "BIGINT": [0, 10**18 - 1, 2**63 - 1, -(2**63), 2**53 + 1],
    "DOUBLE": [0.1, "-0.0", 1e22, 5e-324, 1 / 3, "nan", "inf", 7, "0.100000000000000005551115123"],
    "FLOAT": [0.1, 16777217, "-inf"],
    "DECIMAL(5,2)": [0, 1.5, "-0.00", "999.99", "1.", "0.005"],
    "DECIMAL(38,10)": ["1234567890123456789012345678.0123456789", "0.0000000001", 1],
    "DECIMAL(2,2)": ["0.99", "-0.5", 0],
    "DECIMAL": [1, 1.5, 2**63, "0.123456789012345678901"],
    "BOOLEAN": [True, False, "TRUE", "false"],
    "DATE": ["2024-02-29", "0001-01-01", "9999-12-31", "1582-10-10", "infinity"],
    "TIME": ["00:00:00", "23:59:59.999999", "24:00:00"],
    "TIMESTAMP": [*MOMENTS, "2024-01-01", "infinity"],
    "TIMESTAMPTZ": [*MOMENTS, "1500-03-01 00:00:00Z"],
    "INTERVAL": ["1 month", "-1 day", "1 microsecond", "P1DT2H"],
    "JSON": [{"a": 1}, [1, None], "null", '{ "b" : 1.10 }', 1],
    "BLOB": ["a", r"\x00\xFF", ""],
    "ARRAY": [[], [1, None], ["a"]],
    "STRUCT": [{"a": 1}, {"a": None}],
}
QUERIES = (
    "SELECT n, v FROM {}",
    "SELECT n, v FROM {} WHERE v IS NOT NULL",
    "SELECT min(n) AS n, v FROM {} GROUP BY v",
    "SELECT a.n, b.v FROM {0} a LEFT JOIN {0} b ON a.v = b.v AND a.n = b.n",
)
RECORDER = """
import json, pathlib

def pytest_runtest_logreport(report):
    if report.when == "call" and getattr(report, "fluid", {}).get("is_in_memory"):
        with pathlib.Path(__file__).with_name("in_memory.txt").open("a") as file:
            print(report.nodeid.partition("::")[2], file=file)
"""


def drawn_rows(rng, kind):
    cells = rng.choices([None, *CELLS[kind]], k=rng.choice([0, 1, 1, 2, 3]))
    return [{"n": rng.choice([at, at, None]), "v": cell} for at, cell in enumerate(cells)]


def add_pair(project, name, kind, format, query):
    """`in.NAME_in` and `to.NAME`, which also tells the type and the text that its SQL saw."""
    schema = f"n INTEGER; v {kind}"
    project.add(source_product(f"in.{name}_in", schema, format=format))
    sql = f"SELECT *, typeof(v) || ':' || v::VARCHAR AS seen FROM ({query.format(f'{name}_in')})"
    schema, consumes = f"{schema}; seen VARCHAR", [f"in.{name}_in"]
    project.add(sql_product(f"to.{name}", schema, sql, consumes=consumes, format=format))


def outcome(origin, name, rows, tables):
    """Each table's types and rows, or the fact of a failure."""
    where, session, found = Location(Path("case")), origin.session(tables), []
    session.relax_rules(of_rows=True)
    source, product = origin.contract(f"in.{name}_in"), origin.contract(f"to.{name}")
    [fixture] = read_step(node_of({"given": {source.id: rows}}, where)).fixtures
    try:
        session.give(
            source, source.exposes[0], fixture_rows(session.context, fixture, None, session.scratch)
        )
        session.ensure(product, product.exposes[0])
        for contract in (source, product):
            with session.read(contract, contract.exposes[0], where) as table:
                cells = "typeof(COLUMNS(*)), COLUMNS(*)::VARCHAR"
                query = f"SELECT {cells} FROM ({table.sql}) ORDER BY ALL"
                found.append(table.cursor.execute(query).fetchall())
    except (Broken, FluidError):
        return "failed"
    return found


@pytest.mark.parametrize("format", FORMATS)
def test_what_memory_gives_is_what_files_give(project, format, seeds=range(2)):
    rng = random.Random(f"{format} {seeds}")
    for at, kind in enumerate(CELLS):
        add_pair(project, f"t{at}", kind, format, rng.choice(QUERIES))
    origin, compared = (
        Project(Context(project.root, {"FLUID_DUCKDB_THREADS": "1"}), project.root),
        0,
    )
    for at, kind in enumerate(CELLS):
        for rows in (drawn_rows(rng, kind) for _ in seeds):
            try:
                in_memory = outcome(origin, f"t{at}", rows, MemoryTables())
            except FilesNeeded:
                continue
            # A failure in memory is never the verdict.
            if in_memory != "failed":
                assert in_memory == outcome(origin, f"t{at}", rows, None), (kind, rows)
                compared += 1
    assert compared > len(CELLS) * len(seeds) / 4


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT a.n, b.v FROM {0} a JOIN {0} b ON a.n = b.v::INT WHERE a.n > 5", [{"v": "x"}]),
        ("SELECT n, v FROM {0} WHERE n > (SELECT error('x')::INT)", []),
    ],
)
def test_an_empty_table_or_column_hides_no_error_that_a_file_shows(project, query, rows):
    add_pair(project, "t", "VARCHAR", "parquet", query)
    origin = Project(Context(project.root, {}), project.root)
    assert [outcome(origin, "t", rows, each) for each in (MemoryTables(), None)] == ["failed"] * 2


def test_right_and_wrong_expectations_get_one_verdict_either_way(project, run):
    rng, cases = random.Random(0), []
    for at, kind in enumerate(CELLS):
        add_pair(project, f"t{at}", kind, rng.choice(["parquet", *FORMATS]), QUERIES[0])
        given = [{"n": 1, "v": rng.choice(CELLS[kind])}]
        for name, rows in (("same", given), ("other", [{"v": rng.choice(CELLS[kind])}])):
            tables = {"given": {f"in.t{at}_in": given}, "expect": {f"to.t{at}": rows}}
            cases.append({"name": f"{name} {at}", **tables})
    project.write("scenario.yaml", json.dumps({"cases": cases}, ensure_ascii=False))
    outcomes = run("--fluid-no-contracts").outcomes
    assert outcomes == run("--fluid-no-contracts", "--fluid-land").outcomes
    assert {"passed", "failed"} <= set(outcomes.values())


@pytest.fixture
def in_memory(project):
    """The tests that passed with no files, since this was last called."""
    project.write("conftest.py", RECORDER)

    def names():
        file = project / "in_memory.txt"
        found = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return found

    return names


def test_files_are_used_wherever_memory_could_change_the_verdict(chain, play, in_memory):
    landed = "read_parquet('../bronze.orders/out/orders.parquet')"
    query = f"SELECT count(*) AS n FROM orders JOIN {landed} USING (id)"
    add(chain, sql_product("p.named", "n BIGINT", query, consumes=["bronze.orders"]))
    add_copy(chain, "limited", "id BIGINT", "SELECT * FROM limited_in LIMIT 1")
    add_copy(chain, "spans", "span INTERVAL")
    add_copy(chain, "blobs", "b BLOB", format="csv")
    add_copy(chain, "many", "id BIGINT")
    script = "import duckdb, os\nos.makedirs('out', exist_ok=True)\n"
    script += "duckdb.sql('SELECT 1::BIGINT AS n').write_parquet('out/coded.parquet')\n"
    coded = sql_product("p.coded", "n BIGINT", "")
    coded["builds"] = [
        {
            "id": "b",
            "engine": "python",
            "repository": ".",
            "pattern": "hybrid-reference",
            "properties": {"model": "make"},
        }
    ]
    add(chain, coded, {"make.py": script})
    check = "{build: gold.total}, {expect: {gold.total: [{total: 24}]}}"
    cases = {
        "plain": GOOD,
        "steps": f"steps: [{{{GIVEN}}}, {check}]",
        "unsound": "given: {bronze.orders: [{amount: 1}]}, expect: {silver.doubled: {count: 1}}",
        "acquired": "expect: {gold.total: [{total: 60}]}",
        "command": f"steps: [{{{GIVEN}}}, {{run: fluid check}}, {check}]",
        "edit": f"steps: [{{{GIVEN}}}, {{edit: notes.txt, write: x}}, {check}]",
        "ordered": f"{GIVEN}, expect: {{gold.total: {{rows: [{{total: 24}}], ordered: true}}}}",
        "code": "expect: {p.coded: [{n: 1}]}",
        "named": f"{GIVEN}, expect: {{p.named: [{{n: 2}}]}}",
        "limit": copied("limited", "[{id: 1}]", "[{id: 1}]"),
        "interval": copied("spans", "[{span: 1 day}]", "[{span: 1 day}]"),
        "blob": copied("blobs", "[{b: a}]", "[{b: a}]"),
        "many": copied("many", "{sql: SELECT range AS id FROM range(201)}", "{count: 201}"),
    }
    play({name: (case, "passed") for name, case in cases.items()}, "--fluid-run-code")
    assert in_memory() == ["plain[local]", "steps[local]", "unsound[local]"]


def test_build_items_clouds_and_fluid_land_use_files(chain, run, play, in_memory):
    run("-k", "build").passes(3)
    play({"good": (GOOD, "passed")}, "--fluid-land")
    assert in_memory() == []
    play({"good": (GOOD, "passed")}, envs=("local", "gcp"))
    assert in_memory() == ["good[local]"]


def test_a_failure_is_reported_from_files(chain, play):
    add_copy(chain, "nulls", "id BIGINT!", "SELECT NULL::BIGINT AS id FROM nulls_in")
    cases = {
        "bad": (BAD, "failed: gold.total is not as expected"),
        "rule": (copied("nulls", "[{id: 1}]", "{count: 1}"), "failed: breaks `required`"),
    }
    reports = [play(cases, *flags).texts["bad[local]"] for flags in (["--fluid-land"], [])]
    (on_files, _), (report, rest) = (each.split("The test's copy is kept in") for each in reports)
    assert report == on_files
    assert (Path(rest.split()[0]) / "gold.total/out/total.parquet").is_file()


def test_cases_that_share_a_plan_share_no_rows_clock_or_edit(project, play, in_memory):
    add_copy(project, "dated", "id BIGINT", "SELECT id + year(now()) AS id FROM dated_in")
    add_copy(project, "plain", "id BIGINT", "SELECT id + 0 AS id FROM plain_in")
    add_copy(project, "marked", "id BIGINT", "SELECT id FROM marked_in WHERE $1 IS NOT NULL")
    edit = "{edit: to.plain/contract.fluid.yaml, replace: {old: + 0, new: + 5}}"
    given, expect = "{given: {in.plain_in: [{id: 1}]}}", "{expect: {to.plain: [{id: 6}]}}"
    cases = {
        "then": f"now: 2020-01-01, {copied('dated', '[{id: 1}]', '[{id: 2021}]')}",
        "later": f"now: 2030-01-01, {copied('dated', '[{id: 1}]', '[{id: 2031}]')}",
        "two": copied("plain", "[{id: 1}, {id: 2}]", "[{id: 1}, {id: 2}]"),
        "edited": f"steps: [{edit}, {given}, {{build: to.plain}}, {expect}]",
        "one": copied("plain", "[{id: 3}]", "[{id: 3}]"),
        "none": copied("plain", "[]", "[]"),
    }
    marked = {"marked": (copied("marked", "[{id: 1}]", "[{id: 1}]"), "failed: could not be built")}
    play({name: (case, "passed") for name, case in cases.items()} | marked)
    assert in_memory() == [f"{name}[local]" for name in cases if name != "edited"]


def test_a_plan_serves_again_after_its_query_was_stopped(project, play, in_memory):
    count = "SELECT id FROM runs_in UNION ALL SELECT id - 1 FROM up WHERE id <> 0"
    add_copy(
        project, "runs", "id BIGINT", f"WITH RECURSIVE up AS ({count}) SELECT max(id) id FROM up"
    )
    cases = {
        "endless": (copied("runs", "[{id: -1}]", "[{id: -1}]"), "failed: stopped at its bound"),
        "short": (copied("runs", "[{id: 3}]", "[{id: 3}]"), "passed"),
    }
    play(cases, "--fluid-build-seconds=1")
    assert in_memory() == ["short[local]"]

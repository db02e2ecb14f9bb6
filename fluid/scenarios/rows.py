"""The rows that a scenario gives and expects, and their comparison with what landed."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from fluid.contract.model import Column, Expose
from fluid.contract.types import Family
from fluid.core.context import Context
from fluid.core.errors import Location, suggestion
from fluid.engine.bounds import bounded
from fluid.engine.given import RowSource, as_float, columns_of_rows
from fluid.engine.reading import LandedTable
from fluid.rows.cells import folded
from fluid.rows.fixtures import fixture_from_file, fixture_from_nodes
from fluid.rows.reader import open_scan, options_for
from fluid.rows.writer import write_rows
from fluid.scenarios.diffs import Diff, Json, Row, Rules, compare, rows_as_text
from fluid.scenarios.model import Expectation, Fixture, RowFile, RowQuery, ScenarioError, Setup
from fluid.sql.connection import Cursor
from fluid.sql.quoting import Rows, identifier
from fluid.sql.sandbox import define_result, explained, sandbox
from fluid.sql.statements import script_of

_NESTED = (Family.JSON, Family.ARRAY, Family.STRUCT)
_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER", "BIGINT"], int),
    "VARCHAR": str,
    "DOUBLE": float,
    "BOOLEAN": lambda text: text.lower() == "true",
    "DATE": date.fromisoformat,
}


def fixture_rows(context: Context, fixture: Fixture, setup: Setup, scratch: Path) -> RowSource:
    """A `given` entry's rows, as a session takes them."""

    def rows(cursor: Cursor, columns: Sequence[Column]) -> Rows:
        source = fixture.rows
        if isinstance(source, RowQuery):
            source = _queried(context, source, setup, scratch)
        if isinstance(source, RowFile):
            require_file(source, fixture.location)
            return fixture_from_file(cursor, source.path, columns, scratch, source.options)
        columns = columns or columns_of_rows(source, fixture.location)
        if not columns:
            message = f"nothing says which columns {fixture.table} has"
            raise ScenarioError(message, fixture.location, "Declare its schema in the contract.")
        return fixture_from_nodes(cursor, source, columns, scratch)

    return rows


def require_file(source: RowFile, where: Location) -> None:
    if not os.path.isfile(source.path):  # noqa: PTH113 - Path raises on a long name
        fix = "Check the path, from the scenario's folder. --fluid-update creates expected files."
        raise ScenarioError(f"there is no file {source.path}", where, fix)


def _queried(context: Context, query: RowQuery, setup: Setup, scratch: Path) -> RowFile:
    """The query runs in a sandbox, as a contract's does, and its rows load as a file's do."""
    script, folder = script_of(context, query.sql), scratch / "query"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with (
        bounded(context, "the query", query.sql.location, folder),
        sandbox(context, script, setup.folder, [setup.folder, setup.root, folder]) as cursor,
    ):
        try:
            write_rows(
                cursor, Rows(define_result(cursor, script)), "parquet", folder / "sql.parquet"
            )
        except duckdb.Error as error:
            raise explained(script.query, error, None) from error
    return RowFile(folder / "sql.parquet", {})


# What landed against what is expected.


class Comparison(NamedTuple):
    columns: Sequence[Column]
    """Those that the expectation names."""
    diff: Diff


def compare_rows(
    landed: LandedTable, expose: Expose, expectation: Expectation, scratch: Path
) -> Comparison:
    if expectation.cte:
        _refuse_unknown_columns(expectation, landed)
    columns, expected = _expected(landed, expectation, scratch)
    actual = fetch(landed.cursor, landed.literals or Rows(landed.sql), columns)
    rules = Rules(
        ordered=expectation.ordered,
        contains=expectation.contains,
        tolerance=expectation.tolerance,
        floats=frozenset(at for at, c in enumerate(columns) if c.type.family is Family.FLOAT),
        key=_key(expectation, expose, columns, landed.columns),
    )
    names = [column.name for column in columns]
    diff = Diff(names, expected, actual, rules, compare(expected, actual, rules))
    return Comparison(columns, diff)


def first_rows(landed: LandedTable, heading: str, limit: int) -> str:
    count, names = landed.count(), [column.name for column in landed.columns]
    rows = fetch(landed.cursor, Rows(f"FROM ({landed.sql}) LIMIT {limit}"), landed.columns)
    return rows_as_text(f"{heading} {count} row(s):", names, rows, count)


def _expected(
    landed: LandedTable, expectation: Expectation, scratch: Path
) -> tuple[Sequence[Column], list[Row]]:
    """The columns that some row names, and the rows. With no rows, each column is shown."""
    source, cursor, declared = expectation.rows, landed.cursor, landed.columns
    if expectation.tolerance is not None:
        declared = list(map(as_float, declared))
    if isinstance(source, RowFile):
        require_file(source, expectation.location)
        rows = fixture_from_file(cursor, source.path, declared, scratch, source.options)
        options = options_for(source.path, None, source.options)
        scan = open_scan(cursor, source.path, declared, scratch, None, options)
        named = {folded(field.name) for field in scan.fields}
    else:
        rows = fixture_from_nodes(cursor, source or [], declared, scratch)
        named = {folded(str(name)) for row in source or [] for name in row.entries}
    columns = [column for column in declared if folded(column.name) in named]
    expected = fetch(cursor, rows, columns or declared)
    if (expected and not columns) or (expectation.contains and not expected):
        message = "the expected file names no column or has no row, so this could never fail"
        raise ScenarioError(message, expectation.location)
    return columns or declared, expected


def _key(
    expectation: Expectation, expose: Expose, columns: Sequence[Column], declared: Sequence[Column]
) -> tuple[int, ...]:
    chosen = tuple(_column(name, declared, expectation.location) for name in expectation.key)
    for column in set(chosen) - set(columns):
        message = f"the key column {column.name!r} is in none of the expected rows"
        raise ScenarioError(message, expectation.location)
    usable = (key for key in (chosen, *expose.unique_keys) if key and set(key) <= set(columns))
    return tuple(map(columns.index, next(usable, ())))


def _column(name: str, columns: Sequence[Column], where: Location) -> Column:
    for column in columns:
        if folded(column.name) == folded(name):
            return column
    fix = suggestion(name, [column.name for column in columns])
    raise ScenarioError(f"the contract has no column {name!r}", where, fix)


def _refuse_unknown_columns(expectation: Expectation, cte: LandedTable) -> None:
    known = [column.name for column in cte.columns]
    for row in expectation.rows if isinstance(expectation.rows, list) else ():
        for name, cell in row.entries.items():
            if folded(str(name)) not in map(folded, known):
                message = f"the CTE {expectation.cte} has no column {name!r}"
                raise ScenarioError(message, cell.location, suggestion(str(name), known))


def fetch(cursor: Cursor, source: Rows, columns: Sequence[Column]) -> list[Row]:
    with suppress(KeyError, ValueError):
        return _parsed(source, columns)
    cells = ", ".join(map(_comparable, columns))
    rows = cursor.execute(f"SELECT {cells} FROM ({source.sql})").fetchall()
    if not any(column.type.family in _NESTED for column in columns):
        return rows
    return [tuple(map(_decoded, row, columns)) for row in rows]


def _parsed(source: Rows, columns: Sequence[Column]) -> list[Row]:
    """The rows with no query. Raises unless each cell is a literal that Python reads as DuckDB."""
    if source.texts is None or source.shape is None:
        raise ValueError
    places = {name: (at, kind) for at, (name, kind) in enumerate(source.shape)}
    readers = []
    for column in columns:
        at, kind = places[column.name]
        # Under a tolerance, a whole number may be compared as a float.
        if kind != column.type.duckdb:
            raise ValueError
        readers.append((at, _PARSERS[kind]))
    return [
        tuple(None if (text := row[at]) is None else parse(text) for at, parse in readers)
        for row in source.texts
    ]


def _comparable(column: Column) -> str:
    """JSON makes two shapes of a nested value equal. A `timedelta` takes a month for 30 days."""
    name, family = identifier(column.name), column.type.family
    if family in _NESTED:
        return f"to_json({name})"
    if family is Family.FLOAT:
        return f"CAST(CAST({name} AS VARCHAR) AS DOUBLE)"
    return f"CAST({name} AS VARCHAR)" if family is Family.INTERVAL else name


def _decoded(cell: Any, column: Column) -> Any:
    if cell is None or column.type.family not in _NESTED:
        return cell
    # In a struct, a field that is left out is NULL. In JSON, it is left out.
    hook = dict if column.type.family is Family.JSON else _without_nulls
    value = json.loads(cell, parse_float=Decimal, object_pairs_hook=hook)
    return Json.NULL if value is None else value


def _without_nulls(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if value is not None}

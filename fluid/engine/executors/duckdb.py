"""Run SQL in DuckDB: a view for each input, the query, and its result cast as declared."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import duckdb

from fluid.contract.model import Expose
from fluid.core.errors import FluidError, Location
from fluid.engine.confinement import confine, row_files
from fluid.engine.errors import ContractViolationError, InputNotFoundError
from fluid.engine.increments import diagnosing, land_increment, load_earlier, on_one_state
from fluid.engine.landing import enforce, hold_rows, land_rows, reads_own_output, scan
from fluid.engine.memory import MemoryTables
from fluid.engine.resolved import Execution, Landed, Landing, Upstream
from fluid.engine.rules.verdicts import sensitive_columns
from fluid.engine.sql.incremental import THIS, no_rows_of
from fluid.engine.sql.inputs import ExplicitInput
from fluid.engine.sql.resolve import SqlBuild, resolve
from fluid.rows.conform import conformed, loss_in, mismatches
from fluid.sql.connection import Cursor, may_quote_cell, shape_of, withheld
from fluid.sql.errors import SqlError
from fluid.sql.flows import Place
from fluid.sql.quoting import Rows, Shape
from fluid.sql.sandbox import (
    define_result,
    definition,
    explained,
    files_opened,
    over_parameters,
    sandbox,
    store_result,
)
from fluid.sql.statements import Script, Statement
from fluid.sql.tree import SqlTree
from fluid.stores.bigquery.table import BigQueryTable

__all__ = ["SandboxedBuild", "as_declared", "execute", "opened", "resolve", "results"]

SandboxedBuild = SqlBuild

_SHAPES: dict[str, Shape] = {}
"""Of each statement that has run in memory. Its text has the types of all that it reads."""


class _View(NamedTuple):
    name: str
    files: list[Path]
    location: Location
    rows: Callable[[Cursor], Rows]


def execute(build: SqlBuild, execution: Execution) -> list[Landed]:
    """Every stage runs before any lands."""
    landed = []
    if execution.sensitive:
        execution = replace(
            execution, sensitive_inputs=execution.sensitive | _made_of_sensitive(build)
        )
    if build.incremental:
        run = partial(_add_rows, build, execution, build.incremental.key)
        landed.append(on_one_state(execution, build.landings[0], run))
    elif in_memory := _in_one_statement(build, execution):
        landed.append(in_memory)
    else:
        with opened(build, execution) as (cursor, diagnose):
            for landing, result, query in results(build, cursor, diagnose):
                with as_declared(execution, cursor, result, landing.expose, query) as rows:
                    landed.append(land_rows(execution, cursor, rows, landing))
    # `verify` compares a BigQuery table's row count with these.
    if loads := [each for each in landed if isinstance(each.landing.table, BigQueryTable)]:
        execution.run.facets = _facets(loads)
    return landed


def _in_one_statement(build: SqlBuild, execution: Execution) -> Landed | None:
    """None, with nothing done, unless it is a plain query that binds over tables in memory."""
    tables, query = execution.context.tables, build.script.query
    if not (isinstance(tables, MemoryTables) and tables.holds_all(build) and build.is_one_query):
        return None
    [landing], (sql, arguments) = build.landings, over_parameters(query.sql, tables.views_of(build))
    place = build.directory, build.home
    with sandbox(execution.context, build.script, *place, only_selects=True) as cursor:
        try:
            result = _with_shape(cursor, Rows(sql), arguments)
        except duckdb.Error:
            return None
        with as_declared(execution, cursor, result, landing.expose, query) as rows:
            rows = _with_shape(cursor, rows, arguments)
            return hold_rows(execution, cursor, rows, landing, arguments)


def _with_shape(cursor: Cursor, rows: Rows, arguments: Mapping[str, str]) -> Rows:
    if rows.shape is None and rows.sql not in _SHAPES:
        _SHAPES[rows.sql] = shape_of(cursor, rows.sql, arguments)
    return Rows(rows.sql, shape=rows.shape or _SHAPES[rows.sql])


def _made_of_sensitive(build: SqlBuild) -> set[str]:
    """The landed columns whose values may come from an upstream's sensitive ones."""
    from fluid.sql.lineage import lineage_of
    from fluid.sql.scopes import OpaqueError

    exposes = {upstream.view.lower(): upstream.expose for upstream in build.upstreams}
    views = {view: [c.name.lower() for c in expose.columns] for view, expose in exposes.items()}
    names = {c.name.lower() for landing in build.landings for c in landing.expose.columns}
    statements = (*build.script.setup, build.script.query)
    if build.is_staged:
        # Its stages read each other by name, which one script does not show.
        return names
    try:
        result = lineage_of((SqlTree(each.sql, each.location) for each in statements), views)
    except OpaqueError:
        return names

    def is_harmless(source: Place) -> bool:
        expose = exposes.get(source.table)
        return expose is not None and source.column not in sensitive_columns(expose)

    return {
        name
        for name in names
        if (value := result.value(name)) is None
        or not all(is_harmless(source) for source, flow in value.flows.items() if flow)
    }


def _add_rows(
    build: SqlBuild, execution: Execution, key: tuple[str, ...], landing: Landing
) -> Landed:
    scratch = Path(mkdtemp(dir=execution.staging))
    with opened(build, execution) as (cursor, diagnose):
        earlier = load_earlier(
            execution, cursor, landing, scratch, keep_undeclared=False, is_sandboxed=True
        )
        if earlier:
            cursor.execute(f"CREATE OR REPLACE TEMP VIEW {THIS} AS {earlier.sql}")
        [(_, result, query)] = results(build, cursor, diagnose)
        with as_declared(execution, cursor, result, landing.expose, query) as rows:
            if not earlier:
                return land_rows(execution, cursor, rows, landing)
            with diagnosing(rows):
                [(count,)] = cursor.execute(f"CREATE TEMP TABLE fluid_new AS {rows.sql}").fetchall()
            new = "FROM fluid_new" if count else None
            return land_increment(execution, cursor, landing, earlier, new, key)


def results(
    build: SqlBuild, cursor: Cursor, diagnose: Callable[[], FluidError | None]
) -> list[tuple[Landing, Rows, Statement]]:
    """Run the stages on an `opened` cursor. Gives each landing's rows, uncast, and their query."""
    is_stored = build.is_staged or build.may_read_own_output
    try:
        queries = [
            store_result(cursor, stage.script, number, stage.names)
            if is_stored
            else define_result(cursor, stage.script)
            for number, stage in enumerate(build.stages)
        ]
    except FluidError as error:
        has_run = is_stored or not build.script.is_one_select
        raise (diagnose() if has_run else None) or error from None
    _refuse_own_output(build, cursor)
    return [
        (stage.landing, Rows(sql) if build.is_staged else Rows(sql, diagnose), stage.script.query)
        for stage, sql in zip(build.stages, queries, strict=True)
        if stage.landing
    ]


@contextmanager
def as_declared(
    execution: Execution, cursor: Cursor, result: Rows, expose: Expose, query: Statement
) -> Iterator[Rows]:
    """The result, cast to the expose's types. DuckDB's errors in the block are explained."""
    shape = result.shape or shape_of(cursor, result.sql)
    enforce(execution, expose, mismatches(shape, expose))
    try:
        yield conformed(result, shape, expose.columns, ())
    except duckdb.Error as error:
        if loss := loss_in(error, expose, execution.sensitive):
            raise ContractViolationError(expose.id, [loss[1]]) from None
        raise explained(query, error, lines_added=None) from None


@contextmanager
def opened(
    build: SqlBuild, execution: Execution, *, only_selects: bool = False
) -> Iterator[tuple[Cursor, Callable[[], FluidError | None]]]:
    """A cursor that has the views, and a way to find the input cell that failed a query.

    An incremental build's `this` is there, and is empty. `only_selects` is as for `sandbox`.
    """
    views = [_upstream_view(execution, upstream) for upstream in build.upstreams]
    is_sensitive = _is_sensitive(build, execution)
    views += [_input_view(execution, each, is_sensitive) for each in build.inputs]
    for name in build.script.files:
        # DuckDB reads these itself, and would not refuse a part of a Delta or Iceberg table.
        row_files(build.directory / name.removeprefix("file://"))
    outside = _files_outside_home(build, views)
    context, watched = execution.context, build.may_read_own_output
    place, only_selects = (build.directory, build.home, outside), only_selects and not views
    with sandbox(
        context, build.script, *place, watched=watched, only_selects=only_selects
    ) as cursor:
        if build.incremental:
            cursor.execute(f"CREATE TEMP VIEW {THIS} AS {no_rows_of(build.landings[0].expose)}")
        try:
            yield (
                cursor,
                partial(_first_fault, [_define(cursor, build.script, view) for view in views]),
            )
        except SqlError as error:
            if may_quote_cell(error.__context__) and is_sensitive:
                error.message = withheld(error.__context__)
                error.fix = "Run the SQL on rows of your own in a scenario, to see all of it."
            raise


def _is_sensitive(build: SqlBuild, execution: Execution) -> bool:
    """Whether it reads or lands a sensitive column, other than in a test."""
    columns = (column for landing in build.landings for column in landing.expose.columns)
    is_test = execution.sensitive is None
    return not is_test and (bool(execution.sensitive) or any(c.is_sensitive for c in columns))


def _upstream_view(execution: Execution, upstream: Upstream) -> _View:
    table, where = upstream.table, upstream.entry.node.location
    if (found := scan(table, upstream.expose.columns, execution.staging)) is None:
        raise InputNotFoundError(
            f"Input file not found: {table.address}",
            location=where,
            why="its upstream has not landed there yet",
            fix=f"Build {upstream.contract.id} first, with the same --env, or use `fluid run`.",
        )
    return _View(upstream.view, found.files, where, found.rows)


def _input_view(execution: Execution, each: ExplicitInput, is_sensitive: bool) -> _View:
    if is_sensitive:
        # The input may call a sensitive column by any name.
        each = replace(each, columns=tuple(replace(c, is_restricted=True) for c in each.columns))
    files = each.fetch(execution.context, execution.staging)
    rows = partial(each.rows, files=files, scratch=execution.staging)
    return _View(each.name, files, each.location, rows)


def _files_outside_home(build: SqlBuild, views: list[_View]) -> list[Path]:
    """A glob may match a link, so each file is confined and not only its pattern."""
    home = [folder.resolve() for folder in build.home]
    outside = []
    for view in views:
        for file in view.files:
            if not any(map(file.resolve().is_relative_to, home)):
                confine(file, build.declarable, view.location)
                outside.append(file)
    return outside


def _refuse_own_output(build: SqlBuild, cursor: Cursor) -> None:
    """Call it once the SQL has run, and before anything lands."""
    for name in files_opened(cursor) if build.may_read_own_output else ():
        file = (build.directory / name.removeprefix("file://")).resolve()
        for landing in build.landings:
            if (own := landing.table.local_file) and own.resolve() == file:
                raise reads_own_output(landing, repr(name))


def _facets(loads: list[Landed]) -> dict[str, object]:
    return {
        "engine": "duckdb",
        "landed": {
            "mode": "full_refresh",
            "rows_from": "write",
            "destinations": {each.landing.expose.id: each.landing.table.address for each in loads},
            "rows": {each.landing.expose.id: each.rows for each in loads},
        },
        "bigquery_load": {"table": loads[-1].landing.table.address, "rows": loads[-1].rows},
    }


def _define(cursor: Cursor, script: Script, view: _View) -> Rows:
    try:
        rows = view.rows(cursor)
        cursor.execute(definition(script, view.name, rows.sql))
    except duckdb.Error as error:
        message, why = f"could not read {view.name!r}", str(error).splitlines()[0]
        raise SqlError(message, location=view.location, why=why) from error
    return rows


def _first_fault(sources: list[Rows]) -> FluidError | None:
    return next(filter(None, (source.diagnose() for source in sources)), None)

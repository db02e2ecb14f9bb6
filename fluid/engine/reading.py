"""Read back what landed, the rows of a build's CTE, and those of a query over landed tables."""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from fluid.contract.model import Column, Contract, Expose
from fluid.contract.nodes import Node
from fluid.contract.types import Family, family_of
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Location, errors_in, suggestion
from fluid.engine.bounds import bounded
from fluid.engine.errors import Broken, ContractViolationError, RequestError, blaming
from fluid.engine.executors.duckdb import opened
from fluid.engine.given import as_float, columns_of_shape
from fluid.engine.landing import scan, waived
from fluid.engine.plan import table_name
from fluid.engine.resolved import ResolvedBuild
from fluid.engine.runner import executing_in
from fluid.engine.sql.resolve import SqlBuild, Stage
from fluid.rows.conform import mismatches
from fluid.rows.writer import write_rows
from fluid.sql.connection import Cursor, shape_of, trusted_cursor
from fluid.sql.errors import SqlError
from fluid.sql.quoting import Rows, Shape, identifier, literal
from fluid.sql.sandbox import define_result, definition, explained, sandbox, store_result
from fluid.sql.statements import Script, script_of, tokens_of
from fluid.sql.tree import SqlTree
from fluid.stores.base import Table
from fluid.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class LandedTable:
    cursor: Cursor
    sql: str
    columns: Sequence[Column]
    literals: Rows | None = None
    """The same query, if the text of its cells is known."""

    def count(self) -> int:
        [(count,)] = self.cursor.execute(f"SELECT count(*) FROM ({self.sql})").fetchall()
        return int(count)

    def as_dicts(self) -> list[dict[str, Any]]:
        names = [column.name for column in self.columns]
        query = f"SELECT {', '.join(map(identifier, names))} FROM ({self.sql})"
        return [dict(zip(names, row, strict=True)) for row in self.cursor.execute(query).fetchall()]


@contextmanager
def read_back(
    context: Context,
    contract: Contract,
    expose: Expose,
    table: Table,
    where: Location,
    scratch: Path,
) -> Iterator[LandedTable]:
    """The table, if it has landed with the columns and types that its contract declares."""
    with blaming(contract.id):
        found = scan(table, expose.columns, scratch)
    if found is None:
        message = f"{table_name(contract, expose)} has not landed"
        raise RequestError(message, where, "Build it in an earlier step.")
    with trusted_cursor(context) as cursor:
        try:
            with blaming(contract.id):
                rows = found.rows(cursor)
                shape = rows.shape or shape_of(cursor, rows.sql)
                if wrong := _unlike_declared(shape, contract, expose):
                    raise ContractViolationError(expose.id, wrong)
            floats = {name for name, kind in shape if family_of(kind) is Family.FLOAT}
            # A waiver may let a declared column be missing.
            present = {name.lower() for name, _ in shape}
            declared = (each for each in expose.columns if each.name.lower() in present)
            columns = [as_float(each) if each.name in floats else each for each in declared]
            literals = None if rows.texts is None else rows
            yield LandedTable(cursor, rows.sql, columns or columns_of_shape(shape, where), literals)
        except duckdb.Error as error:
            message = f"what landed at {table.address} cannot be read as declared"
            raise Broken(contract.id, SqlError(message, why=str(error).split("\n")[0])) from error


def _unlike_declared(shape: Shape, contract: Contract, expose: Expose) -> list[Finding]:
    """A source's further columns are for its schemaPolicy to judge, and that let them land."""
    builds = [build for build in contract.builds if expose.id in (build.outputs or [expose.id])]
    is_acquired = {build.pattern for build in builds} == {"acquisition"}
    wrong = errors_in(waived(expose, each) for each in mismatches(shape, expose))
    return [each for each in wrong if not (is_acquired and each.code == "column_undeclared")]


# Rows that no expose holds: those of a product's CTE, and those of a user's query.


_NAMING = 'Name a table by its exposeId, or in quotes as "productId" or "productId".exposeId.'


@contextmanager
def cte_rows(
    context: Context, build: ResolvedBuild, name: str, where: Location, scratch: Path
) -> Iterator[LandedTable]:
    """The build's SQL as far as this CTE, run on the inputs that have landed."""
    contract, kept = build.contract, scratch / "cte.parquet"
    if not isinstance(build, SqlBuild):
        raise RequestError(f"{contract.id} is not built by SQL, so it has no CTE", where)
    earlier, script = _cut_at(build, name, where)
    with (
        blaming(contract.id),
        executing_in(context, contract.folder) as execution,
        bounded(context, f"the CTE {name!r} of {contract.id}", where, execution.staging),
        opened(build, execution) as (cursor, _),
    ):
        for number, stage in enumerate(earlier):
            store_result(cursor, stage.script, number, stage.names)
        intervals = _write_result(cursor, script, execution.staging / kept.name)
        shutil.move(execution.staging / kept.name, kept)
    with file_rows(context, kept, where, intervals) as rows:
        yield rows


def _cut_at(build: SqlBuild, name: str, where: Location) -> tuple[list[Stage], Script]:
    """The stages before the one that has the CTE, and a script that ends in its rows."""
    stages = list(build.stages)
    trees = [SqlTree(stage.script.query.sql) for stage in stages]
    found = [(at, sql) for at, tree in enumerate(trees) if (sql := tree.cte_script(name))]
    if len(found) > 1:
        message = f"{len(found)} stages of {build.contract.id} have a CTE {name!r}"
        raise RequestError(message, where, "Give each a name of its own.")
    if not found:
        known = [cte for tree in trees for cte in tree.ctes]
        listed = f"Its outermost WITH has {', '.join(known)}." if known else None
        raise RequestError(f"the SQL of {build.contract.id} has no CTE {name!r}", where, listed)
    [(at, sql)] = found
    script = stages[at].script
    return stages[:at], replace(script, query=replace(script.query, sql=sql))


class TableQuery:
    """A user's query over landed tables, run in a sandbox that reads only copies of them."""

    def __init__(self, context: Context, query: Node, scratch: Path) -> None:
        self._context = context
        self._script = script_of(context, query)
        self._where = query.location
        self._views: dict[str, Path] = {}
        # One path for every query, since a sandbox is cached by the folders that it may read.
        self._folder = scratch / "tables"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()

    def tables(self, landed: Iterable[str], workspace: Workspace) -> dict[str, str]:
        """The table that each name in it means: one of `landed`, else of the workspace's."""
        return _tables_read(self._script, landed, workspace, self._where)

    def add(self, name: str, cursor: Cursor, sql: str) -> None:
        self._views[name] = self._folder / f"{os.urandom(4).hex()}.parquet"
        write_rows(cursor, Rows(sql), "parquet", self._views[name])

    def rows(self) -> AbstractContextManager[LandedTable]:
        return _query_rows(self._context, self._script, self._views, self._folder)


def _tables_read(
    script: Script, landed: Iterable[str], workspace: Workspace, where: Location
) -> dict[str, str]:
    if script.relations is None or not script.is_one_select:
        raise RequestError("the query must be one SELECT that plainly names its tables", where)
    meanings = _meanings(landed)
    if script.qualified or not script.relations <= meanings.keys():
        meanings = _meanings(_declared_tables(workspace)) | meanings
    tables = {table for each in meanings.values() for table in each}
    dotted = {table.lower().replace("/", ".", 1): table for table in tables}
    qualified = {name: dotted[name] for name in sorted(script.qualified & dotted.keys())}
    exposes = {table.lower().partition("/")[2] for table in qualified.values()}
    plain = sorted(script.relations - (exposes - _undotted(script)))
    for name in plain:
        if name not in meanings:
            fix = suggestion(name, meanings) or _NAMING
            raise RequestError(f"the workspace has no table {name!r}", where, fix)
        if len(meanings[name]) > 1:
            message = f"{name!r} could be {' or '.join(sorted(meanings[name]))}"
            raise RequestError(message, where, _NAMING)
    return {name: min(meanings[name]) for name in plain} | qualified


def _undotted(script: Script) -> set[str]:
    """The words of its query that have no dot on either side."""
    words = ["", *tokens_of(script.query.sql), ""]
    triples = zip(words, words[1:], words[2:], strict=False)
    return {word.strip('"') for before, word, after in triples if "." not in (before, after)}


def _meanings(tables: Iterable[str]) -> dict[str, set[str]]:
    meanings = defaultdict(set)
    for table in tables:
        for name in (table, *table.split("/", 1)):
            meanings[name.lower()].add(table)
    return dict(meanings)


def _declared_tables(workspace: Workspace) -> Iterator[str]:
    for file in workspace.known_files:
        with suppress(FluidError):
            root = workspace.document(file).root
            yield from (f"{root.get('id')}/{e.get('exposeId')}" for e in root.each("exposes"))


@contextmanager
def _query_rows(
    context: Context, script: Script, views: Mapping[str, Path], folder: Path
) -> Iterator[LandedTable]:
    """The query's rows, from a sandbox that reads only the folder."""
    result = folder / "result.parquet"
    with (
        bounded(context, "the query", script.query.location, folder),
        sandbox(context, script, folder, [folder]) as cursor,
    ):
        for name, file in views.items():
            cursor.execute(definition(script, name, _rows_in(file)))
        try:
            intervals = _write_result(cursor, script, result)
        except FluidError as error:
            # A product's id without quotes, which SQL takes for a schema and a table.
            if any(f".{name}" in script.query.sql.lower() for name in views):
                error.fix = error.fix or _NAMING
            raise
    with file_rows(context, result, script.query.location, intervals) as rows:
        yield rows


@contextmanager
def file_rows(
    context: Context, file: Path, where: Location, intervals: Collection[str] = ()
) -> Iterator[LandedTable]:
    """A Parquet file that no contract describes, in the types that it has."""
    with trusted_cursor(context) as cursor:
        shape = shape_of(cursor, _rows_in(file))
        # A UUID is compared as text, and would be fetched as an object.
        kinds = {name: "VARCHAR" for name, kind in shape if kind == "UUID"}
        sql = _with_casts(_rows_in(file), kinds | dict.fromkeys(intervals, "INTERVAL"))
        yield LandedTable(cursor, sql, columns_of_shape(shape_of(cursor, sql), where))


def _rows_in(file: Path) -> str:
    return f"FROM read_parquet({literal(str(file))})"


def _with_casts(sql: str, kinds: Mapping[str, str]) -> str:
    casts = (f"{identifier(name)}::{kind} AS {identifier(name)}" for name, kind in kinds.items())
    return f"SELECT * REPLACE ({', '.join(casts)}) FROM ({sql})" if kinds else sql


def _write_result(cursor: Cursor, script: Script, file: Path) -> list[str]:
    """Gives the columns of intervals, which go as text since Parquet has no negative one."""
    try:
        sql = define_result(cursor, script)
        intervals = [name for name, kind in shape_of(cursor, sql) if kind == "INTERVAL"]
        rows = Rows(_with_casts(sql, dict.fromkeys(intervals, "VARCHAR")))
        write_rows(cursor, rows, "parquet", file)
    except duckdb.Error as error:
        raise explained(script.query, error, None) from None
    return intervals

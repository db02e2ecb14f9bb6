"""Local tables whose rows stay in memory, for tests whose rows are few.

Such a table is a query of literals, which any sandbox can run. It stands in for its file only
where the file would give the same rows. Anything else raises `FilesNeeded`.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import duckdb

from fluid.contract.model import Column, Contract, Expose
from fluid.core.context import Context
from fluid.engine.resolved import ResolvedBuild
from fluid.engine.rules import Check
from fluid.sql.connection import Cursor, fetch_all, shape_of
from fluid.sql.quoting import Rows, Shape, Texts, identifier, literal
from fluid.stores.base import Description, FileFormat, Table
from fluid.stores.bindings import Stores
from fluid.stores.local import LocalTable

if TYPE_CHECKING:
    from fluid.engine.sql.resolve import SqlBuild

# Past these, to parse the literals takes longer than to read a file.
_MOST_ROWS = 200
_MOST_CHARACTERS = 200_000
_LONGEST_NAME_BYTES = 200

_WHOLE = "U?(TINYINT|SMALLINT|INTEGER|BIGINT)"
_PLAIN = rf"BOOLEAN|{_WHOLE}|DOUBLE|DECIMAL\(\d+,\d+\)|VARCHAR|DATE|TIMESTAMP( WITH TIME ZONE)?"
_KEPT_BY_TEXT = re.compile(_PLAIN)
_KEPT_BY_PARQUET = re.compile(f"{_PLAIN}|FLOAT|TIME|UUID|BLOB|JSON")
# The reader of text files has rules of its own for infinities, far years and control characters.
_PLAIN_CELL = re.compile(r"true|false|-?\d+(\.\d+)?|[12]\d{3}-\d\d-\d\d( [\d:.]+(\+00)?)?")
_PLAIN_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)

# DuckDB plans a query by a file's statistics, so rows may meet in another order without the file.
_SEES_ORDER_OR_STORAGE = re.compile(
    r"""\b(
        (limit|offset|fetch|positional|asof|sample|tablesample|information_schema|pg_\w+)\b
        | distinct\s+on\b | rows\s+(between|unbounded|current|\d) | (duckdb|pragma|sqlite)_
        | (first|last|any_value|arbitrary|mode|list|array|array_agg|string_agg|group_concat|listagg
          | arg_?m(in|ax)\w*|m(in|ax)_by|row_number|lag|lead|ntile|\w+_value|json_group_\w+
          | approx_\w+|reservoir_quantile|stats|vector_type)"?\s*\(
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class FilesNeeded(Exception):
    """Only real files can settle this, so the work must start again on them."""


class Literals(NamedTuple):
    """Rows as a query that reads nothing."""

    sql: str
    shape: Shape
    texts: Texts
    columns: Sequence[Column]
    format: FileFormat

    @property
    def rows(self) -> Rows:
        return Rows(self.sql, shape=self.shape, texts=self.texts)

    def plainly_meets(self, check: Check) -> bool:
        """Whether the texts show that the check holds, which saves a query."""
        names = [name for name, _ in self.shape]
        if check.kind != "required" or check.column not in names:
            return False
        at = names.index(check.column)
        return all(row[at] is not None for row in self.texts)

    def as_json(self) -> str:
        return json.dumps(self.texts)

    def query_of(self, text: str) -> str:
        cells = enumerate(self.shape, 1)
        casts = ", ".join(f"#1[{at}]::{kind} AS {identifier(name)}" for at, (name, kind) in cells)
        # As a table function, `unnest` would be planned again for each argument.
        return f"""SELECT {casts} FROM (SELECT unnest(from_json({text}, '[["VARCHAR"]]')))"""


@dataclass(frozen=True)
class MemoryTables(Stores):
    """The stores, with each local file held in memory."""

    held: dict[str, Literals] = field(default_factory=dict)
    """By the real path of the file that each stands in for."""

    def open(self, context: Context, contract: Contract, expose: Expose) -> Table:
        table = super().open(context, contract, expose)
        if type(table) is not LocalTable:
            return table
        place = table.file, table.format, table.whole_folder, table.owner, table.protection
        return MemoryTable(*place, columns=expose.columns, held=self.held)

    def admit(self, build: "SqlBuild") -> None:
        """Raise `FilesNeeded` if the SQL could tell memory from files."""
        if build.incremental or build.hides_inputs:
            raise FilesNeeded
        if any(_sees_order(each.sql) for each in (*build.script.setup, build.script.query)):
            raise FilesNeeded
        self.admit_files(build.local_sources)

    def holds_all(self, build: ResolvedBuild) -> bool:
        """Whether the build reads and lands no file at all."""
        tables = [upstream.table for upstream in build.upstreams]
        has_files = build.local_sources or build.remote_sources or build.input_names
        return (
            not (has_files or build.references)
            and all(isinstance(each.table, MemoryTable) for each in build.landings)
            and all(isinstance(table, MemoryTable) and table.rows() for table in tables)
        )

    def views_of(self, build: ResolvedBuild) -> dict[str, Literals]:
        """The rows of each upstream that is held, by the name of its view."""
        held = ((up.view, up.table) for up in build.upstreams if isinstance(up.table, MemoryTable))
        return {view: rows for view, table in held if (rows := table.literals())}

    def admit_files(self, sources: Iterable[Path]) -> None:
        """Raise `FilesNeeded` unless each is one file that no table in memory stands in for."""
        for source in sources:
            if not os.path.isfile(source) or os.path.realpath(source) in self.held:  # noqa: PTH113
                raise FilesNeeded


@lru_cache(maxsize=256)
def _sees_order(sql: str) -> bool:
    return _SEES_ORDER_OR_STORAGE.search(sql) is not None


@dataclass(frozen=True, kw_only=True)
class MemoryTable(LocalTable):
    """It keeps its file's address, so a build is resolved and confined as it is on files."""

    columns: Sequence[Column] = field(repr=False, compare=False)
    held: dict[str, Literals] = field(repr=False, compare=False)

    def rows(self) -> Rows | None:
        return found.rows if (found := self.literals()) else None

    def literals(self) -> Literals | None:
        """None if nothing was landed in memory. A committed file is then read as it is."""
        found = self.held.get(self._key)
        if found and (found.columns is not self.columns or found.format != self.format):
            raise FilesNeeded
        return found

    def kept(self, cursor: Cursor, rows: Rows, arguments: Mapping[str, str]) -> Literals:
        """Run the query, and give its rows as this table's file would give them back."""
        shape = _spelled_out(rows.shape or shape_of(cursor, rows.sql))
        if not _keeps_types(self.format, shape, self.columns):
            raise FilesNeeded
        # What a text file keeps is judged by DuckDB's own spelling of each cell.
        known = rows.texts if self.format == "parquet" else None
        texts = _texts_of(cursor, rows, shape, arguments) if known is None else known
        if len(texts) > _MOST_ROWS or not _keeps_cells(self.format, shape, texts):
            raise FilesNeeded
        if len(sql := _query_of(shape, texts)) > _MOST_CHARACTERS:
            raise FilesNeeded
        return Literals(sql, shape, texts, self.columns, self.format)

    def hold(self, rows: Literals) -> None:
        self.held[self._key] = rows

    def provision(self, *, replace: bool = False) -> list[str]:
        """Raise `FilesNeeded` if the file system might refuse the file."""
        if any(len(os.fsencode(name)) > _LONGEST_NAME_BYTES for name in self.file.parts):
            raise FilesNeeded
        try:
            self.file.stat()
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            raise FilesNeeded from None
        return []

    def describe(self) -> Description | None:
        raise FilesNeeded

    def read(self, scratch: Path) -> list[Path]:
        if self._key in self.held:
            raise FilesNeeded
        return self.files()

    def own_rows(self, scratch: Path) -> NoReturn:
        raise FilesNeeded

    def land(self, staged: Path) -> NoReturn:
        raise FilesNeeded

    @cached_property
    def _key(self) -> str:
        # A folder holds other files too, and `key=value` in a path can give a column its values.
        if self.whole_folder or "=" in self.address:
            raise FilesNeeded
        return os.path.realpath(self.file)


def _keeps_types(format: FileFormat, shape: Shape, columns: Sequence[Column]) -> bool:
    if format == "parquet":
        return all(_KEPT_BY_PARQUET.fullmatch(kind) for _, kind in shape)
    # Text has no types, so only those that the contract spells out come back.
    declared = _spelled_out([(column.name, column.type.duckdb or "") for column in columns])
    return declared == shape and all(
        _PLAIN_NAME.fullmatch(name) and _KEPT_BY_TEXT.fullmatch(kind) for name, kind in declared
    )


def _spelled_out(shape: Shape) -> Shape:
    return [(name, kind.replace("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE")) for name, kind in shape]


def _keeps_cells(format: FileFormat, shape: Shape, rows: Texts) -> bool:
    if format == "parquet":
        return True
    # A row of NULLs alone may be written as a blank line.
    return all(any(row) for row in rows) and all(
        cell is None or (cell.isprintable() if kind == "VARCHAR" else _PLAIN_CELL.fullmatch(cell))
        for row in rows
        for cell, (_, kind) in zip(row, shape, strict=True)
    )


def _texts_of(cursor: Cursor, rows: Rows, shape: Shape, arguments: Mapping[str, str]) -> Texts:
    """Run the query, as far as one row more than a table may hold."""
    casts = ", ".join(f"CAST(#{at} AS VARCHAR)" for at in range(1, len(shape) + 1))
    query = f"SELECT {casts} FROM ({rows.sql}\n) LIMIT {_MOST_ROWS + 1}"
    try:
        return fetch_all(cursor, query, arguments)
    except duckdb.Error as error:
        if fault := rows.diagnose():
            raise fault from error
        raise


def _query_of(shape: Shape, rows: Texts) -> str:
    """It shows the optimizer no constant column and no empty table, for which that would drop
    a part of the SQL that fails on a file.
    """
    tuples = (
        ", ".join("NULL" if cell is None else literal(cell) for cell in row)
        for row in rows or [(None,) * len(shape)]
    )
    casts = (f"#{at}::{kind} AS {identifier(name)}" for at, (name, kind) in enumerate(shape, 1))
    query = f"SELECT {', '.join(casts)} FROM (VALUES ({'), ('.join(tuples)}))"
    return query if rows else f"{query} WHERE #1 IS NOT NULL"

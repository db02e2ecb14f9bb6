"""Adding rows to a table that has some: append, or merge by key.

Any kind of build may do so. Which rows are new is for the build to say. The whole table is held to
the present contract, even by a run that adds nothing. Most stores take it whole, each time. An
Iceberg table keeps its files, and they are read only for what its notes do not settle.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import duckdb

from fluid.contract.model import Column, column_from
from fluid.core.errors import BuildError, FluidError, Location
from fluid.engine.errors import ContractViolationError
from fluid.engine.landing import enforce_rules, land_rows
from fluid.engine.resolved import Execution, Landed, Landing
from fluid.engine.rules import Check
from fluid.engine.rules.notes import have_met, have_types, notes_on
from fluid.rows.inference import exact_union
from fluid.rows.inline import node_from_python, null_of
from fluid.rows.reader import landed_rows, read_rows
from fluid.rows.writer import write_rows
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.quoting import Rows, file_list, identifier
from fluid.stores.base import CommitConflict
from fluid.stores.bigquery.table import BigQueryTable
from fluid.stores.iceberg.table import COMMIT_TRIES, IcebergTable
from fluid.stores.local import LocalTable

if TYPE_CHECKING:
    from fluid.stores.iceberg.snapshot import Snapshot

T = TypeVar("T")

POSITION = identifier("fluid position")
EARLIER = identifier("fluid earlier")
"""The landed rows, each with its `POSITION`: a temporary table, or a view of an Iceberg table."""
START_AGAIN = "run with --full-refresh, which replaces the table with what the source holds now."


class IncrementError(BuildError):
    """New rows cannot be told from those that have landed, or cannot be put beside them."""


@dataclass(frozen=True, slots=True)
class Earlier:
    """What `EARLIER` holds: the landed rows, in the columns and types that are declared now."""

    count: int
    names: tuple[str, ...]
    unfilled: tuple[str, ...]
    """The columns that were declared after the rows landed, and so are NULL."""
    is_outdated: bool
    """The stored columns or types are not the declared ones, so something must land."""
    snapshot: "Snapshot | None" = None
    """Of an Iceberg table whose files can stay as they are."""
    is_view: bool = False
    """Its notes vouch for the types, so no row has been read."""

    @property
    def sql(self) -> str:
        return f"SELECT * EXCLUDE ({POSITION}) FROM {EARLIER}"


def on_one_state(execution: Execution, landing: Landing, run: Callable[[Landing], T]) -> T:
    """Call `run`, which reads the table and lands. If another writer came between, call it anew."""
    if not isinstance(table := landing.table, IcebergTable):
        return run(landing)
    for _ in range(COMMIT_TRIES - 1):
        with suppress(CommitConflict):
            return run(replace(landing, table=replace(table, base=table.snapshot())))
        execution.context.progress("   ↻ another writer changed the table, so this runs again")
    return run(replace(landing, table=replace(table, base=table.snapshot())))


def load_earlier(
    execution: Execution,
    cursor: Cursor,
    landing: Landing,
    scratch: Path,
    *,
    keep_undeclared: bool,
    ordered_by: str | None = None,
    is_sandboxed: bool = False,
) -> Earlier | None:
    """Fill `EARLIER`. None if no rows have landed, or under `--full-refresh`.

    `ordered_by` is a column whose type is inferred, where neither the contract nor the file has it.
    """
    table, expose = landing.table, landing.expose
    if execution.context.full_refresh:
        return None
    snapshot = table.snapshot() if isinstance(table, IcebergTable) else None
    if snapshot and snapshot.fingerprint is None:
        snapshot.bound.refuse_plain_rows()
    if snapshot and not snapshot.count:
        return None
    if snapshot and have_types(snapshot.notes, _among(expose.columns, snapshot.schema.names)):
        return _as_view(execution, cursor, landing, snapshot, keep_undeclared)
    files = table.own_rows(scratch)
    if is_sandboxed and isinstance(table, LocalTable):
        # A sandbox may lack the folder, and refuses a build that opens its own output.
        files = [shutil.copyfile(file, scratch / file.name) for file in files]
    if not files:
        return None
    with _as_landed(landing):
        rows = _read_back(cursor, landing, files, scratch, ordered_by)
        hold(cursor, EARLIER, rows)
    return _as_declared(execution, cursor, landing, rows, files[0], keep_undeclared)


def _as_declared(
    execution: Execution,
    cursor: Cursor,
    landing: Landing,
    rows: Rows,
    file: Path,
    keep_undeclared: bool,
) -> Earlier | None:
    """Give `EARLIER`, which holds `rows`, the declared columns. `file` is one of the table's."""
    table, expose = landing.table, landing.expose
    [(count,)] = cursor.execute(f"SELECT count(*) FROM {EARLIER}").fetchall()
    if not count:
        return None
    stored = [name for name, _ in shape_of(cursor, rows.sql)]
    absent = [column for column in expose.columns if column.name not in stored]
    cells = {
        name: identifier(name)
        for name in columns_to_keep(execution, landing, stored, keep_undeclared)
    }
    cells |= {column.name: null_of(column) for column in absent}
    selected = ", ".join(f"{cell} AS {identifier(name)}" for name, cell in cells.items())
    if list(cells) != stored:
        reshaped = f"SELECT {selected}, {POSITION} FROM {EARLIER}"
        cursor.execute(f"CREATE OR REPLACE TEMP TABLE {EARLIER} AS {reshaped}")
    if isinstance(table, BigQueryTable):
        # Provisioning has given the table its new columns and types already.
        return Earlier(count, tuple(cells), _all_null(cursor, list(cells)), list(cells) != stored)
    unfilled = tuple(column.name for column in absent)
    if isinstance(table, IcebergTable):
        # Even with no new rows a commit follows, whose notes spare the next run this reading.
        empty = _staged(execution, cursor, f"SELECT {selected} FROM {EARLIER} LIMIT 0")[0]
        kept = table.snapshot() if table.snapshot().takes(empty) else None
        return Earlier(count, tuple(cells), unfilled, True, kept)
    is_outdated = list(cells) != stored
    if table.format == "parquet" and not is_outdated:
        scan = f"FROM read_parquet({file_list([file])}, hive_partitioning = false)"
        is_outdated = shape_of(cursor, scan) != shape_of(
            cursor, f"SELECT {selected} FROM {EARLIER}"
        )
    return Earlier(count, tuple(cells), unfilled, is_outdated)


def fetch_earlier(cursor: Cursor, earlier: Earlier, condition: str = "true") -> None:
    """Make `EARLIER` a table. Of an Iceberg table, only the rows that meet the condition."""
    if earlier.is_view:
        hold(cursor, "fetched", Rows(f"{earlier.sql} WHERE {condition}"))
        cursor.execute(f"DROP VIEW {EARLIER}; ALTER TABLE fetched RENAME TO {EARLIER}")


def land_increment(
    execution: Execution,
    cursor: Cursor,
    landing: Landing,
    earlier: Earlier,
    new: str | None,
    key: Sequence[str] = (),
) -> Landed:
    """Land the earlier rows and those of `new`, which replace the rows with their `key`."""
    expose = landing.expose
    try:
        if earlier.snapshot and not _has_lost_rows(cursor, earlier):
            return _Commit(execution, cursor, landing, earlier, earlier.snapshot).land(new, key)
        if new and not (key and _is_among(cursor, new, earlier.sql)):
            rows = _joined(cursor, earlier.sql, new, key, expose.node.location)
            return land_rows(execution, cursor, rows, landing)
        if earlier.is_outdated:
            return land_rows(execution, cursor, Rows(earlier.sql), landing)
        enforce_rules(execution, cursor, earlier.sql, expose)
    except ContractViolationError as error:
        error.fix = (
            f"The rows that landed earlier are judged too. If they are at fault, {START_AGAIN}"
        )
        raise
    return Landed(landing, earlier.count)


def hold(cursor: Cursor, table: str, rows: Rows) -> None:
    """Read the rows once, each with its `POSITION`, into a table that may spill to disk."""
    numbered = f"SELECT *, row_number() OVER () AS {POSITION} FROM ({rows.sql})"
    with diagnosing(rows):
        cursor.execute(f"CREATE TEMP TABLE {table} AS {numbered}")


@contextmanager
def diagnosing(rows: Rows) -> Iterator[None]:
    """Where a query of these rows fails, raise for the file, line and column at fault."""
    try:
        yield
    except duckdb.Error:
        if fault := rows.diagnose():
            raise fault from None
        raise


def _read_back(
    cursor: Cursor, landing: Landing, files: list[Path], scratch: Path, ordered_by: str | None
) -> Rows:
    expose, format = landing.expose, landing.table.format
    read = partial(read_rows, cursor, files, format=format, options={"verbatim": True})
    rows = read(expose.columns, scratch)
    if expose.columns or format == "parquet":
        return rows
    # Inferred types would respell the text `1.50` or `TRUE`. Beside a declared column none are.
    shape = shape_of(cursor, rows.sql)
    ordered = {name: kind for name, kind in shape if name.lower() == (ordered_by or "").lower()}
    if not ordered:
        return rows
    where = expose.node.location
    texts = [column_from(node_from_python({"name": n, "type": "VARCHAR"}, where)) for n in ordered]
    cells = (
        f"CAST({identifier(n)} AS {kind}) AS {identifier(n)}" if n in ordered else identifier(n)
        for n, kind in shape
    )
    return Rows(f"SELECT {', '.join(cells)} FROM ({read(texts, scratch).sql})", rows.diagnose)


def _joined(cursor: Cursor, old: str, new: str, key: Sequence[str], at: Location) -> Rows:
    kept = f"FROM ({old}) AS old"
    if key:
        kept += f" ANTI JOIN ({new}) AS new USING ({', '.join(map(identifier, key))})"
    return Rows(exact_union(cursor, [(kept, at), (new, at)]))


def _is_among(cursor: Cursor, new: str, old: str) -> bool:
    """Whether a merge would change nothing. Then consumers need not run again either."""
    if shape_of(cursor, new) != shape_of(cursor, old):
        return False
    return not cursor.execute(f"FROM (({new}) EXCEPT ALL ({old})) LIMIT 1").fetchall()


def _has_lost_rows(cursor: Cursor, earlier: Earlier) -> bool:
    """An acquisition takes out the rows that it lands again with a new column filled."""
    counted = f"SELECT count(*) FROM {EARLIER}"
    return bool(earlier.unfilled) and cursor.execute(counted).fetchall() != [(earlier.count,)]


def _among(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    return [column for column in columns if column.name.lower() in map(str.lower, names)]


def columns_to_keep(
    execution: Execution, landing: Landing, stored: list[str], keep_undeclared: bool
) -> list[str]:
    """The columns that the table is to have."""
    expose = landing.expose
    undeclared = [name for name in stored if not expose.column(name)]
    declared = [column.name for column in expose.columns]
    if keep_undeclared or not declared:
        return declared + undeclared
    if undeclared and not execution.context.allow_data_loss:
        raise _would_drop(landing, undeclared)
    return declared


def _all_null(cursor: Cursor, names: list[str]) -> tuple[str, ...]:
    counted = ", ".join(f"count({identifier(name)})" for name in names)
    [counts] = cursor.execute(f"SELECT {counted} FROM {EARLIER}").fetchall()
    return tuple(name for name, count in zip(names, counts, strict=True) if not count)


@contextmanager
def _as_landed(landing: Landing) -> Iterator[None]:
    try:
        yield
    except FluidError as error:
        message = f"the rows at {landing.table.address} cannot be read as they are now declared"
        where = landing.expose.node.locate("contract", "schema")
        raise IncrementError(
            message, location=where, why=error.message, fix=f"Restore the type, or {START_AGAIN}"
        ) from None


def _would_drop(landing: Landing, names: list[str]) -> IncrementError:
    return IncrementError(
        f"the rows at {landing.table.address} have {', '.join(map(repr, names))},"
        f" which expose {landing.expose.id!r} does not declare",
        location=landing.expose.node.locate("contract", "schema"),
        fix="Declare it, or run once with --allow-data-loss, which drops it and keeps the rows,"
        " or with --full-refresh.",
    )


# An Iceberg table, of which only some files are read or replaced.


def _as_view(
    execution: Execution, cursor: Cursor, landing: Landing, snapshot: "Snapshot", keep: bool
) -> Earlier:
    stored = snapshot.schema.names
    names = columns_to_keep(execution, landing, stored, keep)
    rows = _scan(execution, cursor, snapshot, names)
    cursor.execute(f"CREATE TEMP VIEW {EARLIER} AS SELECT *, 0 AS {POSITION} FROM ({rows})")
    unfilled = tuple(name for name in names if name not in stored)
    return Earlier(snapshot.count, tuple(names), unfilled, names != stored, snapshot, is_view=True)


def _scan(execution: Execution, cursor: Cursor, snapshot: "Snapshot", names: Sequence[str]) -> str:
    """A query of these columns as declared, which reads only what an outer query asks for."""
    relation, cells = f"fluid_{os.urandom(4).hex()}", []
    cursor.register(relation, snapshot.dataset(execution.staging))
    for name in names:
        column, cell = snapshot.bound.expose.column(name), identifier(name)
        if column and name not in snapshot.schema.names:
            cell = null_of(column)
        elif column and column.type.duckdb:
            cell = f"CAST({cell} AS {column.type.duckdb})"
        cells.append(f"{cell} AS {identifier(name)}")
    return f"SELECT {', '.join(cells)} FROM {relation}"


def _staged(execution: Execution, cursor: Cursor, sql: str) -> tuple[Path, int]:
    file = execution.staging / f"{os.urandom(4).hex()}.parquet"
    return file, write_rows(cursor, Rows(sql), "parquet", file)


class _Commit(NamedTuple):
    execution: Execution
    cursor: Cursor
    landing: Landing
    earlier: Earlier
    snapshot: "Snapshot"

    def land(self, new: str | None, key: Sequence[str]) -> Landed:
        execution, cursor, expose = self.execution, self.cursor, self.landing.expose
        nothing, at = f"{self.earlier.sql} LIMIT 0", expose.node.location
        replaced, kept, old = None, self.snapshot, nothing
        if new and key:
            near, far = self._split(self.snapshot, new, key)
            rows = self._rows(near)
            if _is_among(cursor, new, rows):
                new = None
            elif self._share_key(new, rows, key):
                replaced, kept, old = near, far, rows
        staged, count = _staged(
            execution, cursor, _joined(cursor, old, new or nothing, key, at).sql
        )
        if not self.snapshot.takes(staged):
            whole = _joined(cursor, self._rows(self.snapshot), new or nothing, key, at)
            return land_rows(execution, cursor, whole, self.landing)
        added = landed_rows(cursor, [staged], "parquet", expose.columns, execution.staging).sql
        both = f"({self._rows(kept)}) UNION ALL BY NAME ({added})"
        suspects = partial(self._suspects, kept, added)
        notes = notes_on(expose, enforce_rules(execution, cursor, both, expose, suspects))
        if replaced:
            replaced.replace([staged], notes)
        elif count or self.earlier.is_outdated:
            self.snapshot.append([staged], notes)
        return Landed(self.landing, kept.count + count)

    def _suspects(self, kept: "Snapshot", added: str, check: Check) -> str | None:
        """If the kept rows met the check: the added ones, and the files that may repeat a key."""
        if not (self.earlier.is_view and have_met(self.snapshot.notes, check)):
            return None
        if not check.unique:
            return added
        near, _ = self._split(kept, added, check.unique)
        return f"({self._rows(near)}) UNION ALL BY NAME ({added})"

    def _split(
        self, snapshot: "Snapshot", rows: str, key: Sequence[str]
    ) -> tuple["Snapshot", "Snapshot"]:
        names = [name for name in self.earlier.names if name.lower() in map(str.lower, key)]
        ends = ", ".join(f"[min({n}), max({n})] AS {n}" for n in map(identifier, names))
        found = self.cursor.sql(f"SELECT count(*), {ends} FROM ({rows})").to_arrow_table()
        if not found[0][0].as_py():
            return snapshot.split(None)
        return snapshot.split({name: found[name][0] for name in names})

    def _share_key(self, new: str, old: str, key: Sequence[str]) -> bool:
        names = ", ".join(map(identifier, key))
        shared = f"SELECT 1 FROM ({old}) SEMI JOIN ({new}) USING ({names}) LIMIT 1"
        return bool(self.cursor.execute(shared).fetchall())

    def _rows(self, snapshot: "Snapshot") -> str:
        return _scan(self.execution, self.cursor, snapshot, self.earlier.names)

"""The last step of every build, and of a test's given rows: stage, check, land."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import duckdb

from fluid.contract.model import Build, Column, Contract, Expose
from fluid.core.context import Context
from fluid.core.errors import Finding, errors_in
from fluid.core.files import holds_rows, uri_matches
from fluid.engine.confinement import allowed_folders, confine, home_of, matching_files
from fluid.engine.errors import (
    ContractViolationError,
    EmbeddedSqlLandingError,
    MaskingNotAppliedError,
    OutputNotFoundError,
    OutputUnreadableError,
)
from fluid.engine.memory import MemoryTable
from fluid.engine.resolved import Execution, Landed, Landing, Upstream
from fluid.engine.rules import Check, Verdict, checks_of, no_check, verdicts_on
from fluid.engine.rules.columns import cleartext_checks
from fluid.engine.rules.notes import notes_on
from fluid.engine.sql.inputs import ExplicitInput
from fluid.rows.reader import landed_rows
from fluid.rows.writer import write_rows
from fluid.sql.connection import Cursor, shape_of, trusted_cursor
from fluid.sql.quoting import Rows, Shape
from fluid.stores.base import Table
from fluid.stores.bindings import IncompleteBinding, UnsupportedBinding, open_table
from fluid.stores.iceberg.table import IcebergTable, storage_of
from fluid.stores.local import LocalTable
from fluid.workspace.workspace import CONTRACT_FILES, WORKSPACE_FILE, Workspace

_PROTECTED_FOLDERS = {".git", ".hg", ".svn", ".github", ".fluid"}
_PROTECTED_SUFFIXES = {".py", ".pth", ".sh", ".toml", ".ini", ".cfg", ".yaml", ".yml", ".sql"}


def landing_for(workspace: Workspace, contract: Contract, expose: Expose) -> Landing:
    table = open_table(workspace.context, contract, expose)
    if file := table.local_file:
        where = expose.binding.node.locate("location", "path")
        folders = [home_of(workspace, contract), *allowed_folders(workspace.context)]
        confine(file, folders, where)
        if _is_project_file(file, contract):
            message = f"landing at {file} would overwrite a file of the project itself"
            raise EmbeddedSqlLandingError(message, location=where, fix="Land under out/.")
    return Landing(expose, table)


def land_rows(execution: Execution, cursor: Cursor, rows: Rows, landing: Landing) -> Landed:
    if isinstance(landing.table, MemoryTable):
        return hold_rows(execution, cursor, rows, landing, {})
    return stage_rows(execution, cursor, rows, landing).land()


def hold_rows(
    execution: Execution, cursor: Cursor, rows: Rows, landing: Landing, arguments: Mapping[str, str]
) -> Landed:
    """Land in a table in memory. `arguments` are for the query's parameters."""
    table = landing.table
    assert isinstance(table, MemoryTable)
    kept = table.kept(cursor, rows, arguments)
    if (judged := execution.judged) is not no_check:
        doubting = replace(execution, judged=lambda it: judged(it) and not kept.plainly_meets(it))
        enforce_rules(doubting, cursor, kept.sql, landing.expose, shape=kept.shape)
    table.hold(kept)
    return Landed(landing, len(kept.texts))


@dataclass(frozen=True, slots=True)
class Staged:
    """Rows that have passed their rules, in a file of the table's format."""

    landing: Landing
    file: Path
    count: int
    verdicts: list[Verdict]

    def land(self) -> Landed:
        if isinstance(table := self.landing.table, IcebergTable):
            table.land(self.file, notes_on(self.landing.expose, self.verdicts))
        else:
            table.land(self.file)
        return Landed(self.landing, self.count)


def stage_rows(execution: Execution, cursor: Cursor, rows: Rows, landing: Landing) -> Staged:
    expose, table = landing.expose, landing.table
    staged = execution.staging / f"{os.urandom(4).hex()}.{table.format}"
    count = write_rows(cursor, rows, table.format, staged)
    verdicts = []
    if execution.judged is not no_check:
        written = landed_rows(cursor, [staged], table.format, expose.columns, execution.staging)
        verdicts = enforce_rules(execution, cursor, written.sql, expose)
    return Staged(landing, staged, count, verdicts)


def enforce_rules(
    execution: Execution,
    cursor: Cursor,
    sql: str,
    expose: Expose,
    suspects: Callable[[Check], str | None] = lambda check: None,
    shape: Shape | None = None,
) -> list[Verdict]:
    """Stop the build for a broken rule. `suspects` may give the only rows that can break one."""
    now = execution.context.now()
    present = {name.lower() for name, _ in shape or shape_of(cursor, sql)}
    checks = (*checks_of(expose, now, present), *execution.key_checks(sql, expose))
    by_rows: dict[str, list[Check]] = {}
    for check in filter(execution.judged, checks):
        by_rows.setdefault(suspects(check) or sql, []).append(check)
    verdicts = [
        verdict
        for rows, its in by_rows.items()
        for verdict in verdicts_on(cursor, rows, expose, now, its, execution.sensitive)
    ]
    _stop_or_warn(execution, expose, [v.as_finding(expose) for v in verdicts if not v.passed])
    return verdicts


def judge_cleartext(execution: Execution, cursor: Cursor, sql: str, expose: Expose) -> None:
    """Hold rows that are about to be masked to the rules on their masked columns' values."""
    checks = list(filter(execution.judged, cleartext_checks(expose)))
    verdicts = verdicts_on(
        cursor, sql, expose, execution.context.now(), checks, execution.sensitive
    )
    _stop_or_warn(
        execution, expose, [each.as_finding(expose) for each in verdicts if not each.passed]
    )


def enforce(execution: Execution, expose: Expose, findings: list[Finding]) -> None:
    """Stop the build for the errors that no waiver covers, and warn of the rest."""
    _stop_or_warn(execution, expose, [waived(expose, finding) for finding in findings])


def waived(expose: Expose, finding: Finding) -> Finding:
    """The finding, as a warning if a waiver covers it. It is of the column at whose line it is."""
    columns = [c.name for c in expose.columns if c.node.location == finding.location]
    waiver = expose.waiver(finding.code, columns[0] if len(columns) == 1 else None)
    if waiver is None or finding.severity != "error":
        return finding
    message = f"{finding.message} (waived: {waiver.reason})"
    return replace(finding, severity="warning", message=message, fix=None)


def _stop_or_warn(execution: Execution, expose: Expose, findings: list[Finding]) -> None:
    if errors := errors_in(findings):
        raise ContractViolationError(expose.id, errors)
    for finding in findings:
        execution.context.warn(finding.code, finding.as_text(execution.context.directory))


def _is_project_file(file: Path, contract: Contract) -> bool:
    """Rows written over a hook, a script or a contract would be a way to run code."""
    real = Path(os.path.realpath(file))
    own_steps = Path(os.path.relpath(real, os.path.realpath(contract.folder))).parts
    return (
        not _PROTECTED_FOLDERS.isdisjoint(step.lower() for step in own_steps)
        or real.suffix.lower() in _PROTECTED_SUFFIXES
        or real.name in (*CONTRACT_FILES, WORKSPACE_FILE)
        or file in contract.document.files
    )


# Looking at the rows that a table holds, without building anything.


class Scan(NamedTuple):
    files: list[Path]
    """Those that a sandbox must be allowed to read."""
    rows: Callable[[Cursor], Rows]


def scan(table: Table, columns: Sequence[Column], scratch: Path) -> Scan | None:
    """The table's rows as declared, or None if none have landed. Remote rows go to `scratch`."""
    if isinstance(table, MemoryTable) and (held := table.rows()):
        return Scan([], lambda cursor: held)
    # Two downloads may have files of the same name.
    folder = scratch if table.local_file else Path(mkdtemp(dir=scratch))
    if not (files := table.read(folder)):
        return None
    return Scan(files, lambda cursor: landed_rows(cursor, files, table.format, columns, folder))


@dataclass(frozen=True, slots=True)
class TableRows:
    cursor: Cursor
    sql: str
    shape: Shape
    count: int


def readable_landing(workspace: Workspace, contract: Contract, expose: Expose) -> Landing:
    """A report quotes values, so a binding may name no file that a build could not."""
    table = open_table(workspace.context, contract, expose)
    if isinstance(local := storage_of(table), LocalTable):
        folders = [home_of(workspace, contract), *allowed_folders(workspace.context)]
        for file in (local.file, *local.files()):
            confine(file, folders, expose.binding.node.locate("location", "path"))
    return Landing(expose, table.with_region_checked())


@contextmanager
def held_rows(context: Context, landing: Landing) -> Iterator[TableRows]:
    table, columns = landing.table, landing.expose.columns
    with TemporaryDirectory(prefix="fluid-") as folder, trusted_cursor(context) as cursor:
        if (found := scan(table, columns, Path(folder))) is None:
            raise not_landed(landing)
        rows = Rows("")
        try:
            rows = found.rows(cursor)
            # Counting each column makes a cell that cannot be read fail here, and not in a rule.
            [counts] = cursor.execute(
                f"SELECT count(*), count(COLUMNS(*)) FROM ({rows.sql})"
            ).fetchall()
            yield TableRows(cursor, rows.sql, shape_of(cursor, rows.sql), counts[0])
        except duckdb.Error as error:
            message, why = f"could not read {table.address}", str(error).splitlines()[0]
            raise rows.diagnose() or OutputUnreadableError(message, why=why) from error


def not_landed(landing: Landing) -> OutputNotFoundError:
    return OutputNotFoundError(
        f"Output file not found: {landing.table.address}",
        location=landing.expose.binding.node.locate("location"),
        fix="Build the product first, with the same --env.",
    )


# Where a query's result lands, and the places where it may not.


def landed_expose(contract: Contract, build: Build) -> Expose:
    """The first expose that the build's `outputs` name, else the contract's first."""
    return next(filter(None, map(contract.expose, build.outputs)), contract.exposes[0])


def refuse_masking(expose: Expose) -> None:
    if expose.masks:
        columns = ", ".join(mask.column for mask in expose.masks)
        raise MaskingNotAppliedError(
            f"expose {expose.id!r} declares policy.privacy.masking, which the embedded-SQL "
            "landing path does not apply",
            location=expose.masks[0].node.location,
            why=f"the result lands as the SQL returns it, so {columns} would land in cleartext",
            fix="Mask in the acquisition upstream, or in the SQL itself and remove this policy.",
        )


def resolve_landing(workspace: Workspace, contract: Contract, build: Build) -> Landing:
    expose = landed_expose(contract, build)
    refuse_masking(expose)
    for further in filter(None, map(contract.expose, build.outputs)):
        if further is not expose:
            _require_other_build(contract, build, expose, further)
    try:
        return landing_for(workspace, contract, expose)
    except (UnsupportedBinding, IncompleteBinding) as error:
        message = f"the result cannot land at expose {expose.id!r}"
        raise EmbeddedSqlLandingError(
            message, location=error.location, why=error.message, fix=error.fix
        ) from error


def refuse_landing_on_input(
    landing: Landing,
    upstreams: Sequence[Upstream],
    inputs: Sequence[ExplicitInput],
    named: Mapping[str, Path],
) -> None:
    """`named` has the paths in the SQL itself, by their spelling there."""
    read = [str(up.entry) for up in upstreams if up.table.covers(landing.table)]
    read += [each.name for each in inputs if _takes_in(each.source, landing.table.address)]
    # Which files of a folder DuckDB takes depends on the reader, and is seen as the SQL runs.
    paths = {name: path for name, path in named.items() if not os.path.isdir(path)}  # noqa: PTH112
    read += [repr(name) for name, path in paths.items() if _takes_in(path, landing.table.address)]
    if read:
        raise reads_own_output(landing, read[0])


def reads_own_output(landing: Landing, name: str) -> EmbeddedSqlLandingError:
    return EmbeddedSqlLandingError(
        f"the result would land at {landing.table.address}, which the build reads as {name}",
        location=landing.expose.binding.node.locate("location"),
        why="landing would overwrite that input, or add rows to it",
        fix="Give this expose a path, prefix or table of its own.",
    )


def _takes_in(source: Path | str, address: str) -> bool:
    if isinstance(source, Path):
        if "://" in address:
            return False
        file, real = Path(os.path.realpath(address)), Path(os.path.realpath(source))
        if file == real or (real in file.parents and holds_rows(file.relative_to(real).parts)):
            return True
        return uri_matches(str(file), str(real)) or file in map(
            Path.resolve, matching_files(source)
        )
    is_below = address.startswith(source.rstrip("/") + "/")
    return source == address or is_below or uri_matches(address, source)


def _require_other_build(contract: Contract, build: Build, landed: Expose, further: Expose) -> None:
    """Or the build would succeed, and leave whatever lay there to pass for its rows."""
    others = (other for other in contract.builds if other.node is not build.node)
    if not any(landed_expose(contract, other) is further for other in others):
        raise EmbeddedSqlLandingError(
            f"one query lands one expose, {landed.id!r}, so {further.id!r} is not written",
            location=build.node.locate("outputs"),
            fix="Give each expose a build of its own, or take it out of `outputs`.",
        )

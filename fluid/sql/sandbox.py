"""The DuckDB instances in which users' SQL runs, each locked to a set of paths."""

import glob
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Protocol

import duckdb

from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.sql.connection import (
    Cursor,
    Limits,
    interruptible,
    interruptible_in_use,
    lasting_instance,
    new_instance,
)
from fluid.sql.errors import SandboxError, SqlError
from fluid.sql.quoting import identifier, literal
from fluid.sql.statements import Script, Statement, freeze

# A gap in DuckDB's confinement: it judges `link/../file` as `file`, and then follows the link.


_CLIMBS_AFTER_A_NAME = re.compile(r"[^./\\].*[/\\]\.\.[/\\]", re.DOTALL)


def refuse_climbing_links(script: Script, folders: Sequence[Path]) -> None:
    """Only SQL that could spell such a path pays for the search."""
    if not (script.hides_files or any(map(_CLIMBS_AFTER_A_NAME.search, script.files))):
        return
    if link := next((link for folder in folders for link in _links_to_elsewhere(folder)), None):
        raise SandboxError(
            f"the SQL's paths could leave the sandbox through the link {link}",
            location=script.query.location,
            why="a path is computed, or has `..` after a folder's name",
            fix="Write each path as a plain string, or declare it in parameters.inputs.",
        )


def _links_to_elsewhere(root: Path) -> Iterator[Path]:
    """Links to a folder with another parent. A virtualenv's `lib64 -> lib` is not one."""
    for folder, children, _ in os.walk(root):
        for child in (Path(folder, name) for name in children):
            if child.is_symlink() and child.resolve().parent != child.parent.resolve():
                yield child


RESULT = "fluid_result"

# DuckDB resolves a relative path against the process's directory, which all threads share.
_directory_lock = threading.RLock()


@contextmanager
def sandbox(
    context: Context,
    script: Script,
    directory: Path,
    folders: Sequence[Path],
    files: Sequence[Path] = (),
    *,
    watched: bool = False,
    only_selects: bool = False,
) -> Iterator[Cursor]:
    """A cursor that reads only these folders and files, and leaves nothing for the next.

    One that is `watched` can tell its `files_opened`. A caller that `only_selects` defines nothing,
    and so may get the cursor that ran this script before, with the plans that it has made.
    """
    # A row file or a glob may stand among the folders, and DuckDB lists those apart.
    files = [*files, *filterfalse(Path.is_dir, folders)]
    refuse_climbing_links(script, folders)
    paths, limits = (_spellings(folders), _spellings(files)), Limits.of(context)
    with ExitStack() as stack:
        # An instance costs as much as a small build, and one SELECT cannot change it.
        if watched or script.qualified or not script.is_one_select:
            instance = stack.enter_context(new_instance(limits))
            _lock(instance, *paths, watched=watched)
            opened = interruptible(instance.cursor())
        # A plan would keep the time, or the columns of a file, as they were.
        elif only_selects and not (script.reads_clock or script.files or script.hides_files):
            opened = interruptible_in_use(_kept_cursor(_shared(*paths, limits), script.query.sql))
        else:
            opened = interruptible(_shared(*paths, limits).cursor())
        cursor = stack.enter_context(opened)
        stack.enter_context(_directory_lock)
        stack.enter_context(chdir(directory))
        if context.frozen_time and script.reads_clock:
            _refuse_clock_escape(script)
            freeze(cursor, context.frozen_time)
        try:
            yield cursor
        except UnicodeDecodeError as error:
            # DuckDB's own message can cut a character of the query in half.
            message = error.object.decode(errors="replace")
            raise script.query.failure(duckdb.Error(message), None) from None


def definition(script: Script, name: str, rows: str, kind: str = "VIEW") -> str:
    """SQL that gives the script these rows under this name."""
    if name.lower() not in script.qualified:
        return f"CREATE TEMP {kind} {identifier(name)} AS {rows}"
    # No schema can be temporary, so such a script has an instance of its own.
    schema, _, table = map(identifier, name.rpartition("."))
    return f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE {kind} {schema}.{table} AS {rows}"


class JsonRows(Protocol):
    """Rows that a query can take as one parameter."""

    def as_json(self) -> str: ...

    def query_of(self, text: str) -> str:
        """A query of the rows, given SQL for the text of `as_json`."""


def over_parameters(query: str, views: Mapping[str, JsonRows]) -> tuple[str, dict[str, str]]:
    """One statement with each view as a CTE, which is the same for any rows, and its arguments."""
    # By name, since a `$1` in the query must stay an error.
    parameters = {f"fluid_rows_{at}": view for at, view in enumerate(views)}
    ctes = ", ".join(
        f"{identifier(view)} AS MATERIALIZED ({views[view].query_of(f'${name}::VARCHAR')})"
        for name, view in parameters.items()
    )
    rows = f"FROM (\n{query.rstrip(';')}\n)"
    arguments = {name: views[view].as_json() for name, view in parameters.items()}
    return f"WITH {ctes} {rows}" if ctes else rows, arguments


def define_result(cursor: Cursor, script: Script) -> str:
    """Run the script's setup, and return a query of its rows."""
    for statement in script.setup:
        _execute(cursor, statement, "")
    # A view is lazy, but cannot hold a PIVOT whose columns come from the data.
    kind = "VIEW" if script.query.is_select else "TABLE"
    _execute(cursor, script.query, f"CREATE OR REPLACE TEMP {kind} {RESULT} AS\n")
    return f"FROM temp.main.{RESULT}"


def store_result(cursor: Cursor, script: Script, number: int, names: Sequence[str]) -> str:
    """Run the whole script now, and give its rows these names, over any views that had them."""
    table = f"{RESULT}_{number}"
    for statement in script.setup:
        _execute(cursor, statement, "")
    _execute(cursor, script.query, f"CREATE TEMP TABLE {table} AS\n")
    for name in names:
        view = f"CREATE OR REPLACE TEMP VIEW {identifier(name)} AS FROM temp.main.{table}"
        _execute(cursor, Statement(view, script.query.location), "")
    return f"FROM temp.main.{table}"


def files_opened(cursor: Cursor) -> list[str]:
    """Each file that a watched sandbox has opened so far, as DuckDB spelled it."""
    log = "SELECT DISTINCT path FROM system.main.duckdb_logs_parsed('FileSystem')"
    return [path for (path,) in cursor.execute(log).fetchall()]


def explained(statement: Statement, error: duckdb.Error, lines_added: int | None) -> FluidError:
    failure = statement.failure(error, lines_added)
    if not isinstance(error, duckdb.PermissionException):
        return failure
    return SandboxError(
        f"{failure.message}; DuckDB refused it",
        location=failure.location,
        why="contract SQL reads only its contract's folder, its workspace and what it declares",
        fix="Declare the file in parameters.inputs, or move it into the workspace.",
    )


def _execute(cursor: Cursor, statement: Statement, prefix: str) -> None:
    try:
        cursor.execute(prefix + statement.sql)
    except duckdb.Error as error:
        raise explained(statement, error, prefix.count("\n")) from None


def _refuse_clock_escape(script: Script) -> None:
    if script.clock_escape:
        message = f"{script.clock_escape} would read the real time, though the clock is set"
        fix = "Call now() plainly, as in age(now(), x)."
        raise SqlError(message, location=script.query.location, fix=fix)


def _spellings(paths: Sequence[Path]) -> tuple[str, ...]:
    names = {name for path in paths for name in (str(path), os.path.realpath(path))}
    # DuckDB checks a pattern as it is written, and then each file that it matches.
    return tuple(sorted(names | set(map(glob.escape, names))))


@lru_cache(maxsize=8)
def _shared(folders: tuple[str, ...], files: tuple[str, ...], limits: Limits) -> Cursor:
    instance = lasting_instance(limits)
    _lock(instance, folders, files, watched=False)
    return instance


@lru_cache(maxsize=32)
def _kept_cursor(instance: Cursor, sql: str) -> Cursor:
    return instance.cursor()


def _lock(instance: Cursor, folders: Sequence[str], files: Sequence[str], *, watched: bool) -> None:
    if watched:
        instance.execute("CALL enable_logging('FileSystem')")
    instance.execute(
        # DuckDB 2 turned off `x -> x + 1`, which contracts written for 1.x use.
        "SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';"
        f"SET allowed_directories = [{', '.join(map(literal, folders))}];"
        f"SET allowed_paths = [{', '.join(map(literal, files))}];"
        "SET enable_external_access = false; SET lock_configuration = true"
    )

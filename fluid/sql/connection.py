"""DuckDB connections: in UTC, within the memory limit, interruptible, and never downloading."""

import os
import re
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import duckdb
from duckdb import DuckDBPyConnection

from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.core.files import process_scratch
from fluid.sql.quoting import literal

# Ctrl-C while DuckDB works.


class Interruptible(Protocol):
    def interrupt(self) -> None:
        """Called from another thread, to make the query that is running fail."""


def interrupting(work: Interruptible) -> AbstractContextManager[None]:
    """In the block, Ctrl-C and `interrupt_queries` reach this work, if it is the main thread's."""
    gets_signals = threading.current_thread() is threading.main_thread()
    return _watcher(os.getpid()).over(work) if gets_signals else nullcontext()


@contextmanager
def interruptible(cursor: DuckDBPyConnection) -> Iterator[DuckDBPyConnection]:
    """Ctrl-C stops this cursor's query, and comes out as `KeyboardInterrupt`. Closes the cursor."""
    with cursor, interruptible_in_use(cursor):
        yield cursor


@contextmanager
def interruptible_in_use(cursor: DuckDBPyConnection) -> Iterator[DuckDBPyConnection]:
    """The same, for a cursor that stays open."""
    with interrupting(cursor):
        try:
            yield cursor
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            # The query's threads work on, and closing the cursor would wait for them.
            cursor.interrupt()
            raise KeyboardInterrupt from None


def interrupt_queries() -> None:
    """From any thread: make the main thread's queries fail with DuckDB's `InterruptException`."""
    _watcher(os.getpid()).interrupt()


class _Watcher:
    """Python handles a signal in the main thread, which DuckDB may keep until the query ends."""

    def __init__(self) -> None:
        self._cursors: list[Interruptible] = []
        self._ctrl_cs = 0
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        self._closing = threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def over(self, cursor: Interruptible) -> Iterator[None]:
        self._cursors.append(cursor)
        heard, earlier = self._ctrl_cs, signal.set_wakeup_fd(self._wakeup.fileno())
        try:
            yield
        except Exception:
            # The query's error can come ahead of Python's handler, which then lets it unwind.
            if self._ctrl_cs > heard:
                raise KeyboardInterrupt from None
            raise
        finally:
            signal.set_wakeup_fd(earlier)
            with self._closing:
                self._cursors.pop()

    def interrupt(self) -> None:
        with self._closing:
            for cursor in self._cursors:
                cursor.interrupt()

    def _watch(self) -> None:
        while numbers := self._signals.recv(64):
            if signal.SIGINT in numbers:
                self._ctrl_cs += 1
                self.interrupt()


@cache
def _watcher(process: int) -> _Watcher:
    """One for each process, since a thread does not outlive a fork."""
    return _Watcher()


# DuckDB instances: in UTC, within the memory limit, and never downloading anything.


Cursor = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # The cache goes by path and time, and a test rewrites one path many times a second.
    "enable_external_file_cache": False,
    # With it, an outer cast reaches into a CSV reader and overrides the type declared there.
    "disabled_optimizers": "type_pushdown",
}
# Raised while rows flow, where a binder's or a parser's error comes before any row is read.
_OF_VALUES = (duckdb.DataError, duckdb.InvalidInputException, duckdb.ConstraintException)


class Limits(NamedTuple):
    """What the operator lets one instance take. Unset, DuckDB goes by the machine."""

    memory: str | None = None
    threads: int | None = None

    @classmethod
    def of(cls, context: Context) -> "Limits":
        threads = context.variables.get("FLUID_DUCKDB_THREADS") or None
        if threads and not re.fullmatch(r"[1-9][0-9]{0,2}", threads):
            message = f"FLUID_DUCKDB_THREADS is {threads!r}"
            raise FluidError("invalid_thread_count", message, fix="Use a number from 1 to 999.")
        memory = context.variables.get("FLUID_DUCKDB_MEMORY_LIMIT") or None
        return cls(memory, int(threads) if threads else None)


_trusted: dict[Limits, Cursor] = {}
_lasting: list[Cursor] = []
"""The first instance that is kept to the process's end. It parses, whatever else it is for."""
_unclaimed: dict[Limits, Cursor] = {}
"""That instance, while it has done nothing but parse."""
_starting: list[threading.Thread] = []


def new_instance(limits: Limits | None) -> Cursor:
    memory, threads = limits or Limits()
    instance = duckdb.connect(config=_SETTINGS | _thread_settings(threads))
    spill = process_scratch() / f"spill-{os.urandom(8).hex()}"
    # Without GLOBAL, each new cursor would fall back to the host's zone.
    instance.execute(f"SET GLOBAL TimeZone = 'UTC'; SET temp_directory = {literal(str(spill))}")
    if memory:
        _limit_memory(instance, memory)
    return instance


def start_early(context: Context) -> None:
    """Start the first instance on another core, while this one imports and reads contracts."""

    def start() -> None:
        # Whoever needs the instance then starts it again, and gets the error.
        with suppress(FluidError):
            _unclaimed[Limits.of(context)] = new_instance(Limits.of(context))

    if not (_lasting or _starting):
        process_scratch()
        _starting.append(threading.Thread(target=start))
        _starting[0].start()


def lasting_instance(limits: Limits) -> Cursor:
    """An instance that the caller never closes, so that it can also be the one that parses.

    Starting one takes a tenth of a small `apply`, which this way starts only one.
    """
    for thread in _starting:
        thread.join()
    instance = _unclaimed.pop(limits, None) or new_instance(limits)
    if not _lasting:
        _lasting.append(instance)
    return instance


@contextmanager
def trusted_cursor(context: Context) -> Iterator[Cursor]:
    """A cursor for our own SQL only: it can reach any file. Its temporary objects end with it."""
    with interruptible(_trusted_instance(Limits.of(context)).cursor()) as cursor:
        yield cursor


def parser_cursor(limits: Limits | None = None) -> Cursor:
    """A cursor for taking users' SQL apart without running it. It may be unable to read files."""
    if not _lasting:
        limits = limits or Limits()
        _unclaimed[limits] = lasting_instance(limits)
    return _lasting[0].cursor()


def shape_of(
    cursor: Cursor, sql: str, arguments: Mapping[str, str] | None = None
) -> list[tuple[str, str]]:
    """The name and DuckDB type of each column of a query, which is bound but not run."""
    # Without the limit DuckDB starts to run it, which draws on sequences and does the work twice.
    relation = cursor.sql(f"FROM ({sql}\n) LIMIT 0", params=arguments or None)
    return list(zip(relation.columns, map(str, relation.types), strict=True))


_prepared: WeakKeyDictionary[Cursor, dict[str, str]] = WeakKeyDictionary()


def fetch_all(cursor: Cursor, sql: str, arguments: Mapping[str, str]) -> list[tuple[Any, ...]]:
    """The rows of a query, given a text for each of its named parameters.

    The cursor keeps the plan, which on a few rows takes longer to make than to run.
    """
    if not arguments:
        return cursor.execute(sql).fetchall()
    names = _prepared.setdefault(cursor, {})
    if sql not in names:
        cursor.execute(f"PREPARE fluid_{len(names)} AS {sql}")
        names[sql] = f"fluid_{len(names)}"
    values = ", ".join(f"{name} := {literal(text)}" for name, text in arguments.items())
    return cursor.execute(f"EXECUTE {names[sql]}({values})").fetchall()


def may_quote_cell(error: BaseException | None) -> bool:
    """Whether this is DuckDB's error over a row, whose message may hold a value of it."""
    return isinstance(error, _OF_VALUES)


def withheld(error: BaseException | None) -> str:
    """What to say in place of such a message, where the rows are sensitive."""
    return f"{type(error).__name__}, whose text is withheld since it may quote a sensitive value"


def _thread_settings(threads: int | None) -> dict[str, int]:
    if threads == 1:
        # DuckDB would still hand each read of a file to a pool of further threads.
        return {"threads": 1, "async_threads": 0}
    return {"threads": threads} if threads else {}


def _trusted_instance(limits: Limits) -> Cursor:
    if limits not in _trusted:
        _trusted[limits] = lasting_instance(limits)
    return _trusted[limits]


def _limit_memory(instance: Cursor, limit: str) -> None:
    try:
        instance.execute(f"SET memory_limit = {literal(limit)}")
    except duckdb.Error as error:
        message = f"FLUID_DUCKDB_MEMORY_LIMIT is {limit!r}, which is no size"
        raise FluidError("invalid_memory_limit", message, fix="Use one such as 2GB.") from error

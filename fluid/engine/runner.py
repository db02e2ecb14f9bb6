"""Run a resolved build: one at a time for each product, in a staging folder, within bounds."""

import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import duckdb
import filelock

from fluid.core.context import Bounds, Context
from fluid.core.errors import BuildError, FluidError, Location
from fluid.core.files import process_scratch
from fluid.engine.confinement import refuse_links_in
from fluid.engine.executors import executor_of
from fluid.engine.foreign_keys import reference_checks
from fluid.engine.memory import MemoryTables
from fluid.engine.quarantine import Quarantine, refuse_quarantined
from fluid.engine.records import StreamRecord, recording
from fluid.engine.resolved import Execution, Landed, ResolvedBuild
from fluid.engine.rules import CheckFilter, every_check
from fluid.engine.rules.verdicts import sensitive_columns
from fluid.sql.connection import interrupt_queries
from fluid.stores.base import Table

# Stopping SQL that runs too long or fills the disk, where the context sets bounds.


_POLL_SECONDS = 0.1


class RunawayError(BuildError):
    """A build took more time or disk than a test allows it."""


@contextmanager
def bounded(context: Context, subject: str, where: Location, folder: Path) -> Iterator[None]:
    """Raise `RunawayError` past a bound. The disk is `folder`, and what DuckDB spills."""
    if context.bounds is None:
        yield
        return
    budget = _Budget(context.bounds, folder)
    try:
        with _watchdog(os.getpid()).over(budget):
            yield
    except (FluidError, duckdb.Error):
        # Whatever the interrupted work made of its interruption is not the cause.
        if not budget.overrun():
            raise
    if budget.exceeded:
        limit, setting = budget.exceeded
        fix = f"Look for a recursion with no end or a join with no condition, or raise {setting}."
        raise RunawayError(
            f"{subject} was stopped at its bound of {limit}", location=where, fix=fix
        )


class _Watchdog:
    """One thread watches a whole series of builds, since a small one takes as long as its start."""

    def __init__(self) -> None:
        self._budgets: list[_Budget] = []
        self._lock = threading.Lock()
        self._is_awake = False

    @contextmanager
    def over(self, budget: "_Budget") -> Iterator[None]:
        with self._lock:
            self._budgets.append(budget)
            if not self._is_awake:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_awake = True
        try:
            yield
        finally:
            with self._lock:
                self._budgets.remove(budget)

    def _watch(self) -> None:
        is_needed = True
        while is_needed:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                is_needed = self._is_awake = bool(self._budgets)
                # Again and again, since an interrupt between two queries is lost.
                if any(budget.overrun() for budget in self._budgets):
                    interrupt_queries()


@cache
def _watchdog(process: int) -> _Watchdog:
    """One for each process, since a thread does not outlive a fork."""
    return _Watchdog()


class _Budget:
    def __init__(self, bounds: Bounds, folder: Path) -> None:
        self.exceeded: tuple[str, str] | None = None
        """The bound that was passed, and the setting that raises it."""
        self._bounds = bounds
        self._folder = folder
        self._deadline = time.monotonic() + bounds.seconds

    def overrun(self) -> bool:
        if self.exceeded:
            return True
        if time.monotonic() >= self._deadline:
            self.exceeded = f"{self._bounds.seconds:g} s", "fluid_build_seconds"
        elif self._disk_used() > self._bounds.megabytes * 10**6:
            self.exceeded = f"{self._bounds.megabytes:g} MB of disk", "fluid_build_megabytes"
        return self.exceeded is not None

    def _disk_used(self) -> int:
        used = 0
        # Files come and go meanwhile, and the next look will count what this one missed.
        with suppress(OSError):
            for file in (*self._folder.rglob("*"), *process_scratch().glob("spill-*/*")):
                used += file.stat().st_size
        return used


# Running a resolved build: one at a time for each product, in a staging folder of its own.


_LOCK_VARIABLE = "FLUID_LOCK_TIMEOUT_SECONDS"
_LOCK_SECONDS = 600


class ProductBusyError(BuildError):
    """Another process is building the same product, and did not finish in time."""


def provision(context: Context, tables: Iterable[Table], *, replace: bool = False) -> None:
    for table in tables:
        for action in table.provision(replace=replace):
            context.progress(f"   ✚ {action}")


def announce(context: Context, resolved: ResolvedBuild) -> None:
    context.progress(f"🔷 Build {resolved.build.id!r} ({resolved.kind})")
    for line in resolved.describe_inputs():
        context.progress(f"   {line}")


def run_build(
    context: Context, resolved: ResolvedBuild, judged: CheckFilter = every_check
) -> list[Landed]:
    announce(context, resolved)
    began = time.monotonic()
    subject = f"build {resolved.build.id!r} of {resolved.contract.id}"
    # In memory no code runs, so no table is in quarantine, and there is no run to look back on.
    is_lasting = not isinstance(context.tables, MemoryTables)
    with (
        _executing(context, resolved, judged) as execution,
        recording(context, resolved.contract, resolved.build, execution.run)
        if is_lasting
        else nullcontext(),
        bounded(context, subject, resolved.build.node.location, execution.staging),
    ):
        for upstream in resolved.upstreams if is_lasting else ():
            refuse_quarantined(context, upstream)
        sensitive = (name for each in resolved.exposes_read for name in sensitive_columns(each))
        keys = partial(reference_checks, context, resolved.references, execution.staging)
        results = executor_of(resolved.build).execute(
            resolved, replace(execution, sensitive_inputs=frozenset(sensitive), key_checks=keys)
        )
        for landed in results if is_lasting else ():
            Quarantine(resolved.contract, landed.landing.table).lift()
        execution.run.streams = execution.run.streams or [
            StreamRecord(each.landing.expose.id, "succeeded", each.rows) for each in results
        ]
    context.progress(f"   ✅ Completed in {time.monotonic() - began:.2f}s")
    for landed in results:
        context.progress(f"   📁 {landed.landing.table.address} ({landed.rows} rows)")
    return results


def _executing(
    context: Context, resolved: ResolvedBuild, judged: CheckFilter
) -> AbstractContextManager[Execution]:
    """A build that touches no file needs neither the lock nor a folder."""
    state, tables = resolved.contract.folder / ".fluid", context.tables
    if (
        isinstance(tables, MemoryTables)
        and tables.holds_all(resolved)
        and not os.path.lexists(state)
    ):
        return nullcontext(Execution(context, state / "staging", judged))
    return executing_in(context, resolved.contract.folder, judged)


@contextmanager
def executing_in(
    context: Context, folder: Path, judged: CheckFilter = every_check
) -> Iterator[Execution]:
    state = folder / ".fluid"
    staging = state / "staging"
    refuse_links_in(state)
    state.mkdir(exist_ok=True)
    with _locked(context, state / "build.lock"):
        # Under the lock, whatever lies here was left by a build that was killed.
        shutil.rmtree(staging, ignore_errors=True)
        # It holds upstreams' rows, which their own stores may keep from this machine's users.
        staging.mkdir(0o700)
        try:
            yield Execution(context, staging, judged)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _locked(context: Context, file: Path) -> Iterator[None]:
    setting = context.variables.get(_LOCK_VARIABLE, "")
    seconds = int(setting) if setting.isdecimal() else _LOCK_SECONDS
    try:
        held = filelock.FileLock(file).acquire(timeout=seconds)
    except filelock.Timeout as error:
        message = f"another build of this product has not ended after {seconds} s"
        fix = f"Let it finish, or raise {_LOCK_VARIABLE}."
        raise ProductBusyError(message, location=Location(file), fix=fix) from error
    with held:
        yield

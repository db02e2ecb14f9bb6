"""Run a resolved build: one at a time for each product, in a staging folder, within bounds."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import filelock

from fluid.core.context import Context
from fluid.core.errors import BuildError, Location
from fluid.engine.bounds import bounded
from fluid.engine.confinement import refuse_links_in
from fluid.engine.executors import executor_of
from fluid.engine.foreign_keys import reference_checks
from fluid.engine.memory import MemoryTables
from fluid.engine.quarantine import Quarantine, refuse_quarantined
from fluid.engine.records import StreamRecord, recording
from fluid.engine.resolved import Execution, Landed, ResolvedBuild
from fluid.engine.rules import CheckFilter, every_check
from fluid.engine.rules.verdicts import sensitive_columns
from fluid.stores.base import Table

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

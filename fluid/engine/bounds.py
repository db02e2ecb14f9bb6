"""Stop SQL that runs too long or fills the disk, where the context sets bounds."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from fluid.core.context import Bounds, Context
from fluid.core.errors import BuildError, FluidError, Location
from fluid.core.files import process_scratch
from fluid.sql.connection import interrupt_queries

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

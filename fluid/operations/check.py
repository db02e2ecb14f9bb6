"""Check a whole workspace, in every env, with no build and no service."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from fluid.analysis.binder import Binder
from fluid.analysis.dbt import DbtBinder
from fluid.analysis.declarations import repeated_keys
from fluid.analysis.impact import CHANGE_CODES, Remote, Verdicts
from fluid.analysis.lineage import ColumnLineage
from fluid.analysis.privacy import WEAKENED, weakened_since
from fluid.analysis.queries import Products
from fluid.analysis.workspace_checks import (
    JointChecks,
    Outline,
    joint_findings,
    outline_of,
    product_findings,
)
from fluid.artifacts.schedule import scheduled_builds
from fluid.artifacts.schedule.product import checked_zone
from fluid.contract.model import Contract
from fluid.contract.nodes import Node
from fluid.core.context import Context, discard, redact
from fluid.core.errors import Finding, FluidError, Location, errors_in
from fluid.operations.validate import validate_file
from fluid.operations.workers import Processes, WorkerDied
from fluid.scenarios.model import Case
from fluid.workspace.history import Revision, workspace_at_ref
from fluid.workspace.workspace import WORKSPACE_FILE, Waivers, Workspace

Findings = dict[Path, list[Finding]]
"""By contract file. What concerns no one product is under the workspace file."""

_OF_CHANGES = CHANGE_CODES | {WEAKENED}

_Labelled = Iterator[tuple[Path, str | None, Finding]]

# A worker costs about as much to start as this many products do to check.
_PRODUCTS_FOR_A_WORKER = 60
_MOST_WORKERS = 8
_LARGEST_BATCH = 25


class _Batch(NamedTuple):
    """A job: check each of these products in every env."""

    files: Sequence[Path]


class _Joint(NamedTuple):
    """A job: check one env's products together."""

    env: str | None
    checks: JointChecks


class _Found(NamedTuple):
    findings: list[tuple[Path, str | None, Finding]]
    outlines: list[tuple[str | None, Outline]]


_Job = _Batch | _Joint


class _NotForWorkers(Exception):
    """Only one process that takes the products in order can give the answer."""


def useful_jobs(workspace: Workspace) -> int:
    """How many processes check this workspace soonest."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cores or 1, _MOST_WORKERS, len(workspace.files) // _PRODUCTS_FOR_A_WORKER), 1)


def check_workspace(
    workspace: Workspace, base: str | None = None, *, jobs: int = 1, run_code: bool = False
) -> Findings:
    """All that is wrong with the workspace, less what it waives. A bad contract raises nothing.

    With `base`, a git ref, the verdicts on what changed since are among the findings.
    The findings and their order are the same for any number of `jobs`.
    With `run_code`, dbt projects are compiled, and their columns followed.
    """
    check = _Check(workspace, run_code)
    verdicts = check.collect(check.changes(base) if base is not None else ())
    # A verdict says all that the static error at its place does, and names the cause too.
    explained = {(file, f.location) for file, own in verdicts.items() for f in errors_in(own)}
    static = (each for each in check.static(jobs) if (each[0], each[2].location) not in explained)
    found = {file: verdicts[file] + own for file, own in check.collect(static).items()}
    return check.with_workspace_findings(found, _OF_CHANGES if base is None else frozenset())


def check_against(workspace: Workspace, ref: str, *, run_code: bool = False) -> Findings:
    """Only the verdicts on what changed since a git ref: an error for each broken consumer."""
    check = _Check(workspace, run_code)
    return check.collect(check.changes(ref))


def check_drift(workspace: Workspace, env: str | None, remote: Remote) -> list[Finding]:
    """The same verdicts for federated upstreams that have moved on from their pins."""
    check = _Check(workspace)
    verdicts = Verdicts(check.binder, check.binder, env, remote).findings()
    found = check.collect((file, env, finding) for file, finding in verdicts)
    return [finding for own in found.values() for finding in own]


def changed_files(context: Context, folder: Path, ref: str) -> set[Path]:
    """What differs from `ref` in the repository around `folder`, new and deleted files included."""
    return Revision(context, folder, ref).changed_files()


class _Check:
    def __init__(self, workspace: Workspace, run_code: bool = False) -> None:
        # The copy shares what is already parsed. A build's notices are not this check's output.
        self.workspace = copy.copy(workspace)
        # On empty tables, DuckDB spends more on handing work to its threads than on the work.
        variables = {"FLUID_DUCKDB_THREADS": "1", **workspace.context.variables}
        # Resolving a Python or dbt build runs none of it.
        self.workspace.context = replace(
            workspace.context, variables=variables, sink=discard, may_run_code=True
        )
        self.products = Products(self.workspace)
        self.binder = DbtBinder(self.products, run_code=run_code)
        self._run_code = run_code
        self._file = workspace.root / WORKSPACE_FILE
        self._unreadable: list[Finding] = []
        try:
            self._waivers = Waivers(workspace.settings)
        except FluidError as error:
            self._waivers, self._unreadable = Waivers(Node({}, self._file, 1)), error.as_findings()

    def static(self, jobs: int) -> list[tuple[Path, str | None, Finding]]:
        # Each worker would compile the same dbt projects again.
        if jobs > 1 and not self._run_code:
            task = partial(_checker, self.products.envs)
            with (
                closing(Processes(self.workspace, task, jobs)) as workers,
                suppress(_NotForWorkers),
            ):
                return self._static(partial(_in_workers, workers), jobs)
        return self._static(lambda todo: [self.do(self.products.envs, job) for job in todo], 1)

    def _static(
        self, do_all: Callable[[Sequence[_Job]], list[_Found]], jobs: int
    ) -> list[tuple[Path, str | None, Finding]]:
        envs, files = self.products.envs, self.workspace.known_files
        size = min(len(files) // jobs, _LARGEST_BATCH) or 1
        results = do_all([_Batch(files[at : at + size]) for at in range(0, len(files), size)])
        outlines = [pair for result in results for pair in result.outlines]
        joint = (
            _Joint(env, JointChecks.needed_for([each for its, each in outlines if its == env]))
            for env in envs
        )
        results += do_all([job for job in joint if any(job.checks)])
        found = (each for result in results for each in result.findings)
        return sorted(found, key=lambda each: envs.index(each[1]))

    def do(self, envs: Sequence[str | None], job: _Job) -> _Found:
        if isinstance(job, _Joint):
            joint = joint_findings(self.binder, job.env, job.checks)
            return _Found([(file, job.env, finding) for file, finding in joint], [])
        # A contract of another repository is not checked, but its columns may be sensitive.
        ours = [file for file in job.files if file.is_relative_to(self.workspace.root)]
        findings = list(self._of_products(ours, envs))
        loaded = self._loaded(job.files, envs)
        return _Found(findings, [(env, outline_of(self.binder, each)) for _, env, each in loaded])

    def _of_products(self, files: Sequence[Path], envs: Sequence[str | None]) -> _Labelled:
        """Each step takes every file before the next begins, which keeps the CPU's caches warm."""
        for file, env in product(files, envs):
            yield from ((file, env, finding) for finding in self._validated(file, env))
        loaded = self._loaded(files, envs)
        for query, env in [(q, env) for _, env, each in loaded for q in self.binder.queries(each)]:
            self.binder.check(query, env)
        for file, env, contract in loaded:
            own = *product_findings(self.binder, contract, env), *self.binder.unseen(contract)
            yield from ((file, env, finding) for finding in own)

    def _loaded(
        self, files: Sequence[Path], envs: Sequence[str | None]
    ) -> list[tuple[Path, str | None, Contract]]:
        found = ((f, env, self.products.contract(f, env)) for f, env in product(files, envs))
        return [(file, env, contract) for file, env, contract in found if contract]

    def changes(self, ref: str) -> _Labelled:
        with workspace_at_ref(self.workspace, ref) as earlier:
            old = Binder(Products(earlier))
            cases = cache(partial(self._cases, ref))
            for env in self.products.envs:
                given = partial(self._tables_given, cases, env)
                weakened = weakened_since(ColumnLineage(old, env), ColumnLineage(self.binder, env))
                yield from ((f, env, each) for f, each in weakened if f in self.workspace.files)
                if env and old.products.only_moves(env) and self.products.only_moves(env):
                    continue
                verdicts = Verdicts(old, self.binder, env, None, given).findings()
                yield from ((file, env, finding) for file, finding in verdicts)

    def _cases(self, ref: str) -> list[Case]:
        from fluid.scenarios.replay import cases_of

        root = self.workspace.root
        return cases_of(root, Revision(self.workspace.context, root, ref).scenario_files())

    def _tables_given(
        self, cases: Callable[[], list[Case]], env: str | None, table: str, reader: str
    ) -> list[list[dict[str, Any]]]:
        from fluid.scenarios.replay import tables_given
        from fluid.search.pipelines import Pipeline

        with TemporaryDirectory(prefix="fluid-") as scratch:
            pipeline = Pipeline(self.workspace, env, Path(scratch))
            return list(tables_given(cases(), pipeline, table, reader))

    def collect(self, labelled: Iterable[tuple[Path, str | None, Finding]]) -> Findings:
        """What several envs repeat is kept once, under the first."""
        found: dict[Path, dict[object, Finding]] = {file: {} for file in self.workspace.files}
        for file, env, finding in labelled:
            key = finding.code, finding.location, finding.message
            if key not in found[file]:
                found[file][key] = self._completed(finding, file, env)
        return {file: self._waivers.remaining(list(own.values())) for file, own in found.items()}

    def with_workspace_findings(self, found: Findings, unsought: frozenset[str]) -> Findings:
        unused = self._waivers.unused(self.workspace.index.files_of, except_codes=unsought)
        own = [*self._unreadable, *self._waivers.problems, *unused]
        return found | {self._file: own} if own else found

    def _validated(self, file: Path, env: str | None) -> Iterator[Finding]:
        if (
            env
            and env not in self.products.overlays_of(file)
            and not self.products.expects(file, env)
        ):
            return
        validation = validate_file(self.workspace, file, env)
        yield from validation.findings
        if validation.document:
            yield from repeated_keys(validation.document)
        if contract := self.products.contract(file, env):
            yield from _time_zones(contract)

    def _completed(self, finding: Finding, file: Path, env: str | None) -> Finding:
        variables, where = self.workspace.context.variables, finding.location or Location(file)
        message = redact(finding.message, variables).replace(f"{self.workspace.root}/", "")
        return replace(
            finding,
            # It may quote another team's contract, which must not start a line of our log.
            message=re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", message),
            location=Location(where.file, where.line or 1),
            product=finding.product or self.workspace.index.id_of(file),
            env=env,
        )


def _checker(envs: Sequence[str | None], workspace: Workspace) -> Callable[[_Job], _Found | None]:
    """In a worker. None hands the work back, so that the command meets any error itself."""
    check = _Check(workspace)

    def do(job: _Job) -> _Found | None:
        with suppress(FluidError, OSError):
            found = check.do(envs, job)
            return None if check.binder.was_cut_short else found
        return None

    return do


def _in_workers(workers: Processes[_Job, _Found | None], jobs: Sequence[_Job]) -> list[_Found]:
    """The results, in the order of the jobs."""
    waiting, results = list(reversed(jobs)), dict[int, _Found]()
    while len(results) < len(jobs):
        while waiting and workers.has_room:
            workers.start(waiting.pop())
        job, result = workers.next_result()
        if isinstance(result, WorkerDied):
            fix = "If it ran out of memory, lower -j."
            raise FluidError("check_worker_died", f"the check is not whole: {result}", fix=fix)
        if result is None:
            raise _NotForWorkers
        results[id(job)] = result
    return [results[id(job)] for job in jobs]


def _time_zones(contract: Contract) -> Iterator[Finding]:
    for build in scheduled_builds(contract):
        if zone := build.node.find("execution", "trigger", "timezone"):
            try:
                checked_zone(str(zone.value), f"build {build.id!r}: trigger", zone.location)
            except FluidError as error:
                yield Finding("invalid_schedule", "error", error.message, error.location, error.fix)

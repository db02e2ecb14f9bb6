"""`fluid run`: bring each product up to date, in dependency order."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Literal

from fluid.contract.loader import Document
from fluid.contract.model import Build, Contract
from fluid.contract.nodes import Node
from fluid.core.context import Context, redact
from fluid.core.errors import Finding, FluidError, Location, short_path
from fluid.engine.errors import BuildSkipped, CodeFailedError
from fluid.engine.records import recording_refusal
from fluid.engine.resolved import Landed, ResolvedBuild
from fluid.engine.session import Session
from fluid.engine.state import Marks, input_marks, reason_to_build, remember
from fluid.operations.apply import check_federation
from fluid.operations.inputs import Source, refuse_cloud_base, require_env
from fluid.operations.notices import warn_of_unapplied_settings
from fluid.operations.workers import InProcess, Processes, WorkerDied
from fluid.workspace.graph import Graph, select
from fluid.workspace.workspace import CONTRACT_FILES, Workspace, find_contracts

Status = Literal["built", "would_build", "unchanged", "skipped", "failed", "blocked"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    env: str | None = None
    jobs: int = 1
    dry_run: bool = False
    force: bool = False
    fail_fast: bool = False
    verify_federation: bool = True
    fail_on_drift: bool = False
    asks_meshes: bool = True
    """Off for `fluid status`, which neither checks the pins nor warns of that."""


@dataclass(frozen=True, slots=True)
class Job:
    product: str
    file: Path
    options: RunOptions
    outdated: frozenset[str]
    """In a dry run, the upstreams that a real one would have built by now."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """Plain data with no secret in it, since it crosses between processes and is printed."""

    product: str
    status: Status
    reason: str | None = None
    """Why it was built or not. For a failure, the error's name."""
    rows: dict[str, int] = field(default_factory=dict)
    """How many rows landed at each address."""
    findings: tuple[Finding, ...] = ()
    explanation: str | None = None
    seconds: float = 0


def run_product(workspace: Workspace, job: Job) -> Outcome:
    began = time.monotonic()
    try:
        outcome = _bring_up_to_date(workspace, job)
    except FluidError as error:
        outcome = failure(workspace.context, job.product, error)
    except OSError as error:
        fault = FluidError("file_system_error", str(error))
        outcome = failure(workspace.context, job.product, fault)
    return replace(outcome, seconds=round(time.monotonic() - began, 3))


def failure(context: Context, product: str, error: FluidError) -> Outcome:
    findings = tuple(
        replace(finding, message=redact(finding.message, context.variables), product=product)
        for finding in error.as_findings()
    )
    explanation = redact(error.as_text(context.directory), context.variables)
    return Outcome(product, "failed", error.event, findings=findings, explanation=explanation)


def _bring_up_to_date(workspace: Workspace, job: Job) -> Outcome:
    options = job.options
    contract = Source(workspace, workspace.document(job.file, options.env)).valid_contract()
    require_env(contract)
    session = Session(workspace)
    with _recorded(session, job, contract, *contract.builds):
        builds = _resolve(session, contract)
    if not builds:
        return Outcome(job.product, "skipped", "it has no builds")
    if options.asks_meshes:
        check_federation(workspace, contract, options.verify_federation, options.fail_on_drift)
    landed: list[Landed] = []
    # A later build may read what an earlier one lands, so each is judged in its turn.
    reasons: list[str] = []
    for resolved in builds:
        with _recorded(session, job, contract, resolved.build):
            reasons += filter(None, [_refresh(session, job, resolved, landed)])
    if not reasons:
        return Outcome(job.product, "unchanged")
    warn_of_unapplied_settings(workspace.context, contract)
    rows = {each.landing.table.address: each.rows for each in landed}
    return Outcome(job.product, "would_build" if options.dry_run else "built", reasons[0], rows)


def _recorded(
    session: Session, job: Job, contract: Contract, *builds: Build
) -> AbstractContextManager[None]:
    return recording_refusal(session.context, contract, *(() if job.options.dry_run else builds))


def _resolve(session: Session, contract: Contract) -> list[ResolvedBuild]:
    try:
        builds = [session.resolve(contract, build) for build in contract.builds]
    except BuildSkipped as lack:
        raise CodeFailedError(lack.message, location=lack.location, fix=lack.fix) from None
    for upstream in (upstream for resolved in builds for upstream in resolved.upstreams):
        require_env(upstream.contract)
    tables = [landing.table for resolved in builds for landing in resolved.landings]
    refuse_cloud_base(session.context, contract, tables, builds)
    return builds


def _refresh(
    session: Session, job: Job, resolved: ResolvedBuild, landed: list[Landed]
) -> str | None:
    """Run the build if there is a reason to, add its results to `landed`, and give the reason."""
    context = session.context
    marks = {} if resolved.volatility else input_marks(context, resolved)

    def staleness(build: ResolvedBuild) -> str | None:
        return "--full-refresh" if context.full_refresh else _reason(job, build, marks)

    if job.options.dry_run:
        return staleness(resolved)
    refresh = session.refresh(resolved, staleness)
    landed += refresh.landed
    if refresh.reason and marks:
        remember(resolved, marks)
    return refresh.reason


def _reason(job: Job, resolved: ResolvedBuild, marks: Marks) -> str | None:
    if job.options.force:
        return "--force"
    for upstream in resolved.upstreams:
        if upstream.contract.id in job.outdated:
            return f"upstream {upstream.entry} would change"
    return resolved.volatility or reason_to_build(resolved, marks)


# Build a workspace in dependency order. A failure stops only what is downstream of it.


@dataclass(frozen=True, slots=True)
class Started:
    product: str


def chosen_products(workspace: Workspace, selectors: Sequence[str], env: str | None) -> Graph:
    contracts, unloaded = _load(workspace, env)
    whole = Graph([*contracts, *unloaded])
    ids = select(whole, selectors)
    for contract in unloaded:
        if contract.id not in ids:
            message = (
                f"{contract.id} does not load, so a selector's + cannot reach it as a consumer"
            )
            workspace.context.warn("contract_not_loaded", message)
    chosen = Graph(contract for id, contract in whole.contracts.items() if id in ids)
    chosen.in_order()
    return chosen


def run_graph(
    workspace: Workspace, graph: Graph, options: RunOptions
) -> Generator[Started | Outcome, None, None]:
    """Each product's start, if it starts, and its outcome. Closing this stops the workers."""
    order, done = TopologicalSorter(graph.waits_for), dict[str, Outcome]()
    order.prepare()
    ready: list[str] = []
    with closing(_workers(workspace, min(options.jobs, len(graph.contracts)))) as workers:
        while order.is_active():
            ready += sorted(order.get_ready())
            if ready and workers.has_room:
                product = ready.pop(0)
                outcome = _blocked(product, graph, done, options)
                if outcome is None:
                    yield Started(product)
                    workers.start(_job(product, graph, done, options))
                    continue
            else:
                outcome = _outcome(workspace, *workers.next_result())
            done[outcome.product] = outcome
            order.done(outcome.product)
            yield outcome


def _workers(workspace: Workspace, count: int) -> InProcess[Job, Outcome] | Processes[Job, Outcome]:
    return Processes(workspace, _builder, count) if count > 1 else InProcess(workspace, _builder)


def _builder(workspace: Workspace) -> Callable[[Job], Outcome]:
    return partial(run_product, workspace)


def _outcome(workspace: Workspace, job: Job, result: Outcome | WorkerDied) -> Outcome:
    if isinstance(result, Outcome):
        return result
    fix = "If it ran out of memory, lower -j or set FLUID_DUCKDB_MEMORY_LIMIT."
    error = FluidError("run_worker_died", str(result), fix=fix)
    return failure(workspace.context, job.product, error)


def _job(product: str, graph: Graph, done: dict[str, Outcome], options: RunOptions) -> Job:
    outdated = frozenset(id for id in graph.upstreams[product] if done[id].status == "would_build")
    return Job(product, graph.contracts[product].file, options, outdated)


def _blocked(
    product: str, graph: Graph, done: dict[str, Outcome], options: RunOptions
) -> Outcome | None:
    for upstream in (done[id] for id in graph.upstreams[product]):
        if upstream.status == "failed":
            return Outcome(product, "blocked", f"{upstream.product} failed")
        if upstream.status == "blocked":
            return Outcome(product, "blocked", upstream.reason)
    if options.fail_fast and any(outcome.status == "failed" for outcome in done.values()):
        return Outcome(product, "blocked", "--fail-fast")
    return None


def _load(workspace: Workspace, env: str | None) -> tuple[list[Contract], list[Contract]]:
    """The contracts that load, and a stand-in for each other one, which fails in its turn."""
    _warn_of_unseen(workspace)
    _check_files(workspace)
    contracts, unloaded = [], []
    for file in workspace.files:
        try:
            contracts.append(workspace.contract(file, env))
        except FluidError:
            unloaded.append(_stand_in(workspace, file))
    return contracts, unloaded


def _stand_in(workspace: Workspace, file: Path) -> Contract:
    id, empty = workspace.index.id_of(file) or short_path(file, workspace.root), Node({}, file, 1)
    return Contract(id, id, (), (), (), Document(file, empty, empty))


def _warn_of_unseen(workspace: Workspace) -> None:
    context = workspace.context
    for finding in workspace.passed_over().values():
        context.warn(finding.code, finding.as_text(context.directory))
    for file in find_contracts(workspace.root, any_name=True):
        if file.name not in CONTRACT_FILES:
            message = (
                f"{short_path(file, context.directory)} is not run: name it {CONTRACT_FILES[0]}"
            )
            context.warn("contract_passed_over", message)


def _check_files(workspace: Workspace) -> None:
    if not workspace.files:
        fix = "Run this in a workspace, or start one with `fluid init NAME`."
        raise FluidError("no_contracts_found", f"no contract is under {workspace.root}", fix=fix)
    first: dict[str, Path] = {}
    for file in workspace.files:
        id = workspace.index.id_of(file)
        if id and first.setdefault(id, file) != file:
            message = f"the id {id!r} is also declared by {short_path(first[id], workspace.root)}"
            fix = "Give each product an id of its own."
            raise FluidError("duplicate_product_id", message, location=Location(file), fix=fix)

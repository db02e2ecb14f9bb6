"""What happened: how each product stands, and the runs that its builds have recorded."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Literal

from fluid.contract.model import Contract
from fluid.core.errors import FluidError, suggestion
from fluid.engine.records import RunRecord, env_of, records_of, unreadable_records
from fluid.operations.project import landed_exposes
from fluid.operations.run import Outcome, RunOptions, chosen_products, run_graph
from fluid.stores.bindings import open_table
from fluid.workspace.workspace import Workspace

Standing = Literal["current", "stale", "failed", "never_built", "blocked", "skipped"]

_UNFINISHED = "its last run has not finished: it is still running, or was killed"


@dataclass(frozen=True, slots=True)
class PastRun:
    product: str
    build: str
    record: RunRecord


@dataclass(frozen=True, slots=True)
class ProductStatus:
    standing: Standing
    reason: str | None
    plan: Outcome
    """What `fluid run` would do."""
    last_run: PastRun | None


def statuses(
    workspace: Workspace, selectors: Sequence[str], env: str | None
) -> list[ProductStatus]:
    """Each product after its upstreams. The verdicts are those of a dry run."""
    graph = chosen_products(workspace, selectors, env)
    options = RunOptions(env=env, dry_run=True, asks_meshes=False)
    with closing(run_graph(workspace, graph, options)) as run:
        plans = [news for news in run if isinstance(news, Outcome)]
    return [_status(workspace, graph.contracts[plan.product], plan) for plan in plans]


def past_runs(workspace: Workspace, product: str | None, env: str | None) -> list[PastRun]:
    """Newest first. With no `env`, those of every env."""
    if product and product not in workspace.index.ids:
        message = f"the workspace has no product {product!r}"
        raise FluidError("product_not_found", message, fix=suggestion(product, workspace.index.ids))
    runs: list[PastRun] = []
    for file in workspace.index.files_of(product) if product else workspace.files:
        try:
            contract = workspace.contract(file, env)
        except FluidError as error:
            if product:
                raise
            _warn(workspace, error)
            continue
        for build in contract.builds:
            for damaged in unreadable_records(contract, build):
                _warn(workspace, damaged)
        if contract.document.has_env:
            runs += _runs_of(contract, in_any_env=not env)
    return _newest_first(runs)


def _warn(workspace: Workspace, error: FluidError) -> None:
    finding = error.as_findings()[0]
    workspace.context.warn(error.event, finding.as_text(workspace.context.directory))


def _runs_of(contract: Contract, *, in_any_env: bool) -> Iterator[PastRun]:
    for build in contract.builds:
        for record in records_of(contract, build):
            # A record of 0.1.0 names no env, and counts for the base.
            if in_any_env or (record.env or "") == env_of(contract):
                yield PastRun(contract.id, build.id, record)


def _newest_first(runs: list[PastRun]) -> list[PastRun]:
    return sorted(runs, key=lambda run: (run.record.started_at, run.record.run_id), reverse=True)


def _status(workspace: Workspace, contract: Contract, plan: Outcome) -> ProductStatus:
    runs = list(_runs_of(contract, in_any_env=False)) if contract.document.has_env else []
    last = next(iter(_newest_first(runs)), None)
    return ProductStatus(*_standing(workspace, contract, plan, runs), plan, last)


def _standing(
    workspace: Workspace, contract: Contract, plan: Outcome, runs: list[PastRun]
) -> tuple[Standing, str | None]:
    match plan.status:
        case "unchanged":
            return "current", None
        case "failed":
            return "failed", f"{plan.reason}: {plan.explanation}"
        case "blocked" | "skipped":
            return plan.status, plan.reason
    last_of_each_build = {run.build: run.record for run in reversed(runs)}
    for record in last_of_each_build.values():
        if record.state != "succeeded":
            return "failed", record.cause if record.finished_at else _UNFINISHED
    if runs or _has_landed(workspace, contract):
        return "stale", plan.reason
    return "never_built", None


def _has_landed(workspace: Workspace, contract: Contract) -> bool:
    """Another machine may have built it, and then no record is here."""
    for expose in landed_exposes(workspace, contract):
        with suppress(FluidError):
            if open_table(workspace.context, contract, expose).describe():
                return True
    return False

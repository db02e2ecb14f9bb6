"""`fluid run` and its progress, and `fluid status` and `fluid runs`, which look back on it."""

import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, get_args

import click

from fluid.cli import options
from fluid.cli.options import (
    check_federation_options,
    data_loss_option,
    env_option,
    federation_options,
    format_option,
    full_refresh_option,
    product_ids,
)
from fluid.cli.output import keeping_stdout_clean, print_json, print_table
from fluid.core.context import Context, Event
from fluid.operations.history import PastRun, ProductStatus, Standing, past_runs, statuses
from fluid.operations.run import Outcome, RunOptions, Started, Status, chosen_products, run_graph
from fluid.workspace.workspace import Workspace

# How a run shows its progress: a line for each product, and on a terminal a live bar too.


_COLOURS = {"built": "green", "would_build": "cyan", "failed": "red", "blocked": "yellow"}


class Display:
    def __init__(self, *, to_stderr: bool, verbose: bool) -> None:
        self._to_stderr, self._verbose = to_stderr, verbose
        self._total = self._done = self._width = 0

    @contextmanager
    def showing(self, products: list[str]) -> Iterator[None]:
        self._total, self._width = len(products), max(map(len, products))
        yield

    def event(self, event: Event) -> None:
        if event.level != "progress":
            self._print(str(event), err=True)
        elif self._verbose:
            self._print(str(event), err=self._to_stderr)

    def started(self, product: str) -> None:
        """A log gets one line for each product, when it ends."""

    def finished(self, outcome: Outcome) -> None:
        self._done += 1
        count = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
        status = click.style(f"{_words(outcome.status):<11}", fg=_COLOURS.get(outcome.status))
        line = f"{count} {status} {outcome.product:<{self._width}}  {_detail(outcome)}"
        self._print(line.rstrip(), err=self._to_stderr)

    def conclude(self, outcomes: list[Outcome], summary: dict[str, int], seconds: float) -> None:
        for outcome in outcomes:
            if outcome.explanation:
                click.echo(f"\n❌ {outcome.product}: {outcome.reason}", err=True)
                click.echo(textwrap.indent(outcome.explanation, "   "), err=True)
        counts = ", ".join(f"{n} {_words(status)}" for status, n in summary.items() if n)
        click.echo(f"\nSummary: {counts} in {seconds:.2f}s")

    def _print(self, line: str, *, err: bool) -> None:
        click.echo(line, err=err)


class LiveDisplay(Display):
    def __init__(self, *, verbose: bool) -> None:
        from rich import progress

        super().__init__(to_stderr=False, verbose=verbose)
        self._running: list[str] = []
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            transient=True,
        )
        self._task = self._bar.add_task("")

    @contextmanager
    def showing(self, products: list[str]) -> Iterator[None]:
        self._bar.update(self._task, total=len(products))
        with super().showing(products), self._bar:
            yield

    def started(self, product: str) -> None:
        self._running.append(product)
        self._update()

    def finished(self, outcome: Outcome) -> None:
        super().finished(outcome)
        self._running = [product for product in self._running if product != outcome.product]
        self._update()

    def _update(self) -> None:
        self._bar.update(self._task, completed=self._done, description=", ".join(self._running))

    def _print(self, line: str, *, err: bool) -> None:
        from rich.text import Text

        self._bar.console.print(Text.from_ansi(line), soft_wrap=True)


def display_for(*, to_stderr: bool, verbose: bool) -> Display:
    if not to_stderr and sys.stdout.isatty() and sys.stderr.isatty():
        return LiveDisplay(verbose=verbose)
    return Display(to_stderr=to_stderr, verbose=verbose)


def _words(status: str) -> str:
    return status.replace("_", " ")


def _detail(outcome: Outcome) -> str:
    if outcome.status == "built":
        return f"{sum(outcome.rows.values()):,} rows in {outcome.seconds:.2f}s ({outcome.reason})"
    return outcome.reason or ""


@click.command("run")
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]...", shell_complete=options.product_ids)
@env_option
@click.option(
    "-j", "--jobs", type=click.IntRange(min=1), default=1, help="Build this many products at once."
)
@click.option(
    "--dry-run", is_flag=True, help="Say what would be built and why, and change nothing."
)
@click.option("--force", is_flag=True, help="Build the selected products even if unchanged.")
@full_refresh_option
@data_loss_option
@click.option("--fail-fast", is_flag=True, help="Start nothing more after a failure.")
@federation_options
@format_option()
@click.option("-v", "--verbose", is_flag=True, help="Show what each build reads and writes.")
@click.pass_obj
def run_command(
    context: Context,
    /,
    selectors: tuple[str, ...],
    form: str,
    verbose: bool,
    full_refresh: bool,
    allow_data_loss: bool,
    **settings: Any,
) -> int:
    """Build the workspace in dependency order, leaving out what is unchanged.

    A SELECTOR is a product's id or a glob of ids. +ID adds its upstreams, and ID+ its consumers.
    """
    options, began = RunOptions(**settings), time.monotonic()
    check_federation_options(options.verify_federation, options.fail_on_drift)
    context = replace(context, full_refresh=full_refresh, allow_data_loss=allow_data_loss)
    display = display_for(to_stderr=form == "json", verbose=verbose)
    workspace = Workspace.around(replace(context, sink=display.event), context.directory)
    outcomes = _run(workspace, selectors, options, display)
    counts = Counter(outcome.status for outcome in outcomes)
    summary = {status: counts[status] for status in get_args(Status)}
    if form == "json":
        products = [_as_json(context, outcome) for outcome in outcomes]
        print_json(
            {"format_version": 1, "env": options.env, "summary": summary, "products": products}
        )
    else:
        display.conclude(outcomes, summary, time.monotonic() - began)
    return 1 if counts["failed"] else 0


def _run(
    workspace: Workspace, selectors: tuple[str, ...], options: RunOptions, display: Display
) -> list[Outcome]:
    graph, outcomes = chosen_products(workspace, selectors, options.env), []
    with (
        display.showing(list(graph.contracts)),
        closing(run_graph(workspace, graph, options)) as run,
    ):
        for news in run:
            if isinstance(news, Started):
                display.started(news.product)
            else:
                display.finished(news)
                outcomes.append(news)
    return outcomes


def _as_json(context: Context, outcome: Outcome) -> dict[str, Any]:
    return {
        "id": outcome.product,
        "status": outcome.status,
        "reason": outcome.reason,
        "seconds": outcome.seconds,
        "rows": outcome.rows,
        "findings": [finding.as_json(context.directory) for finding in outcome.findings],
    }


# `fluid status` and `fluid runs`.


@click.command("status")
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]...", shell_complete=product_ids)
@env_option
@format_option()
@click.pass_obj
def status_command(context: Context, selectors: tuple[str, ...], env: str | None, form: str) -> int:
    """Show each product as current, stale, failed or never built, and why.

    A SELECTOR is as for `fluid run`. The exit code is 1 if a product has failed.
    """
    workspace = Workspace.around(keeping_stdout_clean(context), context.directory)
    found = statuses(workspace, selectors, env)
    counts = Counter(each.standing for each in found)
    if form == "json":
        summary = {standing: counts[standing] for standing in get_args(Standing)}
        products = list(map(_status_as_json, found))
        print_json({"format_version": 1, "env": env, "summary": summary, "products": products})
    else:
        print_table(["PRODUCT", "STATUS", "LAST RUN", "REASON"], map(_status_as_row, found))
    return 1 if counts["failed"] else 0


@click.command("runs")
@click.argument("product", required=False, shell_complete=product_ids)
@env_option
@click.option("--limit", type=click.IntRange(min=1), default=20, help="List this many runs.")
@format_option()
@click.pass_obj
def runs_command(
    context: Context, product: str | None, env: str | None, limit: int, form: str
) -> None:
    """List the recorded runs of a product or of the workspace, newest first."""
    workspace = Workspace.around(keeping_stdout_clean(context), context.directory)
    runs = past_runs(workspace, product, env)
    if form == "json":
        print_json({"format_version": 1, "runs": list(map(_run_as_json, runs[:limit]))})
    elif runs:
        headings = ["STARTED", "PRODUCT", "BUILD", "ENV", "STATE", "ROWS", "SECONDS", "ERROR"]
        print_table(headings, map(_run_as_row, runs[:limit]))
    else:
        click.echo("No run is recorded.")
    if len(runs) > limit:
        click.echo(f"{len(runs) - limit} older run(s) are left out: raise --limit.", err=True)


def _status_as_row(status: ProductStatus) -> list[str]:
    when = status.last_run.record.started_at if status.last_run else ""
    return [status.plan.product, status.standing.replace("_", " "), when, _brief(status.reason)]


def _status_as_json(status: ProductStatus) -> dict[str, Any]:
    return {
        "id": status.plan.product,
        "status": status.standing,
        "reason": status.reason,
        "plan": {"status": status.plan.status, "reason": status.plan.reason},
        "last_run": status.last_run and _run_as_json(status.last_run),
    }


def _run_as_row(run: PastRun) -> list[str]:
    record = run.record
    figures = [f"{record.records_total:,}", f"{record.duration_seconds:.2f}"]
    names = [run.product, run.build, record.env or "", record.state]
    return [record.started_at, *names, *figures, _brief(record.cause)]


def _run_as_json(run: PastRun) -> dict[str, Any]:
    record = run.record
    return {
        "product": run.product,
        "build": run.build,
        "run_id": record.run_id,
        "env": record.env or None,
        "state": record.state,
        "started_at": record.started_at,
        "finished_at": record.finished_at or None,
        "seconds": record.duration_seconds,
        "rows": record.records_total,
        "error": record.cause,
    }


def _brief(reason: str | None) -> str:
    """The error, and the first thing that it found."""
    return ": ".join((reason or "").splitlines()[:2])

"""`fluid plan` and `fluid apply`."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fluid.cli.options import (
    MODES,
    check_federation_options,
    check_provider,
    contract_argument,
    data_loss_option,
    env_option,
    federation_options,
    full_refresh_option,
    path_option,
    provider_option,
)
from fluid.cli.output import print_error
from fluid.core.context import Context
from fluid.operations.inputs import Source, read_input, refuse_overwriting
from fluid.operations.plan import PlanRequest, make_plan, plan_at, source_of_plan, write_plan
from fluid.workspace.workspace import contract_path

if TYPE_CHECKING:
    from fluid.operations.apply import Applied


@click.command("plan")
@contract_argument
@env_option
@click.option("--mode", type=click.Choice(MODES), help="The mode that apply must then be given.")
@path_option("--out", "--output", default="plan.json", help="The file to write.")
@provider_option
@click.option("-v", "--verbose", is_flag=True, help="Show the parameters of each action.")
@click.option("--check-sovereignty", is_flag=True, help="Fail if the bindings break it.")
@click.pass_obj
def plan_command(
    context: Context,
    contract: str | None,
    env: str | None,
    mode: str | None,
    out: str,
    provider: str | None,
    verbose: bool,
    check_sovereignty: bool,
) -> None:
    """Write what applying a contract or a bundle would do, for `fluid apply PLAN`."""
    source = read_input(context, contract_path(context, contract), env)
    check_provider(source, provider)
    plan = make_plan(source, mode, check_sovereignty=check_sovereignty)
    write_plan(source, plan, context.path(out))
    for action in plan["actions"]:
        click.echo(f"{action['step']}. {action['action_id']} ({action['op']})")
        if verbose:
            click.echo(f"   {json.dumps(action['params'], ensure_ascii=False, default=str)}")
    click.echo(f"✅ Plan of {plan['total_actions']} action(s) saved to {out}")
    click.echo(f"   {plan['planDigest']}")


@click.command("apply")
@contract_argument
@click.option(
    "--mode",
    type=click.Choice(MODES),
    default="amend",
    show_default=True,
    help="The -and-build modes run every build. The others provision, and run only local SQL.",
)
@env_option
@click.option("--build-id", metavar="ID", help="Run only this build.")
@click.option("--dry-run", is_flag=True, help="Resolve and check everything, and change nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before applying.")
@full_refresh_option
@data_loss_option
@click.option(
    "--state-backend",
    metavar="URL",
    help="Provision through OpenTofu, with its state in s3://BUCKET or gcs://BUCKET. "
    'The default is FLUID_STATE_BACKEND, which "" turns off.',
)
@click.option(
    "--adopt-shared-container",
    is_flag=True,
    help="Take into the state each bucket, database or dataset that exists outside it.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first build that fails.")
@click.option(
    "--allow-skipped-builds", is_flag=True, help="Pass over builds whose code is missing."
)
@federation_options
@path_option("--bundle", help="The bundle that a plan was made from.")
@click.option("--no-verify-plan-binding", is_flag=True, help="Do not check a plan's digests.")
@provider_option
@click.option("--project", metavar="ID", help="The project of BigQuery bindings that name none.")
@path_option("--report", help="Write the result as an HTML table.")
@click.pass_obj
def apply_command(
    context: Context,
    /,
    contract: str | None,
    env: str | None,
    yes: bool,
    full_refresh: bool,
    bundle: str | None,
    no_verify_plan_binding: bool,
    provider: str | None,
    project: str | None,
    report: str | None,
    **settings: Any,
) -> int:
    """Provision a contract's exposes and, with --mode amend-and-build, run its builds.

    CONTRACT may also be a bundle, or a plan from `fluid plan`.
    """
    from fluid.sql.connection import start_early

    start_early(context)
    from fluid.operations.apply import ApplyOptions, apply, write_log, write_report

    options = ApplyOptions(**settings)
    check_federation_options(options.verify_federation, options.fail_on_drift)
    context = replace(
        context,
        full_refresh=full_refresh,
        allow_data_loss=options.allow_data_loss,
        replaces_tables=options.replaces,
    )
    if project:
        context = replace(context, variables={**context.variables, "GOOGLE_PROJECT": project})
    request = PlanRequest(
        options.mode, env, context.path(bundle) if bundle else None, not no_verify_plan_binding
    )
    source = _source(context, contract_path(context, contract), request)
    check_provider(source, provider)
    if report:
        refuse_overwriting(source.document, context.path(report))
    if not (yes or options.builds or options.lands_nothing or _confirmed(source)):
        return 0
    applied = apply(source, options)
    if report:
        write_report(context, applied, context.path(report))
    if options.lands_nothing:
        _name_left_out(applied)
        click.echo("Dry run: nothing was changed.")
        return 0
    write_log(context, applied)
    return _conclude(context, applied)


def _source(context: Context, path: Path, request: PlanRequest) -> Source:
    if plan := plan_at(path):
        return source_of_plan(context, plan, request)
    if request.bundle or not request.verify_binding:
        raise click.UsageError("--bundle and --no-verify-plan-binding are for applying a plan")
    return read_input(context, path, request.env)


def _confirmed(source: Source) -> bool:
    at_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    return not at_terminal or click.confirm(f"Apply {source.document.file}?")


def _conclude(context: Context, applied: Applied) -> int:
    for _, error in applied.failed:
        print_error(context, error)
    click.echo(f"Executed: {len(applied.executed)}")
    click.echo(f"Failed: {len(applied.failed)}")
    click.echo(f"Skipped: {len(applied.skipped)}")
    _name_left_out(applied)
    if applied.failed:
        return 1
    if unbuilt := len(applied.left_out) + len(applied.skipped):
        click.echo(f"⚠️  Applied, with {unbuilt} build(s) not run")
    else:
        click.echo("✅ Data product deployed successfully")
    return 0


def _name_left_out(applied: Applied) -> None:
    for build in applied.left_out:
        click.echo(f"Build {build.id!r} is not run in this mode; --mode amend-and-build runs it.")

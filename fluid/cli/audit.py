"""Commands that read landed tables: `fluid test`, `fluid verify` and `fluid query`."""

import json
from collections.abc import Iterable

import click

from fluid.cli.options import (
    check_provider,
    contract_argument,
    env_option,
    path_option,
    provider_option,
)
from fluid.cli.output import keeping_stdout_clean, print_table
from fluid.cli.unsupported import not_supported
from fluid.core.context import Context, redact
from fluid.core.files import write_atomically
from fluid.operations.inputs import read_input, refuse_overwriting
from fluid.operations.test import as_json, as_junit, as_text, examine
from fluid.operations.verify import ExposeResult, Verified, verify
from fluid.workspace.workspace import contract_path

_REPORTS = {"text": as_text, "json": as_json, "junit": as_junit}


@click.command("test")
@contract_argument
@env_option
@provider_option
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option("--no-data", is_flag=True, help="Check the contract alone, and read no rows.")
@click.option(
    "--output", type=click.Choice(list(_REPORTS)), default="text", help="The report's format."
)
@path_option("--output-file", help="Write the report here, and print the text.")
@click.option("--no-cache", is_flag=True, expose_value=False, help="Always so: nothing is cached.")
@click.option("--engine", type=click.Choice(["native", "soda"]), default="native", hidden=True)
@click.pass_obj
def test_command(
    context: Context,
    contract: str | None,
    env: str | None,
    provider: str | None,
    strict: bool,
    no_data: bool,
    output: str,
    output_file: str | None,
    engine: str,
) -> int:
    """Test the rows that have landed against the contract's schema and dq rules."""
    if engine != "native":
        raise not_supported(f"--engine {engine}", "DuckDB evaluates the rules")
    source = read_input(context, contract_path(context, contract), env)
    check_provider(source, provider)
    tested = examine(source, with_data=not no_data, strict=strict)

    def report(format: str) -> str:
        return redact(_REPORTS[format](tested, context.directory), context.variables)

    if output_file:
        refuse_overwriting(source.document, context.path(output_file))
        write_atomically(context.path(output_file), report(output) + "\n")
    click.echo(report("text" if output_file else output))
    return 0 if tested.is_valid else 1


_MARKS = {"match": "✅", "mismatch": "⚠️ ", "error": "❌", "unsupported": "· "}


@click.command("verify")
@contract_argument
@env_option
@click.option("--expose", "--expose-id", metavar="ID", help="Verify only this expose.")
@click.option("--strict", is_flag=True, help="Fail on a CRITICAL mismatch, as is the default.")
@click.option("--warn-only", is_flag=True, help="Report mismatches, and fail on none.")
@click.option("--fail-on-warning", is_flag=True, help="Fail on any mismatch or failed probe.")
@path_option("--out", help="Write the report as JSON.")
@click.option("--show-diffs", is_flag=True, help="List the declared and the actual columns.")
@click.pass_obj
def verify_command(
    context: Context,
    contract: str | None,
    env: str | None,
    expose: str | None,
    strict: bool,
    warn_only: bool,
    fail_on_warning: bool,
    out: str | None,
    show_diffs: bool,
) -> int:
    """Compare what has landed with the contract. A CRITICAL mismatch exits 1."""
    if warn_only and (strict or fail_on_warning):
        raise click.UsageError("--warn-only goes with neither --strict nor --fail-on-warning")
    source = read_input(context, contract_path(context, contract), env)
    if out:
        refuse_overwriting(source.document, context.path(out))
    verified = verify(source, expose)
    for result in verified.results:
        _print_result(context, verified, result, show_diffs)
    for probe in verified.probes:
        mark = _MARKS["match" if probe.passed else "mismatch"]
        context.progress(f"{mark} {probe.build}: {probe.name} ({probe.detail})")
    if out:
        write_atomically(context.path(out), json.dumps(verified.as_json(context), indent=2) + "\n")
    click.echo("Summary: " + ", ".join(f"{n} {status}" for status, n in verified.summary.items()))
    return 0 if verified.passes(warn_only=warn_only, fail_on_warning=fail_on_warning) else 1


def _print_result(
    context: Context, verified: Verified, result: ExposeResult, show_diffs: bool
) -> None:
    head, lines = f"{_MARKS[result.status]} {result.expose.id}: {result.status}", []
    if result.error:
        lines = result.error.as_text(context.directory).splitlines()
    if verified.is_forgiven(result):
        lines.append("This is no failure, since a hybrid-reference build may run elsewhere.")
    if observed := result.observed:
        head += f", {observed.row_count} rows, {len(observed.columns)} columns at {result.address}"
        lines = [f"{d.level.name}: {text}" for d in observed.dimensions for text in d.differences]
        if show_diffs:
            lines.append("declared: " + ", ".join(column.name for column in result.expose.columns))
            lines.append("actual:   " + ", ".join(observed.columns))
    context.progress("\n   ".join([head, *lines]))


# `fluid query`.


_MOST_ROWS = 1000


@click.command("query")
@click.argument("sql")
@env_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="How to print the rows.",
)
@click.pass_obj
def query_command(context: Context, sql: str, env: str | None, form: str) -> None:
    """Read the tables that have landed, with one SELECT.

    Name a table by its exposeId, or as "PRODUCT".EXPOSE.
    """
    from fluid.operations.query import cells_of, lines_of, queried

    with queried(keeping_stdout_clean(context), sql, env or None) as result:
        if form == "csv":
            for line in lines_of(result, form):
                # Without `color`, click would drop a cell's escape codes from a pipe.
                click.echo(line, nl=False, color=True)
        elif form == "json":
            _print_array(lines_of(result, form))
        else:
            print_table([column.name for column in result.columns], cells_of(result, _MOST_ROWS))
            if (more := result.count() - _MOST_ROWS) > 0:
                click.echo(f"{more:,} more row(s) are left out: use --format csv.", err=True)


def _print_array(objects: Iterable[str]) -> None:
    separator = "\n"
    click.echo("[", nl=False)
    for line in objects:
        click.echo(f"{separator}  {line.rstrip()}", nl=False)
        separator = ",\n"
    click.echo("\n]")

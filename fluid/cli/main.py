"""The `fluid` command: its subcommands, each imported when it is run, and how a run ends."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from fluid import __version__
from fluid.cli.options import LazyGroup
from fluid.cli.output import print_error, print_event
from fluid.cli.unsupported import refuse_command, refuse_flag
from fluid.core.context import Context
from fluid.core.errors import FluidError

_INTERRUPTED = 130

_COMMANDS = {
    "apply": "fluid.cli.apply",
    "bundle": "fluid.cli.release",
    "check": "fluid.cli.analysis",
    "compare": "fluid.cli.compare",
    "contract": "fluid.cli.contract",
    "contract-tests": "fluid.cli.analysis",
    "diff": "fluid.cli.analysis",
    "federation": "fluid.cli.federation",
    "forge": "fluid.cli.starters",
    "generate": "fluid.cli.generate",
    "graph": "fluid.cli.analysis",
    "init": "fluid.cli.starters",
    "plan": "fluid.cli.apply",
    "policy-compile": "fluid.cli.generate",
    "query": "fluid.cli.audit",
    "run": "fluid.cli.run",
    "runs": "fluid.cli.run",
    "schedule-sync": "fluid.cli.release",
    "schema": "fluid.cli.contract",
    "status": "fluid.cli.run",
    "test": "fluid.cli.audit",
    "validate": "fluid.cli.validate",
    "validate-artifacts": "fluid.cli.release",
    "verify": "fluid.cli.audit",
}


@click.group(
    "fluid",
    cls=LazyGroup,
    modules=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="To start, type `fluid init NAME`. To test a workspace, type `pytest` in it.",
)
@click.version_option(__version__, message="fluid (pytest-fluid) %(version)s")
def root() -> None:
    """Validate, build and publish FLUID data contracts."""


def run(arguments: Sequence[str], context: Context) -> int:
    """Run one command line in this process, and return its exit code."""
    try:
        return _dispatch(arguments, context)
    except FluidError as error:
        print_error(context, error)
        return error.exit_code
    except OSError as error:
        print_error(context, FluidError("file_system_error", str(error)))
        return 1
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return _INTERRUPTED


def _dispatch(arguments: Sequence[str], context: Context) -> int:
    refuse_command(arguments)
    try:
        return root.main(arguments, "fluid", standalone_mode=False, obj=context) or 0
    except click.NoSuchOption as unknown:
        refuse_flag(unknown)
        raise


def run_process_command() -> int:
    """Run this process's own command line, in its directory and environment."""
    return run(sys.argv[1:], Context(Path.cwd(), dict(os.environ), print_event))

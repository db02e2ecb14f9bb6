"""Play one test's steps in order, on its copy of the workspace."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fluid.api import (
    Bounds,
    Broken,
    BuildStep,
    Context,
    Edit,
    Expect,
    FluidError,
    Given,
    Location,
    NoRows,
    Project,
    Rewrite,
    Run,
    ScenarioError,
    Setup,
    Step,
    Stores,
    Switch,
    identifier,
    redact,
    table_name,
)
from pytest_fluid.errors import Failure
from pytest_fluid.options import Settings
from pytest_fluid.record import Record
from pytest_fluid.scenario.environment import Surroundings
from pytest_fluid.scenario.expect import ExpectSteps
from pytest_fluid.scenario.products import Products
from pytest_fluid.scenario.session import CaseSession, GivenSteps
from pytest_fluid.scenario.workspace_copy import UPSTREAM_ROOTS, Copy

if TYPE_CHECKING:
    from fluid.api import Result
    from pytest_fluid.scenario.commands import CommandResult, CommandSteps

# A reader's advice names the keys of a contract, and here the file is a scenario's.
_OPTIONS = "(beside `file`) options."
# A build that takes longer gains nothing from memory, and must not wait out its bound twice.
_SECONDS_IN_MEMORY = 1


class Resources(NamedTuple):
    """What the worker lends to one test."""

    settings: Settings
    origin: Project
    copy: Copy
    surroundings: Surroundings
    scratch: Path


class CaseRunner:
    """Performs the steps of one scenario case or Python test."""

    def __init__(
        self,
        setup: Setup,
        resources: Resources,
        record: Record,
        rewrite: Rewrite | None = None,
        *,
        in_memory: bool = False,
    ) -> None:
        self.setup = setup
        self.record = record
        self.scratch = resources.scratch
        self._resources = resources
        self._cleanup = ExitStack()
        context = self._begin(in_memory=in_memory)
        self.products = Products(
            resources.origin, resources.copy, resources.surroundings, context, setup.env
        )
        self.session = CaseSession(
            self.products, resources.surroundings, rewrite, resources.scratch
        )
        self._given_steps = GivenSteps(self.products, self.session, setup)
        self._expect_steps = ExpectSteps(self.products, self.session, record, resources.scratch)

    def perform(self, step: Step) -> "CommandResult | None":
        with self.explaining(_place_of(step)):
            match step:
                case Given():
                    self._given_steps.give(step)
                case Expect():
                    self._expect_steps.expect(step)
                case NoRows():
                    self._expect_steps.expect_none(step, self._resources.origin.workspace)
                case BuildStep():
                    self._expect_steps.build(step)
                case Edit():
                    self.commands.edit(step)
                case Switch():
                    self.commands.switch(step)
                case Run():
                    return self.commands.run(step, self._resources.settings.cli)
        return None

    def rows(self, table: str, where: Location) -> list[dict[str, Any]]:
        with self.explaining(where):
            contract, expose = self._expect_steps.table(table, where)
            # A Python test may have landed the table by its own means.
            if self.session.history.has_landed(table_name(contract, expose)):
                self._expect_steps.refuse_stale(contract, expose, where)
            with self.session.read(contract, expose, where) as landed:
                return landed.as_dicts()

    def small_tables(self, most_rows: int) -> Iterator[tuple[str, "Result"]]:
        """Each that was given or built, can be read, and has no more rows than this."""
        from fluid.api import fetched

        for name in self.session.history.landed:
            with (
                suppress(Broken, FluidError),
                self._expect_steps.rows_of(name, Location(Path())) as table,
            ):
                rows = fetched(table.cursor, f"FROM ({table.sql}) LIMIT {most_rows + 1}")
                if len(rows.rows) <= most_rows:
                    yield name, rows

    def query_of_last_table(self) -> list[str] | None:
        """Only of a local file: an emulator's rows are gone, and the real cloud's are others."""
        products, landed = self.products, self.session.history.landed
        for name in reversed([*landed, *(each for each in self.record.asserted if each in landed)]):
            product, _, expose = name.partition("/")
            tables = products.tables(products.workspace.index.files_of(product), products.env)
            if any(own.id == expose and table.local_file for _, own, table in tables):
                env = [] if products.env == "local" else [f"--env={products.env}"]
                return ["query", f"FROM {identifier(product)}.{identifier(expose)}", *env]
        return None

    @cached_property
    def commands(self) -> "CommandSteps":
        """Most cases run no command, and need not import the CLI or the mesh servers."""
        from pytest_fluid.scenario.commands import CommandSteps
        from pytest_fluid.services.meshes import Meshes

        meshes = self._cleanup.enter_context(closing(Meshes(self.scratch / "meshes")))
        return CommandSteps(
            self.products, self.session, self._resources.surroundings, self.setup, meshes
        )

    @contextmanager
    def explaining(self, where: Location | None) -> Iterator[None]:
        """Let out only a `Failure` or a `ScenarioError`, in terms of the user's own files."""
        try:
            yield
        except Broken as broken:
            detail = self.describe(broken.error)
            if broken.needs_permission:
                raise ScenarioError(detail, where) from None
            headline = f"{broken.product} could not be built"
            raise self._failure(
                Failure(headline, detail, location=where, product=broken.product)
            ) from None
        except Failure as failure:
            raise self._failure(failure) from None
        except FluidError as error:
            cause = f"{error.message} ({error.why})" if error.why else error.message
            fix = error.fix and self._shown(error.fix).replace("reader.options.", _OPTIONS)
            raise ScenarioError(self._shown(cause), error.location or where, fix) from None
        except OSError as error:
            # A path that a step names may be too long, or lead through a file.
            if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP, errno.EEXIST):
                raise
            raise ScenarioError(self._shown(f"{error.strerror}: {error.filename}"), where) from None

    def describe(self, error: FluidError) -> str:
        return self._shown(f"{error.event}: {error.as_text(self.products.context.directory)}")

    def close(self) -> None:
        self._cleanup.close()

    def _begin(self, *, in_memory: bool) -> Context:
        resources = self._resources
        resources.copy.begin(resources.origin)
        variables = dict(resources.origin.workspace.context.variables) | dict(self.setup.variables)
        if UPSTREAM_ROOTS in variables:
            roots = map(resources.copy.of, resources.origin.roots[1:])
            variables[UPSTREAM_ROOTS] = os.pathsep.join(map(str, roots))
        resources.surroundings.add(variables)
        seconds = resources.settings.build_seconds
        return Context(
            resources.copy.of(self.setup.root),
            resources.surroundings.variables,
            frozen_time=self.setup.now,
            loopback_only=True,
            may_run_code=resources.settings.run_code,
            tables=resources.copy.empty_memory() if in_memory else Stores(),
            bounds=Bounds(
                min(seconds, _SECONDS_IN_MEMORY) if in_memory else seconds,
                resources.settings.build_megabytes,
            ),
        )

    def _failure(self, failure: Failure) -> Failure:
        self.record.broke = failure.product
        parts = filter(None, [failure.detail, *self._unsound_inputs(), *self._hops()])
        headline, detail = self._shown(failure.headline), self._shown("\n\n".join(parts))
        return Failure(headline, detail, location=failure.location, product=failure.product)

    def _unsound_inputs(self) -> Iterator[str]:
        for name, broken in self.session.history.unsound.items():
            yield f"The rows given for {name} break its own contract: {'; '.join(broken)}."

    def _hops(self) -> Iterator[str]:
        if self.record.is_verbose and self.session.history.landed:
            yield "Each hop's rows:"
            yield from self._expect_steps.hops_rows()

    def _shown(self, text: str) -> str:
        variables = self._resources.origin.workspace.context.variables
        return redact(self._resources.copy.in_users_terms(text), variables)


def _place_of(step: Step) -> Location | None:
    match step:
        case Given():
            return next((fixture.location for fixture in step.fixtures), None)
        case Expect():
            return step.expectations[0].location
        case NoRows():
            return step.queries[0].location
        case Edit():
            return step.argument.location
    return step.location

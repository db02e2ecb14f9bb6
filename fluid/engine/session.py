"""A session: the one way in which `apply`, `run` and tests resolve and run builds."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fluid.contract.model import Build, Consume, Contract, Expose, refuse_errors
from fluid.core.context import Context
from fluid.core.errors import Finding, Location
from fluid.core.files import process_scratch
from fluid.engine.bounds import RunawayError
from fluid.engine.errors import Broken, ContractViolationError, RequestError, blaming
from fluid.engine.foreign_keys import judge_references, references_of
from fluid.engine.landing import held_rows, landing_for, readable_landing
from fluid.engine.memory import FilesNeeded, MemoryTables
from fluid.engine.plan import History, Plan, Staleness, landed_names, table_name
from fluid.engine.resolve import resolve_build
from fluid.engine.resolved import Landed, Landing, ResolvedBuild, Upstream
from fluid.engine.rules import CheckFilter, broken_rules, every_check, no_check, row_checks
from fluid.engine.runner import provision, run_build
from fluid.engine.sql.inputs import federated_inputs
from fluid.stores.base import Table
from fluid.stores.bindings import open_table, tables_of
from fluid.stores.local import LocalTable
from fluid.stores.s3.table import S3Table
from fluid.workspace.graph import cycle_error
from fluid.workspace.pinned import pinned_input
from fluid.workspace.workspace import Workspace

if TYPE_CHECKING:
    # `apply` and `run` give and read no rows, and do not load these.
    from fluid.engine.given import RowSource
    from fluid.engine.reading import LandedTable

Rewrite = Callable[[ResolvedBuild], ResolvedBuild]

_Part = TypeVar("_Part")
_Found = TypeVar("_Found")


class Refresh(NamedTuple):
    reason: str | None
    """Why the build ran. None if it did not."""
    landed: list[Landed]


class Session:
    """Builds in one workspace, whose context says where the tables are.

    A `where` is the place that asked for the work, for errors in the request. A subclass may
    override the last six methods, to act before a table, a file or a contract is used.
    """

    def __init__(
        self, workspace: Workspace, rewrite: Rewrite | None = None, scratch: Path | None = None
    ) -> None:
        """`rewrite` changes each resolved build. `scratch` holds rows that are given or read."""
        self.history = History()
        self.plan = Plan(self.resolve, self.history.given)
        self.judged: CheckFilter = every_check
        """The checks that a build's rows must pass to land."""
        self._workspace = workspace
        self._rewrite = rewrite
        self._ensured: dict[str, int] = {}
        self._path: list[str] = []
        self._scratch = scratch
        self._ran: set[tuple[str, str]] = set()
        self._runaways: dict[tuple[str, str, int], RunawayError] = {}

    @property
    def workspace(self) -> Workspace:
        return self._workspace

    @property
    def context(self) -> Context:
        return self.workspace.context

    @property
    def scratch(self) -> Path:
        return self._scratch or process_scratch()

    @property
    def stand_ins(self) -> Mapping[str, Path]:
        """The files of the explicit inputs that were given, by `productId/name`."""
        return tables_of(self.context).inputs

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.context.tables, MemoryTables)

    def table(self, contract: Contract, expose: Expose) -> Table:
        return self.once(partial(open_table, self.context, contract), expose, "table")

    def relax_rules(self, *, of_rows: bool) -> None:
        """For few rows: judge only the rules on single rows, or with `of_rows` false, none.

        A product promises nothing of its rows while a given table breaks its own contract.
        """
        self.judged = row_checks if of_rows else no_check

    def validate(self, contract: Contract) -> None:
        """Raise if the contract breaks a rule that is beyond its schema."""
        from fluid.contract.rules import rule_findings

        refuse_errors(contract.document, rule_findings(contract.node))

    # Building.

    def resolve(self, contract: Contract, build: Build) -> ResolvedBuild:
        resolved = self.once(partial(resolve_build, self.workspace, contract), build, "build")
        return self._rewrite(resolved) if self._rewrite else resolved

    def run(self, resolved: ResolvedBuild) -> list[Landed]:
        """Run one build, whose tables exist, on whatever its upstreams hold."""
        key = (resolved.contract.id, resolved.build.id, self.history.changes)
        # Each consumer of a runaway build would otherwise wait out the bound again.
        if key in self._runaways:
            raise self._runaways[key]
        if isinstance(self.context.tables, MemoryTables):
            from fluid.engine.sql.resolve import SqlBuild

            if not isinstance(resolved, SqlBuild):
                raise FilesNeeded
            self.context.tables.admit(resolved)
        try:
            landed = self._run_judged(resolved)
        except RunawayError as error:
            self._runaways[key] = error
            raise
        self.history.record_build(resolved)
        self._ran.add(key[:2])
        return landed

    def refresh(
        self, resolved: ResolvedBuild, staleness: Staleness, where: Location | None = None
    ) -> Refresh:
        """Create the build's tables and run it, if `staleness` gives a reason."""
        reason = staleness(resolved)
        return Refresh(reason, self._land(resolved, where) if reason else [])

    def ensure(self, contract: Contract, expose: Expose, where: Location | None = None) -> None:
        """Build the table after its upstreams, unless it was given or is up to date.

        Raises `Broken` for the first product that fails.
        """
        name, history = table_name(contract, expose), self.history
        # Without the second test, a lattice of products would be walked once for each path.
        if name in history.given or self._ensured.get(name) == history.changes:
            return
        staleness = history.staleness_of(name)
        for resolved in self.plan.builds_of(contract, expose):
            self._ensure_upstreams(resolved, where)
            with blaming(contract.id):
                self.refresh(resolved, staleness, where)
        self._ensured[name] = history.changes

    def build(self, contract: Contract, where: Location | None = None) -> None:
        """Run the product's builds again, less those whose tables were given beside others."""
        self.history.record_attempt([contract.id])
        with blaming(contract.id):
            builds = [self.resolve(contract, build) for build in contract.builds]
        if not builds:
            raise RequestError(f"{contract.id} has no build", where, "Give its rows instead.")
        ungiven = [each for each in builds if not self.history.given.issuperset(landed_names(each))]
        for resolved in ungiven or builds:
            self._ensure_upstreams(resolved, where)
            with blaming(contract.id):
                self._land(resolved, where, over_given=not ungiven)

    def build_once(self, contract: Contract, where: Location | None = None) -> None:
        """Run those of the product's builds that no consumer has needed yet."""
        for build in contract.builds:
            with blaming(contract.id):
                resolved = self.resolve(contract, build)
                if (contract.id, build.id) not in self._ran:
                    self._ensure_upstreams(resolved, where)
                    self._land(resolved, where)

    def change_since_landing(self, contract: Contract, expose: Expose) -> str | None:
        """What has changed since the table landed, of all that it comes from at any depth."""
        name, hops = table_name(contract, expose), self.plan.hops(contract, expose)
        return self.history.change_since(name, hops, self.context.directory)

    def _run_judged(self, resolved: ResolvedBuild) -> list[Landed]:
        if self.judged is row_checks and self.is_in_memory:
            # Judging the given rows takes queries, and matters only if the result is at fault.
            with suppress(ContractViolationError):
                return run_build(self.context, resolved, row_checks)
        is_excused = self.judged is row_checks and self.history.unsound
        return run_build(self.context, resolved, no_check if is_excused else self.judged)

    def _ensure_upstreams(self, resolved: ResolvedBuild, where: Location | None = None) -> None:
        contract = resolved.contract
        if contract.id in self._path:
            circle = [*self._path[self._path.index(contract.id) :], contract.id]
            raise Broken(contract.id, cycle_error(contract, reversed(circle)))
        self._path.append(contract.id)
        try:
            for upstream in resolved.upstreams:
                source = self.upstream_contract(upstream, where)
                self.prepare(upstream.table, where)
                self.ensure(source, upstream.expose, where)
        finally:
            self._path.pop()

    def _land(
        self, resolved: ResolvedBuild, where: Location | None, *, over_given: bool = False
    ) -> list[Landed]:
        names = landed_names(resolved)
        if not over_given and (lost := self.history.given.intersection(names)):
            message = f"one build lands {' and '.join(names)}, but only {min(lost)} is given"
            raise RequestError(message, where, "Give them all, or none of them.")
        self.before_build(resolved, where)
        provision(self.context, [landing.table for landing in resolved.landings])
        return self.run(resolved)

    # Giving rows.

    def give(
        self, contract: Contract, expose: Expose, rows: "RowSource", where: Location | None = None
    ) -> str:
        """Land rows in place of the expose's build, and give the table's name."""
        from fluid.engine.given import land_given

        with blaming(contract.id):
            landing = self.once(partial(self._landing_of_given, contract), expose, "landing")
        self.prepare(landing.table, where)
        self.before_giving(contract, landing)
        broken = land_given(self.context, landing, rows, self.scratch)
        return self.history.record_given(table_name(contract, expose), broken)

    def give_input(
        self,
        contract: Contract,
        name: str,
        rows: "RowSource",
        meshes: Mapping[str, Path],
        where: Location | None = None,
    ) -> str | None:
        """Stand in for an explicit input, and give its full name. None if there is no such input.

        `meshes` has the folders in which to look for the contract of a federated upstream.
        """
        from fluid.engine import given

        context = self.context
        with blaming(contract.id):
            if (found := given.explicit_input(context, contract, name)) is None:
                return None
            name, node = found
            columns, upstream = given.input_contract(self.workspace, contract, name, node, meshes)
        columns = columns or given.sampled_columns(
            context, contract, node, self.scratch, self.may_use
        )
        # In the product's folder, where its sandbox can read it.
        file = contract.folder / ".fluid" / "given" / f"{os.urandom(4).hex()}.parquet"
        self.prepare(LocalTable(file, "parquet"), where)
        own = replace(contract.exposes[0], columns=tuple(columns), rules=(), masks=())
        broken = given.write_stand_in(context, rows, columns, upstream or own, file)
        tables_of(context).inputs[f"{contract.id}/{name}"] = file
        return self.history.record_given(f"{contract.id}/{name}", broken)

    def remote_pinned_inputs(self, contract: Contract, build: Build) -> list[Consume]:
        """The entries of other meshes whose rows lie out of a test's reach, with known columns."""
        inputs = federated_inputs(self.context, replace(contract, builds=(build,)))
        return [
            entry
            for entry, node in inputs
            if str(node.get("path", default=node.value)).startswith("s3://")
            and pinned_input(self.workspace, contract, entry.expose_id)
        ]

    def _landing_of_given(self, contract: Contract, expose: Expose) -> Landing:
        """On S3 an acquisition names its object by its stream. A later build must replace ours."""
        landing = landing_for(self.workspace, contract, expose)
        if isinstance(landing.table, S3Table):
            with suppress(Broken):
                for resolved in self.plan.builds_of(contract, expose):
                    own = (each for each in resolved.landings if each.expose == expose)
                    landing = next(own, landing)
        return landing

    # Reading and judging what landed.

    def read(
        self, contract: Contract, expose: Expose, where: Location
    ) -> AbstractContextManager["LandedTable"]:
        """The table, if it has landed with the columns and types that its contract declares."""
        from fluid.engine.reading import read_back

        with blaming(contract.id):
            table = self.table(contract, expose)
        self.prepare(table, where)
        return read_back(self.context, contract, expose, table, where, self.scratch)

    def read_input(self, name: str, where: Location) -> AbstractContextManager["LandedTable"]:
        """The rows that were given for one of the `stand_ins`."""
        from fluid.engine.reading import file_rows

        return file_rows(self.context, self.stand_ins[name], where)

    def read_cte(
        self, contract: Contract, expose: Expose, cte: str, where: Location
    ) -> AbstractContextManager["LandedTable"]:
        """The rows of a CTE of the table's build, on the inputs that have landed."""
        from fluid.engine.reading import cte_rows

        if not (builds := self.plan.builds_of(contract, expose)):
            message = f"{table_name(contract, expose)} has no build, so it has no CTE"
            raise RequestError(message, where)
        return cte_rows(self.context, builds[-1], cte, where, self.scratch)

    def read_each_cell(self, contract: Contract, expose: Expose) -> None:
        """Raise for a cell that is not of its declared type, in rows that no build has cast."""
        with held_rows(self.context, readable_landing(self.workspace, contract, expose)):
            pass

    def broken_rules(self, contract: Contract, expose: Expose, where: Location) -> list[Finding]:
        """Each rule that the landed rows break. The findings quote any value."""
        with self.read(contract, expose, where) as rows:
            return broken_rules(rows.cursor, rows.sql, expose, self.context.now(), sensitive=None)

    def broken_keys(
        self, contract: Contract, expose: Expose, has_rows: Callable[[Contract, Expose], bool]
    ) -> list[Finding]:
        """Each foreign key that is broken, of those whose two tables `has_rows` accepts."""
        references = [
            each
            for each in references_of(self.workspace, contract, expose)
            if each.target
            and has_rows(contract, expose)
            and has_rows(each.target.contract, each.target.expose)
        ]
        if not references:
            return []
        with self.read(contract, expose, Location(contract.file)) as rows:
            found = judge_references(
                self.context, rows.cursor, rows.sql, references, sensitive=None
            )
        return [each.as_finding(expose) for each in found if not each.passed]

    # What a subclass may override.

    def once(self, resolve: Callable[[_Part], _Found], part: _Part, name: str) -> _Found:
        """Resolve a part of a contract. The answer holds for as long as no file changes."""
        return resolve(part)

    def prepare(self, table: Table, where: Location | None) -> None:
        """Called before a table is read or given."""

    def may_use(self, file: Path) -> bool:
        """Whether an input's file may be sampled for its columns."""
        return True

    def upstream_contract(self, upstream: Upstream, where: Location | None) -> Contract:
        return upstream.contract

    def before_build(self, resolved: ResolvedBuild, where: Location | None) -> None:
        """Called before a build's tables are created."""

    def before_giving(self, contract: Contract, landing: Landing) -> None:
        """Called before given rows land."""

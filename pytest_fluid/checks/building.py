"""`build[ENV]`: each product, from the repository's own sample files.

The first such test builds for all that were selected, so that a chain is built once, and the
emulators can still be emptied between tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import pytest

from fluid.api import (
    CONTRACT_FILES,
    WORKSPACE_FILE,
    Broken,
    Build,
    Contract,
    Expose,
    Finding,
    Fixture,
    FluidError,
    Given,
    InputNotFoundError,
    Location,
    Node,
    OutOfReachError,
    ResolvedBuild,
    RowQuery,
    RunawayError,
    ScenarioError,
    blaming,
    cycle_error,
    errors_in,
    is_out_of_reach,
    lacks_inner_types,
    landed_exposes,
    matching_files,
    redact,
    stand_in_rows,
    table_name,
)
from pytest_fluid.checks import Subject
from pytest_fluid.record import Record
from pytest_fluid.scenario.runner import CaseRunner

_STAND_IN_ROWS = 5

_Table = tuple[Contract, Expose]


@dataclass(slots=True)
class _Result:
    findings: list[Finding] = field(default_factory=list)
    broke: str | None = None
    skip: str | None = None
    has_builds: bool = True
    stand_ins: set[str] = field(default_factory=set)
    """The tables upstream, at any depth, whose rows were made up."""
    kept: Path | None = None
    query: list[str] | None = None

    @property
    def is_built(self) -> bool:
        return self.has_builds and not (self.skip or errors_in(self.findings))

    def remark(self, product: str) -> str | None:
        if errors_in(self.findings):
            return "failed" if self.broke in (None, product) else f"failed, as {self.broke} did"
        if self.skip:
            return f"skipped: {self.skip}"
        if not self.has_builds:
            return "it has no build, and its committed data was judged"
        if self.stand_ins:
            tables = ", ".join(sorted(self.stand_ins))
            return f"built on stand-in rows for {tables}, so only its schema was judged"
        return None


def check_build(subject: Subject) -> list[Finding]:
    results: dict[Path, _Result] = subject.harness.once(
        ("build", subject.origin, subject.env), dict
    )
    if subject.file not in results:
        results |= _build_all(subject, [file for file in _batch(subject) if file not in results])
    result = results[subject.file]
    product = subject.workspace.index.id_of(subject.file) or subject.file.parent.name
    subject.record.build = {
        "product": product if subject.env == "local" else f"{product} in {subject.env}",
        "is_built": result.is_built,
        "remark": result.remark(product),
    }
    if result.skip and not errors_in(result.findings):
        pytest.skip(result.skip)
    subject.record.broke = result.broke
    subject.record.keep_copy = partial(Path, result.kept) if result.kept else None
    subject.record.query = result.query
    return result.findings


def _batch(subject: Subject) -> list[Path]:
    """A file of another name is built alone, since it may share its id and its bindings."""
    if subject.file.name not in CONTRACT_FILES:
        return [subject.file]
    peers = (file for file in subject.peers() if file.parent in subject.origin.products)
    return [subject.file, *(file for file in peers if file.name in CONTRACT_FILES)]


def _build_all(subject: Subject, files: list[Path]) -> dict[Path, _Result]:
    harness, record = subject.harness, Record(subject.workspace.root)
    with (
        harness.surroundings() as surroundings,
        harness.runner(subject.setup, subject.origin, surroundings, record) as runner,
    ):
        runner.products.bring(files)
        builder = _Builder(runner)
        # Upstreams need fewer products and so come first, which keeps a long chain's stack shallow.
        ordered = sorted(files, key=lambda file: len(subject.origin.needs(file, subject.env)))
        results = {file: builder.result(runner.products.copy.of(file)) for file in ordered}
        for file, result in results.items():
            if not errors_in(result.findings):
                result.findings += builder.broken_keys(runner.products.copy.of(file))
        failed = [result for result in results.values() if errors_in(result.findings)]
        kept = harness.keep_copy(subject.workspace.root) if failed else None
    for result in failed:
        result.kept = kept
    return results


class _Builder:
    """Builds each product once, after its upstreams. Files are those of the test's copy."""

    def __init__(self, runner: CaseRunner) -> None:
        self._runner = runner
        self._products = runner.products
        self._results: dict[Path, _Result] = {}
        self._path: dict[str, _Result] = {}
        """The products that are being built, each waiting for the next."""
        self._made_up: dict[str, set[str]] = {}
        """For each table whose rows come from stand-ins, those stand-ins."""

    def result(self, file: Path) -> _Result:
        if file not in self._results:
            result, products = _Result(), self._products
            try:
                with blaming(products.workspace.index.id_of(file) or file.parent.name):
                    contract = products.contract(file, Location(file))
                    self._runner.session.validate(contract)
                self._build_product(contract, result)
            except Broken as broken:
                result.findings, result.broke = self._findings(broken.error), broken.product
            except FluidError as error:
                result.findings = error.as_findings()
            variables = products.context.variables
            shown = map(products.copy.about_users_files, result.findings)
            result.findings = [replace(f, message=redact(f.message, variables)) for f in shown]
            result.query = self._runner.query_of_last_table() if result.findings else None
            self._results[file] = result
        return self._results[file]

    def broken_keys(self, file: Path) -> Iterator[Finding]:
        """Where real rows are on both sides. Call it last, as a key may point downstream."""
        products = self._products
        contract = products.contract(file, Location(file))
        for expose in contract.exposes:
            broken = self._runner.session.broken_keys(contract, expose, self._has_real_rows)
            yield from map(products.copy.about_users_files, broken)

    def _has_real_rows(self, contract: Contract, expose: Expose) -> bool:
        result = self.result(contract.file)
        is_made_up = table_name(contract, expose) in self._made_up
        is_there = self._runner.session.history.has_landed(table_name(contract, expose))
        is_there = is_there if contract.builds else self._has_data(contract, expose)
        return is_there and not (is_made_up or errors_in(result.findings))

    def _build_product(self, contract: Contract, result: _Result) -> None:
        self._path[contract.id] = result
        try:
            for build in contract.builds:
                try:
                    result.stand_ins |= self._build(contract, build)
                except Broken as broken:
                    is_own = broken.product == contract.id
                    context = self._products.context
                    if not (is_own and is_out_of_reach(broken.error, context, contract, build)):
                        raise
                    result.skip = result.skip or self._reason(broken.error)
        finally:
            del self._path[contract.id]
        self._judge(contract, result)

    def _build(self, contract: Contract, build: Build) -> set[str]:
        """Run one build, and give the stand-ins that its rows come from."""
        session = self._runner.session
        with blaming(contract.id):
            foreign = self._stand_in_for_meshes(contract, build)
            resolved = session.resolve(contract, build)
            if resolved.remote_sources:
                raise OutOfReachError(f"{resolved.remote_sources[0]} is no local file")
            read = list(self._tables_read(resolved))
            for table in read:
                self._supply(*table)
        made_up = [table for table in read if table_name(*table) in self._made_up]
        run = partial(
            session.build_once, replace(contract, builds=(build,)), Location(contract.file)
        )
        try:
            run()
        except Broken as broken:
            if not made_up or isinstance(broken.error, RunawayError):
                raise
            if lacks_inner_types(broken.error, build, made_up):
                message = "no contract declares the insides of an ARRAY or STRUCT that it reads"
                raise Broken(contract.id, OutOfReachError(message)) from broken
            # Made-up text may not be the date or the JSON that the SQL takes it for. What fails on
            # no rows too is the product's own fault.
            with blaming(contract.id):
                for table in made_up:
                    self._stand_in(*table, rows=0)
            run()
        stand_ins = foreign.union(*(self._made_up[table_name(*table)] for table in made_up))
        if stand_ins:
            landed = [table_name(contract, landing.expose) for landing in resolved.landings]
            self._made_up |= dict.fromkeys(landed, stand_ins)
            # So that the chain does not build them again when a stand-in is emptied.
            session.history.record(landed, given=True)
        return stand_ins

    def _stand_in_for_meshes(self, contract: Contract, build: Build) -> set[str]:
        """Give no rows for each pinned upstream whose input is remote, and give their names."""
        session, names = self._runner.session, set[str]()
        for entry in session.remote_pinned_inputs(contract, build):
            fixture = Fixture(f"{contract.id}/{entry.expose_id}", [], entry.node.location)
            self._runner.perform(Given((fixture,)))
            names.add(str(entry))
        return names

    def _tables_read(self, resolved: ResolvedBuild) -> Iterator[_Table]:
        """Its upstreams, and the tables of any product whose files it names."""
        for upstream in resolved.upstreams:
            where = upstream.entry.node.location
            yield self._products.contract(upstream.contract.file, where), upstream.expose
        consumed = {entry.product_id for entry in resolved.contract.consumes}
        for source in self._sources(resolved):
            if source in self._landed_files:
                yield self._landed_files[source]
            elif consumed:
                tables = (each for each in self._landed_files.items() if each[1][0].id in consumed)
                yield from (table for file, table in tables if file.match(str(source)))

    def _sources(self, resolved: ResolvedBuild) -> Iterator[Path]:
        """A file that is not built yet was taken to lie beside the contract, but may not."""
        folder, root = resolved.contract.folder, self._products.workspace.root
        for source in resolved.local_sources:
            yield source
            if folder != root and source.is_relative_to(folder) and not matching_files(source):
                yield root / source.relative_to(folder)

    @cached_property
    def _landed_files(self) -> dict[Path, _Table]:
        workspace = self._products.workspace
        files = (file for file in workspace.known_files if file.name in CONTRACT_FILES)
        return {
            table.local_file: (contract, expose)
            for contract, expose, table in self._products.tables(files, self._products.env)
            if table.local_file and expose in landed_exposes(workspace, contract)
        }

    def _supply(self, contract: Contract, expose: Expose) -> None:
        """Have rows at this table: built, committed, or else made up."""
        name, ids = table_name(contract, expose), list(self._path)
        if contract.id in ids[:-1]:
            circle = [*ids[ids.index(contract.id) :], contract.id]
            raise Broken(contract.id, cycle_error(contract, reversed(circle)))
        result = self._path.get(contract.id) or self.result(contract.file)
        if self._runner.session.history.has_landed(name) or self._has_data(contract, expose):
            return
        if not result.skip and (errors := errors_in(result.findings)):
            cause = FluidError("upstream_failed", f"{name} was not built", findings=errors)
            raise Broken(result.broke or contract.id, cause)
        # An expose that a product's builds leave out is missing under `fluid run` too.
        if result.skip:
            self._stand_in(contract, expose, rows=_STAND_IN_ROWS)
            self._made_up[name] = {name}

    def _stand_in(self, contract: Contract, expose: Expose, *, rows: int) -> None:
        name = table_name(contract, expose)
        if (sql := stand_in_rows(expose, rows, self._products.context.now())) is None:
            raise OutOfReachError(f"nothing here builds {name}, and it declares no columns")
        query = Node(sql, contract.file, 1)
        try:
            self._runner.perform(Given((Fixture(name, RowQuery(query), expose.node.location),)))
        except ScenarioError as error:
            raise OutOfReachError(f"nothing here builds {name}: {error.message}") from error

    def _has_data(self, contract: Contract, expose: Expose) -> bool:
        tables = self._products.tables([contract.file], self._products.env)
        return any(
            self._products.holds(table.local_file) and table.describe()
            for _, own, table in tables
            if own == expose and table.local_file
        )

    def _judge(self, contract: Contract, result: _Result) -> None:
        """Hold what landed to its rules. With no build, hold the committed data to them."""
        result.has_builds, session = bool(contract.builds), self._runner.session
        if contract.builds:
            exposes = [
                e for e in contract.exposes if session.history.has_landed(table_name(contract, e))
            ]
        elif not (exposes := list(self._committed(contract))):
            result.skip = "it has no build and no committed data"
        for expose in exposes:
            # To read the rows is to judge their schema, which made-up rows must meet too.
            broken = session.broken_rules(contract, expose, Location(contract.file))
            if table_name(contract, expose) not in self._made_up:
                result.findings += map(_unless_age, broken)

    def _committed(self, contract: Contract) -> Iterator[Expose]:
        """The exposes that have data. Each cell is read, since no build has cast them."""
        for expose in filter(partial(self._has_data, contract), contract.exposes):
            self._runner.session.read_each_cell(contract, expose)
            yield expose

    def _reason(self, error: FluidError) -> str:
        text = f"{error.message} ({error.why})" if error.why else error.message
        return redact(self._products.copy.in_users_terms(text), self._products.context.variables)

    def _findings(self, error: FluidError) -> list[Finding]:
        if isinstance(error, InputNotFoundError):
            error.fix = "Commit a sample file there."
            if not self._products.workspace.is_declared:
                error.fix += (
                    " To read one outside the product's folder, "
                    f"add an empty {WORKSPACE_FILE} to a folder above both."
                )
        return error.as_findings()


def _unless_age(finding: Finding) -> Finding:
    """Sample files grow old by lying in the repository, which is no fault of the product."""
    is_age = finding.code == "rule_freshness" and "the newest is" in finding.message
    return replace(finding, severity="warning") if is_age else finding

"""`expect` and `build` steps: hold what landed to what the test says."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from fluid.api import (
    Broken,
    BuildStep,
    Contract,
    Expect,
    Expectation,
    Expose,
    FluidError,
    LandedTable,
    Location,
    Node,
    NoRows,
    RowFile,
    ScenarioError,
    Session,
    TableQuery,
    Workspace,
    blaming,
    compare_rows,
    errors_in,
    first_rows,
    redact,
    table_name,
)
from pytest_fluid.errors import Failure
from pytest_fluid.record import Record
from pytest_fluid.scenario.products import Products, expose_named

# A parser's token, an excerpt of a query, and the source lines of a Python traceback.
_QUOTED_CODE = re.compile(r'(?<=at or near )"(?s:.*)|LINE \d+:.*|  File ".*(\n {4}.*)+')
_CALL_OF_ERROR = re.compile(r'\berror"?\(.*', re.IGNORECASE | re.DOTALL)
_STRING = re.compile(r"'[^']*('|$)")
_MOST_OFFENDERS = 20
_MOST_ROWS_OF_A_HOP = 50


class ExpectSteps:
    """Plays `expect`, `none` and `build` steps."""

    def __init__(self, products: Products, session: Session, record: Record, scratch: Path) -> None:
        self._products = products
        self._session = session
        self._record = record
        self._scratch = scratch
        self._confirmed: dict[str, int] = {}
        """When each table landed that was then as expected, in every row and column."""

    def table(self, name: str, where: Location) -> tuple[Contract, Expose]:
        contract = self._contract(name.partition("/")[0], where)
        return contract, expose_named(contract, name, where)

    def build(self, step: BuildStep) -> None:
        self._session.relax_rules(of_rows=True)
        try:
            self._session.build(self._contract(step.product, step.location), step.location)
        except Broken as broken:
            if step.error is None or broken.product != step.product or broken.needs_permission:
                raise
            self._match_error(step, step.error, broken)
        else:
            if step.error is not None:
                headline = f"{step.product} was built, but should have failed with {step.error!r}"
                raise Failure(headline, location=step.location, product=step.product)

    def expect(self, step: Expect) -> None:
        self._session.relax_rules(of_rows=True)
        tables = [(each, *self.table(each.table, each.location)) for each in step.expectations]
        for expectation, contract, expose in tables:
            self._refuse_given(contract, expose, expectation.location)
        for expectation, contract, expose in tables if step.builds_first else ():
            with self._showing_earlier_fault(tables):
                self._session.ensure(contract, expose, expectation.location)
        # In the order of their builds, so that a failure names the first hop that went wrong.
        tables.sort(key=lambda table: self._session.history.built_at(table_name(*table[1:])))
        for expectation, contract, expose in tables:
            if not step.builds_first:
                self.refuse_stale(contract, expose, expectation.location)
            self._hold(expectation, contract, expose)

    def expect_none(self, step: NoRows, workspace: Workspace) -> None:
        """`workspace` is the user's own, which knows the tables that no step has named."""
        self._session.relax_rules(of_rows=True)
        for query in step.queries:
            self._hold_none(query, workspace, builds_first=step.builds_first)

    def hops_rows(self) -> Iterator[str]:
        """Each table that was given or built, in that order."""
        for name in self._session.history.landed:
            heading = f"{name} {'was given' if name in self._session.history.given else 'landed'}"
            try:
                with self.rows_of(name, Location(Path())) as landed:
                    yield first_rows(landed, heading, _MOST_ROWS_OF_A_HOP)
            except (Broken, FluidError):
                yield f"{heading}, but its rows cannot be read."

    def rows_of(self, name: str, where: Location) -> AbstractContextManager[LandedTable]:
        """By its full name, which may be that of an explicit input that was given."""
        products = self._products
        if name in self._session.stand_ins:
            return self._session.read_input(name, where)
        contract = products.contract(products.file_of(name.partition("/")[0], where), where)
        expose = expose_named(contract, name, where)
        return self._session.read(contract, expose, where)

    def _hold_none(self, query: Node, workspace: Workspace, *, builds_first: bool) -> None:
        context, session, where = self._products.context, self._session, query.location
        sql = TableQuery(context, query, self._scratch)
        names = sql.tables(session.history.landed, workspace)
        built = [
            self.table(name, where) for name in names.values() if name not in session.history.given
        ]
        if not built:
            message = "`none` reads no table that is built, so it says nothing of any product"
            raise ScenarioError(message, where, "Query a table that the case does not give.")
        for contract, expose in built:
            (session.ensure if builds_first else self.refuse_stale)(contract, expose, where)
            self._record.asserts(table_name(contract, expose), ())
        for view, name in names.items():
            with self.rows_of(name, where) as landed:
                sql.add(view, landed.cursor, landed.sql)
        with sql.rows() as found:
            if found.count():
                faults = [first_rows(found, "It gave", _MOST_OFFENDERS)]
                if self._record.updates:
                    faults.append("--fluid-update left it: `none` has no rows to rewrite")
                raise self._failure("the `none` query gave rows", faults, where, built)

    @contextmanager
    def _showing_earlier_fault(
        self, tables: list[tuple[Expectation, Contract, Expose]]
    ) -> Iterator[None]:
        """Wrong rows upstream are the likelier cause of a build that fails further down."""
        try:
            yield
        except Broken:
            for expectation, contract, expose in tables:
                if self._session.history.has_landed(table_name(contract, expose)):
                    self._hold(expectation, contract, expose)
            raise

    def _contract(self, product: str, where: Location) -> Contract:
        file = self._products.file_of(product, where)
        self._record.is_about(product)
        with blaming(product):
            return self._products.contract(file, where)

    def _match_error(self, step: BuildStep, wanted: str, broken: Broken) -> None:
        error, context = broken.error, self._products.context
        text = redact(f"{error.event}: {error.as_text(context.directory)}", context.variables)
        if not any(wanted in part for part in _own_words(error)):
            headline = f"{step.product} failed, but not with {wanted!r}"
            raise Failure(headline, text, location=step.location, product=step.product)

    def _refuse_given(self, contract: Contract, expose: Expose, where: Location) -> None:
        if (name := table_name(contract, expose)) in self._session.history.given:
            message = f"the case gives {name} itself, so expecting it could never fail"
            raise ScenarioError(message, where, "Expect a product that is built from it.")

    def refuse_stale(self, contract: Contract, expose: Expose, where: Location) -> None:
        name, fix = table_name(contract, expose), f"Add the step `build: {contract.id}` first."
        if contract.builds and not self._session.history.has_landed(name):
            raise ScenarioError(f"{name} has not landed", where, fix)
        if cause := self._session.change_since_landing(contract, expose):
            raise ScenarioError(f"{name} is stale: {cause}", where, fix)

    def _hold(self, expectation: Expectation, contract: Contract, expose: Expose) -> None:
        name, where = table_name(contract, expose), expectation.location
        if expectation.cte:
            self._hold_cte(expectation.cte, expectation, contract, expose)
            return
        with self._session.read(contract, expose, where) as landed:
            faults = self._row_faults(landed, expose, expectation, name)
        if expectation.valid:
            broken = errors_in(self._session.broken_rules(contract, expose, where))
            faults += [each.as_text(self._products.context.directory) for each in broken]
        if faults:
            headline = f"{expectation.table} is not as expected"
            raise self._failure(headline, faults, where, [(contract, expose)])

    def _hold_cte(
        self, cte: str, expectation: Expectation, contract: Contract, expose: Expose
    ) -> None:
        name, where = table_name(contract, expose), expectation.location
        with self._session.read_cte(contract, expose, cte, where) as rows:
            keyless = replace(expose, columns=tuple(rows.columns), rules=())
            faults = self._row_faults(rows, keyless, expectation, name)
        if faults:
            headline = f"the CTE {cte} of {expectation.table} is not as expected"
            raise self._failure(headline, faults, where, [(contract, expose)])

    def _failure(
        self,
        headline: str,
        faults: list[str],
        where: Location,
        tables: list[tuple[Contract, Expose]],
    ) -> Failure:
        """It names a product only if all that this one read was given, or was as expected."""
        session = self._session
        sound = [
            name for name, tick in self._confirmed.items() if session.history.built_at(name) == tick
        ]
        sound = [name for name in sound if name not in (table_name(*each) for each in tables)]
        hops = {name for table in tables for name, _ in session.plan.hops(*table, beyond=sound)}
        ran = [name.partition("/")[0] for name in session.history.landed if name in hops]
        suspects = list(dict.fromkeys(ran or [contract.id for contract, _ in tables]))
        if len(suspects) == 1:
            return Failure(headline, "\n\n".join(faults), location=where, product=suspects[0])
        note = f"The fault may be in any hop that ran: {', '.join(suspects)}."
        advice = "" if self._record.is_verbose else " -v shows the rows of each."
        return Failure(headline, "\n\n".join([*faults, note + advice]), location=where)

    def _row_faults(
        self, landed: LandedTable, expose: Expose, expectation: Expectation, name: str
    ) -> list[str]:
        record, source = self._record, expectation.rows
        is_new = record.updates and isinstance(source, RowFile) and not source.path.exists()
        comparison = None
        if source is not None and not is_new:
            comparison = compare_rows(landed, expose, expectation, self._scratch)
        record.asserts(name, comparison.columns if comparison and not expectation.cte else ())
        faults = []
        count = None if expectation.count is None else landed.count()
        if count != expectation.count:
            faults.append(f"expected {expectation.count} row(s), and {count} landed")
        if comparison and comparison.diff.difference:
            faults.append(comparison.diff.as_text(whole=record.is_verbose))
        is_whole = comparison and len(comparison.columns) == len(landed.columns)
        if is_whole and not (faults or expectation.contains or expectation.cte):
            self._confirmed[name] = self._session.history.built_at(name)
        if not record.updates:
            return faults
        from fluid.api import revise

        revision, obstacle = revise(expectation, landed, comparison, count, self._scratch)
        record.revisions += revision
        return [*faults, f"--fluid-update left it: {obstacle}"] if obstacle else []


def _own_words(error: FluidError) -> Iterator[str]:
    """What an error says, less its place and the code that it quotes.

    Else a case could pass by naming its contract's file, or on a typo beside its `error('...')`.
    """
    said = [type(error).__name__, f"{error.event}: {error.message}", error.why, error.fix]
    said += [part for found in error.findings for part in (found.code, found.message)]
    said += [text for label, text in error.details.items() if label != "sql"]
    for part in filter(None, said):
        yield _CALL_OF_ERROR.sub(lambda call: _STRING.sub("", call[0]), _QUOTED_CODE.sub("", part))

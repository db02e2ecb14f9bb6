"""The session of one test, which works in its copy and on the emulators, and its `given` steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from fluid.api import (
    Contract,
    Fixture,
    Given,
    Landing,
    Location,
    ResolvedBuild,
    Rewrite,
    ScenarioError,
    Session,
    Setup,
    Table,
    Upstream,
    Workspace,
    blaming,
    fixture_rows,
    landed_exposes,
)
from pytest_fluid.scenario.environment import Surroundings
from pytest_fluid.scenario.products import Products, expose_named

_Part = TypeVar("_Part")
_Found = TypeVar("_Found")


class CaseSession(Session):
    def __init__(
        self, products: Products, surroundings: Surroundings, rewrite: Rewrite | None, scratch: Path
    ) -> None:
        super().__init__(products.workspace, rewrite, scratch)
        self.relax_rules(of_rows=False)
        self._products = products
        self._surroundings = surroundings

    @property
    def workspace(self) -> Workspace:
        """It grows by the products that the test names."""
        return self._products.workspace

    def once(self, resolve: Callable[[_Part], _Found], part: _Part, name: str) -> _Found:
        """Cases in memory change no file, so those that see the same products share each answer."""
        # A cloud's table keeps the variables of the test that made it.
        if not self.is_in_memory or self.stand_ins or not self._products.are_all_local():
            return resolve(part)
        answers, key = self._products.copy.answers, (self._products.present, id(part), name)
        if key not in answers:
            # With the part itself, so that its id stays its own.
            answers[key] = part, resolve(part)
        found: _Found = answers[key][1]
        return found

    def prepare(self, table: Table, where: Location | None) -> None:
        if table.local_file:
            self.once(partial(self._products.prepare, where=where), table, "prepared")
        else:
            self._products.prepare(table, where)

    def may_use(self, file: Path) -> bool:
        return self._products.holds(file)

    def upstream_contract(self, upstream: Upstream, where: Location | None) -> Contract:
        return self._products.contract(upstream.contract.file, where)

    def before_build(self, resolved: ResolvedBuild, where: Location | None) -> None:
        copy = self._products.copy
        if resolved.build.sql is None and resolved.build.pattern != "acquisition":
            self._products.bring_all()
        if any(source.startswith("s3://") for source in resolved.remote_sources):
            self._surroundings.service("s3")
        copy.will_write(resolved.contract.folder / ".fluid")
        for landing in resolved.landings:
            self.prepare(landing.table, where)
            if file := landing.table.local_file:
                copy.will_write(file)
        self.validate(resolved.contract)

    def before_giving(self, contract: Contract, landing: Landing) -> None:
        """An expose that no build writes may have committed files, which the next test needs."""
        copy, table = self._products.copy, landing.table
        if table.local_file is None or self.is_in_memory:
            return
        copy.will_write(table.local_file)
        is_built = landing.expose in landed_exposes(self.workspace, contract)
        for file in () if is_built else table.local_files():
            copy.may_change_anything()
            file.unlink()


class GivenSteps:
    """Plays `given` steps: rows land at an expose's binding, or stand in for an explicit input."""

    def __init__(self, products: Products, session: Session, setup: Setup) -> None:
        self._products = products
        self._session = session
        self._setup = setup

    def give(self, step: Given) -> None:
        given: set[str] = set()
        for fixture in chain.from_iterable(map(self._as_inputs, step.fixtures)):
            if self._is_tested(fixture, step.unless):
                continue
            if (name := self._give(fixture)) in given:
                message = f"{name} is given twice, under two names"
                raise ScenarioError(message, fixture.location, "Merge the two, or remove one.")
            given.add(name)

    def _as_inputs(self, fixture: Fixture) -> list[Fixture]:
        """Rows for another mesh's product stand in for each input that binds it."""
        inputs = self._products.inputs_binding(fixture.table)
        return [replace(fixture, table=name) for name in inputs] or [fixture]

    def _is_tested(self, fixture: Fixture, tested: Sequence[str]) -> bool:
        product, _, name = fixture.table.partition("/")
        exposes = {each.partition("/")[2] for each in tested if each.partition("/")[0] == product}
        if not (exposes and name):
            return bool(exposes)
        file = self._products.file_of(product, fixture.location)
        with blaming(product):
            contract = self._products.contract(file, fixture.location)
        # Else it names an explicit input, which the tested product needs.
        return contract.expose(name) is not None and not exposes.isdisjoint(("", name))

    def _give(self, fixture: Fixture) -> str:
        """Gives the table's full name."""
        session, where = self._session, fixture.location
        product, _, name = fixture.table.partition("/")
        file = self._products.file_of(product, where)
        with blaming(product):
            contract = self._products.contract(file, where)
        rows = fixture_rows(session.context, fixture, self._setup, session.scratch)
        if name and not contract.expose(name):
            self._products.copy.will_write(contract.folder / ".fluid")
            meshes = {id: mesh.path for id, mesh in self._setup.meshes.items()}
            if given := session.give_input(contract, name, rows, meshes, where):
                return given
        return session.give(contract, expose_named(contract, fixture.table, where), rows, where)

"""The products of one test, found by the names that the test uses, in its copy."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fluid.api import (
    Context,
    Contract,
    Expose,
    FluidError,
    Location,
    Project,
    ScenarioError,
    Table,
    Workspace,
    local_files,
    open_table,
    suggestion,
)
from pytest_fluid.scenario.environment import Surroundings
from pytest_fluid.scenario.workspace_copy import Copy


class Products:
    def __init__(
        self, origin: Project, copy: Copy, surroundings: Surroundings, context: Context, env: str
    ) -> None:
        self.context = context
        self.env = env
        self.copy = copy
        self._origin = origin
        self._surroundings = surroundings
        self.present: frozenset[Path] = frozenset()
        self._is_whole = False
        self.workspace = Workspace(context, context.directory, [])

    def bring(self, files: Iterable[Path]) -> None:
        """Make these contracts of the origin, and all that they need, part of the copy."""
        needed = {each for file in files for each in self._origin.needs(file, self.env)}
        if new := needed - self.present:
            self.copy.bring(self._origin, new)
            self.present |= new
            self.workspace = self.copy.workspace(self.context, self.present)
            # Under any env, SQL may name the file that a local build left.
            unswept = {(file, env) for file in new for env in (self.env, "local")} - self.copy.swept
            if unswept:
                self._bring_inputs(new)
            for file, env in unswept:
                self._remove_landed_outputs(self.copy.of(file), env)
            self.copy.swept |= unswept

    def bring_named(self, names: Iterable[str]) -> None:
        if not self._is_whole:
            index = self._origin.workspace.index
            self.bring(file for name in names for file in index.files_of(name.partition("/")[0]))

    def bring_all(self) -> None:
        """For a step that may read or change any file. Call it again after each such step."""
        if not self._is_whole:
            self.bring(self._origin.workspace.known_files)
            self.copy.may_change_anything()
            self._is_whole = True
        self.workspace = Workspace(self.context, self.context.directory)

    def file_of(self, product_id: str, where: Location) -> Path:
        self.bring_named([product_id])
        files = self.workspace.index.files_of(product_id)
        if len(files) > 1:
            message = f"{product_id} is declared by {' and '.join(map(str, files))}"
            raise ScenarioError(message, where, "Give each product an id of its own.")
        if not files:
            index = (self.workspace if self._is_whole else self._origin.workspace).index
            broken = "".join(f"; could not load {file}" for file in index.unidentified)
            message = f"the workspace has no product {product_id!r}{broken}"
            raise ScenarioError(message, where, suggestion(product_id, index.ids))
        return files[0]

    def inputs_binding(self, table: str) -> list[str]:
        return self._origin.inputs_binding(table, self.env)

    def contract(self, file: Path, where: Location | None) -> Contract:
        contract = self.workspace.contract(file, self.env)
        if not contract.document.has_env:
            message = f"{contract.id} has no env {self.env!r}, so its base would be tested instead"
            raise ScenarioError(message, where, f"Add overlays/{self.env}.yaml beside {file}.")
        return contract

    def prepare(self, table: Table, where: Location | None) -> None:
        """Start the table's service, or make sure that its file is the copy's own."""
        if (file := table.local_file) is None:
            self._surroundings.serve(table)
        elif not self.holds(file):
            message = f"a test may not use {file}, which is outside its copy of the workspace"
            raise ScenarioError(message, where, "Bind a relative path, or test another env.")

    def are_all_local(self) -> bool:
        """Whether each table of the products brought so far is a file."""
        answers, key = self.copy.answers, (self.present, self.env)
        if key not in answers:
            tables = self.tables(self.workspace.known_files, self.env)
            answers[key] = all(table.local_file for _, _, table in tables)
        return bool(answers[key])

    def holds(self, path: Path) -> bool:
        return f"{os.path.realpath(path)}{os.sep}".startswith(f"{self.copy.folder}{os.sep}")

    def tables(self, files: Iterable[Path], env: str) -> Iterator[tuple[Contract, Expose, Table]]:
        """Each table that can be told. What is wrong with the others is for a build to say."""
        for file in files:
            with suppress(FluidError):
                contract = self.workspace.contract(file, env)
                for expose in contract.exposes:
                    with suppress(FluidError):
                        yield contract, expose, open_table(self.context, contract, expose)

    def _bring_inputs(self, files: set[Path]) -> None:
        """What these contracts may read from folders of output, which are not copied whole."""
        origin, named = self._origin, set[Path]()
        for file in files:
            with suppress(FluidError):
                named.update(origin.paths_named_by(origin.workspace.document(file, self.env)))
            named.update(origin.roots if origin.may_read_anything(file, self.env) else ())
            named.update(local_files(origin.workspace, file, self.env, landed=False))
        landed = {
            output
            for file in self.present
            for env in {self.env, "local"}
            for output in local_files(origin.workspace, file, env, landed=True)
        }
        self.copy.bring_from_output_folders(origin, named, landed)
        self.copy.bring_from_repository(origin, named)

    def _remove_landed_outputs(self, contract_file: Path, env: str) -> None:
        """A stale file must never make a test pass. Data that no build writes is kept."""
        for file in local_files(self.workspace, contract_file, env, landed=True):
            if self.holds(file):
                file.unlink(missing_ok=True)


def expose_named(contract: Contract, table: str, where: Location) -> Expose:
    _, slash, name = table.partition("/")
    known = [expose.id for expose in contract.exposes]
    if not slash and len(known) > 1:
        fix = f"Name one, as in {contract.id}/{known[0]}."
        raise ScenarioError(f"{contract.id} has several exposes", where, fix)
    expose = contract.expose(name) if slash else contract.exposes[0]
    if expose is None:
        raise ScenarioError(f"{contract.id} has no expose {name!r}", where, suggestion(name, known))
    return expose

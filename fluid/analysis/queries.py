"""The products of a workspace in each env, and each build's SQL with the names that it may read."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from fluid.contract.loader import USUAL_ENVS, is_env_name, overlay_envs
from fluid.contract.model import Build, Column, Consume, Contract, Expose
from fluid.contract.nodes import Node
from fluid.contract.placeholders import variables_named_in
from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.engine.confinement import allowed_folders, confine, home_folders, matching_files
from fluid.engine.executors import is_spark
from fluid.engine.landing import landed_expose
from fluid.engine.resolve import stages_of
from fluid.engine.sql.inputs import ExplicitInput, resolve_inputs
from fluid.engine.sql.resolve import Stage, as_one_script, inline_script, refuse_other_executor
from fluid.rows.inline import type_when_empty
from fluid.sql.connection import shape_of, trusted_cursor
from fluid.sql.quoting import identifier
from fluid.sql.statements import Script, Statement, tokens_of
from fluid.workspace.pinned import pinned_expose
from fluid.workspace.workspace import Workspace

# The products of a workspace, in each env that somebody wrote an overlay for.


class Products:
    """A contract that does not load is absent here; validation says why."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._loaded: dict[tuple[Path, str | None], Contract | None] = {}
        self._overlays: dict[Path, set[str]] = {}

    @cached_property
    def envs(self) -> list[str | None]:
        """None, for the base contracts, and then each overlay's name."""
        named = {env for file in self.workspace.files for env in self.overlays_of(file)}
        return [None, *sorted(named | self._expected_envs)]

    def overlays_of(self, file: Path) -> set[str]:
        if file not in self._overlays:
            self._overlays[file] = overlay_envs(file, self._known_envs)
        return self._overlays[file]

    def contract(self, file: Path, env: str | None) -> Contract | None:
        """Under an env that it has no overlay for, a product is its base."""
        key = file, env if env and env in self.overlays_of(file) else None
        if key not in self._loaded:
            self._loaded[key] = None
            with suppress(FluidError):
                self._loaded[key] = self.workspace.contract(*key)
        return self._loaded[key]

    def contracts(self, env: str | None) -> Iterator[Contract]:
        return filter(None, (self.contract(file, env) for file in self.workspace.files))

    def upstream(self, entry: Consume, env: str | None) -> tuple[Contract, Expose] | None:
        files = self.workspace.index.files_of(entry.product_id)
        contract = self.contract(files[0], env) if len(files) == 1 else None
        expose = contract.expose(entry.expose_id) if contract else None
        return (contract, expose) if contract and expose else None

    def pinned(self, entry: Consume | None) -> Expose | None:
        """A federated upstream's expose, if its saved contract is there and sound."""
        with suppress(FluidError):
            return pinned_expose(self.workspace, entry) if entry else None
        return None

    def only_moves(self, env: str) -> bool:
        """Whether the env's overlays leave every query, column and rule as the base has it."""
        files = self.workspace.known_files
        return all(_logic(self.contract(f, None)) == _logic(self.contract(f, env)) for f in files)

    def expects(self, file: Path, env: str) -> bool:
        names = (file.parent.name, self.workspace.index.id_of(file))
        return any(env in self._expected.get(name, ()) for name in names)

    @cached_property
    def _known_envs(self) -> set[str]:
        return {*USUAL_ENVS, *self._expected_envs}.union(*map(overlay_envs, self.workspace.files))

    @cached_property
    def _expected(self) -> dict[str | None, list[str]]:
        with suppress(FluidError):
            if node := self.workspace.settings.find("expected-environments"):
                lists = node.entries.items()
                return {name: [str(env.value) for env in envs.items] for name, envs in lists}
        return {}

    @cached_property
    def _expected_envs(self) -> set[str]:
        return {env for envs in self._expected.values() for env in envs if is_env_name(env)}


def _logic(contract: Contract | None) -> object:
    if contract is None:
        return None
    tables = [(expose.id, expose.columns, expose.rules) for expose in contract.exposes]
    return contract.consumes, contract.builds, tables


# A build's SQL with the names that it may read, whether or not its bindings resolve.


Shape = tuple[tuple[str, str], ...]
"""Each column's name and DuckDB type."""

Views = Mapping[str, Shape]
"""By lower-case name."""

_ANY_VALUE = "1"
"""Stands in for an unset variable: it parses as a number and inside a string."""


@dataclass(frozen=True, slots=True)
class Query:
    contract: Contract
    build: Build
    expose: Expose
    """Where its result lands."""
    script: Script
    entries: Mapping[str, Consume]
    """The `consumes[]` entries that it reads, by lower-case view name."""
    inputs: Mapping[str, ExplicitInput]
    home: list[Path]
    declarable: list[Path]
    has_stand_ins: bool

    @property
    def tokens(self) -> list[str]:
        statements = (*self.script.setup, self.script.query)
        return [token for statement in statements for token in tokens_of(statement.sql)]


def queries_of(workspace: Workspace, contract: Contract, build: Build) -> list[Query]:
    """One for each expose that the build lands by SQL. None if it is refused before any SQL."""
    if not (contract.exposes and _has_sql(build)):
        return []
    context, home = workspace.context, home_folders(workspace, contract)
    stand_ins = dict.fromkeys(unset_variables(context, build.node), _ANY_VALUE)
    context = (
        replace(context, variables={**context.variables, **stand_ins}) if stand_ins else context
    )
    try:
        refuse_other_executor(build)
        scripts = _landing_scripts(context, contract, build)
        declarable = [*home, *workspace.upstream_roots, *allowed_folders(context)]
        given = {i.name.lower(): i for i in resolve_inputs(context, contract, build, declarable)}
    except FluidError:
        return []
    return [
        Query(
            contract=contract,
            build=build,
            expose=expose,
            script=script,
            entries={name.lower(): e for name, e in script.views_of(contract.consumes, given)},
            inputs={name: each for name, each in given.items() if script.reads(name)},
            home=home,
            declarable=declarable,
            has_stand_ins=bool(stand_ins),
        )
        for expose, script in scripts
    ]


def _has_sql(build: Build) -> bool:
    stages = build.node.each("properties", "stages")
    return build.sql is not None or any(stage.find("properties", "sql") for stage in stages)


def _landing_scripts(
    context: Context, contract: Contract, build: Build
) -> list[tuple[Expose, Script]]:
    """A stage's script is its own SQL, after statements that define the stages before it."""
    if is_spark(build):
        from fluid.engine.spark.query import spark_script

        return [(landed_expose(contract, build), spark_script(context, contract, build))]
    before: list[Stage] = []
    scripts = []
    for number, each in enumerate(stages_of(build)):
        stage = Stage((each.id, *each.outputs), inline_script(context, each), None)
        script = as_one_script([*before, stage]) if before else stage.script
        if any(map(contract.expose, each.outputs)):
            scripts.append((landed_expose(contract, each), script))
        before.append(_stored(stage, f"fluid_stage_{number}"))
    return scripts or [(landed_expose(contract, build), script)]


def _stored(stage: Stage, table: str) -> Stage:
    """The stage as statements that leave its rows under its names."""
    query = stage.script.query
    views = (
        f"CREATE OR REPLACE TEMP VIEW {identifier(name)} AS FROM {table}" for name in stage.names
    )
    statements = [
        *stage.script.setup,
        replace(query, sql=f"CREATE TEMP TABLE {table} AS {query.sql}"),
        *(Statement(view, query.location) for view in views),
    ]
    script = replace(stage.script, setup=tuple(statements[:-1]), query=statements[-1])
    return replace(stage, script=script)


def unset_variables(context: Context, node: Node) -> list[str]:
    return sorted(name for name in variables_named_in(node) if name not in context.variables)


def declared_shape(columns: tuple[Column, ...]) -> Shape:
    named = {column.name.lower(): column for column in columns}
    return tuple((column.name, type_when_empty(column)) for column in named.values())


def input_shape(context: Context, query: Query, given: ExplicitInput) -> Shape | None:
    """The declared columns, and the others of the local file, which a build reads too."""
    declared = declared_shape(given.columns)
    in_file = _file_shape(context, query, given)
    names = {name.lower() for name, _ in declared}
    return (*declared, *(pair for pair in in_file if pair[0].lower() not in names)) or None


def _file_shape(context: Context, query: Query, given: ExplicitInput) -> Shape:
    files = matching_files(given.source) if isinstance(given.source, Path) else []
    if not files:
        return ()
    with trusted_cursor(context) as cursor, TemporaryDirectory(prefix="fluid-check-") as scratch:
        for file in files:
            confine(file, query.declarable, given.location)
        try:
            return tuple(shape_of(cursor, given.rows(cursor, files, Path(scratch)).sql))
        except duckdb.Error:
            return ()

"""The tables of one version of a workspace, with what a search needs to know of each."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from fluid.contract.foreign_keys import foreign_keys_of
from fluid.contract.loader import find_overlay
from fluid.contract.model import Column, Contract, Expose
from fluid.contract.types import Family, family_of
from fluid.core.context import Bounds, discard
from fluid.core.errors import FluidError
from fluid.engine.confinement import matching_files
from fluid.engine.resolve import resolve_build
from fluid.engine.resolved import Execution, ResolvedBuild
from fluid.engine.rules import CheckFilter, no_check
from fluid.engine.sql.inputs import upstream_expose
from fluid.engine.sql.resolve import SqlBuild
from fluid.rows.inline import type_when_empty
from fluid.rows.reader import read_rows
from fluid.search.chains import Chain, Feed, Step
from fluid.search.domains import Input, Source, expose_of, spelling_of
from fluid.search.results import Result, fetched
from fluid.sql.connection import trusted_cursor
from fluid.sql.flows import Flow
from fluid.sql.lineage import lineage_of
from fluid.sql.scopes import OpaqueError
from fluid.sql.tree import SqlTree
from fluid.stores.bindings import open_table
from fluid.stores.local import LocalTable
from fluid.workspace.pinned import pinned_input
from fluid.workspace.workspace import Workspace

_BOUNDS = Bounds(seconds=5, megabytes=500)
_SAMPLE_ROWS = 200


class Pipeline:
    """The tables of one version of a workspace, under one env, each resolved when asked for."""

    def __init__(
        self,
        workspace: Workspace,
        env: str | None,
        scratch: Path,
        fetch: Callable[[SqlBuild], bool] = lambda _: False,
        newer: "Pipeline | None" = None,
        judged: CheckFilter = no_check,
    ) -> None:
        """For a copy that lacks data files: `fetch` puts in place those that SQL reads, and says
        whether it did, and the sources' samples are those of `newer`.
        """
        self._newer = newer
        self._fetch = fetch
        context = workspace.context
        # Resolving a Python or dbt build runs none of it.
        quiet = replace(context, sink=discard, may_run_code=True, bounds=context.bounds or _BOUNDS)
        # On a few rows further threads only cost, and leave the order of rows to luck.
        quiet = replace(quiet, variables={**context.variables, "FLUID_DUCKDB_THREADS": "1"})
        self.workspace = workspace.among(quiet, workspace.known_files)
        self.env = env
        self._site = Execution(quiet, scratch, judged)
        self._builds: dict[str, dict[str, ResolvedBuild | FluidError]] = {}
        self._steps: dict[int, Step] = {}
        self._samples: dict[str, Result] = {}
        self._inputs: dict[str, tuple[SqlBuild, str]] = {}
        self._pins: dict[tuple[int, str], Expose | None] = {}
        self._ancestors: dict[str, frozenset[str]] = {}

    def contract(self, product: str) -> Contract | None:
        """None also if it does not load."""
        for file in self.workspace.index.files_of(product)[:1]:
            with suppress(FluidError):
                return self.contract_in(file)
        return None

    def contract_in(self, file: Path) -> Contract:
        has_env = self.env is not None and find_overlay(file, self.env)
        return self.workspace.contract(file, self.env if has_env else None)

    @cached_property
    def contracts(self) -> list[Contract]:
        return list(filter(None, map(self.contract, self.workspace.index.ids)))

    def builds(self, product: str) -> Mapping[str, ResolvedBuild | FluidError]:
        """By the table that each lands. An error is why one cannot be resolved."""
        if product not in self._builds:
            contract = self.contract(product)
            self._builds[product] = dict(
                self._resolved(contract) if contract else self._unloadable(product)
            )
        return self._builds[product]

    def build(self, table: str) -> ResolvedBuild | FluidError | None:
        return self.builds(product_of(table)).get(table)

    def step(self, table: str) -> Step | None:
        build = self.build(table)
        if not isinstance(build, SqlBuild):
            return None
        if id(build) not in self._steps:
            self._steps[id(build)] = Step(build, dict(self._reads(build)), self._site)
        return self._steps[id(build)]

    def reads(self, table: str) -> list[str]:
        step = self.step(table)
        return list(step.reads.values()) if step else []

    def ancestors(self, table: str) -> frozenset[str]:
        """The tables that it is made from by SQL, at any distance."""
        if table not in self._ancestors:
            # A circle ends here, and is `check`'s to report.
            self._ancestors[table] = frozenset()
            reads = self.reads(table)
            self._ancestors[table] = frozenset(reads).union(*map(self.ancestors, reads))
        return self._ancestors[table]

    def expose(self, table: str) -> Expose | None:
        if table in self._inputs:
            return self._input_expose(*self._inputs[table])
        contract = self.contract(product_of(table))
        return contract.expose(table.partition("/")[2]) if contract else None

    def files(self, table: str) -> list[Path]:
        """Those of an entry of `parameters.inputs`, unless rows are drawn in their place."""
        is_drawn = table in self._inputs and self._pinned(*self._inputs[table])
        return [] if is_drawn else self._local_files(table)

    def _local_files(self, table: str) -> list[Path]:
        build, name = self._inputs.get(table, (None, ""))
        sources = (each.source for each in (build.inputs if build else ()) if each.name == name)
        return [
            file
            for source in sources
            if isinstance(source, Path)
            for file in matching_files(source)
        ]

    def shape(self, table: str) -> Result:
        """Its columns with DuckDB's types. Where a contract leaves those open, a sample's."""
        expose = self.expose(table)
        if expose is None or not expose.columns or self.files(table):
            return replace(self.samples(table), rows=())
        is_open = any(column.type.duckdb is None for column in expose.columns)
        sample = self.samples(table) if is_open else Result()
        sampled = dict(zip(map(str.lower, sample.columns), sample.types, strict=True))
        types = (
            c.type.duckdb or _open_type(c, sampled.get(c.name.lower())) for c in expose.columns
        )
        return Result(tuple(column.name for column in expose.columns), types=tuple(types))

    def contract_of_rows(self, table: str) -> Expose | None:
        """What drawn rows must meet. With no schema, or for a file, what its sample suggests."""
        expose = self.expose(table)
        if expose and expose.columns and not self.files(table):
            return expose
        sample = self.samples(table)
        return (
            _suggested(sample) if sample.columns else expose if expose and expose.columns else None
        )

    def feed(self, table: str) -> Feed:
        """Raises `FluidError` if nothing tells its columns."""
        shape, expose = self.shape(table), self.expose(table)
        if not shape.columns:
            reader = self._inputs.get(table)
            node = reader[0].build.node if reader else expose.node if expose else None
            raise FluidError(
                "generated_no_schema",
                f"{table} has neither a schema nor sample rows",
                location=node.location if node else None,
                fix="Give it a schema, or check the path of its file.",
            )
        return Feed(table, shape.columns, shape)

    def source(self, table: str) -> Source:
        exposes = tuple(filter(None, [self.contract_of_rows(table)]))
        return Source(
            exposes, self.samples(table).records(), references=tuple(self.references(table))
        )

    def alone(self, table: str) -> tuple[Chain, dict[str, Source]]:
        """Just the SQL build that lands it, with a source for all that it reads."""
        step = self.step(table)
        assert step is not None
        feeds = {name: self.feed(name) for name in step.reads.values() if not self.files(name)}
        steps = {step.table_of(landing): step for landing in step.build.landings}
        sources = fixed_sources(self, [step]) | {name: self.source(name) for name in feeds}
        return Chain(table, steps, feeds), sources

    def references(self, table: str) -> Iterator[tuple[str, str, str]]:
        """Each foreign key, as a column, and the table and column that it refers to.

        A column that only copies one with a foreign key has that key too.
        """
        yield from (declared := list(self._declared_keys(table)))
        own = {column.lower() for column, _, _ in declared}
        ancestors = self.ancestors(table)
        if table in ancestors or not any(any(self._declared_keys(each)) for each in ancestors):
            return
        for column, source, name in self._copies(table):
            inherited = (each for each in self.references(source) if each[0].lower() == name)
            if column.lower() not in own:
                yield from ((column, parent, key) for _, parent, key in inherited)

    def _declared_keys(self, table: str) -> Iterator[tuple[str, str, str]]:
        expose = self.expose(table)
        for key in foreign_keys_of(expose) if expose else ():
            if target := key.target_among(self.contracts):
                yield key.column.name, f"{target.contract.id}/{target.expose.id}", target.column

    def _copies(self, table: str) -> Iterator[tuple[str, str, str]]:
        """Each column that holds only values of one that is read, with that table and column."""
        step, expose = self.step(table), self.expose(table)
        if not (step and expose and len(step.build.stages) == 1):
            return
        script = step.build.script
        if script.setup or step.build.incremental:
            return
        reads = {view.lower(): name for view, name in step.reads.items()}
        views = {v: [c.lower() for c in self.shape(name).columns] for v, name in reads.items()}
        with suppress(OpaqueError):
            result = lineage_of([SqlTree(script.query.sql)], views)
            for column in expose.columns:
                value = result.value(column.name.lower())
                match list(value.flows.items()) if value and not value.is_mixed else []:
                    case [(place, Flow.COPIED)] if place.table in reads:
                        yield column.name, reads[place.table], place.column

    def lookups(self, step: Step) -> Iterator[tuple[str, Result]]:
        """The first rows of each file that the step reads, under a table's name."""
        for table in step.reads.values():
            if self.files(table):
                yield table, self.samples(table)
        for name in step.build.script.files:
            files = matching_files(step.build.directory / name)
            yield f"{step.build.contract.id}/{name}", self._first_rows(files, (), {})

    def samples(self, table: str) -> Result:
        """Its first rows as the files in the workspace give them, or none."""
        if table not in self._samples:
            self._samples[table] = Result()
            self._samples[table] = self._sampled(table)
        return self._samples[table]

    def _unloadable(self, product: str) -> Iterator[tuple[str, FluidError]]:
        """A product whose contract was there but broken must not pass for a new one."""
        now = self._newer.contract(product) if self._newer else None
        if self._newer is None or now is None:
            return
        files = [*self.workspace.index.files_of(product)]
        if now.file.is_relative_to(root := self._newer.workspace.root):
            files += {self.workspace.root / now.file.relative_to(root)} & {
                *self.workspace.index.unidentified
            }
        for file in files[:1]:
            try:
                self.contract_in(file)
            except FluidError as error:
                cause = FluidError(error.event, error.as_findings()[0].message)
                yield from ((table, cause) for table in self._newer.builds(product))

    def _resolved(self, contract: Contract) -> Iterator[tuple[str, ResolvedBuild | FluidError]]:
        for build in contract.builds:
            try:
                resolved = resolve_build(self.workspace, contract, build)
                if isinstance(resolved, SqlBuild) and self._fetch(resolved):
                    resolved = resolve_build(self.workspace, contract, build)
            except FluidError as error:
                names = [name for name in build.outputs if contract.expose(name)]
                for name in names or [expose.id for expose in contract.exposes[:1]]:
                    yield f"{contract.id}/{name}", error
            else:
                yield from ((f"{contract.id}/{e.expose.id}", resolved) for e in resolved.landings)

    def _reads(self, build: SqlBuild) -> Iterator[tuple[str, str]]:
        yield from ((up.view, str(up.entry)) for up in build.upstreams)
        for each in build.inputs:
            consumed = (
                str(e) for e in build.contract.consumes if self._file_of(str(e)) == each.source
            )
            table = next(consumed, None)
            if table is None:
                table = f"{build.contract.id}/{each.name}"
                # An input may be named as its product's expose is.
                table += " (input)" if build.contract.expose(each.name) else ""
                self._inputs[table] = build, each.name
            yield each.name, table

    def _pinned(self, build: SqlBuild, name: str) -> Expose | None:
        if (key := (id(build), name)) not in self._pins:
            declared = next(each.columns for each in build.inputs if each.name == name)
            self._pins[key] = pinned_input(self.workspace, build.contract, name, declared)
        return self._pins[key]

    def _input_expose(self, build: SqlBuild, name: str) -> Expose:
        if pinned := self._pinned(build, name):
            return pinned
        for entry in build.contract.consumes:
            if entry.expose_id.lower() == name.lower():
                with suppress(FluidError):
                    return upstream_expose(self.workspace, build.contract, entry)[1]
        columns = next(each.columns for each in build.inputs if each.name == name)
        return replace(expose_of([]), columns=columns)

    def _file_of(self, table: str) -> Path | None:
        contract, expose = self.contract(product_of(table)), self.expose(table)
        with suppress(FluidError):
            stored = contract and expose and open_table(self.workspace.context, contract, expose)
            return stored.file if isinstance(stored, LocalTable) else None
        return None

    def _sampled(self, table: str) -> Result:
        build, expose, step = self.build(table), self.expose(table), self.step(table)
        if table in self._inputs:
            consumer, name = self._inputs[table]
            [entry] = (each for each in consumer.inputs if each.name == name)
            reader = {"format": entry.format, "options": entry.options}
            pinned, files = self._pinned(consumer, name), self._local_files(table)
            rows = self._first_rows(files, (pinned or entry).columns, reader)
            return _without_secrets(rows, pinned) if pinned else rows
        if step:
            read = {view: name for view, name in step.reads.items() if not self.files(name)}
            views = {
                v: self.samples(t) if self.samples(t).columns else self.shape(t)
                for v, t in read.items()
            }
            result = (
                step.run(views, Input({}))[table]
                if all(v.columns for v in views.values())
                else Result()
            )
            return replace(result, rows=result.rows[:_SAMPLE_ROWS], error=None)
        if self._newer:
            return self._newer.samples(table)
        if expose is None or isinstance(build, FluidError):
            return Result()
        if build is None:
            files, reader = matching_files(file) if (file := self._file_of(table)) else [], {}
        else:
            is_alone = build.build.pattern == "acquisition" and len(build.landings) == 1
            files = [
                f for source in build.local_sources if is_alone for f in matching_files(source)
            ]
            reader = build.build.node.get("properties", "source", "reader", default={})
        return _without_secrets(self._first_rows(files, expose.columns, reader), expose)

    def _first_rows(
        self, files: list[Path], columns: Sequence[Column], reader: Mapping[str, Any]
    ) -> Result:
        format, options = reader.get("format"), reader.get("options") or {}
        with suppress(FluidError, duckdb.Error), trusted_cursor(self._site.context) as cursor:
            if files:
                staging = self._site.staging
                rows = read_rows(
                    cursor, files[:3], columns, staging, format=format, options=options
                )
                return fetched(cursor, f"FROM ({rows.sql}) LIMIT {_SAMPLE_ROWS}")
        return Result()


def product_of(table: str) -> str:
    return table.partition("/")[0]


def files_of(build: SqlBuild) -> list[Path]:
    """Patterns of what it reads. Where a path is not plain: its folder, and each dotted text."""
    if not build.script.hides_files:
        return list(build.local_sources)
    statements = (*build.script.setup, build.script.query)
    tokens = (token for each in statements for token in SqlTree(each.sql).tokens)
    names = (
        t.text for t in tokens if not t.word and "." in t.text.strip("./") and t.text.isprintable()
    )
    guesses = (Path(os.path.normpath(build.directory / name)) for name in names)
    return [*build.local_sources, build.contract.folder / "**" / "*", *guesses]


def fixed_sources(pipeline: Pipeline, steps: Iterable[Step]) -> dict[str, Source]:
    """The files that these steps read, for drawn rows to join."""
    files = (pair for step in steps for pair in pipeline.lookups(step))
    return {
        name: Source((_suggested(rows),), rows.records(), is_fixed=True)
        for name, rows in files
        if rows.rows
    }


def _open_type(column: Column, sampled: str | None) -> str:
    if column.type.family is Family.DECIMAL:
        return type_when_empty(column)
    if sampled and family_of(sampled) is column.type.family:
        return sampled
    return "STRUCT(a VARCHAR)" if column.type.family is Family.STRUCT else type_when_empty(column)


def _suggested(sample: Result) -> Expose:
    """A column with no NULL is taken as required, and the first as a key if it never repeats."""
    columns = []
    for at, (name, kind) in enumerate(zip(sample.columns, sample.types, strict=True)):
        cells = [row[at] for row in sample.rows]
        is_key = at == 0 and None not in cells and len(set(map(repr, cells))) == len(cells) > 1
        columns.append(
            {
                "name": name,
                "type": spelling_of(kind),
                "required": None not in cells,
                "tags": ["primary-key"] if is_key else [],
            }
        )
    return expose_of(columns)


def _without_secrets(sample: Result, expose: Expose) -> Result:
    """With made-up values in each sensitive column, since a search prints the rows it finds."""
    domains, rows = Source((expose,)).domains, [list(row) for row in sample.rows]
    for at, name in enumerate(sample.columns):
        if (column := expose.column(name)) and column.is_sensitive:
            numbers: dict[str, int] = {}
            for row in (row for row in rows if row[at] is not None):
                row[at] = domains[name.lower()].nth(
                    numbers.setdefault(repr(row[at]), len(numbers) + 1)
                )
    return replace(sample, rows=list(map(tuple, rows)))

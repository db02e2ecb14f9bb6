"""Resolve a SQL build to all that it reads and writes. Each refusal comes before any SQL runs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fluid.contract.model import Build, Consume, Contract
from fluid.contract.nodes import Node
from fluid.contract.rules.sovereignty import jurisdiction_of, usual_spelling
from fluid.core.context import Context
from fluid.engine.confinement import allowed_folders, confine, declared_path, home_folders, start_of
from fluid.engine.errors import (
    EmbeddedSqlLandingError,
    EmbeddedSqlSovereigntyError,
    UnsupportedBuildError,
)
from fluid.engine.executors import has_sql_stages
from fluid.engine.landing import refuse_landing_on_input, resolve_landing
from fluid.engine.resolve import stages_of
from fluid.engine.resolved import Landing, ResolvedBuild, Upstream
from fluid.engine.sql.incremental import Incremental, incremental_of
from fluid.engine.sql.inputs import ExplicitInput, resolve_inputs, resolve_upstreams
from fluid.sql.statements import Script, script_of
from fluid.stores.base import Table
from fluid.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Stage:
    names: tuple[str, ...]
    """What later stages call its rows: its own name, and each of its `outputs`."""
    script: Script
    landing: Landing | None


@dataclass(frozen=True, kw_only=True)
class SqlBuild(ResolvedBuild):
    """A build whose SQL runs in the sandbox, over a view for each input."""

    stages: tuple[Stage, ...]
    """A plain query is one stage with no names."""
    script: Script
    """All the stages as one."""
    inputs: tuple[ExplicitInput, ...]
    lineage_only: tuple[Consume, ...]
    directory: Path
    """What the relative paths in the SQL start from."""
    home: list[Path]
    declarable: list[Path]
    incremental: Incremental | None = None

    @property
    def is_staged(self) -> bool:
        return bool(self.stages[0].names)

    @property
    def kind(self) -> str:
        if self.is_staged:
            return f"multi-stage SQL: {' → '.join(stage.names[0] for stage in self.stages)}"
        mode = f", incremental {self.incremental.mode}" if self.incremental else ""
        return f"embedded-SQL / local DuckDB{mode}"

    @property
    def volatility(self) -> str | None:
        if self.script.reads_clock:
            return "its SQL reads the clock"
        if self.script.is_random:
            return "its SQL draws random values"
        if self.script.hides_files:
            return "its SQL may read files that it does not plainly name"
        return super().volatility

    @property
    def may_read_own_output(self) -> bool:
        """Whether only running can tell: a path is computed, or is a folder around the output."""
        files = [file for each in self.landings if (file := each.table.local_file)]
        named = (os.path.realpath(self.directory / name) for name in self.script.files)
        is_around = any(Path(name) in file.resolve().parents for name in named for file in files)
        return bool(files) and (self.script.hides_files or is_around)

    @property
    def is_one_query(self) -> bool:
        """Whether its SQL can stand in a larger query, with its inputs as CTEs."""
        script = self.script
        is_plain = script.is_one_select and script.relations is not None and not script.qualified
        return is_plain and not (self.is_staged or self.incremental or self.may_read_own_output)

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in self.inputs]

    @property
    def hides_inputs(self) -> bool:
        return self.script.hides_files

    def describe_inputs(self) -> list[str]:
        return [
            *(
                f'⬅ consumes {up.entry} as view "{up.view}": {up.table.address}'
                for up in self.upstreams
            ),
            *(f'⬅ input as view "{each.name}": {each.source}' for each in self.inputs),
            *(f"· consumes {entry}: lineage only, not read" for entry in self.lineage_only),
        ]


# The cloud regions that a build uses, against its own `sovereignty` and that of its upstreams.


_ANYWHERE = (None, "Global", "Multi-Region")


def check_sovereignty(
    context: Context, contract: Contract, landing: Landing, upstreams: Sequence[Upstream]
) -> None:
    if policy := _policy_of(contract):
        _check_own(context, policy, landing, [upstream.table for upstream in upstreams])
    for upstream in upstreams:
        if policy := _policy_of(upstream.contract):
            _check_upstream(context, policy, landing, upstream.table)


def held_to_region(contract: Contract, upstream: Upstream) -> Upstream:
    """A policy is judged by the regions that bindings name, so its read must confirm them."""
    if _policy_of(contract) or _policy_of(upstream.contract):
        return replace(upstream, table=upstream.table.with_region_checked())
    return upstream


def _policy_of(contract: Contract) -> Node | None:
    policy = contract.node.find("sovereignty")
    return policy if policy and policy.entries else None


def _check_own(context: Context, policy: Node, landing: Landing, inputs: list[Table]) -> None:
    tables = [landing.table, *inputs]
    region = _region(landing.table)
    _refuse_denied(policy, region)
    for unknown in {r for r in map(_region, tables) if r and jurisdiction_of(r) is None}:
        context.warn("embedded_sql_sovereignty", f"{unknown} has no known jurisdiction")
    breaches = [*_unplaced(tables), *_misplaced(policy, region), *_moved(policy, region, inputs)]
    _enforce(context, policy, breaches)


def _check_upstream(context: Context, policy: Node, landing: Landing, source: Table) -> None:
    """A consumer with no policy of its own must not be a way to take the rows abroad."""
    region = _region(landing.table)
    _refuse_denied(policy, region)
    is_allowed = region in [
        usual_spelling(each) for each in policy.get("allowedRegions", default=[])
    ]
    is_worldwide = policy.get("jurisdiction") in ("Global", "Multi-Region")
    if _is_resident(policy) and _region(source) and not (is_allowed or is_worldwide):
        _enforce(context, policy, [*_unplaced([landing.table]), *_moved(policy, region, [source])])


def _refuse_denied(policy: Node, region: str | None) -> None:
    if region and region in map(usual_spelling, policy.get("deniedRegions", default=[])):
        raise _refusal(policy, [f"the landing is in {region}, which deniedRegions lists"])


def _is_resident(policy: Node) -> bool:
    return policy.get("dataResidency", default=True) and not policy.get("crossBorderTransfer")


def _enforce(context: Context, policy: Node, breaches: list[str]) -> None:
    mode = policy.get("enforcementMode", default="strict")
    if breaches and mode == "strict":
        raise _refusal(policy, breaches)
    for breach in breaches:
        context.log("warning" if mode == "advisory" else "info", "embedded_sql_sovereignty", breach)


def _region(table: Table) -> str | None:
    return table.placement.region if table.placement else None


def _unplaced(tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        if table.placement and table.placement.doubt:
            yield f"{table.address} names no region, so {table.placement.doubt}"


def _misplaced(policy: Node, region: str | None) -> Iterator[str]:
    if region is None:
        return
    allowed, required = policy.get("allowedRegions"), policy.get("jurisdiction")
    if allowed and region not in map(usual_spelling, allowed):
        yield f"the landing is in {region}, which allowedRegions does not list"
    if required not in _ANYWHERE and jurisdiction_of(region) not in (None, required):
        yield f"the landing is in {region}, outside the jurisdiction {required}"


def _moved(policy: Node, region: str | None, inputs: Sequence[Table]) -> Iterator[str]:
    if not _is_resident(policy):
        return
    target = jurisdiction_of(region or "")
    for table in inputs:
        origin = jurisdiction_of(_region(table) or "")
        if target and origin and origin != target:
            yield f"rows of {table.address} would move from {origin} to {target}"


def _refusal(policy: Node, breaches: list[str]) -> EmbeddedSqlSovereigntyError:
    return EmbeddedSqlSovereigntyError(
        "the build's locations break this sovereignty policy",
        location=policy.location,
        why="; ".join(breaches),
        fix="Give each cloud binding a location.region that the policy allows.",
    )


# From an embedded-SQL build to all that it reads and writes. Each refusal comes before any SQL.


def resolve(workspace: Workspace, contract: Contract, build: Build) -> SqlBuild:
    refuse_other_executor(build)
    if has_sql_stages(build):
        stages = _stages(workspace, contract, build)
        return resolve_reads(workspace, contract, build, stages, as_one_script(stages))
    script = inline_script(workspace.context, build)
    stage = Stage((), script, resolve_landing(workspace, contract, build))
    return resolve_reads(workspace, contract, build, [stage], script)


def resolve_reads(
    workspace: Workspace, contract: Contract, build: Build, stages: list[Stage], script: Script
) -> SqlBuild:
    """The build that runs these stages, with each table and file that `script` reads."""
    landings = tuple(stage.landing for stage in stages if stage.landing)
    context, home = workspace.context, home_folders(workspace, contract)
    declarable = [*home, *workspace.upstream_roots, *allowed_folders(context)]
    inputs = resolve_inputs(context, contract, build, declarable)
    bound = {each.name.lower() for each in inputs}
    unbound = [entry for entry in contract.consumes if entry.expose_id.lower() not in bound]
    views = script.views_of(contract.consumes, bound)
    read = [entry for _, entry in views]
    upstreams = resolve_upstreams(workspace, contract, views)
    for upstream in upstreams:
        if file := upstream.table.local_file:
            confine(file, declarable, upstream.entry.node.location)
    named = {
        name: declared_path(context, contract, name.removeprefix("file://"))
        for name in script.files
    }
    for landing in landings:
        refuse_landing_on_input(landing, upstreams, inputs, named)
        check_sovereignty(context, contract, landing, upstreams)
    sources = [*(each.source for each in inputs), *map(_with_contents, named.values())]
    return SqlBuild(
        stages=tuple(stages),
        contract=contract,
        build=build,
        landings=landings,
        upstreams=tuple(held_to_region(contract, upstream) for upstream in upstreams),
        local_sources=tuple(source for source in sources if isinstance(source, Path)),
        remote_sources=tuple(source for source in sources if isinstance(source, str)),
        script=script,
        inputs=inputs,
        lineage_only=tuple(entry for entry in unbound if entry not in read),
        directory=sql_directory(context, contract, script),
        home=home,
        declarable=declarable,
        incremental=incremental_of(contract, build),
    )


def _with_contents(path: Path) -> Path:
    """DuckDB reads a folder at any depth, hidden files and all."""
    return path / "**" / "*" if os.path.isdir(path) else path  # noqa: PTH112 - Path may raise


def refuse_other_executor(build: Build) -> None:
    platform = build.node.get("execution", "runtime", "platform", default="local")
    if platform not in ("local", "duckdb"):
        message = f"platform {platform!r} has no embedded-SQL executor"
        where = build.node.locate("execution", "runtime", "platform")
        fix = "Remove it: DuckDB runs the SQL, and the binding says where the rows land."
        raise UnsupportedBuildError(message, location=where, fix=fix)


def inline_script(context: Context, build: Build) -> Script:
    return script_of(context, inline_sql(build))


def inline_sql(build: Build) -> Node:
    language = build.properties.get("language", "sql")
    node = build.node.find("properties", "sql")
    if language != "sql":
        where = build.node.locate("properties", "language")
        raise UnsupportedBuildError(f"embedded {language} is not supported", location=where)
    if node is None:
        message, fix = f"build {build.id!r} has no inline SQL", "Add properties.sql."
        raise UnsupportedBuildError(message, location=build.node.location, fix=fix)
    return node


def sql_directory(context: Context, contract: Contract, script: Script) -> Path:
    """SQL has one directory for all its paths: the contract's, unless a file is only elsewhere."""
    starts = (start_of(context, contract, name) for name in script.files)
    return next((start for start in starts if start != contract.folder), contract.folder)


# SQL in stages: one sandbox, in which each stage's rows become a table for those after it.


def _stages(workspace: Workspace, contract: Contract, build: Build) -> list[Stage]:
    stages = [_stage(workspace, contract, stage) for stage in stages_of(build)]
    if not any(stage.landing for stage in stages):
        stages[-1] = replace(stages[-1], landing=resolve_landing(workspace, contract, build))
    landings = tuple(stage.landing for stage in stages if stage.landing)
    _check_landings(contract, build, [landing.expose.id for landing in landings])
    return stages


def _stage(workspace: Workspace, contract: Contract, stage: Build) -> Stage:
    if "sql" not in stage.properties:
        message = f"stage {stage.id!r} has no SQL, and other stages of its build have"
        fix = "Give it properties.sql, or make it a build of its own."
        raise UnsupportedBuildError(message, location=stage.node.location, fix=fix)
    lands = any(map(contract.expose, stage.outputs))
    landing = resolve_landing(workspace, contract, stage) if lands else None
    return Stage((stage.id, *stage.outputs), inline_script(workspace.context, stage), landing)


def _check_landings(contract: Contract, build: Build, landed: list[str]) -> None:
    promised = [name for name in build.outputs if contract.expose(name)]
    for name in [*landed, *promised]:
        if (count := landed.count(name)) != 1:
            raise EmbeddedSqlLandingError(
                f"{count} stages land expose {name!r}",
                location=build.node.locate("outputs"),
                fix="Name it in the outputs of exactly one stage.",
            )


def as_one_script(stages: list[Stage]) -> Script:
    """The statements of these stages in order, with what they read from outside them."""
    scripts = [stage.script for stage in stages]
    *setup, query = (each for script in scripts for each in (*script.setup, script.query))
    return Script(
        setup=tuple(setup),
        query=query,
        relations=_outside_relations(stages),
        files=tuple(dict.fromkeys(file for script in scripts for file in script.files)),
        reads_clock=any(script.reads_clock for script in scripts),
        clock_escape=next(filter(None, (script.clock_escape for script in scripts)), None),
        is_random=any(script.is_random for script in scripts),
        hides_files=any(script.hides_files for script in scripts),
        qualified=frozenset(name for script in scripts for name in script.qualified),
    )


def _outside_relations(stages: list[Stage]) -> frozenset[str] | None:
    read, made = frozenset[str](), set[str]()
    for stage in stages:
        if stage.script.relations is None:
            return None
        read |= stage.script.relations - made
        made.update(map(str.lower, stage.names))
    return read

"""A project: a workspace that is only read, what each product depends on, and its checks.

Collecting tests must not load DuckDB, so each method imports what it needs.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fluid.contract.foreign_keys import foreign_keys_of
from fluid.contract.loader import Document, find_overlay, is_env_name, overlay_envs
from fluid.contract.model import Build, Contract, Expose
from fluid.contract.parser import read_document_bytes
from fluid.contract.placeholders import expand_for_build
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Location, suggestion
from fluid.engine.confinement import matching_files
from fluid.workspace.graph import contracts_in_sight, reachable
from fluid.workspace.workspace import (
    SEARCH_DEPTH,
    WORKSPACE_FILE,
    Workspace,
    passed_over,
    path_starts,
)

if TYPE_CHECKING:
    from fluid.analysis.comparison import Compared
    from fluid.engine.session import Rewrite, Session
    from fluid.stores.base import Tables

_CLOUDS = ("aws", "gcp")
_CLIMBING_PATH = re.compile(r"""[^\s'",\[(]*\.\./[^'"\n*?\[]*""")
_LITERAL = re.compile(r"'([^'\n]+)'")
# A slash or an extension, and none of the marks of an address or a regular expression.
_PATH_LIKE = re.compile(r"(?=.*(\w/|/\w|[\w*]\.[A-Za-z*]))(?!/|.*://)[^\0\n\\^$|]{1,1024}")
_WILDCARD = re.compile(r"[*?\[].*")
_READS_FILES = re.compile(r"read_|parquet_|sniff_csv|glob|query_table|histogram|\.\w+\"", re.I)


class Project:
    """A snapshot: each file is read once. Make a new one to see an edit."""

    def __init__(self, context: Context, root: Path, left_out: Collection[Path] = ()) -> None:
        """`left_out` are folders under the root whose contracts are not the workspace's own."""
        found = Workspace(context, root).files_of_any_name
        files = [file for file in found if not lies_in(file, left_out)]
        self.workspace = Workspace(context, root, files)
        self.left_out = left_out
        self._needs: dict[tuple[Path, str], frozenset[Path]] = {}
        self._producers = cache(lambda path: list(self._find_producers(path)))

    @property
    def roots(self) -> list[Path]:
        return [self.workspace.root, *filter(Path.is_dir, self.workspace.upstream_roots)]

    @cached_property
    def products(self) -> dict[Path, list[Path]]:
        """The contract files of each product folder."""
        by_folder: dict[Path, list[Path]] = {}
        for file in self.workspace.known_files:
            by_folder.setdefault(file.parent, []).append(file)
        return by_folder

    def contract(self, product_id: str, env: str | None = None) -> Contract:
        index = self.workspace.index
        if not (files := index.files_of(product_id)):
            message = f"the workspace has no product {product_id!r}"
            raise FluidError("product_not_found", message, fix=suggestion(product_id, index.ids))
        return self.workspace.contract(files[0], env)

    def session(
        self, tables: "Tables | None" = None, rewrite: "Rewrite | None" = None
    ) -> "Session":
        """Builds in the workspace itself. `tables` takes the place of the real stores."""
        from fluid.engine.session import Session
        from fluid.stores.bindings import Stores

        context = replace(self.workspace.context, tables=tables or Stores())
        return Session(self.workspace.among(context, self.workspace.known_files), rewrite)

    # Checks. Those of the whole project give the findings of each file.

    def check(self, base: str | None = None) -> Mapping[Path, list[Finding]]:
        """The static checks, or with `base`, what each change since that git ref breaks."""
        from fluid.operations.check import check_against, check_workspace

        run_code = self.workspace.context.may_run_code
        if base:
            return check_against(self.workspace, base, run_code=run_code)
        return check_workspace(self.workspace, run_code=run_code)

    def compare(self, base: str, seed: str = "", *, adding: bool = False) -> list["Compared"]:
        """How each table's rows differ from those at a git ref. `adding` finds cases for them."""
        from fluid.operations.compare import compare_workspace

        return compare_workspace(self.workspace, base, seed=seed, adding=adding)

    def artifacts(self, file: Path, scratch: Path) -> list[Finding]:
        """Bundle a contract, generate its artifacts and validate them, all under `scratch`."""
        from fluid.operations.rehearsals import check_artifacts

        return check_artifacts(self.workspace, file, scratch)

    def live_pins(self, file: Path, variables: Mapping[str, str]) -> list[Finding]:
        """A contract's pins against the real remotes, whose secrets are in `variables`."""
        from fluid.operations.rehearsals import check_live_pins

        own = self.workspace
        context = Context(own.root, {**variables, **own.context.variables})
        return check_live_pins(Workspace(context, own.root, own.known_files), file)

    def undiscoverable(self, file: Path) -> list[Finding]:
        """An error if no build would find this contract."""
        if file.parent in self.products:
            return []
        message = (
            "no build would find this contract: it is a link, lies in a skipped folder, "
            f"or is more than {SEARCH_DEPTH} folders below the workspace's root"
        )
        fix = f"Move it up, or start a workspace nearer to it with an empty {WORKSPACE_FILE}."
        return [Finding("contract_not_discoverable", "error", message, Location(file), fix)]

    def passed_over(self) -> Iterable[Finding]:
        """A warning for each contract that lies in a folder of output."""
        return passed_over(self.workspace)

    # What the products are, and what each depends on.

    def envs_of(self, file: Path) -> list[str]:
        """The overlays that the product has, and the clouds that its base binds to."""
        return sorted(
            overlay_envs(file) | {env for env in _CLOUDS if has_env(self.workspace, file, env)}
        )

    def reads_upstream(self, file: Path) -> bool:
        """Whether DuckDB SQL of it reads a table that it consumes."""
        from fluid.engine.executors import is_spark
        from fluid.sql.statements import script_of

        with suppress(FluidError):
            contract = self.workspace.contract(file, "local")
            builds = (b for b in contract.builds if b.sql is not None and not is_spark(b))
            queries = [build.node.find("properties", "sql") for build in builds]
            scripts = [script_of(self.workspace.context, node) for node in queries if node]
            is_staged = any(build.pattern == "multi-stage" for build in contract.builds)
            read = (
                is_staged or any(s.reads(e.expose_id) for s in scripts) for e in contract.consumes
            )
            return any(read)
        return False

    def inputs_binding(self, table: str, env: str) -> list[str]:
        """The explicit inputs that bring a table of another mesh, each as `consumer/name`."""
        from fluid.engine.sql.inputs import federated_inputs

        workspace, found = self.workspace, list[str]()
        product, _, expose = table.partition("/")
        for file in () if workspace.index.files_of(product) else workspace.files:
            with suppress(FluidError):
                contract = workspace.contract(file, env)
                found += (
                    f"{contract.id}/{entry.expose_id}"
                    for entry, _ in federated_inputs(workspace.context, contract)
                    if entry.product_id == product and expose in ("", entry.expose_id)
                )
        return list(dict.fromkeys(found))

    def has_sql(self, file: Path) -> bool:
        """Whether DuckDB runs any of its SQL."""
        from fluid.engine.executors import is_spark
        from fluid.engine.resolve import stages_of

        with suppress(FluidError):
            builds = self.workspace.contract(file, "local").builds
            staged = (s for b in builds if b.pattern == "multi-stage" for s in stages_of(b))
            return any(b.sql is not None and not is_spark(b) for b in (*builds, *staged))
        return False

    def needs(self, file: Path, env: str) -> frozenset[Path]:
        """This contract, its upstreams at any depth, and products whose files any of them names."""
        if (file, env) not in self._needs:
            found = reachable([file], lambda each: self._neighbours(each, env))
            self._needs[file, env] = frozenset(found)
        return self._needs[file, env]

    def paths_named_by(self, document: Document) -> list[Path]:
        """The files and folders that a contract may refer to, globs cut short."""
        folder, variables = document.file.parent, self.workspace.context.variables
        texts = (node.value for node in document.root.walk() if isinstance(node.value, str))
        climbing = (_CLIMBING_PATH.findall(expand_for_build(text, variables)) for text in texts)
        named = [_joined(folder, path) for paths in climbing for path in paths]
        for written in self._paths_in_builds(document):
            is_beside = matching_files(_joined(folder, written))
            starts = [folder, *(() if is_beside else path_starts(folder, written))]
            named += [_joined(start, _WILDCARD.sub("", written)) for start in starts]
        return [*named, *document.files]

    def hides_inputs(self, file: Path, env: str) -> bool:
        """Whether a build may read files that its contract does not name, as code may."""
        with suppress(FluidError):
            return any(map(self._hides_inputs, self.workspace.contract(file, env).builds))
        return False

    def may_read_anything(self, file: Path, env: str) -> bool:
        """The same, counting code only where it is allowed to run."""
        if not self.hides_inputs(file, env):
            return False
        builds = self.workspace.contract(file, env).builds
        return self.workspace.context.may_run_code or not any(map(runs_code, builds))

    def _hides_inputs(self, build: Build) -> bool:
        if runs_code(build):
            return True
        parts = (build.node, *build.node.each("properties", "stages"))
        queries = (str(part.get("properties", "sql", default="")) for part in parts)
        variables = self.workspace.context.variables
        # Most queries read no file, and need not be tokenized.
        return any(
            _computes_paths(expand_for_build(sql, variables))
            for sql in queries
            if _READS_FILES.search(sql)
        )

    def _paths_in_builds(self, document: Document) -> Iterator[str]:
        """Each value and each string of SQL that looks like a relative path."""
        variables = self.workspace.context.variables
        for build in document.root.each("builds"):
            for node in filter(None, (build.find("properties"), build.find("repository"))):
                for text in (each.value for each in node.walk() if isinstance(each.value, str)):
                    filled = expand_for_build(text, variables).removeprefix("file://")
                    yield from filter(_PATH_LIKE.fullmatch, _LITERAL.findall(filled) or [filled])

    def _neighbours(self, file: Path, env: str) -> Iterable[Path]:
        with suppress(FluidError):
            yield from self.products.get(file.parent, ())
            document = self.workspace.document(file, env)
            if self.may_read_anything(file, env):
                yield from self.workspace.known_files
            for entry in document.root.each("consumes"):
                upstream = self.workspace.index.files_of(str(entry.get("productId")))
                # The error for an unknown id suggests the nearest, and names unreadable files.
                is_lost = not (upstream or entry.get("upstreamWorkspace"))
                yield from self.workspace.known_files if is_lost else upstream
            for path in self.paths_named_by(document):
                yield from self._owners(path, file.parent)
                is_own = path.is_relative_to(file.parent) and file.parent != self.workspace.root
                if not (is_own or path in (*document.files, *_local_outputs(document))):
                    yield from self._producers(path)
            yield from self._referenced(self.workspace.contract(file, env))

    def _referenced(self, contract: Contract) -> Iterator[Path]:
        for key in (key for expose in contract.exposes for key in foreign_keys_of(expose)):
            if target := key.target_among(contracts_in_sight(self.workspace, contract)):
                yield target.contract.file

    def _owners(self, path: Path, own_folder: Path) -> Iterable[Path]:
        if path.is_relative_to(own_folder):
            return
        for folder in (path, *path.parents):
            yield from self.products.get(folder, ())
        if not os.path.isfile(path):  # noqa: PTH113 - Path raises on a long name
            # A glob was cut short here, so the last name may be a part of several.
            below = (f for f in self.workspace.known_files if str(f).startswith(str(path)))
            yield from below

    def _find_producers(self, path: Path) -> Iterator[Path]:
        """The products that land at this path from another folder. Few are parsed to tell."""
        if not os.path.exists(path):  # noqa: PTH110 - Path raises on a long name
            return
        names = (re.escape(os.fsencode(name)) for name in (path.name, path.parent.name))
        mention = re.compile(rb"""path\W+\.\./\S*(%s|%s/?(?![^\s"',}]))""" % tuple(names))
        for file in self.workspace.known_files:
            with suppress(FluidError):
                if mention.search(read_document_bytes(file)):
                    outputs = _local_outputs(self.workspace.document(file))
                    if any(path.is_relative_to(out) or path in out.parents for out in outputs):
                        yield file


def runs_code(build: Build) -> bool:
    stages = build.node.each("properties", "stages")
    has_sql = build.sql is not None or any(stage.find("properties", "sql") for stage in stages)
    return not has_sql and build.pattern != "acquisition"


def _computes_paths(sql: str) -> bool:
    from fluid.sql.statements import hides_files, tokens_of

    return hides_files(tokens_of(sql))


def _joined(folder: Path, written: str) -> Path:
    return Path(os.path.normpath(folder / written))


def _local_outputs(document: Document) -> list[Path]:
    paths = (each.get("binding", "location", "path") for each in document.root.each("exposes"))
    return [_joined(document.file.parent, str(path)) for path in paths if path]


def lies_in(file: Path, folders: Collection[Path]) -> bool:
    return bool(folders) and any(parent in folders for parent in file.parents)


def has_env(workspace: Workspace, file: Path, env: str) -> bool:
    if not is_env_name(env):
        return False
    with suppress(FluidError):
        return workspace.document(file, env).has_env
    # Something is broken, and the test that loads it will say what.
    return find_overlay(file, env) is not None


def local_files(workspace: Workspace, file: Path, env: str, *, landed: bool) -> Iterator[Path]:
    """The files at those of a product's bindings that its builds write, or at the others."""
    from fluid.stores.bindings import open_table

    with suppress(FluidError):
        contract = workspace.contract(file, env)
        written = landed_exposes(workspace, contract)
        for expose in written if landed else [e for e in contract.exposes if e not in written]:
            with suppress(FluidError):
                yield from open_table(workspace.context, contract, expose).local_files()


def landed_exposes(workspace: Workspace, contract: Contract) -> list[Expose]:
    """The exposes that the product's builds write, whether or not those can run here."""
    return [each for build in contract.builds for each in _landed_by(workspace, contract, build)]


def _landed_by(workspace: Workspace, contract: Contract, build: Build) -> Sequence[Expose]:
    if len(build.node.each("properties", "source", "streams")) > 1:
        from fluid.engine.resolve import resolve_build

        with suppress(FluidError):
            return [each.expose for each in resolve_build(workspace, contract, build).landings]
        return contract.exposes
    stages = build.node.each("properties", "stages")
    names = [*build.outputs, *(name.value for stage in stages for name in stage.each("outputs"))]
    named = list(filter(None, map(contract.expose, names)))
    if runs_code(build):
        return named or contract.exposes
    return (named[:1] if build.sql and not stages else named) or contract.exposes[:1]

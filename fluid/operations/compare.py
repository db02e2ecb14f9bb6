"""Comparing a workspace with itself at a git ref, by running both versions."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fluid.analysis.comparison import Compared, Comparison
from fluid.analysis.queries import Products
from fluid.analysis.stretches import Change
from fluid.core.errors import FluidError
from fluid.engine.confinement import matching_files
from fluid.engine.sql.resolve import SqlBuild
from fluid.scenarios.replay import cases_of
from fluid.search.differences import INPUTS
from fluid.search.pipelines import Pipeline, files_of
from fluid.workspace.history import Revision, workspace_at_ref
from fluid.workspace.workspace import Workspace, is_scenario_file


def compare_workspace(
    workspace: Workspace, ref: str, *, inputs: int = INPUTS, seed: str = "", adding: bool = False
) -> list[Compared]:
    """Each expose that the change reaches, upstreams first.

    With `adding`, the caller will add each one's `cases`, so these count as there.
    """
    found: list[Compared] = []
    seen: list[object] = []
    with comparisons(workspace, ref) as each_env:
        for comparison in each_env:
            logic = {table: comparison.change.logic(table) for table in comparison.changed}
            new = [table for table, own in logic.items() if (table, own) not in seen]
            seen += logic.items()
            found += comparison.run(inputs=inputs, seed=seed, only=new, adding=adding)
        for comparison in each_env[:1]:
            skipped = "its contract does not load, so it may read what has changed"
            found += (Compared(f"{id}/*", None, skipped=skipped) for id in comparison.unloadable)
    return found


@contextmanager
def comparisons(workspace: Workspace, ref: str) -> Iterator[list[Comparison]]:
    """One of the base contracts, and one for each env in which a changed product has other SQL."""
    revision = Revision(workspace.context, workspace.root, ref)
    changed = revision.changed_files()
    if not changed:
        yield []
        return
    with workspace_at_ref(workspace, ref) as earlier, TemporaryDirectory(prefix="fluid-") as folder:
        base = _Base(revision, workspace, earlier, changed)
        yield [base.comparison(env, Path(folder)) for env in (None, *base.envs())]


class _Base:
    """The workspace at the ref, in a folder that gets a data file when some SQL reads it."""

    def __init__(
        self, revision: Revision, now: Workspace, earlier: Workspace, changed: Collection[Path]
    ) -> None:
        self._revision = revision
        self._now = now
        self._changed = changed
        steps_down = len(now.root.relative_to(revision.top).parts)
        self._top = (earlier.root, *earlier.root.parents)[steps_down]
        context = replace(earlier.context, directory=self._then(now.context.directory))
        self._earlier = earlier.among(context, earlier.known_files)
        self._cases = cache(lambda: cases_of(now.root, revision.scenario_files()))
        self._documents = {file: _documents_of(now, file) for file in now.files}
        known = {each for files in self._documents.values() for each in files}
        others = (file for file in changed if file not in known and file.suffix != ".md")
        self._has_others = any(not is_scenario_file(file.name) for file in others)
        """Whether a file has changed that only an overlay or a resolved build can claim."""

    def envs(self) -> list[str]:
        """Those in which a product that may have changed has other logic than its base."""
        edited = [file for file in self._now.files if self._is_edited(file)]
        now, earlier = Products(self._now), Products(self._earlier)
        files = [(now, file) for file in edited] + [(earlier, self._then(file)) for file in edited]
        return sorted({env for pair in files for env in _envs_with_logic(*pair)})

    def comparison(self, env: str | None, scratch: Path) -> Comparison:
        """Raises `FluidError` for a contract that no longer loads."""
        new = Pipeline(self._now, env, scratch)
        old = Pipeline(self._earlier, env, scratch, fetch=self._fetch, newer=new)
        edited = set(old.workspace.index.ids) - set(new.workspace.index.ids)
        for file in self._now.files:
            if self._documents[file] and self._is_edited(file):
                edited.add(new.contract_in(file).id)
            elif self._is_near(file) or (not self._documents[file] and self._loaded_then(file)):
                new.contract_in(file)
        own = [contract for contract in new.contracts if contract.file in self._documents]
        # Another team's contract, under an upstream root, may have changed too.
        edited |= {c.id for c in new.contracts if not {*c.document.files}.isdisjoint(self._changed)}
        readers = (c.id for c in own if any(entry.product_id in edited for entry in c.consumes))
        products = sorted({*edited, *readers})
        comparison = Comparison(Change(old, new, products, self._changed), self._cases)
        broken = (file for file, own in self._documents.items() if self._has_others and not own)
        comparison.unloadable += (self._now.index.id_of(f) or f.parent.name for f in broken)
        return comparison

    def _is_edited(self, file: Path) -> bool:
        return self._has_others or not self._documents[file].isdisjoint(self._changed)

    def _is_near(self, file: Path) -> bool:
        return any(changed.is_relative_to(file.parent) for changed in self._changed)

    def _loaded_then(self, file: Path) -> bool:
        return bool(_documents_of(self._earlier, self._then(file)))

    def _fetch(self, build: SqlBuild) -> bool:
        """Put the files that a build reads where it will look. False if it reads none."""
        patterns = files_of(build)
        # A path may start from the working directory or the root too.
        for name in build.script.files:
            patterns += (
                folder / name for folder in (self._earlier.context.directory, self._earlier.root)
            )
        for pattern in map(self._earlier.context.path, patterns):
            if pattern.is_relative_to(self._top):
                self._copy(self._revision.top / pattern.relative_to(self._top))
        return bool(patterns)

    def _copy(self, pattern: Path) -> None:
        plain = next(p for p in (pattern, *pattern.parents) if not set(str(p)) & set("*?["))
        if plain.is_relative_to(self._revision.top):
            self._revision.copy_files([plain], self._top)
        # A file that git ignores has no old version, so both read the same.
        for file in matching_files(pattern):
            if (
                file not in self._changed
                and not self._then(file).exists()
                and not file.is_symlink()
            ):
                self._then(file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, self._then(file))

    def _then(self, path: Path) -> Path:
        is_inside = path.is_relative_to(self._revision.top)
        return self._top / path.relative_to(self._revision.top) if is_inside else path


def _documents_of(workspace: Workspace, file: Path) -> set[Path]:
    """The files that make up the base contract. None if it does not load."""
    with suppress(FluidError):
        return set(workspace.contract(file).document.files)
    return set()


def _envs_with_logic(products: Products, file: Path) -> Iterator[str]:
    """An overlay that does not load is `check`'s to report."""
    workspace = products.workspace
    for env in products.overlays_of(file) if file.is_file() else ():
        with suppress(FluidError):
            base, other = workspace.contract(file), workspace.contract(file, env)
            columns = ([expose.columns for expose in each.exposes] for each in (base, other))
            if (base.builds, base.consumes, next(columns)) != (
                other.builds,
                other.consumes,
                next(columns),
            ):
                yield env

"""The temporary copy of a workspace, in which tests run."""

import os
import shutil
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fluid.api import (
    OUTPUT_FOLDERS,
    SKIPPED_FOLDERS,
    TOOL_FOLDERS,
    Context,
    Finding,
    Location,
    Project,
    Workspace,
)

if TYPE_CHECKING:
    from fluid.api import MemoryTables

UPSTREAM_ROOTS = "FLUID_UPSTREAM_CONTRACTS"


class Copy:
    """It keeps one path, so that DuckDB instances can be reused, and grows as tests touch products.

    Between tests only what landed is removed, unless a test could have changed anything.
    """

    def __init__(self, folder: Path, scratch: Path) -> None:
        """`scratch` is never copied, though it may lie inside a workspace."""
        self.folder = folder
        self._scratch = scratch
        self._origin: Project | None = None
        self._common = folder
        self._copied: set[Path] = set()
        self._written: set[Path] = set()
        self._link_targets: list[Path] = []
        self._snapshot: Workspace | None = None
        self._memory: MemoryTables | None = None
        self.answers: dict[Hashable, Any] = {}
        """What cases in memory have resolved since a test could last change a file."""
        self.swept: set[tuple[Path, str]] = set()
        """The contracts, each with an env, whose landed outputs were copied and then removed."""

    def begin(self, origin: Project) -> None:
        """Hold the origin's shared files, and nothing that an earlier test made."""
        if origin is self._origin:
            for path in self._written:
                _remove(path)
        else:
            _remove(self.folder)
            self._origin, self._snapshot, self.answers = origin, None, {}
            self._copied, self.swept, self._link_targets = set(), set(), []
            self._common = Path(os.path.commonpath([root.parent for root in origin.roots]))
            if not origin.workspace.is_declared:
                # Its paths may start at any folder above, so those keep their names.
                self._common = Path(self._common.anchor)
            for root in origin.roots:
                self._copy_tree(root, {*origin.products, *origin.left_out} - {root}, origin)
        self._written.clear()

    def empty_memory(self) -> "MemoryTables":
        """The same for every case, since the builds in `answers` have its tables."""
        from fluid.api import MemoryTables

        self._memory = self._memory or MemoryTables()
        self._memory.held.clear()
        self._memory.inputs.clear()
        return self._memory

    def of(self, original: Path) -> Path:
        return self.folder / original.relative_to(self._common)

    def workspace(self, context: Context, originals: Iterable[Path]) -> Workspace:
        """The copies of these contracts, each read once for as long as no test could change it."""
        self._snapshot = self._snapshot or Workspace(context, context.directory)
        return self._snapshot.among(context, sorted(map(self.of, originals)))

    def in_users_terms(self, text: str) -> str:
        """The text, with the copy's paths turned into those of the files that a user can mend."""
        return text.replace(str(self.folder), str(self._common).rstrip(os.sep))

    def about_users_files(self, finding: Finding) -> Finding:
        where = finding.location
        if where:
            where = Location(Path(self.in_users_terms(str(where.file))), where.line)
        fix = finding.fix and self.in_users_terms(finding.fix)
        return replace(
            finding, message=self.in_users_terms(finding.message), location=where, fix=fix
        )

    def bring(self, origin: Project, files: Iterable[Path]) -> None:
        """Copy these contracts' folders, with any product folders inside them."""
        for folder in {file.parent for file in files} - self._copied:
            self._copy_tree(folder, set(origin.left_out), origin)
            self._copied.add(folder)

    def bring_from_output_folders(
        self, origin: Project, named: Iterable[Path], landed: Collection[Path]
    ) -> None:
        """Copy what lies at these paths in folders such as `runtime/`, unless a build landed it.

        Such folders are copied only so far, since they are often large, and hold what earlier
        commands wrote. A path may be the start of several names.
        """
        targets, self._link_targets = self._link_targets, []
        for path in {*named, *targets}:
            root = next(filter(path.is_relative_to, origin.roots), None)
            for file in self._output_files(root, path) if root else ():
                if file not in landed and not os.path.lexists(target := self.of(file)):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    if file.is_symlink():
                        self._copy_link(file, origin)
                    else:
                        self._copy_file(file, target)

    def bring_from_repository(self, origin: Project, named: Iterable[Path]) -> None:
        """With no workspace file, copy the row files at these paths outside the product."""
        workspace = origin.workspace
        if (root := workspace.repository) is None:
            return
        # So that a build finds the same root in the copy.
        (self.of(root) / ".git").mkdir(exist_ok=True)
        outside = (
            p for p in named if p.is_relative_to(root) and not p.is_relative_to(workspace.root)
        )
        for file in filter(workspace.shares, chain.from_iterable(map(self._files_at, outside))):
            if not file.is_relative_to(workspace.root):
                self.of(file).parent.mkdir(parents=True, exist_ok=True)
                self._copy_file(file, self.of(file))

    def _files_at(self, start: Path) -> Iterable[Path]:
        if os.path.isfile(start) or os.path.islink(start):  # noqa: PTH113, PTH114
            return [start]
        is_folder = os.path.isdir(start)  # noqa: PTH112 - Path raises on a long name
        return self._files_below(start if is_folder else start.parent, str(start))

    def _output_files(self, root: Path, start: Path) -> Iterator[Path]:
        for file in self._files_at(start):
            steps = file.relative_to(root).parts
            if TOOL_FOLDERS.isdisjoint(steps) and not OUTPUT_FOLDERS.isdisjoint(steps):
                yield file

    def _files_below(self, top: Path, prefix: str) -> Iterator[Path]:
        for folder, children, names in os.walk(top):
            paths = (Path(folder, name) for name in children if name not in TOOL_FOLDERS)
            below = (path for path in paths if str(path).startswith(prefix))
            children[:] = [path.name for path in below if not self._is_foreign(path)]
            files = (Path(folder, name) for name in names)
            yield from (file for file in files if str(file).startswith(prefix) and file.is_file())

    def will_write(self, path: Path) -> None:
        if path not in self._written and path.is_file():
            # A file of the user's, which the next test needs as it was.
            self.may_change_anything()
        self._written.add(path)

    def may_change_anything(self) -> None:
        self._origin = None

    def keep(self, target: Path) -> Path:
        shutil.copytree(self.folder, target, symlinks=True, dirs_exist_ok=True)
        return target

    def _copy_tree(self, source: Path, skipped: set[Path], origin: Project) -> None:
        target = self.of(source)
        target.mkdir(parents=True, exist_ok=True)
        for entry in os.scandir(source):
            path = source / entry.name
            if entry.is_symlink():
                self._copy_link(path, origin)
            elif entry.is_file():
                self._copy_file(path, target / entry.name)
            elif entry.is_dir() and path not in skipped and self._is_wanted(path):
                self._copy_tree(path, skipped, origin)

    def _is_wanted(self, folder: Path) -> bool:
        is_skipped = folder.name in SKIPPED_FOLDERS or folder in self._copied
        return not (is_skipped or self._is_foreign(folder))

    def _is_foreign(self, folder: Path) -> bool:
        if folder == self._scratch or not os.access(folder, os.R_OK | os.X_OK):
            return True
        return (folder / "pyvenv.cfg").exists()

    def _copy_file(self, source: Path, target: Path) -> None:
        # An unreadable file fails the build that needs it, and no other.
        with suppress(PermissionError):
            shutil.copyfile(source, target)
            target.chmod(source.stat().st_mode | 0o200)

    def _copy_link(self, link: Path, origin: Project) -> None:
        """A link within the workspace stays within the copy; one that leaves it still leaves."""
        target = Path(os.path.normpath(link.parent / link.readlink()))
        if any(map(target.is_relative_to, origin.roots)):
            owners = [up for up in (target, *target.parents) if up in origin.products]
            if owners and not link.is_relative_to(owners[0]) and owners[0] not in self._copied:
                self._copied.add(owners[0])
                self._copy_tree(owners[0], set(origin.left_out), origin)
            self._link_targets.append(target)
            target = self.of(target)
        with suppress(FileExistsError):
            self.of(link).symlink_to(target)


def empty(folder: Path) -> None:
    """On some file systems, to remove a folder and make it again costs more than a query."""
    for path in folder.glob("*"):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)

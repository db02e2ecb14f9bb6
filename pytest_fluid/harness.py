"""What one worker shares between its tests: the emulators, the copy, and the users' workspaces."""

import os
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from fluid.api import Case, Context, FluidError, Project, RowFile, ScenarioError, Setup
from pytest_fluid.collect.layout import Layout
from pytest_fluid.errors import Failure
from pytest_fluid.options import SETTINGS
from pytest_fluid.record import RECORD, Record
from pytest_fluid.scenario.workspace_copy import Copy, empty
from pytest_fluid.summary import register_summary

if TYPE_CHECKING:
    from fluid.api import Rewrite
    from pytest_fluid.scenario.environment import Surroundings
    from pytest_fluid.scenario.runner import CaseRunner
    from pytest_fluid.services.clouds import Clouds

_Result = TypeVar("_Result")
_ALLOWED_DIRS = "FLUID_DUCKDB_ALLOWED_DIRS"


class Harness:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings = config.stash[SETTINGS]
        self.layout = Layout(config)
        self._results: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], _Result]) -> _Result:
        """The result of work that many tests share, done for the first of them."""
        if key not in self._results:
            self._results[key] = work()
        result: _Result = self._results[key]
        return result

    def origin(self, root: Path, variables: Mapping[str, str] | None = None) -> Project:
        """A scenario's workspace, or with no variables, that of the tests with no test code."""
        left_out = self.layout.meshes(root) if variables is not None else self.layout.material(root)
        variables = {**self.settings.vars, **(variables or {})}
        key = (root, frozenset(left_out), frozenset(variables.items()))
        context = Context(root, variables, loopback_only=True, may_run_code=self.settings.run_code)
        return self.once(key, partial(Project, context, root, left_out))

    def record(self, item: pytest.Item, root: Path) -> Record:
        is_verbose = self.config.get_verbosity() > 0 or bool(os.environ.get("CI"))
        item.stash[RECORD] = record = Record(root, is_verbose, self.settings.update)
        return record

    def refuse_far_files(self, case: Case) -> None:
        """A diff prints what a row file holds, and `--fluid-update` writes it."""
        allowed = map(Path, filter(None, os.environ.get(_ALLOWED_DIRS, "").split(os.pathsep)))
        near = (self.config.rootpath, case.setup.root, case.location.file.parent, *allowed)
        for table in case.tables():
            if isinstance(table.rows, RowFile):
                real = Path(os.path.realpath(table.rows.path))
                if not any(real.is_relative_to(os.path.realpath(folder)) for folder in near):
                    message = f"{table.rows.path} is outside the workspace and pytest's rootdir"
                    fix = f"Move it in, or add its folder to {_ALLOWED_DIRS} in your environment."
                    raise ScenarioError(message, table.location, fix)

    def play(
        self,
        case: Case,
        env: str,
        record: Record,
        rewrite: "Rewrite | None" = None,
        afterwards: Callable[["CaseRunner"], None] = lambda runner: None,
    ) -> None:
        """Play a case in memory where that gives the verdict of files, and else on files.

        A case that fails in memory is played again, so its report and its kept copy have files.
        """
        from fluid.api import FilesNeeded

        self.refuse_far_files(case)
        setup = replace(case.setup, env=env)
        origin = self.origin(setup.root, setup.variables)

        def play(record: Record, *, in_memory: bool) -> None:
            with (
                self.surroundings() as around,
                self.runner(setup, origin, around, record, rewrite, in_memory=in_memory) as runner,
            ):
                for step in case.steps:
                    runner.perform(step)
                afterwards(runner)

        needs_files = self.settings.land or record.updates or env != "local"
        if case.may_play_in_memory and not needs_files:
            with suppress(Failure, FluidError, FilesNeeded):
                play(attempt := Record(record.workspace), in_memory=True)
                record.products, record.asserted = attempt.products, attempt.asserted
                record.is_in_memory = True
                return
        play(record, in_memory=False)

    def surroundings(self) -> "AbstractContextManager[Surroundings]":
        from pytest_fluid.scenario.environment import isolated

        return isolated(self._clouds, self._folder / "home")

    @contextmanager
    def runner(
        self,
        setup: Setup,
        origin: Project,
        surroundings: "Surroundings",
        record: Record,
        rewrite: "Rewrite | None" = None,
        *,
        in_memory: bool = False,
    ) -> Iterator["CaseRunner"]:
        from pytest_fluid.scenario.runner import CaseRunner, Resources

        with self.scratch() as scratch:
            resources = Resources(self.settings, origin, self._copy, surroundings, scratch)
            record.keep_copy = partial(self.keep_copy, setup.root)
            with closing(
                CaseRunner(setup, resources, record, rewrite, in_memory=in_memory)
            ) as runner:
                try:
                    yield runner
                except (Failure, FluidError):
                    record.query = None if in_memory else runner.query_of_last_table()
                    raise

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """One path for every test, since a sandbox is cached by the folders that it may read."""
        folder = self._folder / "scratch"
        folder.mkdir(exist_ok=True)
        try:
            yield folder
        finally:
            empty(folder)

    def keep_copy(self, root: Path) -> Path:
        """Where that workspace lies in a copy that later tests leave alone."""
        kept = self._copy.keep(Path(tempfile.mkdtemp(prefix="failed-", dir=self._folder)))
        return kept / self._copy.of(root).relative_to(self._copy.folder)

    @cached_property
    def _folder(self) -> Path:
        """Under pytest's own base, which keeps the last few runs and gives each worker its own."""
        factory: pytest.TempPathFactory = self.config._tmp_path_factory  # type: ignore[attr-defined]
        return factory.mktemp("fluid").resolve()

    @cached_property
    def _copy(self) -> Copy:
        return Copy(self._folder / "copy", self._folder.parent)

    @cached_property
    def _clouds(self) -> "Clouds":
        from pytest_fluid.services.clouds import Clouds, CloudSettings

        chosen = {each.name: getattr(self.settings, each.name) for each in fields(CloudSettings)}
        clouds = Clouds(CloudSettings(**chosen))
        self.config.add_cleanup(clouds.close)
        return clouds


_HARNESS = pytest.StashKey[Harness]()


def harness_of(config: pytest.Config) -> Harness:
    if _HARNESS not in config.stash:
        config.stash[_HARNESS] = Harness(config)
        register_summary(config, harness_of)
    return config.stash[_HARNESS]

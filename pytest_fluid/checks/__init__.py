"""The tests with no test code: a plain function per item, which returns findings."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fluid.api import Finding, Project, Setup, Workspace
from pytest_fluid.harness import Harness
from pytest_fluid.record import Record


class Subject(NamedTuple):
    harness: Harness
    origin: Project
    file: Path
    env: str
    record: Record
    peers: Callable[[], list[Path]]
    """The contracts that get this same test in this run."""

    @property
    def workspace(self) -> Workspace:
        return self.origin.workspace

    @property
    def setup(self) -> Setup:
        return Setup(self.workspace.root, self.file.parent, self.env)

    @property
    def undiscoverable(self) -> list[Finding]:
        return self.origin.undiscoverable(self.file)

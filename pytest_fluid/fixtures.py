"""The fixtures for tests written in Python. Each imports its machinery when it is first used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_fluid.api import FluidWorkspace
    from pytest_fluid.harness import Harness
    from pytest_fluid.scenario.environment import Surroundings
    from pytest_fluid.services.clouds import Service
    from pytest_fluid.services.meshes import GitMeshes, Registries


@pytest.fixture
def fluid_env() -> str:
    """The env of this test: one of the `envs` of its `fluid` marker."""
    return "local"


@pytest.fixture
def fluid_workspace(
    request: pytest.FixtureRequest, fluid_env: str, _fluid_surroundings: Surroundings
) -> Iterator[FluidWorkspace]:
    """A temporary copy of the workspace, with a method for each step of a scenario."""
    from fluid.api import ScenarioError
    from pytest_fluid.api import FluidWorkspace
    from pytest_fluid.collect.marker import setup_of

    try:
        harness, setup = harness_when_needed(request.config), setup_of(request.node, fluid_env)
    except ScenarioError as error:
        pytest.fail(error.as_text(request.config.invocation_params.dir), pytrace=False)
    origin = harness.origin(setup.root, setup.variables)
    record = harness.record(request.node, setup.root)
    with harness.runner(setup, origin, _fluid_surroundings, record) as runner:
        yield FluidWorkspace(runner)


@pytest.fixture
def fluid_s3(_fluid_surroundings: Surroundings) -> Service:
    """An empty S3: its `url`, and a boto3 client from `client()`."""
    return _fluid_surroundings.service("s3")


@pytest.fixture
def fluid_bigquery(_fluid_surroundings: Surroundings) -> Service:
    """An empty BigQuery: its `url`, and a google-cloud-bigquery client from `client()`."""
    return _fluid_surroundings.service("bigquery")


@pytest.fixture
def fluid_git(tmp_path: Path, _fluid_surroundings: Surroundings) -> Iterator[GitMeshes]:
    """Publishes, commits to and stops meshes that a real git server holds."""
    from pytest_fluid.services.meshes import GitMeshes

    with closing(GitMeshes(tmp_path / "fluid-git")) as meshes:
        yield meshes


@pytest.fixture
def fluid_registry(tmp_path: Path, _fluid_surroundings: Surroundings) -> Iterator[Registries]:
    """Publishes, commits to and stops meshes behind an HTTP registry or catalog."""
    from pytest_fluid.services.meshes import Registries

    with closing(Registries(tmp_path / "fluid-registry")) as meshes:
        yield meshes


@pytest.fixture
def _fluid_surroundings(request: pytest.FixtureRequest) -> Iterator[Surroundings]:
    with harness_when_needed(request.config).surroundings() as surroundings:
        yield surroundings


def harness_when_needed(config: pytest.Config) -> Harness:
    from pytest_fluid.harness import harness_of

    return harness_of(config)

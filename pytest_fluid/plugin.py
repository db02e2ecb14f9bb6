"""The plugin's hooks. pytest loads this in every project, so the work is imported on first use."""

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_fluid.options import SETTINGS, add_options, read_settings

pytest_plugins = ["pytest_fluid.fixtures"]

# As in `fluid.workspace.workspace`, which a project with no such file need not import.
_CONTRACT_ENDINGS = (".fluid.yaml", ".fluid.yml", ".fluid.json")
_SCENARIO_ENDINGS = (".scenario.yaml", ".scenario.yml")
_MARKERS = (
    "fluid(workspace, envs, vars, now, meshes): a test of FLUID contracts; sets up fluid_workspace",
    "fluid_contract: a test that comes from a contract file",
    "fluid_scenario: a case of a scenario file",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    settings = config.stash[SETTINGS] = read_settings(config)
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    # The controller of xdist collects nothing, so it cannot wait for a first contract.
    if settings.report or settings.update or config.getoption("numprocesses", None):
        from pytest_fluid.fixtures import harness_when_needed
        from pytest_fluid.summary import register_summary

        register_summary(config, harness_when_needed)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    name = file_path.name
    if f".{name}".endswith(_SCENARIO_ENDINGS):
        from pytest_fluid.collect.items import collect_scenario

        return collect_scenario(file_path, parent)
    if name.endswith(_CONTRACT_ENDINGS) and not parent.config.stash[SETTINGS].no_contracts:
        from pytest_fluid.collect.items import collect_contract

        return collect_contract(file_path, parent)
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "fluid_env" in metafunc.fixturenames:
        from pytest_fluid.collect.marker import parametrize_envs

        parametrize_envs(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    settings = config.stash[SETTINGS]
    if settings.env or settings.changed or settings.shard:
        from pytest_fluid.collect.selection import select

        select(config, items)
    return (yield)


def pytest_sessionfinish(session: pytest.Session) -> None:
    settings = session.config.stash[SETTINGS]
    # An empty share, or a change that affects nothing, is no reason to fail a CI job.
    is_narrowed = settings.changed or settings.shard
    if is_narrowed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK

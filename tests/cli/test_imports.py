"""Which libraries each command loads. Imports are most of the time of a short command."""

import subprocess
import sys

import pytest

from tests.support import source_product, sql_product

HEAVY = {
    *("duckdb", "sqlglot", "pyarrow", "pyiceberg", "boto3", "botocore", "google", "moto"),
    *("hypothesis", "rich", "jsonschema", "jsonschema_rs", "pydantic", "cryptography"),
    *("filelock", "yaml", "tarfile", "ssl", "pytest"),
}
READING = {"yaml", "jsonschema_rs"}
BUILDING = READING | {"duckdb", "filelock"}

COMMANDS = {
    "--version": set(),
    "contract digest p.t": {"yaml"},
    "validate p.t": READING,
    "generate artifacts p.t": READING,
    "plan p.t": READING,
    "bundle p.t --out t.tgz": READING | {"tarfile"},
    "graph": READING,
    "check": READING | {"duckdb"},
    "apply p.t --mode amend-and-build": BUILDING,
    "run": BUILDING,
}


def imported(project, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", *arguments]
    ended = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_loads_only_the_libraries_that_it_uses(project, line):
    project.add(sql_product("p.t", "n INT", "SELECT 1 AS n"))
    assert imported(project, "fluid", *line.split()) & HEAVY == COMMANDS[line]


def test_acquiring_a_local_file_loads_no_cloud_library(project):
    project.add(source_product("p.s", "n INT"), {"data/rows.csv": "n\n1\n"})
    assert imported(project, "fluid", "run") & HEAVY == BUILDING


def test_pytest_in_a_project_with_no_contract_loads_none(project):
    project.write("test_own.py", "def test_own(): pass")
    # Hypothesis has a plugin of its own, which imports it for the summary.
    loaded = imported(project, "pytest", "-s", "-p", "no:hypothesispytest", "-p", "no:xdist")
    assert "pytest_fluid" in {name.partition(".")[0] for name in loaded}
    assert loaded & {*HEAVY, "fluid"} <= {"pytest", "ssl"}

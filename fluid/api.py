"""The engine's one door, and all that the pytest plugin imports of it.

A `Project` reads and checks a workspace, and a `Session` gives, builds and reads its tables:

    project = Project(Context(root, variables), root)
    session = project.session(MemoryTables())
    contract = project.contract("shop.totals")
    session.ensure(contract, contract.exposes[0])

The other names are what those two take and give: the model of contracts and of scenarios, findings
and errors. Each loads on first use, so collecting tests loads neither DuckDB nor a cloud SDK.
It is internal, and may change in any release.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluid.analysis.comparison import Compared as Compared
    from fluid.analysis.comparison_report import difference_text as difference_text
    from fluid.analysis.comparison_report import doubt_about as doubt_about
    from fluid.analysis.comparison_report import outcome_line as outcome_line
    from fluid.analysis.lineage import ColumnLineage as ColumnLineage
    from fluid.analysis.privacy import marking_of as marking_of
    from fluid.artifacts.graph import Lineage as Lineage
    from fluid.artifacts.graph import Vertex as Vertex
    from fluid.artifacts.graph import lineage_of as lineage_of
    from fluid.cli.output import print_event as print_event
    from fluid.contract.digest import digest_of_bytes as digest_of_bytes
    from fluid.contract.digest import digest_of_file as digest_of_file
    from fluid.contract.loader import BASE_ENVS as BASE_ENVS
    from fluid.contract.loader import find_overlay as find_overlay
    from fluid.contract.loader import overlay_envs as overlay_envs
    from fluid.contract.model import Build as Build
    from fluid.contract.model import Column as Column
    from fluid.contract.model import Contract as Contract
    from fluid.contract.model import Expose as Expose
    from fluid.contract.nodes import Node as Node
    from fluid.contract.parser import parse_bytes as parse_bytes
    from fluid.contract.parser import parse_file as parse_file
    from fluid.contract.parser import read_document_bytes as read_document_bytes
    from fluid.core.context import Bounds as Bounds
    from fluid.core.context import Context as Context
    from fluid.core.context import redact as redact
    from fluid.core.errors import Finding as Finding
    from fluid.core.errors import FluidError as FluidError
    from fluid.core.errors import Location as Location
    from fluid.core.errors import errors_in as errors_in
    from fluid.core.errors import needs_extra as needs_extra
    from fluid.core.errors import short_path as short_path
    from fluid.core.errors import suggestion as suggestion
    from fluid.core.files import process_scratch as process_scratch
    from fluid.core.files import write_atomically as write_atomically
    from fluid.core.processes import run_process as run_process
    from fluid.engine.bounds import RunawayError as RunawayError
    from fluid.engine.confinement import matching_files as matching_files
    from fluid.engine.errors import Broken as Broken
    from fluid.engine.errors import InputNotFoundError as InputNotFoundError
    from fluid.engine.errors import blaming as blaming
    from fluid.engine.memory import FilesNeeded as FilesNeeded
    from fluid.engine.memory import MemoryTables as MemoryTables
    from fluid.engine.plan import table_name as table_name
    from fluid.engine.reach import OutOfReachError as OutOfReachError
    from fluid.engine.reach import is_out_of_reach as is_out_of_reach
    from fluid.engine.reach import lacks_inner_types as lacks_inner_types
    from fluid.engine.reading import LandedTable as LandedTable
    from fluid.engine.reading import TableQuery as TableQuery
    from fluid.engine.resolved import Landing as Landing
    from fluid.engine.resolved import ResolvedBuild as ResolvedBuild
    from fluid.engine.resolved import Upstream as Upstream
    from fluid.engine.sail import running_sail as running_sail
    from fluid.engine.session import Rewrite as Rewrite
    from fluid.engine.session import Session as Session
    from fluid.federation.access import git_header as git_header
    from fluid.federation.manifest import ALLOWLIST as ALLOWLIST
    from fluid.federation.manifest import CATALOG as CATALOG
    from fluid.federation.manifest import GIT as GIT
    from fluid.federation.manifest import KINDS as KINDS
    from fluid.federation.manifest import MANIFEST_PATH as MANIFEST_PATH
    from fluid.federation.manifest import Manifest as Manifest
    from fluid.federation.manifest import Mesh as Mesh
    from fluid.federation.manifest import read_manifest as read_manifest
    from fluid.operations.check import changed_files as changed_files
    from fluid.operations.generated import check_generated as check_generated
    from fluid.operations.generated import stand_in_rows as stand_in_rows
    from fluid.operations.project import Project as Project
    from fluid.operations.project import has_env as has_env
    from fluid.operations.project import landed_exposes as landed_exposes
    from fluid.operations.project import lies_in as lies_in
    from fluid.operations.project import local_files as local_files
    from fluid.scenarios.keys import SCHEMA_FILE as SCHEMA_FILE
    from fluid.scenarios.model import BuildStep as BuildStep
    from fluid.scenarios.model import Case as Case
    from fluid.scenarios.model import Edit as Edit
    from fluid.scenarios.model import Expect as Expect
    from fluid.scenarios.model import Expectation as Expectation
    from fluid.scenarios.model import Fixture as Fixture
    from fluid.scenarios.model import Given as Given
    from fluid.scenarios.model import NoRows as NoRows
    from fluid.scenarios.model import RowFile as RowFile
    from fluid.scenarios.model import RowQuery as RowQuery
    from fluid.scenarios.model import Run as Run
    from fluid.scenarios.model import ScenarioError as ScenarioError
    from fluid.scenarios.model import Setup as Setup
    from fluid.scenarios.model import Step as Step
    from fluid.scenarios.model import Switch as Switch
    from fluid.scenarios.parser import node_of as node_of
    from fluid.scenarios.parser import read_cases as read_cases
    from fluid.scenarios.parser import read_envs as read_envs
    from fluid.scenarios.parser import read_meshes as read_meshes
    from fluid.scenarios.parser import read_setup as read_setup
    from fluid.scenarios.parser import read_step as read_step
    from fluid.scenarios.rows import compare_rows as compare_rows
    from fluid.scenarios.rows import first_rows as first_rows
    from fluid.scenarios.rows import fixture_rows as fixture_rows
    from fluid.scenarios.scores import depends_on_rows_alone as depends_on_rows_alone
    from fluid.scenarios.scores import score_cases as score_cases
    from fluid.scenarios.update import apply_edit as apply_edit
    from fluid.scenarios.update import revise as revise
    from fluid.scenarios.update import write_revisions as write_revisions
    from fluid.scenarios.writer import added_text as added_text
    from fluid.scenarios.writer import file_beside as file_beside
    from fluid.search.domains import NOW as NOW
    from fluid.search.domains import Row as Row
    from fluid.search.domains import Source as Source
    from fluid.search.domains import expose_from as expose_from
    from fluid.search.generator import Generator as Generator
    from fluid.search.mutants import PlayedCase as PlayedCase
    from fluid.search.mutants import name_of as name_of
    from fluid.search.results import Result as Result
    from fluid.search.results import fetched as fetched
    from fluid.search.values import moment_from as moment_from
    from fluid.sql.connection import Cursor as Cursor
    from fluid.sql.connection import Limits as Limits
    from fluid.sql.connection import new_instance as new_instance
    from fluid.sql.flows import ROWS as ROWS
    from fluid.sql.flows import Flow as Flow
    from fluid.sql.flows import Place as Place
    from fluid.sql.quoting import identifier as identifier
    from fluid.sql.quoting import literal as literal
    from fluid.stores.base import Description as Description
    from fluid.stores.base import Table as Table
    from fluid.stores.bigquery.table import BigQueryTable as BigQueryTable
    from fluid.stores.bindings import Stores as Stores
    from fluid.stores.bindings import open_table as open_table
    from fluid.stores.iceberg.table import storage_of as storage_of
    from fluid.stores.s3.table import S3Table as S3Table
    from fluid.workspace.graph import cycle_error as cycle_error
    from fluid.workspace.workspace import CONTRACT_FILES as CONTRACT_FILES
    from fluid.workspace.workspace import OUTPUT_FOLDERS as OUTPUT_FOLDERS
    from fluid.workspace.workspace import SKIPPED_FOLDERS as SKIPPED_FOLDERS
    from fluid.workspace.workspace import TOOL_FOLDERS as TOOL_FOLDERS
    from fluid.workspace.workspace import WORKSPACE_FILE as WORKSPACE_FILE
    from fluid.workspace.workspace import ProductIndex as ProductIndex
    from fluid.workspace.workspace import Workspace as Workspace
    from fluid.workspace.workspace import find_root as find_root
    from fluid.workspace.workspace import is_contract as is_contract
    from fluid.workspace.workspace import is_scenario_file as is_scenario_file


@cache
def _modules() -> dict[str, str]:
    """The module of each name, from the imports above, so that no name is listed twice."""
    tree = ast.parse(Path(__file__).read_bytes())
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return {name.asname: str(each.module) for each in imports for name in each.names if name.asname}


# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _modules():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_modules()[name]), name)
        return value

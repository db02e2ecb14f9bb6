"""Validate contracts: loading, the schema, the rules, and which products may consume which."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fluid.contract.loader import Document
from fluid.contract.rules import rule_findings
from fluid.contract.rules.consistency import product_type
from fluid.contract.schema import VERSIONS, Bound
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, errors_in
from fluid.operations.inputs import read_input
from fluid.workspace.workspace import (
    SKIPPED_FOLDERS,
    WORKSPACE_FILE,
    ProductIndex,
    Workspace,
    find_contracts,
)

# The composition rule: which types of product may consume which.


_ACCEPTS = {"SDP": (), "ADP": ("SDP", "ADP")}
"""A CDP, or a product without a type, may consume anything."""

_PROJECT_MARKERS = (".git", "pyproject.toml")
_ANCESTORS = 3
_wide_indexes: WeakKeyDictionary[Workspace, ProductIndex] = WeakKeyDictionary()


def composition_findings(workspace: Workspace, contract: Document) -> list[Finding]:
    """An error for each upstream of a type that this product may not consume.

    An upstream that is not found, does not load or has no type passes.
    """
    own = product_type(contract.root)
    if own not in _ACCEPTS:
        return []
    findings = []
    for entry in contract.root.each("consumes"):
        upstream = entry.get("productId")
        theirs = _type_of(workspace, upstream)
        if theirs and theirs not in _ACCEPTS[own]:
            message = f"{own} does not accept upstream product {upstream!r} of type {theirs}"
            fix = f"Make this product {'a CDP (Gold)' if theirs == 'CDP' else 'an ADP (Silver)'}."
            where = entry.locate("productId")
            findings.append(
                Finding("composition_rule", "error", f"composition rule: {message}", where, fix)
            )
    return findings


def _type_of(workspace: Workspace, product_id: str) -> str | None:
    near = [f for f in workspace.index.files_of(product_id) if f.is_relative_to(workspace.root)]
    for file in near or _wide_index(workspace).files_of(product_id):
        with suppress(FluidError):
            return product_type(workspace.document(file).root)
    return None


def _wide_index(workspace: Workspace) -> ProductIndex:
    """This rule also sees contracts that a build does not: any `*.fluid.yaml`, at any depth."""
    if workspace not in _wide_indexes:
        files = sorted(_fluid_files(_search_root(workspace)))
        _wide_indexes[workspace] = ProductIndex(workspace.context, files)
    return _wide_indexes[workspace]


def _search_root(workspace: Workspace) -> Path:
    folders = [workspace.root, *workspace.root.parents[:_ANCESTORS]]
    markers = (WORKSPACE_FILE, *_PROJECT_MARKERS)
    projects = (up for up in folders if any((up / marker).exists() for marker in markers))
    return next(projects, workspace.root)


def _fluid_files(root: Path) -> Iterator[Path]:
    for folder, children, names in os.walk(root):
        if WORKSPACE_FILE in names and folder != str(root):
            children.clear()
            continue
        children[:] = [c for c in children if c not in SKIPPED_FOLDERS and not c.startswith(".")]
        files = (Path(folder, name) for name in names if name.endswith(".fluid.yaml"))
        yield from (file for file in files if not file.is_symlink())


# Validating contracts: loading, the schema, the rules, and the composition rule.


_PRODUCT_DEPTH = 2


class Versions(NamedTuple):
    """Which schema to hold a contract to, if not its own, and which versions to accept."""

    schema: str | None = None
    minimum: Bound | None = None
    maximum: Bound | None = None


@dataclass(frozen=True, slots=True)
class Validation:
    file: Path
    findings: list[Finding]
    document: Document | None = None
    schema_version: str | None = None
    failure: FluidError | None = None
    """Why the contract could not be checked at all. `findings` says it too."""
    bundle_digest: str | None = None

    @classmethod
    def failed(cls, file: Path, error: FluidError, env: str | None = None) -> "Validation":
        findings = [replace(finding, env=env) for finding in error.as_findings()]
        if error.event == "overlay_declared_but_missing":
            error = error.renamed("contract_load_failed")
        return cls(file, findings, failure=error)

    @property
    def errors(self) -> list[Finding]:
        return errors_in(self.findings)

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    def passes(self, *, strict: bool = False) -> bool:
        return not (self.errors or (strict and self.warnings))


_AS_DECLARED = Versions()


def validate_file(
    workspace: Workspace, file: Path, env: str | None = None, versions: Versions = _AS_DECLARED
) -> Validation:
    """All that is wrong with one product of a workspace. A bad contract raises nothing."""
    try:
        return _validate(workspace, workspace.document(file, env), versions)
    except FluidError as error:
        return Validation.failed(file, error, env)


def validate_input(context: Context, path: Path, env: str | None, versions: Versions) -> Validation:
    """The same for a path from the command line, which may be a bundle."""
    try:
        source = read_input(context, path, env)
        result = _validate(source.workspace, source.document, versions)
    except FluidError as error:
        return Validation.failed(path, error, env)
    return replace(result, file=path, bundle_digest=source.bundle_digest)


def products_of(workspace: Workspace) -> list[Path]:
    """The contracts that `fluid validate` checks when it is given none."""
    if not workspace.is_declared:
        return []
    folder = workspace.settings.get("workspace", "products_dir") or "."
    return find_contracts(workspace.context.path(workspace.root / str(folder)), _PRODUCT_DEPTH)


def _validate(workspace: Workspace, document: Document, versions: Versions) -> Validation:
    root = document.root
    declared = root.get("fluidVersion")
    version = versions.schema or (declared if declared in VERSIONS else None)
    if version:
        _check_bounds(document, version, versions)
    findings = document.schema_findings(version)
    if retired := next((f for f in findings if f.code == "contract_version_unsupported"), None):
        raise FluidError(retired.code, retired.message, location=retired.location, fix=retired.fix)
    if not findings:
        findings = rule_findings(root) + composition_findings(workspace, document)
    product = root.get("id") if isinstance(root.get("id"), str) else None
    labelled = [replace(f, product=product, env=document.env) for f in (*findings, *document.notes)]
    return Validation(document.file, labelled, document, version)


def _check_bounds(document: Document, version: str, versions: Versions) -> None:
    bounds = {"version_below_minimum": versions.minimum, "version_above_maximum": versions.maximum}
    for event, bound in bounds.items():
        if bound and not bound.admits(version):
            where = document.root.locate("fluidVersion")
            raise FluidError(
                event, f"version {version} is not {bound}", location=where, exit_code=2
            )

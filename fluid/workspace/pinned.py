"""The contracts of federated upstreams, saved under `federation/pinned/` to be read offline.

A copy is named by its digest, so two products may pin different versions of one upstream. The
digest does not cover `$ref` fragments, so a contract that has some gets a second file, where they
are put together under a digest of its own.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from fluid.contract.digest import digest_of_node
from fluid.contract.loader import Document, normalise
from fluid.contract.model import Column, Consume, Contract, Expose, contract_from
from fluid.contract.nodes import Node
from fluid.contract.parser import parse_bytes, read_document_bytes
from fluid.core.errors import FluidError, Location, suggestion
from fluid.core.files import write_atomically
from fluid.workspace.workspace import Workspace

FOLDER = Path("federation", "pinned")

_SUFFIXES = (".yaml", ".json")
_WHOLE = ".whole.json"
_PIN_AGAIN = "Restore it from git, or run `fluid federation pin`."


class Copy(NamedTuple):
    content: bytes
    suffix: str
    merged: Node | None
    """With its fragments, if it has any."""


def save_copy(home: Path, mesh: str, product: str, digest: str, copy: Copy) -> None:
    stem = _writable(home) / _stem(mesh, product, digest)
    write_atomically(Path(f"{stem}{'.json' if copy.suffix == '.json' else '.yaml'}"), copy.content)
    if copy.merged:
        file, contract = Path(f"{stem}{_WHOLE}"), copy.merged.plain()
        own = digest_of_node(parse_bytes(json.dumps(contract, default=str).encode(), file).root)
        whole = {"format_version": 1, "digest": own, "contract": contract}
        write_atomically(file, json.dumps(whole, indent=2, default=str) + "\n")


def remove_copy(home: Path, mesh: str, product: str, digest: str) -> None:
    for suffix in (*_SUFFIXES, _WHOLE):
        (_writable(home) / f"{_stem(mesh, product, digest)}{suffix}").unlink(missing_ok=True)


def _writable(home: Path) -> Path:
    if (folder := home / FOLDER).is_symlink():
        message, fix = "pinned contracts are saved here, but this is a link", "Delete the link."
        raise FluidError("federation_store_refused", message, location=Location(folder), fix=fix)
    return folder


def _stem(mesh: str, product: str, digest: str) -> str:
    return "@".join(quote(part, safe="") for part in (product, mesh, digest[-64:][:12]))


# Reading a copy.


def pinned_expose(workspace: Workspace, entry: Consume) -> Expose | None:
    """None if no valid contract is saved. A copy that is not what the pin says raises."""
    if (file := _file_of(workspace, entry)) is None:
        return None
    whole = file.with_suffix(_WHOLE)
    fragments = read_document_bytes(whole) if whole.is_file() else None
    contract = _contract(file, entry.digest, read_document_bytes(file), fragments)
    if contract is None:
        return None
    if expose := contract.expose(entry.expose_id):
        return expose
    raise FluidError(
        "unknown_expose",
        f"the pinned contract of {entry.product_id} has no expose {entry.expose_id!r}",
        location=entry.node.locate("exposeId"),
        fix=suggestion(entry.expose_id, [each.id for each in contract.exposes]),
    )


def _file_of(workspace: Workspace, entry: Consume) -> Path | None:
    """It lies beside a manifest, which is in the working directory or above the entry's file."""
    if not (entry.upstream_workspace and entry.digest):
        return None
    stem = _stem(entry.upstream_workspace, entry.product_id, entry.digest)
    above = (up for up in entry.node.file.parents if up.is_relative_to(workspace.root))
    homes = (*above, workspace.root, workspace.context.directory)
    files = (home / FOLDER / f"{stem}{suffix}" for home in homes for suffix in _SUFFIXES)
    return next((file for file in files if file.is_file()), None)


@lru_cache(maxsize=256)
def _contract(file: Path, digest: str, content: bytes, whole: bytes | None) -> Contract | None:
    root = _with_digest(parse_bytes(content, file).root, digest)
    if whole is not None:
        saved = parse_bytes(whole, file.with_suffix(_WHOLE)).root
        if saved.get("format_version") != 1 or not (inner := saved.find("contract")):
            message, fix = "this release reads version 1 of this file", "Upgrade pytest-fluid."
            raise FluidError(
                "pinned_contract_unreadable", message, location=saved.location, fix=fix
            )
        root = _with_digest(inner, saved.get("digest"))
    # Another team's invalid contract is not this team's fault.
    with suppress(FluidError):
        return contract_from(Document(file, normalise(root), root))
    return None


def _with_digest(root: Node, digest: str) -> Node:
    if digest_of_node(root) != digest:
        message = "this copy does not have the digest that was pinned, so it has been edited"
        raise FluidError("pinned_contract_edited", message, location=root.location, fix=_PIN_AGAIN)
    return root


# An explicit input that brings the rows of a pinned expose.


def pinned_input(
    workspace: Workspace, contract: Contract, name: str, declared: Sequence[Column] = ()
) -> Expose | None:
    """The pinned expose as the input reads it, if a sound copy tells its columns.

    What is wrong with a copy is for `check` to report.
    """
    with suppress(FluidError):
        entry = contract.federated(name)
        if entry and (pinned := pinned_expose(workspace, entry)) and pinned.columns:
            return as_read(pinned, declared)
    return None


def refuse_lacking(entry: Consume, pinned: Expose | None, declared: Sequence[Column]) -> None:
    for column in declared:
        if pinned and pinned.columns and not pinned.column(column.name):
            hint = suggestion(column.name, [each.name for each in pinned.columns])
            raise FluidError(
                "input_column_not_pinned",
                f"the input declares {column.name!r}, which the pinned {entry} lacks",
                location=column.node.location,
                fix=f"{hint} Correct the input and the SQL, or pin a version that has it.",
            )


def as_read(pinned: Expose, declared: Sequence[Column]) -> Expose:
    """A build reads all of the upstream's columns, each as the type that the input declares."""
    own = {column.name.lower(): column for column in declared}
    columns = (replace(c, type=own.pop(c.name.lower(), c).type) for c in pinned.columns)
    return replace(pinned, columns=(*columns, *own.values()))

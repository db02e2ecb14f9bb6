"""Check federated pins, and rewrite them in the contracts that hold them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import yaml

from fluid.contract.loader import load_document, overlay_envs
from fluid.contract.model import contract_from
from fluid.contract.nodes import Node
from fluid.contract.parser import parse_bytes
from fluid.contract.yaml_edit import Splice, YamlText, entries_of, spliced
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Location, suggestion
from fluid.core.files import write_atomically
from fluid.federation.gate import verify_pins
from fluid.federation.manifest import load_manifest
from fluid.federation.pins import Pin, PinCheck, pins_of
from fluid.operations.inputs import read_input
from fluid.workspace.pinned import remove_copy, save_copy
from fluid.workspace.workspace import Workspace, find_contracts

# Writing digests into the user's files, and changing no other byte of them.


_DIGEST, _MESH, _PRODUCT = "upstreamDigest", "upstreamWorkspace", "productId"


def write_digests(digests: Mapping[Pin, str]) -> None:
    """Give each pin its digest, in the contract, overlay or fragment where the pin is written.

    List the pins that stay as they are too: through an alias, one may share its text with another.
    """
    by_file: dict[Path, dict[Pin, str]] = defaultdict(dict)
    for pin, digest in digests.items():
        by_file[_foothold(pin)[1].file.resolve()][pin] = digest
    rewritten = {
        file: _rewritten(file, own)
        for file, own in by_file.items()
        if any(pin.digest != digest for pin, digest in own.items())
    }
    for file, content in rewritten.items():
        write_atomically(file, content)


def _foothold(pin: Pin) -> tuple[str, Node]:
    """The digest, or else a key of the map that it belongs in."""
    entries = pin.node.entries
    if _DIGEST in entries:
        return _DIGEST, entries[_DIGEST]
    # The mesh may come from a merged map, which other entries share, or from an overlay.
    key = _PRODUCT if entries[_PRODUCT].file == entries[_MESH].file else _MESH
    return key, entries[key]


def _rewritten(file: Path, digests: Mapping[Pin, str]) -> bytes:
    text = YamlText(file.read_bytes().decode())
    splices: dict[int, Splice] = {}
    for pin, digest in digests.items():
        for splice in _splices(text, pin, digest):
            if splices.setdefault(splice[0], splice) != splice:
                raise _not_written(pin, "it shares its text with a pin that needs another digest")
    content = spliced(text.text, splices.values()).encode()
    parse_bytes(content, file)
    return content


def _splices(text: YamlText, pin: Pin, digest: str) -> list[Splice]:
    key, foothold = _foothold(pin)
    on_line = [node for node in text.maps if _line_of(node, key) == foothold.line]
    if not on_line:
        raise _not_written(pin, "its place in the file cannot be told")
    # Flow style and JSON can put many entries on one line.
    own = [node for node in on_line if _may_be(node, pin)] or on_line
    if key == _DIGEST:
        return [text.replace_word(entries_of(node)[key][1], digest) for node in own]
    return [_insertion(text, node, digest) for node in own if _DIGEST not in entries_of(node)]


def _line_of(node: yaml.MappingNode, key: str) -> int | None:
    entry = entries_of(node).get(key)
    return entry[0].start_mark.line + 1 if entry else None


def _may_be(node: yaml.MappingNode, pin: Pin) -> bool:
    """Whether each key that this map spells out is one that the pin has, with the same text."""
    written = {key: value for key, (_, value) in entries_of(node).items()}
    known = pin.node.entries
    if _MESH not in written and not written.keys() & {"<<", _DIGEST}:
        return False
    return all(
        key == "<<" or (key in known and known[key].text in (None, value.value))
        for key, value in written.items()
    )


def _insertion(text: YamlText, node: yaml.MappingNode, digest: str) -> Splice:
    after = _MESH if _MESH in entries_of(node) else _PRODUCT
    quoted = text.text[entries_of(node)[after][0].start_mark.index] == '"'
    entry = f'"{_DIGEST}": "{digest}"' if quoted else f"{_DIGEST}: {digest}"
    return text.add_entry(node, entry, after)


def _not_written(pin: Pin, cause: str) -> FluidError:
    return FluidError(
        "federation_pin_not_written",
        f"{pin} was not pinned, nor was any other: {cause}",
        location=pin.location,
        fix=f"Give the entry an {_DIGEST} of its own, on a line of its own.",
    )


# Checking and refreshing the federated pins of a contract or a workspace.


@dataclass(frozen=True, slots=True)
class PinReport:
    workspace: Workspace
    checks: list[PinCheck]
    unread: list[Finding]
    """Why a contract could not be read. Its pins, if it has any, are not among the checks."""

    @property
    def all_in_sync(self) -> bool:
        return not self.unread and all(check.in_sync for check in self.checks)

    @property
    def all_answered(self) -> bool:
        return not self.unread and all(check.live_digest for check in self.checks)


def check_federation(context: Context, path: Path, env: str | None) -> PinReport:
    workspace, pins, unread = _find_pins(context, path, env)
    return PinReport(workspace, verify_pins(workspace, pins, with_history=True), unread)


def consumer_verdicts(report: PinReport, env: str | None) -> list[Finding]:
    """Which products here the upstream changes would break, where git tells what those are."""
    remote, findings = {}, []
    for check in report.checks:
        if check.comparison and check.changes:
            pinned, current = check.comparison.pinned, check.comparison.current
            try:
                versions = contract_from(pinned.document), contract_from(current.document)
            except FluidError:
                findings.append(_unjudged(check.pin))
            else:
                remote[check.pin.contract, check.pin.index] = versions
    if not remote:
        return findings
    # Most runs find no change, and need not import DuckDB.
    from fluid.operations.check import check_drift

    known = report.workspace
    files = list(dict.fromkeys([*known.known_files, *(file for file, _ in remote)]))
    return findings + check_drift(Workspace(known.context, known.root, files), env, remote)


def _unjudged(pin: Pin) -> Finding:
    message = (
        f"{pin.consumer_id} may be affected: a version of {pin.product_id} is no valid contract"
    )
    fix = "Read the changes, and ask its owner to validate it."
    return Finding("consumer_at_risk", "warning", message, pin.location, fix, pin.consumer_id)


def refresh_pins(
    context: Context, path: Path, env: str | None, upstreams: Sequence[str] = ()
) -> PinReport:
    """Write each digest and contract that a mesh gave. The report tells how things stood before."""
    workspace, pins, unread = _find_pins(context, path, env)
    checks = verify_pins(workspace, _chosen(pins, upstreams), with_copies=True)
    kept = {pin: pin.digest for pin in pins if pin.digest}
    write_digests(kept | {check.pin: check.live_digest for check in checks if check.live_digest})
    _save_contracts(workspace, checks)
    return PinReport(workspace, checks, unread)


def _save_contracts(workspace: Workspace, checks: Sequence[PinCheck]) -> None:
    """Each beside the manifest that declares its mesh, in place of those that nothing pins now."""
    pinned_under = cache(partial(_digests_pinned, workspace))
    for check in checks:
        if check.copy and check.live_digest:
            pin = check.pin
            mesh = load_manifest(workspace, pin.contract.parent).meshes[pin.mesh_id]
            home = mesh.location.file.parents[1]
            save_copy(home, pin.mesh_id, pin.product_id, check.live_digest, check.copy)
            if pin.digest and not check.in_sync:
                with suppress(FluidError):
                    if pin.digest not in pinned_under(home):
                        remove_copy(home, pin.mesh_id, pin.product_id, pin.digest)


def _digests_pinned(workspace: Workspace, home: Path) -> set[str | None]:
    """In any env. Raises for a contract that cannot be read, and so may pin anything."""
    return {
        pin.digest
        for file in {*find_contracts(home, any_name=True), *workspace.known_files}
        # `--env` may name any file beside the contract.
        for env in (None, *overlay_envs(file, [each.stem for each in file.parent.iterdir()]))
        for pin in pins_of(load_document(workspace.context, file, env))
    }


def _find_pins(
    context: Context, path: Path, env: str | None
) -> tuple[Workspace, list[Pin], list[Finding]]:
    if not path.is_dir():
        source = read_input(context, path, env)
        return source.workspace, pins_of(source.document), []
    workspace = Workspace.around(context, path)
    pins: list[Pin] = []
    unread: list[Finding] = []
    for file in _contracts_under(path):
        try:
            pins += pins_of(read_input(context, file, env).document)
        except FluidError as error:
            unread += error.as_findings()
    return workspace, pins, unread


def _contracts_under(folder: Path) -> list[Path]:
    if files := find_contracts(folder):
        return files
    message, fix = "this folder holds no contract", "Name a contract, or a workspace's folder."
    raise FluidError("contract_file_not_found", message, location=Location(folder), fix=fix)


def _chosen(pins: list[Pin], upstreams: Sequence[str]) -> list[Pin]:
    pinned = {pin.product_id for pin in pins}
    for name in upstreams:
        if name not in pinned:
            message = f"no federated entry consumes {name!r}"
            raise FluidError("federation_pin_not_found", message, fix=suggestion(name, pinned))
    return [pin for pin in pins if not upstreams or pin.product_id in upstreams]

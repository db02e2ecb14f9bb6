"""Pins on federated upstreams, their states, and what changed since each was taken."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from fluid.contract.digest import digest_of_node
from fluid.contract.loader import Document
from fluid.contract.nodes import Node
from fluid.core.context import Context
from fluid.core.errors import FluidError, Location
from fluid.core.files import write_atomically
from fluid.federation.manifest import Mesh, cache_ttl_seconds
from fluid.workspace.pinned import Copy

# What a fetcher says of one product.


@dataclass(frozen=True, slots=True)
class Version:
    """An upstream contract at one commit, with its fragments resolved. It is not validated."""

    commit: str
    document: Document
    """Its paths, and those of its nodes, are relative to the root of the upstream repository."""


@dataclass(frozen=True, slots=True)
class Comparison:
    pinned: Version
    """At the commit that gave the contract the pinned digest."""
    current: Version


@dataclass(frozen=True, slots=True)
class Live:
    digest: str
    comparisons: dict[str, Comparison | FluidError]
    """By pinned digest, where history was asked for and has something to tell."""
    copy: Copy | None = None
    """From a git mesh, where it was asked for."""


Answers = dict[str, Live | FluidError]
"""By product id."""


# What differs between two versions of a contract, in terms of its exposes, columns and keys.


_NAMING_KEYS = ("exposeId", "name", "id", "productId")
_LONGEST_SHOWN = 60


@dataclass(frozen=True, slots=True)
class Change:
    kind: Literal["added", "removed", "changed", "reordered"]
    path: str
    location: Location
    """In the upstream repository: in the pinned version for a removal, else in the current."""
    before: Any = None
    after: Any = None

    def __str__(self) -> str:
        if self.kind in ("added", "removed"):
            value = self.after if self.kind == "added" else self.before
            return f"{self.kind} {self.path}: {_cut(_shown(value))}"
        before, after = _shown(self.before), _shown(self.after)
        if max(len(before), len(after)) > _LONGEST_SHOWN:
            before, after = _from_first_difference(before, after)
        return f"{self.kind} {self.path}: {_cut(before)} -> {_cut(after)}"


def changes_in(comparison: Comparison) -> list[Change]:
    return list(_changes(comparison.pinned.document.merged, comparison.current.document.merged, ""))


def _changes(old: Node, new: Node, path: str) -> Iterator[Change]:
    if isinstance(old.value, dict) and isinstance(new.value, dict):
        yield from _child_changes(_by_key(old), _by_key(new), path)
    elif isinstance(old.value, list) and isinstance(new.value, list):
        yield from _list_changes(old, new, path)
    elif digest_of_node(old) != digest_of_node(new):
        yield Change("changed", path, new.location, _json_safe(old), _json_safe(new))


def _child_changes(old: dict[str, Node], new: dict[str, Node], path: str) -> Iterator[Change]:
    for step in old | new:
        inner = (path + step).removeprefix(".")
        if step not in new:
            yield Change("removed", inner, old[step].location, before=_json_safe(old[step]))
        elif step not in old:
            yield Change("added", inner, new[step].location, after=_json_safe(new[step]))
        else:
            yield from _changes(old[step], new[step], inner)


def _list_changes(old: Node, new: Node, path: str) -> Iterator[Change]:
    """Items are paired by name where they have one, so that an insertion is one change."""
    key = next((key for key in _NAMING_KEYS if _names(old, key) and _names(new, key)), None)
    before, after = _by_name(old, key), _by_name(new, key)
    yield from _child_changes(before, after, path)
    was = [step[1:-1] for step in before if step in after]
    now = [step[1:-1] for step in after if step in before]
    if was != now:
        yield Change("reordered", path, new.location, was, now)


def _names(node: Node, key: str) -> bool:
    names = [item.get(key) for item in node.items]
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _by_key(node: Node) -> dict[str, Node]:
    return {f".{_printable(str(key))}": child for key, child in node.entries.items()}


def _by_name(node: Node, key: str | None) -> dict[str, Node]:
    return {
        f"[{_printable(item.get(key)) if key else index}]": item
        for index, item in enumerate(node.items)
    }


def _json_safe(node: Node) -> Any:
    """JSON has no keys but strings, and no infinity."""
    if isinstance(node.value, dict):
        return {str(key): _json_safe(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_json_safe(item) for item in node.value]
    finite = not isinstance(node.value, float) or math.isfinite(node.value)
    return node.value if finite else node.text


def _shown(value: Any) -> str:
    return _printable(json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    """Another team's text must not move our cursor, nor start a line of our log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _from_first_difference(before: str, after: str) -> tuple[str, str]:
    shared = next((i for i, (a, b) in enumerate(zip_longest(before, after)) if a != b), 0)
    start = shared - _LONGEST_SHOWN // 3
    return (f"...{before[start:]}", f"...{after[start:]}") if start > 0 else (before, after)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


# Federated `consumes` entries, what checking each one found, and the cache of digests.


Status = Literal["in-sync", "drift", "unreachable", "unknown-workspace", "not-wired", "unpinned"]


@dataclass(frozen=True, slots=True)
class Pin:
    contract: Path
    consumer_id: str
    index: int
    mesh_id: str
    product_id: str
    digest: str | None
    node: Node = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"consumes[{self.index}] {self.mesh_id}/{self.product_id}"

    @property
    def location(self) -> Location:
        return self.node.locate("upstreamDigest")


@dataclass(frozen=True, slots=True)
class PinCheck:
    pin: Pin
    status: Status
    reason: str = ""
    live_digest: str | None = None
    comparison: Comparison | None = None
    """For a git mesh, if history was asked for and the contract drifted or has fragments."""
    history_error: str | None = None
    """Why there is no comparison, where one was sought."""
    copy: Copy | None = None
    """The contract that has `live_digest`."""

    def __str__(self) -> str:
        return f"{self.pin} [{self.status}]" + (f": {self.reason}" if self.reason else "")

    @property
    def in_sync(self) -> bool:
        return self.status == "in-sync"

    @property
    def changes(self) -> list[Change]:
        return changes_in(self.comparison) if self.comparison else []

    def history(self) -> list[str]:
        """Lines that tell what changed upstream since the pinned version, where that is known."""
        if self.comparison is None:
            return [f"What changed is unknown: {self.history_error}."] if self.history_error else []
        commits = f"{self.comparison.pinned.commit[:10]}..{self.comparison.current.commit[:10]}"
        lines = [f"  {c.location.relative_to(Path())}: {c}" for c in self.changes]
        if self.in_sync:
            heading = f"Fragments, which the digest does not cover, changed in {commits}:"
            return [heading, *lines] if lines else []
        if lines:
            return [f"Changed in {commits}:", *lines]
        return [f"With its fragments resolved, the contract did not change in {commits}."]

    def as_json(self) -> dict[str, Any]:
        return {
            "consume_index": self.pin.index,
            "upstream_workspace_id": self.pin.mesh_id,
            "upstream_product_id": self.pin.product_id,
            "expected_digest": self.pin.digest or "",
            "actual_digest": self.live_digest or "",
            "reason": self.reason,
        }


def pins_of(document: Document) -> list[Pin]:
    """Read before validation, which an entry that still lacks its digest would fail."""
    return [
        _pin(document, index, entry)
        for index, entry in enumerate(document.root.each("consumes"))
        if "upstreamWorkspace" in entry.entries
    ]


def _pin(document: Document, index: int, entry: Node) -> Pin:
    digest = entry.get("upstreamDigest")
    return Pin(
        contract=document.file,
        consumer_id=str(document.root.get("id")),
        index=index,
        mesh_id=_name(entry, "upstreamWorkspace"),
        product_id=_name(entry, "productId"),
        digest=str(digest) if digest else None,
        node=entry,
    )


def _name(entry: Node, key: str) -> str:
    name = entry.get(key)
    if isinstance(name, str) and name.isprintable() and name.strip(".") and "/" not in name:
        return name
    message, fix = f"a federated entry has no valid {key}", "Run `fluid validate` for details."
    raise FluidError("contract_invalid", message, location=entry.locate(key), fix=fix)


# `.fluid/federation/<mesh>.digest-cache.json`: always written, and trusted only on request.


_STAMP = "__updated_at"
_STAMP_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


class DigestCache:
    def __init__(self, context: Context, mesh: Mesh, store: Path) -> None:
        self._context = context
        self._manifest = mesh.location.file
        self._file = store / f"{mesh.id}.digest-cache.json"
        self._fresh = self._read_if_fresh()

    def get(self, product_id: str) -> str | None:
        return self._fresh.get(f"{product_id}@1")

    def put(self, digests: Mapping[str, str]) -> None:
        """One stamp dates the whole file, so it stays as old as the oldest entry that is kept."""
        stamp = {_STAMP: self._context.now().astimezone(UTC).strftime(_STAMP_FORMAT)}
        entries = stamp | self._fresh | {f"{name}@1": value for name, value in digests.items()}
        try:
            write_atomically(self._file, json.dumps(entries, indent=2, sort_keys=True) + "\n")
        except OSError as error:
            self._context.warn("federation_cache_not_written", str(error))

    def _read_if_fresh(self) -> dict[str, str]:
        try:
            entries = json.loads(self._file.read_bytes())
            written = datetime.strptime(entries[_STAMP], _STAMP_FORMAT).replace(tzinfo=UTC)
            # The manifest may now name another endpoint.
            outdated = self._manifest.stat().st_mtime_ns > self._file.stat().st_mtime_ns
        except (OSError, ValueError, LookupError, TypeError):
            return {}
        age = (self._context.now() - written).total_seconds()
        if entries.get("__format_version", 1) != 1:
            return {}
        if outdated or not 0 <= age < cache_ttl_seconds(self._context):
            return {}
        return {key: value for key, value in entries.items() if isinstance(value, str)}

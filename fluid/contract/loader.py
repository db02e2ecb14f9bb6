"""Load a contract file with its fragments and overlay, as one document not yet validated."""

import operator
import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from fluid.contract.nodes import Node, Step
from fluid.contract.parser import (
    DOCUMENT_SUFFIXES,
    MAX_DEPTH,
    MAX_NODES,
    Parsed,
    RepeatedKey,
    parse_file,
    parse_text_file,
    past_limit,
    size_of,
)
from fluid.contract.schema import VERSIONS, schema_findings
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Location, suggestion

# `$ref`: one contract spread over several files, none of them outside its folder.


MAX_HOPS = 20
# A hop may ask the file system, which takes as long as visiting this many values.
_HOP_COST = 100

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")

_Trail = tuple[tuple[Path, str], ...]


class RefResolver:
    """Resolves the files of one contract, and remembers which it read."""

    def __init__(self, root: Path) -> None:
        self.files: dict[Path, Parsed] = {}
        self._root = root
        self._size = 0
        self._targets: dict[tuple[Path, str], Path] = {}
        self._children: dict[int, dict[str, Node]] = {}

    def read(self, file: Path) -> Node:
        root = self._parse(file)
        parsed = self.files[file]
        if parsed.has_refs or self._size + parsed.size > MAX_NODES:
            return self._resolve(root, (), 0)
        # Every env of the contract then shares the nodes that its overlay leaves alone.
        self._size += parsed.size
        return root

    def confine(self, overlay: Path) -> None:
        if not self._holds(overlay):
            message = f"the overlay is a link that escapes the ref root {self._root}"
            fix = "Copy the file here, or widen FLUID_REF_ROOT."
            raise FluidError("ref_escape", message, location=Location(overlay), fix=fix)

    def _holds(self, file: Path) -> bool:
        return Path(os.path.realpath(file)).is_relative_to(self._root.resolve())

    def _parse(self, file: Path, key: Step = None) -> Node:
        if file not in self.files:
            self.files[file] = parse_text_file(file) if _is_sql(file, key) else parse_file(file)
        return self.files[file].root

    def _resolve(self, node: Node, trail: _Trail, depth: int, key: Step = None) -> Node:
        self._count(node, depth)
        value = node.value
        if isinstance(value, list):
            return node.holding([self._resolve(item, trail, depth + 1) for item in value])
        if not isinstance(value, dict):
            return node
        if _is_file_ref(node):
            return self._follow(value["$ref"], trail, depth, key)
        return node.holding(
            {name: self._resolve(child, trail, depth + 1, name) for name, child in value.items()}
        )

    def _count(self, node: Node, depth: int) -> None:
        """Fragments that refer to each other many times expand as aliases do."""
        self._size += size_of(node.text) + sum(map(size_of, node.entries))
        if self._size > MAX_NODES:
            raise past_limit(f"{MAX_NODES:,} values once each $ref is expanded", node.location)
        if depth > MAX_DEPTH:
            raise past_limit(f"{MAX_DEPTH} levels of nesting", node.location)

    def _follow(self, ref: Node, trail: _Trail, depth: int, key: Step) -> Node:
        self._size += _HOP_COST * size_of(ref.value)
        path, _, pointer = ref.value.partition("#")
        if (ref.file, path) not in self._targets:
            self._targets[ref.file, path] = self._target(ref, path)
        file = self._targets[ref.file, path]
        if (file, pointer) in trail:
            raise _bad_ref("ref_cycle", ref, "leads back to itself", "Break the circle.")
        if len(trail) == MAX_HOPS:
            raise _bad_ref("ref_too_deep", ref, f"is past {MAX_HOPS} hops", "Shorten the chain.")
        target = self._point(self._parse(file, None if pointer else key), pointer, ref)
        return self._resolve(target, (*trail, (file, pointer)), depth, key)

    def _point(self, node: Node, pointer: str, ref: Node) -> Node:
        for token in filter(None, pointer.split("/")):
            name = token.replace("~1", "/").replace("~0", "~")
            children = self._children_of(node)
            if name not in children:
                cause = f"points at {name!r}, which that file lacks"
                raise _bad_ref("ref_pointer", ref, cause, suggestion(name, children))
            node = children[name]
        return node

    def _children_of(self, node: Node) -> dict[str, Node]:
        """Named once, since thousands of pointers may lead through one wide map."""
        if id(node) not in self._children:
            pairs = node.entries.items() or enumerate(node.items)
            self._children[id(node)] = {str(key): child for key, child in pairs}
        return self._children[id(node)]

    def _target(self, ref: Node, path: str) -> Path:
        relative = "Give a path relative to this file."
        if _URL.match(path):
            raise _bad_ref("ref_url", ref, "is a URL", relative)
        if PureWindowsPath(path).anchor:
            raise _bad_ref("ref_absolute", ref, "is an absolute path", relative)
        file = Path(os.path.normpath(ref.file.parent / path.replace("\0", "")))
        if not self._holds(file):
            fix = "Move the fragment under the contract's folder, or widen FLUID_REF_ROOT."
            raise _bad_ref("ref_escape", ref, f"escapes the ref root {self._root}", fix)
        if "\0" in path or not os.path.isfile(file):  # noqa: PTH113 - Path raises on a long name
            raise _bad_ref("ref_not_found", ref, "names no file", relative)
        return file


def _is_sql(file: Path, key: Step) -> bool:
    """Read as YAML, a query's lines would be joined, and a `--` comment would swallow the rest."""
    suffix = file.suffix.lower()
    return suffix == ".sql" or (key == "sql" and suffix not in DOCUMENT_SUFFIXES)


def _is_file_ref(node: Node) -> bool:
    if len(node.value) != 1 or "$ref" not in node.value:
        return False
    target = node.value["$ref"].value
    return isinstance(target, str) and not target.startswith("#")


def _bad_ref(event: str, ref: Node, cause: str, fix: str) -> FluidError:
    return FluidError(event, f"$ref {ref.value!r} {cause}", location=ref.location, fix=fix)


# Overlays: the file that patches a contract for one env, and how it merges.


BASE_ENVS = ("local", "dev")
"""Every product has these, with or without an overlay."""
USUAL_ENVS = (*BASE_ENVS, "aws", "gcp", "staging", "prod")

_ENV_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MERGED_BY_ID = VERSIONS[VERSIONS.index("0.7.6") :]
_SUFFIXES = (".yaml", ".yml", ".json")
_IDENTITY = {"exposes": ("exposeId",), "builds": ("id",), "consumes": ("productId", "exposeId")}


def is_env_name(name: str) -> bool:
    return _ENV_NAME.fullmatch(name) is not None


def find_overlay(contract_file: Path, env: str) -> Path | None:
    if not is_env_name(env):
        fix = "Use up to 64 letters, digits, dots, dashes and underscores."
        raise FluidError("invalid_env_name", f"{env!r} cannot name an env", fix=fix)
    stems = (f"overlays/{env}", env, f"{contract_file.stem}.{env}")
    candidates = (contract_file.parent / (stem + suffix) for stem in stems for suffix in _SUFFIXES)
    return next((file for file in candidates if file.is_file()), None)


def overlay_envs(contract_file: Path, known: Container[str] = USUAL_ENVS) -> set[str]:
    """A bare `name.yaml` could be any file, so it counts only if `name` is a `known` env."""
    folder, prefix = contract_file.parent, f"{contract_file.stem}."
    beside = _document_stems(folder)
    names = {
        stem.removeprefix(prefix) for stem in beside if stem.startswith(prefix) or stem in known
    }
    return set(filter(is_env_name, names | _document_stems(folder / "overlays")))


def _document_stems(folder: Path) -> set[str]:
    try:
        return {file.stem for file in folder.iterdir() if file.suffix in _SUFFIXES}
    except OSError:
        return set()


def apply_overlay(base: Node, overlay: Node) -> tuple[Node, list[Finding]]:
    """The merged document, and what its author should know about the merge."""
    if not isinstance(overlay.value, dict):
        fix = "Write the keys to change as they stand in the contract."
        message = "an overlay must be a map"
        raise FluidError("overlay_invalid", message, location=overlay.location, fix=fix)
    merged = _merge(base, overlay)
    notes: list[Finding] = []
    for section, keys in _IDENTITY.items():
        entries, patches = base.each(section), overlay.each(section)
        if not (entries and _all_maps(patches)):
            continue
        if merged.get("fluidVersion") in _MERGED_BY_ID:
            by_id = _merge_by_id(entries, patches, keys, notes)
            merged.value[section] = base.value[section].holding(by_id)
        else:
            notes += _retargeted(entries, patches, keys)
    return merged, notes


def _merge(base: Node, patch: Node) -> Node:
    if isinstance(base.value, dict) and isinstance(patch.value, dict):
        merged = dict(base.value)
        for key, child in patch.value.items():
            merged[key] = _merge(merged[key], child) if key in merged else child
        return base.holding(merged)
    if isinstance(base.value, list) and _all_maps(patch.items):
        paired = [_merge(*pair) for pair in zip(base.items, patch.items, strict=False)]
        return base.holding(paired + base.items[len(paired) :] + patch.items[len(paired) :])
    return patch


def _all_maps(items: list[Node]) -> bool:
    return bool(items) and all(isinstance(item.value, dict) for item in items)


def _merge_by_id(
    entries: list[Node], patches: list[Node], keys: tuple[str, ...], notes: list[Finding]
) -> list[Node]:
    merged = list(entries)
    for patch in (patch for patch in patches if patch.value):
        index = _index_of(entries, patch, keys)
        if index is None:
            message = f"{_label(patch, keys)} is not in the base contract, so it is added"
            notes.append(Finding("overlay_entry_added", "info", message, patch.location))
            merged.append(patch)
        else:
            merged[index] = _merge(merged[index], patch)
    return merged


def _index_of(entries: list[Node], patch: Node, keys: tuple[str, ...]) -> int | None:
    if all(key in patch.value for key in keys):
        return next((i for i, entry in enumerate(entries) if _agree(entry, patch, keys)), None)
    if len(entries) == 1:
        return 0
    raise FluidError(
        "overlay_invalid",
        "from fluidVersion 0.7.6 on, an overlay entry must say which entry it patches",
        location=patch.location,
        fix=f"Add its {' and '.join(keys)}.",
    )


def _agree(entry: Node, patch: Node, keys: tuple[str, ...]) -> bool:
    return all(entry.get(key) == patch.get(key) for key in keys if key in patch.value)


def _retargeted(entries: list[Node], patches: list[Node], keys: tuple[str, ...]) -> list[Finding]:
    return [
        Finding(
            "overlay_patch_retargeted",
            "warning",
            f"overlay lists merge by position, so the entry for {_label(patch, keys)} "
            f"patches and renames {_label(entry, keys)}",
            patch.location,
            "Keep the contract's order, with {} for each entry that stays as it is.",
        )
        for entry, patch in zip(entries, patches, strict=False)
        if keys[0] in entry.entries and not _agree(entry, patch, keys)
    ]


def _label(entry: Node, keys: tuple[str, ...]) -> str:
    return repr("/".join(str(entry.get(key)) for key in keys if key in entry.entries))


# Older spellings that a contract may use, rewritten to the ones that the schema knows.


_EACH = "[]"
_ALIASES = {
    ("exposes", _EACH, "binding", "format"): {
        "kafka": "kafka_topic",
        "kafka-topic": "kafka_topic",
        "bigquery-table": "bigquery_table",
        "snowflake-table": "snowflake_table",
        "redshift-table": "redshift_table",
        "iceberg_table": "iceberg",
        "iceberg-table": "iceberg",
    },
    ("builds", _EACH, "properties", "source", "mode"): {
        "incremental": "incremental_append",
        "append": "incremental_append",
        "dedup": "incremental_dedup",
        "merge": "incremental_merge",
    },
    ("builds", _EACH, "properties", "source", "kind"): {"pg": "postgres", "postgresql": "postgres"},
    ("builds", _EACH, "properties", "sink", "format"): {"kafka": "iceberg"},
}


def normalise(root: Node) -> Node:
    for path, spellings in _ALIASES.items():
        root = _respell(root, path, spellings)
    return _with_builds_list(root)


def _respell(node: Node, path: tuple[str, ...], spellings: Mapping[str, str]) -> Node:
    if not path:
        known = isinstance(node.value, str) and node.value in spellings
        return node.holding(spellings[node.value]) if known else node
    step, rest = path[0], path[1:]
    if step == _EACH and node.items:
        items = [_respell(item, rest, spellings) for item in node.items]
        return node if all(map(operator.is_, items, node.items)) else node.holding(items)
    if step in node.entries:
        child = _respell(node.value[step], rest, spellings)
        return node if child is node.value[step] else node.holding(node.value | {step: child})
    return node


def _with_builds_list(root: Node) -> Node:
    entries = dict(root.entries)
    build = entries.pop("build", None)
    if build is None or ("builds" not in entries and not isinstance(build.value, dict)):
        return root
    entries.setdefault("builds", build.holding([build]))
    return root.holding(entries)


# A contract file with its fragments and overlay, as one document that is not yet validated.


@dataclass(frozen=True, slots=True)
class Document:
    file: Path
    root: Node
    merged: Node
    """`root` before aliases and a lone `build` were rewritten."""
    env: str | None = None
    overlay: Path | None = None
    files: tuple[Path, ...] = ()
    """Each file that was read: the contract, its overlay and their fragments."""
    notes: tuple[Finding, ...] = ()
    repeated_keys: tuple[RepeatedKey, ...] = ()
    _by_version: dict[object, list[Finding]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def schema_findings(self, version: str | None = None) -> list[Finding]:
        """Where it misses the schema of `version`, by default its own. Each is checked once."""
        key = version or str(self.root.get("fluidVersion"))
        if key not in self._by_version:
            self._by_version[key] = schema_findings(self.root, version)
        return list(self._by_version[key])

    @property
    def has_env(self) -> bool:
        """Whether the product was written for this env, or merely falls back to its base."""
        platforms = [expose.get("binding", "platform") for expose in self.root.each("exposes")]
        return self.overlay is not None or self.env in (None, *BASE_ENVS, *platforms)


def load_document(context: Context, file: Path, env: str | None = None) -> Document:
    _check_file(file)
    try:
        return _compose(RefResolver(_ref_root(context, file)), file, env)
    except FluidError as error:
        raise error.renamed("contract_load_failed") from error


def _compose(resolver: RefResolver, file: Path, env: str | None) -> Document:
    merged = resolver.read(file)
    if not isinstance(merged.value, dict):
        message, fix = "a contract must be a map of keys", "Start with `fluidVersion:`."
        raise FluidError("contract_not_a_mapping", message, location=merged.location, fix=fix)
    overlay = find_overlay(file, env) if env else None
    notes: list[Finding] = []
    if overlay:
        resolver.confine(overlay)
        merged, notes = apply_overlay(merged, resolver.read(overlay))
    repeated = tuple(key for parsed in resolver.files.values() for key in parsed.repeated_keys)
    files = tuple(resolver.files)
    return Document(file, normalise(merged), merged, env, overlay, files, tuple(notes), repeated)


def _check_file(file: Path) -> None:
    where = Location(file)
    if file.is_symlink():
        message, fix = "the contract is a symbolic link", "Name the file that it points at."
        raise FluidError("symlink_path_rejected", message, location=where, fix=fix)
    if not file.is_file():
        message, fix = "there is no such contract file", "Check the path."
        raise FluidError("contract_file_not_found", message, location=where, fix=fix)
    if file.suffix.lower() == ".toml":
        message, fix = "a contract cannot be TOML", "Write it as YAML or JSON."
        raise FluidError("invalid_file_extension", message, location=where, fix=fix)


def _ref_root(context: Context, file: Path) -> Path:
    wider = context.variables.get("FLUID_REF_ROOT")
    if not wider:
        return file.parent
    if file.resolve().is_relative_to(context.path(wider).resolve()):
        return context.path(wider)
    context.warn("ref_root_env_ignored", f"FLUID_REF_ROOT is no folder that holds {file}")
    return file.parent

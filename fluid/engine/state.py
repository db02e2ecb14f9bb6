"""What each build last read and wrote, so that one which would give the same rows is left out."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from fluid import __version__
from fluid.contract.digest import digest_of_node
from fluid.contract.placeholders import variables_named_in
from fluid.core.context import Context, looks_secret
from fluid.core.files import write_atomically
from fluid.engine.confinement import matching_files
from fluid.engine.records import file_name, hashed_slowly
from fluid.engine.resolved import ResolvedBuild
from fluid.stores.base import Table

FORMAT_VERSION = 1
# Hashing a larger file would cost a good part of the build that it might save.
_LARGEST_HASHED = 32 * 2**20

Marks = dict[str, str]
"""A fingerprint for each thing that a build depends on, by the words that name it to the user."""


def input_marks(context: Context, resolved: ResolvedBuild) -> Marks:
    """Taken before the build, so that a change while it runs makes it run again."""
    marks = {
        "the version of fluid": __version__,
        "its contract": digest_of_node(resolved.contract.node),
        "a waiver": _hashed([repr(landing.expose.waivers) for landing in resolved.landings]),
        "a variable": _hashed(_public_variables(context, resolved)),
        "a secret": hashed_slowly(resolved.contract.id, list(_secrets(context, resolved))),
        "a source file": _hashed([_file_mark(file) for file in _source_files(resolved)]),
    }
    for upstream in resolved.upstreams:
        # Its declared types decide how its rows are read.
        declared = [(column.name, column.type.spelling) for column in upstream.expose.columns]
        marks[f"upstream {upstream.entry}"] = _hashed([_table_mark(upstream.table), declared])
    return marks


def reason_to_build(resolved: ResolvedBuild, inputs: Marks) -> str | None:
    earlier = _recall(resolved)
    if earlier is None:
        return "no earlier run is recorded"
    if changed := [name for name, mark in inputs.items() if earlier.get(name) != mark]:
        return f"{changed[0]} changed"
    if any(earlier.get(name) != mark for name, mark in _output_marks(resolved).items()):
        return "its output changed or is missing"
    return None


def remember(resolved: ResolvedBuild, inputs: Marks) -> None:
    state = {"format_version": FORMAT_VERSION, "marks": inputs | _output_marks(resolved)}
    write_atomically(_state_file(resolved), json.dumps(state, indent=2) + "\n")


def _recall(resolved: ResolvedBuild) -> Marks | None:
    """State is only a way to save work, so a file that we cannot use counts as none."""
    try:
        state = json.loads(_state_file(resolved).read_bytes())
        return dict(state["marks"]) if state["format_version"] == FORMAT_VERSION else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _state_file(resolved: ResolvedBuild) -> Path:
    contract = resolved.contract
    env = contract.env if contract.document.overlay else None
    name = file_name(resolved.build.id) + (f"@{file_name(env)}" if env else "")
    return contract.folder / ".fluid" / "run-state" / f"{name}.json"


def _output_marks(resolved: ResolvedBuild) -> Marks:
    return {"its output": _hashed([_table_mark(landing.table) for landing in resolved.landings])}


def _table_mark(table: Table) -> tuple[str, str | None]:
    description = table.describe()
    return table.address, description.fingerprint if description else None


def _source_files(resolved: ResolvedBuild) -> Iterator[Path]:
    ours = resolved.contract.folder / ".fluid"
    for pattern in resolved.local_sources:
        for file in matching_files(pattern):
            if file == pattern or not file.is_relative_to(ours):
                yield file
            # SQLite keeps recent commits in a second file.
            if (log := file.with_name(f"{file.name}-wal")).is_file() and log.stat().st_size:
                yield log


def _file_mark(file: Path) -> tuple[str, str]:
    status = file.stat()
    if status.st_size > _LARGEST_HASHED:
        return str(file), f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    with file.open("rb") as stream:
        return str(file), hashlib.file_digest(stream, "sha256").hexdigest()


def _public_variables(context: Context, resolved: ResolvedBuild) -> list[tuple[str, str | None]]:
    names = sorted(variables_named_in(resolved.contract.node))
    return [(name, context.variables.get(name)) for name in names if not looks_secret(name)]


def _secrets(context: Context, resolved: ResolvedBuild) -> Iterator[bytes]:
    for name in filter(looks_secret, sorted(variables_named_in(resolved.contract.node))):
        yield os.fsencode(context.variables.get(name, ""))
    if masks := [mask for landing in resolved.landings for mask in landing.expose.masks]:
        from fluid.engine.acquisition.masking import secret_of

        yield from (secret_of(context, mask) for mask in masks)


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()

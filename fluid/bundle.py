"""Bundles: reproducible archives of a contract, and the manifest that verifies them."""

import hashlib
import io
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from fluid.contract.loader import is_env_name
from fluid.contract.nodes import Node, UnquotedDate
from fluid.contract.parser import MAX_BYTES, parse_bytes
from fluid.core.errors import FluidError, Location

if TYPE_CHECKING:
    import tarfile

# The spellings of a document that a bundle's digest is taken over.


class _Dumper(yaml.SafeDumper):
    """The pure Python one: libyaml quotes some text differently, which would change digests."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    UnquotedDate, lambda dumper, date: dumper.represent_scalar("tag:yaml.org,2002:timestamp", date)
)


def in_key_order(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: in_key_order(data[key]) for key in sorted_keys(data)}
    return [in_key_order(item) for item in data] if isinstance(data, list) else data


def sorted_keys(keys: Iterable[Any]) -> list[Any]:
    """Numbers by value, then the rest by their text: YAML lets one map hold both."""
    return sorted(keys, key=lambda key: (0, key) if isinstance(key, int | float) else (1, str(key)))


def as_yaml(data: Any) -> bytes:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
    return text.encode()


def as_json(data: Any, *, indent: int | None = None) -> bytes:
    separators = (",", ": " if indent else ":")
    text = json.dumps(_json_keys(data), ensure_ascii=False, indent=indent, separators=separators)
    # Half of a surrogate pair has no UTF-8 form, and Python's escape for it is JSON's too.
    return f"{text}\n".encode(errors="backslashreplace")


def _json_keys(data: Any) -> Any:
    """The `json` module spells every key that YAML allows, except a date."""
    if isinstance(data, dict):
        return {
            key if isinstance(key, int | float | None) else str(key): _json_keys(value)
            for key, value in data.items()
        }
    return [_json_keys(item) for item in data] if isinstance(data, list) else data


# `MANIFEST.json`: the hash of each file of a bundle or an artifact tree, and their digest.


MANIFEST_NAME = "MANIFEST.json"
_VERSION = "1.0"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a bundle was made. The digest does not cover this, so it is only a claim."""

    contract: str | None
    """The contract's path from the bundle's folder."""
    env: str | None
    overlay: str | None
    """The overlay's path from the contract's folder."""


class Manifest(NamedTuple):
    hashes: Mapping[str, str]
    digest: str
    origin: Origin | None = None

    @classmethod
    def of(cls, files: Mapping[str, bytes], origin: Origin | None = None) -> "Manifest":
        hashes = {path: hash_of(content) for path, content in files.items()}
        return cls(hashes, _digest_of(hashes), origin)

    @property
    def digest_holds(self) -> bool:
        return self.digest == _digest_of(self.hashes)

    def as_bytes(self, generator: str, contract_id: str = "") -> bytes:
        content = {
            "version": _VERSION,
            "generator": generator,
            "contractId": contract_id,
            "files": dict(self.hashes),
            "digest": self.digest,
            **({"source": asdict(self.origin)} if self.origin else {}),
        }
        return as_json(in_key_order(content))


def hash_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def hash_of_file(file: Path) -> str:
    with file.open("rb") as stream:
        return "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()


def stays_inside(path: str) -> bool:
    """Whether a listed path names something under its root, on any operating system."""
    widest = PureWindowsPath(path)
    return "\0" not in path and not widest.anchor and ".." not in widest.parts


def parse_manifest(content: bytes, file: Path) -> Manifest:
    root = parse_bytes(content, file).root
    if root.get("version", default=_VERSION) != _VERSION:
        raise _malformed(root, "version", f"{_VERSION!r}, the only one that this release reads")
    hashes, digest = root.get("files"), root.get("digest")
    if not isinstance(hashes, dict) or not all(map(_is_text, [*hashes, *hashes.values()])):
        raise _malformed(root, "files", "a map from paths to hashes")
    if not _is_text(digest):
        raise _malformed(root, "digest", "text")
    return Manifest(hashes, digest, _origin(root))


def _digest_of(hashes: Mapping[str, str]) -> str:
    return hash_of("".join(f"{path}:{hashes[path]}\n" for path in sorted(hashes)).encode())


def _origin(root: Node) -> Origin | None:
    source = root.get("source")
    if source is None:
        return None
    values = [root.get("source", key) for key in ("contract", "env", "overlay")]
    if not isinstance(source, dict) or not all(v is None or _is_text(v) for v in values):
        raise _malformed(root, "source", "a map of contract, env and overlay, each text or null")
    origin = Origin(*values)
    if origin.env and not is_env_name(origin.env):
        raise _malformed(root, "source", "a map whose env is a name")
    return origin


def _is_text(value: object) -> bool:
    """Text that UTF-8 can hold and the file system can be asked about."""
    return isinstance(value, str) and not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value)


def _malformed(root: Node, key: str, expected: str) -> FluidError:
    message = f"the manifest's {key!r} must be {expected}"
    return FluidError("manifest_malformed", message, location=root.locate(key))


# Bundles: a resolved contract in a reproducible archive, with a manifest of its hashes.


CONTRACT_MEMBER = "contract.resolved.yaml"


# Opens a bundle in memory, and yields nothing of it until all of it matches its manifest.


_MIB = 1024 * 1024
_MAX_ENTRIES = 10_000
_MAX_MEMBER_BYTES = 64 * _MIB
_MAX_UNPACKED_BYTES = 256 * _MIB


class Bundle(NamedTuple):
    file: Path
    manifest: Manifest
    contract: Node


class _Flaw(Exception):
    """Why an archive is no sound bundle."""


def read_bundle(file: Path) -> Bundle:
    if not file.is_file():
        message, fix = "there is no such bundle", "Check the path."
        raise FluidError("contract_file_not_found", message, location=Location(file), fix=fix)
    try:
        members = _members(_unzip(file))
        manifest = _verified_manifest(members, file)
        root = _contract(members, file)
    except _Flaw as flaw:
        fix = "Make it again with `fluid bundle --format tgz`, and pass it on unchanged."
        where = Location(file)
        raise FluidError("bundle_manifest_invalid", str(flaw), location=where, fix=fix) from flaw
    return Bundle(file, manifest, root)


def _unzip(file: Path) -> io.BytesIO:
    """All of it and at once, so that the limit also binds the headers that `tarfile` reads."""
    import gzip
    import zlib

    unpacked = io.BytesIO()
    try:
        with gzip.open(file) as stream:
            while chunk := stream.read(_MIB // 4):
                unpacked.write(chunk)
                if unpacked.tell() > _MAX_UNPACKED_BYTES:
                    raise _Flaw(f"the bundle unpacks to over {_MAX_UNPACKED_BYTES // _MIB} MiB")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _Flaw(f"the file is damaged, or is no gzip archive: {error}") from error
    unpacked.seek(0)
    return unpacked


def _members(unpacked: io.BytesIO) -> dict[str, bytes]:
    import tarfile

    members: dict[str, bytes] = {}
    try:
        with tarfile.open(fileobj=unpacked, mode="r:") as archive:
            for count, entry in enumerate(archive, start=1):
                if count > _MAX_ENTRIES:
                    raise _Flaw(f"the bundle has over {_MAX_ENTRIES:,} entries")
                _check_entry(entry)
                if entry.name in members:
                    raise _Flaw(f"{entry.name!r} is in the bundle twice")
                if stream := archive.extractfile(entry):
                    members[entry.name] = stream.read()
    # `tarfile` lets the others escape, on a bad number and on a long chain of headers.
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise _Flaw(f"the file is damaged, or is no tar archive: {error}") from error
    return members


def _check_entry(entry: "tarfile.TarInfo") -> None:
    if not stays_inside(entry.name):
        raise _Flaw(f"the path {entry.name!r} leads out of the bundle")
    if entry.issym() or entry.islnk():
        raise _Flaw(f"{entry.name!r} is a link")
    if entry.issparse() or not (entry.isfile() or entry.isdir()):
        raise _Flaw(f"{entry.name!r} is no regular file")
    if not 0 <= entry.size <= _MAX_MEMBER_BYTES:
        raise _Flaw(f"{entry.name!r} is over {_MAX_MEMBER_BYTES // _MIB} MiB")


def _verified_manifest(members: Mapping[str, bytes], file: Path) -> Manifest:
    try:
        manifest = parse_manifest(_member(members, MANIFEST_NAME), file / MANIFEST_NAME)
    except FluidError as error:
        raise _Flaw(f"{MANIFEST_NAME} cannot be read: {error.message}") from error
    if unlisted := members.keys() - {MANIFEST_NAME, *manifest.hashes}:
        raise _Flaw(f"{min(unlisted)!r} is in the bundle, but not in its manifest")
    for name, listed in manifest.hashes.items():
        if hash_of(_member(members, name)) != listed:
            raise _Flaw(f"{name!r} has changed: its SHA-256 is not the manifest's")
    if not manifest.digest_holds:
        raise _Flaw("the manifest's digest is not that of the files that it lists")
    return manifest


def _member(members: Mapping[str, bytes], name: str) -> bytes:
    if name not in members:
        raise _Flaw(f"{name!r} is missing from the bundle")
    return members[name]


def _contract(members: Mapping[str, bytes], file: Path) -> Node:
    root = parse_bytes(_member(members, CONTRACT_MEMBER), file / CONTRACT_MEMBER).root
    if not isinstance(root.value, dict):
        raise _Flaw(f"{CONTRACT_MEMBER} holds no map of keys")
    names = [name for node in root.walk() if (name := _source_name(node))]
    if sum(len(_member(members, name)) for name in names) > MAX_BYTES:
        raise _Flaw(f"its $source members come to over {MAX_BYTES // _MIB} MiB")
    return _inlined(root, {name: _text(members, name) for name in names}) if names else root


def _source_name(node: Node) -> str | None:
    name = node.get("$source") if node.entries.keys() == {"$source"} else None
    return name if isinstance(name, str) else None


def _text(members: Mapping[str, bytes], name: str) -> str:
    try:
        return members[name].decode()
    except UnicodeDecodeError as error:
        raise _Flaw(f"{name!r} is not UTF-8") from error


def _inlined(node: Node, texts: Mapping[str, str]) -> Node:
    if name := _source_name(node):
        return node.holding(texts[name])
    if node.entries:
        return node.holding({key: _inlined(child, texts) for key, child in node.entries.items()})
    return node.holding([_inlined(item, texts) for item in node.items]) if node.items else node


# Packs a contract so that the same input gives the same bytes.


def pack(contract: Node, origin: Origin, mtime: int = 0) -> tuple[bytes, Manifest]:
    data = in_key_order(contract.plain())
    members = {CONTRACT_MEMBER: as_yaml(data), "contract.resolved.json": as_json(data)}
    manifest = Manifest.of(members, origin)
    members[MANIFEST_NAME] = manifest.as_bytes("fluid bundle", str(contract.get("id") or ""))
    return _gzip(_tar(members, mtime)), manifest


def _tar(members: Mapping[str, bytes], mtime: int) -> bytes:
    import tarfile

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in sorted(members.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), mtime
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _gzip(content: bytes) -> bytes:
    import gzip

    # `gzip.compress` writes the platform into the header on some versions of Python.
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=6, mtime=0) as stream:
        stream.write(content)
    return buffer.getvalue()

"""An Iceberg table as its binding describes it. Only using one imports pyiceberg."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fluid.contract.model import Expose
from fluid.contract.nodes import Node
from fluid.core.errors import FluidError, Location, needs_extra, suggestion
from fluid.stores.base import (
    CommitConflict,
    Description,
    FileFormat,
    Placement,
    Table,
    TableDefaults,
)
from fluid.stores.folders import Owner
from fluid.stores.local import EXTENSIONS, LocalTable
from fluid.stores.s3.table import S3Table

if TYPE_CHECKING:
    from fluid.stores.iceberg.snapshot import Snapshot

CATALOG_FILE = "catalog.db"
COMMIT_TRIES = 5

_OF_TIME = re.compile(r"(?i)(year|month|day|hour)s?\(\s*(.+?)\s*\)")
_SIZED = re.compile(r"(?i)(bucket|truncate)\(\s*([1-9]\d{0,8})\s*,\s*(.+?)\s*\)")
_SIZE_KEYS = {"bucket": "numBuckets", "truncate": "width"}
# pyiceberg would import the class that one of these names, or write outside the table's folder.
_UNSAFE_PROPERTY = re.compile(r".*-impl|.*\.impl|write\.(data|metadata)\.path|write\.format\..*")


@dataclass(frozen=True, slots=True)
class Partition:
    column: str
    transform: str
    """As Iceberg spells it: `identity`, `month`, `bucket[16]`."""
    location: Location = field(compare=False)
    name: str | None = field(default=None, compare=False)


class Layout(NamedTuple):
    partitions: tuple[Partition, ...]
    properties: Mapping[str, str]
    format_version: int


@dataclass(frozen=True, slots=True)
class IcebergTable(TableDefaults):
    location: str
    """The folder of its data and metadata: an absolute path, or `s3://bucket/prefix`."""
    database: str
    name: str
    storage: LocalTable | S3Table = field(repr=False, compare=False)
    """The catalog's file, or the prefix, which has the region and the protections."""
    layout: Layout = field(repr=False, compare=False)
    owner: Owner = field(repr=False, compare=False)
    base: "Snapshot | None" = field(default=None, repr=False, compare=False)
    """If set, reads give this state, and a landing fails unless the table is still in it."""

    @property
    def expose(self) -> Expose:
        return self.owner.expose

    @property
    def address(self) -> str:
        return self.location

    @property
    def format(self) -> FileFormat:
        return "parquet"

    @property
    def local_file(self) -> Path | None:
        """Its catalog. None for a table in Glue."""
        return self.storage.local_file

    @property
    def placement(self) -> Placement | None:
        return self.storage.placement

    def local_files(self) -> list[Path]:
        """All that a local table consists of, its earlier snapshots too."""
        if self.local_file is None:
            return []
        folder = self.local_file.parent
        files = (self.local_file, *folder.glob("metadata/*"), *folder.glob("data/**/*"))
        return [file for file in files if file.is_file()]

    def covers(self, other: Table) -> bool:
        if not isinstance(other, IcebergTable):
            return False
        if isinstance(self.storage, S3Table) and isinstance(other.storage, S3Table):
            mine = self.storage.region, self.database, self.name
            theirs = other.storage.region, other.database, other.name
            return mine == theirs or self.location == other.location
        return os.path.realpath(self.location) == os.path.realpath(other.location)

    def provision(self, *, replace: bool = False) -> list[str]:
        """The bucket and the database. The table is created by its first commit, with its rows."""
        with needs_extra("iceberg", "An Iceberg binding"):
            from fluid.stores.iceberg.catalog import prepare

        return prepare(self)

    def snapshot(self) -> "Snapshot":
        """The table as it is now, which may be missing or empty."""
        with needs_extra("iceberg", "An Iceberg binding"):
            from fluid.stores.iceberg.snapshot import Snapshot

        return self.base or Snapshot.load(self)

    def describe(self) -> Description | None:
        if self.local_file and not self.local_file.is_file():
            return None
        fingerprint = self.snapshot().fingerprint
        return Description(fingerprint) if fingerprint else None

    def read(self, scratch: Path) -> list[Path]:
        return self.snapshot().read(scratch)

    def own_rows(self, scratch: Path) -> list[Path]:
        return self.read(scratch)

    def refuse_plain_rows(self) -> None:
        """An increment must not start from nothing beside what landed here in another format."""
        if isinstance(storage := self.storage, S3Table):
            from fluid.stores.s3.client import connected
            from fluid.stores.s3.objects import listed

            with connected(
                storage.variables, storage.region, f"could not read {self.address}"
            ) as s3:
                keys = [each.key for each in listed(s3, storage.bucket, storage.prefix)]
            names = [key.removeprefix(storage.prefix) for key in keys]
        else:
            names = [file.name for file in Path(self.location).glob("*")]
        for name in names:
            if "/" not in name and name.rpartition(".")[2] in EXTENSIONS.values():
                raise self.owner.format_error(f"{self.location}/{name}")

    def land(self, staged: Path, notes: Mapping[str, str] | None = None) -> None:
        """`notes` are kept in the new snapshot's summary."""
        for _ in range(0 if self.base else COMMIT_TRIES - 1):
            with suppress(CommitConflict):
                return self.snapshot().replace([staged], notes)
        return self.snapshot().replace([staged], notes)


def storage_of(table: Table) -> Table:
    """The file or bucket that stands for the table where only its place matters."""
    return table.storage if isinstance(table, IcebergTable) else table


def layout_of(expose: Expose) -> Layout:
    """What the binding asks of the table. What cannot be done is refused."""
    binding = expose.binding.node
    formats = (
        binding.find("icebergConfig", "fileFormat"),
        expose.node.find("iceberg", "writeFormat"),
    )
    for node in formats:
        if node and node.value != "parquet":
            raise _invalid(f"{node.value} files cannot be written", node.location, "Use parquet.")
    partitions = tuple(_partitions(binding))
    for each in partitions:
        if expose.columns and not expose.column(each.column):
            fix = suggestion(each.column, [column.name for column in expose.columns])
            raise _invalid(
                f"expose {expose.id!r} has no column {each.column!r}", each.location, fix
            )
    properties = binding.get("icebergConfig", "properties", default={})
    for key in filter(_UNSAFE_PROPERTY.fullmatch, properties):
        where = binding.locate("icebergConfig", "properties", key)
        raise _invalid(f"the table property {key!r} is not supported", where, "Remove it.")
    version = binding.get("icebergConfig", "writeVersion", default=2)
    return Layout(partitions, properties, int(version))


def _partitions(binding: Node) -> Iterator[Partition]:
    listed = binding.each("location", "partitionBy")
    specified = binding.each("icebergConfig", "partitionSpec")
    if listed and specified:
        message = "both location.partitionBy and icebergConfig.partitionSpec are given"
        raise _invalid(message, listed[0].location, "Keep one of them.")
    for node in listed:
        if match := _OF_TIME.fullmatch(node.value):
            yield Partition(match[2], match[1].lower(), node.location)
        elif match := _SIZED.fullmatch(node.value):
            yield Partition(match[3], f"{match[1].lower()}[{match[2]}]", node.location)
        else:
            yield Partition(node.value, "identity", node.location)
    for node in specified:
        transform = node.get("transform")
        if key := _SIZE_KEYS.get(transform):
            if (size := int(node.get(key, default=0))) < 1:
                raise _invalid(f"{transform} needs {key}", node.location, "Give a number above 0.")
            transform += f"[{size}]"
        yield Partition(node.get("sourceColumn"), transform, node.location, node.get("name"))


def _invalid(message: str, where: Location, fix: str | None) -> FluidError:
    return FluidError("iceberg_layout_invalid", message, location=where, fix=fix)

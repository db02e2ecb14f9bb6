"""What acquisition asks of a source, how it connects, and what it refuses."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fluid.contract.model import Build, Column, Contract
from fluid.contract.nodes import Node
from fluid.contract.placeholders import expand_for_build, expand_public, placeholders_in
from fluid.core.context import Context
from fluid.core.errors import BuildError, Location, suggestion
from fluid.core.files import partition_folders
from fluid.engine.confinement import confine
from fluid.engine.errors import UnsupportedBuildError
from fluid.rows.cells import Options, Scan
from fluid.stores.base import Table

if TYPE_CHECKING:
    from fluid.sql.connection import Cursor


# Why an acquisition is refused or fails.


class AcquisitionConfigError(BuildError):
    """The build's properties are incomplete, or contradict each other."""


class CapabilityMismatchError(BuildError):
    """The build asks for a capability that the DuckDB engine lacks."""


class SourceError(BuildError):
    """The source could not be reached or read."""


class SchemaDriftError(BuildError):
    """The source's columns differ from the declared ones by more than the policy allows."""


class QualityGateError(BuildError):
    """Rows failed a gate, and may not be set aside."""


class DlqOverflowError(BuildError):
    """More rows failed a gate than the dead-letter queue may take."""


class MaskingError(BuildError):
    """A masking rule cannot be applied, so nothing may land."""

    def __init__(self, cause: str, location: Location, fix: str | None = None) -> None:
        super().__init__(f"duckdb.refused masking: {cause}", location=location, fix=fix)


class EmptySourceError(BuildError):
    """The source gave no rows, which would have emptied a table that has some."""


# A source's `connection`. Variables and secrets are looked up only when the build runs.


class Connection(NamedTuple):
    contract: Contract
    source: Node
    folders: list[Path]
    """Where the files that it names may lie."""

    def where(self, *key: str) -> Location:
        return self.source.locate("connection", *key)

    def written(self, *key: str) -> str:
        node = self.source.find("connection", *key)
        return "" if node is None or node.value is None else node.text or str(node.value)

    def public(self, context: Context, *key: str) -> str:
        return expand_public(self.written(*key), context.variables)

    def value(self, context: Context, *key: str) -> str:
        return self.expanded(context, self.written(*key), self.where(*key))

    def expanded(self, context: Context, text: str, where: Location) -> str:
        for name in placeholders_in(text):
            if name not in context.variables:
                message = f"the source uses {name}, which is not set"
                raise AcquisitionConfigError(message, location=where, fix=f"Set {name}.")
        return expand_for_build(text, context.variables)

    def check_secret_ref(self) -> None:
        scheme, _, name = self.written("secretRef").partition("://")
        if scheme == "file":
            confine(self.contract.folder / name, self.folders, self.where("secretRef"))
        elif scheme and scheme != "env":
            raise UnsupportedBuildError(
                f"unsupported secretRef scheme {scheme}://",
                location=self.where("secretRef"),
                fix="Use env://VARIABLE or file://PATH.",
            )

    def password(self, context: Context) -> str:
        """`secretRef` fills a password that is absent or empty."""
        if not self.written("secretRef"):
            return self.value(context, "password")
        return expand_for_build(self.written("password"), context.variables) or self._secret(
            context
        )

    def _secret(self, context: Context) -> str:
        scheme, _, name = self.written("secretRef").partition("://")
        where = self.where("secretRef")
        try:
            if scheme == "env":
                return context.variables[name]
            return (self.contract.folder / name).read_text("utf-8-sig").rstrip("\r\n")
        except KeyError:
            message = f"secretRef names {name}, which is not set"
        except (OSError, ValueError):
            message = f"secretRef names {name}, which cannot be read as text"
        raise AcquisitionConfigError(message, location=where)


# What acquisition asks of each kind of source.


class Since(NamedTuple):
    """A source may leave out the rows whose `column` is below `mark`."""

    column: Column
    mark: str
    landed_below: str
    """SQL for the cursor and the key of each such row that has landed.

    A source that has any other must leave none out.
    """


@dataclass(frozen=True, slots=True)
class StreamRequest:
    """One stream's rows, wanted now."""

    context: Context
    cursor: "Cursor"
    scratch: Path
    stream: str
    columns: Sequence[Column]
    destination: Table
    since: Since | None
    origins: dict[Path, str] = field(default_factory=dict)
    """What each fetched file is a copy of, for messages."""

    def copy_of(self, origin: str, suffix: str) -> Path:
        steps = partition_folders(origin) if origin.startswith("s3://") else []
        folder = self.scratch.joinpath(*steps)
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"fetched-{len(self.origins)}{suffix}"
        self.origins[file] = origin
        return file


@dataclass(frozen=True)
class Source(ABC):
    connection: Connection

    @abstractmethod
    def streams(self, context: Context) -> list[str]:
        """The streams' names, once the connection is checked."""

    @abstractmethod
    def address(self, context: Context, stream: str) -> Path | str:
        """A file or pattern on this machine, or else a name that holds no secret."""

    @abstractmethod
    def fetch(self, request: StreamRequest) -> tuple[list[Scan], Options]: ...

    @property
    def listed_streams(self) -> list[str]:
        return [node.value for node in self.connection.source.each("streams")]


# The keys of an acquisition that we do not honour, and so refuse by name.


_MODES = ("full_refresh", "incremental_append", "incremental_dedup", "incremental_merge")
_CAPABILITIES = (*_MODES, "schema_discovery", "schema_evolution", "at_least_once")
_BUILT_IN = ("httpfs", "aws", "postgres", "sqlite", "json", "parquet", "icu")

# Each key under `properties`, with the values that ask for nothing more than we do.
_HONOURED: dict[str, Collection[object]] = {
    "source.kind": ("filesystem", "http", "sqlite", "postgres"),
    "source.mode": _MODES,
    "source.reader.format": ("csv", "parquet", "json", "ndjson"),
    "source.watermark.strategy": ("high_water_mark",),
    "source.watermark.allowedLateness": (),
    "sink.format": ("parquet", "csv", "json", "iceberg", "bigquery_table"),
    "sink.catalog": (),
    "sink.catalogAuth": (),
    "sink.partitionBy": (),
    "delivery.guarantee": ("at_least_once",),
    "delivery.idempotencyKey": ("{run_id}:{stream}:{record_pk}",),
    "delivery.dlq.sink.format": ("json", "ndjson"),
    "delivery.dlq.sink.location": (),
    "delivery.dlq.alertOn": (),
    "schemaEvolution.sourceFingerprint": ("optional", "disabled"),
    "preLand": ("quality_gate",),
    "quality.anomalies": (),
    "cost.budget": (),
    "catalog.register": (),
    "concurrency.lock.scope": ("product",),
    "concurrency.lock.timeout": (),
    "concurrency.lock.onContended": (),
    "lineage.emit": (False,),
    "duckdb.extensions": _BUILT_IN,
    **dict.fromkeys(["airbyte", "meltano", "dlt", "kafka-connect", "debezium"], ()),
}
_FIXES = {
    "source.kind": "Use filesystem (for s3:// too), http, sqlite or postgres.",
    "preLand": "Only quality_gate runs. To hide a column, use policy.privacy.masking.",
}


def refuse_unsupported(build: Build) -> None:
    for asked in build.node.each("capabilities"):
        if asked.value not in _CAPABILITIES:
            message = f"the duckdb engine has no capability {asked.value!r}"
            fix = f"It has {', '.join(_CAPABILITIES)}."
            raise CapabilityMismatchError(message, location=asked.location, fix=fix)
    for key, honoured in _HONOURED.items():
        if node := build.node.find("properties", *key.split(".")):
            for given in node.items if isinstance(node.value, list) else [node]:
                if given.value not in honoured:
                    raise _unsupported(key, given, honoured)


def refuse_other_keys(node: Node | None, name: str, known: Collection[str]) -> None:
    for key, child in node.entries.items() if node else ():
        if key not in known:
            fix = suggestion(str(key), known)
            message = f"unsupported {name}.{key}"
            raise UnsupportedBuildError(message, location=child.location, fix=fix)


def _unsupported(key: str, given: Node, honoured: Collection[object]) -> UnsupportedBuildError:
    if not honoured:
        return UnsupportedBuildError(
            f"unsupported {key}", location=given.location, fix="Remove it."
        )
    fix = _FIXES.get(key, f"Use {' or '.join(str(value).lower() for value in honoured)}.")
    message = f"unsupported {key} {given.value!r}"
    return UnsupportedBuildError(message, location=given.location, fix=fix)

"""One state of an Iceberg table: reading its files, and committing the state that follows it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from uuid import uuid4

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem
from pyiceberg import types
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.expressions import AlwaysFalse, AlwaysTrue, GreaterThanOrEqual, LessThanOrEqual
from pyiceberg.io import InputFile
from pyiceberg.io.pyarrow import (
    ArrowScan,
    _dataframe_to_data_files,
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
)
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table import FileScanTask, Table, TableProperties, Transaction
from pyiceberg.table.metadata import TableMetadata

from fluid.contract.types import Family
from fluid.core.errors import FluidError
from fluid.stores.base import CommitConflict
from fluid.stores.iceberg.catalog import Files, opened, prepare
from fluid.stores.iceberg.schema import changed_columns, evolve, reads_by_name, storable_schema
from fluid.stores.s3.table import S3Table

if TYPE_CHECKING:
    from fluid.stores.iceberg.table import IcebergTable

Staged = Path | str
"""A Parquet file to commit. A `Path` is copied into the table, split by partition. A `str` is a
file that another engine wrote under `Snapshot.new_folder()`, and is taken where it lies: it must
hold every column, and rows of one partition only."""

# The most that a landing holds in memory, and so the most in one data file before compression.
_CHUNK_BYTES = 128 * 2**20
# Python's values of the other types do not all compare as Iceberg's bounds do.
_BOUNDED = (
    *(types.IntegerType, types.LongType, types.DecimalType, types.StringType),
    *(types.DateType, types.TimestampType, types.TimestamptzType),
)
# Their declared signatures are those of pydantic models, and not the ones that they take.
_AT_LEAST: Any = GreaterThanOrEqual
_AT_MOST: Any = LessThanOrEqual


@dataclass(frozen=True)
class Snapshot:
    """What the table held when it was loaded. Later commits do not change it."""

    bound: "IcebergTable"
    _table: Table | None = field(repr=False)
    """None before the first commit."""
    _part: tuple[FileScanTask, ...] | None = field(default=None, repr=False)

    @classmethod
    def load(cls, bound: "IcebergTable") -> "Snapshot":
        if bound.local_file and not bound.local_file.is_file():
            return cls(bound, None)
        if isinstance(bound.storage, S3Table) and bound.storage.region:
            bound.storage.check_region()
        with opened(bound, "read") as catalog:
            try:
                table = catalog.load_table((bound.database, bound.name))
            except NoSuchTableError:
                return cls(bound, None)
        # Two envs that differ only in their bucket would otherwise share one table.
        recorded = "s3://" + table.location().partition("://")[2].rstrip("/")
        if bound.local_file is None and recorded != bound.location:
            raise FluidError(
                "table_location_mismatch",
                f"Glue has {bound.database}.{bound.name} at {table.location()},"
                f" and the binding says {bound.location}",
                location=bound.expose.binding.node.locate("location"),
                fix="Bind that bucket and path, or name another database or table.",
            )
        return cls(bound, table)

    @property
    def fingerprint(self) -> str | None:
        """None before the first commit."""
        if self._table is None:
            return None
        metadata = self._table.metadata
        return f"{metadata.table_uuid}:{metadata.current_snapshot_id}:{metadata.current_schema_id}"

    @property
    def notes(self) -> Mapping[str, str]:
        """What the commit that made this state noted."""
        current = self._table and self._table.current_snapshot()
        return current.summary.additional_properties if current and current.summary else {}

    @property
    def schema(self) -> pa.Schema:
        return self._loaded.schema().as_arrow()

    @property
    def count(self) -> int:
        if any(task.delete_files for task in self._tasks):
            return sum(batch.num_rows for batch in self._batches())
        return sum(task.file.record_count for task in self._tasks)

    def read(self, scratch: Path) -> list[Path]:
        """The rows as one local Parquet file, or none if there is no table."""
        if self._table is None:
            return []
        documents = {c.name for c in self.bound.expose.columns if c.type.family is Family.JSON}
        schema = pa.schema(
            (each.name, pa.json_() if each.name in documents and _is_text(each) else each.type)
            for each in self.schema
        )
        scratch.mkdir(parents=True, exist_ok=True)
        file = scratch / f"{os.urandom(4).hex()}.parquet"
        with opened(self.bound, "read"), pq.ParquetWriter(file, schema) as writer:
            for batch in self._batches():
                writer.write_batch(batch.cast(schema))
        return [file]

    def dataset(self, scratch: Path) -> ds.Dataset:
        """The rows for DuckDB, which then fetches only the columns and row groups that it needs."""
        if self._fragments is None:
            return ds.dataset(self.read(scratch), self.schema)
        return ds.FileSystemDataset(self._fragments, self.schema, ds.ParquetFileFormat())

    def files(self) -> list[str]:
        """The paths or `s3://` URIs of the data files, for an engine that reads plain Parquet.

        It must read them by name with `schema`, since older files lack the columns added since,
        and must not take columns from the names of their folders.
        """
        if self._fragments is None:
            raise FluidError(
                "iceberg_reader_needed",
                f"the files of {self.bound.address} do not give its rows as plain Parquet",
                why="it has delete files, or a column that its files know by another name",
                fix="Land it whole, with column names of letters, digits and underscores.",
            )
        return [self._files.resolve(task.file.file_path) for task in self._tasks]

    def split(self, bounds: Mapping[str, pa.ListScalar] | None) -> tuple["Snapshot", "Snapshot"]:
        """The files that may have a row within each column's least and greatest, and the others.

        Only metadata is read. No row is within None.
        """
        within: Any = AlwaysFalse() if bounds is None else AlwaysTrue()
        for column in self._loaded.schema().fields:
            if bounds and column.name in bounds and isinstance(column.field_type, _BOUNDED):
                # Python has no date for `infinity`, and a column of NULLs has no ends.
                with suppress(OverflowError):
                    least, greatest = bounds[column.name].as_py()
                    if least is not None:
                        within &= _AT_LEAST(column.name, least) & _AT_MOST(column.name, greatest)
        with opened(self.bound, "read"):
            paths = {task.file.file_path for task in self._loaded.scan(within).plan_files()}
        inside = tuple(task for task in self._tasks if task.file.file_path in paths)
        outside = tuple(task for task in self._tasks if task.file.file_path not in paths)
        return replace(self, _part=inside), replace(self, _part=outside)

    def takes(self, staged: Path) -> bool:
        """Whether the file can be added with no change to the stored values. It may add columns."""
        with pq.ParquetFile(staged) as file:
            wanted = _iceberg_schema(storable_schema(file))
        return self._table is None or not changed_columns(self._table.schema(), wanted)

    def new_folder(self) -> str:
        """A place in the table at which another engine may stage files for one commit."""
        return f"{self.bound.location}/data/{uuid4()}"

    def append(self, staged: Sequence[Staged], notes: Mapping[str, str] | None = None) -> None:
        """Add the files in one commit. Raises `CommitConflict` if the table has moved on."""
        self._commit(staged, (), notes or {})

    def replace(self, staged: Sequence[Staged], notes: Mapping[str, str] | None = None) -> None:
        """Like `append`, and the files of this snapshot, or of this part of it, leave the table."""
        self._commit(staged, self._tasks, notes or {})

    @property
    def _loaded(self) -> Table:
        assert self._table is not None
        return self._table

    @property
    def _files(self) -> Files:
        return cast(Files, self._loaded.io)

    @cached_property
    def _tasks(self) -> tuple[FileScanTask, ...]:
        if self._part is not None or self._table is None:
            return self._part or ()
        with opened(self.bound, "read"):
            return tuple(self._table.scan().plan_files())

    @cached_property
    def _fragments(self) -> list[ds.Fragment] | None:
        """None if only Iceberg's own reader gives the right rows."""
        if any(t.delete_files or t.file.file_format.name != "PARQUET" for t in self._tasks):
            return None
        schema, parquet, fragments = self._loaded.schema(), ds.ParquetFileFormat(), []
        with opened(self.bound, "read"):
            for task in self._tasks:
                path = task.file.file_path
                source = (self._files.resolve if self.bound.local_file else self._files.open)(path)
                fragments.append(parquet.make_fragment(source, LocalFileSystem()))
                stored = fragments[-1].physical_schema
                # A table that began in Hive has these values in its metadata only.
                sources = (f.source_id for f in self._loaded.specs()[task.file.spec_id].fields)
                names = {schema.find_column_name(each) for each in sources} - {None}
                if not (reads_by_name(stored, schema) and names <= set(stored.names)):
                    return None
        return fragments

    def _batches(self) -> Iterator[pa.RecordBatch]:
        table = self._loaded
        scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
        # Given all the files at once, it would read them all into memory.
        for task in self._tasks:
            yield from scan.to_record_batches([task])

    def _commit(
        self, staged: Sequence[Staged], removed: Sequence[FileScanTask], notes: Mapping[str, str]
    ) -> None:
        prepare(self.bound)
        is_whole = self._part is None and len(removed) == len(self._tasks)
        with opened(self.bound, "land") as catalog:
            transaction = self._begin(catalog, staged[0], is_whole=is_whole)
            files = transaction._table.io
            written = list(_written(transaction, (e for e in staged if isinstance(e, Path))))
            adopted = list(self._adopted(transaction, (e for e in staged if isinstance(e, str))))
            update = transaction.update_snapshot(dict(notes))
            with update.overwrite() if removed else update.fast_append() as change:
                for task in removed:
                    change.delete_data_file(task.file)
                for each in (*written, *adopted):
                    change.append_data_file(each)
            try:
                transaction.commit_transaction()
            except CommitConflict:
                # A request that was sent again conflicts with its own first copy.
                latest = Snapshot.load(self.bound)._table
                if latest is None or latest.snapshot_by_id(change.snapshot_id) is None:
                    for each in written:
                        files.delete(each.file_path)
                    raise

    def _begin(self, catalog: Catalog, first: Staged, *, is_whole: bool) -> Transaction:
        """A transaction on this state, in which the table has the columns of the staged files."""
        bound, layout = self.bound, self.bound.layout
        files = cast(Files, catalog._load_file_io(location=f"{bound.location}/metadata/"))
        with pq.ParquetFile(first if isinstance(first, Path) else files.open(first)) as file:
            wanted = _iceberg_schema(storable_schema(file))
        if (old := self._table) is None:
            catalog.create_namespace_if_not_exists(bound.database)
            version = {TableProperties.FORMAT_VERSION: str(layout.format_version)}
            transaction: Transaction = catalog.create_table_transaction(
                (bound.database, bound.name), wanted, bound.location, properties=version
            )
        else:
            if not is_whole and (changed := changed_columns(old.schema(), wanted)):
                raise ValueError(f"the new rows drop or change the column {changed[0]!r}")
            transaction = Transaction(
                Table(old.name(), old.metadata, old.metadata_location, old.io, catalog)
            )
        evolve(transaction, wanted, layout)
        if not layout.properties.items() <= transaction.table_metadata.properties.items():
            transaction.set_properties(dict(layout.properties))
        return transaction

    def _adopted(self, transaction: Transaction, staged: Iterable[str]) -> Iterator[DataFile]:
        """Such files have no field ids, so readers find their columns by the name mapping."""
        for location in staged:
            if not location.startswith(f"{self.bound.location}/data/"):
                raise ValueError(f"{location} was not staged in the table's folder")
            metadata = transaction.table_metadata
            if metadata.name_mapping() is None:
                mapping = metadata.schema().name_mapping.model_dump_json()
                transaction.set_properties({TableProperties.DEFAULT_NAME_MAPPING: mapping})
            recorded = metadata.location + location.removeprefix(self.bound.location)
            yield _data_file(transaction._table.io.new_input(recorded), metadata)


def _data_file(file: InputFile, table: TableMetadata) -> DataFile:
    """pyiceberg's own function for this fails on the names that Sail gives inside a list or map."""
    with file.open() as stream:
        footer = pq.read_metadata(stream)
    ids = parquet_path_to_id_mapping(table.schema())
    ids |= {
        path.replace(".list.element", ".list.item").replace(".key_value.", ".entries."): id
        for path, id in ids.items()
    } | ids
    wanted = compute_statistics_plan(table.schema(), table.properties)
    statistics = data_file_statistics_from_parquet_metadata(footer, wanted, ids)
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=file.location,
        file_format=FileFormat.PARQUET,
        partition=statistics.partition(table.spec(), table.schema()),
        file_size_in_bytes=len(file),
        spec_id=table.default_spec_id,
        **statistics.to_serialized_dict(),
    )


def _written(transaction: Transaction, staged: Iterable[Path]) -> Iterator[DataFile]:
    for path in staged:
        with pq.ParquetFile(path) as file:
            schema = storable_schema(file)
            for chunk in _chunks(file):
                rows = pa.Table.from_batches(chunk).cast(schema)
                metadata, files = transaction.table_metadata, transaction._table.io
                yield from _dataframe_to_data_files(metadata, rows, files)


def _chunks(file: pq.ParquetFile) -> Iterator[list[pa.RecordBatch]]:
    chunk, size = [], 0
    for batch in file.iter_batches():
        chunk.append(batch)
        size += batch.nbytes
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _iceberg_schema(schema: pa.Schema) -> Schema:
    return assign_fresh_schema_ids(Catalog._convert_schema_if_needed(schema))


def _is_text(column: pa.Field) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))

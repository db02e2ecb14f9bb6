"""The columns and partitions of an Iceberg table, made to follow those of the rows that land."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import ValidationError
from pyiceberg.schema import Schema
from pyiceberg.table import Transaction
from pyiceberg.transforms import parse_transform
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from fluid.core.errors import FluidError

if TYPE_CHECKING:
    from fluid.stores.iceberg.table import Layout

_FIELD_ID = b"PARQUET:field_id"
# Iceberg has no small or unsigned integers.
_WIDER = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.null(): pa.string(),
}


def storable_schema(file: pq.ParquetFile) -> pa.Schema:
    """The file's columns in the types that Iceberg keeps them as. All may hold NULL."""
    for column in file.schema:
        if str(column.logical_type) == "Interval":
            message = f"column {column.path!r} is an interval, for which Iceberg has no type"
            raise FluidError(
                "rows_unwritable", message, fix="Make it a number of seconds, or text."
            )
    return pa.schema([(each.name, _storable(each.type)) for each in file.schema_arrow])


def _storable(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.JsonType):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return _storable(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_time(kind):
        return pa.time64("us")
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _storable(each.type)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(_storable(kind.key_type), _storable(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_storable(kind.value_type))
    return _WIDER.get(kind, kind)


def changed_columns(present: Schema, wanted: Schema) -> list[str]:
    """The columns whose stored values would not serve the wanted schema as they are."""
    types = {each.name: _outline(each.field_type) for each in wanted.fields}
    return [
        each.name for each in present.fields if types.get(each.name) != _outline(each.field_type)
    ]


def _outline(kind: IcebergType) -> Any:
    """The type without its field ids."""
    if isinstance(kind, StructType):
        return [(each.name, _outline(each.field_type)) for each in kind.fields]
    if isinstance(kind, MapType):
        return "map", _outline(kind.key_type), _outline(kind.value_type)
    return ("list", _outline(kind.element_type)) if isinstance(kind, ListType) else kind


def evolve(transaction: Transaction, wanted: Schema, layout: "Layout") -> None:
    """Give the table these columns and partitions. A changed column starts anew, with no values."""
    partitions = _partitions(wanted, layout)
    _widen_partition_columns(transaction, wanted)
    present = _present_partitions(transaction)
    if stale := [name for key, name in present.items() if key not in partitions]:
        with transaction.update_spec() as spec:
            for name in stale:
                spec.remove_field(name)
    _evolve_columns(transaction, wanted)
    present = _present_partitions(transaction)
    if missing := [key for key in partitions if key not in present]:
        with transaction.update_spec() as spec:
            for column, transform in missing:
                spec.add_field(column, parse_transform(transform), partitions[column, transform])


def _widen_partition_columns(transaction: Transaction, wanted: Schema) -> None:
    """Each earlier partition spec stays in the table, and readers fail if its column is gone."""
    metadata, types = transaction.table_metadata, {f.name: f.field_type for f in wanted.fields}
    sources = {each.source_id for spec in metadata.partition_specs for each in spec.fields}
    for name in changed_columns(metadata.schema(), wanted):
        if metadata.schema().find_field(name).field_id in sources:
            try:
                with transaction.update_schema() as update:
                    update.update_column((name,), types[name])
            except (KeyError, ValidationError):
                raise FluidError(
                    "iceberg_layout_invalid",
                    f"the table is or was partitioned by {name!r}, so that column can be widened,"
                    " but not dropped or given another type",
                    fix="Keep the column, or bind a new table and path.",
                ) from None


def _evolve_columns(transaction: Transaction, wanted: Schema) -> None:
    changed = changed_columns(transaction.table_metadata.schema(), wanted)
    kept = [each.name for each in transaction.table_metadata.schema().fields]
    added = [each for each in wanted.fields if each.name in changed or each.name not in kept]
    if changed or added:
        with transaction.update_schema() as update:
            for name in changed:
                update.delete_column((name,))
            for each in added:
                update.add_column((each.name,), each.field_type)
    names = [each.name for each in wanted.fields]
    if names != [each.name for each in transaction.table_metadata.schema().fields]:
        with transaction.update_schema() as update:
            for name in reversed(names):
                update.move_first(name)


def _partitions(schema: Schema, layout: "Layout") -> dict[tuple[str, str], str | None]:
    """The name of each pair of a column and a transform, if the binding gives one."""
    columns = {each.name.lower(): each for each in schema.fields}
    partitions = {}
    for each in layout.partitions:
        column: NestedField | None = columns.get(each.column.lower())
        if column is None or not parse_transform(each.transform).can_transform(column.field_type):
            found = f"is {column.field_type}" if column else "is not among the rows' columns"
            raise FluidError(
                "iceberg_layout_invalid",
                f"the table cannot be partitioned by {each.transform} of {each.column!r},"
                f" which {found}",
                location=each.location,
                fix="Choose another column or transform.",
            )
        partitions[column.name, each.transform] = each.name
    return partitions


def _present_partitions(transaction: Transaction) -> dict[tuple[str, str], str]:
    metadata = transaction.table_metadata
    return {
        (metadata.schema().find_field(each.source_id).name, str(each.transform)): each.name
        for each in metadata.spec().fields
    }


def reads_by_name(stored: pa.Schema, schema: Schema) -> bool:
    """Whether a reader that knows nothing of Iceberg's field ids gets a file's columns right."""
    for column in stored:
        known = next((each for each in schema.fields if each.name == column.name), None)
        ids = list(_field_ids(column))
        if known is None:
            if ids and any(each.field_id == ids[0][0] for each in schema.fields):
                return False
        elif ids and ids != list(_field_ids(Schema(known).as_arrow().field(0))):
            return False
    return True


def _field_ids(column: pa.Field, *, is_named: bool = True) -> Iterator[tuple[int, str]]:
    if number := (column.metadata or {}).get(_FIELD_ID):
        yield int(number), column.name if is_named else ""
    for index in range(column.type.num_fields):
        yield from _field_ids(column.type.field(index), is_named=pa.types.is_struct(column.type))

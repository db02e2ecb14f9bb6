"""BigQuery's fields: those that a contract calls for, and how a table's schema may change."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fluid.contract.model import Column
from fluid.contract.types import Family

# BigQuery's fields, as its API spells them, and those that a contract's columns call for.


Field = dict[str, Any]

# A table that was only created must not be read as one whose build gave no rows.
LABEL, NOT_LANDED = "fluid-empty-means", "not-landed"
TIME_TYPES = ("DATE", "DATETIME", "TIMESTAMP")
DECIMALS = ("NUMERIC", "BIGNUMERIC")
NUMERIC_PRECISION, NUMERIC_SCALE = 38, 9
# The API answers with the older of a type's two names.
_OLDER_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}


def type_of(field: Field) -> str:
    name = field["type"].upper()
    return str(_OLDER_NAMES.get(name, name))


def mode_of(field: Field) -> str:
    return str(field.get("mode") or "NULLABLE").upper()


def by_name(fields: Iterable[Field]) -> dict[str, Field]:
    """BigQuery matches names in any case."""
    return {field["name"].lower(): field for field in fields}


def leaves(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield from leaves(field["fields"]) if field.get("fields") else [field]


def is_shapeless(column: Column) -> bool:
    """A contract cannot say what is in an array or a struct. Only the rows show it."""
    return column.type.family in (Family.ARRAY, Family.STRUCT)


def decimal_type(precision: int, scale: int) -> str:
    fits = scale <= NUMERIC_SCALE and precision - scale <= NUMERIC_PRECISION - NUMERIC_SCALE
    return "NUMERIC" if fits else "BIGNUMERIC"


def declared_field(column: Column) -> Field:
    kind = column.type.bigquery
    if kind == "NUMERIC" and column.type.parameters:
        kind = decimal_type(*(*column.type.parameters, 0)[:2])
    mode = "REQUIRED" if column.required else "NULLABLE"
    return {"name": column.name, "type": _OLDER_NAMES.get(kind, kind), "mode": mode}


def holds(field: Field, column: Column) -> bool:
    """Whether the field is of the column's type. Decimals are judged later, value by value."""
    if (is_array := column.type.family is Family.ARRAY) or mode_of(field) == "REPEATED":
        return is_array and mode_of(field) == "REPEATED"
    types = {type_of(field), declared_field(column)["type"]}
    alike = {*DECIMALS, "FLOAT"} if column.type.is_any_number else set(DECIMALS)
    return len(types) == 1 or types <= alike


def spelled(field: Field) -> str:
    return f"ARRAY<{type_of(field)}>" if mode_of(field) == "REPEATED" else type_of(field)


# From the schema that a table has to the one that its contract asks for.


@dataclass
class Evolution:
    schema: list[Field]
    """The table's schema after the changes that lose nothing."""
    changes: list[str] = dataclasses.field(default_factory=list)
    conflicts: list[str] = dataclasses.field(default_factory=list)
    """Differences under which no row could land."""
    is_exact: bool = True
    """Whether the changes leave no difference at all."""


def evolve(existing: list[Field], columns: Sequence[Column]) -> Evolution:
    evolution = Evolution([dict(field) for field in existing])
    fields = by_name(evolution.schema)
    for column in columns:
        if found := fields.pop(column.name.lower(), None):
            _reconcile(evolution, found, column)
        elif not is_shapeless(column):
            _add(evolution, column)
    # A contract with no schema says nothing against any column.
    for undeclared in fields.values() if columns else ():
        evolution.is_exact = False
        _relax(evolution, undeclared)
    return evolution


def widened(existing: list[Field], wanted: list[Field]) -> list[Field] | None:
    """`existing` with the fields that it lacks. None if it differs from `wanted` in more."""
    new, schema = by_name(wanted), []
    for old in existing:
        match = new.pop(old["name"].lower(), None)
        if match is None or spelled(match) != spelled(old):
            return None
        if (members := widened(old.get("fields") or [], match.get("fields") or [])) is None:
            return None
        schema.append(old | {"fields": members} if members else old)
    return schema + [
        f | {"mode": "NULLABLE"} if mode_of(f) == "REQUIRED" else f for f in new.values()
    ]


def _add(evolution: Evolution, column: Column) -> None:
    evolution.schema.append(declared_field(column) | {"mode": "NULLABLE"})
    note = " as optional, since BigQuery cannot add a required one" if column.required else ""
    evolution.changes.append(f"added column {column.name}{note}")
    evolution.is_exact &= not column.required


def _reconcile(evolution: Evolution, found: Field, column: Column) -> None:
    if not holds(found, column):
        evolution.conflicts.append(f"{column.name} is {spelled(found)}, not {column.type}")
        evolution.is_exact = False
    elif not is_shapeless(column):
        is_looser = column.required and mode_of(found) != "REQUIRED"
        is_same = column.type.is_any_number or type_of(found) == declared_field(column)["type"]
        evolution.is_exact &= is_same and not is_looser
    if not column.required:
        _relax(evolution, found)


def _relax(evolution: Evolution, found: Field) -> None:
    if mode_of(found) == "REQUIRED":
        found["mode"] = "NULLABLE"
        evolution.changes.append(f"made column {found['name']} optional")

"""Give a source's columns their declared types, and explain each cell that cannot be cast."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from fluid.contract.model import Column
from fluid.contract.types import ColumnType, Family, family_of
from fluid.core.errors import Location
from fluid.rows.casts import Cast, exact_cast, nested_cast
from fluid.rows.cells import Field, RowsError, Scan, folded
from fluid.rows.inference import DATED, NUMERIC, Pool, Surveyed, has_unproven_dot, infer_types
from fluid.rows.locales import DOT_OR_GROUP, NUMERIC_DAY, PLAIN, in_full, trimmed
from fluid.sql.connection import Cursor
from fluid.sql.quoting import identifier, literal

# Why a cell cannot be cast, and what settles it.


_LONGEST_SHOWN = 60
_WIDEN = "Correct the value, or declare a type that holds it."
_KEEP_DIGITS = "Declare the column JSON, which keeps every digit, or write the number in quotes."
_CHANGES = "holds a number that would change as a 64-bit float"
_EXAMPLES = {
    Family.TEXT: "UTF-8 text",
    Family.BOOLEAN: "true or false",
    Family.TIME: "a time such as 13:45:00",
    Family.INTERVAL: "an interval such as '2 days 03:00:00' or P2DT3H",
    Family.JSON: "valid JSON",
    Family.ARRAY: "a list such as [1, 2]",
    Family.STRUCT: 'a mapping such as {"a": 1}',
}


def refused_cell(
    column: Column, text: str, where: Location, row: int, *, is_hidden: bool
) -> RowsError:
    family, cell = column.type.family, text.strip()
    if family in NUMERIC:
        cause, fix = _of_number(cell)
    elif family in DATED:
        cause, fix = _of_date(cell, family)
    elif _is_nested(cell, family):
        cause, fix = _CHANGES, _KEEP_DIGITS
    else:
        cause, fix = f"is not {_EXAMPLES[family]}", _WIDEN
    shown = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
    value = "the value" if is_hidden else repr(shown)
    place = "" if where.line else f"row {row + 1}, "
    message = f"{place}column {column.name!r} is {column.type}, and {value} {cause}"
    return RowsError(message, where, fix)


def refused_undeclared(name: str, where: Location) -> RowsError:
    return RowsError(f"column {name!r} {_CHANGES}", where, _KEEP_DIGITS)


def _is_nested(cell: str, family: Family) -> bool:
    """Whether the cell is the list or the mapping that its column asks for."""
    try:
        value = json.loads(cell, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return (family, type(value)) in ((Family.ARRAY, list), (Family.STRUCT, dict))


def _of_number(cell: str) -> tuple[str, str]:
    marks = "reader.options.decimal_separator to ',' or '.', or reader.options.thousands"
    if re.fullmatch(r"-?\d\.\d+E\+\d+", cell):
        return "may have lost digits in a spreadsheet", "Save the number with all its digits."
    if re.fullmatch(DOT_OR_GROUP, cell):
        fix = "Set reader.options.thousands to '.' if the dot groups digits, or decimal_separator"
        fix += " to '.' if it is the point. The declared type must hold each decimal."
        return "has an unclear separator, or would be rounded", fix
    if re.fullmatch(PLAIN, cell):
        fix = f"{_WIDEN} If the file has decimal commas too, set reader.options.decimal_separator."
        return "cannot be held exactly", fix if "." in cell else _WIDEN
    if re.fullmatch(r"[+-]?[\d., ]*\d", cell):
        return "has an unclear separator, or would be rounded", f"Set {marks}."
    return "is not a number", "Correct it. If it stands for no value, set reader.options.nullstr."


def _of_date(cell: str, family: Family) -> tuple[str, str]:
    numeric = re.match(NUMERIC_DAY, cell)
    if numeric and all(1 <= int(part) <= 12 for part in numeric.groups()[:2]):
        mark = cell[len(numeric[1])]
        day, month = (mark.join([*order, "%Y"]) for order in (("%d", "%m"), ("%m", "%d")))
        fix = f"Set reader.options.dateformat to '{day}' or '{month}'."
        return "could be day-first or month-first", fix
    if family is Family.DATE and ":" in cell:
        return "would lose its time of day", _WIDEN
    if re.search(r":\d\d\.\d{7}", cell):
        return "would be rounded to microseconds", _WIDEN
    key = "dateformat" if family is Family.DATE else "dateformat or timestampformat"
    return (
        "is no date that can be read only one way",
        f"Correct it, or set reader.options.{key}, as in '%d/%m/%y'.",
    )


# The query that gives a scan's columns their declared types.


_OPENINGS = {Family.ARRAY: "[", Family.STRUCT: "{"}
_ALIASES = {"TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ"}


class Output(NamedTuple):
    """One column of the result."""

    name: str
    field: Field
    cell: str
    cast: Cast | None = None
    """None where the cell is taken as it is."""
    column: Column | None = None


class Casting(NamedTuple):
    outputs: tuple[Output, ...]

    def query(self, source: str) -> str:
        values = [
            f"{_value(index, output)} AS {identifier(output.name)}"
            for index, output in enumerate(self.outputs)
        ]
        return f"SELECT {', '.join(values) or 'NULL'} FROM {self._cells(source)}"

    def first_fault(self, cursor: Cursor, source: str) -> tuple[int, Output, str] | None:
        """The row from 0, the column and the text of the first cell that cannot be cast."""
        faults = " ".join(
            f"WHEN {output.cast.attempts} IS NULL AND {trimmed(f't{index}')} <> ''"
            f" THEN {{'index': {index}, 'text': t{index}}}"
            for index, output in enumerate(self.outputs)
            if output.cast
        )
        judged = f"CASE {faults} END" if faults else "NULL"
        rows = f"SELECT {judged} AS fault FROM {self._cells(source)}"
        numbered = f"SELECT row_number() OVER () - 1, fault FROM ({rows})"
        found = cursor.execute(f"FROM ({numbered}) WHERE fault IS NOT NULL LIMIT 1").fetchall()
        return next(((row, self.outputs[f["index"]], f["text"]) for row, f in found), None)

    def _cells(self, source: str) -> str:
        cells = ", ".join(f"{out.cell} AS t{index}" for index, out in enumerate(self.outputs))
        quick = "".join(
            f", {output.cast.quick} AS q{index}"
            for index, output in enumerate(self.outputs)
            if output.cast and output.cast.trusted
        )
        return f"(SELECT *{quick} FROM (SELECT {cells or 'NULL'} FROM {source}))"


def fields_to_cast(scan: Scan, columns: Sequence[Column]) -> list[tuple[Field, ColumnType]]:
    declared = _matched(scan, columns).items()
    return [(field, c.type) for field, c in declared if not _has_type(field, c)]


def plan_casts(cursor: Cursor, part: Surveyed, columns: Sequence[Column], pool: Pool) -> Casting:
    declared = _matched(part.scan, columns)
    outputs = [
        _declared(pool, part, index, column, field)
        for index, (field, column) in enumerate(declared.items())
    ]
    others = [field for field in part.scan.fields if field not in declared]
    extra = _undeclared(cursor, pool, part.scan, others, len(outputs), guess_text=not columns)
    return Casting((*outputs, *extra))


def _matched(scan: Scan, columns: Sequence[Column]) -> dict[Field, Column]:
    """In the order of the columns."""
    fields = {folded(field.name): field for field in scan.fields}
    return {fields.pop(folded(c.name)): c for c in columns if folded(c.name) in fields}


def _has_type(field: Field, column: Column) -> bool:
    if field.own is None:
        return False
    kind = _ALIASES.get(field.own[1], field.own[1])
    if column.type.is_any_number and family_of(kind) is Family.FLOAT:
        return True
    wanted = column.type.duckdb
    return kind == wanted if wanted else family_of(kind) is column.type.family


def _declared(pool: Pool, part: Surveyed, index: int, column: Column, field: Field) -> Output:
    family, text = column.type.family, f"t{index}"
    if field.own and _has_type(field, column):
        return Output(column.name, field, field.own[0], column=column)
    own = family_of(field.own[1]) if field.own else None
    if family is Family.TEXT and own is Family.BINARY:
        # Some writers of Parquet leave text unmarked. DuckDB would spell its bytes as escapes.
        decoded = Cast("NULL", None, f"try(decode(CAST({text} AS BLOB)))")
        return Output(column.name, field, field.text, decoded, column)
    if family is Family.TEXT:
        return Output(column.name, field, field.text, column=column)
    if opening := _OPENINGS.get(family):
        nested = nested_cast(text, opening, pool.nested_shape(field, opening))
        return Output(column.name, field, field.document, nested, column)
    target = column.type.duckdb or pool.number_type(field)
    family = Family.FLOAT if target == "DOUBLE" else family
    cast = exact_cast(text, f"q{index}", family, target, part.spelling_of(field))
    cell = field.document if family is Family.JSON else field.text
    if field.own and own is Family.FLOAT and family in NUMERIC:
        cell = in_full(field.own[0])
    return Output(column.name, field, cell, cast, column)


def _undeclared(
    cursor: Cursor, pool: Pool, scan: Scan, fields: list[Field], first: int, *, guess_text: bool
) -> list[Output]:
    """Beside declared columns text stays text, so that its type is the same in every run."""
    guesses: dict[str, Sequence[str]] = {
        field.text: field.guesses
        for field in fields
        if guess_text or not (field.localised or "DATE" in field.guesses)
    }
    kinds = infer_types(cursor, scan.source, guesses)
    outputs = []
    for index, field in enumerate(fields, first):
        if field.opening:
            cast = nested_cast(f"t{index}", field.opening, pool.nested_shape(field, field.opening))
            outputs.append(Output(field.name, field, field.document, cast))
            continue
        kind = kinds.get(field.text, "VARCHAR")
        is_doubtful = kind in ("DOUBLE", "DECIMAL") and field.may_have_decimal_comma
        if is_doubtful and has_unproven_dot(cursor, scan.source, field):
            kind = "VARCHAR"
        if kind == "DECIMAL":
            kind = pool.number_type(field)
        cell = field.own[0] if field.own else f"CAST({field.text} AS {kind})"
        outputs.append(Output(field.name, field, cell))
    return outputs


def _value(index: int, output: Output) -> str:
    text, cast = f"t{index}", output.cast
    if cast is None:
        return text
    message = literal(f"a value of column {output.name} cannot be held exactly")
    refusal = f"CASE WHEN {trimmed(text)} <> '' THEN error({message}) END"
    careful = f"CASE WHEN {text} IS NOT NULL THEN coalesce({cast.careful}, {refusal}) END"
    return f"coalesce({cast.trusted}, {careful})" if cast.trusted else careful

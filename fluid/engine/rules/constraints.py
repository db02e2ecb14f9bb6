"""The small grammars inside rules: value constraints, value lists and durations."""

import re
from datetime import timedelta
from typing import NamedTuple

from fluid.contract.model import Column, Rule, ValueRule
from fluid.contract.types import ColumnType, Family
from fluid.sql.quoting import literal

_NUMBERS = (Family.INTEGER, Family.FLOAT, Family.DECIMAL)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_LEVEL = re.compile(r"""\s*(?:'((?:[^']|'')*)'|"((?:[^"]|"")*)"|([^,]+?))\s*(?:,|$)""")
_LENGTH = re.compile(r"(?i)\w+\s*\(\s*(\d{1,18})\s*(char|byte)?\s*\)")
UUID_TYPES = ("uuid", "guid", "uniqueidentifier")

_BOUND = r"""(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|'[^']*'|\d{4}-\d\d-\d\d(?:[T ][\d:]+Z?)?)"""
_SPAN = re.compile(rf"{_BOUND}?\s*\.\.\s*{_BOUND}?")
_CLOSED_SPAN = re.compile(rf"(?i)(?:\[|between\s)\s*{_BOUND}\s*(?:,|and\s)\s*{_BOUND}\s*\]?")
_COMPARISON = re.compile(rf"(>=|<=|>|<|==|=|!=)\s*{_BOUND}")
_UNITS = ("weeks", "days", "hours", "minutes", "seconds")
_COUNT = r"(\d{1,7})"
_DURATION = re.compile(
    rf"P(?:{_COUNT}W)?(?:{_COUNT}D)?(?:T(?:{_COUNT}H)?(?:{_COUNT}M)?(?:(\d{{1,12}})S)?)?"
)


class Constraint(NamedTuple):
    """A `validationRules` entry that we can enforce. One of the three parts is set."""

    values: tuple[str, ...] = ()
    pattern: str | None = None
    comparisons: tuple[tuple[str, str], ...] = ()
    """Pairs of a SQL operator and the text of a number or date."""


def constraint_of(rule: ValueRule) -> Constraint | None:
    """None for text in none of the three grammars."""
    text = rule.constraint.strip()
    if rule.type == "enum" and (values := _listed(text.removeprefix("[").removesuffix("]"))):
        return Constraint(values=values)
    if rule.type == "regex" and text:
        return Constraint(pattern=rule.constraint)
    if rule.type == "range" and (comparisons := _comparisons(text)):
        return Constraint(comparisons=comparisons)
    return None


def valid_values(rule: Rule) -> tuple[str, ...]:
    """A `valid_values` rule keeps its list in its description, up to the first full stop."""
    match = re.search(r"valid values:([^.]*)", rule.description, re.IGNORECASE)
    return _listed(match[1]) if match else ()


def duration(text: str) -> timedelta | None:
    """An ISO 8601 duration. Years and months have no fixed length, so they give None."""
    match = _DURATION.fullmatch(text.strip())
    if match is None:
        return None
    return timedelta(**dict(zip(_UNITS, map(int, match.groups("0")), strict=True)))


def levels_of(kind: ColumnType) -> tuple[str, ...]:
    """The values that `ENUM('a', 'b')` lists."""
    inside = kind.spelling.partition("(")[2].removesuffix(")") if kind.name == "enum" else ""
    return tuple(
        single.replace("''", "'") or double.replace('""', '"') or plain
        for single, double, plain in _LEVEL.findall(inside.strip())
    )


def length_of(kind: ColumnType) -> tuple[int, str] | None:
    """The most that `VARCHAR(10)` or `BINARY(16)` holds, and whether in characters or bytes."""
    is_sized = kind.family is Family.BINARY or (kind.bigquery == "STRING" and kind.name != "enum")
    if not (is_sized and (match := _LENGTH.fullmatch(kind.spelling))):
        return None
    in_bytes = kind.family is Family.BINARY or (match[2] or "").lower() == "byte"
    return int(match[1]), "bytes" if in_bytes else "characters"


def is_listed(column: Column | None, cell: str, values: tuple[str, ...]) -> str:
    """By value where the column has a type of its own, so that `1` lists a decimal `1.00`."""
    if column is None or column.type.family is Family.TEXT:
        return f"CAST({cell} AS VARCHAR) IN ({', '.join(map(literal, values))})"
    typed = [comparable(column, value, "TRY_CAST") for value in values]
    return f"coalesce({cell} IN ({', '.join(typed)}), false)"


def comparable(column: Column, text: str, cast: str) -> str:
    """A number stays as written: an integer type would round 0.5, and DOUBLE a long id."""
    if column.type.family not in _NUMBERS:
        return f"{cast}({literal(text)} AS {column.type.duckdb or 'VARCHAR'})"
    return text if _PLAIN_NUMBER.fullmatch(text) else f"{cast}({literal(text)} AS DOUBLE)"


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (item.strip().strip("'\"") for item in text.split(","))))


def _comparisons(text: str) -> tuple[tuple[str, str], ...]:
    if span := _SPAN.fullmatch(text) or _CLOSED_SPAN.fullmatch(text):
        pairs = list(zip((">=", "<="), span.groups(), strict=True))
    else:
        terms = [_COMPARISON.fullmatch(term.strip()) for term in re.split(r"(?i)\band\b", text)]
        pairs = [(term[1], term[2]) for term in terms if term] if all(terms) else []
    return tuple((operator, bound.strip("'")) for operator, bound in pairs if bound)

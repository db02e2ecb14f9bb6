"""Infer what a contract leaves open, types and spellings, from every row of every file."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import duckdb

from fluid.contract.types import MAX_PRECISION, ColumnType, Family
from fluid.core.errors import Location
from fluid.rows.casts import Spelling
from fluid.rows.cells import (
    Field,
    Options,
    RowsError,
    Scan,
    folded,
    is_deep,
    parsed_shape,
    too_deep,
)
from fluid.rows.locales import (
    DOT_OR_GROUP,
    ISO_CLOCK,
    ISO_DAY,
    NOT_FINITE,
    NUMERIC_DAY,
    DateSpelling,
    NumberSpelling,
    exponent,
    places_needed,
    shows_order,
    shows_point,
    significant,
    survives_double,
    trimmed,
)
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.quoting import identifier

NUMBERS = ("BIGINT", "DOUBLE", "DECIMAL")
TIMES = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
ANY_TYPE = (*NUMBERS, "BOOLEAN", *TIMES)
HEAD_ROWS = 2048

# `007` is a code, and a double holds 15 digits.
_SPELLINGS = {
    "BIGINT": r"0|-?[1-9]\d{0,18}",
    "DOUBLE": r"-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d\d?)?|e[+-]\d\d)?",
    "DECIMAL": r"-?(0|[1-9]\d{0,19})(\.\d{1,18})?",
    "BOOLEAN": r"(?i)true|false",
    "DATE": ISO_DAY,
    "TIMESTAMP": f"{ISO_DAY}[T ]{ISO_CLOCK}",
    "TIMESTAMPTZ": rf"{ISO_DAY}[T ]{ISO_CLOCK}(Z|[+-]\d\d(:\d\d)?)",
}


def infer_types(cursor: Cursor, source: str, guesses: dict[str, Sequence[str]]) -> dict[str, str]:
    """For each text expression, the first guess that holds all its values unchanged."""
    pairs = [(text, kind) for text, kinds in guesses.items() for kind in kinds]
    # The head rules most guesses out, so that the whole file is tested for few.
    for rows, unseen in ((f"(FROM {source} LIMIT {HEAD_ROWS})", "true"), (source, "false")):
        if pairs:
            tests = ", ".join(f"coalesce(bool_and({_holds(*pair)}), {unseen})" for pair in pairs)
            [verdicts] = cursor.execute(f"SELECT {tests} FROM {rows}").fetchall()
            pairs = [pair for pair, holds in zip(pairs, verdicts, strict=True) if holds]
    return dict(reversed(pairs))


def number_type(cursor: Cursor, numbers: str) -> str:
    """The narrowest decimal that holds each `n` of the query, whose text is `t`, as it is written.

    DOUBLE where no decimal does and a double does, as for `nan` or `1e-50`.
    """
    whole = rf"strlen(regexp_extract(n, '^[+-]?0*(\d*)', 1)) + {exponent('n')}"
    written = rf"strlen(regexp_extract(n, '\.(\d*)', 1)) - {exponent('n')}"
    sql = f"""
        SELECT bool_or(regexp_full_match(t, '{NOT_FINITE}')),
            max({whole}), max({written}), max({places_needed("n")}) FROM ({numbers})"""
    [(has_special, *sizes)] = cursor.execute(sql).fetchall()
    if has_special or max(sizes[0] or 0, 0) + max(sizes[2] or 0, 0) > MAX_PRECISION:
        changed = f"SELECT 1 FROM ({numbers}) WHERE NOT {survives_double('n')} LIMIT 1"
        if not cursor.execute(changed).fetchall():
            return "DOUBLE"
    digits, scale, needed = (min(max(size or 0, 0), MAX_PRECISION) for size in sizes)
    scale = scale if digits + scale <= MAX_PRECISION else min(needed, MAX_PRECISION - digits)
    return f"DECIMAL({max(digits + scale, 1)},{scale})"


def nested_shape(cursor: Cursor, documents: str, opening: str, header: Location) -> str:
    """The shape of each `document` of the query that opens so, as `from_json` takes it."""
    fits = f"starts_with({trimmed('document')}, '{opening}')"
    cells = f"(SELECT TRY_CAST(document AS JSON) AS json FROM ({documents}) WHERE {fits})"
    sql = f"""
        SELECT json_group_structure(if(deep, NULL, json)), bool_or(deep),
            bool_or({past_bigint("json")})
        FROM (SELECT json, {is_deep("json")} AS deep FROM {cells})"""
    [(structure, has_deep, is_wide)] = cursor.execute(sql).fetchall()
    if has_deep:
        raise too_deep(Location(header.file))
    shape = parsed_shape(structure, header)
    if not isinstance(shape, dict | list):
        # With no key in any row, a struct still needs one field.
        shape = ["NULL"] if opening == "[" else {"_": "NULL"}
    return json.dumps(nested_type(shape, "DECIMAL(20,0)" if is_wide else "BIGINT"))


def past_bigint(document: str) -> str:
    """Whether the JSON may hold an integer that a BIGINT would turn into NULL."""
    return rf"regexp_matches({document}, '[:,\[]\s*(9(2[2-9]|[3-9]\d)\d{{16}}|\d{{20}})\s*[],}}]')"


def nested_type(shape: Any, integer: str) -> Any:
    if isinstance(shape, list):
        return [nested_type(shape[0], integer)]
    if isinstance(shape, dict):
        # A struct cannot have a nameless field, or two that differ only in case.
        usable = "" not in shape and len({key.lower() for key in shape}) == len(shape)
        return {k: nested_type(part, integer) for k, part in shape.items()} if usable else "JSON"
    return {"NULL": "VARCHAR", "UBIGINT": integer, "HUGEINT": integer}.get(shape, shape)


def _holds(text: str, kind: str) -> str:
    spelled = f"regexp_full_match({text}, '{_SPELLINGS[kind]}')"
    if kind == "DOUBLE":
        digits = f"strlen({significant(text)})"
        printed = f"CAST(TRY_CAST({text} AS DOUBLE) AS VARCHAR) = {text}"
        fits = f"CASE WHEN strlen({text}) <= 15 THEN true ELSE {digits} <= 15 OR {printed} END"
    else:
        fits = "true" if kind == "DECIMAL" else f"TRY_CAST({text} AS {kind}) IS NOT NULL"
    return f"CASE WHEN {text} IS NOT NULL THEN {spelled} AND {fits} END"


# Queries one after another. DuckDB would find a common type even by rounding their values.


_ONE_TYPE = "Declare the column's type in full, or give it one type throughout the source."


def exact_union(cursor: Cursor, queries: Sequence[tuple[str, Location]]) -> str:
    """All their rows, with columns matched by name. Each query comes with the place to blame."""
    union = " UNION ALL BY NAME ".join(f"({query})" for query, _ in queries)
    try:
        common = {name.lower(): kind for name, kind in shape_of(cursor, union)}
    except duckdb.BinderException as error:
        message = f"the rows do not make one table: {str(error).splitlines()[0]}"
        raise RowsError(message, queries[0][1], _ONE_TYPE) from error
    for query, where in queries:
        for name, kind in shape_of(cursor, query):
            merged = common[name.lower()]
            if merged not in (kind, "VARCHAR") and _is_changed(cursor, query, name, kind, merged):
                message = f"column {name!r} is {kind}, and {merged} with the other rows"
                raise RowsError(f"{message}, which would change a value", where, _ONE_TYPE)
    return union


def _is_changed(cursor: Cursor, query: str, name: str, kind: str, merged: str) -> bool:
    cell = identifier(name)
    back = f"TRY_CAST(TRY_CAST({cell} AS {merged}) AS {kind})"
    if kind.count("BOOLEAN") > merged.count("BOOLEAN"):
        # `true` comes back from 1, but is no number.
        back = "NULL"
    sql = f"SELECT 1 FROM ({query}) WHERE {back} IS DISTINCT FROM {cell} LIMIT 1"
    return bool(cursor.execute(sql).fetchall())


# Several files as one table: a type that the contract leaves open must suit all their rows.


class Surveyed(NamedTuple):
    scan: Scan
    spellings: Mapping[Field, Spelling]

    def spelling_of(self, field: Field) -> Spelling:
        return self.spellings.get(field, Spelling())


class Pool:
    """Each answer is for a field and its namesakes in the other scans, and costs one query."""

    def __init__(self, cursor: Cursor, parts: Sequence[Surveyed]) -> None:
        self._cursor = cursor
        self._parts = parts
        self._numbers: dict[str, str] = {}
        self._shapes: dict[tuple[str, str], str] = {}

    def number_type(self, field: Field) -> str:
        name = folded(field.name)
        if name not in self._numbers:
            numbers = " UNION ALL ".join(
                f"SELECT t, {part.spelling_of(own).numbers.plain('t')} AS n"
                f" FROM (SELECT {trimmed(own.text)} AS t FROM {part.scan.source})"
                for part, own in self._fields(name)
            )
            self._numbers[name] = number_type(self._cursor, numbers)
        return self._numbers[name]

    def nested_shape(self, field: Field, opening: str) -> str:
        key = folded(field.name), opening
        if key not in self._shapes:
            fields = self._fields(key[0])
            documents = " UNION ALL ".join(
                f"SELECT {own.document} AS document FROM {part.scan.source}" for part, own in fields
            )
            header = fields[0][0].scan.header
            self._shapes[key] = nested_shape(self._cursor, documents, opening, header)
        return self._shapes[key]

    def _fields(self, name: str) -> list[tuple[Surveyed, Field]]:
        pairs = ((part, own) for part in self._parts for own in part.scan.fields)
        return [(part, own) for part, own in pairs if folded(own.name) == name]


# How a file spells numbers and dates: as declared, or else as its own values prove.


NUMERIC = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
DATED = (Family.DATE, Family.TIMESTAMP)
_GROUPS = r",|\..*\."


def survey(
    cursor: Cursor, source: str, columns: Sequence[tuple[Field, ColumnType]], options: Options
) -> tuple[dict[Field, Spelling], bool]:
    """The spellings, and whether the values were asked.

    A plain head spares the file a second scan. An odd value below it is refused, not guessed.
    """
    numeric = [field for field, kind in columns if kind.family in NUMERIC and field.localised]
    dated = [field for field, kind in columns if kind.family in DATED]
    declared = options.decimal_separator or (
        options.thousands and ("," if options.thousands == "." else ".")
    )
    is_settled = declared or options.verbatim
    open_dots = (
        [] if is_settled else [field for field, kind in columns if _dot_is_open(field, kind)]
    )
    signs = {
        **dict.fromkeys([] if declared else numeric, _GROUPS),
        **dict.fromkeys(open_dots, f"{_GROUPS}|^{DOT_OR_GROUP}$"),
        **dict.fromkeys([] if options.dateformat else dated, NUMERIC_DAY),
    }
    odd = set() if options.verbatim else _odd(cursor, f"(FROM {source} LIMIT {HEAD_ROWS})", signs)
    if odd.isdisjoint(numeric):
        # Far down a column of measures, `1.234` is no oddity: look, rather than refuse it.
        fine = [field for field, kind in columns if field in open_dots and _holds_thousandths(kind)]
        odd |= _odd(cursor, source, dict.fromkeys(fine, f"^{DOT_OR_GROUP}$"))
    points = _points(cursor, source, numeric) if odd.intersection(numeric) else {}
    orders = _shown(cursor, source, [f for f in dated if f in odd], shows_order, ("day", "month"))
    spellings = {}
    for field in numeric:
        if point := declared or points.get(field):
            spellings[field] = Spelling(NumberSpelling.with_point(point, options.thousands))
        elif field in open_dots:
            spellings[field] = Spelling(NumberSpelling(doubts_dot=True))
    for field in dated:
        order = _only(orders.get(field, set()))
        dates = DateSpelling(order, options.dateformat, options.timestampformat)
        spellings[field] = Spelling(dates=dates)
    return spellings, bool(odd)


def has_unproven_dot(cursor: Cursor, source: str, field: Field) -> bool:
    """Whether the column has a value such as `25.000`, and none that proves the dot a point."""
    found = f"bool_or(regexp_full_match({field.text}, '{DOT_OR_GROUP}'))"
    sql = f"SELECT {found} AND NOT bool_or({shows_point(field.text, '.')}) FROM {source}"
    return cursor.execute(sql).fetchall() == [(True,)]


def _dot_is_open(field: Field, kind: ColumnType) -> bool:
    """Whether the delimiter or the type suggests that `25.000` may be twenty-five thousand."""
    if field.delimiter is None or kind.family not in NUMERIC:
        return False
    return field.may_have_decimal_comma or not _holds_thousandths(kind)


def _holds_thousandths(kind: ColumnType) -> bool:
    scale = (*kind.parameters, 0, 0)[1] if kind.family is Family.DECIMAL else 0
    return kind.family is Family.FLOAT or kind.is_any_number or scale >= 3


def _odd(cursor: Cursor, source: str, signs: dict[Field, str]) -> set[Field]:
    if not signs:
        return set()
    tests = [f"bool_or(regexp_matches(trim({f.text}), '{sign}'))" for f, sign in signs.items()]
    sql = f"SELECT {', '.join(tests)} FROM {source}"
    [found] = cursor.execute(sql).fetchall()
    return {field for field, is_odd in zip(signs, found, strict=True) if is_odd}


def _points(cursor: Cursor, source: str, fields: list[Field]) -> dict[Field, str | None]:
    """A column's own values decide; one that could go either way follows the file's others."""
    head = _shown(cursor, f"(FROM {source} LIMIT {HEAD_ROWS})", fields, shows_point, (".", ","))
    if set().union(*head.values()) == {"."}:
        # The usual file is spared a scan. A decimal comma further down is then refused.
        return dict.fromkeys(fields, ".")
    shown = _shown(cursor, source, fields, shows_point, (".", ","))
    anywhere = set().union(*shown.values())
    return {field: _only(shown[field] or anywhere) for field in fields}


def _shown(
    cursor: Cursor,
    source: str,
    fields: list[Field],
    shows: Callable[[str, str], str],
    readings: tuple[str, str],
) -> dict[Field, set[str]]:
    """For each field, the readings that some value of it allows alone."""
    if not fields:
        return {}
    tests = (
        "[" + ", ".join(f"bool_or({shows(trimmed(f.text), way)})" for way in readings) + "]"
        for f in fields
    )
    [found] = cursor.execute(f"SELECT {', '.join(tests)} FROM {source}").fetchall()
    return {
        field: {way for way, seen in zip(readings, flags, strict=True) if seen}
        for field, flags in zip(fields, found, strict=True)
    }


def _only(readings: set[str]) -> str | None:
    return min(readings) if len(readings) == 1 else None

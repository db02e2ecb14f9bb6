"""Cast text to a declared type, exactly. DuckDB's own casts round, and drop offsets."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

from fluid.contract.model import Column
from fluid.contract.types import Family
from fluid.rows.cells import Field
from fluid.rows.locales import (
    ISO_CLOCK,
    ISO_DAY,
    NOT_FINITE,
    DateSpelling,
    NumberSpelling,
    is_abbreviated,
    keeps_numbers,
    let,
    places_needed,
    survives_double,
    time_of_day,
    trimmed,
)
from fluid.sql.quoting import literal

# Text for which DuckDB's own cast is plainly exact.
#
# A guarded cast takes longer to plan than a few rows take to read. Cells that Python has in hand
# skip it when they pass here. Nothing is refused here: any other text goes to the guarded cast.


_ISO_MOMENT = rf"{ISO_DAY}([T ]{ISO_CLOCK}(Z|[+-](0\d|1[0-4]):[0-5]\d)?)?"
_PLAIN = {
    "VARCHAR": r"(?s).*",
    "TINYINT": r"-?\d{1,2}",
    "SMALLINT": r"-?\d{1,4}",
    "INTEGER": r"-?\d{1,9}",
    "BIGINT": r"-?\d{1,18}",
    "DOUBLE": r"-?\d{1,15}(\.\d{1,30})?",
    "BOOLEAN": r"(?i)true|false",
    "DATE": ISO_DAY,
    "TIME": r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d",
    "TIMESTAMP": _ISO_MOMENT,
    "TIMESTAMPTZ": _ISO_MOMENT,
}


def plainly_typed(field: Field, column: Column, texts: Iterable[str | None]) -> Field | None:
    kind = column.type.duckdb
    if kind is None or not all(text is None or _is_plain(text, kind) for text in set(texts)):
        return None
    # Straight to TIMESTAMP, an offset would be dropped.
    cell = f"CAST({field.text} AS TIMESTAMPTZ)" if kind == "TIMESTAMP" else field.text
    return replace(field, own=(f"CAST({cell} AS {kind})", kind))


def _is_plain(text: str, kind: str) -> bool:
    pattern = _plain_pattern(kind)
    if pattern is None or not pattern.fullmatch(text):
        return False
    if kind.startswith(("DATE", "TIMESTAMP")):
        try:
            datetime.fromisoformat(text)
        except ValueError:
            return False
    return True


@cache
def _plain_pattern(kind: str) -> re.Pattern[str] | None:
    if sizes := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", kind):
        precision, scale = map(int, sizes.groups())
        whole = rf"\d{{1,{precision - scale}}}" if precision > scale else "0"
        return re.compile(rf"-?{whole}(\.\d{{0,{scale}}})?", re.ASCII)
    return re.compile(_PLAIN[kind], re.ASCII) if kind in _PLAIN else None


# From text to a declared type, exactly. DuckDB's own casts round, and drop offsets.


_MINIFIED = r"""regexp_replace(t, '("(?:[^"\\]|\\.)*")|\s+', '\1', 'g')"""
_ISO_DURATION = r"P(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?"


class Spelling(NamedTuple):
    numbers: NumberSpelling = NumberSpelling()
    dates: DateSpelling = DateSpelling()


class Cast(NamedTuple):
    """Most cells are spelled as DuckDB spells them. Only the others pay for the careful cast."""

    quick: str
    """DuckDB's own cast."""
    trusted: str | None
    """The quick cast's result, where a cheap test shows it to be exact."""
    careful: str

    @property
    def attempts(self) -> str:
        """The value; NULL where the text is blank or cannot be held."""
        return f"coalesce({self.trusted}, {self.careful})" if self.trusted else self.careful


def exact_cast(text: str, quick: str, family: Family, target: str, spelling: Spelling) -> Cast:
    """`quick` is the name under which the caller makes `Cast.quick` available."""
    if family is Family.BINARY:
        return Cast("NULL", None, f"coalesce(TRY_CAST({text} AS BLOB), encode({text}))")
    careful = let("t", trimmed(text), _careful(family, target, spelling))
    default = spelling.numbers.point == "." and not (
        spelling.dates.dateformat or spelling.dates.timestampformat
    )
    test = _cheap_test(text, quick, family) if default else None
    if test is None:
        return Cast("NULL", None, careful)
    if spelling.numbers.doubts_dot and family is not Family.INTEGER:
        test = f"{test} AND rtrim({text}) NOT LIKE '%.___'"
    held = "TIMESTAMP" if family is Family.TIMESTAMP else target
    trusted = f"CASE WHEN {test} THEN {_zoned(quick, target)} END"
    return Cast(f"TRY_CAST({text} AS {held})", trusted, careful)


def nested_cast(text: str, opening: str, shape: str) -> Cast:
    """From JSON text to a list or a struct of this shape, unless a number in it would change."""
    value = f"from_json(TRY_CAST({text} AS JSON), {literal(shape)})"
    fits = f"starts_with({trimmed(text)}, '{opening}')"
    if '"DOUBLE"' in shape or '"JSON"' in shape:
        fits += f" AND {keeps_numbers(text, f'CAST(to_json({value}) AS VARCHAR)')}"
    return Cast("NULL", None, f"CASE WHEN {fits} THEN {value} END")


def _cheap_test(text: str, quick: str, family: Family) -> str | None:
    spelled = f"CAST({quick} AS VARCHAR)"
    in_utc = rf"{ISO_DAY}[T ]{ISO_CLOCK}(Z|\+00(:00)?)?"
    # The tests of a CASE run in order; those of an OR run as the optimizer likes.
    return {
        Family.INTEGER: f"{spelled} = {text}",
        Family.DECIMAL: f"starts_with({spelled}, {text})",
        Family.FLOAT: f"abs({quick}) < {2**53} AND NOT contains({text}, '_')"
        f" AND ({quick} <> 0 OR strlen({text}) < 5)",
        Family.BOOLEAN: "true",
        Family.DATE: f"if({text} LIKE '____-__-__', true, {spelled} = {text})",
        Family.TIMESTAMP: f"CASE WHEN {text} LIKE '____-__-_____:__:__' THEN true"
        f" WHEN regexp_full_match({text}, '{in_utc}') THEN true"
        f" ELSE {spelled} = replace({text}, '+00', '') END",
        Family.TIME: f"{spelled} = {text}",
        Family.INTERVAL: f"{spelled} = {text}",
    }.get(family)


def _careful(family: Family, target: str, spelling: Spelling) -> str:
    """The value of the trimmed text `t`."""
    match family:
        case Family.INTEGER | Family.DECIMAL:
            scale = target.partition(",")[2].rstrip(")") or "0"
            exact = f"{places_needed('n')} <= {scale} AND NOT {is_abbreviated('n')}"
            # DuckDB wants room for the digits before an exponent too, as in `1e-10`.
            roomy = f"TRY_CAST(n AS DECIMAL(38,{scale}))" if family is Family.DECIMAL else "n"
            held = f"CASE WHEN {exact} THEN TRY_CAST({roomy} AS {target}) END"
            return let("n", spelling.numbers.plain("t"), held)
        case Family.FLOAT:
            return _double(spelling.numbers)
        case Family.BOOLEAN:
            return "TRY_CAST(t AS BOOLEAN)"
        case Family.DATE:
            midnight = "CASE WHEN i = date_trunc('day', i) THEN CAST(i AS DATE) END"
            return let("i", spelling.dates.instant("t"), midnight)
        case Family.TIMESTAMP:
            return _zoned(spelling.dates.instant("t"), target)
        case Family.TIME:
            return time_of_day("t")
        case Family.INTERVAL:
            return _interval()
        case _:
            return f"CAST(CASE WHEN json_valid(t) THEN {_MINIFIED} END AS JSON)"


def _double(numbers: NumberSpelling) -> str:
    value = "TRY_CAST(n AS DOUBLE)"
    in_range = f"isfinite({value}) AND ({value} <> 0 OR NOT regexp_matches(n, '^[^eE]*[1-9]'))"
    # A fraction becomes the nearest float. Digits before the point, as of a long id, must stay.
    whole = f"(abs({value}) < {2**53} OR regexp_matches(n, '[eE]') OR {survives_double('n')})"
    finite = let("n", numbers.plain("t"), f"CASE WHEN {in_range} AND {whole} THEN {value} END")
    special = "TRY_CAST(replace(t, '.', '') AS DOUBLE)"
    return f"if(regexp_full_match(t, '{NOT_FINITE}'), {special}, {finite})"


def _interval() -> str:
    """A bare number has no unit, and DuckDB rounds a fraction of any unit but the second."""
    worded = "split_part(t[2:], 'T', 1)"
    for letter, unit in zip("YMWD", ["years", "months", "weeks", "days"], strict=True):
        worded = f"replace({worded}, '{letter}', ' {unit} ')"
    clock = "split_part(t, 'T', 2)"
    for letter, unit in zip("HMS", ["hours", "minutes", "seconds"], strict=True):
        clock = f"replace({clock}, '{letter}', ' {unit} ')"
    inexact = r"^[+-]?[\d.]+$|\.\d{6}0*[1-9]|\.\d+\s*([a-rt-zA-RT-Z])"
    words = f"if(regexp_full_match(t, '{_ISO_DURATION}'), {worded} || {clock}, t)"
    held = f"CASE WHEN NOT regexp_matches(w, '{inexact}') THEN TRY_CAST(trim(w) AS INTERVAL) END"
    return let("w", words, held)


def _zoned(value: str, target: str) -> str:
    """A cast to TIMESTAMPTZ would consult the calendar for each row, ten times slower."""
    if target != "TIMESTAMPTZ":
        return value
    plain = f"CAST({value} AS TIMESTAMPTZ)"
    return f"coalesce(make_timestamptz(epoch_us({value})), {plain})"

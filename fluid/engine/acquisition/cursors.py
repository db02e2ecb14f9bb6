"""Incremental modes: which of a source's rows are new.

The mark is the greatest cursor value in the landed rows themselves, and they land all at once. So
no crash, deleted table or change of env can put it ahead of them or behind them. A row at or below
the mark may still be new, so it is compared with the landed ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fluid.contract.model import Expose
from fluid.contract.nodes import Node
from fluid.core.errors import Location, suggestion
from fluid.engine.acquisition.gates import BATCH
from fluid.engine.acquisition.source import AcquisitionConfigError, Since
from fluid.engine.increments import EARLIER, POSITION, START_AGAIN, Earlier, IncrementError
from fluid.rows.inference import exact_union
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.quoting import identifier

IS_REJECTED = identifier("fluid rejected")
_IS_LANDED = identifier("fluid landed")

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Dates and times that do not begin with their greatest unit, whatever values are there so far.
_UNSORTABLE = (
    r"(?i)\d\d?[./-]\d\d?[./-]\d{4}(\D.*)?|\d\d?/\d\d?/\d\d(\s.*)?|.*\d:\d\d(\.\d+)? ?[ap]m\b.*"
    rf"|([a-z]+,? )?(\d\d?[ -])?{_MONTH}[ .,-]+\d.*|\d{{4}}[ -]{_MONTH}[ -]\d.*"
)
_NUMBER = r"\s*[+-]?\d+(\.\d+)?\s*"
_COUNTED = r"\D+\d+|\d+([./-]\d+){2,}"
_READINGS = (
    f"if(regexp_full_match(text, '{_NUMBER}'), TRY_CAST(text AS DOUBLE), NULL)",
    r"if(regexp_matches(text, '^\d{4}[/-]'), TRY_CAST(text AS TIMESTAMPTZ), NULL)",
    rf"""if(regexp_full_match(text, '{_COUNTED}'), row(regexp_extract(text, '^\D*'),
        TRY_CAST(regexp_extract_all(text, '\d+') AS HUGEINT[])), NULL)""",
)
"""What a text may stand for: a number, an instant, or a count such as `INV-9` or `1.10.2`."""


class Increment(NamedTuple):
    mode: str
    field: str
    key: tuple[str, ...]
    """The expose's key, if it has one."""
    location: Location

    @property
    def merge_key(self) -> tuple[str, ...]:
        return () if self.mode == "incremental_append" else self.key

    def mark(self, cursor: Cursor, rows: str) -> str | None:
        """The greatest cursor value of a query's rows, as text."""
        sql = f"SELECT CAST(max({identifier(self.field)}) AS VARCHAR) FROM ({rows})"
        [(mark,)] = cursor.execute(sql).fetchall()
        return None if mark is None else str(mark)

    def since(self, cursor: Cursor, earlier: Earlier, expose: Expose) -> Since | None:
        """Where a source may begin. None if the cursor has no declared type to compare by."""
        has_field = self.field.lower() in map(str.lower, earlier.names)
        mark = self.mark(cursor, earlier.sql) if has_field else None
        if mark is None:
            message = f"the rows that have landed have no {self.field!r}"
            fix = f"Restore the cursor, or {START_AGAIN}"
            raise IncrementError(message, location=self.location, fix=fix)
        if (column := expose.column(self.field)) is None:
            return None
        field = identifier(self.field)
        cells = ", ".join(map(identifier, dict.fromkeys([column.name, *self.key])))
        is_below = f"{field} < (SELECT max({field}) FROM {EARLIER})"
        return Since(column, mark, f"SELECT {cells} FROM {EARLIER} WHERE {is_below}")

    def is_above_mark(self, cursor: Cursor) -> str:
        """SQL over a source's row."""
        field = identifier(self.field)
        [(_, kind)] = shape_of(cursor, f"SELECT {field} FROM {EARLIER}")
        return f"TRY_CAST({field} AS {kind}) > (SELECT max({field}) FROM {EARLIER})"

    def compared(self, cursor: Cursor) -> str:
        """A condition for the landed rows that `keep_new` needs: all, only if some row is late."""
        field = identifier(self.field)
        mark, kinds = f"(SELECT max({field}) FROM {EARLIER})", f"SELECT {field} FROM "
        if shape_of(cursor, kinds + EARLIER)[0][1] != shape_of(cursor, kinds + BATCH)[0][1]:
            return "true"
        late = cursor.execute(f"SELECT 1 FROM {BATCH} WHERE {field} < {mark} LIMIT 1").fetchall()
        return "true" if late else f"{field} = {mark}"

    def check_order(self, cursor: Cursor, tables: Sequence[str]) -> None:
        """Refuse a text cursor by which a later row would sort before an earlier one."""
        field = identifier(self.field)
        values = " UNION ".join(f"SELECT DISTINCT {field} AS text FROM {each}" for each in tables)
        if shape_of(cursor, values)[0][1] != "VARCHAR":
            return
        faults = [f"SELECT text FROM texts WHERE regexp_full_match(text, '{_UNSORTABLE}')"]
        faults += [
            f"SELECT text FROM (SELECT text, {reading} AS meant FROM texts) WHERE meant IS NOT NULL"
            " QUALIFY meant < lag(meant) OVER (ORDER BY text)"
            for reading in _READINGS
        ]
        found = " UNION ALL ".join(f"({fault})" for fault in faults)
        if cursor.execute(f"WITH texts AS ({values}) {found} LIMIT 1").fetchall():
            raise IncrementError(
                f"the cursor {self.field!r} is text, and as text its values do not sort as"
                " the numbers or dates that they stand for",
                location=self.location,
                fix="Declare it as a number, a DATE or a TIMESTAMP, or choose another cursor.",
            )

    def keep_new(self, cursor: Cursor, earlier: Earlier, landed: str, offered: str) -> int:
        """Delete from `BATCH` what is not to land, and give the number of late rows left out.

        `landed` and `offered` are `EARLIER` and `BATCH` in a form in which equal rows are equal.
        Where a column is newly declared, a landed row gives way to the source's copy of it.
        """
        self._pair(cursor, earlier, landed, offered)
        fates = self._merge_fates() if self.merge_key else self._append_fates()
        cursor.execute(f"CREATE TEMP TABLE fates AS {fates}")
        wanted = "fate = 'new' OR (fate = 'late and new' AND NOT is_rejected)"
        if earlier.unfilled:
            refilled = "fate = 'landed' AND NOT is_rejected"
            twins = f"SELECT twin FROM fates WHERE {refilled}"
            cursor.execute(f"DELETE FROM {EARLIER} WHERE {POSITION} IN ({twins})")
            wanted += f" OR ({refilled})"
        unwanted = f"FROM fates WHERE NOT ({wanted})"
        cursor.execute(f"DELETE FROM {BATCH} WHERE {POSITION} IN (SELECT place {unwanted})")
        [(late,)] = cursor.execute(f"SELECT count(*) {unwanted} AND fate LIKE 'late%'").fetchall()
        return int(late)

    def measure(self, cursor: Cursor, batch: str) -> int:
        """The batch's size. Each row must have a cursor, and a key to be merged by."""
        needed = (self.field, *self.merge_key)
        nulls = ", ".join(f"count(*) - count({identifier(name)})" for name in needed)
        [(count, *lacking)] = cursor.execute(f"SELECT count(*), {nulls} FROM ({batch})").fetchall()
        for name, rows in zip(needed, lacking, strict=True):
            if rows:
                message = f"{self.mode} needs {name!r} in every row, and it is NULL in {rows}"
                fix = "Mend the source, or divert such rows with a not_null gate."
                raise IncrementError(message, location=self.location, fix=fix)
        return int(count)

    def reduce(self, cursor: Cursor, names: Sequence[str], passes: str) -> None:
        """Keep in `BATCH` the latest passing row of each key; with no key, each distinct row."""
        if self.mode != "incremental_append":
            key = ", ".join(map(identifier, self.key or names))
            order = f"{identifier(self.field)} DESC, {POSITION} DESC"
            rank = f"row_number() OVER (PARTITION BY {key} ORDER BY {order})"
            stale = f"SELECT {POSITION} FROM {BATCH} WHERE {passes} QUALIFY {rank} > 1"
            cursor.execute(f"DELETE FROM {BATCH} WHERE {POSITION} IN ({stale})")

    def _pair(self, cursor: Cursor, earlier: Earlier, landed: str, offered: str) -> None:
        """Make the views `old` and `offered`, in which each column has one type."""
        offered = _spelled_as(cursor, offered, landed, but=self.field)
        landed = _spelled_as(cursor, landed, offered, but=self.field)
        sides = [
            (f"SELECT *, true AS {_IS_LANDED} FROM ({landed})", self.location),
            (f"SELECT *, false AS {_IS_LANDED} FROM ({offered})", self.location),
        ]
        both = exact_union(cursor, sides)
        filled = {name.lower() for name in earlier.names if name not in earlier.unfilled}
        content = ", ".join(
            _comparable(identifier(name), kind)
            for name, kind in shape_of(cursor, offered)
            if name.lower() in filled
        )
        key = f"row({', '.join(map(identifier, self.key))})" if self.key else "0"
        parts = f"""
            SELECT {POSITION} AS place, {identifier(self.field)} AS value, {key} AS key,
                row({content}) AS content, {IS_REJECTED} AS is_rejected FROM ({both})"""
        cursor.execute(f"CREATE TEMP VIEW old AS {parts} WHERE {_IS_LANDED}")
        cursor.execute(f"CREATE TEMP VIEW offered AS {parts} WHERE NOT {_IS_LANDED}")

    def _append_fates(self) -> str:
        """The second copy of a row has landed only if the table holds two."""
        copy = "row_number() OVER (PARTITION BY content ORDER BY place)"
        own_copy = copy if self.mode == "incremental_append" else "1"
        by_key = """
            WHEN new.key NOT IN (SELECT key FROM old)
                THEN if(new.value = mark, 'new', 'late and new')
            WHEN row(new.key, new.value) IN (SELECT row(key, value) FROM old) THEN 'late'"""
        return f"""
            WITH marked AS (FROM offered, (SELECT max(value) AS mark FROM old))
            SELECT place, is_rejected, NULL AS twin, 'new' AS fate
            FROM marked WHERE coalesce(value > mark, true)
            UNION ALL
            SELECT new.place, new.is_rejected, twin.place, CASE
                WHEN twin.place IS NOT NULL THEN 'landed' {by_key if self.key else ""}
                WHEN new.value = mark THEN 'new' ELSE 'late' END
            FROM (SELECT *, {own_copy} AS copy FROM marked WHERE value <= mark) AS new
            LEFT JOIN (SELECT *, {copy} AS copy FROM old) AS twin
                ON new.content IS NOT DISTINCT FROM twin.content AND new.copy = twin.copy"""

    def _merge_fates(self) -> str:
        """A source may hold each version of a key, and only its last is compared."""
        latest = "row_number() OVER (PARTITION BY {} ORDER BY value DESC, place DESC) = 1"
        return f"""
            SELECT new.place, new.is_rejected, twin.place AS twin, CASE
                WHEN coalesce(new.value > mark, true) THEN 'new'
                WHEN twin.place IS NULL OR new.value > twin.value
                    THEN if(new.value = mark, 'new', 'late and new')
                WHEN NOT new.is_last THEN 'superseded'
                WHEN new.content IS NOT DISTINCT FROM twin.content THEN 'landed'
                WHEN new.value = mark THEN 'new' ELSE 'late' END AS fate
            FROM (SELECT *, {latest.format("key, is_rejected")} AS is_last FROM offered) AS new
            CROSS JOIN (SELECT max(value) AS mark FROM old)
            LEFT JOIN (FROM old QUALIFY {latest.format("key")}) AS twin ON new.key = twin.key"""


def _spelled_as(cursor: Cursor, rows: str, others: str, *, but: str) -> str:
    """The rows with their text spelled as the others' types: an undeclared column's may differ."""
    kinds = {name.lower(): kind for name, kind in shape_of(cursor, others)}
    cells = []
    for name, kind in shape_of(cursor, rows):
        cell, was = identifier(name), kinds.get(name.lower(), kind)
        if kind == "VARCHAR" != was and name.lower() != but.lower():
            cell = f"coalesce(CAST(TRY_CAST({cell} AS {was}) AS VARCHAR), {cell})"
        cells.append(f"{cell} AS {identifier(name)}")
    return f"SELECT {', '.join(cells)} FROM ({rows})"


def _comparable(cell: str, kind: str) -> str:
    """A store may respace JSON and reorder its keys, and BigQuery gives a NULL array back empty."""
    if kind == "JSON":
        return f"json_normalize({cell})"
    return f"coalesce({cell}, [])" if kind.endswith("[]") else cell


def increment_of(source: Node, expose: Expose) -> Increment | None:
    mode, field, where = source.get("mode"), source.get("cursor_field"), source.locate("mode")
    if mode == "full_refresh":
        return None
    if not field:
        raise AcquisitionConfigError(f"{mode} needs source.cursor_field", location=where)
    if expose.columns and not expose.column(field):
        message = f"cursor_field {field!r} is not a column of expose {expose.id!r}"
        fix = suggestion(field, [column.name for column in expose.columns])
        raise AcquisitionConfigError(message, location=source.locate("cursor_field"), fix=fix)
    keys = expose.unique_keys
    if mode == "incremental_merge" and not keys:
        message = f"{mode} needs a key, and expose {expose.id!r} has none"
        raise AcquisitionConfigError(message, location=where, fix="Tag its columns `primary-key`.")
    key = tuple(column.name for column in keys[0]) if keys else ()
    return Increment(mode, field, key, source.locate("cursor_field"))

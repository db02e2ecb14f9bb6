"""What a version gives for an input, and how two such results differ."""

import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from fluid.core.errors import Finding
from fluid.search.domains import Input, Row
from fluid.search.values import moment_from, text_of
from fluid.sql.connection import Cursor, fetch_all, shape_of
from fluid.sql.quoting import Shape, literal

_TOLERANCE = 1e-9
"""Far above what the order of a sum does to a double, and far below a cent in a million."""


@dataclass(frozen=True, slots=True)
class Result:
    columns: tuple[str, ...] = ()
    rows: Sequence[tuple[Any, ...]] = ()
    error: str | None = None
    """Why there are no rows, if the version failed."""
    types: tuple[str, ...] = ()
    """DuckDB's, for rows that further SQL reads."""
    is_runaway: bool = False
    """It failed by passing its bound of time."""
    findings: tuple[Finding, ...] = ()
    """Those behind `error`, or else the judged rules that the rows break."""

    @classmethod
    def of(cls, shape: Shape, records: Sequence[Row]) -> "Result":
        names, types = zip(*shape, strict=True)
        return cls(names, [tuple(map(row.get, names)) for row in records], types=types)

    def records(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def as_sql(self) -> str:
        """A query of these rows, in which a cell that its type cannot hold is NULL."""
        # One JSON literal, since one for each cell takes longer to parse than a build to run.
        return self.query_of(literal(self.as_json()))

    def as_json(self) -> str:
        return json.dumps(self.records(), default=text_of)

    def query_of(self, text: str) -> str:
        types = literal(json.dumps([dict(zip(self.columns, self.types, strict=True))]))
        return f"SELECT unnest(from_json({text}, {types}), max_depth := 2)"

    def only(self, columns: Sequence[str]) -> "Result":
        """With just these columns, which match in any case."""
        if self.error is not None:
            return self
        own = [name.lower() for name in self.columns]
        places = [own.index(name.lower()) for name in columns]
        return Result(tuple(columns), [tuple(row[at] for at in places) for row in self.rows])

    def features(self) -> Iterator[Hashable]:
        """Roughly which kinds of row it has, to tell an input that got further than others."""
        for row in self.rows:
            yield from ((at, _kind_of(cell)) for at, cell in enumerate(row))
        if self.rows:
            yield min(len(self.rows), 3)


Version = Callable[[Input], Result]
"""A query, a product or a chain of them. A failure of its SQL is a result too."""


def fetched(
    cursor: Cursor, sql: str, shape: Shape | None = None, arguments: Mapping[str, str] | None = None
) -> Result:
    """The rows of a query. With its shape given it is bound only once."""
    names, types = zip(*(shape or shape_of(cursor, sql)), strict=True)
    if any("WITH TIME ZONE" in kind for kind in types):
        # DuckDB would need pytz to give these.
        plain = (kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMP") for kind in types)
        cells = (f"CAST(#{at} AS {kind})" for at, kind in enumerate(plain, 1))
        sql = f"SELECT {', '.join(cells)} FROM ({sql})"
    rows = fetch_all(cursor, sql, arguments or {})
    if "JSON" in types:
        rows = [
            tuple(
                json.loads(c) if k == "JSON" and c else c for c, k in zip(row, types, strict=True)
            )
            for row in rows
        ]
    return Result(names, rows, types=tuple(k.replace('"NULL"', "VARCHAR") for k in types))


def shared_columns(before: Result, after: Result, ignored: Collection[str] = ()) -> list[str]:
    """As the newer one spells them. Where one failed, all of the other's."""
    if before.error is not None or after.error is not None:
        return list(after.columns or before.columns)
    kept = {name.lower() for name in before.columns} - {name.lower() for name in ignored}
    return [name for name in after.columns if name.lower() in kept]


def differ(before: Result, after: Result, columns: Sequence[str]) -> bool:
    """In any order of rows. Two failures do not differ, whatever they say."""
    if before.error is not None or after.error is not None:
        return (before.error is None) != (after.error is None)
    return len(before.rows) != len(after.rows) or any(unmatched(before, after, columns))


def differing_columns(before: Result, after: Result, columns: Sequence[str]) -> list[str]:
    """All of them where rows come or go. Of two results that `differ` in these columns."""
    alone = [name for name in columns if differ(before, after, [name])]
    if alone:
        return alone
    # Each column has the same values, but in other rows.
    others = {name: [other for other in columns if other != name] for name in columns}
    return [name for name in columns if not differ(before, after, others[name])] or list(columns)


def unmatched(before: Result, after: Result, columns: Sequence[str]) -> tuple[list[int], list[int]]:
    """The indexes of the rows that only `before` has, and of those that only `after` has."""
    old, new = ([_plain(row) for row in each.only(columns).rows] for each in (before, after))
    gone, come = _surplus(old, new), _surplus(new, old)
    if any(_has_float(row) for row in (*(old[at] for at in gone), *(new[at] for at in come))):
        for at in list(gone):
            twin = next((other for other in come if _is_close(old[at], new[other])), None)
            if twin is not None:
                gone.remove(at)
                come.remove(twin)
    return gone, come


def _surplus(rows: list[Hashable], others: list[Hashable]) -> list[int]:
    spare, surplus = Counter(others), []
    for at, row in enumerate(rows):
        spare[row] -= 1
        if spare[row] < 0:
            surplus.append(at)
    return surplus


def _plain(cell: Any) -> Any:
    if isinstance(cell, list | tuple):
        return tuple(map(_plain, cell))
    if isinstance(cell, dict):
        return tuple(sorted(((str(k), _plain(v)) for k, v in cell.items()), key=lambda p: p[0]))
    if isinstance(cell, datetime):
        return moment_from(cell)
    return ("NaN",) if isinstance(cell, float) and math.isnan(cell) else cell


def _has_float(cell: Any) -> bool:
    return any(map(_has_float, cell)) if isinstance(cell, tuple) else isinstance(cell, float)


def _is_close(one: Any, other: Any) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if float in (type(one), type(other)) and {type(one), type(other)} <= {int, float, Decimal}:
        return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(one == other)


def _kind_of(cell: Any) -> Hashable:
    if cell is None or isinstance(cell, bool):
        return repr(cell)
    if isinstance(cell, int | float | Decimal):
        return (cell > 0, cell < 0, cell > 1)
    return bool(cell == "")

"""Compare expected with landed rows as multisets, and show the difference as text."""

import json
import math
import textwrap
import unicodedata
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from itertools import pairwise
from typing import Any, NamedTuple

# Expected rows against landed rows, as multisets: duplicates count, and order may.


Row = tuple[Any, ...]

# Pairing by likeness compares each leftover row with each other one.
_MOST_PAIRS_BY_LIKENESS = 40_000


class Rules(NamedTuple):
    ordered: bool = False
    contains: bool = False
    tolerance: float | None = None
    floats: frozenset[int] = frozenset()
    """The positions of the columns that the tolerance is for."""
    key: tuple[int, ...] = ()

    def same_cell(self, position: int, expected: Any, actual: Any) -> bool:
        if identity(expected) == identity(actual):
            return True
        if self.tolerance is None or position not in self.floats or None in (expected, actual):
            return False
        return bool(abs(expected - actual) <= self.tolerance)

    def differing(self, expected: Row, actual: Row) -> list[int]:
        cells = enumerate(zip(expected, actual, strict=True))
        return [position for position, pair in cells if not self.same_cell(position, *pair)]


@dataclass(slots=True)
class Difference:
    """Rows are named by their positions in the two lists."""

    changed: list[tuple[int, int]] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    extra: list[int] = field(default_factory=list)
    misplaced: int | None = None
    """The first expected row that is there, but out of order."""

    def __bool__(self) -> bool:
        return bool(self.changed or self.missing or self.extra) or self.misplaced is not None


def identity(value: Any) -> Hashable:
    """Equal just for values that are the same: NaN is itself, and true is not 1."""
    if isinstance(value, dict):
        return dict, frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return list, tuple(map(identity, value))
    if isinstance(value, bool):
        return bool, value
    if isinstance(value, float | Decimal) and math.isnan(value):
        return float, "nan"
    return None, value


def compare(expected: Sequence[Row], actual: Sequence[Row], rules: Rules) -> Difference:
    partners = _match(expected, actual, rules)
    matched = set(partners.values())
    missing = [index for index in range(len(expected)) if index not in matched]
    extra = [index for index in range(len(actual)) if index not in partners]
    changed = list(_pair(expected, actual, missing, extra, rules))
    paired_expected, paired_actual = ({pair[side] for pair in changed} for side in (0, 1))
    difference = Difference(
        changed,
        [index for index in missing if index not in paired_expected],
        [] if rules.contains else [index for index in extra if index not in paired_actual],
    )
    if rules.ordered and not difference:
        difference.misplaced = _first_misplaced(expected, actual, rules)
    return difference


def _match(expected: Sequence[Row], actual: Sequence[Row], rules: Rules) -> dict[int, int]:
    """As many pairs of equal rows as there can be, from actual to expected positions."""
    waiting = _grouped(actual, range(len(actual)), None)
    partners, unmatched = {}, []
    for index, row in enumerate(expected):
        if twins := waiting.get(_identities(row, None)):
            partners[twins.popleft()] = index
        else:
            unmatched.append(index)
    if rules.tolerance is not None and rules.floats and unmatched:
        labels = _neighbourhoods([*expected, *actual], rules.floats, rules.tolerance)
        offered = _grouped(labels[len(expected) :], range(len(actual)), None)
        for label, wanting in _grouped(labels, unmatched, None).items():
            if label in offered:
                _CloseRows(expected, actual, rules, offered[label], partners).match(wanting)
    return partners


def _neighbourhoods(rows: Sequence[Row], floats: frozenset[int], tolerance: float) -> list[Row]:
    """The rows with each float made the least of its run of close values. Close rows get equal."""
    least: dict[int, dict[float, float]] = {}
    for at in floats:
        values = sorted({row[at] for row in rows if _is_finite(row[at])})
        least[at] = starts = {value: value for value in values}
        for lower, value in pairwise(values):
            if value - lower <= tolerance:
                starts[value] = starts[lower]
    return [
        tuple(least[at].get(cell, cell) if at in floats else cell for at, cell in enumerate(row))
        for row in rows
    ]


def _is_finite(cell: Any) -> bool:
    return cell is not None and math.isfinite(cell)


class _CloseRows:
    """Pairs within one neighbourhood, sought along the float column whose values spread widest."""

    def __init__(
        self,
        expected: Sequence[Row],
        actual: Sequence[Row],
        rules: Rules,
        offered: Sequence[int],
        partners: dict[int, int],
    ) -> None:
        self._expected, self._actual, self._rules = expected, actual, rules
        self._partners = partners
        finite = [at for at in rules.floats if _is_finite(actual[offered[0]][at])]
        columns = {at: [actual[row][at] for row in offered] for at in finite}
        spread = {at: max(cells) - min(cells) for at, cells in columns.items()}
        self._axis = max(finite, key=spread.__getitem__, default=None)
        self._offered = sorted(offered, key=self._landed_at)

    def match(self, wanting: Sequence[int]) -> None:
        free, unserved = [row for row in self._offered if row not in self._partners], []
        for index in sorted(wanting, key=lambda index: self._place(self._expected[index])):
            if (close := next(self._take_close(index, free), None)) is None:
                unserved.append(index)
            else:
                self._partners[close] = index
        for index in unserved if free else ():
            self._augment(index)

    def _augment(self, start: int) -> None:
        """Closeness is not transitive, so a row may need a partner that another can do without.

        Rows that led to no free partner never will, and stay out of later searches.
        """
        reached_from: dict[int, tuple[int, int | None]] = {}
        queue: deque[tuple[int, int | None]] = deque([(start, None)])
        while queue:
            wanting, holding = queue.popleft()
            for candidate in self._take_close(wanting, self._offered):
                reached_from[candidate] = wanting, holding
                if candidate in self._partners:
                    queue.append((self._partners[candidate], candidate))
                    continue
                taken: int | None = candidate
                while taken is not None:
                    self._partners[taken], taken = reached_from[taken]
                for row in reached_from:
                    insort(self._offered, row, key=self._landed_at)
                return

    def _take_close(self, index: int, pool: list[int]) -> Iterator[int]:
        """The landed rows that are close to this expected one, each removed from the pool."""
        row, reach = self._expected[index], self._rules.tolerance or 0

        def offset(other: int) -> float:
            return self._landed_at(other) - self._place(row)

        at = bisect_left(pool, -reach, key=offset)
        while at < len(pool) and offset(pool[at]) <= reach:
            if self._rules.differing(row, self._actual[pool[at]]):
                at += 1
            else:
                yield pool.pop(at)

    def _landed_at(self, index: int) -> float:
        return self._place(self._actual[index])

    def _place(self, row: Row) -> float:
        return 0 if self._axis is None else row[self._axis]


def _pair(
    expected: Sequence[Row],
    actual: Sequence[Row],
    missing: list[int],
    extra: list[int],
    rules: Rules,
) -> Iterator[tuple[int, int]]:
    """Leftover rows that are one row with other cells: by key, or else by being mostly alike."""
    if rules.key:
        by_key = _grouped(actual, extra, rules.key)
        for index in missing:
            if same_key := by_key.get(_identities(expected[index], rules.key)):
                yield index, same_key.popleft()
    elif len(missing) * len(extra) <= _MOST_PAIRS_BY_LIKENESS:
        free = list(extra)
        for index in missing:
            distances = {at: len(rules.differing(expected[index], actual[at])) for at in free}
            nearest = min(free, key=distances.__getitem__, default=None)
            if nearest is not None and distances[nearest] <= len(expected[index]) / 2:
                free.remove(nearest)
                yield index, nearest


def _first_misplaced(expected: Sequence[Row], actual: Sequence[Row], rules: Rules) -> int | None:
    remaining = iter(actual)
    for index, row in enumerate(expected):
        candidates = remaining if rules.contains else [next(remaining)]
        if all(rules.differing(row, candidate) for candidate in candidates):
            return index
    return None


def _identities(row: Row, positions: Sequence[int] | None) -> Hashable:
    return tuple(map(identity, row if positions is None else (row[at] for at in positions)))


def _grouped(
    rows: Sequence[Row], indexes: Sequence[int], positions: Sequence[int] | None
) -> dict[Hashable, deque[int]]:
    groups: dict[Hashable, deque[int]] = defaultdict(deque)
    for index in indexes:
        groups[_identities(rows[index], positions)].append(index)
    return groups


# A difference between rows as text: 80 columns, no colour, and no two values that look alike.


WIDTH = 78
_MOST_ROWS = 20


class Json(Enum):
    NULL = "null (JSON)"
    """A document that is `null`, which is not a NULL."""


class Diff(NamedTuple):
    names: Sequence[str]
    expected: Sequence[Row]
    actual: Sequence[Row]
    rules: Rules
    difference: Difference

    def as_text(self, *, whole: bool) -> str:
        limit = None if whole else _MOST_ROWS
        return "\n\n".join([*self._sections(limit), *self._hints(limit)])

    def _sections(self, limit: int | None) -> Iterator[str]:
        found = self.difference
        if found.changed:
            cells = [cell for pair in found.changed[:limit] for cell in self._changed_cells(*pair)]
            heading = f"{len(found.changed)} changed row(s), with the cells that differ:"
            yield _section(heading, ("row", "column", "expected", "actual"), cells)
        missing = _texts([self.expected[index] for index in found.missing[:limit]])
        extra = _texts([self.actual[index] for index in found.extra[:limit]])
        if missing:
            heading = f"{len(found.missing)} missing row(s), expected but not landed:"
            yield _section(heading, self.names, _unlike(missing, extra))
        if extra:
            heading = f"{len(found.extra)} extra row(s), landed but not expected:"
            yield _section(heading, self.names, _unlike(extra, missing))
        if (first := found.misplaced) is not None:
            heading = f"The rows are there, but in another order. Expected from row {first + 1}:"
            yield self._rows(heading, self.expected[first:][:limit])
            start = 0 if self.rules.contains else first
            yield self._rows(f"Actual from row {start + 1}:", self.actual[start:][:limit])

    def _changed_cells(self, expected_at: int, actual_at: int) -> Iterator[Sequence[str]]:
        expected, actual = self.expected[expected_at], self.actual[actual_at]
        differing = self.rules.differing(expected, actual)
        same = [at for at in range(len(expected)) if at not in differing]
        label = ", ".join(
            f"{self.names[at]}={shown(actual[at])}" for at in self.rules.key or same[:1]
        )
        for at in differing:
            left, right = shown(expected[at]), shown(actual[at])
            yield label, self.names[at], _told_from(left, [right]), _told_from(right, [left])

    def _rows(self, heading: str, rows: Sequence[Row]) -> str:
        return _section(heading, self.names, _texts(rows))

    def _hints(self, limit: int | None) -> Iterator[str]:
        found = self.difference
        if limit and max(len(found.changed), len(found.missing), len(found.extra)) > limit:
            yield f"Only the first {limit} of each kind are shown; -v shows them all."
        pairs = [(self.expected[at], self.actual[other]) for at, other in found.changed]
        at_fault = {at for pair in pairs for at in self.rules.differing(*pair)}
        suspects = self.rules.floats if found.missing else self.rules.floats & at_fault
        if suspects and self.rules.tolerance is None:
            yield "Floating-point cells are compared exactly, unless you set `tolerance: 1e-9`."
        if self.rules.tolerance is not None and not self.rules.floats:
            yield "`tolerance` is for floating-point columns, and none is compared here."


def rows_as_text(heading: str, names: Sequence[str], rows: Sequence[Row], count: int) -> str:
    """`rows` are the first of `count`."""
    more = f"\n  and {count - len(rows)} more" if count > len(rows) else ""
    return _section(heading, names, _texts(rows)) + more


def shown(value: Any) -> str:
    match value:
        case None:
            return "null"
        case Json():
            return str(value.value)
        case bool():
            return str(value).lower()
        case str():
            return "".join(map(_visible, json.dumps(value, ensure_ascii=False)))
        case list():
            return f"[{', '.join(map(shown, value))}]"
        case dict():
            return "{" + ", ".join(f"{shown(k)}: {shown(v)}" for k, v in value.items()) + "}"
    return str(value)


def _visible(character: str) -> str:
    is_plain = character.isprintable() and not unicodedata.category(character).startswith("M")
    return character if is_plain else ascii(character)[1:-1]


def _texts(rows: Sequence[Row]) -> list[list[str]]:
    return [[shown(cell) for cell in row] for row in rows]


def _unlike(rows: list[list[str]], others: list[list[str]]) -> list[list[str]]:
    near = others[:_MOST_ROWS]
    return [[_told_from(c, [o[at] for o in near]) for at, c in enumerate(row)] for row in rows]


def _told_from(text: str, others: Sequence[str]) -> str:
    """Letters of two scripts can look the same, so escape a text that differs in nothing else."""
    if text.isascii() or not any(_looks_like(text, other) for other in others):
        return text
    return text.encode("ascii", "backslashreplace").decode()


def _looks_like(left: str, right: str) -> bool:
    if left == right or len(left) != len(right):
        return False
    pairs = (pair for pair in zip(left, right, strict=True) if pair[0] != pair[1])
    return all(_may_be_confused(*pair) for pair in pairs)


def _may_be_confused(left: str, right: str) -> bool:
    scripts = {unicodedata.name(each, "").partition(" ")[0] for each in (left, right)}
    forms = {unicodedata.normalize("NFKC", each) for each in (left, right)}
    return not (left + right).isascii() and (len(scripts) > 1 or len(forms) == 1)


def _section(heading: str, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(names, *rows, strict=True)]
    if sum(widths) + 3 * len(widths) - 1 > WIDTH:
        return "\n".join([heading, *(line for row in rows for line in _upright(names, row))])
    table = [names, ["-" * width for width in widths], *rows]
    lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return heading + "\n" + textwrap.indent("\n".join(lines), "  ")


def _upright(names: Sequence[str], row: Sequence[str]) -> Iterator[str]:
    """One cell to a line. A long value is continued, never cut."""
    for position, (name, cell) in enumerate(zip(names, row, strict=True)):
        line = f"{name}: {cell}"
        for start in range(0, len(line), WIDTH - 6):
            margin = "      " if start else "    " if position else "  - "
            yield margin + line[start : start + WIDTH - 6]

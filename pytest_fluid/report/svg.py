"""Draw a workspace's graph as SVG, with escaped markup."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from statistics import fmean

from fluid.api import Lineage, Vertex
from pytest_fluid.report.results import Standing

# HTML in which text stays text: only what `tag` made is left unescaped.


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: str | Iterable[str], **attributes: object) -> Markup:
    """In an attribute's name, a last `_` is dropped and any other is a `-`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inside = "".join(part if isinstance(part, Markup) else escape(part) for part in parts)
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


# Where each box and line of the graph goes: a column for each depth, left to right.


BOX_HEIGHT = 38
MOST_LETTERS = 44

_LETTER_WIDTH = 7.3
_PADDING = 38
_LEAST_WIDTH = 150
_COLUMN_GAPS = 90, 260
_PAGE_WIDTH = 1300
_ROW_GAP = 8
_MARGIN = 12
_SWEEPS = 12


@dataclass(eq=False)
class Slot:
    """A product's box, or a lane that keeps a long line from passing behind one."""

    height: int
    x: float = 0
    y: float = 0
    """Of its middle."""
    width: float = 0
    before: list["Slot"] = field(default_factory=list, repr=False)
    after: list["Slot"] = field(default_factory=list, repr=False)


class Layout:
    def __init__(self, lineage: Lineage) -> None:
        self._depths = lineage.depths
        self._columns: dict[int, list[Slot]] = defaultdict(list)
        self._lanes: dict[tuple[str, int], Slot] = {}
        self.boxes = {vertex.id: self._box(vertex.id) for vertex in lineage.vertices}
        pairs = dict.fromkeys((edge.upstream, edge.consumer) for edge in lineage.edges)
        self.routes = {pair: self._route(*pair) for pair in pairs}
        columns = list(self._columns.values())
        self.height = _untangle(columns)
        self.width = _spread(columns, self.height)

    def _box(self, id: str) -> Slot:
        width = max(min(len(id), MOST_LETTERS) * _LETTER_WIDTH + _PADDING, _LEAST_WIDTH)
        self._columns[self._depths[id]].append(box := Slot(BOX_HEIGHT, width=width))
        return box

    def _route(self, upstream: str, consumer: str) -> list[Slot]:
        between = range(self._depths[upstream] + 1, self._depths[consumer])
        lanes = [self._lane(upstream, depth) for depth in between]
        route = [self.boxes[upstream], *lanes, self.boxes[consumer]]
        for left, right in pairwise(route):
            left.after.append(right)
            right.before.append(left)
        return route

    def _lane(self, upstream: str, depth: int) -> Slot:
        """The lines from one product share their lanes."""
        if (upstream, depth) not in self._lanes:
            self._lanes[upstream, depth] = Slot(0)
            self._columns[depth].append(self._lanes[upstream, depth])
        return self._lanes[upstream, depth]


def _spread(columns: list[list[Slot]], height: float) -> float:
    """The steep lines of a tall graph stay apart only in wide gaps, if the page has the room."""
    widths = [max(slot.width for slot in column) for column in columns]
    room = (_PAGE_WIDTH - 2 * _MARGIN - sum(widths)) / max(len(columns) - 1, 1)
    least, most = _COLUMN_GAPS
    gap = max(least, min(most, room, height / 4))
    x: float = _MARGIN
    for column, width in zip(columns, widths, strict=True):
        for slot in column:
            slot.x, slot.width = x, width
        x += width + gap
    return x - gap + _MARGIN


def _untangle(columns: list[list[Slot]]) -> float:
    """Move each slot towards its neighbours, from the left and from the right in turn."""
    height = max(map(_height_of, columns), default=0) + 2 * _MARGIN
    for column in columns:
        _stack(column, dict.fromkeys(column, 0.0), height)
    for _ in range(_SWEEPS):
        for column in reversed(columns):
            _stack(column, {slot: _level_with(slot.after, slot) for slot in column}, height)
        for column in columns:
            _stack(column, {slot: _level_with(slot.before, slot) for slot in column}, height)
    return height


def _height_of(column: list[Slot]) -> float:
    return sum(slot.height + _ROW_GAP for slot in column) - _ROW_GAP


def _level_with(neighbours: list[Slot], slot: Slot) -> float:
    return fmean(each.y for each in neighbours) if neighbours else slot.y


def _stack(column: list[Slot], wanted: dict[Slot, float], height: float) -> None:
    """Each slot as near its wanted place as the slots above and below it leave room for."""
    column.sort(key=wanted.__getitem__)
    top: float = _MARGIN
    latest = height - _MARGIN - _height_of(column)
    for slot in column:
        top = min(max(top, wanted[slot] - slot.height / 2), latest)
        slot.y = top + slot.height / 2
        top += slot.height + _ROW_GAP
        latest += slot.height + _ROW_GAP


# The graph as inline SVG.


_BEND = 45


def drawing(
    lineage: Lineage, standings: Mapping[str, Standing], links: Mapping[str, str]
) -> Markup:
    layout = Layout(lineage)
    lines = {pair: _line(route) for pair, route in layout.routes.items()}
    touching = defaultdict(list)
    for pair, line in lines.items():
        for id in pair:
            touching[id].append(line)
    boxes = (
        tag(
            "a",
            # Its own lines once more, which show while the pointer is on the box.
            tag("path", class_="traced", d=" ".join(touching[vertex.id])),
            _box(vertex, layout.boxes[vertex.id], standings.get(vertex.id, Standing.UNTESTED)),
            **({"href": f"#{links[vertex.id]}"} if vertex.id in links else {}),
        )
        for vertex in lineage.vertices
    )
    edges = (tag("path", class_="edge", d=line) for line in lines.values())
    size = {"width": round(layout.width), "height": round(layout.height)}
    return tag("svg", edges, boxes, aria_label="Products, upstream on the left", **size)


def _box(vertex: Vertex, slot: Slot, standing: Standing) -> Markup:
    letters = min(round(slot.width) // 7 - 4, MOST_LETTERS)
    return tag(
        "g",
        tag("title", f"{vertex.id}: {standing.words}"),
        tag("rect", width=round(slot.width), height=BOX_HEIGHT, rx=6),
        tag("text", standing.sign, class_="sign", x=9, y=24),
        tag("text", _clipped(vertex.id, letters), x=27, y=16),
        tag("text", _clipped(vertex.note, letters), class_="note", x=27, y=30),
        class_=f"box {standing.style} {vertex.kind}",
        transform=f"translate({slot.x:.0f} {slot.y - BOX_HEIGHT / 2:.0f})",
    )


def _line(route: list[Slot]) -> str:
    steps = [f"M{route[0].x + route[0].width:.0f} {route[0].y:.0f}"]
    for left, right in pairwise(route):
        start = left.x + left.width
        bends = f"{start + _BEND:.0f} {left.y:.0f} {right.x - _BEND:.0f} {right.y:.0f}"
        steps.append(f"H{start:.0f}C{bends} {right.x:.0f} {right.y:.0f}")
    return "".join(steps) + "m-6 -3l6 3l-6 3"


def _clipped(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"

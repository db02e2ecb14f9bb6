"""How a value flows from the columns that it is made of. Nothing here needs sqlglot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

ROWS = "*"
"""In the place of a column: the rows of a table as a whole."""


class Flow(IntEnum):
    """How much of a source reaches a column. A path is as weak as its weakest step."""

    FILTERS = 0
    """It only decides which rows there are, in a join, a filter or a grouping."""
    DERIVED = 1
    UNKNOWN = 2
    """It is read by code that could not be followed."""
    REFORMATTED = 3
    """The value can still be read, as after `lower`, `coalesce` or `max`."""
    COPIED = 4

    def __str__(self) -> str:
        return self.name.lower()


class Place(NamedTuple):
    table: str
    """A view of a query or, across a workspace, `product/expose` or the path of a file."""
    column: str

    def __str__(self) -> str:
        return self.table if self.column == ROWS else f"{self.table}.{self.column}"


class Link(NamedTuple):
    source: Place
    target: Place
    flow: Flow


@dataclass(frozen=True)
class Value:
    flows: Mapping[Place, Flow] = field(default_factory=dict)
    fields: Mapping[str, "Value"] | None = None
    """Of a struct that the SQL made, or of the structs in a list."""
    is_mixed: bool = False
    """Its rows get it in different ways, as where one side of a union has a constant."""

    def at_most(self, most: Flow) -> "Value":
        return Value({source: min(flow, most) for source, flow in self.flows.items()})

    def field(self, name: str) -> "Value":
        """A field of a source's struct counts as the whole, which is all that a contract marks."""
        return (self.fields or {}).get(name) or self.at_most(Flow.REFORMATTED)


def merged(values: Iterable[Value]) -> Value:
    """One of these values, as in a union."""
    flows: dict[Place, Flow] = {}
    values = list(values)
    given = [value for value in values if value.flows or value.fields]
    for value in given:
        for source, flow in value.flows.items():
            flows[source] = max(flow, flows.get(source, flow))
    if not given or any(value.fields is None for value in given):
        return Value(flows, is_mixed=any(each.is_mixed or each.flows != flows for each in values))
    structs = [value.fields or {} for value in given]
    names = dict.fromkeys(name for struct in structs for name in struct)
    return Value(flows, {name: merged(s[name] for s in structs if name in s) for name in names})


def struct_of(fields: Mapping[str, Value]) -> Value:
    return Value(merged(fields.values()).at_most(Flow.REFORMATTED).flows, fields)

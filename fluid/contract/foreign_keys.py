"""Foreign keys, as a column's labels `foreign_key_table` and `foreign_key_column` declare them."""

from collections.abc import Iterable
from typing import NamedTuple

from fluid.contract.model import Column, Contract, Expose
from fluid.core.errors import Location

TABLE_LABEL, COLUMN_LABEL = "foreign_key_table", "foreign_key_column"


class Target(NamedTuple):
    """The column that holds every value of a foreign key."""

    contract: Contract
    expose: Expose
    column: str

    def __str__(self) -> str:
        return f"{self.contract.id}/{self.expose.id}.{self.column}"


class ForeignKey(NamedTuple):
    column: Column
    table: str
    """A product, `product/expose`, or an expose's id."""
    named_column: str | None

    @property
    def location(self) -> Location:
        return self.column.node.locate("labels", TABLE_LABEL)

    def tables_among(self, contracts: Iterable[Contract]) -> list[tuple[Contract, Expose]]:
        """The exposes that `table` may mean. A product's id comes before an expose's."""
        pairs = [(contract, expose) for contract in contracts for expose in contract.exposes]
        named = [(c, e) for c, e in pairs if self.table in (c.id, f"{c.id}/{e.id}")]
        if len(named) > 1:
            return [pair for pair in named if self.column_in(pair[1])] or named
        return named or [(c, e) for c, e in pairs if e.id == self.table]

    def column_in(self, expose: Expose) -> str | None:
        """The named column; with none named, a primary key of one column or else the namesake."""
        key = [column.name for column in expose.columns if "primary-key" in column.tags]
        name = self.named_column or (key[0] if len(key) == 1 else self.column.name)
        found = expose.column(name)
        return found.name if found else None if expose.columns else name

    def target_among(self, contracts: Iterable[Contract]) -> Target | None:
        """None unless the labels name exactly one column."""
        tables = self.tables_among(contracts)
        column = self.column_in(tables[0][1]) if len(tables) == 1 else None
        return Target(*tables[0], column) if column else None


def foreign_keys_of(expose: Expose) -> list[ForeignKey]:
    labelled = ((column, column.node.get("labels", default={})) for column in expose.columns)
    return [
        ForeignKey(column, labels.get(TABLE_LABEL, ""), labels.get(COLUMN_LABEL) or None)
        for column, labels in labelled
        if TABLE_LABEL in labels or COLUMN_LABEL in labels
    ]

"""`schemaPolicy` and `schemaEvolution`: what happens when a source's columns change."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fluid.contract.model import Build, Column, Expose
from fluid.contract.types import family_of
from fluid.core.context import Context
from fluid.engine.acquisition.source import SchemaDriftError
from fluid.rows.cells import Scan, folded
from fluid.rows.inline import null_of
from fluid.sql.quoting import Rows, identifier

_STRICTEST_FIRST = ("strict", "discover_and_freeze", "evolve_safe", "evolve_all")
_ACTIONS = {
    "strict": ("fail", "fail"),
    "discover_and_freeze": ("fail", "fail"),
    "evolve_safe": ("warn", "warn"),
    "evolve_all": ("include", "fill"),
    "not set": ("omit", "fail"),
}


class DriftPolicy(NamedTuple):
    name: str
    added: str
    removed: str
    retyped: str

    @classmethod
    def of(cls, build: Build, expose: Expose, *, beside_masks: bool) -> "DriftPolicy":
        evolution = build.properties.get("schemaEvolution", {})
        given = (expose.schema_policy, evolution.get("policy"))
        name = next((name for name in _STRICTEST_FIRST if name in given), "not set")
        added, removed = _ACTIONS[name]
        added = evolution.get("onAddedColumn", added)
        return cls(
            name,
            # An undeclared column may be a masked one under a new name.
            "omit" if beside_masks and added != "fail" else added,
            evolution.get("onRemovedColumn", removed),
            evolution.get("onTypeChange", "cast"),
        )

    @property
    def lands_undeclared(self) -> bool:
        return self.added in ("warn", "include")

    def enforce(self, context: Context, scans: Sequence[Scan], columns: Sequence[Column]) -> None:
        """Each file is judged alone. One with no fields has no rows, and shows no drift."""
        warned: dict[str, None] = {}
        for scan in scans:
            changes = list(self._changes(scan, columns)) if columns and scan.fields else []
            if failing := [change for action, change in changes if action == "fail"]:
                raise SchemaDriftError(
                    f"source schema drift detected: {'; '.join(failing)}",
                    location=scan.header,
                    why=f"the schema policy is {self.name}",
                    fix="Mend the source, or change the expose's schema or schemaPolicy.",
                )
            warned |= dict.fromkeys(change for action, change in changes if action == "warn")
            omitted = (change for action, change in changes if action == "omit")
            warned |= dict.fromkeys(f"{change}, and does not land" for change in omitted)
        if warned:
            context.warn("source_schema_drift", "; ".join(warned))

    def completed(self, rows: Rows, scans: Sequence[Scan], columns: Sequence[Column]) -> Rows:
        """The declared columns, NULL where the source lacks one, and then the source's others."""
        if not columns:
            return rows
        found = {folded(field.name): field.name for scan in scans for field in scan.fields}
        keep_absent = self.removed != "drop" or not found
        cells = [
            identifier(c.name) if found.pop(folded(c.name), None) else _absent(c, keep_absent)
            for c in columns
        ]
        cells += map(identifier, found.values())
        return Rows(f"SELECT {', '.join(filter(None, cells))} FROM ({rows.sql})", rows.diagnose)

    def _changes(self, scan: Scan, columns: Sequence[Column]) -> Iterator[tuple[str, str]]:
        fields = {folded(field.name): field for field in scan.fields}
        for column in columns:
            field = fields.pop(folded(column.name), None)
            if field is None:
                kind = "required column" if column.required else "column"
                action = "fail" if column.required and self.name != "evolve_all" else self.removed
                yield action, f"{kind} {column.name!r} is missing"
            elif field.own and family_of(field.own[1]) not in (None, column.type.family):
                yield self.retyped, f"column {column.name!r} is {field.own[1]}, not {column.type}"
        for field in fields.values():
            yield self.added, f"column {field.name!r} is not declared"


def respelled(scan: Scan, columns: Sequence[Column]) -> Scan:
    """The scan with `Order Id` named `order_id`, where no other column or field could be meant."""
    fields, declared = [f.name for f in scan.fields], [c.name for c in columns]
    exact = set(map(folded, fields)) & set(map(folded, declared))
    spare, lacking = ([n for n in names if folded(n) not in exact] for names in (fields, declared))
    alike = Counter(map(_letters, [*spare, *lacking]))
    meant = {_letters(name): name for name in lacking if alike[_letters(name)] == 2}
    new = {name: meant[_letters(name)] for name in spare if _letters(name) in meant}
    old = {after: before for before, after in new.items()}
    return replace(
        scan,
        fields=tuple(replace(field, name=new.get(field.name, field.name)) for field in scan.fields),
        locate=lambda row, name: scan.locate(row, old.get(name, name)),
    )


def _letters(name: str) -> str:
    """Signs such as `%` and `#` stay, since `Tax %` is not `tax`."""
    return re.sub(r"[\s_.-]+", "", folded(name))


def _absent(column: Column, kept: bool) -> str | None:
    return f"{null_of(column)} AS {identifier(column.name)}" if kept else None

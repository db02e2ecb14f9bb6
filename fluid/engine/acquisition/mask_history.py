"""Whether a table's landed rows were masked as its new rows will be.

Otherwise clear text would stay beside masked text, or one person would get two hashes. Each run
records its masks under `.fluid/masks/`. Where there is no record, the rows must speak.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fluid.contract.model import Mask
from fluid.core.context import Context
from fluid.core.errors import Location
from fluid.engine.acquisition.masking import MATCHABLE, changed_mask, kept_by, secret_of
from fluid.engine.increments import Earlier
from fluid.engine.records import read_state, write_state
from fluid.engine.resolved import Landing
from fluid.engine.rules.columns import masked_form
from fluid.engine.state import hashed_slowly
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.quoting import identifier, literal


class MaskHistory(NamedTuple):
    file: Path
    masks: dict[str, Mask]
    fingerprints: dict[str, str]
    """Of each mask with its secret. Both are by the column's name in lower case."""
    location: Location

    @classmethod
    def of(cls, context: Context, folder: Path, landing: Landing) -> "MaskHistory":
        address = landing.table.address
        # The record must still be found when the project has moved.
        place = address if "://" in address else os.path.relpath(address, folder)
        name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
        masks = {mask.column.lower(): mask for mask in landing.expose.masks}
        fingerprints = {column: _fingerprint(context, name, mask) for column, mask in masks.items()}
        file = folder / ".fluid" / "masks" / f"{name}.json"
        return cls(file, masks, fingerprints, landing.expose.node.location)

    def check(self, cursor: Cursor, earlier: Earlier, offered: str) -> None:
        """`offered` is the source's rows under the present masks."""
        recorded = read_state(self.file).get("masks")
        for name in earlier.names:
            mask = self.masks.get(name.lower())
            was = None if recorded is None else recorded.get(name.lower())
            cell = identifier(name)
            if not (mask or was) or not _any(cursor, f"({earlier.sql}) WHERE {cell} IS NOT NULL"):
                continue
            if mask is None:
                raise changed_mask(name, "with a mask that it no longer has", self.location)
            has_form = f"regexp_full_match({cell}, {literal(masked_form(mask) or '')})"
            if _any(cursor, f"({earlier.sql}) WHERE NOT {has_form}"):
                raise changed_mask(name, "without this mask", mask.node.location)
            if was != self.fingerprints[name.lower()] and self._has_changed(
                cursor, earlier, offered, mask, is_recorded=recorded is not None
            ):
                raise changed_mask(name, "under another mask or secret", mask.node.location)

    def save(self) -> None:
        if read_state(self.file).get("masks") != self.fingerprints:
            write_state(self.file, {"masks": self.fingerprints})

    def _has_changed(
        self, cursor: Cursor, earlier: Earlier, offered: str, mask: Mask, *, is_recorded: bool
    ) -> bool:
        """The rows outrank the record, since another machine may have refreshed the table."""
        if mask.strategy == "encrypt":
            # Opening the landed values has tried the key.
            return False
        if mask.strategy not in MATCHABLE:
            return is_recorded
        cell = identifier(mask.column)
        if _any(cursor, f"({offered}) WHERE {cell} IN (SELECT {cell} FROM ({earlier.sql}))"):
            return False
        shared = {name.lower() for name, _ in shape_of(cursor, offered)} - self.masks.keys()
        plain = [n for n in earlier.names if n.lower() in shared and n not in earlier.unfilled]
        # No hash is the same, so a row that agrees in all else was hashed with another secret.
        return is_recorded or _any(
            cursor, f"({_texts(offered, plain, cell)} INTERSECT {_texts(earlier.sql, plain, cell)})"
        )


def _fingerprint(context: Context, salt: str, mask: Mask) -> str:
    if mask.strategy == "mask":
        return f"mask:{kept_by(mask)}"
    return f"{mask.strategy}:{hashed_slowly(salt, [secret_of(context, mask)])}"


def _texts(rows: str, names: Sequence[str], known: str) -> str:
    cells = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in names)
    return f"SELECT {cells} FROM ({rows}) WHERE {known} IS NOT NULL"


def _any(cursor: Cursor, rows: str) -> bool:
    return bool(cursor.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())

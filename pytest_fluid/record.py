"""What one test leaves for the end of the run. It travels on pytest's report, from any worker."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fluid.api import Column


@dataclass
class Record:
    workspace: Path
    is_verbose: bool = False
    updates: bool = False
    products: list[str] = field(default_factory=list)
    broke: str | None = None
    asserted: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    revisions: list[dict[str, Any]] = field(default_factory=list)
    build: dict[str, Any] | None = None
    """Of a `build` item: its `product`, whether that `is_built`, and a `remark` on it."""
    mutants: dict[str, Any] | None = None
    """Of a `mutants` item: its `product`, how many were `caught`, the `survivors`, the `undecided`
    and their `statements`, the count of `failing_cases`, and whether a case `is_written`."""
    additions: list[list[Any]] = field(default_factory=list)
    """Each a scenario file, the text to add at its end, and the number of cases in that."""
    accepted: list[str] = field(default_factory=list)
    """Of a `behaviour` item: a line for each difference that does not fail."""
    is_in_memory: bool = False
    """Of a case: whether it passed with no files."""
    keep_copy: Callable[[], Path] | None = None
    query: list[str] | None = None
    """The arguments of `fluid` that show a table of the kept copy."""

    def kept_copy(self) -> str:
        """Keep the test's copy, and say where it is and how to look into it."""
        if self.keep_copy is None:
            return ""
        kept = self.keep_copy()
        text = f"The test's copy is kept in\n  {kept}\n"
        if self.query:
            command = shlex.join(["fluid", *self.query])
            text += f"Look at its rows with\n  (cd {shlex.quote(str(kept))} && {command})\n"
        return text

    def is_about(self, product: str) -> None:
        if product not in self.products:
            self.products.append(product)

    def asserts(self, table: str, columns: "Sequence[Column]") -> None:
        names = [*self.asserted.get(table, ()), *(column.name for column in columns)]
        self.asserted[table] = list(dict.fromkeys(names))

    def as_plain(self) -> dict[str, Any]:
        """Less what is empty, since pytest keeps every report."""
        shared = (
            *("products", "is_in_memory", "broke", "asserted", "warnings", "revisions"),
            *("build", "mutants", "additions", "accepted"),
        )
        filled = {key: value for key in shared if (value := getattr(self, key))}
        return {"workspace": str(self.workspace), **filled}


RECORD = pytest.StashKey[Record]()

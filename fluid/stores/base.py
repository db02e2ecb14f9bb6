"""What a build asks of a store, and how often a cloud request is tried."""

import random
import re
import time
from collections.abc import Callable
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, Self, TypeVar

from fluid.contract.model import Contract, Expose
from fluid.core.context import Context
from fluid.core.errors import FluidError

# What a build asks of a store. Rows cross this border as local files.


OWNER_LABEL = "fluid_contract"

FileFormat = Literal["parquet", "csv", "json"]
"""CSV has a header and commas; JSON is one object a line."""


class Description(NamedTuple):
    fingerprint: str
    """Changes whenever the rows may have changed."""
    region: str | None = None


class Placement(NamedTuple):
    """The cloud region of a table, by which a sovereignty policy judges it."""

    region: str | None
    doubt: str | None = None
    """What follows from a binding that names no region."""


class Table(Protocol):
    """One expose's place in a store. Making one touches nothing."""

    @property
    def address(self) -> str:
        """Where rows land: a path, `s3://bucket/key` or `bigquery://project.dataset.table`."""

    @property
    def format(self) -> FileFormat:
        """The format of the files that `read` gives and `land` takes."""

    @property
    def local_file(self) -> Path | None:
        """Where on this machine rows land, which a contract must be allowed to name."""

    @property
    def placement(self) -> Placement | None:
        """None if it is in no cloud."""

    @property
    def has_fixed_columns(self) -> bool:
        """Whether it has the contract's columns, and no room for others."""

    def local_files(self) -> list[Path]:
        """The files on this machine that hold its rows now."""

    def with_region_checked(self) -> Self:
        """The table, such that a read fails if it is not where its binding says."""

    def covers(self, other: "Table") -> bool:
        """Whether reading this table would take in rows that land at `other`."""

    def provision(self, *, replace: bool = False) -> list[str]:
        """Create what is missing, and say what was done. Only `replace` may drop or narrow."""

    def describe(self) -> Description | None:
        """None if nothing has landed."""

    def read(self, scratch: Path) -> list[Path]:
        """The landed rows, fetched into `scratch` if they are remote. Empty if none have landed."""

    def own_rows(self, scratch: Path) -> list[Path]:
        """Like `read`, for the rows that `land` would replace. It fails where `land` would."""

    def land(self, staged: Path) -> None:
        """Replace the rows with those of `staged`, all or nothing. The file may be moved away.

        What the expose landed in the same folder under another name goes too. Any other file
        that a read would take is an error.
        """


class TableDefaults:
    """What a `Table` answers unless its store knows better."""

    __slots__ = ()

    @property
    def local_file(self) -> Path | None:
        return None

    @property
    def placement(self) -> Placement | None:
        return None

    @property
    def has_fixed_columns(self) -> bool:
        return False

    def local_files(self) -> list[Path]:
        return []

    def with_region_checked(self) -> Self:
        return self


class Tables(Protocol):
    """Where builds find their tables: the real stores, or what a test puts in their place."""

    @property
    def inputs(self) -> dict[str, Path]:
        """Parquet files that stand in for explicit inputs, by `productId/name`."""

    def open(self, context: Context, contract: Contract, expose: Expose) -> Table:
        """The expose's table. Opening one touches nothing."""


# How often a cloud request is tried, and for how long. The SDKs' own bounds are many minutes.


CONNECT_SECONDS = 5
READ_SECONDS = 60

T = TypeVar("T")


class Trouble(Enum):
    """A failure that may pass, with the longest pause in seconds before each further try."""

    UNREACHABLE = (0.1, 0.3, 0.6)
    BUSY = (0.2, 0.5, 1, 2, 4, 8)

    def pause_after(self, tries: int) -> float | None:
        """None once it is time to give up. Jitter keeps parallel builds from returning together."""
        return self.value[tries - 1] * random.uniform(0.5, 1) if tries <= len(self.value) else None


BUSY_STATUSES = (429, 500, 502, 503, 504)


def retried(call: Callable[[], T], trouble_of: Callable[[Exception], Trouble | None]) -> T:
    tries = count(1)
    while True:
        try:
            return call()
        except Exception as error:
            trouble = trouble_of(error)
            if trouble is None or (pause := trouble.pause_after(next(tries))) is None:
                raise
        time.sleep(pause)


def product_labels(product_id: str) -> dict[str, str]:
    """What marks a cloud resource as a product's. A label on gcp holds 63 lower-case characters."""
    return {"managed_by": "fluid", OWNER_LABEL: re.sub("[^a-z0-9_]", "_", product_id.lower())[:63]}


class CommitConflict(FluidError):
    """Another writer committed to the table after this one had read it. Nothing was changed."""

    def __init__(self, address: str) -> None:
        super().__init__(
            "commit_conflict",
            f"another writer kept changing {address} while this build ran",
            why="its rows are kept, and none of this build's have landed",
            fix="Run the build again.",
        )

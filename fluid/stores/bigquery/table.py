"""A table in BigQuery."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fluid.contract.model import Column
from fluid.core.errors import needs_extra
from fluid.stores.base import Description, FileFormat, Placement, Table, TableDefaults
from fluid.stores.protection import Protection

if TYPE_CHECKING:
    from fluid.stores.bigquery.live import LiveTable

_DEFAULT_LOCATION = "US"


@dataclass(frozen=True, slots=True)
class BigQueryTable(TableDefaults):
    project: str | None
    """None if only the credentials can tell."""
    dataset: str
    name: str
    region: str | None
    columns: tuple[Column, ...]
    variables: Mapping[str, str] = field(repr=False, compare=False)
    protection: Protection = field(repr=False, compare=False)
    is_replaceable: bool = field(default=False, compare=False)
    """Whether a landing replaces a table whose schema or key is not the declared one."""

    @property
    def address(self) -> str:
        return "bigquery://" + ".".join(filter(None, (self.project, self.dataset, self.name)))

    @property
    def format(self) -> FileFormat:
        return "parquet"

    @property
    def placement(self) -> Placement:
        if not self.region:
            return Placement(_DEFAULT_LOCATION, f"it is taken as {_DEFAULT_LOCATION}")
        from fluid.contract.rules.sovereignty import usual_spelling

        return Placement(usual_spelling(self.region))

    @property
    def has_fixed_columns(self) -> bool:
        return True

    def covers(self, other: Table) -> bool:
        """A project that is not yet known may be any."""
        return (
            isinstance(other, BigQueryTable)
            and (other.dataset, other.name) == (self.dataset, self.name)
            and (other.project == self.project or None in (other.project, self.project))
        )

    def provision(self, *, replace: bool = False) -> list[str]:
        with self._live("provision") as live:
            return live.provision(replace=replace)

    def paths_found(self) -> tuple[str | None, str | None]:
        """The resource names of the dataset and the table, each only if it exists."""
        with self._live("look at") as live:
            return live.paths_found()

    def describe(self) -> Description | None:
        with self._live("look at") as live:
            return live.describe()

    def read(self, scratch: Path) -> list[Path]:
        with self._live("read") as live:
            return live.read(scratch)

    def own_rows(self, scratch: Path) -> list[Path]:
        with self._live("read") as live:
            return live.own_rows(scratch)

    def land(self, staged: Path) -> None:
        with self._live("land") as live:
            live.land(staged)

    @contextmanager
    def _live(self, verb: str) -> Iterator["LiveTable"]:
        with needs_extra("gcp", "A BigQuery binding"):
            from fluid.stores.bigquery.client import connected
            from fluid.stores.bigquery.live import LiveTable

        with connected(self.variables, f"could not {verb} {self.address}") as connection:
            yield LiveTable(connection, self)

"""A table that is a folder or a prefix: which files a read takes, and whose the others are."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, urlencode

from fluid.contract.model import Contract, Expose
from fluid.core.errors import FluidError

_PARTITION = re.compile(r"[^=.][^=]*=.*", re.DOTALL)
_DATA_SUFFIXES = {
    *(".parquet", ".parq", ".pq", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".orc", ".avro"),
    *(".xlsx", ".gz", ".zst", ".bz2", ".snappy", ".zip"),
}
_NOTES = ("readme", "license", "manifest", "metadata", "schema")
# Only the log of such a table says which of its files still count.
_TABLE_LOGS = ("_delta_log", ".hoodie")
_CLOCK_SKEW = timedelta(minutes=5)
_MOST_NAMED = 3


def is_partition(folder: str) -> bool:
    return _PARTITION.fullmatch(folder) is not None


def is_hidden(name: str) -> bool:
    """Hive's rule for what is no part of a table, such as `_SUCCESS` and `_temporary/`."""
    return name.startswith(("_", ".")) and not is_partition(name) and name not in _TABLE_LOGS


def is_read(path: str, suffix: str) -> bool:
    """Whether a read takes the file at this path, relative to the table's folder."""
    *folders, name = path.split("/")
    return name.endswith(suffix) and all(map(is_partition, folders))


def looks_like_data(path: str) -> bool:
    """Athena and Hive give their files no suffix."""
    if path.endswith(("/", "_$folder$")) or any(map(is_hidden, path.split("/"))):
        return False
    file = PurePosixPath(path.lower())
    return file.stem not in _NOTES and (not file.suffix or file.suffix in _DATA_SUFFIXES)


class Place(NamedTuple):
    """Where an expose is bound."""

    product: str
    address: str
    folder: str | None
    """With its last slash. None if the binding names one file."""

    def reads(self, address: str) -> bool:
        if self.folder is None or not address.startswith(self.folder):
            return address == self.address
        return is_read(address.removeprefix(self.folder), PurePosixPath(self.address).suffix)


@dataclass(frozen=True)
class Owner:
    """The expose that a table belongs to."""

    contract: Contract
    expose: Expose
    find_others: Callable[[], Iterable[Place]]
    """Every other expose of the workspace. That loads each contract, so it is asked for late."""

    @property
    def mark(self) -> str:
        """Kept with what lands, in ASCII."""
        return self._mark_of(self.expose.id)

    def left(self, mark: str) -> bool:
        """Whether the mark is this expose's, or that of one which its product no longer has."""
        others = {self._mark_of(each.id) for each in self.contract.exposes} - {self.mark}
        return mark.startswith(self._mark_of("")) and mark not in others

    def is_other_product(self, mark: str) -> bool:
        return bool(mark) and not mark.startswith(urlencode({"product": self.contract.id}) + "&")

    def recorded(self, address: str, modified: datetime) -> bool:
        """Whether a run record shows an unmarked object, as 0.1.0 landed them, to be this one's."""
        finished = self._recorded_landings.get(address)
        if finished is None or modified > finished + _CLOCK_SKEW:
            return False
        return not any(p.product == self.contract.id and p.reads(address) for p in self._others)

    def is_bound_elsewhere(self, address: str, folder: str) -> bool:
        """Whether another expose reads the file, or is bound to a subfolder that holds it."""
        return any(
            place.reads(address)
            or (len(place.folder or "") > len(folder) and address.startswith(place.folder or ""))
            for place in self._others
        )

    def stray_error(self, addresses: Sequence[str]) -> FluidError:
        return FluidError(
            "other_files_in_binding",
            f"a reader of expose {self.expose.id!r} would also get the rows of {_named(addresses)}",
            location=self.expose.binding.node.locate("location"),
            why="nothing shows that this expose landed them, so nothing was landed or removed",
            fix="Remove or move them, or give this expose a path of its own.",
        )

    def unread_error(self, addresses: Sequence[str], suffix: str) -> FluidError:
        return FluidError(
            "unread_files_in_binding",
            f"a read of expose {self.expose.id!r} would pass over {_named(addresses)}",
            location=self.expose.binding.node.locate("location"),
            why=f"it takes plain *{suffix} files, at its path and in key=value folders below it",
            fix="Rename or move them, bind them to an expose of their own, "
            "or start their name or folder with _ if they are no part of the table.",
        )

    def format_error(self, address: str) -> FluidError:
        return FluidError(
            "format_changed",
            f"the earlier rows of expose {self.expose.id!r} are in another format, at {address}",
            location=self.expose.binding.node.locate("format"),
            fix="Bind that format again, or replace them with --full-refresh.",
        )

    def _mark_of(self, expose_id: str) -> str:
        env = self.contract.env if self.contract.document.overlay else ""
        return urlencode({"product": self.contract.id, "env": env, "expose": expose_id})

    @cached_property
    def _others(self) -> list[Place]:
        return list(self.find_others())

    @cached_property
    def _recorded_landings(self) -> dict[str, datetime]:
        """Only objects named after their stream: one named by `table` may be another env's."""
        runs = self.contract.folder / ".fluid" / "runs" / quote(self.contract.id, safe=" ")
        landings: dict[str, datetime] = {}
        for file in runs.glob("*/runs/*.json"):
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                record = json.loads(file.read_bytes())
                finished = datetime.fromisoformat(record["finished_at"]).astimezone()
                for stream, address in record["facets"]["landed"]["destinations"].items():
                    if PurePosixPath(address).stem == quote(stream, safe=" "):
                        landings[address] = max(finished, landings.get(address, finished))
        return landings


def _named(addresses: Sequence[str]) -> str:
    more = len(addresses[_MOST_NAMED:])
    return ", ".join(addresses[:_MOST_NAMED]) + (f" and {more} more" if more else "")

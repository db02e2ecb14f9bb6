"""The run context: the directory, variables, secrets and event sink that library code is given."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from fluid.core.errors import FluidError, Location

if TYPE_CHECKING:
    from fluid.stores.base import Tables


# What library code says while it works. Only the CLI and the plugin turn it into output.


Level = Literal["progress", "info", "warning", "error"]


class Event(NamedTuple):
    """A line of progress, or a log line whose `name` scripts can match."""

    level: Level
    message: str
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.name else self.message


Sink = Callable[[Event], None]


def discard(event: Event) -> None:
    """The sink of a caller that wants results only."""


# Which variables hold credentials, and keeping their values out of what we print.


_SECRET_NAME = re.compile(
    "secret|token|password|passphrase|auth|credential|bearer|jwt|jaas|api_?key|private_key"
    "|aws_access_key|conn_str|connection_string|connection_url",
    re.IGNORECASE,
)

# Blanking a value such as `1` or `true` would garble every message and hide nothing.
_SHORTEST_SECRET = 8
# The emulators' key and secret are the project's name, which messages spell too.
_NO_SECRET = "pytest-fluid"


def looks_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def redact(text: str, variables: Mapping[str, str]) -> str:
    for name, value in variables.items():
        is_worth_hiding = len(value) >= _SHORTEST_SECRET and value != _NO_SECRET
        if is_worth_hiding and value in text and looks_secret(name):
            text = text.replace(value, f"<{name}>")
    return text


# The run context: all that library code knows of the process around it.


class Bounds(NamedTuple):
    """What one build may take before it is stopped."""

    seconds: float
    megabytes: float


@dataclass(frozen=True, slots=True)
class Context:
    directory: Path
    variables: Mapping[str, str]
    sink: Sink = discard
    frozen_time: datetime | None = None
    loopback_only: bool = False
    """Set under pytest: a source or remote on another machine is refused."""
    may_run_code: bool = True
    """Whether Python and dbt builds, which no sandbox confines, may run."""
    tables: "Tables | None" = None
    """What a test puts in place of the stores."""
    full_refresh: bool = False
    """Whether an incremental source is read from its start, to replace what has landed."""
    allow_data_loss: bool = False
    """Whether a table may be dropped, or replaced by a source that has no rows."""
    replaces_tables: bool = False
    """Whether a landing may replace a table whose schema or key is not the declared one."""
    bounds: Bounds | None = None
    """Set under pytest."""

    def now(self) -> datetime:
        return self.frozen_time or datetime.now(UTC)

    def path(self, given: str | Path) -> Path:
        """The absolute form of a path from the command line. Links are not followed."""
        return Path(os.path.normpath(self.directory / given))

    def progress(self, message: str) -> None:
        self.log("progress", None, message)

    def warn(self, name: str, message: str) -> None:
        self.log("warning", name, message)

    def log(self, level: Level, name: str | None, message: str) -> None:
        self.sink(Event(level, redact(message, self.variables), name))


# The rule that keeps a test on this machine.


def refuse_remote_in_tests(context: Context, host: str, location: Location | None = None) -> None:
    """Call before any look-up of, or connection to, a host that a user's file names."""
    if context.loopback_only and not _is_loopback(host):
        raise FluidError(
            "network_refused",
            f"a test may not reach {host!r}, which is not loopback",
            location=location,
            fix="Stand in for it with `given` rows, or with one of the scenario's `meshes`.",
        )


def _is_loopback(host: str) -> bool:
    import ipaddress

    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

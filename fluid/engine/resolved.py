"""A build once every name in it is resolved: what it reads and where it lands, as plain data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fluid.contract.foreign_keys import ForeignKey, Target
from fluid.contract.model import Build, Consume, Contract, Expose
from fluid.core.context import Context
from fluid.engine.records import Run
from fluid.engine.rules import Check, CheckFilter, every_check
from fluid.stores.base import Table


@dataclass(frozen=True, slots=True)
class Execution:
    """What an executor is lent for one run of a build. The product is locked meanwhile."""

    context: Context
    staging: Path
    """An empty folder under the contract's, removed afterwards."""
    judged: CheckFilter = every_check
    """The checks that rows must pass to land. Only a test, whose rows are few, picks some."""
    sensitive_inputs: frozenset[str] = frozenset()
    """The upstreams' sensitive columns, which the SQL may pass on unmarked."""
    key_checks: Callable[[str, Expose], Iterable[Check]] = lambda sql, expose: ()
    """The checks of an expose's foreign keys, for the rows of a query."""
    run: Run = field(default_factory=Run)
    """An executor that leaves it empty is recorded by what it landed."""

    @property
    def sensitive(self) -> frozenset[str] | None:
        """What a broken rule may not quote, beside the expose's own. None for a test's rows."""
        return None if self.context.loopback_only else self.sensitive_inputs


@dataclass(frozen=True, slots=True)
class Landing:
    expose: Expose
    table: Table


@dataclass(frozen=True, slots=True)
class Reference:
    """A foreign key of an expose, and where the rows that it points at are."""

    expose: Expose
    key: ForeignKey
    target: Target | None = None
    landing: Landing | None = None
    doubt: str | None = None
    """Why it cannot be checked."""
    is_of_batch: bool = False
    """The rows to judge are added to those that landed before."""


class Landed(NamedTuple):
    landing: Landing
    rows: int


@dataclass(frozen=True, slots=True)
class Upstream:
    """A `consumes[]` entry that the build reads, and the name of its view."""

    entry: Consume
    contract: Contract
    expose: Expose
    table: Table
    view: str


@dataclass(frozen=True, kw_only=True)
class ResolvedBuild(ABC):
    """Resolving reads contracts only: no rows, no store and no service."""

    contract: Contract
    build: Build
    landings: tuple[Landing, ...]
    upstreams: tuple[Upstream, ...] = ()
    references: tuple[Reference, ...] = ()
    local_sources: tuple[Path, ...] = ()
    """The files and glob patterns on this machine that it reads, upstreams aside."""
    remote_sources: tuple[str, ...] = ()
    """Its other sources, named without any secret."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """How it runs, in a few words for the build's first line."""

    @property
    def volatility(self) -> str | None:
        """Why it may give other rows though its contract, files and upstreams are the same."""
        if self.remote_sources:
            return f"{self.remote_sources[0]} cannot be fingerprinted"
        return None

    @property
    def exposes_read(self) -> list[Expose]:
        """What the contracts of its upstreams declare."""
        return [upstream.expose for upstream in self.upstreams]

    @property
    def input_names(self) -> Sequence[str]:
        """Its explicit inputs, for which a test may stand in."""
        return ()

    @property
    def hides_inputs(self) -> bool:
        """Whether it may read files that its contract does not name."""
        return False

    def describe_inputs(self) -> list[str]:
        return [f"⬅ source {source}" for source in (*self.local_sources, *self.remote_sources)]

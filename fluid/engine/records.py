"""What each run of a build did, kept under the contract's `.fluid/runs/`."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fluid.contract.model import Build, Contract
from fluid.core.context import Context, redact
from fluid.core.errors import FluidError, Location
from fluid.core.files import links_in, write_atomically

FORMAT_VERSION = 1
KEPT = 100
"""How many of a build's newest records stay."""
_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


@dataclass(frozen=True, slots=True)
class StreamRecord:
    name: str
    state: str
    """`succeeded` or `failed`."""
    records: int = 0
    duration_seconds: float = 0
    error: str | None = None


@dataclass(frozen=True, slots=True)
class RunRecord:
    run_id: str
    started_at: str
    finished_at: str
    streams: Sequence[StreamRecord]
    facets: Mapping[str, Any] = field(default_factory=dict)
    env: str | None = None
    """The overlay's name, or empty for the base. None if 0.1.0 or another program wrote it."""
    error: str | None = None
    duration_seconds: float = 0

    @property
    def state(self) -> str:
        """`succeeded`, `partial`, `failed`, or `unfinished` for one that runs or was killed."""
        if not self.finished_at:
            return "unfinished"
        states = {stream.state for stream in self.streams} | ({"failed"} if self.error else set())
        return "partial" if len(states) > 1 else min(states, default="succeeded")

    @property
    def cause(self) -> str | None:
        """Why it failed."""
        return self.error or next((each.error for each in self.streams if each.error), None)

    @property
    def records_total(self) -> int:
        return sum(stream.records for stream in self.streams)


def new_run_id() -> str:
    """Ids sort in the order of their runs, so the time is the real one even under a set clock."""
    number = time.time_ns() // 1000 << 35 | int.from_bytes(os.urandom(4))
    return "".join(_DIGITS[number >> shift & 31] for shift in range(85, -1, -5))


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def file_name(name: str) -> str:
    """One path component for any name."""
    return quote(name, safe=" ") if name.strip(".") else name.replace(".", "%2E")


def env_of(contract: Contract) -> str:
    """Every env that has no overlay builds the base's tables."""
    return (contract.env or "") if contract.document.overlay else ""


# Recording a run.


@dataclass(slots=True)
class Run:
    """What the record of a build that is running will say. Its executor may fill it in."""

    id: str = field(default_factory=new_run_id)
    streams: list[StreamRecord] = field(default_factory=list)
    facets: dict[str, Any] = field(default_factory=dict)


@contextmanager
def recording(context: Context, contract: Contract, build: Build, run: Run) -> Iterator[None]:
    """Leave a record of the block, however it ends. Call it while the product is locked."""
    began = time.monotonic()
    begun = RunRecord(run.id, stamp(context.now()), "", (), env=env_of(contract))

    def finish(error: BaseException | None) -> None:
        record = replace(
            begun,
            finished_at=stamp(context.now()),
            streams=run.streams,
            facets=run.facets,
            error=_cause(context, contract, error) if error else None,
            duration_seconds=round(time.monotonic() - began, 3),
        )
        _write(contract, build, record)
        _prune(contract, build)

    # This one stays only if the process is killed. A full disk is reported after the landing.
    with suppress(FluidError):
        _write(contract, build, begun)
    try:
        yield
    except BaseException as error:
        with suppress(FluidError):
            finish(error)
        raise
    finish(None)


@contextmanager
def recording_refusal(context: Context, contract: Contract, *builds: Build) -> Iterator[None]:
    """Record an error that stops these builds before they start, such as a syntax error."""
    run_id, started = new_run_id(), stamp(context.now())
    try:
        yield
    except FluidError as error:
        # A commit can plant a link there, and then no build writes under it.
        is_safe = not any(links_in(contract.folder / ".fluid"))
        for build in builds if is_safe else ():
            newest = next(records_of(contract, build), None)
            if newest is None or newest.env is None or newest.run_id < run_id:
                cause, ended = _cause(context, contract, error), stamp(context.now())
                record = RunRecord(run_id, started, ended, (), {}, env_of(contract), cause)
                with suppress(FluidError):
                    _write(contract, build, record)
                    _prune(contract, build)
        raise


def _cause(context: Context, contract: Contract, error: BaseException) -> str:
    """First lines only: the rest is offending rows and what code printed, which a file outlives."""
    if not isinstance(error, FluidError):
        return "interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__
    where = f"{error.location.relative_to(contract.folder)}: " if error.location else ""
    texts = [f"{error.event}: {where}{error.message}", *(each.message for each in error.findings)]
    return "\n".join(redact(text, context.variables).partition("\n")[0] for text in texts)


def _write(contract: Contract, build: Build, record: RunRecord) -> None:
    totals = {"state": record.state, "records_total": record.records_total}
    write_state(
        _folder(contract, build) / "runs" / f"{record.run_id}.json", asdict(record) | totals
    )


def _prune(contract: Contract, build: Build) -> None:
    """Keep the newest records, and of each env its last run and its last success.

    Those of 0.1.0 stay too, since they show which unmarked objects it landed.
    """
    files = _files(contract, build)
    seen: set[tuple[str, bool]] = set()
    for age, file in enumerate(files if len(files) > KEPT else ()):
        with suppress(FluidError, OSError):
            record = _read(file)
            if record.env is None:
                if age >= KEPT:
                    return
                continue
            roles = {(record.env, False), (record.env, record.state == "succeeded")}
            if age >= KEPT and roles <= seen:
                file.unlink()
            seen |= roles


def write_cursor(contract: Contract, build: Build, stream: str, value: str, now: datetime) -> None:
    content = {"stream": stream, "value": value, "updated_at": stamp(now)}
    write_state(_folder(contract, build) / "cursors" / f"{file_name(stream)}.json", content)


# Reading records.


def records_of(contract: Contract, build: Build, *, strict: bool = False) -> Iterator[RunRecord]:
    """Newest first. One that cannot be read is passed over, or with `strict`, is an error."""
    for file in _files(contract, build):
        try:
            yield _read(file)
        except FluidError:
            if strict:
                raise


def unreadable_records(contract: Contract, build: Build) -> Iterator[FluidError]:
    for file in _files(contract, build):
        try:
            _read(file)
        except FluidError as error:
            yield error


def last_record(contract: Contract, build: Build) -> RunRecord | None:
    """That of the last run to end."""
    records = records_of(contract, build, strict=True)
    return next((record for record in records if record.finished_at), None)


def _files(contract: Contract, build: Build) -> list[Path]:
    times = {}
    for file in (_folder(contract, build) / "runs").glob("*.json"):
        # A build may be pruning them meanwhile.
        with suppress(FileNotFoundError):
            times[file] = file.stat().st_mtime_ns
    # By time first: the ids of another program's records need not sort among ours.
    return sorted(times, key=lambda file: (times[file], file.name), reverse=True)


def _read(file: Path) -> RunRecord:
    try:
        return _parse(json.loads(file.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        message, where = "the run record cannot be read", Location(file)
        fix = "Delete it, or build again."
        raise FluidError(
            "run_record_invalid", message, location=where, why=str(error), fix=fix
        ) from error


def _parse(data: Any) -> RunRecord:
    if data.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        found = data["format_version"]
        raise ValueError(f"its format_version is {found}, and this release reads {FORMAT_VERSION}")
    streams = [
        StreamRecord(
            s["name"],
            s["state"],
            int(s["records"]),
            float(s["duration_seconds"]),
            _text(s, "error"),
        )
        for s in data["streams"]
    ]
    return RunRecord(
        str(data["run_id"]),
        str(data["started_at"]),
        str(data["finished_at"] or ""),
        streams,
        dict(data["facets"]),
        _text(data, "env"),
        _text(data, "error"),
        float(data.get("duration_seconds", sum(each.duration_seconds for each in streams))),
    )


def _text(data: Any, key: str) -> str | None:
    return None if data.get(key) is None else str(data[key])


def _folder(contract: Contract, build: Build) -> Path:
    return contract.folder / ".fluid" / "runs" / file_name(contract.id) / file_name(build.id)


def read_state(file: Path) -> dict[str, Any]:
    """What `write_state` wrote. Empty if the file is missing, damaged or of another version."""
    try:
        content = json.loads(file.read_bytes())
        return dict(content) if content["format_version"] == FORMAT_VERSION else {}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def write_state(file: Path, content: dict[str, Any]) -> None:
    try:
        write_atomically(file, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2))
    except OSError as error:
        message = f"could not write {file}: {error.strerror}"
        raise FluidError("run_record_failed", message) from error


def hashed_slowly(salt: str, secrets: list[bytes]) -> str:
    """The state file must not be a quick way to try guesses at a password."""
    if not any(secrets):
        return ""
    return hashlib.scrypt(b"\0".join(secrets), salt=salt.encode(), n=2**14, r=8, p=1).hex()

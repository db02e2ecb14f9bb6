"""Run each stream from its source to its table: cast, cursor, gates, masks, merge, land."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import duckdb

from fluid.contract.model import Expose, Mask
from fluid.core.context import redact
from fluid.core.errors import FluidError, Location, suggestion
from fluid.engine.acquisition.cursors import IS_REJECTED, Increment
from fluid.engine.acquisition.drift import DriftPolicy, respelled
from fluid.engine.acquisition.gates import (
    BATCH,
    FAILED,
    Disposal,
    Gate,
    diverted,
    write_dead_letters,
)
from fluid.engine.acquisition.masking import MaskHistory, decrypted, masked, secret_of
from fluid.engine.acquisition.source import (
    AcquisitionConfigError,
    DlqOverflowError,
    EmptySourceError,
    Since,
    Source,
    SourceError,
    StreamRequest,
)
from fluid.engine.increments import (
    EARLIER,
    POSITION,
    Earlier,
    diagnosing,
    fetch_earlier,
    land_increment,
    load_earlier,
    on_one_state,
)
from fluid.engine.landing import judge_cleartext, land_rows
from fluid.engine.records import StreamRecord, file_name, stamp, write_cursor
from fluid.engine.resolved import Execution, Landed, Landing, ResolvedBuild
from fluid.rows.reader import cast_scans, landed_rows
from fluid.sql.connection import Cursor, may_quote_cell, shape_of, trusted_cursor, withheld
from fluid.sql.quoting import Rows, identifier
from fluid.stores.bigquery.table import BigQueryTable

# One stream's way from its source to its table: cast, cursor, gates, masks, merge, land.


@dataclass(frozen=True, slots=True)
class Stream:
    name: str
    label: str
    """The name without a folder, a suffix or a secret, for files and records."""
    landing: Landing
    drift: DriftPolicy
    increment: Increment | None
    gates: tuple[Gate, ...]
    disposal: Disposal

    @property
    def lands_undeclared(self) -> bool:
        has_room = not self.landing.table.has_fixed_columns
        return not self.landing.expose.columns or (has_room and self.drift.lands_undeclared)


class StreamResult(NamedTuple):
    landed: Landed
    records: int
    """The source's rows that this run took in."""
    diverted: int = 0
    mark: str | None = None
    left_out: int = 0
    """Late rows that the table does not hold, and that did not land."""


@dataclass(frozen=True, slots=True)
class StreamRun:
    stream: Stream
    source: Source
    execution: Execution
    cursor: Cursor
    scratch: Path
    run_id: str
    origins: dict[Path, str]

    def run(self) -> StreamResult:
        if increment := self.stream.increment:
            return self._run_increment(increment)
        rows = self._read(None)
        types = dict(shape_of(self.cursor, rows.sql))
        if not (self.stream.gates or self._expose.masks):
            landed = self._replace(Rows(self._selected(rows.sql, types), rows.diagnose))
            return StreamResult(landed, landed.rows)
        self._hold(rows, types)
        rejected = self._divert(types)
        landed = self._replace(Rows(self._passing(types)))
        return StreamResult(landed, landed.rows, rejected)

    @property
    def _expose(self) -> Expose:
        return self.stream.landing.expose

    def _run_increment(self, increment: Increment) -> StreamResult:
        execution, cursor, landing = self.execution, self.cursor, self.stream.landing
        history = MaskHistory.of(execution.context, self.source.connection.contract.folder, landing)
        keep = self.stream.lands_undeclared
        earlier = load_earlier(
            execution,
            cursor,
            landing,
            self.scratch,
            keep_undeclared=keep,
            ordered_by=increment.field,
        )
        since = increment.since(cursor, earlier, self._expose) if earlier else None
        # A duplicate that a gate diverted would pass it in a run that did not read its original.
        needs_all = not increment.merge_key and any(g.rule == "unique" for g in self.stream.gates)
        rows = self._read(None if needs_all else since)
        types = dict(shape_of(cursor, rows.sql))
        # To a merge, a key that an earlier run took in is no duplicate.
        among = increment.is_above_mark(cursor) if earlier and increment.merge_key else None
        self._hold(rows, types, among)
        increment.check_order(cursor, [BATCH, EARLIER] if earlier else [BATCH])
        left_out = self._keep_new(increment, earlier, history, types) if earlier else 0
        rejected = self._divert(types)
        passes = f"NOT {diverted(self.stream.gates)}"
        count = increment.measure(cursor, f"FROM {BATCH} WHERE {passes}")
        increment.reduce(cursor, self._landing_names(types), passes)
        new = self._passing(types)
        if earlier:
            added = new if count else None
            landed = land_increment(execution, cursor, landing, earlier, added, increment.merge_key)
        else:
            landed = self._replace(Rows(new))
        history.save()
        whole = f"{earlier.sql} UNION ALL BY NAME {new}" if earlier else new
        column = self._expose.column(increment.field)
        mark = None if column and column.is_sensitive else increment.mark(cursor, whole)
        return StreamResult(landed, count, rejected, mark, left_out)

    def _read(self, since: Since | None) -> Rows:
        stream, context, columns = self.stream, self.execution.context, self._expose.columns
        request = StreamRequest(
            context,
            self.cursor,
            self.scratch,
            stream.name,
            columns,
            stream.landing.table,
            since,
            self.origins,
        )
        scans, options = self.source.fetch(request)
        scans = [respelled(scan, columns) for scan in scans]
        stream.drift.enforce(context, scans, columns)
        rows = cast_scans(self.cursor, scans, columns, options)
        return stream.drift.completed(rows, scans, columns)

    def _check_columns(self, names: Iterable[str]) -> None:
        stream, known = self.stream, {name.lower() for name in names}
        needed: list[tuple[str, Location]] = [
            (name, gate.node.location) for gate in stream.gates for name in gate.columns
        ]
        needed += [(mask.column, mask.node.location) for mask in self._expose.masks]
        needed += [(stream.increment.field, stream.increment.location)] if stream.increment else []
        for name, where in needed:
            if name.lower() not in known:
                message, fix = f"the source has no column {name!r}", suggestion(name, names)
                raise AcquisitionConfigError(message, location=where, fix=fix)

    def _hold(self, rows: Rows, types: dict[str, str], among: str | None = None) -> None:
        """Read the source once, into `BATCH`, which spills to disk past the memory limit."""
        self._check_columns(types)
        gates, kinds = self.stream.gates, {name.lower(): kind for name, kind in types.items()}
        tests = ", ".join(f"if({g.fails(kinds, among)}, {i}, NULL)" for i, g in enumerate(gates))
        failed = f"list_filter([{tests}]::INTEGER[], lambda gate: gate IS NOT NULL)"
        numbered = f"SELECT *, row_number() OVER () AS {POSITION} FROM ({rows.sql})"
        order = f"ORDER BY {POSITION}" if any(gate.rule == "unique" for gate in gates) else ""
        judged = f"SELECT *, {failed} AS {FAILED} FROM ({numbered}) {order}"
        with diagnosing(rows):
            self.cursor.execute(f"CREATE TEMP TABLE {BATCH} AS {judged}")

    def _keep_new(
        self, increment: Increment, earlier: Earlier, history: MaskHistory, names: Iterable[str]
    ) -> int:
        """Leave in `BATCH` the rows that have not landed. Gives the number of those left out."""
        context, stream, masks = self.execution.context, self.stream, self._expose.masks
        may_narrow = not (masks or earlier.unfilled) and earlier.is_view
        fetch_earlier(
            self.cursor, earlier, increment.compared(self.cursor) if may_narrow else "true"
        )
        sealed = [mask for mask in masks if mask.strategy == "encrypt"]
        landed = decrypted(context, self.cursor, EARLIER, sealed, self.scratch)
        hidden = self._masked([mask for mask in masks if mask not in sealed])
        # A late row that fails a gate was diverted when it was new, unless the gate aborts.
        is_rejected = "false" if stream.disposal.on_error == "abort_run" else diverted(stream.gates)
        offered = self._selected(hidden, names, POSITION, f"{is_rejected} AS {IS_REJECTED}")
        history.check(self.cursor, earlier, offered)
        if left_out := increment.keep_new(self.cursor, earlier, landed, offered):
            context.warn(
                "rows_left_out",
                f"{left_out} late row(s) of {stream.label} left out: their {increment.field} is not"
                " past the rows that have landed. --full-refresh reads the source anew.",
            )
        return left_out

    def _divert(self, names: Iterable[str]) -> int:
        """Report the rows of `BATCH` that failed a gate, and give the number that may not land."""
        stream, context, gates = self.stream, self.execution.context, self.stream.gates
        rejected = stream.disposal.judge(context, self.cursor, gates) if gates else 0
        if rejected and stream.disposal.enabled:
            folder = self.source.connection.contract.folder / ".fluid" / "dlq" / self.run_id
            file = folder / f"{file_name(stream.label)}.ndjson"
            now = stamp(context.now())
            envelope = {"run_id": self.run_id, "stream": stream.label, "timestamp": now}
            hidden, kept = self._masked(self._expose.masks), self._landing_names(names)
            write_dead_letters(self.cursor, hidden, kept, gates, envelope, file, self.scratch)
            context.warn("rows_diverted", f"{rejected} to {file}")
        return rejected

    def _passing(self, names: Iterable[str]) -> str:
        """The rows of `BATCH` that pass the gates, judged in the clear and then masked."""
        passes = f"WHERE NOT {diverted(self.stream.gates)}"
        if masks := self._expose.masks:
            clear = f"{self._selected(f'FROM {BATCH}', names)} {passes}"
            judge_cleartext(self.execution, self.cursor, clear, self._expose)
        return f"{self._selected(self._masked(masks), names)} {passes}"

    def _masked(self, masks: Sequence[Mask]) -> str:
        return masked(self.execution.context, self.cursor, BATCH, masks, self.scratch)

    def _landing_names(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.stream.lands_undeclared or self._expose.column(name)]

    def _selected(self, rows: str, names: Iterable[str], *further: str) -> str:
        cells = [f"{identifier(name)} AS {identifier(name)}" for name in self._landing_names(names)]
        return f"SELECT {', '.join([*cells, *further])} FROM ({rows})"

    def _replace(self, rows: Rows) -> Landed:
        may_empty = self.execution.context.allow_data_loss or self._expose.waiver("empty_source")
        if not (may_empty or self._has_any(rows)) and self._table_has_rows():
            lack = "no rows that pass its gates" if self.stream.gates else "no rows"
            address = self.stream.landing.table.address
            raise EmptySourceError(
                f"{self.stream.label} has {lack}, and would empty {address}",
                location=self.source.connection.where(),
                fix="Mend the source. If it is meant to be empty, run with --allow-data-loss,"
                " or waive `empty_source` in fluid.workspace.yaml.",
            )
        return land_rows(self.execution, self.cursor, rows, self.stream.landing)

    def _table_has_rows(self) -> bool:
        table = self.stream.landing.table
        files = [file for file in table.own_rows(self.scratch) if file.stat().st_size]
        return bool(files) and self._has_any(
            landed_rows(self.cursor, files, table.format, (), self.scratch)
        )

    def _has_any(self, rows: Rows) -> bool:
        with diagnosing(rows):
            return bool(self.cursor.execute(f"SELECT 1 FROM ({rows.sql}) LIMIT 1").fetchall())


# Running each stream of an acquisition, and recording the run.


@dataclass(frozen=True, kw_only=True)
class Acquisition(ResolvedBuild):
    source: Source
    streams: tuple[Stream, ...]

    @property
    def kind(self) -> str:
        return f"acquisition, {self.setting('kind')}, {self.setting('mode')}"

    def setting(self, key: str) -> str:
        return str(self.source.connection.source.get(key))


def execute(resolved: Acquisition, execution: Execution) -> list[Landed]:
    return _AcquisitionRun(resolved).run(execution)


@dataclass(frozen=True, slots=True)
class _AcquisitionRun:
    resolved: Acquisition

    def run(self, execution: Execution) -> list[Landed]:
        """A stream that fails does not stop the others."""
        context = execution.context
        for stream in self.resolved.streams:
            for mask in stream.landing.expose.masks:
                secret_of(context, mask)
        run = execution.run
        attempts = [self._attempt(execution, stream, run.id) for stream in self.resolved.streams]
        results = [result for result, _ in attempts]
        run.streams, run.facets = [record for _, record in attempts], self._facets(results)
        if errors := [result for result in results if isinstance(result, FluidError)]:
            for error in errors[1:]:
                context.log("error", error.event, error.as_text(context.directory))
            if len(results) > 1:
                states = ", ".join(f"{stream.name} {stream.state}" for stream in run.streams)
                errors[0].details["failed" if len(errors) == len(results) else "partial"] = states
            raise errors[0]
        return [result.landed for result in results if isinstance(result, StreamResult)]

    def _attempt(
        self, execution: Execution, stream: Stream, run_id: str
    ) -> tuple[StreamResult | FluidError, StreamRecord]:
        began, context = time.monotonic(), execution.context
        origins: dict[Path, str] = {}
        try:
            outcome = self._run_stream(execution, stream, run_id, origins)
        except FluidError as error:
            self._name_origin(error, origins)
            text = redact(
                f"{error.event}: {error.as_text(self.resolved.contract.folder)}", context.variables
            )
            return error, StreamRecord(stream.label, "failed", 0, _since(began), text)
        if outcome.mark is not None:
            write_cursor(
                self.resolved.contract,
                self.resolved.build,
                stream.label,
                outcome.mark,
                context.now(),
            )
        return outcome, StreamRecord(stream.label, "succeeded", outcome.records, _since(began))

    def _run_stream(
        self, execution: Execution, stream: Stream, run_id: str, origins: dict[Path, str]
    ) -> StreamResult:

        def run(landing: Landing) -> StreamResult:
            scratch, own = Path(mkdtemp(dir=execution.staging)), replace(stream, landing=landing)
            with trusted_cursor(execution.context) as cursor:
                source = self.resolved.source
                return StreamRun(own, source, execution, cursor, scratch, run_id, origins).run()

        try:
            if stream.increment:
                return on_one_state(execution, stream.landing, run)
            return run(stream.landing)
        except (duckdb.Error, OSError) as error:
            message = f"could not acquire {stream.label}"
            is_sensitive = any(column.is_sensitive for column in stream.landing.expose.columns)
            is_unsafe = is_sensitive and may_quote_cell(error)
            why = withheld(error) if is_unsafe else str(error).partition("\n")[0]
            raise SourceError(
                message, location=self.resolved.build.node.location, why=why
            ) from None

    def _name_origin(self, error: FluidError, origins: dict[Path, str]) -> None:
        """A fetched copy is gone by the time that anyone reads the message."""
        where = error.location
        if where and where.file in origins:
            line = f":{where.line}" if where.line else ""
            error.message = f"{origins[where.file]}{line}: {error.message}"
            error.location = self.resolved.source.connection.where()

    def _facets(self, results: list[StreamResult | FluidError]) -> dict[str, Any]:
        done = [
            (s, r)
            for s, r in zip(self.resolved.streams, results, strict=True)
            if isinstance(r, StreamResult)
        ]
        destinations = {stream.label: stream.landing.table.address for stream, _ in done}
        facets: dict[str, Any] = {
            "engine": "duckdb",
            "landed": {
                "mode": self.resolved.setting("mode"),
                "rows_from": "write",
                "destinations": destinations,
                "rows": {stream.label: outcome.landed.rows for stream, outcome in done},
            },
            "dlq": {
                "records": sum(outcome.diverted for _, outcome in done),
                "overflow": any(isinstance(result, DlqOverflowError) for result in results),
            },
        }
        if left_out := {
            stream.label: result.left_out for stream, result in done if result.left_out
        }:
            facets["left_out"] = left_out
        if masks := {
            m.column: m.strategy for stream, _ in done for m in stream.landing.expose.masks
        }:
            facets["masking"] = masks
        for stream, outcome in done:
            if isinstance(table := stream.landing.table, BigQueryTable):
                facets["bigquery_load"] = {"table": table.address, "rows": outcome.landed.rows}
        return facets


def _since(began: float) -> float:
    return round(time.monotonic() - began, 3)

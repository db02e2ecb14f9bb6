"""One run of a Spark build: Spark reads, writes staged files and judges them, and we commit."""

from __future__ import annotations

import os
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from fluid.contract.types import Family, family_of
from fluid.core.errors import FluidError
from fluid.engine.errors import ContractViolationError, InputNotFoundError, OutputNotFoundError
from fluid.engine.errors import UnreadableBindingError as Unreadable
from fluid.engine.foreign_keys import reference_checks
from fluid.engine.increments import START_AGAIN, IncrementError, columns_to_keep, on_one_state
from fluid.engine.landing import enforce
from fluid.engine.reach import OutOfReachError
from fluid.engine.resolved import Execution, Landed, Landing, Upstream
from fluid.engine.rules import Verdict, checks_of, no_check
from fluid.engine.rules.notes import notes_on
from fluid.engine.rules.verdicts import ROWS
from fluid.engine.spark.dialect import positional
from fluid.engine.spark.files import Files, Staging, described, files_of, for_spark
from fluid.engine.spark.query import SparkBuild
from fluid.engine.spark.rules import verdicts_in_spark
from fluid.engine.spark.session import (
    REMOTE,
    Spark,
    SparkUnavailableError,
    arrow_schema,
    as_declared,
    connected,
    failures,
    schema_from,
    shape_of_frame,
)
from fluid.engine.sql.incremental import THIS
from fluid.rows.conform import LOSS_MARK, fits, loss_in, mismatches
from fluid.rows.inline import type_when_empty
from fluid.sql.connection import withheld
from fluid.sql.errors import SqlError
from fluid.sql.quoting import Shape
from fluid.stores.base import CommitConflict
from fluid.stores.iceberg.table import IcebergTable, storage_of
from fluid.stores.s3.table import S3Table

if TYPE_CHECKING:
    from pyspark.sql.connect.dataframe import DataFrame

    from fluid.stores.iceberg.snapshot import Snapshot

_PERIODS = {"year": "yyyy", "month": "yyyyMM", "day": "yyyyMMdd", "hour": "yyyyMMddHH"}
_FOLDER = "fluid_part"


def run(build: SparkBuild, execution: Execution) -> Landed:
    context, [landing] = execution.context, build.landings
    tables = [landing.table, *(upstream.table for upstream in build.upstreams)]
    in_s3 = any(isinstance(storage_of(table), S3Table) for table in tables)
    if in_s3 and context.variables.get("FLUID_SPARK_LOCAL_ONLY"):
        raise OutOfReachError(
            "the server of --fluid-spark-url would look for this build's tables in the real S3",
            fix="Point it at an emulator, and name that with --fluid-s3-url.",
        )
    with connected(context.variables.get(REMOTE, "")) as spark:
        try:
            return on_one_state(execution, landing, partial(_attempt, spark, build, execution))
        except failures() as error:
            raise _explained(spark, build, execution, error) from None


def _attempt(spark: Spark, build: SparkBuild, execution: Execution, landing: Landing) -> Landed:
    with closing(Staging(landing.table, execution.staging)) as staging:
        return _Job(spark, build, execution, landing, staging).land()


def _explained(
    spark: Spark, build: SparkBuild, execution: Execution, error: Exception
) -> FluidError:
    expose, query, cause = build.landings[0].expose, build.script.query, spark.cause(error)
    if loss := loss_in(Exception(cause), expose, execution.sensitive):
        return ContractViolationError(expose.id, [loss[1]])
    is_sensitive = execution.sensitive or any(column.is_sensitive for column in expose.columns)
    if is_sensitive and execution.sensitive is not None:
        fix = "See the server's log, or run the SQL on rows of your own in a scenario."
        return SqlError(withheld(error), location=query.location, fix=fix)
    return SqlError(query.scrubbed(cause), location=query.location)


class _Job:
    def __init__(
        self,
        spark: Spark,
        build: SparkBuild,
        execution: Execution,
        landing: Landing,
        staging: Staging,
    ) -> None:
        self._spark, self._build, self._execution = spark, build, execution
        self._landing, self._staging = landing, staging
        self._expose, self._table = landing.expose, landing.table
        self._shapes: dict[str, Shape] = {}

    def land(self) -> Landed:
        views = {upstream.view: self._upstream(upstream) for upstream in self._build.upstreams}
        earlier = self._earlier() if self._build.incremental else None
        if self._build.incremental:
            views[THIS] = self._own_rows(earlier)
        result = self._spark.query(self._execution.context, self._build.script, views)
        enforce(self._execution, self._expose, mismatches(shape_of_frame(result), self._expose))
        result = as_declared(result, self._expose.columns, LOSS_MARK)
        self._check_sight()
        new = self._write(result)
        if earlier is None:
            self._commit([new], self._judge(self._read(new)), self._snapshot)
            return Landed(self._landing, new.count)
        try:
            return Landed(self._landing, self._add(earlier, new))
        except ContractViolationError as error:
            error.fix = f"The earlier rows are judged too. If they are at fault, {START_AGAIN}"
            raise

    @property
    def _snapshot(self) -> Snapshot | None:
        return self._table.snapshot() if isinstance(self._table, IcebergTable) else None

    # Reading.

    def _upstream(self, upstream: Upstream) -> DataFrame:
        try:
            return self._landed(Landing(upstream.expose, upstream.table))
        except OutputNotFoundError:
            raise InputNotFoundError(
                f"Input file not found: {upstream.table.address}",
                location=upstream.entry.node.location,
                why="its upstream has not landed there yet",
                fix=f"Build {upstream.contract.id} first, with the same --env, or use `fluid run`.",
            ) from None

    def _landed(self, landing: Landing) -> DataFrame:
        if (files := files_of(landing.table, self._execution.staging)) is None:
            raise OutputNotFoundError(landing.table.address)
        return self._as_declared(self._read_all(files), landing)

    def _as_declared(self, rows: DataFrame, landing: Landing) -> DataFrame:
        loss = f"{landing.expose.id}.{{column.name}} is declared {{column.type}}, and holds "
        return as_declared(rows, landing.expose.columns, loss)

    def _read(self, files: Files) -> DataFrame:
        """By name, so that a file from before a column was added has NULL in it."""
        try:
            schema = schema_from(pa.schema(map(_as_spark_reads, files.schema)))
        except failures() as error:
            message = f"a Spark build cannot read {(files.addresses or ['its table'])[0]}"
            raise Unreadable(message, why=self._spark.cause(error)) from None
        if not files.addresses:
            return self._spark.none_of(schema)
        return self._spark.session.read.schema(schema).parquet(*map(for_spark, files.addresses))

    def _read_all(self, files: Files) -> DataFrame:
        """Other files at these paths on the server must not pass for the upstream's."""
        rows = self._read(files)
        if files.addresses and (count := rows.count()) != files.count:
            raise _other_files(f"it finds {count} rows at {files.addresses[0]}, not {files.count}")
        return rows

    def _check_sight(self) -> None:
        """Files that Spark wrote where we do not look would pass for an empty result."""
        probe = self._execution.staging / "probe.parquet"
        pq.write_table(pa.table({"n": [1]}), probe)
        self._read_all(described(self._table, [self._staging.put(probe)]))

    # Increments.

    def _earlier(self) -> Files | None:
        if self._execution.context.full_refresh:
            return None
        files = files_of(self._table, self._execution.staging, to_replace=True)
        if files is None and isinstance(self._table, IcebergTable):
            self._table.refuse_plain_rows()
        if not (files and files.count):
            return None
        columns_to_keep(self._execution, self._landing, files.schema.names, False)
        for name, kind in shape_of_frame(self._read_all(files)):
            if (column := self._expose.column(name)) and not fits(kind, column):
                raise IncrementError(
                    f"the rows at {self._table.address} cannot be read as they are now declared",
                    location=column.node.location,
                    why=f"{name!r} holds {kind}",
                    fix=f"Restore the type, or {START_AGAIN}",
                )
        return files

    def _own_rows(self, files: Files | None) -> DataFrame:
        """In the columns that are declared now, of which one that is new holds NULL."""
        columns = self._expose.columns
        if files is None:
            return self._spark.empty([(each.name, type_when_empty(each)) for each in columns])
        stored = [name.lower() for name in files.schema.names]
        cells = dict(zip(stored, positional(len(stored)), strict=True))
        chosen = (f"{cells.get(c.name.lower(), 'NULL')} AS a{at}" for at, c in enumerate(columns))
        rows = self._read(files).toDF(*cells.values()).selectExpr(*chosen)
        return self._as_declared(rows.toDF(*(each.name for each in columns)), self._landing)

    def _add(self, earlier: Files, new: Files) -> int:
        """Land and count the earlier rows and the new ones. Iceberg keeps what files it can."""
        added, snapshot = self._read(new), self._snapshot
        if snapshot is None and not new.count and earlier.schema.equals(new.schema):
            self._judge(self._own_rows(earlier))
            return earlier.count
        if snapshot is None or not snapshot.takes(self._empty_file(new)):
            whole = self._write(self._without(earlier, added).unionByName(added))
            self._commit([whole], self._judge(self._read(whole)), snapshot)
            return whole.count
        near, far = snapshot.split(self._key_bounds(added) if new.count else None)
        kept, touched = (replace(earlier, addresses=e.files(), count=e.count) for e in (far, near))
        staged = [new]
        if touched.count and self._without(touched, added).count() < touched.count:
            staged.append(self._write(self._without(touched, added)))
        else:
            kept, near = earlier, snapshot.split(None)[0]
        rows = reduce(lambda a, b: a.unionByName(b), map(self._read, staged), self._own_rows(kept))
        verdicts = self._judge(rows)
        if new.count or earlier.schema.names != new.schema.names:
            self._commit(staged, verdicts, near)
        return kept.count + sum(each.count for each in staged)

    def _without(self, files: Files, added: DataFrame) -> DataFrame:
        """The rows of these files whose key is not among the added ones."""
        rows = self._own_rows(files)
        if not (key := self._key_columns(rows)):
            return rows
        names = positional(len(rows.columns))
        keys = self._keys(added).toDF(*key.values())
        return (
            rows.toDF(*names)
            .join(keys, list(key.values()), "left_anti")
            .select(*names)
            .toDF(*rows.columns)
        )

    def _key_columns(self, rows: DataFrame) -> dict[str, str]:
        """The positional name of each column of the merge's key."""
        key = self._build.incremental.key if self._build.incremental else ()
        return {name: f"c{rows.columns.index(name)}" for name in key}

    def _keys(self, rows: DataFrame) -> DataFrame:
        return rows.toDF(*positional(len(rows.columns))).select(*self._key_columns(rows).values())

    def _key_bounds(self, added: DataFrame) -> dict[str, pa.ListScalar] | None:
        if not (key := self._key_columns(added)):
            return None
        ends = (f"array(min({cell}), max({cell})) AS {cell}" for cell in key.values())
        found = self._keys(added).selectExpr(*ends).toArrow()
        return {name: found[cell][0] for name, cell in key.items()}

    # Writing, judging and committing.

    def _write(self, rows: DataFrame) -> Files:
        """Files that hold every column: one for a plain table, and each of one partition."""
        schema, folder = arrow_schema(rows), f"{self._staging.folder}/{os.urandom(4).hex()}"
        _refuse_unwritable(shape_of_frame(rows))
        names, parts = positional(len(schema)), self._partition(rows)
        if parts:
            rows = rows.toDF(*names).selectExpr(*names, parts).toDF(*schema.names, _FOLDER)
            is_iceberg = isinstance(self._table, IcebergTable)
            rows = rows.repartition(_FOLDER) if is_iceberg else rows.coalesce(1)
        writer = rows.write.partitionBy(_FOLDER) if parts else rows.write
        writer.parquet(for_spark(folder), compression="snappy")
        files = described(self._table, self._staging.written(folder))
        return Files(files.addresses if files.count else [], schema, files.count)

    def _partition(self, rows: DataFrame) -> str | None:
        """A value that is equal for the rows of one partition. A hash keeps cells out of paths."""
        if not isinstance(self._table, IcebergTable):
            # Sail spreads even one partition over several files, but not one folder.
            return "'all'"
        shape = enumerate(shape_of_frame(rows))
        cells = {name.lower(): (f"c{at}", kind) for at, (name, kind) in shape}
        values = [
            _transformed(each.transform, *cells[each.column.lower()])
            for each in self._table.layout.partitions
            if each.column.lower() in cells
        ]
        hashes = ", ".join(f"coalesce(md5(CAST({value} AS STRING)), '-')" for value in values)
        return f"concat('p', md5(concat({hashes})))" if values else None

    def _judge(self, rows: DataFrame) -> list[Verdict]:
        execution, expose, context = self._execution, self._expose, self._execution.context
        if execution.judged is no_check:
            return []
        now, present = context.now(), {name.lower() for name in rows.columns}
        keys = reference_checks(
            context,
            self._build.references,
            execution.staging,
            f"FROM {self._view(rows, ROWS)}",
            expose,
            lambda target, _: self._view(self._landed(target), f"fluid_keys{len(self._shapes)}"),
        )
        checks = list(filter(execution.judged, (*checks_of(expose, now, present), *keys)))
        verdicts = verdicts_in_spark(
            self._spark.ask, self._shapes, expose, now, checks, execution.sensitive
        )
        enforce(execution, expose, [v.as_finding(expose) for v in verdicts if not v.passed])
        return verdicts

    def _view(self, rows: DataFrame, name: str) -> str:
        self._shapes[name] = shape_of_frame(rows)
        rows.toDF(*positional(len(rows.columns))).createOrReplaceTempView(name)
        return name

    def _commit(
        self, staged: list[Files], verdicts: list[Verdict], replaced: Snapshot | None
    ) -> None:
        table, empty = self._table, self._empty_file(staged[0])
        addresses = [address for each in staged for address in each.addresses]
        if replaced:
            # If the catalog's answer is lost, the table may name these files all the same.
            self._staging.kept = set(addresses)
            try:
                replaced.replace([empty, *addresses], notes_on(self._expose, verdicts))
            except CommitConflict:
                self._staging.kept = set()
                raise
        elif len(addresses) > 1:
            message = f"Spark wrote {len(addresses)} files, and {table.address} takes one"
            raise FluidError("landing_failed", message, fix="Bind it as Iceberg.")
        elif addresses and isinstance(table, S3Table):
            table.land(addresses[0])
        else:
            table.land(Path(addresses[0]) if addresses else empty)

    def _empty_file(self, files: Files) -> Path:
        """For a result with no rows, Spark may write no file that tells its columns."""
        file = self._execution.staging / "empty.parquet"
        pq.write_table(files.schema.empty_table(), file)
        return file


def _transformed(transform: str, cell: str, kind: str) -> str:
    name, _, width = transform.rstrip("]").partition("[")
    if name in _PERIODS:
        return f"date_format(CAST({cell} AS TIMESTAMP), '{_PERIODS[name]}')"
    if name == "truncate" and family_of(kind) is Family.INTEGER:
        return f"{cell} - pmod({cell}, {width})"
    if name == "truncate" and family_of(kind) is Family.TEXT:
        return f"substring({cell}, 1, {width})"
    return f"hex({cell})" if kind == "BLOB" else cell


def _as_spark_reads(column: pa.Field) -> pa.Field:
    """Spark reads JSON as text, and an unsigned number as the next wider one."""
    wider = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64()}
    kind = pa.string() if isinstance(column.type, pa.JsonType) else column.type
    return pa.field(column.name, wider.get(kind, kind))


def _refuse_unwritable(shape: Shape) -> None:
    for name, kind in shape:
        if family_of(kind) in (None, Family.INTERVAL, Family.TIME):
            message = f"column {name!r} is {kind}, which Spark's Parquet would not give back"
            raise FluidError("rows_unwritable", message, fix="Cast it to text or to a number.")


def _other_files(why: str) -> SparkUnavailableError:
    return SparkUnavailableError(
        "the Spark server does not see the files that this machine sees",
        why=why,
        fix="Bind the tables to S3, or give the server and its executors this folder at this path.",
    )

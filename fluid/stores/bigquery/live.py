"""What a connected BigQuery table does, and the protections that it must keep."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import Conflict, Forbidden, NotFound, PreconditionFailed
from google.cloud import bigquery

from fluid.core.errors import FluidError
from fluid.stores.base import Description
from fluid.stores.bigquery.client import Connection
from fluid.stores.bigquery.schema import (
    LABEL,
    NOT_LANDED,
    TIME_TYPES,
    Field,
    by_name,
    declared_field,
    evolve,
    is_shapeless,
    leaves,
    type_of,
    widened,
)
from fluid.stores.bigquery.transfer import Load, prepare_load, schema_for, write_parquet
from fluid.stores.protection import (
    COLUMNS,
    PRODUCT_KEY,
    ROW_FILTERS,
    ROW_POLICY,
    Restriction,
    RestrictionsNotApplied,
)

if TYPE_CHECKING:
    from fluid.stores.bigquery.table import BigQueryTable

# What guards a table's rows in BigQuery, against what its contract declares.


def key_of(encryption: bigquery.EncryptionConfiguration | None) -> str | None:
    """The API may add the key's version to its name."""
    name = encryption and encryption.kms_key_name
    return str(name).partition("/cryptoKeyVersions/")[0] if name else None


class Protections:
    def __init__(self, connection: Connection, table: bigquery.Table, schema: list[Field]) -> None:
        self._connection, self._table, self._schema = connection, table, schema

    def meet(self, restriction: Restriction) -> bool:
        """Whether the table has the means. To whom they grant what is not compared."""
        setting, node = restriction.setting, restriction.node
        if setting == PRODUCT_KEY:
            return key_of(self._table.encryption_configuration) is not None
        if setting == COLUMNS:
            fields = by_name(self._schema)
            names = [name for each in node.items for name in each.get("columns", default=[])]
            return all(_is_tagged(fields.get(name.lower(), {})) for name in names)
        if setting == ROW_FILTERS:
            return all(self._has_filter(each.get("name"), each.get("where")) for each in node.items)
        return setting == ROW_POLICY and self._has_filter(None, node.get("expression"))

    def at_stake(self) -> Iterator[str]:
        """What we could not put back, if the table or its schema were replaced."""
        if any(map(_is_tagged, leaves(self._schema))):
            yield "policy tags"
        if self._table.to_api_repr().get("tableConstraints"):
            yield "key constraints"
        try:
            if self._row_policies:
                yield "row access policies"
        except Forbidden:
            yield "row access policies, if any: this role may not list them"

    def _has_filter(self, name: str | None, predicate: str) -> bool:
        return any(
            policy["rowAccessPolicyReference"]["policyId"] == name
            or _plain(policy.get("filterPredicate", "")) == _plain(predicate)
            for policy in self._row_policies
        )

    @cached_property
    def _row_policies(self) -> list[Any]:
        return self._connection.row_access_policies(self._table)


def _is_tagged(field: Field) -> bool:
    if members := field.get("fields"):
        return all(map(_is_tagged, members))
    return bool((field.get("policyTags") or {}).get("names") or field.get("dataPolicies"))


def _plain(predicate: str) -> str:
    return re.sub(r"[\s`()]", "", predicate).replace('"', "'").lower()


# What a table does once it has a connection.


# The second may take the table's row access policies, constraints and key with its schema.
_KEEP_TABLE, _REPLACE_SCHEMA = "WRITE_TRUNCATE_DATA", "WRITE_TRUNCATE"


class LiveTable:
    def __init__(self, connection: Connection, bound: "BigQueryTable") -> None:
        self._connection, self._bound = connection, bound
        self._call, self._client = connection.call, connection.client
        if not (project := bound.project or connection.default_project):
            message = f"{bound.address} names no project, and the credentials have none"
            fix = "Set location.project, or GOOGLE_CLOUD_PROJECT."
            raise FluidError("binding_incomplete", message, fix=fix)
        self._dataset = bigquery.DatasetReference(project, bound.dataset)
        self._reference = self._dataset.table(bound.name)

    def provision(self, *, replace: bool) -> list[str]:
        if (table := self._table()) is None:
            self._require_restrictions_of_new_table()
            return self._ensure_dataset() + self._create(self._bound.protection.key)
        self._require_type(table, "TABLE")
        self._checked_location(table)
        self._require_restrictions(table)
        if (replace or self._bound.is_replaceable) and self._differs(table):
            self._require_nothing_at_stake(table)
            return self._recreate(table) if replace else []
        evolution = evolve(_schema(table), self._bound.columns)
        self._require_key(table)
        self._refuse_conflicts(evolution.conflicts)
        if evolution.changes:
            self._change_schema(table, evolution.schema)
        return evolution.changes

    def paths_found(self) -> tuple[str | None, str | None]:
        try:
            self._call(self._client.get_dataset, self._dataset)
        except NotFound:
            return None, None
        return self._dataset.path[1:], self._reference.path[1:] if self._table() else None

    def describe(self) -> Description | None:
        if (table := self._landed_table()) is None:
            return None
        buffered = table.to_api_repr().get("streamingBuffer")
        marks = (table.etag, table.modified, table.num_rows, buffered)
        return Description(":".join(map(str, marks)), table.location)

    def read(self, scratch: Path) -> list[Path]:
        if (table := self._landed_table()) is None:
            return []
        scratch.mkdir(parents=True, exist_ok=True)
        file = scratch / f"{os.urandom(6).hex()}.parquet"
        shapeless = [column.name for column in self._bound.columns if is_shapeless(column)]
        pages = self._connection.pages(table)
        write_parquet(self._bound.address, _schema(table), shapeless, pages, file)
        return [file]

    def own_rows(self, scratch: Path) -> list[Path]:
        """A table that is about to be replaced has none to carry over."""
        table = self._table() if self._bound.is_replaceable else None
        return [] if table and self._differs(table) else self.read(scratch)

    def land(self, staged: Path) -> None:
        table = self._call(self._client.get_table, self._reference)
        self._require_type(table, "TABLE")
        location = self._checked_location(table)
        self._require_restrictions(table)
        if is_replaced := self._bound.is_replaceable and self._differs(table):
            self._require_nothing_at_stake(table)
            schema, disposition = schema_for(self._bound, self._fields, staged), _REPLACE_SCHEMA
        else:
            self._require_key(table)
            schema, disposition = self._plan(table, schema_for(self._bound, _schema(table), staged))
        with TemporaryDirectory(dir=staged.parent) as folder:
            load = prepare_load(self._bound, schema, staged, Path(folder))
            # A load replaces the schema and the rows at once, but not a key or the partitioning.
            if is_replaced and not (self._has_declared_key(table) and self._can_partition(table)):
                self._recreate(table)
                table = self._call(self._client.get_table, self._reference)
            if disposition == _KEEP_TABLE and schema != _schema(table):
                table.schema = schema
                self._call(self._client.update_table, table, ["schema"])
            run = self._load_on_emulator if self._connection.is_emulator else self._load
            loaded = run(table, location, load, disposition) or 0
        if loaded != load.rows:
            message = f"{self._bound.address} took {loaded} rows of the {load.rows} that were sent"
            raise FluidError("landing_failed", message, fix="Run the build again.")
        if not loaded and LABEL in table.labels:
            unlabelled = bigquery.Table(self._reference)
            unlabelled.labels = {LABEL: None}
            self._call(self._client.update_table, unlabelled, ["labels"])

    def _plan(self, table: bigquery.Table, wanted: list[Field]) -> tuple[list[Field], str]:
        """The schema to load with, and the disposition."""
        existing = _schema(table)
        wider = widened(existing, wanted)
        # Only a load can give a new table's arrays and structs their declared place and mode.
        if wider is not None and (wider == existing or _is_landed(table)):
            return wider, _KEEP_TABLE
        if not (at_stake := list(self._protections(table).at_stake())):
            return wanted, _REPLACE_SCHEMA
        if wider is None:
            raise self._protected_error("a new shape of an ARRAY or STRUCT column", at_stake)
        return wider, _KEEP_TABLE

    def _load(
        self, table: bigquery.Table, location: str | None, load: Load, disposition: str
    ) -> int | None:
        settings: dict[str, Any] = {"writeDisposition": disposition}
        if key := key_of(table.encryption_configuration):
            settings["destinationEncryptionConfiguration"] = {"kmsKeyName": key}
        return self._connection.load(self._reference, location, load, **settings)

    def _load_on_emulator(
        self, table: bigquery.Table, location: str | None, load: Load, disposition: str
    ) -> int:
        """goccy's appends on a disposition that it does not know, and its jobs count no rows."""
        before = self._count(table)
        loaded = self._load(table, location, load, disposition)
        if before and self._count() == before + load.rows:
            loaded = self._load(table, location, load, _REPLACE_SCHEMA)
        return self._count() if loaded is None else loaded

    def _count(self, table: bigquery.Table | None = None) -> int:
        table = table or self._call(self._client.get_table, self._reference)
        count: int | None = table.num_rows
        return sum(map(len, self._connection.pages(table))) if count is None else count

    def _table(self) -> bigquery.Table | None:
        try:
            return self._call(self._client.get_table, self._reference)
        except NotFound:
            return None

    def _landed_table(self) -> bigquery.Table | None:
        if (table := self._table()) is None:
            return None
        self._require_type(table, "TABLE", "SNAPSHOT")
        return table if _is_landed(table) else None

    def _ensure_dataset(self) -> list[str]:
        """Look before creating: a role may be allowed to make tables, and not datasets."""
        with suppress(NotFound):
            self._require_region(self._call(self._client.get_dataset, self._dataset).location)
            return []
        wanted = bigquery.Dataset(self._dataset)
        wanted.location = self._bound.region or "US"
        made = self._call(self._client.create_dataset, wanted, exists_ok=True)
        self._require_region(made.location)
        return [f"created dataset {self._dataset} in {made.location}"]

    @property
    def _fields(self) -> list[Field]:
        return [declared_field(c) for c in self._bound.columns if not is_shapeless(c)]

    def _differs(self, table: bigquery.Table) -> bool:
        is_exact = evolve(_schema(table), self._bound.columns).is_exact
        return not (is_exact and self._has_declared_key(table))

    def _can_partition(self, table: bigquery.Table) -> bool:
        """Whether each column that the table is partitioned or clustered by keeps its type."""
        layouts = (table.time_partitioning, table.range_partitioning)
        names = [each.field for each in layouts if each and each.field]
        old, new = by_name(_schema(table)), by_name(self._fields)
        return all(
            name in new and type_of(new[name]) == type_of(old[name])
            for name in map(str.lower, [*names, *(table.clustering_fields or ())])
        )

    def _require_nothing_at_stake(self, table: bigquery.Table) -> None:
        if at_stake := list(self._protections(table).at_stake()):
            raise self._protected_error("replacing the table", at_stake)

    def _recreate(self, table: bigquery.Table) -> list[str]:
        self._call(self._client.delete_table, self._reference, not_found_ok=True)
        key = self._bound.protection.key or key_of(table.encryption_configuration)
        return [f"dropped table {self._reference}", *self._create(key, table.time_partitioning)]

    def _create(
        self, key: str | None, partitioning: bigquery.TimePartitioning | None = None
    ) -> list[str]:
        wanted = bigquery.Table(self._reference, self._fields)
        wanted.labels = {LABEL: NOT_LANDED}
        times = [each["name"] for each in self._fields if each["type"] in TIME_TYPES]
        # Without its partitions, a table would keep for ever the rows that should expire.
        if partitioning and partitioning.field in (None, *times):
            wanted.time_partitioning = partitioning
        if key:
            wanted.encryption_configuration = bigquery.EncryptionConfiguration(key)
        try:
            self._call(self._client.create_table, wanted)
        except Conflict:
            # Another run was quicker. If its schema is not ours, the landing will say so.
            return []
        return [f"created table {self._reference}"]

    def _change_schema(self, table: bigquery.Table, schema: list[Field]) -> None:
        """The table's ETag goes with the request, so another run's change is never undone."""
        table.schema = schema
        try:
            self._call(self._client.update_table, table, ["schema"])
        except PreconditionFailed:
            current = self._call(self._client.get_table, self._reference)
            if evolve(_schema(current), self._bound.columns).changes:
                raise

    def _refuse_conflicts(self, conflicts: list[str]) -> None:
        if conflicts:
            raise FluidError(
                "schema_change_refused",
                f"{self._bound.address} differs from its contract: {'; '.join(conflicts)}",
                why="BigQuery cannot change a column's type in place",
                fix="To drop the table and its rows, use --mode replace-and-build "
                "--allow-data-loss.",
            )

    def _protections(self, table: bigquery.Table) -> Protections:
        return Protections(self._connection, table, _schema(table))

    def _protected_error(self, change: str, at_stake: list[str]) -> FluidError:
        return FluidError(
            "schema_change_refused",
            f"{change} would cost {self._bound.address} its {' and '.join(at_stake)}",
            fix="Make the change where those are managed, then build again.",
        )

    def _require_restrictions(self, table: bigquery.Table) -> None:
        found = self._protections(table)
        if missing := [r for r in self._bound.protection.restrictions if not found.meet(r)]:
            why = "the table has no such policy tag, row access policy or key"
            raise RestrictionsNotApplied(self._bound.address, missing, why)

    def _require_restrictions_of_new_table(self) -> None:
        declared = self._bound.protection.restrictions
        if missing := [r for r in declared if r.setting != PRODUCT_KEY or not self._default_key()]:
            why = "fluid does not apply that, and there is no table yet that has it"
            raise RestrictionsNotApplied(self._bound.address, missing, why)

    def _default_key(self) -> str | None:
        with suppress(NotFound):
            dataset = self._call(self._client.get_dataset, self._dataset)
            return key_of(dataset.default_encryption_configuration)
        return None

    def _has_declared_key(self, table: bigquery.Table) -> bool:
        return self._bound.protection.key in (None, key_of(table.encryption_configuration))

    def _require_key(self, table: bigquery.Table) -> None:
        if not self._has_declared_key(table):
            actual = key_of(table.encryption_configuration) or "Google's own key"
            raise FluidError(
                "key_mismatch",
                f"{self._bound.address} is encrypted with {actual}, "
                f"and the binding says {self._bound.protection.key}",
                fix="Copy the table onto itself with `bq cp -f --destination_kms_key`. "
                "Or drop it with its rows: --mode replace-and-build --allow-data-loss.",
            )

    def _require_type(self, table: bigquery.Table, *types: str) -> None:
        if table.table_type not in (None, *types):
            kind = table.table_type.lower().replace("_", " ")
            raise FluidError(
                "not_a_table",
                f"{self._bound.address} is no plain table: its type is {kind}",
                why="fluid lists and loads a table's rows, and runs no query in BigQuery",
                fix="Bind a table.",
            )

    def _checked_location(self, table: bigquery.Table) -> str | None:
        """The dataset has the last word: some emulators put every table in US."""
        location: str | None = table.location
        if self._bound.region and self._bound.region.lower() != (location or "").lower():
            location = self._call(self._client.get_dataset, self._dataset).location
            self._require_region(location)
        return location

    def _require_region(self, actual: str | None) -> None:
        wanted = self._bound.region
        if wanted and actual and wanted.lower() != actual.lower():
            raise FluidError(
                "region_mismatch",
                f"the dataset {self._dataset} is in {actual}, and the binding says {wanted}",
                fix="A dataset cannot move. Change location.region, or bind another dataset.",
            )


def _is_landed(table: bigquery.Table) -> bool:
    return bool(table.num_rows or table.streaming_buffer) or table.labels.get(LABEL) != NOT_LANDED


def _schema(table: bigquery.Table) -> list[Field]:
    return list((table.to_api_repr().get("schema") or {}).get("fields") or ())

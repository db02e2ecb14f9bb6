"""An OpenTofu module, in JSON syntax, for a contract's resources on AWS and Google Cloud."""

import json
import math
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from fluid.contract.model import Binding, Column, Contract, Expose
from fluid.contract.placeholders import expand_public
from fluid.contract.rules.consistency import is_shared
from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.stores.base import product_labels
from fluid.stores.bigquery.schema import (
    LABEL,
    NOT_LANDED,
    TIME_TYPES,
    Field,
    declared_field,
    is_shapeless,
)
from fluid.stores.bigquery.table import BigQueryTable
from fluid.stores.bindings import UnsupportedBinding, open_table
from fluid.stores.protection import COLUMNS, PRODUCT_KEY, protection_of
from fluid.stores.s3.glue import GlueTable
from fluid.stores.s3.table import S3Table

# A resource of aws takes a region of its own from version 6 on.
PROVIDERS = {"aws": ("aws", ">= 6.0"), "gcp": ("google", ">= 6.0")}
CONTAINERS = {
    ("aws", "bucket"): "aws_s3_bucket",
    ("aws", "database"): "aws_glue_catalog_database",
    ("gcp", "bucket"): "google_storage_bucket",
    ("gcp", "dataset"): "google_bigquery_dataset",
}
KEYS = (
    *("aws_kms_key", "aws_kms_alias"),
    *("google_kms_key_ring", "google_kms_crypto_key", "google_kms_crypto_key_iam_member"),
)
_EXPIRE, _PARTITION_BY = "lifecycle.expire", "binding.location.partitionBy"


@dataclass(frozen=True, slots=True)
class Reference:
    """An attribute of another resource. Every plain string is written as literal text."""

    expression: str
    prefix: str = ""


@dataclass(frozen=True, slots=True)
class Resource:
    address: str

    def attribute(self, name: str) -> Reference:
        return Reference(f"{self.address}.{name}")


@dataclass(frozen=True, slots=True)
class Existing:
    """A resource that is in the cloud already."""

    id: str
    """What `import` takes."""
    is_ours: bool = False


Finder = Callable[[], Existing | None]


class Module:
    def __init__(
        self, contract: Contract, platform: str, theirs: Container[str], is_applied: bool
    ) -> None:
        self.contract, self.is_applied = contract, is_applied
        self._platform, self._theirs = platform, theirs
        self.prefix, self.labels = _identifier(contract.id), product_labels(contract.id)
        self._blocks: dict[str, dict[str, dict[str, Any]]] = {"resource": {}, "data": {}}
        self.provider_settings: dict[str, Any] = {}
        self.provided: set[tuple[str, str]] = set()
        """The settings that the module applies, each with the id of its expose."""
        self.notices: dict[str, str] = {}
        """The code of each warning, by its message."""
        self.finders: dict[str, Finder] = {}
        """By address, how to ask the cloud whether a resource exists."""
        self.shared: dict[str, str] = {}
        """By address, the containers that `packaging` leaves to another owner."""
        self.imports: dict[str, str] = {}
        self.released: set[str] = set()
        self.outputs: dict[str, str] = {}

    @property
    def addresses(self) -> set[str]:
        resources = self._blocks["resource"]
        return {f"{kind}.{label}" for kind in resources for label in resources[kind]}

    def add(self, binding: Binding, kind: str, name: str, /, **attributes: Any) -> Resource:
        """Exposes may share a resource, as long as they describe it alike."""
        label, body = self._label(name), _literal(attributes)
        known = self._blocks["resource"].setdefault(kind, {}).setdefault(label, body)
        if differing := [key for key in body if known.setdefault(key, body[key]) != body[key]]:
            raise FluidError(
                "generate_iac_resource_conflict",
                f"two exposes give {kind}.{label} a different {', '.join(differing)}",
                location=binding.node.locate("location"),
                fix="Make their locations agree, or give them names that differ in a letter.",
            )
        return Resource(f"{kind}.{label}")

    def append(self, resource: Resource, block: str, value: dict[str, Any]) -> None:
        kind, _, label = resource.address.partition(".")
        self._blocks["resource"][kind][label].setdefault(block, []).append(_literal(value))

    def data(self, kind: str, name: str, /, **attributes: Any) -> Resource:
        self._blocks["data"].setdefault(kind, {})[self._label(name)] = _literal(attributes)
        return Resource(f"data.{kind}.{self._label(name)}")

    def claims(self, kind: str, name: str, find: Finder) -> bool:
        """False for a resource that was found to be someone else's."""
        address = f"{kind}.{self._label(name)}"
        self.finders[address] = find
        return address not in self._theirs

    def container(
        self, expose: Expose, word: str, name: str, find: Finder, /, **attributes: Any
    ) -> Resource | None:
        """A bucket, database or dataset. None if the product only uses it."""
        kind = CONTAINERS[self._platform, word]
        is_claimed = self.claims(kind, name, find)
        self.provided.add((expose.id, "binding.packaging"))
        if is_shared(self.contract.node, expose.binding.node, word):
            self.shared[f"{kind}.{self._label(name)}"] = f"the {word} {name}"
            return None
        return self.add(expose.binding, kind, name, **attributes) if is_claimed else None

    def render(self) -> str:
        name, version = PROVIDERS[self._platform]
        required = {name: {"source": f"hashicorp/{name}", "version": version}}
        kept = {"destroy": False}
        blocks = {
            "terraform": {"required_version": ">= 1.6", "required_providers": required},
            "provider": {name: _literal(self.provider_settings)},
            **self._blocks,
            "import": [{"to": to, "id": _literal(id)} for to, id in self.imports.items()],
            "removed": [{"from": address, "lifecycle": kept} for address in sorted(self.released)],
            "output": {key: {"value": _literal(value)} for key, value in self.outputs.items()},
        }
        filled = {key: block for key, block in blocks.items() if block}
        return json.dumps(filled, indent=2, ensure_ascii=False) + "\n"

    def _label(self, name: str) -> str:
        label = f"{self.prefix}_{_identifier(name)}"
        return f"_{label}" if label[0].isdigit() else label


def module_of(
    context: Context,
    contract: Contract,
    platform: str,
    theirs: Container[str] = (),
    *,
    is_applied: bool = False,
) -> Module:
    """`theirs` are addresses to leave out. `is_applied` says that `fluid apply` will run it."""
    if platform not in PROVIDERS:
        message, fix = f"the provider {platform!r} is not supported", "Use aws or gcp."
        raise FluidError("generate_iac_provider_unsupported", message, fix=fix)
    module = Module(contract, platform, theirs, is_applied)
    exposes = [expose for expose in contract.exposes if expose.binding.platform == platform]
    (_add_aws if platform == "aws" else _add_gcp)(context, module, exposes)
    return module


def _location_value(context: Context, binding: Binding, key: str) -> str | None:
    """For a key that no store reads. Opening the table has refused any unset variable."""
    return expand_public(binding.location.get(key, ""), context.variables) or None


def _identifier(name: str) -> str:
    return re.sub("[^A-Za-z0-9_]", "_", name)


def _literal(value: Any) -> Any:
    match value:
        case Reference(expression, prefix):
            return f"{prefix}${{{expression}}}"
        case str():
            return value.replace("${", "$${").replace("%{", "%%{")
        case dict():
            return {key: _literal(child) for key, child in value.items() if child is not None}
        case list():
            return [_literal(child) for child in value]
    return value


def _wants_product_key(expose: Expose) -> bool:
    encryption = expose.binding.node.find("encryption")
    return encryption is not None and encryption.get("kms", default="product") == "product"


def _days_kept(expose: Expose) -> int | None:
    """None if rows do not expire. Years, months and hours round up, so that none goes early."""
    if not expose.node.get("lifecycle", "expire"):
        return None
    dates, _, times = expose.node.get("lifecycle", "retention", default="").partition("T")
    hours = {"Y": 366 * 24, "M": 31 * 24, "W": 7 * 24, "D": 24}
    seconds = sum(int(n) * hours[unit] * 3600 for n, unit in re.findall(r"(\d+)([YMWD])", dates))
    seconds += sum(int(n) * 60 ** "SMH".index(u) for n, u in re.findall(r"(\d+)([HMS])", times))
    if not seconds:
        message = f"expose {expose.id!r} expires its rows, and does not say when"
        where, fix = expose.node.locate("lifecycle"), "Set lifecycle.retention, such as P30D."
        raise FluidError("generate_iac_expiry_invalid", message, location=where, fix=fix)
    return math.ceil(seconds / 86400)


# S3 buckets, and the Glue tables over them.


def _add_aws(context: Context, module: Module, exposes: list[Expose]) -> None:
    tables = []
    for expose in exposes:
        if expose.binding.format == "iceberg":
            _add_iceberg_bucket(context, module, expose)
        elif isinstance(table := open_table(context, module.contract, expose), S3Table):
            tables.append(table)
        else:
            raise UnsupportedBinding(expose.binding, f"expose {expose.id!r} names no S3 bucket")
    for table in tables:
        expose = table.owner.expose
        bucket = _add_s3_bucket(context, module, expose, table.bucket, table.region)
        # A bucket has one default key and one list of rules, so only its owner may set them.
        if bucket:
            beside = [other for other in tables if other.bucket == table.bucket]
            _add_default_key(module, bucket, table, beside)
            _add_expiry(module, bucket, table, beside)
        if table.glue_name:
            _add_glue_table(module, table)


def _add_iceberg_bucket(context: Context, module: Module, expose: Expose) -> None:
    """The table is left to its commits, each of which rewrites its entry in Glue."""
    if name := _location_value(context, expose.binding, "bucket"):
        region = _location_value(context, expose.binding, "region")
        _add_s3_bucket(context, module, expose, name, region)


def _add_s3_bucket(
    context: Context, module: Module, expose: Expose, name: str, region: str | None
) -> Resource | None:
    def find() -> Existing | None:
        from fluid.stores.s3.client import connected
        from fluid.stores.s3.objects import look_at_bucket

        with connected(context.variables, region, f"could not look at s3://{name}") as client:
            exists, _ = look_at_bucket(client, name)
        return Existing(_in_region(name, region)) if exists else None

    if region:
        module.provider_settings.setdefault("region", region)
    settings = {"bucket": name, "region": region, "tags": module.labels}
    return module.container(expose, "bucket", name, find, **settings)


def _in_region(id: str, region: str | None) -> str:
    return f"{id}@{region}" if region else id


def _add_default_key(
    module: Module, bucket: Resource, table: S3Table, beside: list[S3Table]
) -> None:
    """A named key is the default only if all agree on it. Each landing names its own anyway."""
    expose, region = table.owner.expose, table.region
    binding, name = expose.binding, f"{table.bucket}_kms"
    key: Reference | str | None = table.protection.key
    if _wants_product_key(expose):
        settings = {"enable_key_rotation": True, "region": region, "tags": module.labels}
        key = module.add(binding, "aws_kms_key", name, **settings).attribute("arn")
        alias = f"alias/fluid/{module.prefix}/{table.bucket.replace('.', '_')}"
        module.add(binding, "aws_kms_alias", name, name=alias, target_key_id=key, region=region)
        module.provided.add((expose.id, PRODUCT_KEY))
    elif key is None or any(other.protection.key != key for other in beside):
        return
    default = {"sse_algorithm": "aws:kms", "kms_master_key_id": key}
    module.add(
        binding,
        "aws_s3_bucket_server_side_encryption_configuration",
        table.bucket,
        bucket=bucket.attribute("id"),
        region=region,
        rule=[{"apply_server_side_encryption_by_default": default, "bucket_key_enabled": True}],
    )


def _add_expiry(module: Module, bucket: Resource, table: S3Table, beside: list[S3Table]) -> None:
    expose = table.owner.expose
    if (days := _days_kept(expose)) is None:
        return
    prefix = table.prefix if table.whole_prefix else table.key
    if not prefix or any(other.key.startswith(prefix) for other in beside if other is not table):
        raise FluidError(
            "generate_iac_expiry_invalid",
            f"expiring s3://{table.bucket}/{prefix} would delete more than expose {expose.id!r}",
            location=expose.binding.node.locate("location"),
            fix="Give it a location.path under which nothing else lies.",
        )
    kind, id = "aws_s3_bucket_lifecycle_configuration", bucket.attribute("id")
    rules = module.add(expose.binding, kind, table.bucket, bucket=id, region=table.region)
    rule = {
        "id": f"fluid-retention-{expose.id}",
        "status": "Enabled",
        "filter": {"prefix": prefix},
        "expiration": {"days": days},
        # With versioning, expiry alone only hides an object.
        "noncurrent_version_expiration": {"noncurrent_days": 1},
    }
    module.append(rules, "rule", rule)
    module.provided.add((expose.id, _EXPIRE))


def _add_glue_table(module: Module, table: S3Table) -> None:
    expose, glue, region = table.owner.expose, GlueTable(table), table.region
    if not table.whole_prefix:
        raise UnsupportedBinding(expose.binding, "a Glue table needs a prefix, not a single object")

    def find_database() -> Existing | None:
        catalog = glue.catalog_of_database()
        return Existing(_in_region(f"{catalog}:{glue.database}", region)) if catalog else None

    def find_table() -> Existing | None:
        if (found := glue.find()) is None:
            return None
        id = f"{glue.catalog_of_database()}:{glue.database}:{glue.name}"
        return Existing(_in_region(id, region), glue.is_ours(found))

    settings = {"name": glue.database, "region": region}
    database = module.container(expose, "database", glue.database, find_database, **settings)
    kind, name = "aws_glue_catalog_table", f"{glue.database}_{glue.name}"
    if module.claims(kind, name, find_table):
        within = database.attribute("name") if database else glue.database
        attributes = _glue_attributes(glue.definition())
        module.add(expose.binding, kind, name, database_name=within, region=region, **attributes)
    for column in (column for column in expose.columns if not glue.exact_type(column)):
        message = f"Glue has no exact type for {expose.id}.{column.name} ({column.type})"
        message += f", so it is declared {glue.declared_type(column)}"
        module.notices[message] = "generate_iac_type_approximated"


def _glue_attributes(table: dict[str, Any]) -> dict[str, Any]:
    storage = table["StorageDescriptor"]
    return {
        "name": table["Name"],
        "description": table["Description"] or None,
        "table_type": table["TableType"],
        "parameters": table["Parameters"],
        "storage_descriptor": {
            "location": storage["Location"],
            "input_format": storage["InputFormat"],
            "output_format": storage["OutputFormat"],
            "ser_de_info": {"serialization_library": storage["SerdeInfo"]["SerializationLibrary"]},
            "columns": [{key.lower(): each[key] for key in each} for each in storage["Columns"]],
        },
    }


# BigQuery datasets and tables, and Cloud Storage buckets.

# Cloud KMS has its own names for BigQuery's multi-regions.
_KEY_REGIONS = {"eu": "europe"}
_NINETY_DAYS = "7776000s"


def _add_gcp(context: Context, module: Module, exposes: list[Expose]) -> None:
    for expose in exposes:
        try:
            table = open_table(context, module.contract, expose)
        except UnsupportedBinding:
            if not (bucket := _location_value(context, expose.binding, "bucket")):
                raise
            _add_gcs_bucket(context, module, expose, bucket)
        else:
            assert isinstance(table, BigQueryTable)
            _add_bigquery_table(module, expose, table)


def _add_gcs_bucket(context: Context, module: Module, expose: Expose, name: str) -> None:
    module.container(
        expose,
        "bucket",
        name,
        lambda: None,  # `apply` refuses a binding to Cloud Storage before it would look.
        name=name,
        project=_location_value(context, expose.binding, "project"),
        location=_location_value(context, expose.binding, "region") or "US",
        uniform_bucket_level_access=True,
        labels=module.labels,
    )


def _add_bigquery_table(module: Module, expose: Expose, table: BigQueryTable) -> None:
    def find_dataset() -> Existing | None:
        return Existing(path) if (path := table.paths_found()[0]) else None

    def find_table() -> Existing | None:
        return Existing(path, is_ours=True) if (path := table.paths_found()[1]) else None

    dataset = module.container(
        expose,
        "dataset",
        table.dataset,
        find_dataset,
        dataset_id=table.dataset,
        project=table.project,
        location=table.region,
        labels=module.labels,
    )
    if shapeless := ", ".join(column.name for column in expose.columns if is_shapeless(column)):
        message = f"{table.address} is left to its first build: only rows show what is in"
        module.notices[f"{message} {shapeless}"] = "generate_iac_table_skipped"
        return
    key, grant = protection_of(expose).key, None
    if _wants_product_key(expose):
        grant = _add_bigquery_key(module, expose, table)
    # Through the grant, so that the table waits until BigQuery may use the key.
    named = grant.attribute("crypto_key_id") if grant else key
    module.claims("google_bigquery_table", table.name, find_table)
    module.add(
        expose.binding,
        "google_bigquery_table",
        table.name,
        table_id=table.name,
        dataset_id=dataset.attribute("dataset_id") if dataset else table.dataset,
        project=table.project,
        description=expose.node.get("description"),
        schema=json.dumps(list(map(_field, expose.columns)), ensure_ascii=False),
        time_partitioning=_time_partitioning(module, expose),
        encryption_configuration={"kms_key_name": named} if named else None,
        labels=module.labels | {LABEL: NOT_LANDED},
        # `apply` has a guard of its own, which --allow-data-loss lifts.
        deletion_protection=False if module.is_applied else None,
        lifecycle={"ignore_changes": _set_elsewhere(module, expose)},
    )


def _set_elsewhere(module: Module, expose: Expose) -> list[str]:
    """What the module gives a new table, and must not put back on one that has rows."""
    attributes = [f'labels["{LABEL}"]']
    is_tagged = any(each.setting == COLUMNS for each in protection_of(expose).restrictions)
    # The provider drops a column with its data in a mere update. `apply` evolves the schema itself.
    if is_tagged or module.is_applied:
        attributes.append("schema")
    if _wants_product_key(expose):
        attributes.append("encryption_configuration")
    return attributes


def _time_partitioning(module: Module, expose: Expose) -> dict[str, Any] | None:
    """With no `partitionBy`, rows expire by the time at which they were loaded."""
    names, days = expose.binding.location.get("partitionBy") or [], _days_kept(expose)
    kinds = {column.name: declared_field(column)["type"] for column in expose.columns}
    is_by_time = len(names) == 1 and kinds.get(names[0]) in TIME_TYPES
    if not is_by_time and (names or days is None):
        return None
    module.provided |= {(expose.id, _PARTITION_BY), (expose.id, _EXPIRE)}
    expiry = days and days * 86_400_000
    return {"type": "DAY", "field": names[0] if names else None, "expiration_ms": expiry}


def _add_bigquery_key(module: Module, expose: Expose, table: BigQueryTable) -> Resource:
    """Gives the grant that lets BigQuery use the product's key for this dataset."""
    binding, name, project = expose.binding, f"{table.dataset}_kms", table.project
    region = (table.region or "US").lower()
    ring = module.add(
        binding,
        "google_kms_key_ring",
        name,
        name=f"fluid-{module.prefix}-{table.dataset}"[:63],
        project=project,
        location=_KEY_REGIONS.get(region, region),
    )
    settings = {"key_ring": ring.attribute("id"), "rotation_period": _NINETY_DAYS}
    key = module.add(binding, "google_kms_crypto_key", name, name="tables", **settings)
    agent = module.data("google_bigquery_default_service_account", name, project=project)
    module.provided.add((expose.id, PRODUCT_KEY))
    return module.add(
        binding,
        "google_kms_crypto_key_iam_member",
        name,
        crypto_key_id=key.attribute("id"),
        role="roles/cloudkms.cryptoKeyEncrypterDecrypter",
        member=Reference(f"{agent.address}.email", prefix="serviceAccount:"),
    )


def _field(column: Column) -> Field:
    description = column.node.get("description")
    return declared_field(column) | ({"description": description} if description else {})

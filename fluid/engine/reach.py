"""Which refusals of a build are no fault of its contract, so that its test is skipped.

A build is skipped only if it needs a known engine or service that a test does not have. Any other
refusal, such as that of a misspelt source, would stop `fluid run` too, and is a failure.
"""

import re

from fluid.contract.model import Build, Contract, Expose
from fluid.contract.nodes import Node
from fluid.contract.types import Family
from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.engine.errors import BuildSkipped, CodeNotAllowedError, UnsupportedBuildError
from fluid.engine.executors import is_spark
from fluid.engine.landing import landed_expose
from fluid.sql.errors import SqlError, VariableNotSetError
from fluid.stores.bindings import UnsetVariable, UnsupportedBinding

_ENGINES = {"glue", "flink", "airbyte", "meltano", "dlt", "kafka-connect", "debezium"}
_SOURCES = (
    {"mysql", "mariadb", "mssql", "sqlserver", "oracle", "db2", "mongodb", "cassandra", "dynamodb"}
    | {"snowflake", "bigquery", "redshift", "databricks", "clickhouse", "elasticsearch"}
    | {"kafka", "kinesis", "pubsub", "gcs", "sftp", "ftp"}
    | {"salesforce", "stripe", "github", "hubspot", "shopify", "zendesk", "jira"}
)
_SCHEMES = (
    {"gs", "gcs", "az", "azure", "abfs", "abfss", "wasb", "wasbs", "r2", "hdfs", "sftp", "ftp"}
    | {"vault", "aws", "gcp"}  # stores of secrets
)
_TABLE_FORMATS = {"iceberg", "delta", "snowflake_table", "redshift_table"}
_SERVICE_KEYS = ("sink.catalog", "catalog.register", "lineage.emit", "delivery.dlq.alertOn")
_OPEN = (Family.ARRAY, Family.STRUCT)
"""The types whose insides a contract does not declare."""
_OUR_PLATFORMS = ("local", "aws", "gcp")


class OutOfReachError(UnsupportedBuildError):
    """`fluid run` could build it, from a source or an upstream that a test does not have."""


def is_out_of_reach(error: FluidError, context: Context, contract: Contract, build: Build) -> bool:
    causes = (error, error.__cause__)
    if isinstance(error, OutOfReachError | CodeNotAllowedError):
        return True
    if isinstance(error, BuildSkipped):
        return not context.may_run_code
    if is_spark(build) and error.event == "missing_extra":
        return True
    if isinstance(error, UnsupportedBuildError):
        return _needs_other_engine(build) or _needs_service(build.node)
    if any(isinstance(cause, UnsupportedBinding) for cause in causes):
        paths = (expose.binding.location.get("path") for expose in contract.exposes)
        return {_scheme(path) for path in paths} <= {*_SCHEMES, "s3", "http", "https", None}
    # Variables are filled in before a platform or an address is looked at.
    is_unset = any(isinstance(cause, UnsetVariable | VariableNotSetError) for cause in causes)
    return is_unset and _lies_elsewhere(contract, build)


def lacks_inner_types(
    error: FluidError, build: Build, tables: list[tuple[Contract, Expose]]
) -> bool:
    """Whether the SQL failed on made-up rows whose ARRAY or STRUCT no contract spells out."""
    if not isinstance(error, SqlError):
        return False
    texts = " ".join(node.value for node in build.node.walk() if isinstance(node.value, str))
    words = set(re.findall(r"\w+", texts.lower()))
    columns = (column for _, expose in tables for column in expose.columns)
    return any(c.type.family in _OPEN and c.name.lower() in words for c in columns)


def _lies_elsewhere(contract: Contract, build: Build) -> bool:
    """Whether a test would not run the build even with every variable set."""
    inputs = build.node.each("properties", "parameters", "inputs")
    return landed_expose(contract, build).binding.platform not in _OUR_PLATFORMS or any(
        _scheme(each.get("path", default=each.value)) == "s3" for each in inputs
    )


def _needs_other_engine(build: Build) -> bool:
    """The schema lists the values of these keys, so none is a misspelling."""
    parts = (build.node, *build.node.each("properties", "stages"))
    return (
        build.engine in _ENGINES
        # Spark's jobs, streams and managed runtimes. Its embedded SQL is ours to run.
        or (is_spark(build) and (build.sql is None or _has_spark_runtime(build.node)))
        or build.node.get("execution", "runtime", "platform", default="local") != "local"
        or any(part.get("properties", "language", default="sql") != "sql" for part in parts)
    )


def _has_spark_runtime(build: Node) -> bool:
    return bool(build.get("properties", "parameters", "spark"))


def _needs_service(build: Node) -> bool:
    source = build.find("properties", "source")
    return source is not None and (
        source.get("kind") in _SOURCES
        or source.get("mode") in ("cdc", "streaming")
        or any(_scheme(source.get("connection", key)) in _SCHEMES for key in ("uri", "secretRef"))
        or build.get("properties", "sink", "format") in _TABLE_FORMATS
        or any(build.get("properties", *key.split(".")) for key in _SERVICE_KEYS)
    )


def _scheme(address: object) -> str | None:
    return match[1].lower() if (match := re.match(r"(\w+)://", str(address))) else None

"""The two standards that describe a whole product: Bitol's ODPS, and OPDS."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from fluid.artifacts.catalog.odcs import (
    DIMENSIONS,
    is_bigquery,
    odcs_document,
    percent,
    server_type,
    url_of,
)
from fluid.artifacts.published import (
    besides,
    bitol_status,
    contract_id,
    description,
    domain,
    lifecycle_state,
    stated,
    tags,
    team,
)
from fluid.bundle import as_json
from fluid.contract.nodes import Node
from fluid.core.errors import FluidError

# Bitol's Open Data Product Standard 1.0.0: the product, with a port for each contract.


_VERSION = "1.0.0"


def odps_document(product: Node) -> dict[str, Any]:
    acquired = [port for build in product.each("builds") for port in _source_ports(build)]
    return stated(
        apiVersion="v1.0.0",
        kind="DataProduct",
        id=product.get("id"),
        name=product.get("name"),
        version=_VERSION,
        status=bitol_status(product),
        description=description(product),
        domain=domain(product),
        tags=tags(product),
        team=team(product),
        outputPorts=[_output_port(product, expose) for expose in product.each("exposes")],
        inputPorts=_upstream_ports(product.get("consumes", default=[])) + acquired,
    )


def _output_port(product: Node, expose: Node) -> dict[str, Any]:
    return stated(
        name=expose.get("exposeId"),
        version=expose.get("version", default="1"),
        contractId=contract_id(product, expose),
        description=expose.get("description"),
        type=server_type(expose.entries["binding"]),
        tags=expose.get("tags"),
    )


def _upstream_ports(entries: list[dict[str, str]]) -> list[dict[str, Any]]:
    ports: dict[str, str] = {}
    for entry in entries:
        upstream, name = entry["productId"], entry["exposeId"]
        longer = (f"{upstream.rpartition('.')[2]}__{name}", f"{upstream}__{name}")
        free = next((candidate for candidate in (name, *longer) if candidate not in ports), name)
        ports.setdefault(free, entry.get("contractId") or upstream)
    return [{"name": name, "version": _VERSION, "contractId": to} for name, to in ports.items()]


def _source_ports(build: Node) -> list[dict[str, Any]]:
    source = build.find("properties", "source")
    if build.get("pattern") != "acquisition" or source is None:
        return []
    kind, database = source.get("kind"), source.get("connection", "database") or "default"
    facts = {"sourceSystem": f"{kind}-{database}", "sourceKind": kind}
    return [
        {
            "name": stream,
            "version": _VERSION,
            "contractId": f"{kind}://{database}/{stream}",
            "customProperties": [{"property": key, "value": value} for key, value in facts.items()],
        }
        for stream in source.get("streams", default=[])
    ]


# The Open Data Product Specification 4.1. It states only what the contract states.
# First come the two sections that are outside the standard, for importers that read them.


_SHOWN_ELSEWHERE = (
    *("kind", "id", "name", "description", "domain", "metadata"),
    *("exposes", "consumes", "builds", "accessPolicy"),
)


def legacy_section(product: Node, details: Mapping[str, Any]) -> dict[str, Any]:
    owner = product.get("metadata", "owner")
    return {
        "dataProductId": details["productID"],
        "dataProductName": details["name"],
        "dataProductDescription": details["description"],
        "dataProductOwner": {
            "name": owner.get("team"),
            "email": owner.get("email"),
            "contact": None,
            "organization": None,
        },
        "dataProductType": product.get("kind"),
        "domain": product.get("domain"),
        "tags": details["tags"],
        "layer": product.get("metadata", "layer"),
        "status": details["status"].capitalize(),
        "outputPorts": [_opds_port(expose) for expose in product.each("exposes")],
        "inputPorts": [_input_port(entry) for entry in product.each("consumes")],
    }


def fluid_section(product: Node) -> dict[str, Any]:
    return stated(
        fluidVersion=product.get("fluidVersion"),
        originalId=product.get("id"),
        builds=product.get("builds"),
        customFields=besides(product, *_SHOWN_ELSEWHERE),
    )


def _opds_port(expose: Node) -> dict[str, Any]:
    fields = [_field(column) for column in expose.each("contract", "schema")]
    rules = expose.get("contract", "dq", "rules")
    monitoring = expose.get("contract", "dq", "monitoring", default={})
    return {
        "id": expose.get("exposeId"),
        "name": expose.get("exposeId"),
        "description": expose.get("description", default=""),
        "type": expose.get("kind"),
        "format": expose.get("binding", "format"),
        "location": expose.get("binding", "location"),
        "schema": {"fields": fields, "format": "json-schema"},
        **({"quality": {"rules": rules, "metrics": {}, "monitoring": monitoring}} if rules else {}),
    }


def _field(column: Node) -> dict[str, Any]:
    return {
        "name": column.get("name"),
        "type": column.get("type"),
        "nullable": not column.get("required"),
        "description": column.get("description", default=""),
    }


def _input_port(entry: Node) -> dict[str, Any]:
    return {
        "id": entry.get("exposeId"),
        "name": entry.get("exposeId"),
        "description": entry.get("purpose", default=""),
        "reference": entry.get("productId"),
        "kind": "data",
        "required": True,
    }


_SCHEMA = "https://github.com/Open-Data-Product-Initiative/v4.1/blob/main/source/schema/odps.json"
_STATUSES = {"active": "production", "deprecated": "sunset", "retired": "retired"}
_DIMENSIONS = DIMENSIONS | {"valid_values": "validity"}
_SQL_PLATFORMS = ("snowflake", "postgres", "pgvector", "databricks")
_SQL_FORMATS = re.compile(r".*_(table|view)|redshift_.*|iceberg")
_FILE_FORMATS = ("parquet", "csv", "json", "s3_file", "gcs_file")
# The standard has no word for any other format of ours.
_FORMATS = {"csv": "CSV", "json": "JSON"}
_LONGEST_NAME = 256


def opds_document(product: Node) -> dict[str, Any]:
    exposes, details = product.each("exposes"), _details(product)
    levels = [*map(_service_level, exposes), *map(_schedule, product.each("builds"))]
    content = stated(
        details={"en": details},
        dataAccess=[_access(expose) for expose in exposes],
        SLA=stated(declarative=list(filter(None, levels))),
        dataQuality=stated(declarative=list(filter(None, map(_quality, exposes)))),
        dataHolder=_holder(product.get("metadata", "owner")),
        _legacy=legacy_section(product, details),
    )
    content["x-fluid"] = fluid_section(product)
    return {"schema": _SCHEMA, "version": "4.1", "product": content}


def _details(product: Node) -> dict[str, Any]:
    created = re.match(r"\d{4}-\d\d-\d\d", product.get("metadata", "createdAt", default=""))
    version = re.search(r"_v(\d+)", product.get("id"))
    return {
        "name": product.get("name"),
        "productID": product.get("id"),
        "visibility": "private",
        "status": _STATUSES.get(lifecycle_state(product) or "", "draft"),
        "type": "dataset",
        **({"created": created[0]} if created else {}),
        "description": description(product).get("purpose", ""),
        "valueProposition": "",
        "productVersion": version[1] if version else "1.0.0",
        "categories": [],
        "tags": list(dict.fromkeys(tags(product) + product.get("metadata", "tags", default=[]))),
    }


def _access(expose: Node) -> dict[str, Any]:
    binding = expose.entries["binding"]
    port_type = _port_type(binding)
    # An overlay that moves a file to a warehouse leaves the file's path in the location.
    url = None if is_bigquery(binding) else url_of(binding)
    path = binding.get("location", "path") if port_type != "SQL" else None
    return stated(
        name={"en": expose.get("exposeId")},
        description=stated(en=expose.get("description")),
        outputPortType=port_type,
        format=_FORMATS.get(binding.get("format")) if port_type != "SQL" else None,
        accessURL=url or path,
    )


def _port_type(binding: Node) -> str:
    form, on_database = binding.get("format"), binding.get("platform") in _SQL_PLATFORMS
    if on_database or is_bigquery(binding) or _SQL_FORMATS.fullmatch(form):
        return "SQL"
    return "file" if form in _FILE_FORMATS else "API"


def _service_level(expose: Node) -> dict[str, Any] | None:
    qos, dimensions = expose.get("qos", default={}), []
    if "availability" in qos:
        uptime = qos["availability"].strip().removesuffix("%")
        dimensions.append({"dimension": "uptime", "objective": uptime, "unit": "percent"})
    for key, dimension in (("freshnessSLO", "updateFrequency"), ("latencyP95", "latency")):
        if key in qos:
            note = f"qos.{key}, an ISO 8601 duration"
            dimensions.append({"dimension": dimension, "objective": qos[key], "description": note})
    return (
        {"name": {"en": expose.get("exposeId")}, "dimensions": dimensions} if dimensions else None
    )


def _schedule(build: Node) -> dict[str, Any] | None:
    trigger = build.get("execution", "trigger", default={})
    cron = trigger.get("schedule") or trigger.get("cron")
    if not isinstance(cron, str) or "schedule" not in trigger.get("type", "schedule"):
        return None
    note = f"A cron schedule, in {trigger.get('timezone', 'UTC')}"
    dimension = {"dimension": "updateFrequency", "objective": cron, "description": note}
    return {"name": {"en": build.get("id", default="build")}, "dimensions": [dimension]}


def _quality(expose: Node) -> dict[str, Any] | None:
    dimensions = [_dimension(rule) for rule in expose.each("contract", "dq", "rules")]
    title = [{"en": expose.get("exposeId")}]
    return {"displayTitle": title, "dimensions": dimensions} if dimensions else None


def _dimension(rule: Node) -> dict[str, Any]:
    objective = _least_percentage(rule)
    return stated(
        displayTitle=rule.get("id"),
        dimension=_DIMENSIONS[rule.get("type")],
        objective=objective,
        unit=None if objective is None else "percentage",
        description=rule.get("description"),
    )


def _least_percentage(rule: Node) -> int | None:
    """The share of rows that the rule promises, rounded down: the standard wants an integer."""
    kind, threshold = rule.get("type"), rule.get("threshold")
    if kind not in ("completeness", "uniqueness"):
        return 100 if kind == "valid_values" else None
    if threshold is None:
        return 100
    is_floor = rule.get("operator", default=">=") in (">=", ">", "==")
    is_share = not isinstance(threshold, str) and 0 <= threshold <= 1
    return int(percent(threshold)) if is_floor and is_share else None


def _holder(owner: dict[str, str]) -> dict[str, Any] | None:
    name = owner.get("team") or owner.get("email")
    return stated(legalName=name[:_LONGEST_NAME], email=owner.get("email")) if name else None


# The catalog documents as files: their names and their bytes.


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def odcs_texts(product: Node) -> dict[str, bytes]:
    """By the id of the expose."""
    texts: dict[str, bytes] = {}
    for expose in product.each("exposes"):
        name = expose.get("exposeId")
        if name in texts:
            message = f"two exposes have the id {name!r}, so one file would replace the other"
            where, fix = expose.locate("exposeId"), "Rename one of them."
            raise FluidError("duplicate_expose_id", message, location=where, fix=fix)
        texts[name] = _as_yaml(odcs_document(product, expose))
    return texts


def odps_text(product: Node) -> bytes:
    return _as_yaml(odps_document(product))


def opds_text(product: Node) -> bytes:
    return as_json(opds_document(product), indent=2)


def _as_yaml(document: dict[str, Any]) -> bytes:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()

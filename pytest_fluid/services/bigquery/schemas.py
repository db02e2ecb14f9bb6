"""The emulator's requests and errors, and BigQuery's schemas and cells in DuckDB's terms."""

import base64
import dataclasses
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, Self
from urllib.parse import parse_qsl
from wsgiref.types import WSGIEnvironment

# Refusals, in the shape and with the reasons that BigQuery's clients look for.


Json = dict[str, Any]

_STATUS_BY_REASON = {
    "invalid": (400, "INVALID_ARGUMENT"),
    "resourceInUse": (400, "FAILED_PRECONDITION"),
    "notFound": (404, "NOT_FOUND"),
    "duplicate": (409, "ALREADY_EXISTS"),
    "conditionNotMet": (412, "FAILED_PRECONDITION"),
    "notImplemented": (501, "UNIMPLEMENTED"),
}


class ApiError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.code, self._status = _STATUS_BY_REASON[reason]

    def as_job_error(self) -> Json:
        return {"reason": self.reason, "message": str(self)}

    def as_response(self) -> Json:
        errors = [{"domain": "global", **self.as_job_error()}]
        error = {"code": self.code, "message": str(self), "errors": errors, "status": self._status}
        return {"error": error}


def invalid(message: str) -> ApiError:
    return ApiError("invalid", message)


def not_found(what: str) -> ApiError:
    return ApiError("notFound", f"Not found: {what}")


def duplicate(what: str) -> ApiError:
    return ApiError("duplicate", f"Already Exists: {what}")


def not_emulated(what: str) -> ApiError:
    return ApiError("notImplemented", f"pytest-fluid's BigQuery emulator does not serve {what}")


def refuse_others(given: Iterable[str], served: Collection[str], kind: str) -> None:
    """An option that we ignored could let a test pass that BigQuery would fail."""
    for name in given:
        if name not in served:
            raise not_emulated(f"the {kind} {name!r}")


# Requests and responses, as the routes see them.


@dataclass(frozen=True, slots=True)
class ApiRequest:
    method: str
    path: str
    query: dict[str, str]
    body: bytes
    environ: WSGIEnvironment

    @classmethod
    def of(cls, environ: WSGIEnvironment) -> Self:
        path = environ["PATH_INFO"].encode("latin-1").decode(errors="replace")
        query = dict(parse_qsl(environ["QUERY_STRING"]))
        return cls(environ["REQUEST_METHOD"], path, query, environ["wsgi.input"].read(), environ)

    def json(self) -> Json:
        return dict(json.loads(self.body))

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def count(self, name: str, default: int) -> int:
        if not (text := self.query.get(name, str(default))).isdecimal():
            raise invalid(f"Invalid value for {name}: {text}")
        return int(text)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: Json | None = None
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


# The schemas that BigQuery accepts, how one may change, and the values that each type holds.


# The API accepts both spellings of a type, and answers with the older one.
_OLDER_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
# The most digits before and after the point.
DECIMAL_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}
_TYPES = {
    *_OLDER_NAMES.values(),
    *DECIMAL_DIGITS,
    *("STRING", "BYTES", "DATE", "TIME", "DATETIME", "TIMESTAMP", "INTERVAL", "JSON", "GEOGRAPHY"),
}
_PROPERTIES = {
    *("name", "type", "mode", "fields", "description", "policyTags"),
    *("maxLength", "precision", "scale"),
}
_NAME = re.compile(r'[^!"$()*,./;?@\[\\\]^`{}~\x00-\x1f]{1,300}')
_RESERVED_PREFIXES = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)
_LONGEST_DESCRIPTION = 1024
_MOST_COLUMNS = 10_000
_DEEPEST_RECORD = 15


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: str
    mode: str
    fields: "Schema"
    resource: Json

    @property
    def key(self) -> str:
        return self.name.lower()

    def parameter(self, name: str) -> int | None:
        return None if self.resource.get(name) is None else int(self.resource[name])


Schema = tuple[Field, ...]


def parse_schema(resource: Json | None, depth: int = 0) -> Schema:
    schema = tuple(_parse_field(field, depth) for field in (resource or {}).get("fields") or ())
    if len(schema) > _MOST_COLUMNS:
        raise invalid(f"Too many fields: {len(schema)}, the limit is {_MOST_COLUMNS}")
    for key, count in Counter(field.key for field in schema).items():
        if count > 1:
            raise invalid(f"Field {key} already exists in schema")
    return schema


def schema_resource(schema: Schema) -> Json:
    return {"fields": [field.resource for field in schema]}


def _parse_field(given: Json, depth: int) -> Field:
    refuse_others(given, _PROPERTIES, "field property")
    if depth > _DEEPEST_RECORD:
        raise invalid(f"A schema cannot nest more than {_DEEPEST_RECORD} levels of RECORD")
    kind, mode = given["type"].upper(), (given.get("mode") or "NULLABLE").upper()
    kind = _OLDER_NAMES.get(kind, kind)
    children = parse_schema(given, depth + 1)
    resource = {**given, "type": kind, "mode": mode}
    if children:
        resource |= schema_resource(children)
    field = Field(given["name"], kind, mode, children, resource)
    _check_name(field)
    _check_type(field)
    _check_parameters(field)
    return field


def _check_name(field: Field) -> None:
    if not _NAME.fullmatch(field.name) or field.name.upper().startswith(_RESERVED_PREFIXES):
        raise invalid(f'Invalid field name "{field.name}"')
    if len(field.resource.get("description") or "") > _LONGEST_DESCRIPTION:
        raise invalid(f"The description of field {field.name} is too long")


def _check_type(field: Field) -> None:
    if field.type == "RANGE":
        raise not_emulated("RANGE fields")
    if field.type not in _TYPES:
        raise invalid(f"Invalid value for type: {field.type} is not a valid value")
    if field.mode not in ("NULLABLE", "REQUIRED", "REPEATED"):
        raise invalid(f"Invalid value for mode: {field.mode} is not a valid value")
    if (field.type == "RECORD") != bool(field.fields):
        has = "subfields" if field.fields else "no schema"
        raise invalid(f"Field {field.name} is type {field.type} but has {has}")


def _check_parameters(field: Field) -> None:
    if field.parameter("maxLength") is not None and field.type not in ("STRING", "BYTES"):
        raise invalid(f"Field {field.name} is type {field.type}, which takes no maxLength")
    precision, scale = field.parameter("precision"), field.parameter("scale")
    if precision is None and scale is None:
        return
    most_whole, most_scale = DECIMAL_DIGITS.get(field.type, (0, 0))
    whole = (precision or 0) - (scale or 0)
    if not (1 <= whole <= most_whole and 0 <= (scale or 0) <= most_scale):
        raise invalid(f"Field {field.name}: {field.type}({precision}, {scale}) is not a valid type")


def update_problem(old: Schema, new: Schema) -> str | None:
    """Why tables.patch would refuse. It may add optional fields and relax required ones."""
    before, after = _by_key(old), _by_key(new)
    for field in new:
        if field.key not in before and field.mode == "REQUIRED" and old:
            return f"Cannot add required fields to an existing schema. (field: {field.name})"
    for field in old:
        if (changed := after.get(field.key)) is None:
            return f"Field {field.name} is missing in new schema"
        allowed = ("REQUIRED", "NULLABLE")
        if why := _change(field, changed, allowed) or update_problem(field.fields, changed.fields):
            return why
    return None


def append_problem(table: Schema, load: Schema) -> str | None:
    """Why a load that keeps the table's schema would refuse rows of the other."""
    kept, loaded = _by_key(table), _by_key(load)
    for field in table:
        if field.key not in loaded and field.mode == "REQUIRED":
            return f"Field {field.name} is missing in new schema"
    for field in load:
        if (old := kept.get(field.key)) is None:
            return f"Cannot add fields (field: {field.name})"
        allowed = ("NULLABLE", "REQUIRED")
        if why := _change(old, field, allowed) or append_problem(old.fields, field.fields):
            return why
    return None


def _change(old: Field, new: Field, allowed_modes: tuple[str, str]) -> str | None:
    if old.type != new.type:
        return f"Field {old.name} has changed type from {old.type} to {new.type}"
    if old.mode != new.mode and (old.mode, new.mode) != allowed_modes:
        return f"Field {old.name} has changed mode from {old.mode} to {new.mode}"
    return None


def _by_key(schema: Schema) -> dict[str, Field]:
    return {field.key: field for field in schema}


# Values: from the text of a loaded file to a stored row, and from there to tabledata.list.


# Field keys to text, or to lists and rows in turn. A missing key is NULL.
Row = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INTERVAL = re.compile(r"[-+]?\d+-\d+ [-+]?\d+ [-+]?\d+:\d+:\d+(\.\d{1,6})?")
_EXACT = Context(prec=200, rounding=ROUND_HALF_UP)


def stored_row(schema: Schema, row: Row) -> Row:
    """The row with each value checked against its field, and spelled as the API spells it."""
    return {field.key: _stored(field, row.get(field.key)) for field in schema}


def listed_row(schema: Schema, row: Row, *, microseconds: bool) -> Json:
    return {"f": [{"v": _listed(field, row.get(field.key), microseconds)} for field in schema]}


def _listed(field: Field, value: Any, microseconds: bool) -> Any:
    if field.mode == "REPEATED":
        return [{"v": _listed_one(field, item, microseconds)} for item in value or ()]
    return None if value is None else _listed_one(field, value, microseconds)


def _listed_one(field: Field, value: Any, microseconds: bool) -> Any:
    if field.fields:
        return listed_row(field.fields, value, microseconds=microseconds)
    if field.type == "TIMESTAMP" and not microseconds:
        return str(Decimal(value).scaleb(-6, _EXACT))
    return value


def _stored(field: Field, value: Any) -> Any:
    if field.mode == "REPEATED":
        return [_stored_one(field, item) for item in value or ()]
    return None if value is None and field.mode == "NULLABLE" else _stored_one(field, value)


def _stored_one(field: Field, value: Any) -> Any:
    if value is None:
        raise invalid(f"Only optional fields can be set to NULL. Field: {field.name}")
    if field.fields:
        return stored_row(field.fields, value)
    try:
        return _SPELLERS[field.type](value, field)
    except (ValueError, ArithmeticError) as error:
        raise invalid(f"Invalid {field.type} value {value[:80]!r}. Field: {field.name}") from error


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _within_length(size: int, field: Field) -> None:
    limit = field.parameter("maxLength")
    _require(limit is None or size <= limit)


def _string(text: str, field: Field) -> str:
    _within_length(len(text), field)
    return text


def _bytes(text: str, field: Field) -> str:
    _within_length(len(base64.b64decode(text, validate=True)), field)
    return text


def _integer(text: str, field: Field) -> str:
    _require(-(2**63) <= int(text) < 2**63)
    return str(int(text))


def _float(text: str, field: Field) -> str:
    number = float(text)
    return repr(number) if math.isfinite(number) else str(Decimal(number))


def _decimal(text: str, field: Field) -> str:
    """Surplus digits after the point are rounded away without complaint, as BigQuery does."""
    whole, scale = DECIMAL_DIGITS[field.type]
    if precision := field.parameter("precision"):
        scale = field.parameter("scale") or 0
        whole = precision - scale
    number = _EXACT.quantize(Decimal(text), Decimal(1).scaleb(-scale))
    _require(number.copy_abs() < 10**whole)
    return f"{number.normalize(_EXACT):f}"


def _boolean(text: str, field: Field) -> str:
    _require(text.lower() in ("true", "false"))
    return text.lower()


def _civil(value: time | datetime) -> str:
    _require(value.tzinfo is None)
    return value.isoformat()


def _timestamp(text: str, field: Field) -> str:
    moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return str((moment - _EPOCH) // timedelta(microseconds=1))


def _interval(text: str, field: Field) -> str:
    _require(_INTERVAL.fullmatch(text))
    return text


_SPELLERS: dict[str, Callable[[str, Field], str]] = {
    "STRING": _string,
    "JSON": _string,
    "GEOGRAPHY": _string,
    "BYTES": _bytes,
    "INTEGER": _integer,
    "FLOAT": _float,
    "NUMERIC": _decimal,
    "BIGNUMERIC": _decimal,
    "BOOLEAN": _boolean,
    "DATE": lambda text, _: date.fromisoformat(text).isoformat(),
    "TIME": lambda text, _: _civil(time.fromisoformat(text)),
    "DATETIME": lambda text, _: _civil(datetime.fromisoformat(text)),
    "TIMESTAMP": _timestamp,
    "INTERVAL": _interval,
}

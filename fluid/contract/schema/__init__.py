"""The JSON Schema of each FLUID version, assembled from `subjects/`, and validation against it."""

import operator
import re
from collections.abc import Callable, Container
from copy import deepcopy
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from fluid.contract.nodes import Node
from fluid.core.errors import Finding

if TYPE_CHECKING:
    import jsonschema_rs

# The JSON Schema of each FLUID version, assembled from `subjects/`, and its fast validator.


# Assembles the JSON Schema of one version from the files in `subjects/`.
#
# Those files are JSON Schema, draft 2020-12, with a few additions that keep them short and let one
# source serve every version:
#
#     title: string                 {type: string}
#     tags: common.tags             {$ref: ...} to `tags` in common.yaml
#     columns: [string]             {type: array, items: ...}
#     since: 0.7.4                  earlier versions lack this key, or this branch of an allOf
#     adds: {0.7.4: [postgres]}     values that join `enum` in that version
#     changes: {0.7.3: {...}}       keywords that are replaced from that version on


Schema = dict[str, Any]

VERSIONS = ("0.7.1", "0.7.2", "0.7.3", "0.7.4", "0.7.5", "0.7.6", "0.7.7")
STABLE_VERSION = "0.7.6"

_SUBJECTS = Path(__file__).with_name("subjects")
_ANNOTATIONS = ("since", "adds", "changes")


def assemble(version: str, only_keys: Container[object] | None = None) -> Schema:
    """The schema of `version`.

    A key that a document lacks constrains nothing. So with `only_keys`, the keys of one document,
    the schema gives that document the same verdict, and most subjects are never read.
    """
    assembly = _Assembly(version, only_keys)
    root = assembly.expand(_definition("contract.root"))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"FLUID contract {version}",
        **root,
        "$defs": assembly.definitions,
    }


class _Assembly:
    def __init__(self, version: str, only_keys: Container[object] | None) -> None:
        self._reached = VERSIONS[: VERSIONS.index(version) + 1]
        self._only_keys = only_keys
        self.definitions: dict[str, Schema] = {}

    def expand(self, source: Any) -> Schema:
        written = self._in_this_version(_longhand(source))
        return {
            keyword: self._expand_keyword(keyword, value)
            for keyword, value in written.items()
            if keyword not in _ANNOTATIONS
        }

    def _in_this_version(self, source: Schema) -> Schema:
        schema = dict(source)
        for version in self._reached:
            schema.update(source.get("changes", {}).get(version, {}))
            if added := source.get("adds", {}).get(version):
                schema["enum"] = schema["enum"] + added
        return schema

    def _expand_keyword(self, keyword: str, value: Any) -> Any:
        match keyword:
            case "$ref":
                return self._reference(value)
            case "properties":
                return {key: self.expand(value[key]) for key in value if self._keeps(key, value)}
            case "allOf" | "anyOf" | "oneOf":
                return [self.expand(branch) for branch in value if self._exists(branch)] or [{}]
            case "items" | "additionalProperties" | "propertyNames" | "not" | "if" | "then":
                return value if value is False else self.expand(value)
        return value

    def _keeps(self, key: str, properties: Schema) -> bool:
        wanted = self._only_keys is None or key in self._only_keys
        return wanted and self._exists(properties[key])

    def _exists(self, source: Any) -> bool:
        return _longhand(source).get("since", VERSIONS[0]) in self._reached

    def _reference(self, name: str) -> str:
        if name not in self.definitions:
            self.definitions[name] = {}  # A nested column refers to its own definition.
            self.definitions[name] = self.expand(_definition(name))
        return f"#/$defs/{name}"


def _longhand(source: str | list[Any] | Schema) -> Schema:
    if isinstance(source, str):
        return {"$ref": source} if "." in source else {"type": source}
    if isinstance(source, list):
        return {"type": "array", "items": source[0]}
    return source


@cache
def _definition(name: str) -> Schema:
    """Each is parsed when it is first wanted, since a contract uses few of them."""
    subject, _, key = name.partition(".")
    definition: Schema = yaml.load(_subject(subject)[key], Loader=yaml.CSafeLoader)[key]
    return definition


@cache
def _subject(name: str) -> dict[str, str]:
    """The text of each definition: from a key at the left margin to the next."""
    text = (_SUBJECTS / f"{name}.yaml").read_text(encoding="utf-8")
    return {part.partition(":")[0]: part for part in re.split(r"\n(?=\w)", text)}


# The quick answer for the common case: a document of JSON values that meets the schema.


def surely_valid(document: Node, version: str) -> bool:
    """False also where YAML says what JSON cannot, which only the slower validator can judge."""
    keys: set[Any] = set()
    try:
        plain = _as_json(document, keys)
    except _NotJsonError:
        return False
    if not all(type(key) is str and _is_json(key) for key in keys):
        return False
    return _validator(version, frozenset(keys)).is_valid(plain)


class _NotJsonError(Exception):
    pass


def _as_json(node: Node, keys: set[Any]) -> Any:
    """The plain value, whose keys at every depth are added to `keys`."""
    value = node.value
    if isinstance(value, dict):
        keys.update(value)
        return {key: _as_json(child, keys) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_json(child, keys) for child in value]
    if _is_json(value):
        return value
    raise _NotJsonError


def _is_json(scalar: object) -> bool:
    if type(scalar) is str:
        return scalar.isascii() or not re.search("[\ud800-\udfff]", scalar)
    if isinstance(scalar, int | float):
        return abs(scalar) < 2**63  # Neither infinity nor NaN is.
    return scalar is None


class _PythonPattern:
    """The format's patterns are Python's, where `$` also matches before a final newline."""

    def __init__(self, parent_schema: object, value: str, schema_path: object) -> None:
        self._pattern = value

    def validate(self, instance: object) -> None:
        if isinstance(instance, str) and not re.search(self._pattern, instance):
            raise ValueError(self._pattern)


@lru_cache(maxsize=256)
def _validator(version: str, keys: frozenset[str]) -> "jsonschema_rs.Validator":
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(
        assemble(version, keys), validate_formats=False, keywords={"pattern": _PythonPattern}
    )


# A limit on the `fluidVersion` that a pipeline accepts, such as `>=0.7.3`.


_Version = tuple[int, ...]

_BOUND = re.compile(r"\s*(>=|<=|>|<|~|=)?\s*([0-9]{1,9}\.[0-9]{1,9}(?:\.[0-9]{1,9})?)\s*")
_COMPARISONS: dict[str, Callable[[_Version, _Version], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "~": lambda version, limit: version[:2] == limit[:2] and version >= limit,
}


class Bound(NamedTuple):
    comparison: str
    limit: str

    @classmethod
    def parse(cls, text: str, *, bare: str) -> "Bound | None":
        """`bare` is the comparison that a version without one stands for."""
        found = _BOUND.fullmatch(text)
        return cls(found[1] or bare, found[2]) if found else None

    def admits(self, version: str) -> bool:
        return _COMPARISONS[self.comparison](_numbers(version), _numbers(self.limit))

    def __str__(self) -> str:
        return self.comparison + self.limit


def _numbers(version: str) -> _Version:
    return (*map(int, version.split(".")), 0)[:3]


# The schema of the contract format, in each version that we read.


_RETIRED = re.compile(r"0\.[456](\.\d+)?")
_CHOOSE = f'Write fluidVersion: "{STABLE_VERSION}", or another of {VERSIONS[0]} to {VERSIONS[-1]}.'


def json_schema(version: str) -> dict[str, Any]:
    """The JSON Schema, draft 2020-12, of one of `VERSIONS`."""
    return deepcopy(assemble(version))


def schema_findings(document: Node, version: str | None = None) -> list[Finding]:
    """Where `document` misses the schema of `version`, by default that of its `fluidVersion`."""
    chosen = version or document.get("fluidVersion")
    if chosen not in VERSIONS:
        return [_version_finding(document, chosen)]
    if surely_valid(document, chosen):
        return []
    # Importing jsonschema takes longer than all the rest of a validation.
    from fluid.contract.schema.wording import explain

    return explain(document, chosen)


def _version_finding(document: Node, version: object) -> Finding:
    code = "schema"
    if version is None and "fluidVersion" not in document.entries:
        message = "root: 'fluidVersion' is a required property"
    elif _RETIRED.fullmatch(str(version)):
        code = "contract_version_unsupported"
        message = f"fluidVersion: contracts of version {version} are no longer supported"
    elif not isinstance(version, str):
        message = f"fluidVersion: {version!r} is not of type 'string'"
    else:
        message = f"fluidVersion: Schema not available for version {version!r}"
    return Finding(code, "error", message, document.locate("fluidVersion"), _CHOOSE)

"""The JSON Schema of each FLUID version, assembled from `subjects/`, and validation against it."""

import operator
import re
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from fluid.contract.nodes import Node
from fluid.contract.schema.assembly import STABLE_VERSION, VERSIONS, assemble
from fluid.core.errors import Finding

if TYPE_CHECKING:
    import jsonschema_rs

__all__ = ["STABLE_VERSION", "VERSIONS", "Bound", "json_schema", "schema_findings"]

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

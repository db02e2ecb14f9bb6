"""Turns each way in which a document misses the schema into a finding with a line and a fix."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator

from fluid.contract.nodes import Node, Step, UnquotedDate
from fluid.contract.schema.assembly import VERSIONS, Schema, assemble
from fluid.core.errors import Finding, suggestion

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 1, 100, 100

_Path = tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class _Date:
    """Stands in for an unquoted date, which is of no JSON type."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class _Fault:
    error: ValidationError
    cause: _Path
    """The value to change. For an unknown key it lies below the path that the message names."""


def explain(document: Node, version: str) -> list[Finding]:
    instance = _instance(document)
    faults = list(_faults(instance, version))
    newer = VERSIONS[VERSIONS.index(version) + 1 :] if any(map(_is_unknown_name, faults)) else ()
    rejected = {later: {fault.cause for fault in _faults(instance, later)} for later in newer}
    findings = (
        Finding(
            "schema",
            "error",
            f"{_dotted(tuple(fault.error.absolute_path))}: {_message(fault)}",
            document.locate(*fault.cause),
            _upgrade(fault, rejected) or _fix(fault, document),
        )
        for fault in faults
    )
    return list(dict.fromkeys(findings))


def _instance(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _instance(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_instance(child) for child in node.value]
    return _Date(node.value) if isinstance(node.value, UnquotedDate) else node.value


@cache
def _validator(version: str) -> Validator:
    return Draft202012Validator(assemble(version))


def _faults(instance: Any, version: str) -> Iterator[_Fault]:
    for error in _validator(version).iter_errors(instance):
        path = tuple(error.absolute_path)
        if error.validator == "additionalProperties":
            known = _rule(error)["properties"]
            keys = cast("dict[Step, Any]", error.instance)
            yield from (_Fault(error, (*path, key)) for key in keys if key not in known)
        else:
            yield _Fault(error, path)


def _rule(error: ValidationError) -> Schema:
    return cast("Schema", error.schema)


def _is_unknown_name(fault: _Fault) -> bool:
    return fault.error.validator in ("additionalProperties", "enum")


def _dotted(path: _Path) -> str:
    steps = (f"[{step}]" if type(step) is int else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "root"


def _message(fault: _Fault) -> str:
    error = fault.error
    if error.validator == "additionalProperties":
        return f"Additional properties are not allowed ({fault.cause[-1]!r} was unexpected)"
    # `writeOnly` marks the keys where people paste a secret in place of its name.
    shown = "the value" if _rule(error).get("writeOnly") else _BRIEF.repr(error.instance)
    whole = repr(error.instance)
    return shown + error.message[len(whole) :] if error.message.startswith(whole) else error.message


def _upgrade(fault: _Fault, rejected: dict[str, set[_Path]]) -> str | None:
    accepting = [version for version, causes in rejected.items() if fault.cause not in causes]
    if accepting and _is_unknown_name(fault) and fault.cause != ("fluidVersion",):
        return f"This needs fluidVersion {accepting[0]} or later."
    return None


def _fix(fault: _Fault, document: Node) -> str | None:
    error, rule = fault.error, _rule(fault.error)
    if advice := _missing_pattern(fault, document):
        return advice
    if error.validator == "additionalProperties":
        return suggestion(str(fault.cause[-1]), rule["properties"])
    if error.validator == "type":
        node = None if rule.get("writeOnly") else document.find(*fault.cause)
        return _retype(rule["type"], node) or rule.get("description")
    if error.validator in ("enum", "anyOf") and (names := _names(rule)):
        return suggestion(str(error.instance), names)
    if error.validator == "anyOf" and (keys := _alternative_keys(rule)):
        return f"Add {' or '.join(map(repr, keys))}."
    return None if error.validator == "required" else rule.get("description")


def _missing_pattern(fault: _Fault, document: Node) -> str | None:
    """Without a `pattern`, a build's properties must meet every pattern, and nothing does."""
    *build, key = tuple(fault.error.absolute_path) or (None,)
    is_build = build == ["build"] or (len(build) == 2 and build[0] == "builds")
    if is_build and key == "properties" and not document.find(*build, "pattern"):
        return "Give the build a `pattern`, such as embedded-logic or acquisition."
    return None


def _retype(wanted: str | list[str], node: Node | None) -> str | None:
    if node is None or node.text is None:
        return None
    if node.value is None:
        return "Give it a value, or remove the key."
    if "string" in wanted:
        return f'Put it in quotes: "{node.text}".'
    return "Write it as a list, in square brackets." if wanted == "array" else None


def _names(rule: Schema) -> list[str]:
    branches = [rule, *rule.get("anyOf", [])]
    return [str(name) for branch in branches for name in branch.get("enum", [])]


def _alternative_keys(rule: Schema) -> list[str]:
    return [key for branch in rule["anyOf"] for key in branch.get("required", [])]

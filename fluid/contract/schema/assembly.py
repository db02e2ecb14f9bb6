"""Assemble the JSON Schema of one version from the files in `subjects/`.

Those files are JSON Schema, draft 2020-12, with a few additions that keep them short and let one
source serve every version:

    title: string                 {type: string}
    tags: common.tags             {$ref: ...} to `tags` in common.yaml
    columns: [string]             {type: array, items: ...}
    since: 0.7.4                  earlier versions lack this key, or this branch of an allOf
    adds: {0.7.4: [postgres]}     values that join `enum` in that version
    changes: {0.7.3: {...}}       keywords that are replaced from that version on
"""

import re
from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import Any

import yaml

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

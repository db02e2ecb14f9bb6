"""`parameters.incremental`: SQL whose rows are added to its table, which it may read as `this`."""

from typing import Literal, NamedTuple

from fluid.contract.model import Build, Contract, Expose
from fluid.contract.nodes import Node
from fluid.engine.errors import UnsupportedBuildError
from fluid.engine.increments import IncrementError
from fluid.engine.landing import landed_expose
from fluid.rows.inline import null_of
from fluid.sql.quoting import identifier

THIS = "this"


class Incremental(NamedTuple):
    mode: Literal["append", "merge"]
    key: tuple[str, ...]
    """The columns by which a new row replaces a landed one. An append has none."""


def incremental_of(contract: Contract, build: Build) -> Incremental | None:
    for stage in (build.node, *build.node.each("properties", "stages")):
        if (node := _setting(stage)) and build.pattern == "multi-stage":
            message = "a multi-stage build cannot be incremental"
            fix = "Write its stages as the CTEs of one query."
            raise UnsupportedBuildError(message, location=node.location, fix=fix)
    if (node := _setting(build.node)) is None:
        return None
    if node.value not in ("append", "merge"):
        raise _refusal(node, f"parameters.incremental is {node.value!r}", "Use append or merge.")
    expose = landed_expose(contract, build)
    if not expose.columns:
        message = f"`this` would have no columns, since expose {expose.id!r} declares none"
        raise _refusal(node, message, "Give it a schema.")
    names = [entry.expose_id for entry in contract.consumes]
    names += [each.get("name") for each in build.node.each("properties", "parameters", "inputs")]
    if THIS in (str(name).lower() for name in names):
        raise _refusal(node, "an input is named `this`, as the build's own table is", "Rename it.")
    if node.value == "append":
        return Incremental("append", ())
    if not (key := tuple(each.name for each in expose.columns if "primary-key" in each.tags)):
        message = f"a merge needs a primary key, and expose {expose.id!r} has none"
        raise _refusal(node, message, "Tag its columns `primary-key`.")
    return Incremental("merge", key)


def is_incremental(build: Build) -> bool:
    return _setting(build.node) is not None


def no_rows_of(expose: Expose) -> str:
    cells = (f"{null_of(column)} AS {identifier(column.name)}" for column in expose.columns)
    return f"SELECT {', '.join(cells)} LIMIT 0"


def _setting(build: Node) -> Node | None:
    node = build.find("properties", "parameters", "incremental")
    return node if node and node.value not in (None, False) else None


def _refusal(node: Node, message: str, fix: str) -> IncrementError:
    return IncrementError(message, location=node.location, fix=fix)

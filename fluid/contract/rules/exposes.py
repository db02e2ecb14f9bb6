"""What the rules need of an expose: its parts, and findings that name it."""

from collections.abc import Iterator
from typing import NamedTuple

from fluid.contract.nodes import Node, Step
from fluid.core.errors import Finding, Severity

Findings = Iterator[Finding]


class Port(NamedTuple):
    """One entry of `exposes`. `code` names the subject whose rules look at it."""

    node: Node
    code: str

    @property
    def id(self) -> str:
        return str(self.node.get("exposeId"))

    @property
    def binding(self) -> Node:
        return self.node.entries["binding"]

    @property
    def location(self) -> Node:
        return self.binding.entries["location"]

    @property
    def platform(self) -> str:
        return str(self.binding.get("platform"))

    @property
    def format(self) -> str:
        return str(self.binding.get("format"))

    @property
    def columns(self) -> dict[str, str]:
        """Each declared column's type."""
        return {c.get("name"): c.get("type") for c in self.node.each("contract", "schema")}

    @property
    def restrictions(self) -> Node | None:
        found = self.node.find("policy", "authz", "columnRestrictions")
        return found if found and found.items else None

    def finding(self, severity: Severity, at: Node, message: str, fix: str) -> Finding:
        return Finding(self.code, severity, f"[{self.id}] {message}", at.location, fix)

    def error(self, at: Node, message: str, fix: str) -> Finding:
        return self.finding("error", at, message, fix)

    def warning(self, at: Node, message: str, fix: str) -> Finding:
        return self.finding("warning", at, message, fix)


def ports(document: Node, code: str, platform: str | None = None) -> list[Port]:
    every = [Port(node, code) for node in document.each("exposes")]
    return [port for port in every if platform in (None, port.platform)]


def nearest(node: Node, *path: Step) -> Node:
    """The value at `path`, or `node` if there is none."""
    return node.find(*path) or node

"""`quality.gates`: tests of each row before it lands, and the dead letters of those that fail."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from fluid.contract.model import Build
from fluid.contract.nodes import Node
from fluid.core.context import Context, Level
from fluid.core.errors import Location
from fluid.engine.acquisition.source import (
    AcquisitionConfigError,
    DlqOverflowError,
    QualityGateError,
    refuse_other_keys,
)
from fluid.engine.errors import UnsupportedBuildError
from fluid.engine.increments import POSITION
from fluid.rows.writer import copy_rows
from fluid.sql.connection import Cursor, trusted_cursor
from fluid.sql.quoting import identifier, literal

# `quality.gates`: tests of each row before it lands.


_PARAMETERS = {"not_null": (), "unique": (), "range": ("min", "max"), "regex": ("pattern",)}


class Gate(NamedTuple):
    rule: str
    columns: tuple[str, ...]
    severity: str
    node: Node

    def __str__(self) -> str:
        return f"{self.rule}({', '.join(self.columns)})"

    def fails(self, types: dict[str, str], among: str | None = None) -> str:
        """SQL over rows that have a `POSITION`. Their types are given by lower-case name.

        A row need be unique only among those for which the SQL `among` has the same value.
        """
        cells = [identifier(name) for name in self.columns]
        if self.rule == "unique":
            known = " AND ".join(f"{cell} IS NOT NULL" for cell in cells)
            alike = ", ".join([*cells, among] if among else cells)
            position = f"row_number() OVER (PARTITION BY {alike} ORDER BY {POSITION})"
            return f"({known} AND {position} > 1)"
        tests = (self._cell_fails(identifier(name), types[name.lower()]) for name in self.columns)
        return f"coalesce({' OR '.join(tests)}, false)"

    def _cell_fails(self, cell: str, kind: str) -> str:
        if self.rule == "not_null":
            return f"{cell} IS NULL"
        if self.rule == "regex":
            return (
                f"NOT regexp_matches(CAST({cell} AS VARCHAR), {literal(self.node.get('pattern'))})"
            )
        is_exact = "INT" in kind.replace("INTERVAL", "") or kind.startswith("DECIMAL")
        number = cell if is_exact else f"TRY_CAST({cell} AS DOUBLE)"
        within = " AND ".join(
            f"{number} {sign} {_bound(bound)}"
            for key, sign in (("min", ">="), ("max", "<="))
            if (bound := self.node.get(key)) is not None
        )
        # DuckDB sorts NaN above every number, and it lies in no range.
        known = "true" if is_exact else f"NOT isnan({number})"
        return f"({cell} IS NOT NULL AND NOT coalesce({within} AND {known}, false))"


def _bound(number: float) -> str:
    text = repr(number)
    return text if text[-1].isdigit() else f"CAST('{text}' AS DOUBLE)"


def gate_from(context: Context, node: Node) -> Gate:
    rule = node.get("rule")
    if rule not in _PARAMETERS:
        fix = f"Use {', '.join(_PARAMETERS)}, or a rule under the expose's dq.rules."
        raise UnsupportedBuildError(f"unsupported gate {rule!r}", location=node.location, fix=fix)
    common = ("rule", "severity", "column", "columns", "id", "name", "description")
    refuse_other_keys(node, f"gates[{rule}]", (*common, *_PARAMETERS[rule]))
    columns = tuple(filter(None, [node.get("column"), *node.get("columns", default=[])]))
    if not columns:
        raise AcquisitionConfigError(f"the {rule} gate names no column", location=node.location)
    if _PARAMETERS[rule] and not any(map(node.find, _PARAMETERS[rule])):
        message = f"the {rule} gate has no {' or '.join(_PARAMETERS[rule])}"
        raise AcquisitionConfigError(message, location=node.location)
    if rule == "regex":
        _check_pattern(context, node)
    return Gate(rule, columns, node.get("severity"), node)


def _check_pattern(context: Context, node: Node) -> None:
    with trusted_cursor(context) as cursor:
        try:
            cursor.execute(f"SELECT regexp_matches('', {literal(node.get('pattern'))})").fetchall()
        except duckdb.Error as error:
            message, why = "the gate's pattern is not valid RE2", str(error).splitlines()[0]
            raise AcquisitionConfigError(
                message, location=node.locate("pattern"), why=why
            ) from error


# What becomes of the rows that fail a gate.


BATCH = identifier("fluid batch")
"""A temporary table of the source's rows, unmasked, each with its `POSITION` and `FAILED`."""
FAILED = identifier("fluid failed")
"""For each row, the numbers of the gates that it failed."""


class Disposal(NamedTuple):
    on_error: str
    enabled: bool
    cap: int
    location: Location

    @classmethod
    def of(cls, build: Build) -> "Disposal":
        dlq = build.node.get("properties", "delivery", "dlq", default={})
        quality = build.properties.get("quality", {})
        where = build.node.locate("properties", "quality", "onError")
        on_error, enabled = quality.get("onError", "route_to_dlq"), dlq.get("enabled", True)
        if quality.get("gates") and on_error == "route_to_dlq" and not enabled:
            message = "failing rows are routed to the DLQ, which is disabled"
            fix = "Enable delivery.dlq, or set onError to abort_run or best_effort."
            raise AcquisitionConfigError(message, location=where, fix=fix)
        return cls(on_error, enabled, dlq.get("maxRecordsBeforeAbort", 10_000), where)

    def judge(self, context: Context, cursor: Cursor, gates: Sequence[Gate]) -> int:
        """Report each gate's failures, and give the number of rows to divert."""
        counts = [f"count(*) FILTER ({index} IN {FAILED})" for index in range(len(gates))]
        sql = f"SELECT count(*) FILTER ({diverted(gates)}), {', '.join(counts)} FROM {BATCH}"
        [(rejected, *failures)] = cursor.execute(sql).fetchall()
        failed = [(g, f"{n} failed {g}") for g, n in zip(gates, failures, strict=True) if n]
        errors = "; ".join(text for gate, text in failed if gate.severity == "error")
        message = f"nothing lands, because of the rows that failed a quality gate: {errors}"
        if rejected and self.on_error == "abort_run":
            raise QualityGateError(message, location=self.location, why="onError is abort_run")
        if rejected > self.cap and self.on_error == "route_to_dlq":
            why = f"delivery.dlq.maxRecordsBeforeAbort is {self.cap}"
            raise DlqOverflowError(message, location=self.location, why=why)
        for gate, text in failed:
            level: Level = "info" if gate.severity == "info" else "warning"
            context.log(level, "quality_gate_failed", f"rows: {text}")
        return int(rejected)


def diverted(gates: Sequence[Gate]) -> str:
    errors = [index for index, gate in enumerate(gates) if gate.severity == "error"]
    return f"list_has_any({FAILED}, {errors})" if errors else "false"


def write_dead_letters(
    cursor: Cursor,
    rows: str,
    names: Sequence[str],
    gates: Sequence[Gate],
    envelope: dict[str, str],
    target: Path,
    scratch: Path,
) -> None:
    labels = "[" + ", ".join(literal(f"quality_gate_failed: {gate}") for gate in gates) + "]"
    fixed = ", ".join(f"{literal(text)} AS {identifier(key)}" for key, text in envelope.items())
    record = ", ".join(f"{identifier(name)} := {identifier(name)}" for name in names)
    sql = f"""
        SELECT 1 AS format_version, {fixed},
            array_to_string([{labels}[gate + 1] FOR gate IN {FAILED}], '; ') AS reason,
            ['quality_gate'] AS hook_trace, struct_pack({record}) AS record
        FROM ({rows}) WHERE {diverted(gates)}"""
    # No later run looks into this run's folder, so a draft there would stay if we were killed.
    draft = scratch / "dead-letters.ndjson"
    copy_rows(cursor, sql, "json", draft)
    # They keep the values of sensitive columns that have no mask, so that they can be replayed.
    draft.chmod(0o600)
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.move(draft, target)

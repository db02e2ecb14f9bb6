"""The types that each query of a workspace reads and gives, and the values that it compares."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fluid.analysis.binding import (
    Bound,
    bind,
    cursor_over,
    empty_tables,
    not_bound,
    with_mismatches,
)
from fluid.analysis.drift import listed_values
from fluid.analysis.queries import (
    Products,
    Query,
    Shape,
    Views,
    declared_shape,
    input_shape,
    queries_of,
)
from fluid.contract.model import Consume, Contract, Expose
from fluid.contract.types import Family
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Severity, short_path, suggestion
from fluid.engine.sql.incremental import THIS, is_incremental
from fluid.engine.sql.inputs import ExplicitInput
from fluid.sql.plans import PlanNode, place_of, plan_nodes, selects_of
from fluid.sql.quoting import literal
from fluid.sql.statements import Statement
from fluid.stores.bindings import open_table
from fluid.workspace.pinned import pinned_input

# Comparisons with a value that the upstream's contract rules out, such as `status = 'Paid'`.
#
# Each column that lists its values is bound as an ENUM. DuckDB then carries the list through
# aliases, CTEs and stages, and drops it wherever the SQL computes another value.


_ENFORCED = ("error", "critical")
_WORD_LENGTHS = range(5, 64)
_MATCHES = ("COMPARE_EQUAL", "COMPARE_IN")
_COMPARISONS = (*_MATCHES, "COMPARE_NOTEQUAL", "COMPARE_NOT_IN")


def with_enums(views: Views, exposes: Mapping[str, Expose]) -> Views:
    return {**views, **{view: _as_enums(views[view], each) for view, each in exposes.items()}}


def unlisted_values(context: Context, query: Query, enums: Views) -> list[Finding]:
    if query.has_stand_ins or not any(token.startswith("'") for token in query.tokens):
        return []
    found: dict[str, Finding] = {}
    tables = empty_tables(enums)
    # SQL that binds to text need not bind to an ENUM, and then nothing more can be told.
    with suppress(FluidError), cursor_over(context, query, tables, runs=False) as cursor:
        for select in selects_of(cursor, query.script):
            for finding in _findings(query, select, plan_nodes(cursor, select)):
                found.setdefault(finding.message, finding)
    return list(found.values())


def _as_enums(shape: Shape, expose: Expose) -> Shape:
    # Rows that break a rule of a lower severity still land.
    expose = replace(expose, rules=tuple(r for r in expose.rules if r.severity in _ENFORCED))

    def typed(name: str, kind: str) -> str:
        column = expose.column(name)
        values = listed_values(expose, column) if column and kind == "VARCHAR" else ()
        return f"ENUM({', '.join(map(literal, dict.fromkeys(values)))})" if values else kind

    return tuple((name, typed(name, kind)) for name, kind in shape)


def _findings(query: Query, select: Statement, nodes: list[PlanNode]) -> Iterator[Finding]:
    filters = [n.get("expressions", []) for n in nodes if n.get("type") == "LOGICAL_FILTER"]
    for node in (node for node in nodes if node.get("type") in _COMPARISONS):
        operands = [_uncast(operand) for operand in node.get("children", ())]
        columns = [each for each in operands if each.get("return_type", {}).get("id") == "ENUM"]
        texts = [(text, each) for each in operands if isinstance(text := _constant(each), str)]
        if len(columns) != 1 or columns[0].get("expression_class") == "BOUND_WINDOW":
            continue
        allowed = columns[0]["return_type"]["type_info"]["values"]
        unlisted = [(text, constant) for text, constant in texts if text not in allowed]
        is_filter = node["type"] in _MATCHES and any(node in each for each in filters)
        passes_nothing = is_filter and len(unlisted) == len(operands) - 1
        for text, constant in unlisted:
            is_wrong = passes_nothing or _is_misspelled(text, allowed, query)
            severity: Severity = "error" if is_wrong else "warning"
            message = (
                f"{columns[0].get('alias', 'a column')} is compared with {text!r}, "
                "which its upstream's contract does not allow"
            ) + (", so no row passes" if passes_nothing else "")
            fix = f"{suggestion(text, allowed)} Correct the value, or allow it upstream."
            yield Finding("sql_unlisted_value", severity, message, place_of(select, constant), fix)


def _uncast(operand: PlanNode) -> PlanNode:
    return operand["children"][0] if operand.get("type") == "OPERATOR_CAST" else operand


def _constant(operand: PlanNode) -> object:
    return operand.get("value", {}).get("value")


def _is_misspelled(text: str, allowed: list[str], query: Query) -> bool:
    """It is a slip for an allowed value, and the SQL does not name that one too."""
    typed = text.strip().casefold()
    alike = [
        value
        for value in allowed
        if (meant := value.casefold()) == typed
        or meant in _less_a_letter(typed)
        or typed in _less_a_letter(meant)
    ]
    return bool(alike) and set(map(literal, alike)).isdisjoint(query.tokens)


def _less_a_letter(word: str) -> set[str]:
    """Short codes, such as AA and AAA, differ by one letter on purpose."""
    if len(word) not in _WORD_LENGTHS:
        return set()
    return {word[:at] + word[at + 1 :] for at, letter in enumerate(word) if letter.isalpha()}


# The types that each query of a workspace reads and gives. Nothing is bound twice.


_MOST_HOPS = 50


class Binder:
    def __init__(self, products: Products) -> None:
        self.products = products
        self._workspace = products.workspace
        self._queries: dict[tuple[Path, str | None], list[Query]] = {}
        self._bound: dict[object, Bound] = {}
        self._compared: dict[object, list[Finding]] = {}
        self._inputs: dict[object, Shape | None] = {}
        self._inferred: dict[tuple[Path, str | None, str], dict[str, tuple[str, str]]] = {}
        self._inferring: list[tuple[Path, str | None, str]] = []
        self.was_cut_short = False
        """It met a circle or a very long chain, so an answer may depend on what was asked first."""

    def queries(self, contract: Contract) -> list[Query]:
        key = contract.file, contract.env
        if key not in self._queries:
            found = (queries_of(self._workspace, contract, build) for build in contract.builds)
            self._queries[key] = [self._through_files(q) for queries in found for q in queries]
        return self._queries[key]

    def check(self, query: Query, env: str | None) -> Bound:
        """The query over what its upstreams declare."""
        try:
            views = self.views(query, env)
        except FluidError as error:
            return Bound(None, tuple(error.as_findings()))
        if unknown := [name for name in (*query.entries, *query.inputs) if name not in views]:
            return self._untyped(query, unknown[0])
        bound = self.over(query, views)
        if bound.shape is None:
            return bound
        return replace(bound, findings=(*bound.findings, *self._unlisted(query, views, env)))

    def over(self, query: Query, views: Views) -> Bound:
        key = query.contract.file, query.script, tuple(sorted(views.items()))
        if key not in self._bound:
            self._bound[key] = bind(self._workspace.context, query, views)
        return with_mismatches(query, views, self._bound[key])

    def views(self, query: Query, env: str | None) -> dict[str, Shape]:
        """Those whose columns can be told. An input file that is malformed raises."""
        shapes = {name: self._upstream(entry, env) for name, entry in query.entries.items()}
        shapes |= {name: self._input(query, given) for name, given in query.inputs.items()}
        if is_incremental(query.build):
            shapes[THIS] = declared_shape(query.expose.columns)
        return {name: shape for name, shape in shapes.items() if shape}

    def shape(self, contract: Contract, expose: Expose, env: str | None) -> Shape:
        """The declared columns, with what the product's own SQL tells of those left open."""
        nested = {c.name for c in expose.columns if c.type.family in (Family.ARRAY, Family.STRUCT)}
        declared = declared_shape(expose.columns)
        if declared and not nested:
            return declared
        inferred = self._infer(contract, expose, env)
        filled = (inferred.get(c[0].lower(), c) if c[0] in nested else c for c in declared)
        return tuple(filled if declared else inferred.values())

    def _unlisted(self, query: Query, views: Views, env: str | None) -> list[Finding]:
        found = {view: self.products.upstream(entry, env) for view, entry in query.entries.items()}
        exposes = {view: upstream[1] for view, upstream in found.items() if upstream}
        pinned = {
            view: pinned_input(self._workspace, query.contract, view) for view in query.inputs
        }
        exposes |= {view: expose for view, expose in pinned.items() if expose}
        enums = with_enums(views, exposes)
        key = query.contract.file, query.script, tuple(sorted(enums.items()))
        if enums != views and key not in self._compared:
            self._compared[key] = unlisted_values(self._workspace.context, query, enums)
        return self._compared.get(key, [])

    def _through_files(self, query: Query) -> Query:
        """An input that names a consumed expose's own file has its columns, landed or not."""
        if not query.inputs:
            return query
        landed_at = {self._file_of(entry): entry for entry in query.contract.consumes}
        sources = {name: str(each.source) for name, each in query.inputs.items()}
        entries = {name: landed_at[file] for name, file in sources.items() if file in landed_at}
        inputs = {name: each for name, each in query.inputs.items() if name not in entries}
        return replace(query, entries={**query.entries, **entries}, inputs=inputs)

    def _file_of(self, entry: Consume) -> str | None:
        with suppress(FluidError):
            if found := self.products.upstream(entry, None):
                return open_table(self._workspace.context, *found).address
        return None

    def _infer(
        self, contract: Contract, expose: Expose, env: str | None
    ) -> dict[str, tuple[str, str]]:
        key = contract.file, env, expose.id
        if key in self._inferred:
            return self._inferred[key]
        if key in self._inferring or len(self._inferring) >= _MOST_HOPS:
            self.was_cut_short = True
            return {}
        self._inferring.append(key)
        shape: Shape = ()
        for query in self.queries(contract):
            if query.expose is expose:
                shape = self.check(query, env).shape or ()
        self._inferred[self._inferring.pop()] = {pair[0].lower(): pair for pair in shape}
        return self._inferred[key]

    def _upstream(self, entry: Consume, env: str | None) -> Shape | None:
        found = self.products.upstream(entry, env)
        return self.shape(*found, env) if found else None

    def _input(self, query: Query, given: ExplicitInput) -> Shape | None:
        if pinned := pinned_input(self._workspace, query.contract, given.name, given.columns):
            return declared_shape(pinned.columns)
        key = given.source, given.columns, given.format, repr(given.options)
        if key not in self._inputs:
            self._inputs[key] = input_shape(self._workspace.context, query, given)
        return self._inputs[key]

    def _untyped(self, query: Query, name: str) -> Bound:
        if name in query.entries:
            because = f"the columns of {query.entries[name]} are not known"
            return not_bound(query, because, "Mend that upstream, or give it a schema.")
        source = query.inputs[name].source
        shown = short_path(source, self._workspace.root) if isinstance(source, Path) else source
        because = f"the input {name!r} has no schema, and {shown} is no local file to read it from"
        return not_bound(query, because, "Check its path, or give the input a `schema`.")

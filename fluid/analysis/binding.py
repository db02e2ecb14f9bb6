"""Bind a query against empty tables, and find the implicit casts that would fail on rows."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import duckdb

from fluid.analysis.queries import Query, Shape, Views
from fluid.core.context import Context
from fluid.core.errors import Finding, FluidError, Location, needs_extra, suggestion
from fluid.engine.executors import is_spark
from fluid.engine.landing import waived
from fluid.engine.sql.resolve import sql_directory
from fluid.rows.conform import mismatches
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.errors import SandboxError, SqlError
from fluid.sql.plans import PlanNode, as_written, place_of, plan_nodes, selects_of
from fluid.sql.quoting import identifier, literal
from fluid.sql.sandbox import define_result, definition, explained, sandbox
from fluid.sql.statements import Script, Statement, dialect_fix, tokens_of

# Casts that DuckDB adds by itself and binds without a word, and that then fail on the rows.


_FROM_TEXT = re.compile(
    r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL|DOUBLE|FLOAT|BOOLEAN|DATE|TIMESTAMP.*"
)
_MEETINGS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "in", "case", "using", "distinct"}


def cast_findings(
    cursor: Cursor, query: Query, select: Statement, views: Views
) -> Iterator[Finding]:
    # A finding quotes the value, which must be the user's own.
    if query.has_stand_ins or not _may_cast_text(query, views):
        return
    for cast in filter(_parses_text, plan_nodes(cursor, select)):
        [operand], target = cast["children"], cast["return_type"]["id"]
        written, where = as_written(select, cast), place_of(select, cast)
        if "value" in operand:
            yield from _constant(cursor, operand["value"].get("value"), target, where)
        elif _is_implicit(cast, written, query):
            yield from _column(query, views, operand.get("alias", ""), target, where)


def _is_implicit(cast: PlanNode, written: str, query: Query) -> bool:
    """An added cast has the place of the bare column, and none at all in a join by name."""
    if not cast.get("query_location_length"):
        # Nor has one that is written in a view or a macro.
        defines_none = all(statement.is_select for statement in query.script.setup)
        return defines_none and not {"using", "natural"}.isdisjoint(query.tokens)
    alias: str = cast["children"][0].get("alias", "")
    return written.rpartition(".")[2].strip('"').lower() == alias.lower()


def _may_cast_text(query: Query, views: Views) -> bool:
    """A plan costs as much as the rest of the binding, and most simple queries need none."""
    tokens = query.tokens
    texts = {name.lower() for shape in views.values() for name, kind in shape if kind == "VARCHAR"}
    if "try" in tokens:
        return False
    has_text = not texts.isdisjoint(tokens) and not _MEETINGS.isdisjoint(tokens)
    return has_text or "natural" in tokens or any(token.startswith("'") for token in tokens)


def _parses_text(cast: PlanNode) -> bool:
    if cast.get("type") != "OPERATOR_CAST":
        return False
    operand = cast["children"][0]
    source = operand.get("return_type") or operand.get("value", {}).get("type", {})
    can_fail = not cast.get("function_data", {}).get("try_cast")
    return (
        can_fail
        and source == {"id": "VARCHAR"}
        and bool(_FROM_TEXT.fullmatch(cast["return_type"]["id"]))
    )


def _constant(cursor: Cursor, text: str | None, target: str, where: Location) -> Iterator[Finding]:
    if text is None:
        return
    kind = "DOUBLE" if target == "DECIMAL" else target.replace("_TZ", "TZ").removesuffix("EC")
    if cursor.execute(f"SELECT TRY_CAST({literal(text)} AS {kind})::VARCHAR").fetchall() == [
        (None,)
    ]:
        message = f"the text {text!r} is used as {target}, which it is not"
        fix = "Correct the value, or the type of the column that it meets."
        yield Finding("sql_operand_types", "error", message, where, fix)


def _column(
    query: Query, views: Views, name: str, target: str, where: Location
) -> Iterator[Finding]:
    """Only an upstream's column: what a file or an expression holds, no contract says."""
    for view in query.entries:
        if (name.lower(), "VARCHAR") in ((column.lower(), kind) for column, kind in views[view]):
            message = (
                f"{view}.{name} is text and is used as {target}, so any other text fails the build"
            )
            fix = "Give both sides one type, or say what is meant with CAST or TRY_CAST."
            yield Finding("sql_operand_types", "error", message, where, fix)
            return


# Having DuckDB bind a query against empty tables, which finds what any rows would.


_SECONDS = 10
_OPEN_TYPES = ("VARCHAR[]", "STRUCT(_ VARCHAR)")
"""The stand-ins for a bare ARRAY and STRUCT, whose insides no contract declares."""

_OF_THE_TEXT = ("Binder", "Catalog", "Parser")
_NO_COLUMN = re.compile(
    r'(?:Referenced column|have a column named|[Cc]olumn) "?([^"\n]+?)"?'
    r"(?: not found| was not found| does not exist| in \w+ list not found|$)",
    re.MULTILINE,
)
_NO_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')


@dataclass(frozen=True, slots=True)
class Bound:
    shape: Shape | None
    """Of the result, if that could be told."""
    findings: tuple[Finding, ...] = ()

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def bind(context: Context, query: Query, views: Views) -> Bound:
    if is_spark(query.build):
        return _bind_in_spark(context, query, views)
    casts: dict[str, Finding] = {}
    try:
        with cursor_over(context, query, empty_tables(views), runs=False) as cursor:
            for select in selects_of(cursor, query.script):
                for finding in cast_findings(cursor, query, select, views):
                    # A view's cast comes again in the plan of each query that reads the view.
                    casts.setdefault(finding.message, finding)
            shape = tuple(_result_shape(cursor, query.script))
    except FluidError as error:
        return Bound(None, (_failure(query, views, error),))
    if _pivots_on_data(query):
        return not_bound(query, "the columns of a PIVOT without IN depend on the rows")
    return Bound(shape, tuple(casts.values()))


def _result_shape(cursor: Cursor, script: Script) -> list[tuple[str, str]]:
    """A view is slower to bind, and is what gives an error its line."""
    if script.query.is_select:
        with suppress(duckdb.Error):
            return shape_of(cursor, script.query.sql)
    return shape_of(cursor, define_result(cursor, replace(script, setup=())))


def _bind_in_spark(context: Context, query: Query, views: Views) -> Bound:
    try:
        with needs_extra("spark", "Spark SQL"):
            from fluid.engine.spark.session import is_lacking, result_shape
        return Bound(tuple(result_shape(context, query.script, views)))
    except SqlError as error:
        if is_lacking(error):
            fix = "If Spark has that, test it there with --fluid-spark-url."
            return not_bound(query, f"the server does not support it ({error.message})", fix)
        if query.has_stand_ins or _uses_open_type(query, views):
            return not_bound(query, f"a variable or a nested type is not known ({error.message})")
        message = f"the SQL of {query.contract.id} does not bind: {error.message}"
        finding = Finding("sql_does_not_bind", "error", message, error.location, "Correct the SQL.")
        return Bound(None, (finding,))
    except FluidError as error:
        return not_bound(query, error.message, error.fix)


def with_mismatches(query: Query, views: Views, bound: Bound) -> Bound:
    """Add how the result differs from the schema that its expose declares."""
    if bound.shape is None:
        return bound
    shape = bound.shape
    found = mismatches(shape, query.expose)
    if found and _uses_open_type(query, views):
        if any(name == "_" for name, _ in shape):
            return not_bound(query, "it unpacks a STRUCT whose fields no contract declares")
        unsure = tuple((name, '"NULL"' if kind == "VARCHAR" else kind) for name, kind in shape)
        found = mismatches(unsure, query.expose)
    unwaived = [each for each in found if waived(query.expose, each) is each]
    return Bound(shape, (*bound.findings, *unwaived))


def not_bound(query: Query, because: str, fix: str | None = None) -> Bound:
    message = f"the query of build {query.build.id!r} was not bound: {because}"
    where = query.script.query.location
    return Bound(None, (Finding("query_not_bound", "warning", message, where, fix),))


@contextmanager
def cursor_over(
    context: Context, query: Query, tables: dict[str, str], *, runs: bool
) -> Iterator[Cursor]:
    """A cursor in the build's own sandbox, which holds these tables."""
    script = query.script
    if is_spark(query.build):
        raise SqlError(
            "DuckDB does not run the SQL of a Spark build", location=script.query.location
        )
    definitions = [definition(script, name, sql) for name, sql in tables.items()]
    directory = sql_directory(context, query.contract, script)
    with (
        sandbox(context, script, directory, query.home) as cursor,
        _bounded(cursor, needed=runs or not script.is_one_select),
    ):
        try:
            if definitions:
                cursor.execute(";".join(definitions))
            yield cursor
        except duckdb.Error as error:
            raise explained(script.query, error, None) from None


@contextmanager
def _bounded(cursor: Cursor, *, needed: bool) -> Iterator[None]:
    """Earlier statements do run, and one that makes its own rows may never end."""
    if not needed:
        yield
        return
    timer = threading.Timer(_SECONDS, cursor.interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def empty_tables(views: Views) -> dict[str, str]:
    return {name: _empty(shape) for name, shape in views.items()}


def _empty(shape: Shape) -> str:
    cells = (f"CAST(NULL AS {kind}) AS {identifier(name)}" for name, kind in shape)
    return f"SELECT {', '.join(cells)} WHERE false"


def _failure(query: Query, views: Views, error: FluidError) -> Finding:
    if isinstance(error, SandboxError) and not query.has_stand_ins:
        return error.as_findings()[0]
    # An empty table of ours is a list of values to DuckDB.
    cause = error.message.strip().splitlines()[0].replace("Values list", "Table")
    column, table = _NO_COLUMN.search(cause), _NO_TABLE.search(cause)
    if doubt := _doubt(query, views, error, names_a_column=column is not None):
        return not_bound(query, f"{doubt} ({cause})").findings[0]
    if column:
        code, fix = "sql_unknown_column", _column_fix(column[1], views)
    elif table:
        code, fix = "sql_unknown_relation", _table_fix(table[1], query)
    else:
        code, fix = "sql_does_not_bind", dialect_fix(cause) or _other_fix(error.message)
    message = (
        f"the SQL of {query.contract.id} does not bind: {cause.partition(' Error: ')[2] or cause}"
    )
    return Finding(code, "error", message, _line_naming(column, query, error), fix)


def _line_naming(column: re.Match[str] | None, query: Query, error: FluidError) -> Location | None:
    """DuckDB gives no place for a name in USING or EXCLUDE, so look for it there."""
    statements = (*query.script.setup, query.script.query)
    own = next((each for each in statements if each.location == error.location), None)
    if column is None or own is None or "sql" in error.details:
        return error.location
    name = re.escape(column[1])
    named = re.search(rf"\b(using|exclude|replace|rename)\b[^)]*?\b{name}\b", own.sql, re.I)
    lines = own.sql.count("\n", 0, named.end()) if named else 0
    return Location(own.location.file, (own.location.line or 1) + lines)


def _doubt(query: Query, views: Views, error: FluidError, *, names_a_column: bool) -> str | None:
    """Why the failure may be one of our empty tables and stand-ins, and not of the SQL."""
    kind = error.message.partition(" Error: ")[0]
    if kind == "IO":
        return "a file that it names cannot be read"
    if not query.script.is_one_select and kind not in _OF_THE_TEXT:
        return "it does not run on empty tables"
    if _pivots_on_data(query) and kind != "Catalog":
        return "the columns of a PIVOT without IN depend on the rows"
    if names_a_column:
        return None
    if query.has_stand_ins:
        return "it uses a variable that is not set"
    if _uses_open_type(query, views) and kind != "Catalog":
        return "it looks into an ARRAY or STRUCT whose insides no contract declares"
    return None


def _pivots_on_data(query: Query) -> bool:
    statements = (*query.script.setup, query.script.query)
    return any(not each.is_select and "pivot" in tokens_of(each.sql) for each in statements)


def _uses_open_type(query: Query, views: Views) -> bool:
    names = {
        name.lower() for shape in views.values() for name, kind in shape if kind in _OPEN_TYPES
    }
    return bool(names and names.intersection(query.tokens))


def _column_fix(name: str, views: Views) -> str:
    known = [column for shape in views.values() for column, _ in shape if column != name]
    return f"{suggestion(name, known)} Correct the SQL, or declare the column upstream."


def _table_fix(name: str, query: Query) -> str:
    known = [*(entry.expose_id for entry in query.contract.consumes), *query.inputs]
    return f"{suggestion(name, known)} SQL reads an upstream by the exposeId of a consumes[] entry."


def _other_fix(message: str) -> str:
    if re.search(
        r"No function matches|Cannot (compare|mix|combine)|explicit (type )?cast", message
    ):
        return "Cast the operands to types that fit, or correct the upstream's declared type."
    hint = re.search(r"Did you mean .*\?", message)
    return f"{hint[0]} Correct the SQL." if hint else "Correct the SQL."

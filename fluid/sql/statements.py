"""Split a build's SQL into statements, find the tables it names, and refuse what it may not do."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

import duckdb

from fluid.contract.model import Consume
from fluid.contract.nodes import Node
from fluid.contract.placeholders import expand_for_build, placeholders_in
from fluid.core.context import Context, looks_secret
from fluid.core.errors import Location
from fluid.sql.connection import Cursor, Limits, parser_cursor
from fluid.sql.errors import SandboxError, SqlError, VariableNotSetError
from fluid.sql.quoting import literal

# What can be told from a statement's tokens, which DuckDB gives even where it gives no tree.


# DuckDB's parser reads these as spaces, and its tokenizer as letters.
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
# Any other name keeps its quotes, so that `")"` never counts as a parenthesis.
_QUOTED_WORD = re.compile(r'^"(\w+)"$')
_FILE_READERS = re.compile(r"read_\w+|parquet_\w+|sniff_csv|glob")
# These take a table's name as an expression, and a name may be a path.
_OPAQUE_SOURCE = re.compile(r"query_table|histogram_values|(from|join) histogram \(")
_FILE_NAME = re.compile(
    r"\.(csv|tsv|parquet|json|jsonl|ndjson|db|duckdb|gz|zst)\W*$", re.IGNORECASE
)


def tokens_of(sql: str) -> list[str]:
    """Names and keywords in lower case and unquoted; strings as written, with their quotes."""
    return list(_tokens(sql))


@lru_cache(maxsize=64)
def _tokens(sql: str) -> list[str]:
    text = _ODD_SPACES.sub(" ", sql)
    encoded = text.encode()
    starts = [*duckdb.tokenize(text), (len(encoded), None)]
    tokens = []
    for (start, kind), (end, _) in pairwise(starts):
        token = encoded[start:end].decode(errors="replace").strip()
        if kind == duckdb.token_type.string_const:
            tokens.append(token)
        elif kind != duckdb.token_type.comment:
            tokens.append(_QUOTED_WORD.sub(r"\1", token).lower())
    return tokens


def calls_in(tokens: list[str]) -> Iterator[tuple[int, str]]:
    """The position and name of each function call."""
    return ((at, name) for at, (name, after) in enumerate(pairwise(tokens)) if after == "(")


def enclosed(tokens: list[str], opening: int) -> list[str]:
    """The tokens directly inside the parenthesis at `opening`, less those nested deeper."""
    inside, depth = [], 0
    for index in range(opening, len(tokens)):
        token = tokens[index]
        depth += (token == "(") - (token == ")")
        if depth == 0:
            break
        if depth == 1 and token not in ("(", ")"):
            inside.append(token)
    return inside


def files_named(tokens: list[str]) -> list[str]:
    """The paths in `FROM 'file'` and in the first argument of `read_csv` and its kin."""
    found = [
        after
        for before, word, after in zip(["", *tokens], tokens, tokens[1:], strict=False)
        if word in ("from", "join") and before != "distinct" and "." in after
    ]
    found += [token for argument in _path_arguments(tokens) for token in argument]
    return [_unquoted(token) for token in found if token.startswith("'")]


def hides_files(tokens: list[str]) -> bool:
    """Whether a path may be computed, or stands where `files_named` does not look."""
    spelled = (token for argument in _path_arguments(tokens) for token in argument)
    if any(token[:1] not in "'[,]" for token in spelled):
        return True
    if _OPAQUE_SOURCE.search(" ".join(tokens)):
        return True
    named = files_named(tokens)
    if any(re.match(r"~|file:(?!///)", name) for name in named):
        return True
    dotted = (f".{token}" if before == "." else token for before, token in pairwise(tokens))
    return any(_FILE_NAME.search(token) and _unquoted(token) not in named for token in dotted)


def _path_arguments(tokens: list[str]) -> Iterator[list[str]]:
    """The tokens of the first argument of each call that reads files."""
    for at, name in calls_in(tokens):
        if _FILE_READERS.fullmatch(name):
            arguments = enclosed(tokens, at + 1)
            start = arguments.index("]") if arguments[:1] == ["["] and "]" in arguments else 0
            # Empty where it is all in parentheses, as a subquery is.
            yield arguments[: [*arguments, ","].index(",", start)] or ["("]


def _unquoted(token: str) -> str:
    return token[1:-1].replace("''", "'")


# The tables that a query names, from DuckDB's own parse tree.


def relations_in(cursor: Cursor, query: str) -> frozenset[tuple[str, str]] | None:
    """Each schema and name in lower case, less CTEs. None if DuckDB cannot give the tree."""
    [(text,)] = cursor.execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()
    try:
        tree = json.loads(text)
        return None if tree["error"] else frozenset(_tables(tree["statements"], frozenset()))
    except RecursionError:
        return None


def _tables(node: Any, ctes: frozenset[str]) -> Iterator[tuple[str, str]]:
    if isinstance(node, list):
        for item in node:
            yield from _tables(item, ctes)
    elif isinstance(node, dict):
        yield from _tables_of_map(node, ctes)


def _tables_of_map(node: dict[str, Any], ctes: frozenset[str]) -> Iterator[tuple[str, str]]:
    kind = node.get("type")
    if kind == "RECURSIVE_CTE_NODE":
        # Only the recursive half sees the CTE itself; the first half may read its namesake.
        yield from _tables(node["left"], ctes)
        yield from _tables({**node, "type": None, "left": None}, ctes | {node["cte_name"].lower()})
        return
    # Each CTE sees the ones before it, and the rest of the query sees them all.
    for entry in (node.get("cte_map") or {}).get("map", []):
        yield from _tables(entry["value"], ctes)
        ctes |= {entry["key"].lower()}
    if kind == "BASE_TABLE" and (node.get("schema_name") or node["table_name"].lower() not in ctes):
        yield (node.get("schema_name") or "").lower(), node["table_name"].lower()
    yield from _tables([child for key, child in node.items() if key != "cte_map"], ctes)


# What contract SQL may not do. DuckDB lets SQL write wherever it may read, so we refuse here.


QUERY_STARTS = frozenset(
    {"select", "from", "with", "values", "table", "(", "describe", "summarize"}
    | {"pivot", "unpivot", "pivot_wider", "pivot_longer"}
)
# `SET` gets as far as DuckDB, which allows a variable and refuses a setting.
_OTHER_STARTS = {"insert", "update", "delete", "merge", "truncate", "drop", "alter", "set", "reset"}
_CREATION = re.compile(
    r"create (or replace )?(temp |temporary )?(recursive |unique )?"
    r"(view|table|macro|function|type|schema|sequence|index)\b"
)
# These write logs or profiles, change the instance, take a pointer, or run SQL that we cannot see.
_REFUSED_FUNCTIONS = re.compile(
    r"query|json_execute_serialized_sql|(en|dis)able_(logging|profiling)|write_log"
    r"|truncate_duckdb_logs|(force_)?checkpoint|\w+_external_resource(_type)?"
    r"|\w+_grammar_extension|arrow_scan(_dumb)?|pandas_scan|python_(arrow_scan|map_function)"
)


def refusal_of(tokens: list[str]) -> str | None:
    """What this statement does that a build may not, if anything."""
    start = tokens[0]
    if start not in QUERY_STARTS | _OTHER_STARTS and not _CREATION.match(" ".join(tokens[:6])):
        return " ".join(tokens[: 2 if start == "create" else 1]).upper()
    if any(_starts_copy(tokens, at) for at, token in enumerate(tokens) if token == "copy"):
        return "COPY"
    # After these words, a name with a list of columns is a CTE's or an alias.
    called = (name for at, name in calls_in(tokens) if tokens[at - 1] not in ("with", "as"))
    return next((f"{name}()" for name in called if _REFUSED_FUNCTIONS.fullmatch(name)), None)


def _starts_copy(tokens: list[str], at: int) -> bool:
    """`(COPY ... TO ...)` as a CTE. A column may be named `copy` too."""
    if tokens[at - 1] != "(":
        return False
    # This takes `(copy SIMILAR TO x)` too, which cannot be told from a table named `similar`.
    return "to" in enclosed(tokens, at - 1)


# A frozen clock for SQL: temporary macros that shadow DuckDB's own, on one cursor alone.


_MACRO_TYPES = {
    "now": "TIMESTAMPTZ",
    "get_current_timestamp": "TIMESTAMPTZ",
    "transaction_timestamp": "TIMESTAMPTZ",
    "current_date": "DATE",
    "today": "DATE",
    "current_localtimestamp": "TIMESTAMP",
    "current_localtime": "TIME",
    "get_current_time": "TIMETZ",
}
_BUILT_ON_THEM = ("ago", "pg_conf_load_time", "pg_postmaster_start_time")
_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


def reads_clock(tokens: list[str]) -> bool:
    called = {name for _, name in calls_in(tokens)}
    return bool(
        _KEYWORDS & set(tokens) or called & {*_MACRO_TYPES, *_BUILT_ON_THEM} or clock_escape(tokens)
    )


def clock_escape(tokens: list[str]) -> str | None:
    """A call that would see the real time in spite of the macros."""
    for at, name in calls_in(tokens):
        is_qualified = tokens[at - 1] == "."
        if name in _MACRO_TYPES and is_qualified:
            return f"{name}() with a schema before it"
        if name == "age" and _argument_count(tokens, at) + is_qualified == 1:
            return "age() with one argument"
    return None


def freeze(cursor: Cursor, moment: datetime) -> None:
    wall_clock = f"TIMESTAMP '{moment.astimezone(UTC).replace(tzinfo=None)}'"
    cursor.execute(
        ";".join(
            f'CREATE TEMP MACRO "{name}"() AS CAST({wall_clock} AS {kind})'
            for name, kind in _MACRO_TYPES.items()
        )
    )


def _argument_count(tokens: list[str], at: int) -> int:
    inside = enclosed(tokens, at + 1)
    return inside.count(",") + 1 if inside else 0


# Functions that DuckDB lacks, and by which SQL shows that it was written for another engine.


_NO_FUNCTION = re.compile(r'Function with name "?(\w+)"? does not exist', re.IGNORECASE)
FUNCTIONS_OF = {
    "BigQuery": """
        safe_divide safe_add safe_subtract safe_multiply ieee_divide format_date format_datetime
        format_timestamp parse_date parse_datetime parse_timestamp timestamp_add timestamp_sub
        timestamp_diff timestamp_trunc datetime_add datetime_sub datetime_diff datetime_trunc
        generate_array generate_date_array generate_uuid regexp_contains farm_fingerprint
        to_json_string json_extract_scalar json_extract_array logical_and logical_or
        approx_quantiles array_concat_agg contains_substr initcap timestamp_seconds
        timestamp_millis unix_date unix_seconds unix_millis
    """.split(),  # noqa: SIM905 - a list would take a line for each
    "Spark": """
        date_format to_date add_months months_between from_unixtime unix_timestamp try_divide
        try_to_timestamp from_utc_timestamp to_utc_timestamp collect_list collect_set explode
        explode_outer posexplode get_json_object named_struct nvl nvl2 percentile_approx
        substring_index array_join sort_array size sha2 xxhash64 pmod format_number regexp_like
        initcap timestamp_seconds timestamp_millis unix_date unix_seconds unix_millis
    """.split(),  # noqa: SIM905
}


def dialect_fix(message: str) -> str | None:
    """What to do about DuckDB's error, if it is over a function of BigQuery or Spark."""
    name = found[1].lower() if (found := _NO_FUNCTION.search(message)) else ""
    if not (dialects := [dialect for dialect, names in FUNCTIONS_OF.items() if name in names]):
        return None
    other = ", or set `engine: spark` on the build" if "Spark" in dialects else ""
    return (
        f"{name}() is {' and '.join(dialects)} SQL, and DuckDB runs this query wherever its rows"
        f" land. Write it in DuckDB's dialect{other}."
    )


# A build's SQL, split into statements and checked before any of it runs.


_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_SAMPLING = re.compile(r"\b(using sample|tablesample)\b")
_EXCERPT = re.compile(r"\s*\nLINE (\d+):.*", re.DOTALL)
_PART_OF_SECRET = re.compile(r"\w{4,}")
_KINDS = {"SELECT", "MULTI", "CREATE", "CREATE_FUNC", "DROP", "ALTER", "SET", "VARIABLE_SET"}
_KINDS |= {"INSERT", "UPDATE", "DELETE", "MERGE_INTO"}


@dataclass(frozen=True, slots=True)
class Statement:
    sql: str = field(repr=False)
    location: Location
    """Of its first line."""
    is_select: bool = True
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The values that were put in for secret variables."""

    def failure(self, error: duckdb.Error, lines_added: int | None = 0) -> SqlError:
        """DuckDB's error, at its line in the contract.

        `lines_added` were put before the statement; None if the error is of a query around it.
        """
        message, lines = self.scrubbed(str(error)), self.scrubbed(self.sql).split("\n")
        excerpt, fix = _EXCERPT.search(message), dialect_fix(message)
        if excerpt is None or lines_added is None:
            return SqlError(_EXCERPT.sub("", message), location=self.location, fix=fix)
        index = min(max(int(excerpt[1]) - 1 - lines_added, 0), len(lines) - 1)
        where = Location(self.location.file, (self.location.line or 1) + index)
        failure = SqlError(message[: excerpt.start()], location=where, fix=fix)
        failure.details["sql"] = lines[index].strip()
        return failure

    def scrubbed(self, text: str) -> str:
        """An engine may quote a secret in another case, or only its part up to a quote."""
        parts = [part for secret in self.secrets for part in _PART_OF_SECRET.findall(secret)]
        known = sorted({*self.secrets, *parts}, key=len, reverse=True)
        return re.sub("(?i)" + "|".join(map(re.escape, known)), "<secret>", text) if known else text


@dataclass(frozen=True, slots=True)
class Script:
    setup: tuple[Statement, ...]
    query: Statement
    """The last statement, whose rows land."""
    relations: frozenset[str] | None
    """The tables that it reads, in lower case. None if that cannot be told before it runs."""
    files: tuple[str, ...]
    """The paths that it names, as written."""
    reads_clock: bool
    clock_escape: str | None
    is_random: bool
    hides_files: bool = False
    """It may read files other than `files`."""
    qualified: frozenset[str] = frozenset()
    """`product.expose`, in lower case, for each table that it may name as `"product".expose`."""

    @property
    def is_one_select(self) -> bool:
        return not self.setup and self.query.is_select

    def reads(self, name: str) -> bool:
        return self.relations is None or name.lower() in self.relations

    def views_of(
        self, entries: Sequence[Consume], bound: Collection[str]
    ) -> list[tuple[str, Consume]]:
        """Each name by which it reads an entry. `bound` has the inputs' names, in lower case."""
        by_product = [(f"{entry.product_id}.{entry.expose_id}", entry) for entry in entries]
        views = [(name, entry) for name, entry in by_product if name.lower() in self.qualified]
        uses = Counter(entry.expose_id.lower() for entry in dict(by_product).values())
        told_apart = {e.expose_id.lower() for _, e in views if uses[e.expose_id.lower()] > 1}
        plain = (e for e in entries if e.expose_id.lower() not in {*bound, *told_apart})
        return [*((e.expose_id, e) for e in plain if self.reads(e.expose_id)), *views]


def script_of(context: Context, node: Node) -> Script:
    """The script in a contract's or a scenario's `sql` value."""
    return _parse(statement_of(context, node), Limits.of(context))


def statement_of(context: Context, node: Node) -> Statement:
    """The whole text with its variables put in, not yet parsed."""
    text = str(node.value)
    # In YAML, a block of several lines starts below its key.
    starts_below = "\n" in text and node.file.suffix.lower() in (".yaml", ".yml")
    values = (context.variables.get(name) for name in placeholders_in(text) if looks_secret(name))
    where = Location(node.file, node.line + starts_below)
    sql = expanded(context, text, "the SQL", where)
    return Statement(sql, where, secrets=tuple(filter(None, values)))


def expanded(context: Context, text: str, user: str, start: Location) -> str:
    """The text with its variables put in. An unset salt or filter would change the rows."""
    for name in placeholders_in(text):
        if name not in context.variables:
            line = (start.line or 1) + text.count("\n", 0, text.index(f"env.{name}"))
            raise VariableNotSetError(name, user, replace(start, line=line))
    return expand_for_build(text, context.variables)


@lru_cache(maxsize=2048)
def _parse(whole: Statement, limits: Limits) -> Script:
    sql = whole.sql
    with parser_cursor(limits) as cursor:
        statements = _split(cursor, whole)
        tokens = tokens_of(sql.strip())
        called = {name for _, name in calls_in(tokens)}
        is_plain = all(each.is_select for each in statements) and "query_table" not in called
        tables = relations_in(cursor, sql) if is_plain else None
        schemas = _dotted(tokens) if tables is None else tables
        return Script(
            setup=tuple(statements[:-1]),
            query=statements[-1],
            relations=None if tables is None else frozenset(name for _, name in tables),
            files=tuple(dict.fromkeys(files_named(tokens))),
            reads_clock=reads_clock(tokens),
            clock_escape=clock_escape(tokens),
            is_random=bool(called & _RANDOM) or _SAMPLING.search(" ".join(tokens)) is not None,
            hides_files=hides_files(tokens),
            qualified=frozenset(f"{schema}.{name}" for schema, name in schemas if schema),
        )


def _dotted(tokens: list[str]) -> list[tuple[str, str]]:
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return [(first.strip('"'), last.strip('"')) for first, dot, last in triples if dot == "."]


def _split(cursor: Cursor, whole: Statement) -> list[Statement]:
    if "\0" in whole.sql:
        raise SqlError("the SQL holds a NUL character", location=whole.location, fix="Use chr(0).")
    try:
        parsed = cursor.extract_statements(whole.sql)
    except duckdb.Error as error:
        raise whole.failure(error) from None
    statements, offset, ends_in_query = [], 0, False
    for each in parsed:
        text, kind = each.query.strip(), each.type.name
        offset = max(whole.sql.find(text, offset), offset)
        line = (whole.location.line or 1) + whole.sql.count("\n", 0, offset)
        where = replace(whole.location, line=line)
        statements.append(Statement(text, where, kind == "SELECT", whole.secrets))
        tokens = tokens_of(text) or [kind.lower()]
        _refuse_unsafe(statements[-1], tokens, kind)
        ends_in_query = kind in ("SELECT", "MULTI") and tokens[0] in QUERY_STARTS
    if not ends_in_query:
        where = (statements or [whole])[-1].location
        raise SqlError("the SQL ends without a query", location=where, fix="End it with a SELECT.")
    return statements


def _refuse_unsafe(statement: Statement, tokens: list[str], kind: str) -> None:
    if what := refusal_of(tokens) or (None if kind in _KINDS else kind):
        raise SandboxError(
            f"contract SQL may not use {what}",
            location=statement.location,
            why="a build writes only its own binding, and runs with its settings locked",
            fix="Create views, tables and macros, and end with the SELECT whose rows should land.",
        )

"""SQL builds as versions that a search can run: rows in, rows out, no landing.

A table is named `PRODUCT/EXPOSE`, or `PRODUCT/INPUT` for an entry of `parameters.inputs`, as in a
scenario's `given`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import duckdb

from fluid.core.errors import Finding, FluidError, errors_in
from fluid.engine.bounds import RunawayError, bounded
from fluid.engine.executors.duckdb import as_declared, opened, results
from fluid.engine.resolved import Execution, Landing
from fluid.engine.rules import Check, broken_rules, checks_of, no_check
from fluid.engine.sql.incremental import THIS
from fluid.engine.sql.resolve import SqlBuild, Stage
from fluid.search.domains import Input, Source
from fluid.search.results import Result, fetched
from fluid.sql.clauses import with_rounding_nudged, with_ties_broken
from fluid.sql.connection import Cursor, shape_of
from fluid.sql.facts import Facts, facts_of
from fluid.sql.quoting import Rows, Shape
from fluid.sql.sandbox import definition, over_parameters
from fluid.sql.statements import Script, Statement, reads_clock, tokens_of
from fluid.sql.tree import SqlTree

NOT_IDEMPOTENT = "incremental_not_idempotent"

_RESULTS_KEPT = 16


@dataclass(eq=False)
class Step:
    """One SQL build, run in its sandbox and cast as declared."""

    build: SqlBuild
    reads: Mapping[str, str]
    """The table behind each view, by the view's name."""
    site: Execution
    _results: dict[str, dict[str, Result]] = field(default_factory=dict, repr=False)
    _columns: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False, repr=False)
    _shortcuts: dict[object, "_Shortcut | None"] = field(
        default_factory=dict, init=False, repr=False
    )

    def table_of(self, landing: Landing) -> str:
        return f"{self.build.contract.id}/{landing.expose.id}"

    def unjudged(self) -> "Step":
        """The same build, for a search that asks for its rows and not for the rules they break."""
        return Step(self.build, self.reads, replace(self.site, judged=no_check))

    def facts(self, views: Mapping[str, Facts]) -> dict[str, Facts]:
        """Of each table that it lands."""
        known, landed = {name.lower(): facts for name, facts in views.items()}, {}
        for stage in self.build.stages:
            facts = facts_of(SqlTree(_text_of(stage.script)), known)
            facts.reads_clock |= stage.script.reads_clock
            known |= {name.lower(): facts for name in stage.names}
            if stage.landing:
                landed[self.table_of(stage.landing)] = facts
        return landed

    def run(self, views: Mapping[str, Result], given: Input) -> dict[str, Result]:
        """At the clock of `given`, and varied as it asks. An input that `views` lacks is a file."""
        shapes = tuple((name, rows.columns, rows.types) for name, rows in views.items())
        stages = tuple(_varied(stage, given) for stage in self.build.stages)
        if stages != self.build.stages:
            build, kind = replace(self.build, stages=stages), (shapes, given.repeat, given.nudge)
            varied = self._run(build, views, given.now, kind)
            # The rewriting may not bind, and renames a column that has no alias.
            if all(rows.columns == self._columns.get(name) for name, rows in varied.items()):
                return varied
        if given.repeat:
            return self._run(self.build, views, given.now, shapes)
        cells = [rows.as_json() for rows in views.values()]
        key = repr((shapes, cells, self.build.script.reads_clock and given.now))
        if key not in self._results:
            landed = self._run(self.build, views, given.now, shapes)
            self._columns |= {name: rows.columns for name, rows in landed.items() if rows.columns}
            self._results = dict([*list(self._results.items())[-_RESULTS_KEPT:], (key, landed)])
        return self._results[key]

    def _run(
        self,
        build: SqlBuild,
        views: Mapping[str, Result],
        now: datetime,
        kind: Hashable = None,
        earlier: Result | None = None,
    ) -> dict[str, Result]:
        """It may take a shortcut that an earlier run of its `kind` found: same SQL, same shapes."""
        frozen = None if build.script.clock_escape else now.replace(tzinfo=UTC)
        site = replace(self.site, context=replace(self.site.context, frozen_time=frozen))
        files = tuple(each for each in build.inputs if each.name not in views)
        alone = replace(build, upstreams=(), inputs=files)
        try:
            with bounded(site.context, "the SQL", build.script.query.location, site.staging):
                shortcut = self._shortcuts.get(kind)
                if shortcut and (result := shortcut.result(alone, site, views)):
                    return {self.table_of(build.landings[0]): result}
                landed = self._run_in_steps(alone, site, views, kind, earlier)
        except FluidError as error:
            findings = tuple(error.as_findings())
            reason = "; ".join(finding.message for finding in findings)
            is_runaway = isinstance(error, RunawayError)
            failure = Result(error=reason, is_runaway=is_runaway, findings=findings)
            return {self.table_of(landing): failure for landing in build.landings}
        if build.incremental and earlier is None and site.judged is not no_check:
            return {name: self._twice(build, views, now, rows) for name, rows in landed.items()}
        return landed

    def _run_in_steps(
        self,
        build: SqlBuild,
        site: Execution,
        views: Mapping[str, Result],
        kind: Hashable,
        earlier: Result | None,
    ) -> dict[str, Result]:
        with opened(build, site) as (cursor, diagnose):
            for name, view in views.items():
                cursor.execute(definition(build.script, name, view.as_sql(), "TABLE"))
            if earlier:
                cursor.execute(f"CREATE OR REPLACE TEMP VIEW {THIS} AS {earlier.as_sql()}")
            return {
                self.table_of(landing): self._landed(site, cursor, landing, rows, query, kind)
                for landing, rows, query in results(build, cursor, diagnose)
            }

    def _twice(
        self, build: SqlBuild, views: Mapping[str, Result], now: datetime, first: Result
    ) -> Result:
        """An incremental build may be retried, so on the same rows it must change nothing."""
        if first.findings or not first.rows:
            return first
        [second] = self._run(build, views, now, earlier=first).values()
        is_merge = build.incremental and build.incremental.key
        kept = set(map(repr, first.rows if is_merge else ()))
        if second.error is not None:
            outcome = f"fail: {second.error}"
        elif count := sum(repr(row) not in kept for row in second.rows):
            outcome = f"{'change' if is_merge else 'add'} {count} row(s)"
        else:
            return first
        message, where = f"a second run on the same rows would {outcome}", build.script.query
        return replace(first, findings=(Finding(NOT_IDEMPOTENT, "error", message, where.location),))

    def _landed(
        self,
        site: Execution,
        cursor: Cursor,
        landing: Landing,
        rows: Rows,
        query: Statement,
        kind: Hashable,
    ) -> Result:
        expose, now = landing.expose, site.context.now()
        with as_declared(site, cursor, rows, expose, query) as typed:
            shape = shape_of(cursor, typed.sql)
            result = fetched(cursor, typed.sql, shape)
        if kind is not None and kind not in self._shortcuts and self.build.is_one_query:
            casts = typed.sql.removesuffix(f"({rows.sql})")
            checks = filter(site.judged, checks_of(expose, now))
            self._shortcuts[kind] = _Shortcut.of(query, casts, shape, list(checks))
        if not result.rows or site.judged is no_check:
            return result
        broken = broken_rules(cursor, result.as_sql(), expose, now, site.judged, sensitive=None)
        return replace(result, findings=tuple(errors_in(broken)))


@dataclass(frozen=True, slots=True)
class _Shortcut:
    """A build's inputs, query, casts and rules as one statement, which is planned only once.

    It only tells that all went well. Whatever fails or breaks a rule is run again the usual way.
    """

    sql: str
    shape: Shape

    @classmethod
    def of(
        cls, query: Statement, casts: str, shape: Shape, checks: list[Check]
    ) -> "_Shortcut | None":
        offences = [f"({check.offends})" for check in checks]
        if not all(check.offends for check in checks) or reads_clock(tokens_of(" ".join(offences))):
            return None
        typed = f"{casts}(\n{query.sql.rstrip(';')}\n)"
        if offences:
            # QUALIFY, since a check of a key has a window in it.
            test = f"CASE WHEN {' OR '.join(offences)} THEN error('') ELSE row_number() OVER () END"
            typed = f"FROM ({typed}) QUALIFY {test} > 0"
        return cls(typed, shape) if casts.endswith("FROM ") else None

    def result(
        self, build: SqlBuild, site: Execution, views: Mapping[str, Result]
    ) -> Result | None:
        sql, arguments = over_parameters(self.sql, views)
        with opened(build, site, only_selects=True) as (cursor, _):
            try:
                return fetched(cursor, sql, self.shape, arguments)
            except duckdb.InterruptException:
                raise
            except duckdb.Error:
                return None


class Feed(NamedTuple):
    """How a chain takes one of its tables from an `Input`."""

    table: str
    """Its name there, which is the newer version's."""
    columns: tuple[str, ...]
    """The names there of the shape's columns."""
    shape: Result

    def rows_in(self, given: Input) -> Result:
        rows = [tuple(row[name] for name in self.columns) for row in given.tables[self.table]]
        return replace(self.shape, rows=rows)


@dataclass(frozen=True)
class Chain:
    """The steps from some given tables to one output."""

    output: str
    steps: Mapping[str, Step]
    """By each table that is built."""
    feeds: Mapping[str, Feed]

    def __call__(self, given: Input) -> Result:
        return self._rows(self.output, given, {})

    def results(self, given: Input) -> dict[str, Result]:
        """Of each table that it builds."""
        known: dict[str, Result] = {}
        return {table: self._rows(table, given, known) for table in self.steps}

    def facts(self, sources: Mapping[str, Source]) -> Facts:
        """Of its output, over the tables of a search."""
        return self._facts(self.output, self._given_facts(sources))

    def all_facts(self, sources: Mapping[str, Source]) -> list[Facts]:
        known = self._given_facts(sources)
        return [self._facts(table, known) for table in self.steps]

    def _given_facts(self, sources: Mapping[str, Source]) -> dict[str, Facts]:
        known = {name: Facts.of_table(name, s.domains) for name, s in sources.items() if s.is_fixed}
        for name, feed in self.feeds.items():
            cells = Facts.of_table(feed.table, feed.columns)
            own = zip(feed.shape.columns, cells.columns.values(), strict=True)
            known[name] = replace(cells, columns={column.lower(): cell for column, cell in own})
        return known

    def _facts(self, table: str, known: dict[str, Facts]) -> Facts:
        if table not in known and (step := self.steps.get(table)):
            prefix = f"{step.build.contract.id}/"
            views = {
                name: known[prefix + name]
                for name in step.build.script.files
                if prefix + name in known
            }
            views |= {view: self._facts(name, known) for view, name in step.reads.items()}
            known |= step.facts(views)
        return known.get(table) or Facts()

    def _rows(self, table: str, given: Input, known: dict[str, Result]) -> Result:
        if table in self.feeds:
            return self.feeds[table].rows_in(given)
        if table not in known:
            step = self.steps[table]
            read = {v: t for v, t in step.reads.items() if t in self.feeds or t in self.steps}
            views = {view: self._rows(name, given, known) for view, name in read.items()}
            for view, rows in views.items():
                if rows.error is not None:
                    return replace(rows, error=f"{read[view]}: {rows.error}")
            known |= step.run(views, given)
        return known[table]


def _text_of(script: Script) -> str:
    return "\n;\n".join(each.sql for each in (*script.setup, script.query))


def _varied(stage: Stage, given: Input) -> Stage:
    if not (given.repeat or given.nudge):
        return stage
    script = stage.script
    *setup, query = (
        replace(each, sql=_rewritten(each.sql, given.repeat, given.nudge))
        for each in (*script.setup, script.query)
    )
    return replace(stage, script=replace(script, setup=tuple(setup), query=query))


@lru_cache(maxsize=64)
def _rewritten(sql: str, repeat: int, nudge: int) -> str:
    if repeat:
        return with_ties_broken(SqlTree(sql), descending=repeat == 2)
    return with_rounding_nudged(SqlTree(sql), up=nudge > 0)

"""The `generated` item: a product keeps its contract on any rows that its upstreams allow."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from fluid.analysis.comparison_report import dependence_text
from fluid.analysis.queries import declared_shape
from fluid.contract.model import Expose
from fluid.contract.types import MAX_PRECISION, Family
from fluid.core.errors import Finding, FluidError
from fluid.engine.resolved import ResolvedBuild
from fluid.engine.rules import row_checks
from fluid.scenarios.writer import FoundCase
from fluid.search.chains import NOT_IDEMPOTENT, Chain, Step
from fluid.search.domains import Input, Source, source_of
from fluid.search.generator import Generator
from fluid.search.pipelines import Pipeline
from fluid.search.repeatability import CAUSES, Repeater, is_waived
from fluid.search.results import Result
from fluid.search.shrinking import shrink
from fluid.search.values import comparable, moment_from
from fluid.workspace.workspace import Workspace

_LEAST_SHARE_WITH_ROWS = 0.03
_BUILDS_TO_JUDGE_REACH = 100
_SINGLE_DRAWS = 20
_DRAWS_IN_A_BUILD = 8
"""After the single ones. A build costs the same for a few rows as for a hundred."""
_LEAST_REPEATED = 6

_OVERFLOW = re.compile(r"overflow|value is out of range|cast value -?[\d.e+]+ to DECIMAL", re.I)
_NOT_A_NUMBER = re.compile(r"value -?(inf|nan)\b", re.I)
_WRONG_SHAPE = re.compile(r"Binder Error|but the rows hold")


def check_generated(workspace: Workspace, file: Path, examples: int, seed: str) -> list[Finding]:
    """One seed always tries the same rows."""
    findings = []
    try:
        contract = workspace.contract(file)
        with TemporaryDirectory(prefix="fluid-") as scratch:
            pipeline = Pipeline(workspace, None, Path(scratch), judged=row_checks)
            builds = {id(b): (table, b) for table, b in pipeline.builds(contract.id).items()}
            for table, build in builds.values():
                findings += _check_build(pipeline, table, build, examples, seed)
    except FluidError as error:
        findings += error.as_findings()
    return [replace(finding, product=workspace.index.id_of(file)) for finding in findings]


def _check_build(
    pipeline: Pipeline, table: str, build: ResolvedBuild | FluidError, examples: int, seed: str
) -> list[Finding]:
    if isinstance(build, FluidError):
        raise build
    step = pipeline.step(table)
    if step is None:
        return (
            []
            if build.build.pattern == "acquisition"
            else [_not_drawn(build, "DuckDB does not run it")]
        )
    chain, sources = pipeline.alone(table)
    if not chain.feeds:
        return [_not_drawn(build, "it reads only files of the repository")]
    search = _Search(step, chain, Generator(sources, chain.all_facts(sources), seed=seed))
    # What stops the build on no rows at all would stop it on any, and needs no case.
    empty = search.trial(Input({name: [] for name in chain.feeds}))
    if empty.failures and not empty.rows:
        return list(empty.failures)
    findings = search.findings(examples)
    return findings or list(_unrepeatable(step, chain, sources, examples, seed))


def _unrepeatable(
    step: Step, chain: Chain, sources: Mapping[str, Source], examples: int, seed: str
) -> Iterator[Finding]:
    """A warning, since it may be old. `behaviour` fails the change that brings one."""
    inputs = max(_LEAST_REPEATED, examples // _DRAWS_IN_A_BUILD)
    chain = replace(chain, steps=dict.fromkeys(chain.steps, step.unjudged()))
    for landing, cause in product(step.build.landings, CAUSES):
        own, expose = replace(chain, output=step.table_of(landing)), landing.expose
        repeater = Repeater(own, Generator(sources, [own.facts(sources)], seed=seed), inputs)
        if found := repeater.beyond(None, cause, partial(is_waived, expose, cause)):
            message, rows = f"in {expose.id}, {found.summary}", dependence_text(found)
            where = step.build.script.query.location
            yield Finding(found.code, "warning", message, where, found.fix, rows=rows)


@dataclass(frozen=True, slots=True)
class _Trial:
    rows: int
    failures: tuple[Finding, ...]
    excuse: Finding | None
    """Why the build stopped, if the draw and not the product is to blame."""


class _Search:
    def __init__(self, step: Step, chain: Chain, generator: Generator) -> None:
        self._step = step
        self._chain = chain
        self._generator = generator
        self._exposes = [landing.expose for landing in step.build.landings]

    def findings(self, draws: int) -> list[Finding]:
        trials: list[_Trial] = []
        given = Input({name: [] for name in self._chain.feeds})
        while not (trial := self.trial(given)).failures:
            trials.append(trial)
            if draws <= 0 and not (_is_hollow(trials) and len(trials) < _BUILDS_TO_JUDGE_REACH):
                return [self._no_rows(trials)] if _is_hollow(trials) else []
            # One row that overflows hides what all the others would show.
            families = 1 if trial.excuse else _DRAWS_IN_A_BUILD
            is_single = len(trials) <= _SINGLE_DRAWS
            draws -= 1 if is_single else families
            given = self._generator.draw(None if is_single and not trial.excuse else families)
        given = shrink(given, self._generator, lambda each: bool(self.trial(each).failures))
        return self._with_case(self.trial(given).failures or trial.failures, given)

    def trial(self, given: Input) -> _Trial:
        results = self._chain.results(given).values()
        self._generator.note(given, (each for result in results for each in result.features()))
        findings = list(dict.fromkeys(each for result in results for each in result.findings))
        failures = tuple(finding for finding in findings if not self._is_excused(finding))
        rows = sum(len(result.rows) for result in results)
        return _Trial(rows, failures, findings[0] if findings and not failures else None)

    def _is_excused(self, finding: Finding) -> bool:
        if finding.code == "column_value_does_not_fit":
            return _is_too_large(finding, self._exposes)
        if _OVERFLOW.search(finding.message):
            return not _NOT_A_NUMBER.search(finding.message)
        # The contract does not give the shape of a bare ARRAY or STRUCT, so ours may be wrong.
        domains = (d for source in self._generator.drawn.values() for d in source.domains.values())
        is_guess = any(each.type.family in (Family.ARRAY, Family.STRUCT) for each in domains)
        return is_guess and bool(_WRONG_SHAPE.search(finding.message))

    def _with_case(self, failures: Sequence[Finding], given: Input) -> list[Finding]:
        *others, last = failures
        subject, is_rule, _ = last.message.partition(": expected ")
        id = self._step.build.contract.id
        name = subject.replace(" breaks ", " meets ", 1) if is_rule else f"{id} builds"
        text = self._case_text(name.replace("`", ""), given)
        advice = "Handle such rows in the SQL, rule them out upstream, or relax this contract."
        if last.code == NOT_IDEMPOTENT:
            text = _built_twice(self._case_text(f"{id} can run again", given, has_rows=True), id)
            advice = (
                "Leave out the rows that `this` holds already, or give them unchanged to a merge."
            )
        case = textwrap.indent(text, "  ")
        fix = (
            f"{advice}\n\n"
            "The upstream contracts allow these rows. Paste the case into a scenario file:\n\n"
        )
        return [
            *(replace(each, fix=None) for each in others),
            replace(last, fix=fix + case.rstrip()),
        ]

    def _case_text(self, name: str, given: Input, *, has_rows: bool = False) -> str:
        build = self._step.build
        expected = self._chain.results(given) if has_rows else {}
        tables = {name: feed.rows_in(given) for name, feed in self._chain.feeds.items()}
        cells = ((table, column) for table, rows in tables.items() for column in rows.columns)
        return FoundCase(
            name,
            tables,
            {table: expected.get(table) for table in map(self._step.table_of, build.landings)},
            now=given.now if build.script.reads_clock else None,
            causes=[cell for cell in cells if self._generator.reads(*cell)],
        ).as_yaml()

    def _no_rows(self, trials: Sequence[_Trial]) -> Finding:
        empty = sum(trial.rows == 0 for trial in trials)
        message = f"{empty} of {len(trials)} draws gave no rows, so the contract was hardly tested"
        excuses = [trial.excuse.message for trial in trials if trial.excuse]
        if len(excuses) * 2 > len(trials):
            message += f"; most stopped with: {excuses[-1]}"
        fix = "Check the joins and filters. Sample rows upstream that pass them guide the draws."
        where = self._step.build.script.query.location
        return Finding("generated_no_rows", "error", message, where, fix)


def _built_twice(case: str, product: str) -> str:
    """The same case as steps. It is changed as YAML nodes, so that each cell keeps its spelling."""
    document = yaml.compose(case)
    outline = {"steps": [{}, {"build": product}, {"build": product}, {}]}
    steps = yaml.compose(yaml.safe_dump(outline))
    assert document and steps
    [entry] = document.value
    parts = {key.value: (key, value) for key, value in entry.value}
    [(key, listed)] = steps.value
    for step, name in ((listed.value[0], "given"), (listed.value[-1], "expect")):
        step.value, step.flow_style = [parts.pop(name)], False
    entry.value = [*parts.values(), (key, listed)]
    return str(yaml.serialize(document, allow_unicode=True))


def _is_hollow(trials: Sequence[_Trial]) -> bool:
    return sum(trial.rows > 0 for trial in trials) < _LEAST_SHARE_WITH_ROWS * len(trials)


def _is_too_large(finding: Finding, exposes: Sequence[Expose]) -> bool:
    """Lost decimals are the product's fault; too many digits before the point are ours."""
    for expose, column in ((e, column) for e in exposes for column in e.columns):
        if finding.message.startswith(f"{expose.id}.{column.name} is declared "):
            number = comparable(column.type, finding.message.rpartition(" ")[2])
            if column.type.family is not Family.DECIMAL:
                return number is not None
            precision, scale = (*(column.type.parameters or [MAX_PRECISION]), 0)[:2]
            return number is not None and abs(number) >= 10 ** (precision - scale)
    return False


def _not_drawn(build: ResolvedBuild, because: str) -> Finding:
    message = f"no rows were drawn for build {build.build.id!r}: {because}"
    return Finding("generated_nothing_drawn", "warning", message, build.build.node.location)


def stand_in_rows(expose: Expose, count: int, now: datetime) -> str | None:
    """A query of rows that meet the contract, and join those of any other such table.

    None if the expose declares no columns.
    """
    if not (shape := declared_shape(expose.columns)):
        return None
    generator = Generator({"rows": source_of(shape, expose)}, now=moment_from(now))
    return Result.of(shape, generator.numbered(count).tables["rows"]).as_sql()

"""The `mutants` item: a product's cases are played on its SQL with one slip at a time."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fluid.api import (
    Case,
    Finding,
    FluidError,
    NoRows,
    PlayedCase,
    ResolvedBuild,
    Result,
    Rewrite,
    depends_on_rows_alone,
    file_beside,
    moment_from,
    name_of,
    read_cases,
    score_cases,
    short_path,
)
from pytest_fluid.checks import Subject
from pytest_fluid.errors import Failure
from pytest_fluid.harness import Harness
from pytest_fluid.record import Record
from pytest_fluid.report.results import percent_caught
from pytest_fluid.scenario.runner import CaseRunner

_MOST_ROWS_IN_MEMORY = 2000


def check_mutants(subject: Subject) -> list[Finding]:
    harness, product = subject.harness, subject.workspace.contract(subject.file, "local").id
    cases = list(cases_reaching(harness, subject.workspace.root, subject.file))
    plays = [harness.once(("play", id(case)), partial(_play, harness, case)) for case in cases]
    passing = [play.case for play in sorted(filter(None, plays), key=lambda play: play.seconds)]
    file = file_beside(subject.file, "recorded")
    others = [case.setup.variables for case in cases if case.setup.variables]
    varied = ((harness.origin(subject.workspace.root, each).workspace, each) for each in others)
    play = partial(_play_found, harness)
    score = score_cases(
        subject.workspace, varied, product, passing, file, play, with_edges=subject.record.updates
    )
    subject.record.mutants = record = score.as_plain()
    record["failing_cases"] = plays.count(None)
    if score.pins and subject.record.updates:
        subject.record.additions.append([str(file), score.added_text(file), len(score.pins)])
        record["is_written"] = True
    elif percent_caught(record) < harness.settings.mutate_min:
        start = harness.config.invocation_params.dir
        headline = f"{len(record['survivors'])} mutant(s) of {product} survive its cases"
        survivors = score.survivors_text(start)
        advice = f"--fluid-update adds these cases to {short_path(file, start)}."
        raise Failure(headline, f"{survivors}\n\n{advice}")
    return []


def cases_reaching(harness: Harness, root: Path, file: Path) -> Iterator[Case]:
    """Those that may build this contract, whether or not they are selected in this run."""
    for case in harness.once(("cases", root), lambda: list(_cases_of(harness, root))):
        origin = harness.origin(root, case.setup.variables)
        named = (f for id in case.products() for f in origin.workspace.index.files_of(id))
        has_query = any(isinstance(step, NoRows) for step in case.steps)
        if has_query or any(file in origin.needs(each, _env_of(case)) for each in named):
            yield case


def _cases_of(harness: Harness, root: Path) -> Iterator[Case]:
    for file in harness.layout.scenario_files(root):
        # The file's own collection reports what is wrong with it.
        with suppress(FluidError):
            cases = (case for case in read_cases(file) if not (case.skip or case.xfail))
            yield from (case for case in cases if case.setup.root == root)


def _env_of(case: Case) -> str:
    return "local" if "local" in case.envs else case.envs[0]


class _Play(NamedTuple):
    case: PlayedCase
    seconds: float


def _play(harness: Harness, case: Case, *, may_update: bool = True) -> _Play | None:
    """None if the case fails on the real SQL."""
    builds: set[tuple[str, str]] = set()
    tables: dict[str, Result] = {}

    def note(build: ResolvedBuild) -> ResolvedBuild:
        builds.add(name_of(build))
        return build

    # What --fluid-update would make of a case is what it expects from now on.
    outcome = partial(_outcome, harness, case, updates=may_update and harness.settings.update)
    began = time.monotonic()
    real = outcome(note, tables if depends_on_rows_alone(case) else None)
    if real is None:
        return None
    now = moment_from(case.setup.now or datetime.now(UTC))
    played = PlayedCase(frozenset(builds), tables, now, lambda slip: outcome(slip, None) != real)
    return _Play(played, time.monotonic() - began)


def _outcome(
    harness: Harness,
    case: Case,
    rewrite: Rewrite,
    tables: dict[str, Result] | None,
    *,
    updates: bool,
) -> list[dict[str, Any]] | None:
    """The revisions that the case asks for, or None if it fails. `tables` gets what landed."""
    record = Record(case.setup.root, False, updates)

    def keep_tables(runner: CaseRunner) -> None:
        if tables is not None:
            tables.clear()
            tables.update(runner.small_tables(_MOST_ROWS_IN_MEMORY))

    try:
        harness.play(case, _env_of(case), record, rewrite, keep_tables)
    except (Failure, FluidError):
        return None
    return record.revisions


def _play_found(harness: Harness, case: Case) -> PlayedCase | None:
    play = _play(harness, case, may_update=False)
    return play.case if play else None

"""The hooks that put a test's record on its report, and act on all the records at the end.

Under xdist the first happens on a worker and the second on the controller, which is therefore
the only process that writes the HTML page or rewrites a scenario.
"""

from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fluid.api import FluidError, short_path
from pytest_fluid.options import SETTINGS
from pytest_fluid.record import RECORD

if TYPE_CHECKING:
    from pytest_fluid.harness import Harness


_NAME = "fluid-summary"


_HarnessOf = Callable[[pytest.Config], "Harness"]


def register_summary(config: pytest.Config, harness_of: _HarnessOf) -> None:
    """`harness_of` is called only if there is something to sum up."""
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(_Summary(config, harness_of), _NAME)


def _record_of(report: pytest.TestReport) -> dict[str, Any]:
    return getattr(report, "fluid", {})


def _is_ours(item: pytest.Item) -> bool:
    return RECORD in item.stash or "fluid_workspace" in getattr(item, "fixturenames", ())


def _make_error(report: pytest.TestReport) -> None:
    """A malformed test is no expected failure, and each reporter tells an error by its phase."""
    report.outcome, report.when = "failed", "setup"
    vars(report).pop("wasxfail", None)


def _tally(builds: list[dict[str, Any]]) -> list[str]:
    """How many products were built, and why each other one was not."""
    if not builds:
        return []
    remarks = (f"  {build['product']}: {build['remark']}" for build in builds if build["remark"])
    count = sum(build["is_built"] for build in builds)
    return [f"Built {count} of {len(builds)} product(s).", *sorted(remarks)]


def _scores(scored: list[dict[str, Any]]) -> list[str]:
    if not scored:
        return []
    from pytest_fluid.report.results import score_text

    lines = sorted(f"  {each['product']}: {score_text(each)}" for each in scored)
    is_written = any("is_written" in each for each in scored)
    heading = "Mutants, before the new cases:" if is_written else "Mutants:"
    return [heading, *lines]


class _Summary:
    def __init__(self, config: pytest.Config, harness_of: _HarnessOf) -> None:
        self._config = config
        self._harness_of = harness_of
        self._reports: list[pytest.TestReport] = []
        self._lines: list[str] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_malformed = call.excinfo and call.excinfo.errisinstance(FluidError) and _is_ours(item)
        if is_malformed and call.when != "teardown":
            _make_error(report)
        record = item.stash.get(RECORD, None)
        if record and call.when == "call":
            report.fluid = record.as_plain()  # type: ignore[attr-defined]
            if report.failed and record.keep_copy and isinstance(item, pytest.Function):
                report.sections.append(("fluid", record.kept_copy()))
            del item.stash[RECORD]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if _record_of(report):
            self._reports.append(report)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        settings = self._config.stash[SETTINGS]
        if hasattr(self._config, "workerinput"):
            return
        if settings.update:
            self._update(session)
        if settings.report:
            self._write_report(session, Path(settings.report))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        warnings = dict.fromkeys([*self._gathered("warnings"), *self._passed_over()])
        lines = [f"warning: {line}" for line in warnings]
        builds = (_record_of(report).get("build") for report in self._reports)
        lines += self._gathered("accepted")
        lines += [*_tally(list(filter(None, builds))), *_scores(self._scored), *self._lines]
        if lines:
            terminalreporter.section("fluid")
            for line in lines:
                terminalreporter.line(line)

    def _gathered(self, key: str) -> list[Any]:
        return [each for report in self._reports for each in _record_of(report).get(key, ())]

    @property
    def _scored(self) -> list[dict[str, Any]]:
        return list(filter(None, (_record_of(report).get("mutants") for report in self._reports)))

    @property
    def _is_in_use(self) -> bool:
        """Under xdist the summary is registered in every project, with contracts or without."""
        return bool(self._reports) or not self._config.getoption("numprocesses", None)

    def _passed_over(self) -> list[str]:
        """pytest never enters some of these folders, so no collector could tell of them."""
        if self._config.stash[SETTINGS].no_contracts or not self._is_in_use:
            return []
        harness, start = self._harness_of(self._config), self._config.invocation_params.dir
        tested = {Path(_record_of(report)["workspace"]) for report in self._reports}
        asked = harness.layout.asked
        roots = {*asked, *(root for root in tested if any(map(root.is_relative_to, asked)))}
        found = (each for root in roots for each in harness.origin(root).passed_over())
        return sorted(finding.as_text(start) for finding in found)

    def _update(self, session: pytest.Session) -> None:
        from fluid.api import write_atomically, write_revisions

        revisions = self._gathered("revisions")
        written, refusals = write_revisions(revisions, self._config.invocation_params.dir)
        self._lines += [*written, *refusals]
        if refusals:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        for name, text, count in sorted(self._gathered("additions")):
            file = Path(name)
            shown = short_path(file, self._config.invocation_params.dir)
            try:
                write_atomically(
                    file, (file.read_bytes() if file.exists() else b"") + text.encode()
                )
                self._lines.append(f"added {count} case(s) to {shown}")
            except OSError as error:
                self._lines.append(f"NOT updated {shown}: {error.strerror}")
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write_report(self, session: pytest.Session, file: Path) -> None:
        from pytest_fluid.report.page import write_report
        from pytest_fluid.report.results import ItemResult

        shown = ("workspace", "products", "broke", "asserted", "mutants")
        outcomes = [
            ItemResult(
                report.nodeid,
                report.outcome,
                text=report.longreprtext if report.failed else "",
                **{key: value for key, value in _record_of(report).items() if key in shown},
            )
            for report in sorted(self._reports, key=lambda report: report.nodeid)
        ]
        roots = sorted({Path(outcome.workspace) for outcome in outcomes})
        workspaces = [self._harness_of(self._config).origin(root, {}).workspace for root in roots]
        try:
            write_report(file, workspaces, outcomes)
            self._lines.append(f"report: {file}")
        except OSError as error:
            self._lines.append(f"could not write the report {file}: {error.strerror}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

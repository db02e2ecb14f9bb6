"""Contract and scenario files as pytest items, which fail with no traceback of ours."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from fluid.api import (
    SKIPPED_FOLDERS,
    Case,
    Finding,
    FluidError,
    Project,
    errors_in,
    find_root,
    is_contract,
    lies_in,
    read_cases,
)
from pytest_fluid.checks import Subject, verdicts
from pytest_fluid.errors import Failure
from pytest_fluid.harness import Harness, harness_of
from pytest_fluid.options import SETTINGS
from pytest_fluid.record import RECORD

_WIDTH = 80
# These choose among tests or gather their results, and a rerun of one test needs none of them.
_NOT_FOR_A_RERUN = ("env", "update", "changed", "shard", "report", "no-contracts")


class FluidItem(pytest.Item):
    def __init__(self, *, line: int | None = None, env: str | None = None, **keys: Any) -> None:
        # As text, which pytest parses as it does the ids in its cache. From 9.2 an id that it
        # derives from `name[env]` is not equal to that, and `--lf` would run everything.
        super().__init__(nodeid=f"{keys['parent'].nodeid}::{keys['name']}", **keys)
        self.line = line or 1
        self.env = env
        self.add_marker(_mark("fluid"))

    @property
    def harness(self) -> Harness:
        return harness_of(self.config)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        error, start = excinfo.value, self.config.invocation_params.dir
        if isinstance(error, Failure):
            text = _failure_text(error, start)
        elif isinstance(error, FluidError):
            text = error_text(error, start)
        else:
            return super().repr_failure(excinfo, style)
        record = self.stash.get(RECORD, None)
        kept = record.kept_copy() if record else ""
        return f"{text}\n\n{kept}Run it again with\n  {self._rerun_command()}"

    def _rerun_command(self) -> str:
        test = f"{os.path.relpath(self.path, self.config.invocation_params.dir)}::{self.name}"
        option = self.config.option
        flags = ["-c", option.inifilename] if option.inifilename else []
        for setting in option.override_ini or ():
            # A variable's value may be a secret.
            if setting.startswith("fluid_") and not setting.startswith("fluid_vars"):
                flags += ["-o", setting]
        if option.fluid_env and self.env:
            flags.append(f"--fluid-env={self.env}")
        for name, value in vars(option).items():
            flag = name.replace("_", "-")
            if flag.startswith("fluid-") and value and flag[6:] not in _NOT_FOR_A_RERUN:
                flags.append(f"--{flag}" if value is True else f"--{flag}={value}")
        # What follows the address of a Spark server may be its token.
        flags = [flag.partition("/;")[0] if "sc://" in flag else flag for flag in flags]
        return shlex.join(["pytest", test, *flags])


@cache
def _mark(name: str) -> pytest.MarkDecorator:
    """One for all items, of which there may be thousands."""
    mark: pytest.MarkDecorator = getattr(pytest.mark, name)
    return mark


def error_text(error: FluidError, folder: Path) -> str:
    return folded(_from(folder, error.as_text(folder)))


def folded(text: str) -> str:
    """Prose is wrapped. An indented line is part of a table or of output, and stays whole."""
    return "\n".join(
        line
        if line.startswith(" ") and not line.startswith("  fix:")
        else textwrap.fill(
            line, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
        for line in text.split("\n")
    )


def _failure_text(failure: Failure, folder: Path) -> str:
    where = f"{failure.location.relative_to(folder)}: " if failure.location else ""
    culprit = f"\nThe first product that broke: {failure.product}" if failure.product else ""
    return folded(f"{where}{failure.headline}{culprit}\n\n{_from(folder, failure.detail)}".rstrip())


def _from(folder: Path, text: str) -> str:
    return text.replace(f" {folder}{os.sep}", " ")


# A contract file as the tests that need no test code.


def collect_contract(file: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_contract(file):
        return None
    harness = harness_of(parent.config)
    root = find_root(file.parent) or file.parent
    top = parent.config.rootpath if root == file.parent else root
    steps = file.relative_to(top).parts if file.is_relative_to(top) else ()
    is_generated = not (SKIPPED_FOLDERS.isdisjoint(steps) or parent.session.isinitpath(file))
    if is_generated or lies_in(file, harness.layout.material(root)):
        return None
    return ContractFile.from_parent(parent, path=file, root=root)


class ContractFile(pytest.File):
    def __init__(self, *, root: Path, **keys: Any) -> None:
        super().__init__(**keys)
        self.root = root

    @property
    def origin(self) -> Project:
        return harness_of(self.config).origin(self.root)

    def collect(self) -> Iterator[pytest.Item]:
        settings = harness_of(self.config).settings
        yield self._item("check")
        yield self._item("artifacts")
        own = self.origin.envs_of(self.path) if "all" in settings.env else None
        for env in dict.fromkeys(("local", *(settings.env if own is None else own))):
            yield self._item("build", env)
        if settings.base:
            yield self._item("compatible")
            yield self._item("behaviour")
        if settings.fuzz:
            yield self._item("digest")
        if settings.fuzz and self.origin.reads_upstream(self.path):
            yield self._item("generated")
        if settings.mutate and self.origin.has_sql(self.path):
            yield self._item("mutants")
        if settings.live_pins:
            yield self._item("pins")

    def _item(self, kind: str, env: str | None = None) -> pytest.Item:
        name = f"{kind}[{env}]" if env else kind
        return ContractItem.from_parent(self, name=name, kind=kind, env=env, contract=self)


class ContractItem(FluidItem):
    def __init__(self, *, kind: str, contract: ContractFile, **keys: Any) -> None:
        super().__init__(**keys)
        self.kind = kind
        self.contract = contract
        self.add_marker(_mark("fluid_contract"))

    def runtest(self) -> None:
        origin = self.contract.origin
        record = self.harness.record(self, self.contract.root)
        product = origin.workspace.index.id_of(self.path)
        record.products = [product] if product else []
        subject = Subject(self.harness, origin, self.path, self.env or "local", record, self._peers)
        findings = verdicts.BY_KIND[self.kind](subject)
        record.warnings = [self._text(found) for found in findings if found.severity == "warning"]
        if errors := errors_in(findings):
            record.broke = record.broke or product
            headline = f"{product or self.path.parent.name} fails `{self.name}`"
            raise Failure(headline, "\n\n".join(map(self._text, errors)), product=record.broke)

    def _text(self, finding: Finding) -> str:
        env = f"(env {finding.env}) " if finding.env and finding.env != self.env else ""
        return env + finding.as_text(self.config.invocation_params.dir)

    def _peers(self) -> list[Path]:
        """The contracts of the selected items that are this one's like, in this workspace."""
        return [
            item.path
            for item in self.session.items
            if isinstance(item, ContractItem)
            and (item.name, item.contract.root) == (self.name, self.contract.root)
        ]


# A scenario file as tests: each case once in each of its envs.


SCENARIO_ROOTS = pytest.StashKey[set[Path]]()
"""The workspaces of the scenarios that were read, even of those with no case in a chosen env."""


def collect_scenario(file: Path, parent: pytest.Collector) -> pytest.Collector:
    return ScenarioFile.from_parent(parent, path=file)


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = read_cases(self.path)
        except FluidError as error:
            raise self.CollectError(error_text(error, self.config.invocation_params.dir)) from None
        for case in cases:
            self.config.stash.setdefault(SCENARIO_ROOTS, set()).add(case.setup.root)
            for env in filter(self.config.stash[SETTINGS].selects, case.envs):
                # `::` would split the id, and the test could not be run again by it.
                name = f"{re.sub(':(?=:)', ': ', case.name)}[{env}]"
                yield CaseItem.from_parent(self, name=name, case=case, env=env)


class CaseItem(FluidItem):
    def __init__(self, *, case: Case, env: str, **keys: Any) -> None:
        super().__init__(line=case.location.line, env=env, **keys)
        self.case = case
        self.add_marker(_mark("fluid_scenario"))
        if case.skip:
            self.add_marker(pytest.mark.skip(reason=case.skip))
        if case.xfail:
            self.add_marker(pytest.mark.xfail(reason=case.xfail, strict=True, raises=Failure))

    def runtest(self) -> None:
        record = self.harness.record(self, self.case.setup.root)
        record.updates &= not self.case.xfail
        self.harness.play(self.case, str(self.env), record)

"""The `digest` item: respelling a contract keeps its digest, and changing a value does not."""

import difflib
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TypeVar

from hypothesis import Phase, configuration, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from fluid.api import (
    Finding,
    FluidError,
    Location,
    Workspace,
    digest_of_bytes,
    digest_of_file,
    parse_file,
)
from pytest_fluid.strategies import Spelling, respellings, value_edits
from pytest_fluid.strategies.contracts import Document, excerpts
from pytest_fluid.strategies.spellings import plain_spelling

_Pair = tuple[Spelling, Spelling]
_MOST_LINES = 20


@dataclass(frozen=True, slots=True)
class _Property:
    code: str
    complaint: str
    variants: Callable[[Document], st.SearchStrategy[Spelling]]
    keeps_digest: bool

    def pairs(self, document: Document) -> st.SearchStrategy[_Pair]:
        return st.tuples(st.just(plain_spelling(document)), self.variants(document))

    def fails_on(self, pair: _Pair) -> bool:
        return (_outcome(pair[0]) == _outcome(pair[1])) != self.keeps_digest


_PROPERTIES = (
    _Property(
        "digest_changed_by_respelling",
        "two spellings of the same values have different digests",
        respellings,
        keeps_digest=True,
    ),
    _Property(
        "digest_kept_by_edit",
        "two different documents have the same digest",
        lambda document: value_edits(document).map(plain_spelling),
        keeps_digest=False,
    ),
)


def check_digest(workspace: Workspace, file: Path, examples: int, seed: str) -> list[Finding]:
    try:
        digest_of_file(file)
    except FluidError as error:
        return error.as_findings()
    written = Spelling(file.name, file.read_bytes().decode())
    document, product = parse_file(file).root.plain(), workspace.index.id_of(file)
    return [
        Finding(rule.code, "error", _report(rule, pair), Location(file), product=product)
        for rule in _PROPERTIES
        if (pair := _counterexample(rule, written, document, examples, seed))
    ]


def _counterexample(
    rule: _Property, written: Spelling, document: Document, examples: int, seed: str
) -> _Pair | None:
    whole = st.tuples(st.just(written), rule.variants(document))
    if (pair := smallest_failure(whole, rule.fails_on, examples, seed)) is None:
        return None
    # A few lines that fail alike are easier to read than the contract twice.
    parts = st.sampled_from(excerpts(document)).flatmap(rule.pairs)
    return smallest_failure(parts, rule.fails_on, max(examples, 500), seed) or pair


def _outcome(spelling: Spelling) -> str:
    try:
        return digest_of_bytes(spelling.content, Path(spelling.file_name))
    except FluidError as error:
        return f"{error.event}: {error.message}"


def _report(rule: _Property, pair: _Pair) -> str:
    first, second = (_lines(spelling) for spelling in pair)
    labels = [f"{spelling.file_name}, {_outcome(spelling)}" for spelling in pair]
    if max(len(first), len(second)) > _MOST_LINES:
        shown = list(difflib.unified_diff(first, second, labels[0], labels[1], n=1, lineterm=""))
    else:
        shown = [f"--- {labels[0]}", *first, f"--- {labels[1]}", *second]
    return f"{rule.complaint}:\n" + textwrap.indent("\n".join(shown), "  ") + "\n"


def _lines(spelling: Spelling) -> list[str]:
    """In ASCII, since normal forms, line endings and a byte-order mark cannot be seen."""
    return [ascii(line)[1:-1] for line in spelling.text.removesuffix("\n").split("\n")]


# Running Hypothesis for an item that has no test function, and leaving no file behind.


_Example = TypeVar("_Example")


def smallest_failure(
    strategy: SearchStrategy[_Example], fails: Callable[[_Example], bool], examples: int, seed: str
) -> _Example | None:
    """The shrunk example that fails, if any does. One seed always tries the same examples."""
    with _storage_elsewhere():
        phases = [Phase.generate, Phase.shrink]
        chosen = settings(max_examples=examples, database=None, deadline=None, phases=phases)
        try:
            return find(strategy, fails, settings=chosen, random=Random(seed))
        except NoSuchExample:
            return None


@contextmanager
def _storage_elsewhere() -> Iterator[None]:
    """Even with no database, Hypothesis caches tables in `.hypothesis` of the working folder."""
    before = vars(configuration).get("__hypothesis_home_directory")
    with TemporaryDirectory(prefix="fluid-hypothesis-") as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(before)

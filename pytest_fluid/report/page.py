"""The HTML page of a test run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from fluid.api import (
    ROWS,
    Column,
    ColumnLineage,
    Flow,
    Lineage,
    Place,
    Workspace,
    lineage_of,
    marking_of,
    short_path,
    write_atomically,
)
from pytest_fluid.report.results import (
    Coverage,
    ItemResult,
    Standing,
    coverage,
    products_of,
    score_text,
    standings,
)
from pytest_fluid.report.svg import Markup, drawing, tag

# The report's column lineage: a folded table for each expose, linked to those around it.


_Steps = Mapping[Place, list[tuple[Place, Flow]]]


def column_lineage(workspace: Workspace, anchor: str) -> Iterator[Markup]:
    lineage = ColumnLineage.of(workspace, None, run_code=workspace.context.may_run_code)
    sources, uses = defaultdict(list), defaultdict(list)
    for source, target, flow in lineage.links():
        sources[target].append((source, flow))
        uses[source].append((target, flow))
    tables = {
        table: [Place(table, name) for name in lineage.columns(*found)]
        for table, found in lineage.exposes.items()
    }
    places = (place for own in tables.values() for place in own)
    ids = {place: f"{anchor}-c{number}" for number, place in enumerate(places)}
    if not sources:
        return
    yield tag("h3", "Column lineage")
    for table, (contract, expose) in lineage.exposes.items():
        titles = tag("tr", (tag("th", title) for title in ("Column", "Comes from", "Goes to")))
        rows = [_row(p, expose.column(p.column), sources, uses, ids) for p in tables[table]]
        notes = []
        if filters := sources.get(Place(table, ROWS)):
            notes.append(tag("p", "Its rows are decided by", _steps(filters, ids)))
        if gap := lineage.trace(contract, expose).gap:
            notes.append(tag("p", f"Its build could not be followed: {gap}."))
        yield tag("details", tag("summary", tag("code", table)), tag("table", titles, rows), notes)


def _row(
    place: Place, column: Column | None, sources: _Steps, uses: _Steps, ids: Mapping[Place, str]
) -> Markup:
    marking = column and ("masked" if column.is_masked else marking_of(column))
    name = tag("td", tag("code", place.column), [" ", tag("small", marking)] if marking else [])
    cells = (tag("td", _steps(steps.get(place, []), ids)) for steps in (sources, uses))
    return tag("tr", name, cells, id=ids[place])


def _steps(steps: list[tuple[Place, Flow]], ids: Mapping[Place, str]) -> Iterator[Markup]:
    for place, flow in steps:
        name = tag("code", str(place))
        link = tag("a", name, href=f"#{ids[place]}") if place in ids else name
        yield tag("span", link, " ", tag("small", str(flow)), class_="step")


# The page: totals, and for each workspace its graph, failures and untested columns.


_HEAD = Markup(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
_DIFF = re.compile(r"^\d+ (missing|extra|changed) row\(s\).*(?:\n  .*)*", re.MULTILINE)


def write_report(
    file: Path, workspaces: Sequence[Workspace], outcomes: Sequence[ItemResult]
) -> None:
    write_atomically(file, page(workspaces, outcomes).encode(errors="backslashreplace"))


def page(workspaces: Sequence[Workspace], outcomes: Sequence[ItemResult]) -> str:
    # Workers finish in any order, and the page should not depend on it.
    outcomes = sorted(outcomes, key=lambda outcome: outcome.test_id)
    by_root = {str(workspace.root): workspace for workspace in workspaces}
    sections = [
        _section(workspace, [each for each in outcomes if each.workspace == root], f"w{number}")
        for number, (root, workspace) in enumerate(by_root.items())
    ]
    elsewhere = [each for each in outcomes if each.workspace not in by_root]
    style = Markup(files(__package__).joinpath("page.css").read_text("utf-8"))
    head = tag("head", _HEAD, tag("title", "FLUID test report"), tag("style", style))
    header = tag("header", tag("h1", "FLUID test report"), _totals(outcomes))
    body = tag("body", header, sections, _failures(_failed(elsewhere, "other")))
    return "<!doctype html>\n" + tag("html", head, body, lang="en") + "\n"


def _section(workspace: Workspace, outcomes: list[ItemResult], anchor: str) -> Markup:
    lineage, found = lineage_of(workspace), standings(outcomes)
    failed = _failed(outcomes, anchor)
    links = {id: link for link, each in reversed(failed.items()) for id in products_of(each)}
    return tag(
        "section",
        tag("h2", workspace.root.name),
        _legend(lineage, found),
        _culprits(found, links),
        tag("div", drawing(lineage, found, links), class_="graph"),
        _failures(failed),
        _mutants([each.mutants for each in outcomes if each.mutants], workspace.root),
        _gaps(list(coverage(lineage, outcomes))),
        column_lineage(workspace, anchor),
    )


def _totals(outcomes: Sequence[ItemResult]) -> Markup:
    counts = Counter[str](outcome.result for outcome in outcomes)
    kinds = (each for each in Standing if counts.get(each.style))
    return tag("p", f"Tests: {len(outcomes)}", (_badge(k, counts[k.style]) for k in kinds))


def _legend(lineage: Lineage, found: dict[str, Standing]) -> Markup:
    own = [vertex.id for vertex in lineage.vertices if vertex.kind in ("product", "invalid")]
    counts = Counter(found.get(id, Standing.UNTESTED) for id in own)
    return tag("p", f"Products: {len(own)}", (_badge(k, counts[k]) for k in Standing if counts[k]))


def _culprits(found: dict[str, Standing], links: dict[str, str]) -> Iterator[Markup]:
    """A tall graph pushes its red boxes, and the failures, off the first screen."""
    if failed := sorted(id for id, standing in found.items() if standing is Standing.FAILED):
        named = (tag("a", tag("code", id), href=f"#{links[id]}") for id in failed)
        yield tag("p", "Failed:", named, class_="culprits")


def _badge(standing: Standing, count: int) -> Markup:
    return tag(
        "span", f"{standing.sign} {count} {standing.words}", class_=f"badge {standing.style}"
    )


def _failed(outcomes: list[ItemResult], anchor: str) -> dict[str, ItemResult]:
    failed = (outcome for outcome in outcomes if outcome.result == "failed")
    return {f"{anchor}-{number}": outcome for number, outcome in enumerate(failed)}


def _failures(failed: dict[str, ItemResult]) -> Iterator[Markup]:
    if failed:
        yield tag("h3", "Failures")
    for anchor, outcome in failed.items():
        broke = [tag("small", f"{outcome.broke} broke")] if outcome.broke else []
        text = _marked(_COLOUR_CODES.sub("", outcome.text))
        summary = tag("summary", tag("code", outcome.test_id), broke)
        yield tag("details", summary, tag("pre", text), id=anchor, open="")


def _marked(text: str) -> Iterator[str]:
    """Each table of a diff in the colour of its kind."""
    end = 0
    for table in _DIFF.finditer(text):
        yield text[end : table.start()]
        yield tag("span", table[0], class_=table[1])
        end = table.end()
    yield text[end:]


def _mutants(scores: list[dict[str, Any]], root: Path) -> Iterator[Markup]:
    if scores:
        yield tag("h3", "Mutants")
    for score in scores:
        summary = tag("summary", tag("code", score["product"]), f" {score_text(score)}")
        listings = (_listing(score, at, root) for at in range(len(score["statements"])))
        state = {"class_": "score failed", "open": ""} if score["survivors"] else {}
        yield tag("details", summary, listings, **(state or {"class_": "score passed"}))


def _listing(score: dict[str, Any], at: int, root: Path) -> Markup:
    """One statement, with its survivors under the lines that they change."""
    statement, notes = score["statements"][at], defaultdict(list)
    for kind, words in (("survivors", "survives"), ("undecided", "no difference found")):
        for mutant in (each for each in score[kind] if each["statement"] == at):
            note = tag("span", f"{'':6}↳ {words}: {mutant['slip']}\n", class_=kind)
            notes[mutant["line"]].append(note)
    marked = {each["line"] for each in score["survivors"] if each["statement"] == at}
    lines = [f"{short_path(Path(statement['file']), root)}\n"]
    for number, text in enumerate(statement["sql"].split("\n"), statement["line"] or 1):
        lines += f"{number:4}  ", tag("mark", text) if number in marked else text, "\n"
        lines += notes[number]
    return tag("pre", lines)


def _gaps(tables: list[Coverage]) -> Iterator[Markup]:
    columns = sum(table.columns for table in tables)
    compared = columns - sum(len(table.unasserted) for table in tables)
    asserted = sum(table.is_asserted for table in tables)
    yield tag("h3", "What no scenario asserts on")
    yield tag(
        "p",
        f"The scenarios of this run look at {asserted} of {len(tables)} exposes, "
        f"and compare {compared} of {columns} columns.",
    )
    gaps = [table for table in tables if table.unasserted or not table.is_asserted]
    if gaps:
        titles = tag("tr", (tag("th", title) for title in ("Expose", "Compared", "Not compared")))
        yield tag("table", titles, map(_gap, sorted(gaps, key=lambda table: table.is_asserted)))


def _gap(table: Coverage) -> Markup:
    share = f"{table.columns - len(table.unasserted)} of {table.columns}"
    return tag(
        "tr",
        tag("td", tag("code", table.table)),
        tag("td", share if table.is_asserted else tag("b", "no scenario")),
        tag("td", tag("code", ", ".join(table.unasserted))),
    )

import re
from html import escape

from pytest_fluid.report.results import ItemResult
from tests.pictures.support import add, report
from tests.support import sql_product


def outcome(project, result, *products, **more):
    return ItemResult(f"t::{result}", result, str(project.root), list(products), **more)


def test_a_product_is_coloured_by_its_worst_result(project):
    for id in ("p.broke", "p.below", "p.fine", "p.skipped", "p.idle"):
        add(project, id)
    outcomes = [
        outcome(project, "passed", "p.broke", "p.below", "p.fine"),
        outcome(project, "failed", "p.below", broke="p.broke"),
        outcome(project, "skipped", "p.fine", "p.skipped"),
    ]
    page = report(project, outcomes).read_text()
    assert dict(re.findall(r"<title>(p\.\w+): (.*?)</title>", page)) == {
        "p.broke": "failed",
        "p.below": "failed upstream",
        "p.fine": "passed",
        "p.skipped": "skipped",
        "p.idle": "not tested",
    }


def test_exposes_and_columns_that_nothing_compares_are_listed(project):
    for id in ("p.all", "p.some", "p.none"):
        add(project, id)
    outcomes = [
        outcome(project, "passed", asserted={"p.all/all": ["ID"], "p.some/some": ["id"]}),
        outcome(project, "failed", asserted={"p.all/all": ["region"]}),
        outcome(project, "skipped", asserted={"p.none/none": ["id"]}),
    ]
    page = report(project, outcomes).read_text()
    cells = [re.sub("<.*?>", "", cell) for cell in re.findall("<td>(.*?)</td>", page)]
    assert cells == ["p.none/none", "no scenario", "id, region", "p.some/some", "1 of 2", "region"]
    assert "2 of 3 exposes, and compare 3 of 6 columns" in page


def test_text_from_users_stays_text(project):
    hostile = '"></pre><img/src=x>'
    add(project, "p.p", schema=f"{hostile} INT", layer=hostile)
    failure = ItemResult(hostile, "failed", str(project.root), [hostile], hostile, {}, hostile)
    page = report(project, [failure]).read_text()
    assert "<img" not in page
    assert page.count(escape(hostile)) == 5


def test_a_real_diff_is_coloured_and_its_product_is_linked(project, pytester):
    project.add(sql_product("p.one", "id BIGINT", "SELECT 1 AS id"))
    case = {"name": "two", "expect": {"p.one": [{"id": 2}, {"id": 3}]}}
    project.write("a.scenario.yaml", {"cases": [case]})
    file = project.root.parent / "page.html"
    options = "--rootdir", project.root, f"--fluid-report={file}"
    pytester.runpytest_inprocess(project / "a.scenario.yaml", *options).assert_outcomes(failed=1)
    page = file.read_text()
    assert re.search(r'<span class="missing">\d missing row[^<]*\n  3</span>', page)
    assert 'Failed:<a href="#w0-0"><code>p.one</code></a>' in page


def test_a_failure_outside_every_workspace_is_shown_without_colour_codes(project):
    failure = ItemResult("t::lost", "failed", "elsewhere", text="\x1b[31mgone\x1b[0m \udcff")
    assert "<pre>gone \\udcff</pre>" in report(project, [failure]).read_text()

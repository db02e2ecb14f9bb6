"""The report in a real browser: Playwright drives the `chromium` on PATH."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pytest_fluid.report.results import ItemResult
from tests.pictures.support import add_layers, report

HOSTILE = "</pre><img src=x onerror=\"document.title='owned'\">"

# Each box's frame, and whether its text stays inside it.
BOXES = """boxes => boxes.map(box => {
    const {left, right, top, bottom} = box.querySelector("rect").getBoundingClientRect();
    const picture = box.ownerSVGElement.getBoundingClientRect();
    const texts = [...box.querySelectorAll("text")].map(text => text.getBoundingClientRect());
    const fits = texts.every(text => text.right <= right)
        && top >= picture.top && bottom <= picture.bottom && right <= picture.right;
    return {left, right, top, bottom, fits};
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]


@pytest.mark.parametrize("size", [4, 100])
def test_the_page_is_legible_offline_and_inert(browser, project, size):
    ids, root = add_layers(project, size), str(project.root)
    outcomes = [ItemResult(f"{id}::check", "passed", root, [id]) for id in ids]
    outcomes.append(ItemResult("s.yaml::a case", "failed", root, [ids[-1]], ids[-2], {}, HOSTILE))
    url = report(project, outcomes).as_uri()
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)

    boxes = page.locator(".box").evaluate_all(BOXES)
    assert len(boxes) == size
    assert all(box["fits"] for box in boxes)
    assert not any(overlap(a, b) for index, a in enumerate(boxes) for b in boxes[:index])
    fills = page.locator(".box rect").evaluate_all("all => all.map(r => getComputedStyle(r).fill)")
    assert len(set(fills)) == 3

    page.locator(".box.failed").hover()
    assert page.locator(".traced:visible").count() == 1
    page.locator(".box.failed").click()
    assert page.locator("details:target pre").inner_text() == HOSTILE
    assert (page.title(), requests) == ("FLUID test report", [url])

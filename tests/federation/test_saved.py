"""The pinned contract that `federation pin` saves, and all that then reads it offline."""

import pytest
import yaml

from tests.federation.samples import ALLOWED, ORDERS, declare, digest, row, upstream
from tests.plugin.conftest import play, run
from tests.support import columns, sql_product

__all__ = ["play", "run"]

SCHEMA = "id BIGINT!; amount INTEGER; email VARCHAR"
TOTAL = "SELECT sum(amount) AS total FROM orders"
ENTRY = {"productId": "bronze.orders", "exposeId": "orders", "upstreamWorkspace": "billing"}


def orders(schema=SCHEMA):
    document = upstream(schema)
    document["exposes"][0]["contract"]["schema"][-1]["sensitivity"] = "pii"
    return document


def copies(project):
    return sorted((project / "federation/pinned").iterdir())


@pytest.fixture
def pinned(project, fluid, git):
    """Add a consumer, and pin it."""
    declare(project, row(git.publish("billing", {ORDERS: orders()})))

    def add(sql=TOTAL, gives="total BIGINT", declared=None, id="silver.revenue"):
        given = {"name": "orders", "path": "s3://billing/orders/*.parquet"}
        given |= {"schema": declared} if declared else {}
        product = sql_product(id, gives, sql, inputs=[given])
        project.add(product | {"fluidVersion": "0.7.6", "consumes": [ENTRY]})
        fluid(f"federation pin {id}", env=ALLOWED)

    return add


def codes(fluid, exit):
    return [each["code"] for each in fluid("check --format json", exit=exit).json["findings"]]


def test_the_copy_is_the_pinned_contract_and_no_product_of_ours(pinned, project, fluid):
    pinned()
    [copy] = copies(project)
    assert yaml.safe_load(copy.read_text()) == orders()
    assert digest(orders()) in fluid(["contract", "digest", copy]).stdout
    assert codes(fluid, 0) == []
    assert "Checked 1 " in fluid("check").stdout


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"declared": {"id": "BIGINT", "amount_eur": "BIGINT"}}, "input_column_not_pinned"),
        ({"sql": TOTAL.replace("amount", "amount_eur")}, "sql_unknown_column"),
        ({"sql": "SELECT email AS total FROM orders", "gives": "total TEXT"}, "sensitive_unmarked"),
        (
            {"sql": "SELECT amount AS total FROM orders", "gives": "total DATE"},
            "column_type_mismatch",
        ),
    ],
)
def test_check_uses_it_as_a_local_upstream(pinned, fluid, keys, code):
    pinned(**keys)
    assert codes(fluid, 1) == [code]


def test_a_declared_type_is_the_one_that_the_sql_gets(pinned, fluid):
    pinned("SELECT lower(id) AS total FROM orders WHERE amount > 0", "total TEXT", {"id": "TEXT"})
    assert codes(fluid, 0) == []


def test_an_edited_copy_is_refused_and_a_missing_one_is_noticed(pinned, project, fluid):
    pinned()
    [copy] = copies(project)
    text = copy.read_text()
    copy.write_bytes(f"\ufeff# reviewed\n{text}".replace("\n", "\r\n").encode())
    assert codes(fluid, 0) == []
    copy.write_text(text.replace("amount", "cents"))
    assert "pinned_contract_edited" in codes(fluid, 1)
    copy.unlink()
    assert "pinned_contract_missing" in codes(fluid, 0)
    fluid("federation pin", env=ALLOWED)
    assert copy.read_text() == text


def test_a_copy_stays_for_as_long_as_something_pins_it(pinned, project, fluid, git):
    pinned()
    pinned(id="silver.other")
    git.commit("billing", {ORDERS: orders(SCHEMA.replace("amount", "cents"))})
    fluid("federation pin silver.other", env=ALLOWED)
    assert len(copies(project)) == 2
    assert codes(fluid, 1) == ["sql_unknown_column"]
    fluid("federation pin", env=ALLOWED)
    assert ["cents" in copy.read_text() for copy in copies(project)] == [True]


@pytest.mark.parametrize("name", ["overlays/eu", "contract.fluid.eu", "aws", "eu"])
def test_a_copy_stays_for_an_overlay_that_alone_pins_it(pinned, project, fluid, git, name):
    pinned()
    overlay = {"consumes": [ENTRY | {"upstreamDigest": digest(orders())}]}
    project.write(f"silver.revenue/{name}.yaml", overlay)
    git.commit("billing", {ORDERS: orders(SCHEMA.replace("amount", "cents"))})
    fluid("federation pin", env=ALLOWED)
    assert len(copies(project)) == 2


def test_fragments_are_saved_too(pinned, project, fluid, git):
    split = upstream()
    split["exposes"][0]["contract"]["schema"] = {"$ref": "columns.yaml"}
    git.commit("billing", {ORDERS: split, "bronze.orders/columns.yaml": columns("cents INT")})
    pinned(TOTAL.replace("amount", "cents"))
    assert codes(fluid, 0) == []
    [whole] = (project / "federation/pinned").glob("*.whole.json")
    text = whole.read_text()
    whole.write_text(text.replace("cents", "amount"))
    assert "pinned_contract_edited" in codes(fluid, 1)
    whole.write_text(text.replace('"format_version": 1', '"format_version": 2'))
    assert "pinned_contract_unreadable" in codes(fluid, 1)


def test_given_rows_are_typed_by_it_under_either_name(pinned, play):
    pinned(declared={"amount": "BIGINT"})
    total = "expect: {silver.revenue: [{total: 5}]}"
    play(
        {
            "input": (
                f"given: {{silver.revenue/orders: [{{id: 1, amount: 5}}]}}, {total}",
                "passed",
            ),
            "product": (f"given: {{bronze.orders: [{{id: 1, amount: 5}}]}}, {total}", "passed"),
            "typo": (f"given: {{bronze.orders/orders: [{{amont: 5}}]}}, {total}", "error: amount"),
        }
    )


def test_a_scenario_s_mesh_shows_a_column_that_the_pin_lacks(pinned, project, play):
    pinned(TOTAL.replace("amount", "euros"), declared={"euros": "BIGINT"})
    copies(project)[0].unlink()
    project.write(f"mesh/{ORDERS}", orders())
    case = "given: {silver.revenue/orders: [{euros: 5}]}, expect: {silver.revenue: [{total: 5}]}"
    play({"a": (case, "failed: pinned bronze.orders/orders lacks")}, head="meshes: {billing: mesh}")


@pytest.mark.parametrize(("cell", "outcome"), [("id", "passed"), ("amount", "failed")])
def test_rows_are_generated_from_it(pinned, run, cell, outcome):
    pinned(f"SELECT {cell} AS total FROM orders", "total BIGINT!")
    session = run("--fluid-fuzz=30", "-k", "generated or build")
    session.shows({"silver.revenue::build[local]": "passed", "silver.revenue::generated": outcome})
    assert "stand-in rows for bronze.orders/orders" in session.output

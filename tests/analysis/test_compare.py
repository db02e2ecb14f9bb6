"""`fluid compare`, on small workspaces in git."""

import pytest

from tests.support import columns, contract, expose, source_product, sql_product

ORDERS = columns("id INTEGER!; cents BIGINT!; state VARCHAR!; note VARCHAR")
ORDERS[0]["tags"] = ["primary-key"]
ROWS = {"data/rows.csv": "id,cents,state,note\n1,0,paid,\n"}
PAID = "SELECT id, cents / 100 AS amount FROM orders WHERE state = 'paid'"
TOTAL = "SELECT sum(amount) AS total FROM paid"


def paid(sql=PAID, schema="id INTEGER; amount DOUBLE", **more):
    return sql_product("silver.paid", schema, sql, consumes=["bronze.orders"], **more)


def total(sql=TOTAL, consumes="silver.paid", **more):
    return sql_product("gold.total", "total DOUBLE", sql, consumes=[consumes], **more)


@pytest.fixture
def compare(project, commit, fluid):
    """Commit a chain of three with `base` over it, write `edits`, and give the JSON report."""

    def run(*edits, base=(), files=None, form="json"):
        project.add(source_product("bronze.orders", ORDERS), ROWS)
        for each in (paid(), total(), *base):
            project.add(each)
        commit()
        for each in edits:
            project.add(each)
        for path, text in (files or {}).items():
            project.write(path, text)
        result = fluid(f"compare --base HEAD --inputs 25 --format {form}", exit=None)
        if form != "json":
            return result.stdout
        report = result.json
        assert result.exit_code == any(not each["accepted"] for each in report["differences"])
        return report

    return run


def differing(report):
    return {each["expose"]: each["accepted"] for each in report["differences"]}


def test_a_difference_that_the_samples_miss_is_shown_by_one_row(compare, project):
    first, second = compare(paid(PAID.replace("100", "10")))["differences"]
    assert first["columns"] == ["amount"]
    row = {"id": 1, "cents": 1, "state": "paid", "note": None}
    assert first["given"] == {"bronze.orders/orders": [row]}
    assert first["before"] == [{"id": 1, "amount": 0.01}]
    assert first["after"] == [{"id": 1, "amount": 0.1}]
    assert [line["sign"] for line in first["lines"]] == ["-", "+"]
    assert (second["product"], second["flows_from"]) == ("gold.total", ["silver.paid/paid"])
    assert not list(project.root.glob("*/out"))


RENAMED = columns("id INTEGER!; pence BIGINT!; state VARCHAR!; note VARCHAR")
REFACTORS = {
    "a CTE": [
        paid(
            "WITH p AS (FROM orders WHERE 'paid' = state) SELECT id, cents * 0.01 AS amount FROM p"
        )
    ],
    "a new column": [
        paid(PAID.replace("id,", "id, note,"), "id INTEGER; amount DOUBLE; note TEXT")
    ],
    "what the contract rules out": [paid(PAID.replace("cents", "coalesce(cents, 9)"))],
    "logic moved down": [
        paid("SELECT id, cents FROM orders WHERE state = 'paid'", "id INTEGER; cents BIGINT"),
        total("SELECT sum(cents) / 100 AS total FROM paid"),
    ],
    "a product skipped": [total(TOTAL.replace("FROM paid", f"FROM ({PAID})"), "bronze.orders")],
    "a product put between": [
        sql_product(
            "silver.kept", "amount DOUBLE", "SELECT amount FROM paid", consumes=["silver.paid"]
        ),
        total("SELECT sum(amount) AS total FROM kept", "silver.kept"),
    ],
    "a column renamed at the source": [
        source_product("bronze.orders", RENAMED),
        paid(PAID.replace("cents", "pence")),
    ],
}


@pytest.mark.parametrize("edits", REFACTORS.values(), ids=REFACTORS)
def test_a_refactor_is_no_difference(compare, edits):
    report = compare(*edits)
    assert report["differences"] == []
    assert any(each["inputs_with_rows"] > 5 for each in report["compared"])


def test_nothing_runs_for_a_change_of_words(compare):
    assert compare(paid() | {"description": "Paid orders."})["compared"] == []


def test_a_raised_version_accepts_a_difference_and_what_follows_from_it(compare):
    report = compare(paid(PAID.replace("100", "10"), version="1.1.0"), total(f"FROM ({TOTAL})"))
    assert differing(report) == {"paid": True, "total": True}


def test_an_accepted_change_does_not_cover_another_downstream(compare):
    edits = paid(PAID.replace("100", "10"), version="1.1.0"), total(TOTAL.replace("sum", "max"))
    assert differing(compare(*edits)) == {"paid": True, "total": False}


@pytest.mark.parametrize(
    "sql",
    [PAID.replace("id,", "id + 0 * coalesce(note::INT, 0) AS id,"), PAID + " AND nope", "SELEC 1"],
)
def test_an_error_on_one_side_is_a_difference(compare, sql):
    first = compare(paid(sql))["differences"][0]
    assert list(first["after"]) == ["error"]


def test_other_clocks_are_tried(compare):
    old = paid(PAID + " AND year(current_date) > 2000")
    [first, _] = compare(paid(PAID + " AND day(current_date) < 29"), base=[old])["differences"]
    assert int(first["now"][8:10]) >= 29


def test_a_column_that_was_never_repeatable_is_left_out(compare):
    sql, schema = PAID.replace("id,", "id, uuid()::TEXT AS run,"), "id INT; run TEXT; amount DOUBLE"
    assert differing(compare(paid(f"FROM ({sql})", schema), base=[paid(sql, schema)])) == {}


@pytest.mark.parametrize(
    "upstream",
    [contract("bronze.orders", [expose("orders", ORDERS)]), source_product("bronze.orders", [])],
)
def test_an_upstream_may_lack_a_build_or_a_schema(compare, upstream):
    report = compare(paid(PAID.replace("100", "10"), []), base=[upstream, paid(schema=[])])
    assert differing(report) == {"paid": False, "total": False}


@pytest.mark.parametrize(
    ("source", "inputs"), [("'rates.csv'", []), ("rates", [{"name": "rates", "path": "rates.csv"}])]
)
def test_each_version_reads_its_own_lookup_file(compare, project, source, inputs):
    project.write("silver.paid/rates.csv", "state,rate\nlate,2\n")
    sql = f"SELECT id, cents * rate AS amount FROM orders JOIN {source} USING (state)"
    files = {"silver.paid/rates.csv": "state,rate\nlate,3\n"}
    first = compare(base=[paid(sql, inputs=inputs)], files=files)["differences"][0]
    assert (first["before"][0]["amount"], first["after"][0]["amount"]) == (2, 3)


def test_the_file_of_a_product_with_no_upstream_is_only_a_sample(compare, project):
    def product(sign):
        sql, inputs = f"FROM raw WHERE n {sign} 70", [{"name": "raw", "path": "raw.csv"}]
        return sql_product("bronze.big", "n BIGINT", sql, inputs=inputs)

    project.write("bronze.big/raw.csv", "n\n1\n99\n")
    [found] = compare(product(">="), base=[product(">")])["differences"]
    assert found["given"] == {"bronze.big/raw": [{"n": 70}]}


@pytest.mark.parametrize("name", ["overlays/prod", "contract.fluid.prod", "prod"])
def test_sql_in_an_overlay_is_compared_under_its_env(compare, name):
    overlay = {"builds": [{"properties": {"sql": TOTAL.replace("sum", "min")}}]}
    [found] = compare(files={f"gold.total/{name}.yaml": overlay})["differences"]
    assert found["env"] == "prod"


def test_it_says_when_no_row_got_through(compare):
    old, new = (paid(f"{PAID} AND md5(state) = '{text}'") for text in "ab")
    text = compare(new, base=[old], form="text")
    assert "no difference found in 25 inputs, but only 0 of them gave a row" in text


def test_users_text_stays_text_in_markdown(compare):
    text = compare(paid(PAID + " OR state = '<b>|```'"), form="markdown")
    assert "| 1 | 1 | \\<b\\>\\|\\`\\`\\` |" in text
    assert "\n````diff\n" in text


@pytest.mark.parametrize("name", ["query.sql", "query.txt"])
def test_sql_in_a_file_of_its_own_is_compared(compare, project, name):
    project.write(f"silver.paid/{name}", PAID)
    files = {f"silver.paid/{name}": PAID.replace("100", "10")}
    assert "paid" in differing(compare(base=[paid({"$ref": name})], files=files))


@pytest.mark.parametrize("source", ["CROSS JOIN 'lookups/rates.csv'", ", '../lookups/rates.csv'"])
def test_a_file_in_another_folder_is_part_of_its_reader(compare, project, source):
    project.write("lookups/rates.csv", "rate\n2\n")
    sql = f"SELECT id, cents * rate AS amount FROM orders {source}"
    report = compare(base=[paid(sql)], files={"lookups/rates.csv": "rate\n3\n"})
    assert report["differences"][0]["before"] == [{"id": 1, "amount": 2}]


UNSET = PAID + " AND note = '{{ env.UNSET }}'"
SCRIPT = {"id": "b", "engine": "python", "properties": {"model": "build"}, "outputs": ["paid"]}
SCRIPT |= {"pattern": "hybrid-reference", "repository": "."}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (paid() | {"kind": "Nonsense"}, paid(), "its old version cannot be built"),
        (total({"$ref": "../silver.paid/build.py"}), paid(), "gold.total/*: not compared"),
        (paid(UNSET), paid(UNSET.replace("100", "10")), "UNSET"),
        (paid(PAID + " AND one"), paid(PAID + " AND other"), "both versions fail"),
        (paid() | {"builds": [SCRIPT]}, paid() | {"builds": [SCRIPT]}, "is not SQL"),
    ],
)
def test_what_cannot_be_compared_does_not_read_as_unchanged(compare, project, old, new, said):
    project.write("silver.paid/build.py", "")
    text = compare(new, base=[old], files={"silver.paid/build.py": "pass"}, form="text")
    assert said in text
    assert "could not be compared" in text


@pytest.mark.parametrize(
    ("copy", "differs"),
    [
        ("SELECT id AS ref FROM refunds", False),
        ("SELECT id + 1 AS ref FROM refunds", True),
        ("SELECT id AS ref FROM refunds UNION ALL SELECT -1", True),
        ("SELECT id AS ref FROM refunds UNION SELECT id FROM refunds", False),
        ("SELECT ref FROM (SELECT id AS ref FROM refunds UNION SELECT -id FROM refunds)", True),
    ],
)
def test_a_copy_of_a_foreign_key_still_finds_its_row(compare, project, copy, differs):
    key = columns("id INTEGER!")
    key[0]["labels"] = {"foreign_key_table": "bronze.orders", "foreign_key_column": "id"}
    project.add(source_product("bronze.refunds", key), {"data/rows.csv": "id\n1\n"})
    copies = sql_product("silver.copies", "ref INTEGER!", copy, consumes=["bronze.refunds"])

    def joined(kind):
        sql = f"SELECT ref FROM copies {kind} JOIN orders ON id = ref"
        return sql_product("gold.j", "ref INT", sql, consumes=["silver.copies", "bronze.orders"])

    assert bool(compare(joined("LEFT"), base=[copies, joined("INNER")])["differences"]) == differs

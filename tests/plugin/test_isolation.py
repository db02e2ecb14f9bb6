"""A test sees nothing of the user's but their contracts, and nothing of the test before it."""

import os

import duckdb

from tests.plugin.support import BAD, ENVS, GIVEN, GOOD, add, commit, contents, replace
from tests.support import source_product, sql_product

HEAVY = ("duckdb", "moto", "hypothesis", "boto3", "botocore", "google.cloud.bigquery", "pyarrow")
HEAVY += ("sqlglot",)
LISTING = """
import sys

def pytest_unconfigure():
    print("\\nloaded:", [name for name in {names} if name in sys.modules])
"""


def test_a_project_with_no_contracts_loads_nothing_heavy(project, run):
    project.write("conftest.py", LISTING.format(names=(*HEAVY, "fluid", "yaml")))
    project.write("test_own.py", "def test_own(): pass")
    # Hypothesis has a plugin of its own, which imports it for the summary.
    session = run("-p", "no:hypothesispytest", apart=True)
    session.passes(1)
    assert "loaded: []" in session.output


COUNTING = """
import collections, os, sys

opened = collections.Counter()

def count(event, arguments):
    if event == "open" and str(arguments[0]).endswith("contract.fluid.yaml"):
        opened[os.path.basename(os.path.dirname(arguments[0]))] += 1

sys.addaudithook(count)

def pytest_sessionfinish():
    print("\\nmost reads:", max(opened.values()), "of one untouched:", opened["p.n0"])
"""


def test_local_cases_start_no_emulator_and_cost_nothing_for_other_products(chain, run):
    for number in range(20):
        chain.add(sql_product(f"p.n{number}", "n INT", "SELECT error('never built') AS n"))
    chain.write("conftest.py", COUNTING + LISTING.format(names=HEAVY[1:]))
    cases = "".join(f"- {{name: n{number}, {GOOD}}}\n" for number in range(30))
    chain.write("scenario.yaml", f"cases:\n{cases}")
    session = run("--fluid-no-contracts", "-p", "no:hypothesispytest", apart=True)
    session.passes(30)
    assert "loaded: []" in session.output
    assert "of one untouched: 1\n" in session.output


def test_a_run_leaves_the_folder_as_it_was(chain, run):
    apply = "{run: fluid run}, {run: fluid generate artifacts gold.total/contract.fluid.yaml}"
    edit = "{edit: bronze.orders/data/rows.csv, delete: true}, {edit: link.csv, write: x}"
    cases = f"[{{name: a, {BAD}}}, {{name: b, steps: [{apply}, {edit}]}}]"
    chain.write("scenario.yaml", f"cases: {cases}")
    (chain / "link.csv").symlink_to(chain.write("target.csv", "n\n"))
    commit(chain.root)
    before = contents(chain.root)
    options = ["--fluid-fuzz=3", "--hypothesis-seed=1", "--fluid-base=HEAD"]
    session = run(*options, "-k", "not bronze and not silver")
    assert [name for name, end in session.outcomes.items() if end != "passed"] == ["a[local]"]
    assert contents(chain.root) == before


def test_a_binding_outside_the_copy_is_never_written(chain, play, tmp_path):
    (tmp_path / "real").mkdir()
    replace(chain / "gold.total/contract.fluid.yaml", "out/total", f"{tmp_path}/real/total")
    (chain / "silver.doubled/lake").symlink_to(tmp_path / "real")
    linked = "{edit: silver.doubled/contract.fluid.yaml, replace: {old: out/, new: lake/}}"
    cases = {
        "built": GOOD,
        "given": "steps: [{given: {gold.total: []}}, {build: bronze.orders}]",
        "run": "steps: [{run: fluid run}]",
        "link": f"steps: [{linked}, {{build: silver.doubled}}]",
    }
    head = f"vars: {{FLUID_DUCKDB_ALLOWED_DIRS: {tmp_path}/real}}"
    play({name: (case, "error: outside its copy") for name, case in cases.items()}, head=head)
    assert contents(tmp_path / "real") == {}


OWN = {
    "AWS_ACCESS_KEY_ID": "users-own",
    "AWS_SECRET_ACCESS_KEY": "users-own",
    "AWS_SESSION_TOKEN": "users-own",
    "AWS_PROFILE": "users-own",
    "AWS_ENDPOINT_URL_S3": "http://127.0.0.1:1/users-own",
    "GOOGLE_APPLICATION_CREDENTIALS": "/users-own.json",
    "GOOGLE_CLOUD_PROJECT": "users-own",
    "BILLING_TOKEN": "users-own",
}
CREDENTIALS = """
import os, pathlib, boto3, pytest

@pytest.mark.fluid(envs=["aws", "gcp"], vars={"AWS_SECRET_ACCESS_KEY": "users-own"})
def test_none_is_in_reach(fluid_workspace):
    fluid_workspace.build("bronze.orders")
    assert [name for name, value in os.environ.items() if "users-own" in value] == []
    assert list(pathlib.Path.home().iterdir()) == []
    assert "users-own" not in str(boto3.Session().get_credentials().get_frozen_credentials())

def test_other_tests_keep_them():
    assert os.environ["AWS_PROFILE"] == "users-own"
"""


def test_no_real_credential_is_used(chain, run, monkeypatch, tmp_path):
    keys = "[default]\naws_access_key_id = users-own\naws_secret_access_key = users-own\n"
    home = chain.write("home/.aws/credentials", keys).parent.parent
    for name, value in {**OWN, "HOME": str(home)}.items():
        monkeypatch.setenv(name, value)
    chain.write("test_credentials.py", CREDENTIALS)
    before = dict(os.environ)
    run("test_credentials.py").passes(3)
    assert {**os.environ, "PYTEST_CURRENT_TEST": ""} == {**before, "PYTEST_CURRENT_TEST": ""}


def test_a_stale_file_never_makes_a_test_pass(project, play):
    """Each reader finds the file where an earlier build, in the user's folder, left it."""
    places = {"skipped": "out/rows.parquet", "own": "lake/rows.parquet", "up": "../lake/up.parquet"}
    cases = {}
    for name, place in places.items():
        source = source_product(f"in.{name}", "n INT")
        source["exposes"][0]["binding"]["location"]["path"] = place
        add(project, source)
        project.write(f"in.{name}/{place}", "")
        duckdb.sql("SELECT 1 AS n").write_parquet(str(project / f"in.{name}/{place}"))
        query = f"FROM '{os.path.normpath(f'../in.{name}/{place}')}'"
        add(project, sql_product(f"by_path.{name}", "n INT", query))
        add(project, sql_product(f"to.{name}", "n INT", f"FROM {name}", consumes=[f"in.{name}"]))
        apply = f"{{run: fluid apply to.{name}/contract.fluid.yaml --yes --mode amend-and-build}}"
        cases[f"{name} by path"] = f"expect: {{by_path.{name}: [{{n: 1}}]}}"
        cases[f"{name} built"] = f"expect: {{to.{name}: [{{n: 1}}]}}"
        cases[f"{name} run"] = f"steps: [{apply}]"
    play({name: (case, "failed") for name, case in cases.items()}, envs=["aws", "local"])


def test_nothing_of_one_case_is_left_for_the_next(chain, play):
    replace(chain / "bronze.orders/contract.fluid.yaml", "full_refresh", "incremental_append")
    replace(
        chain / "bronze.orders/contract.fluid.yaml", "  mode:", "  cursor_field: id\n      mode:"
    )
    query = "CREATE MACRO m() AS year(now()); CREATE TABLE t AS SELECT m() = 2001 AS old; FROM t"
    add(chain, sql_product("p.clock", "old BOOLEAN", query))
    add(chain, sql_product("p.word", "word VARCHAR", "SELECT '{{ env.WORD }}' AS word"))
    edit = "{edit: bronze.orders/data/rows.csv, replace: {old: 20, new: 0}}, {edit: new, write: x}"
    apply = "fluid apply silver.doubled/contract.fluid.yaml --yes --mode amend-and-build"
    sample = "expect: {gold.total: [{total: 60}]}"
    cases = {
        "given": f"steps: [{{{GIVEN.replace('id: 2', 'id: 9')}}}, {{build: bronze.orders}}]",
        "no rows or cursor": sample,
        "nothing landed": f"steps: [{{run: {apply}, exit: 1, output: [not found]}}]",
        "edited": f"steps: [{edit}, {{build: gold.total}}]",
        "no edit": sample,
        "frozen": "now: 2001-01-01, expect: {p.clock: [{old: true}]}",
        "no clock or macro": "expect: {p.clock: [{old: false}]}",
        "set": "vars: {WORD: a}, expect: {p.word: [{word: a}]}",
        "no variable": "build: p.word, error: VariableNotSetError",
    }
    play({name: (case, "passed") for name, case in cases.items()}, envs=ENVS)


def test_the_emulators_dummy_key_does_not_blank_the_project_s_name(project, play):
    add(project, sql_product("p.t", "n INT", "SELECT error('see pytest-fluid') AS n"))
    play({"named": ("build: p.t, error: other", "failed: see pytest-fluid")})

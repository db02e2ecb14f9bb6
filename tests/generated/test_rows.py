from datetime import UTC, datetime

import pytest
from hypothesis import given, settings

from fluid.core.context import Context
from fluid.core.errors import FluidError, Location
from fluid.engine.rules import broken_rules
from fluid.rows.fixtures import fixture_from_nodes, node_from_python
from fluid.sql.connection import trusted_cursor
from fluid.workspace.workspace import Workspace
from pytest_fluid.checks.digest import smallest_failure
from pytest_fluid.strategies import rows
from tests.support import columns, contract, expose

TYPES = (
    "VARCHAR(2) UUID TINYINT DOUBLE DECIMAL DECIMAL(3,3) BOOLEAN DATE TIME TIMESTAMP TIMESTAMPTZ "
    "INTERVAL JSON BLOB ARRAY STRUCT"
)
RULED = [
    ("VARCHAR", "enum", "new, paid"),
    ("INTEGER", "enum", "10, 20"),
    ("VARCHAR", "regex", r"^[A-Z]{2}-\d+$"),
    ("VARCHAR", "regex", r"\p{Ll}"),
    ("INTEGER", "range", "> 1000.5 and < 1004"),
    ("DECIMAL(6,2)", "range", "-0.05..-0.01"),
    ("DATE", "range", "2001-01-01..2001-01-03"),
]


def ruled(name, type, kind, constraint):
    rules = [{"type": kind, "constraint": constraint}]
    return {"name": name, "type": type, "required": True, "validationRules": rules}


def test_every_draw_meets_the_contract_as_a_build_judges_it(project):
    schema = columns(";".join(f"t{i} {type}" for i, type in enumerate(TYPES.split())))
    schema += [ruled(f"r{i}", *each) for i, each in enumerate(RULED)]
    schema += [{"name": name, "type": "INT", "tags": ["primary-key"]} for name in ("k1", "k2")]
    assert_every_draw_is_sound(project, expose("e", schema))


def test_draws_keep_expressions_column_checks_and_levels(project):
    schema = columns("low INT!; high INT!; size ENUM('s', 'm')!; code VARCHAR; tag CHAR(1 BYTE)")
    schema[3]["quality"] = [
        {"metric": "nullValues", "mustBe": 0},
        {"metric": "duplicateValues", "mustBe": 0},
        {"metric": "invalidValues", "arguments": {"pattern": "^x[0-9]$"}, "mustBe": 0},
    ]
    exposed = expose("e", schema)
    rule = {"rule": "r", "expression": "high > 5000 AND low < high", "severity": "error"}
    exposed["contract"]["quality"] = [rule]
    assert_every_draw_is_sound(project, exposed, reaches=1)


def assert_every_draw_is_sound(project, exposed, reaches=3):
    file = project.add(contract("p", [exposed]) | {"fluidVersion": "0.7.6"})
    context = Context(project.root, {})
    [model] = Workspace(context, project.root).contract(file).exposes
    sizes = []

    def breaks(drawn):
        sizes.append(len(drawn))
        nodes = node_from_python(drawn, Location(file)).items
        with trusted_cursor(context) as cursor:
            typed = fixture_from_nodes(cursor, nodes, model.columns, project.root)
            return bool(broken_rules(cursor, typed.sql, model, datetime.now(UTC)))

    assert smallest_failure(rows(model), breaks, 20, "0") is None
    assert max(sizes) >= reaches


@settings(max_examples=30, database=None, derandomize=True, deadline=None)
@given(rows(expose("e", "id BIGINT!; note VARCHAR"), max_size=2))
def test_an_expose_may_be_plain_data(drawn):
    assert len(drawn) <= 2
    assert all(list(row) == ["id", "note"] and isinstance(row["id"], int) for row in drawn)


def test_rules_that_nothing_meets_are_refused():
    with pytest.raises(FluidError, match=r"no value was found .* 'n'"):
        rows(expose("e", [ruled("n", "INT", "range", "> 5 and < 3")]))

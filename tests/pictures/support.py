"""Workspaces of any size, and a report of a made-up run on them."""

from random import Random

from fluid.core.context import Context
from fluid.workspace.workspace import Workspace
from pytest_fluid.report.page import write_report
from tests.support import sql_product

SCHEMA = "id BIGINT; region VARCHAR"


def add(project, id, *consumes, schema=SCHEMA, layer=None):
    product = sql_product(id, schema, "SELECT 1", consumes=consumes)
    product["metadata"].update({"layer": layer} if layer else {})
    return project.add(product)


def add_layers(project, size):
    """Three layers, in which each product reads up to three near it in the layers above."""
    random, above = Random(0), []
    for layer, share in (("Bronze", 0.4), ("Silver", 0.35), ("Gold", 0.25)):
        count = round(size * share)
        made = [(n / count, f"{layer.lower()}.{layer.lower()}_product_{n}") for n in range(count)]
        for place, id in made:
            near = sorted(above, key=lambda other: abs(other[0] - place))[:5]
            chosen = random.sample(near, min(len(near), random.randint(1, 3)))
            add(project, id, *(upstream for _, upstream in chosen), layer=layer)
        above += made
    return [id for _, id in above]


def report(project, outcomes):
    file = project.root.parent / "reports" / "fluid.html"
    write_report(file, [Workspace(Context(project.root, {}), project.root)], outcomes)
    return file

"""What test cases cost under pytest."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import suites
from benchmarks.environments import RELEASE, released_files
from benchmarks.measuring import Bench, Side, prints
from benchmarks.results import Result, at_most, faster_by
from fluid.core.files import write_atomically

_DRAWN_PRODUCTS = 6


def against_peers(bench: Bench) -> Iterator[Result]:
    count = bench.size(200, 4)
    ours, sqlmesh, dbt, fresh, shared = bench.measure(
        suites.ours(bench, count),
        suites.sqlmesh(bench, count),
        suites.dbt(bench, count),
        suites.bare(bench, count, scope="function"),
        suites.bare(bench, count, scope="session"),
    )
    for peer, cost, target in (
        ("SQLMesh", sqlmesh, faster_by(6)),
        ("dbt", dbt, faster_by(8)),
        ("bare pytest and DuckDB", fresh, at_most(3)),
        ("bare pytest and DuckDB on one shared connection", shared, at_most(1.3)),
    ):
        yield Result(f"{count} local cases, against {peer}", ours.seconds, cost.seconds, target)


def ten_times_as_many(bench: Bench) -> Iterator[Result]:
    count = bench.size(200, 4)
    few, many = bench.measure(
        replace(suites.ours(bench, count), runs=3),
        replace(suites.ours(bench, 10 * count), runs=2, shorter_warm_up=["-k", "case_0"]),
    )
    work = f"{10 * count:,} cases, against {count}"
    yield Result(work, many.seconds, few.seconds, at_most(10.5))
    yield Result(f"{work}: peak memory", many.mebibytes, few.mebibytes, at_most(1.25), "MiB")


def on_clouds(bench: Bench) -> Iterator[Result]:
    """A run of one case pays for the start of pytest and the service. The rest find them warm."""
    count, envs = bench.size(51, 21), ("local", "aws", "gcp")
    sides = [suites.ours(bench, cases, env=env) for env in envs for cases in (1, count)]
    costs = bench.measure(*(replace(side, runs=3) for side in sides))
    local, *clouds = (
        1000 * (many.seconds - one.seconds) / (count - 1)
        for one, many in zip(costs[::2], costs[1::2], strict=True)
    )
    for env, cloud in zip(envs[1:], clouds, strict=True):
        work = f"A case on {env} with its service warm, against a local one"
        yield Result(work, cloud, local, at_most(6), "ms")


def among_many_products(bench: Bench) -> Iterator[Result]:
    products = bench.size(1000, 20)
    few, many = bench.measure(suites.ours(bench, 1), suites.ours(bench, 1, products=products))
    work = f"One case among {products:,} products, against one among 3"
    yield Result(work, many.seconds, few.seconds, at_most(2))


def generated_draws(bench: Bench) -> Iterator[Result]:
    """Both versions draw for the first release's `bikeshare`, which builds once for each draw."""
    root = released_files("scenarios/bikeshare", bench.scratch)
    # Past 20 draws, ours share builds. So few draws take many runs to tell from the start-up.
    yield _draws(bench, root, "in a build of its own", few=2, many=20, runs=15)
    yield _draws(bench, root, "eight to a build", few=20, many=bench.size(220, 60), runs=2)


def _draws(bench: Bench, root: Path, kind: str, *, few: int, many: int, runs: int) -> Result:
    """The run of few draws pays for the start."""
    sides = [
        Side(
            f"{label}, {draws} draws",
            environment,
            ["pytest", "-q", "-k", "generated", f"--fluid-fuzz={draws}"],
            root,
            prints(rf"^{_DRAWN_PRODUCTS} passed, "),
            runs=runs,
            shorter_warm_up=["--fluid-fuzz=1"],
        )
        for label, environment in (("ours", bench.ours), (RELEASE, bench.peers["released"]))
        for draws in (few, many)
    ]
    costs = bench.measure(*sides)
    ours, released = (
        1000 * (long.seconds - short.seconds) / ((many - few) * _DRAWN_PRODUCTS)
        for short, long in zip(costs[::2], costs[1::2], strict=True)
    )
    work = f"A generated draw on `bikeshare`, {kind}, against commit {RELEASE}"
    return Result(work, ours, released, faster_by(10), "ms")


def with_no_contracts(bench: Bench) -> Iterator[Result]:
    root = bench.scratch / "project"
    write_atomically(root / "test_sum.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    # Telling 5% from noise takes many runs.
    side = Side("with the plugin", bench.ours, ["pytest", "-q"], root, suites.passes(1), runs=101)
    alone = replace(side, label="without it", environment=bench.peers["dependencies"])
    ours, theirs = bench.measure(side, alone)
    work = "`pytest` with no contracts, against our dependencies alone"
    yield Result(work, ours.seconds, theirs.seconds, at_most(1.05))

"""A Ctrl-C that a library swallows still ends the command."""

import subprocess
import sys

import pytest

from tests.support import sql_product

ENDLESS = "SELECT max(hash(range))::BIGINT AS id FROM range(1e14::BIGINT)"

# The `fluid` executable, in a process where the import of a library meets the Ctrl-C.
COMMAND = """
import runpy, signal, sys, time

class Library:
    def find_spec(self, name, *_):
        if name == "duckdb":
            sys.meta_path.remove(self)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {handler}
            {afterwards}

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Library())
runpy.run_module("fluid", run_name="__main__")
"""

# The same, where it is swallowed as the sandbox is entered, so that its repeat meets the query.
BEFORE_THE_QUERY = """
import contextlib, runpy, signal, sys

def swallow(event, _, once=[True]):
    if event == "os.chdir" and once and once.pop():
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(swallow)
runpy.run_module("fluid", run_name="__main__")
"""


def interrupted_apply(project, script):
    project.add(sql_product("shop.orders", "id BIGINT", ENDLESS))
    command = [sys.executable, "-c", script, "apply", "shop.orders"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 130, done.stderr
    assert "Interrupted." in done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("handler", "afterwards", "printed"),
    [
        pytest.param("pass", "", "", id="swallowed"),
        pytest.param("pass", "time.sleep(600)", "", id="swallowed before a long wait"),
        pytest.param("raise RuntimeError('no luck')", "", "", id="turned into another error"),
        pytest.param("time.sleep(0.3); print('tidied'); raise", "", "tidied", id="slow to tidy up"),
    ],
)
def test_it_exits_130_with_no_traceback(project, handler, afterwards, printed):
    done = interrupted_apply(project, COMMAND.format(handler=handler, afterwards=afterwards))
    assert printed in done.stdout


def test_one_that_lands_in_a_finalizer_prints_no_traceback(project):
    finalized = "type('T', (), {'__del__': lambda _: time.sleep(600)})()"
    interrupted_apply(project, COMMAND.format(handler="pass", afterwards=finalized))


def test_a_query_that_the_repeat_stops_is_no_failed_build(project):
    assert "Failed" not in interrupted_apply(project, BEFORE_THE_QUERY).stdout

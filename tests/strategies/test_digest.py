import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fluid.contract import digest as canonicalizer
from fluid.contract.digest import digest_of_bytes
from fluid.core.context import Context
from fluid.core.errors import FluidError
from fluid.workspace.workspace import Workspace
from pytest_fluid.checks.digest import check_digest, smallest_failure
from pytest_fluid.services.meshes import GitMeshes
from pytest_fluid.strategies import contracts, respellings, value_edits
from pytest_fluid.strategies.contracts import meaning
from pytest_fluid.strategies.spellings import plain_spelling
from tests.federation.samples import ORDERS, consumer, declare, row, upstream
from tests.strategies.samples import any_documents, near_yaml

documents = contracts() | any_documents


def quickly(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def digest(spelling):
    return digest_of_bytes(spelling.content, Path(spelling.file_name))


@quickly(60)
@given(documents, st.data())
def test_a_respelling_keeps_the_digest(document, data):
    spelling = data.draw(respellings(document))
    load = json.loads if spelling.file_name.endswith(".json") else yaml.safe_load
    assert meaning(load(spelling.content)) == meaning(document)
    assert digest(spelling) == digest(plain_spelling(document))


@quickly(60)
@given(documents, st.data())
def test_an_edit_changes_the_digest(document, data):
    edited = data.draw(value_edits(document))
    assert digest(plain_spelling(edited)) != digest(plain_spelling(document))


@quickly(300)
@given(near_yaml.map(str.encode) | st.binary(), st.sampled_from(["a.yaml", "a.json"]))
def test_any_text_gives_a_digest_or_a_named_error(content, name):
    try:
        outcome = digest_of_bytes(content, Path(name))
    except FluidError as error:
        outcome = error.event
    assert re.fullmatch("sha256:[0-9a-f]{64}|digest_contract_[a-z_]+", outcome)


@pytest.mark.parametrize(
    ("text", "document"),
    [
        ("sql: |\n  \tSELECT 1\n", {"sql": "\tSELECT 1\n"}),
        ("a: 1\n\ufeffb: 2\n", {"a": 1, "\ufeffb": 2}),
        ("a: !\n", {"a": None}),
        ('a: "\\ud800"\na: 1\n', {"a": 1}),
    ],
)
def test_where_libyaml_and_pyyaml_differ_pyyaml_decides(text, document):
    assert digest_of_bytes(text.encode(), Path("a.yaml")) == digest(plain_spelling(document))


@pytest.mark.parametrize("first_line", ["# \u00e9\u00e9\u00e9", "# \ufeff"])
@pytest.mark.parametrize("value", ['"\\ud800"', '"\\U00110000"', '"\\UFFFFFFFF"', "\x07"])
def test_either_parser_names_the_line_of_a_bad_character(first_line, value):
    with pytest.raises(FluidError) as caught:
        digest_of_bytes(f"{first_line}\na: {value}\nb: 1\n".encode(), Path("a.yaml"))
    assert (caught.value.event, caught.value.location.line) == ("digest_contract_unreadable", 2)


def test_a_served_file_has_the_digest_of_the_local_one(project, fluid, tmp_path):
    @quickly(6)
    @given(contracts().flatmap(respellings))
    def served_as_local(spelling):
        git.commit("billing", {spelling.file_name: spelling.content})
        declare(project, row(git["billing"], product_path_template=spelling.file_name))
        [pin] = fluid("federation check --json", exit=1).json["pins"]
        assert pin["actual_digest"] == digest(spelling)

    project.write("contract.fluid.yaml", consumer())
    with closing(GitMeshes(tmp_path / "meshes")) as git:
        git.publish("billing", {ORDERS: upstream()})
        served_as_local()


@quickly(30)
@given(document=contracts())
def test_generated_contracts_are_valid(document, project, fluid):
    plain_spelling(document).write(project.root)
    assert "Valid" in fluid("validate contract.fluid.yaml").output


def digest_item(project, monkeypatch):
    monkeypatch.chdir(project.root)
    file = project.write("contract.fluid.yaml", upstream() | {"name": "caf\u00e9"})
    findings = check_digest(Workspace(Context(project.root, {}), project.root), file, 30, "0")
    assert list(project.root.iterdir()) == [file]
    return findings


def test_the_digest_item_passes_and_writes_nothing(project, monkeypatch):
    assert digest_item(project, monkeypatch) == []


def test_the_digest_item_shows_the_smallest_pair_that_fails(project, monkeypatch):
    monkeypatch.setattr(canonicalizer, "unicodedata", _NoNormalForms)
    [finding] = digest_item(project, monkeypatch)
    shown = [line for line in finding.message.splitlines()[1:] if "sha256:" not in line]
    assert finding.code == "digest_changed_by_respelling"
    assert shown == ["  name: caf\\xe9", "  name: cafe\\u0301"]


def test_a_seed_repeats_its_examples_and_another_draws_others():
    def drawn(seed):
        texts = []
        smallest_failure(
            respellings({"id": "a", "tags": ["b", 1]}),
            lambda each: texts.append(each.text),
            10,
            seed,
        )
        return texts

    assert drawn("1") == drawn("1") != drawn("2")


class _NoNormalForms:
    @staticmethod
    def normalize(form, text):
        return text

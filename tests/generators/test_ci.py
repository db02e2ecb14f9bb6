import os
import re
import subprocess
import sysconfig

import pytest
import yaml

from tests.schedules.support import scheduled
from tests.support import contract, expose, source_product, sql_product

FILES = {"github": ".github/workflows/fluid-standard.yml", "gitlab": ".gitlab-ci.yml"}
URL = "git+https://git.example.com/data/pytest-fluid.git@v1"
COMMIT = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t"


@pytest.fixture
def generate(fluid, project):
    project.add(source_product("bronze.orders", "id BIGINT"), {"data/rows.csv": "id\n1\n"})
    project.add(scheduled("gold.orders"))
    return lambda flags="", **options: fluid(f"generate ci {flags}", **options)


def commands(project, system):
    pipeline = yaml.safe_load((project / FILES[system]).read_text())
    if system == "gitlab":
        return pipeline["contracts"]["script"]
    steps = pipeline["jobs"]["contracts"]["steps"]
    return [line for step in steps for line in step.get("run", "").splitlines()]


def run_in_shell(project, lines, **variables):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    # In the usual TMPDIR, pytest would spend its time removing the folders of earlier runs.
    home = str(project.root.parent)
    return subprocess.run(
        ["bash", "-euc", "\n".join(lines)],
        cwd=project.root,
        env={"PATH": path, "HOME": home, "TMPDIR": home, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_the_steps_pass_on_a_merge_request(generate, project):
    generate()
    _install, *steps = commands(project, "gitlab")
    done = run_in_shell(project, [COMMIT, *steps], CI_MERGE_REQUEST_DIFF_BASE_SHA="HEAD")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "compatible" in (project / "dist/junit.xml").read_text()
    assert "No build has changed" in (project / "dist/compare.md").read_text()
    dag = project / "dist/gold.orders/artifacts/schedule/gold.orders/transform_dag.py"
    assert "'gold.orders/contract.fluid.yaml'" in dag.read_text()


def test_both_systems_run_the_same_commands(generate, project):
    generate("--system github-actions --fluid-env-default dev")
    generate("--system gitlab --fluid-env-default dev")
    gitlab = [line for line in commands(project, "gitlab") if not line.startswith("FLUID_BASE=")]
    github = [line.removesuffix(" --format github") for line in commands(project, "github")]
    assert [line for line in github if "GITHUB_STEP_SUMMARY" not in line] == gitlab
    assert sum("--env dev" in line for line in gitlab) == 4


def test_the_job_summary_shows_what_a_request_does_to_the_rows(generate, project, tmp_path):
    def doubled(sql):
        return sql_product("silver.doubled", "id BIGINT", sql, consumes=["bronze.orders"])

    project.add(doubled("SELECT id * 2 AS id FROM orders"))
    generate("--system github")
    run_in_shell(project, [COMMIT])
    project.add(doubled("SELECT id * 3 AS id FROM orders"))
    steps = yaml.safe_load((project / FILES["github"]).read_text())["jobs"]["contracts"]["steps"]
    [script] = [step["run"] for step in steps if step.get("name") == "Compare"]
    summary = tmp_path / "summary"
    done = run_in_shell(project, [script], FLUID_BASE="HEAD", GITHUB_STEP_SUMMARY=str(summary))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "### silver.doubled/doubled\n\nid differs" in summary.read_text()


def tekton_steps(project):
    [task] = yaml.safe_load((project / "tekton/pipeline.yaml").read_text())["spec"]["tasks"]
    return {step["name"]: step for step in task["taskSpec"]["steps"]}


def test_jenkins_and_tekton_run_those_commands_too(generate, project):
    for system in ("gitlab", "jenkins", "tekton"):
        generate(f"--system {system} --fluid-env-default dev")
    texts = [
        (project / "Jenkinsfile").read_text(),
        "".join(step["script"] for step in tekton_steps(project).values()),
        "\n".join(commands(project, "gitlab")),
    ]
    ours = re.compile(r"^(?:fluid|pytest|python -m pip|\[ -z) .*", re.MULTILINE)
    jenkins, tekton, gitlab = map(ours.findall, texts)
    assert jenkins == tekton == gitlab
    assert len(gitlab) == 10


def test_the_tekton_steps_pass_on_a_request(generate, project, tmp_path):
    generate("gold.orders --system tekton")
    commit = "git -c user.name=t -c user.email=t@example.com commit -qm t --allow-empty"
    history = f"git init -qb main; git add .; {commit}; git switch -qc topic; {commit}"
    steps = tekton_steps(project)
    # The commands are installed already, so an empty script stands for the virtual environment.
    steps["install"]["script"] = "mkdir -p repository/.venv/bin; : > repository/.venv/bin/activate"
    scripts = [f"(\n{step['script']}\n)" for step in steps.values()]
    given = {"REPOSITORY_URL": str(project.root), "REVISION": "topic", "FLUID_BASE": "origin/main"}
    done = run_in_shell(project, [history, "git switch -q main; cd ..", *scripts], **given)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "compatible" in (tmp_path / "repository/dist/junit.xml").read_text()
    assert (tmp_path / "repository/dist/gold.orders/artifacts/MANIFEST.json").exists()


def test_a_jenkinsfile_is_marked_with_a_groovy_comment(generate, project):
    generate("--system jenkins")
    generate("--system jenkins")
    assert (project / "Jenkinsfile").read_text().startswith("// managed-by: fluid\n// ")


@pytest.mark.parametrize("folder", ["${{ github.actor }}", "$(params.url)"])
def test_a_path_that_a_system_would_expand_is_refused(generate, project, folder):
    project.write(f"{folder}/contract.fluid.yaml", scheduled("gold.odd"))
    assert "by a plain path" in generate("--system tekton", exit=2).output


def test_with_no_source_the_install_step_says_what_to_set(generate, project):
    assert "generate_ci_package_spec_unset" in generate().stderr
    done = run_in_shell(project, commands(project, "gitlab")[:1])
    assert done.returncode != 0
    assert "FLUID_PACKAGE_SPEC: Set this CI variable" in done.stderr


@pytest.mark.parametrize(
    ("given", "requirement"),
    [
        (URL, f"pytest-fluid[emulators] @ {URL}"),
        (f"pytest-fluid[all] @ {URL}", f"pytest-fluid[all] @ {URL}"),
        (
            "git+ssh://git@example.com/a.git",
            "pytest-fluid[emulators] @ git+ssh://git@example.com/a.git",
        ),
        ("vendor/pytest-fluid", "vendor/pytest-fluid[emulators]"),
        (".[all]", ".[all]"),
    ],
)
def test_the_package_source(generate, project, given, requirement):
    generate(f"--fluid-package-spec '{given}'")
    job = yaml.safe_load((project / FILES["gitlab"]).read_text())["contracts"]
    assert job["variables"]["FLUID_PACKAGE_SPEC"] == requirement


def test_one_contract_and_only_its_bundle(generate, project):
    generate("gold.orders --no-generate-artifacts")
    [packaging] = [line for line in commands(project, "gitlab") if "orders" in line]
    assert packaging.startswith("fluid bundle ./gold.orders/contract.fluid.yaml ")


def test_a_workspace_in_a_folder_of_the_repository(fluid, project):
    project.write("data/fluid.workspace.yaml", "")
    project.write("data/orders/contract.fluid.yaml", scheduled())
    fluid("generate ci data")
    assert "fluid check ./data" in commands(project, "gitlab")
    assert "--contract-path=data/orders/contract.fluid.yaml" in commands(project, "gitlab")[-2]


def test_fixtures_are_not_packaged(generate, project):
    project.write("broken/contract.fluid.yaml", "id: broken\n")
    project.write("broken/scenario.yaml", "fixture: true\n")
    generate()
    assert not any("broken" in line for line in commands(project, "gitlab"))


def test_only_its_own_file_is_replaced(generate, project):
    generate()
    generate()
    own = project.write("own.yml", "stages: [mine]\n")
    assert "generate_ci_refusing_overwrite" in generate("--out own.yml", exit=1).stdout
    assert own.read_text() == "stages: [mine]\n"


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ("--system azure", "'azure' is not supported"),
        ("--complexity enterprise", "--complexity enterprise is not supported"),
        ("--apply-mode-default amend", "--apply-mode-default is not supported"),
        ("--no-publish-stage-default", "--no-publish-stage-default is not supported"),
        ("--fluid-package-spec pytest-fluid", "on no package index"),
        ("--fluid-package-spec git+https://hunter2@example.com/a.git", "no credentials"),
        ("--fluid-package-spec './${{ x }}'", "must be a git URL"),
    ],
)
def test_refused(generate, project, flags, fragment):
    result = generate(flags, exit=2)
    assert fragment in result.stderr
    assert "hunter2" not in result.output
    assert not (project / FILES["gitlab"]).exists()


def test_no_contract(fluid):
    assert "contract_file_not_found" in fluid("generate ci", exit=1).stdout


SNOWFLAKE = {"p": {"target": "t", "outputs": {"t": {"type": "snowflake"}}}}


@pytest.mark.parametrize("system", FILES)
@pytest.mark.parametrize(
    ("engine", "files", "wanted"),
    [
        ("dbt", {}, {"dbt-duckdb", " --run-code", "--fluid-run-code"}),
        (
            "dbt",
            {"packages.yml": ""},
            {"dbt-duckdb", "dbt deps", " --run-code", "--fluid-run-code"},
        ),
        ("dbt", {"profiles.yml": SNOWFLAKE}, set()),
        ("python", {"requirements.txt": ""}, {"./p.t/requirements.txt", "--fluid-run-code"}),
    ],
)
def test_code_is_installed_for_and_run(generate, project, system, engine, files, wanted):
    product = contract("p.t", [expose("t", "n INT")], builds=[{"id": "b", "engine": engine}])
    project.add(product, {"dbt_project.yml": {"name": "p", "profile": "p"}, **files})
    generate(f"--system {system}")
    text = "\n".join(commands(project, system))
    marks = {"dbt-duckdb", "dbt deps", " --run-code", "--fluid-run-code", "./p.t/requirements.txt"}
    assert {mark for mark in marks if mark in text} == wanted

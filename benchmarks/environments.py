"""Our own Python environment, and those of the peers, which are installed when first needed."""

import shutil
import subprocess
import sysconfig
import venv
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

OUR_NAME = "pytest-fluid"
REPOSITORY = Path(__file__).parents[1]
RELEASE = "ee73c78"
LONGEST_INSTALL_SECONDS = 900
PEERS = {
    "reference": ["data-product-forge[local]==0.18.1"],
    "dbt": ["dbt-core==1.11.*", "dbt-duckdb"],
    "sqlmesh": ["sqlmesh==0.236.*"],
}
WORTH_NAMING = (
    OUR_NAME,
    "data-product-forge",
    "dbt-core",
    "dbt-duckdb",
    "sqlmesh",
    "duckdb",
    "pytest",
)


class BenchmarkError(Exception):
    """A side could not be installed or run, or gave a wrong answer."""


@dataclass(frozen=True, slots=True)
class Environment:
    root: Path

    @property
    def bin(self) -> Path:
        return self.root / "bin"

    @property
    def packages(self) -> Path:
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.root)}))

    def versions(self) -> dict[str, str]:
        return {each.name: each.version for each in distributions(path=[str(self.packages)])}

    def describe(self) -> str:
        versions = self.versions()
        return ", ".join(f"{name} {versions[name]}" for name in WORTH_NAMING if name in versions)


class Peers:
    def __init__(self, cache: Path, ours: Environment) -> None:
        self._cache = cache
        pins = {name: f"{name}=={version}" for name, version in ours.versions().items()}
        dependencies = sorted(pin for name, pin in pins.items() if name != OUR_NAME)
        # pip takes a URL with no host for a path.
        clone = REPOSITORY.as_uri().replace("file://", "git+file://localhost")
        self._requirements = {
            **PEERS,
            "bare": [pins["duckdb"], pins["pytest"]],
            "dependencies": dependencies,
            "released": [f"{OUR_NAME} @ {clone}@{RELEASE}", *dependencies],
        }
        self.used: dict[str, Environment] = {}

    def __getitem__(self, name: str) -> Environment:
        environment, requirements = Environment(self._cache / name), self._requirements[name]
        receipt, wanted = environment.root / "installed.txt", "\n".join(requirements)
        if not receipt.exists() or receipt.read_text(encoding="utf-8") != wanted:
            print(f"  installing {name} into {environment.root}", flush=True)
            _install(environment, requirements)
            receipt.write_text(wanted, encoding="utf-8")
        self.used[name] = environment
        return environment


def released_files(path: str, target: Path) -> Path:
    """A folder of the repository as it was released, unpacked under `target`."""
    command = ["git", "-C", str(REPOSITORY), "archive", RELEASE, path]
    try:
        archive = subprocess.run(command, check=True, capture_output=True).stdout
    except subprocess.CalledProcessError as error:
        raise BenchmarkError(f"this clone lacks commit {RELEASE}; fetch its history") from error
    subprocess.run(["tar", "-x", "-C", str(target)], input=archive, check=True)
    return target / path


def _install(environment: Environment, requirements: list[str]) -> None:
    uv, python = shutil.which("uv"), str(environment.bin / "python")
    venv.create(environment.root, clear=True, symlinks=True, with_pip=uv is None)
    installer = (
        [uv, "pip", "install", "--compile-bytecode", "--python", python]
        if uv
        else [python, "-m", "pip", "install"]
    )
    try:
        command = [*installer, "--quiet", *requirements]
        subprocess.run(command, check=True, timeout=LONGEST_INSTALL_SECONDS)
    except subprocess.SubprocessError as error:
        message = f"could not install {environment.root.name}; the installer's output is above"
        raise BenchmarkError(message) from error

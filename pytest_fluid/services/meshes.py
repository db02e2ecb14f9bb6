"""Federated meshes for a scenario: git repositories and HTTP registries on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal
from wsgiref.types import StartResponse, WSGIEnvironment

import yaml

from fluid.api import (
    ALLOWLIST,
    CATALOG,
    GIT,
    KINDS,
    MANIFEST_PATH,
    Context,
    FluidError,
    Manifest,
    Mesh,
    ProductIndex,
    digest_of_file,
    git_header,
    parse_file,
    read_manifest,
    run_process,
    suggestion,
    write_atomically,
)
from pytest_fluid.services.server import LOOPBACK, Gate, serve_wsgi

# What a mesh holds, and how it answers a request that was let in.


_TIMEOUT_SECONDS = 60
_GIT_CONFIG = """\
[user]
name = pytest-fluid
email = pytest-fluid@localhost
[uploadpack]
allowFilter = true
allowAnySHA1InWant = true
[maintenance]
auto = false
"""


@dataclass(frozen=True, slots=True)
class Response:
    status: HTTPStatus
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


class Repository:
    """A git repository, behind the real `git daemon` and `git http-backend`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Neither the user's settings nor their hooks have a say in a test's repository.
        self._variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_GLOBAL": str(folder.with_name("gitconfig")),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        folder.with_name("gitconfig").write_text(_GIT_CONFIG)
        self._git("init", "--quiet", "--template=", "--initial-branch=main")

    def commit(self) -> None:
        self._git("add", "--all")
        self._git("commit", "--quiet", "--allow-empty", "--message=Publish")

    def credentials(self, token: str) -> Collection[str]:
        return [git_header(token)]

    def serve_daemon(self, connection: socket.socket) -> None:
        arguments = ["git", "daemon", "--inetd", "--export-all", "--log-destination=none"]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*arguments, f"--base-path={self._folder.parent}"],
                stdin=connection.fileno(),
                stdout=connection.fileno(),
                env=self._variables,
                timeout=_TIMEOUT_SECONDS,
            )

    def answer(self, environ: WSGIEnvironment) -> Response:
        cgi = {name: text for name, text in environ.items() if name.isupper()}
        cgi |= {"GIT_PROJECT_ROOT": str(self._folder.parent), "GIT_HTTP_EXPORT_ALL": "1"}
        done = run_process(
            ["git", "http-backend"],
            variables=cgi | self._variables,
            timeout=_TIMEOUT_SECONDS,
            stdin=environ["wsgi.input"].read(),
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(HTTPStatus(int(headers.pop("Status", "200")[:3])), body, headers)

    def _git(self, *arguments: str) -> None:
        done = run_process(
            ["git", *arguments],
            variables=self._variables,
            timeout=_TIMEOUT_SECONDS,
            directory=self._folder,
        )
        if done.returncode:
            message = f"git {arguments[0]} failed in the mesh {self._folder}"
            raise FluidError("mesh_failed", message, why=done.stderr.decode(errors="replace"))


class Registry:
    """An HTTP registry or a catalog of the contracts in a folder."""

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder = folder
        self._is_catalog = kind == CATALOG
        route = "products/([^/]+)/versions/1" if self._is_catalog else "([^/]+)/1/digest"
        self._route = re.compile(f"/{folder.name}/{route}")
        self._index = ProductIndex(Context(folder, {}), [])

    def commit(self) -> None:
        files = [*self._folder.rglob("*.fluid.yaml"), *self._folder.rglob("*.fluid.json")]
        self._index = ProductIndex(Context(self._folder, {}), sorted(files))

    def credentials(self, token: str) -> Collection[str]:
        return [f"Bearer {token}", f"Basic {token}"]

    def answer(self, environ: WSGIEnvironment) -> Response:
        asked = self._route.fullmatch(environ["PATH_INFO"])
        if not asked or not (files := self._index.files_of(asked[1])):
            return Response(HTTPStatus.NOT_FOUND)
        try:
            digest = digest_of_file(files[0])
        except FluidError as error:
            return Response(HTTPStatus.INTERNAL_SERVER_ERROR, error.message.encode())
        if self._is_catalog:
            entry = json.dumps({"id": asked[1], "version": "1", "digest": digest})
            return Response(HTTPStatus.OK, entry.encode(), {"Content-Type": "application/json"})
        return Response(HTTPStatus.OK, f"{digest}\n".encode(), {"Content-Type": "text/plain"})


@dataclass(frozen=True, slots=True)
class MeshRequest:
    path: str
    authorization: str | None


class ServedMesh:
    def __init__(
        self,
        folder: Path,
        kind: str,
        *,
        token: str | None,
        hang: bool,
        redirect: Callable[[], "ServedMesh"] | None,
    ) -> None:
        self.folder = folder
        self.kind = kind
        self.connections = 0
        self.requests: list[MeshRequest] = []
        """Those that came over HTTP, whether or not they were let in."""
        self._token, self._hangs, self._redirect = token, hang, redirect
        self._content = Repository(folder) if kind == GIT else Registry(folder, kind)
        self._content.commit()
        self._gate = Gate(self._serve)

    @property
    def endpoint(self) -> str:
        """What a manifest says to reach this mesh."""
        scheme = "git" if self._has_daemon else "http"
        return f"{scheme}{self._gate.url.removeprefix('http')}/{self.folder.name}"

    def commit(self) -> None:
        self._content.commit()

    def stop(self) -> None:
        self._gate.shut()

    def start(self) -> None:
        self._gate.open()

    def close(self) -> None:
        self._gate.close()

    @property
    def _has_daemon(self) -> bool:
        """The git protocol has neither credentials nor redirects."""
        return self.kind == GIT and self._token is None and self._redirect is None

    def _serve(self, connection: socket.socket) -> None:
        self.connections += 1
        if self._hangs:
            while connection.recv(1 << 16):
                pass
        elif isinstance(self._content, Repository) and self._has_daemon and _speaks_git(connection):
            self._content.serve_daemon(connection)
        else:
            serve_wsgi(self._application, connection)

    def _application(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        request = MeshRequest(environ["RAW_URI"], environ.get("HTTP_AUTHORIZATION"))
        self.requests.append(request)
        response = self._turn_away(request) or self._content.answer(environ)
        start_response(f"{response.status} {response.status.phrase}", [*response.headers.items()])
        return [response.body]

    def _turn_away(self, request: MeshRequest) -> Response | None:
        if self._token and request.authorization not in self._content.credentials(self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="mesh"'}
            return Response(HTTPStatus.UNAUTHORIZED, headers=challenge)
        if self._redirect:
            onward = self._redirect()._gate.url + request.path
            return Response(HTTPStatus.FOUND, headers={"Location": onward})
        return None


def _speaks_git(connection: socket.socket) -> bool:
    """A git request starts with its length. One that was redirected here starts with a method."""
    return connection.recv(1, socket.MSG_PEEK).isdigit()


# The meshes of one test: a scenario's, and those behind `fluid_git` and `fluid_registry`.


class MeshGroup:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._served: dict[str, ServedMesh] = {}

    def __getitem__(self, id: str) -> ServedMesh:
        if id not in self._served:
            raise FluidError(
                "unknown_mesh", f"there is no mesh {id!r}", fix=suggestion(id, self.ids)
            )
        return self._served[id]

    @property
    def ids(self) -> list[str]:
        return list(self._served)

    @property
    def variables(self) -> dict[str, str]:
        """What a command needs in order to reach these meshes."""
        return {ALLOWLIST: LOOPBACK}

    def stop(self, id: str) -> None:
        self[id].stop()

    def start(self, id: str) -> None:
        self[id].start()

    def close(self) -> None:
        while self._served:
            self._served.popitem()[1].close()

    def _new_folder(self, source: Path | None) -> Path:
        """Every mesh's folder has one name, so that a redirect need only change the port."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(prefix="mesh-", dir=self._scratch), "mesh")
        if source is None:
            folder.mkdir()
        elif source.is_dir():
            _copy(source, folder)
        else:
            raise FluidError("mesh_not_found", f"{source} is no folder", fix="Check the path.")
        return folder

    def _serve(
        self, id: str, kind: str, folder: Path, token: str | None, hang: bool, redirect: str | None
    ) -> ServedMesh:
        if id in self._served:
            raise FluidError("duplicate_mesh", f"the mesh {id!r} is already served")
        target = partial(self.__getitem__, redirect) if redirect else None
        self._served[id] = ServedMesh(folder, kind, token=token, hang=hang, redirect=target)
        return self._served[id]


def _copy(source: Path, folder: Path) -> None:
    """Links are copied as files, so that no edit reaches the user's own."""
    ignore = shutil.ignore_patterns(".git", ".fluid")
    shutil.copytree(source, folder, ignore=ignore, copy_function=shutil.copyfile)
    for inner, _, _ in os.walk(folder):
        Path(inner).chmod(0o700)


def file_of(folder: Path, path: str) -> Path:
    file = (folder / path).resolve()
    if folder.resolve() not in file.parents or ".git" in Path(path).parts:
        fix = "Give a path relative to the mesh's folder."
        raise FluidError("mesh_path_outside", f"{path!r} is no file of the mesh", fix=fix)
    return file


# The `meshes` of a scenario, and pointing a copy's manifests at them.


@dataclass(frozen=True, slots=True)
class MeshSpec:
    path: Path
    token: str | None = None
    hang: bool = False
    redirect: str | None = None


class Meshes(MeshGroup):
    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self._dead_end: Gate | None = None

    def serve(self, copy_root: Path, specs: Mapping[str, MeshSpec]) -> dict[str, str]:
        """Serve each mesh as its manifest declares it, and return the variables to add.

        Call it again when the copy has gained a manifest: what is being served stays as it is.
        """
        manifests = {file: read_manifest(file) for file in _manifest_files(copy_root)}
        rows = [row for manifest in manifests.values() for row in manifest.meshes.values()]
        for id, spec in specs.items():
            _check_redirect(id, specs)
            kind = _declared_kind(id, rows)
            if id not in self.ids:
                folder = self._new_folder(spec.path)
                self._serve(id, kind, folder, spec.token, spec.hang, spec.redirect)
        for file, manifest in manifests.items():
            if manifest.meshes:
                self._rewrite(file, manifest)
        return self.variables if rows else {}

    def edit(self, id: str, path: str, change: Callable[[Path], None]) -> None:
        """Call `change` with that file of the mesh's own copy, and commit the result."""
        change(file_of(self[id].folder, path))
        self[id].commit()

    def close(self) -> None:
        super().close()
        if self._dead_end:
            self._dead_end.close()
            self._dead_end = None

    def _rewrite(self, file: Path, manifest: Manifest) -> None:
        """A row that would be rejected stays as it is, so that it is rejected here too."""
        # By way of JSON, so that an unquoted date becomes the plain string that YAML can write.
        document = json.loads(json.dumps(parse_file(file).root.plain(), skipkeys=True))
        for row in document["workspaces"]:
            mesh = manifest.meshes.get(str(row.get("id"))) if isinstance(row, dict) else None
            if mesh and mesh.endpoint == str(row.get("endpoint")).strip():
                row["endpoint"] = self._endpoint(mesh)
        write_atomically(file, yaml.safe_dump(document, sort_keys=False, allow_unicode=True))

    def _endpoint(self, row: Mesh) -> str:
        if row.id in self.ids:
            return self[row.id].endpoint
        if self._dead_end is None:
            self._dead_end = Gate(lambda connection: None)
            self._dead_end.shut()
        url = f"{self._dead_end.url}/{row.id}"
        return url.replace("http", "git", 1) if row.kind == GIT else url


def _manifest_files(root: Path) -> list[Path]:
    """A folder that is a link may lead to the user's own manifest, which we must not write."""
    files = sorted(root.rglob(MANIFEST_PATH.as_posix()))
    return [file for file in files if file.parent.resolve().is_relative_to(root.resolve())]


def _check_redirect(id: str, specs: Mapping[str, MeshSpec]) -> None:
    target = specs[id].redirect
    if target is not None and target not in specs:
        message = f"the mesh {id!r} redirects to {target!r}, which is no mesh"
        raise FluidError("unknown_mesh", message, fix=suggestion(target, specs))


def _declared_kind(id: str, rows: list[Mesh]) -> str:
    own = [row for row in rows if row.id == id]
    if not own:
        message = f"no {MANIFEST_PATH.as_posix()} has a valid row for the mesh {id!r}"
        raise FluidError("unknown_mesh", message, fix=suggestion(id, {row.id for row in rows}))
    kinds = sorted({row.kind for row in own})
    if len(kinds) > 1 or kinds[0] not in KINDS:
        raise FluidError(
            "mesh_kind_not_served",
            f"the mesh {id!r} is declared as {' and '.join(kinds)}",
            location=own[-1].location,
            fix=f"Declare it as one of {', '.join(KINDS)}, the same in each manifest.",
        )
    return kinds[0]


# The objects behind the `fluid_git` and `fluid_registry` fixtures.


Files = Mapping[str, str | bytes | dict[str, Any] | None]
"""By path: text or bytes as they are, a dict as YAML, and `None` to delete the file."""


class _Publisher(MeshGroup):
    def commit(self, id: str, files: Files) -> None:
        """Change these files of a mesh. The next request sees them."""
        _write(self[id].folder, files)
        self[id].commit()

    def _folder_of(self, files: Files | Path) -> Path:
        if isinstance(files, Path):
            return self._new_folder(files)
        folder = self._new_folder(None)
        _write(folder, files)
        return folder


class GitMeshes(_Publisher):
    def publish(
        self,
        id: str,
        files: Files | Path,
        *,
        token: str | None = None,
        hang: bool = False,
        redirect: str | None = None,
    ) -> ServedMesh:
        """Serve these files, or a copy of this folder, as a git repository."""
        return self._serve(id, GIT, self._folder_of(files), token, hang, redirect)


class Registries(_Publisher):
    def publish(
        self,
        id: str,
        files: Files | Path,
        *,
        kind: Literal["http_registry", "catalog"] = "http_registry",
        token: str | None = None,
        hang: bool = False,
        redirect: str | None = None,
    ) -> ServedMesh:
        """Serve the digests of the contracts among these files, or in a copy of this folder."""
        if kind not in ("http_registry", "catalog"):
            raise ValueError(f"kind is {kind!r}, and must be 'http_registry' or 'catalog'")
        return self._serve(id, kind, self._folder_of(files), token, hang, redirect)


def _write(folder: Path, files: Files) -> None:
    for path, content in files.items():
        if content is None:
            file_of(folder, path).unlink()
        elif isinstance(content, str | bytes):
            write_atomically(file_of(folder, path), content)
        else:
            write_atomically(file_of(folder, path), yaml.safe_dump(content, sort_keys=False))

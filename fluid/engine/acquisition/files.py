"""Sources that are row files: on this machine, in S3, or behind a URL."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from fluid.contract.placeholders import expand_public, placeholders_in
from fluid.core.context import Context, refuse_remote_in_tests
from fluid.core.errors import Location
from fluid.engine.acquisition.source import (
    AcquisitionConfigError,
    Connection,
    Source,
    StreamRequest,
    refuse_other_keys,
)
from fluid.engine.confinement import confine, declared_path, row_files
from fluid.engine.errors import InputNotFoundError, UnsupportedBuildError
from fluid.rows.cells import Options, RowsError, Scan, parse_options
from fluid.rows.reader import format_of, open_part

_S3_KEYS = ("endpoint", "region", "url_style", "use_ssl", "key_id", "secret", "session_token")
_WEB_KEYS = ("user", "password", "secretRef")
_KEYS = {"": (), "file": (), "s3": ("s3",), "http": _WEB_KEYS, "https": _WEB_KEYS}


def stem_of(uri: str) -> str:
    name = PurePosixPath(_without_query(uri)).name.removesuffix(".gz")
    return PurePosixPath(name).stem or "rows"


class FileSource(Source):
    def streams(self, context: Context) -> list[str]:
        source, uri = self.connection.source, self.connection.public(context, "uri")
        if not uri and not self.listed_streams:
            message, fix = "the source names no file", "Set connection.uri."
            raise AcquisitionConfigError(message, location=self.connection.where(), fix=fix)
        refuse_other_keys(source.find("reader"), "reader", ("format", "options"))
        refuse_other_keys(source.find("connection", "s3"), "connection.s3", _S3_KEYS)
        return self.listed_streams or [stem_of(uri)]

    def address(self, context: Context, stream: str) -> Path | str:
        uri = expand_public(self._written(stream), context.variables)
        self._options(uri)
        if uri.startswith("{{"):
            return _without_query(uri)
        if self._scheme(uri) not in ("", "file") or placeholders_in(uri):
            return _without_query(uri)
        return self._pattern(context, uri)

    def fetch(self, request: StreamRequest) -> tuple[list[Scan], Options]:
        uri = self.connection.expanded(request.context, self._written(request.stream), self._where)
        files, options = self._files(request, uri), self._options(uri)
        format = self.connection.source.get("reader", "format")
        for file in files:
            # Unlike `[]`, this is what a failed export leaves, and it would empty the table.
            if (format or format_of(file)) == "json" and not file.stat().st_size:
                raise RowsError("the file is empty", Location(file), "Write [] for no rows.")
        cursor, columns, scratch = request.cursor, request.columns, request.scratch
        return [open_part(cursor, f, columns, scratch, format, options) for f in files], options

    @property
    def _where(self) -> Location:
        named = self.connection.written("uri")
        return self.connection.where("uri") if named else self.connection.source.locate("streams")

    def _written(self, stream: str) -> str:
        return self.connection.written("uri") or stream

    def _options(self, uri: str) -> Options:
        source = self.connection.source
        format = source.get("reader", "format") or format_of(Path(_without_query(uri)))
        given = source.get("reader", "options", default={})
        return parse_options(given, format, source.locate("reader", "options"))

    def _scheme(self, uri: str) -> str:
        scheme = match[1].lower() if (match := re.match(r"(\w+)://", uri)) else ""
        if scheme not in _KEYS:
            fix = "Use a path, or an s3://, http:// or https:// address."
            raise UnsupportedBuildError(f"unsupported {scheme}://", location=self._where, fix=fix)
        if scheme and re.match(r"\w+://[^/?#]*@", uri):
            message, fix = "the address holds a login", "Use connection.user and secretRef."
            raise AcquisitionConfigError(message, location=self._where, fix=fix)
        known = ("uri", *_KEYS[scheme])
        refuse_other_keys(self.connection.source.find("connection"), "connection", known)
        return scheme

    def _files(self, request: StreamRequest, uri: str) -> list[Path]:
        shown = _without_query(
            expand_public(self._written(request.stream), request.context.variables)
        )
        match self._scheme(uri):
            case "s3":
                files = download_objects(request, self.connection, uri, self._where)
            case "http" | "https":
                from fluid.engine.acquisition.web import download

                files = [request.copy_of(shown, "".join(Path(shown).suffixes[-2:]))]
                download(request.context, self.connection, uri, shown, files[0])
            case _:
                files = self._local_files(request, uri)
        if not files:
            fix = (
                "Name a file, a folder or a glob; a relative path starts at the contract's folder."
            )
            raise InputNotFoundError(
                f"Input file not found: {shown}", location=self._where, fix=fix
            )
        return files

    def _pattern(self, context: Context, uri: str) -> Path:
        pattern = declared_path(context, self.connection.contract, uri.removeprefix("file://"))
        confine(pattern, self.connection.folders, self._where)
        return pattern

    def _local_files(self, request: StreamRequest, uri: str) -> list[Path]:
        # The warning about the working directory was given when the build was resolved.
        quiet = Context(request.context.directory, request.context.variables)
        ours = self.connection.contract.folder / ".fluid"
        files = [f for f in row_files(self._pattern(quiet, uri)) if not f.is_relative_to(ours)]
        for file in files:
            confine(file, self.connection.folders, self._where)
            refuse_own_output(str(file.resolve()), request, self._where)
        return files


def refuse_own_output(address: str, request: StreamRequest, where: Location) -> None:
    landed = request.destination.address
    if address == (landed if "://" in landed else str(Path(landed).resolve())):
        message = f"the source takes in {landed}, which is where the build lands"
        fix = "Narrow the source, or bind the expose elsewhere."
        raise AcquisitionConfigError(message, location=where, fix=fix)


def _without_query(uri: str) -> str:
    """A signed URL has its secret there."""
    return uri if re.match(r"s3://|[^:]*$", uri) else re.sub(r"[?#].*", "", uri, flags=re.DOTALL)


# Fetching the objects that an `s3://` address or glob names.


_CREDENTIALS = {
    "key_id": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
}


def download_objects(
    request: StreamRequest, connection: Connection, uri: str, where: Location
) -> list[Path]:
    # These need the aws extra, and the first says so.
    from fluid.stores.s3.client import connected
    from fluid.stores.s3.globs import matching_keys
    from fluid.stores.s3.objects import download

    context = request.context
    bucket, _, pattern = uri[len("s3://") :].partition("/")
    variables = _variables(context, connection)
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL")
    _check_url_style(context, connection, has_endpoint=bool(endpoint))
    region = connection.value(context, "s3", "region") or None
    files = []
    refuse_remote_in_tests(context, _host(endpoint), where)
    with connected(variables, region, f"could not read {uri}") as client:
        for key in matching_keys(client, bucket, pattern):
            address = f"s3://{bucket}/{key}"
            refuse_own_output(address, request, where)
            files.append(request.copy_of(address, "".join(Path(key).suffixes[-2:])))
            download(client, bucket, key, files[-1])
    return files


def _host(endpoint: str | None) -> str:
    try:
        return urlsplit(endpoint or "https://s3.amazonaws.com").hostname or ""
    except ValueError:
        return ""


def _variables(context: Context, connection: Connection) -> dict[str, str]:
    variables = dict(context.variables)
    if connection.written("s3", "key_id"):
        variables |= {name: connection.value(context, "s3", k) for k, name in _CREDENTIALS.items()}
    if endpoint := connection.value(context, "s3", "endpoint"):
        plain = connection.value(context, "s3", "use_ssl").lower() in ("false", "no", "0")
        scheme = "" if "://" in endpoint else "http://" if plain else "https://"
        variables["AWS_ENDPOINT_URL_S3"] = scheme + endpoint
    return variables


def _check_url_style(context: Context, connection: Connection, *, has_endpoint: bool) -> None:
    style = "path" if has_endpoint else "vhost"
    if (given := connection.value(context, "s3", "url_style")) not in ("", style):
        raise UnsupportedBuildError(
            f"unsupported connection.s3.url_style {given!r}",
            location=connection.where("s3", "url_style"),
            fix="Remove it: an endpoint is addressed by path, and AWS itself by vhost.",
        )

"""pyiceberg's catalogs, with our clients under them.

Its own file systems would find credentials, endpoints and retries by other rules than the rest of
a build, and would follow a table's metadata to any path.
"""

import io
import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.io import FileIO, InputFile, OutputFile

from fluid.core.errors import FluidError
from fluid.stores.base import CommitConflict
from fluid.stores.s3.table import S3Table

if TYPE_CHECKING:
    from fluid.stores.iceberg.table import IcebergTable

CATALOG_NAME = "fluid"

_FAULTS = (
    OSError,
    ValueError,
    pa.ArrowException,
    exceptions.ResolveError,
    exceptions.ValidationError,
    exceptions.NoSuchNamespaceError,
)
_FOREIGN = (exceptions.NoSuchIcebergTableError, exceptions.NoSuchPropertyException)


def prepare(table: "IcebergTable") -> list[str]:
    """Create the table's bucket and database, or refuse a place that lacks its protections."""
    done = table.storage.provision()
    if table.local_file:
        return done
    with opened(table, "provision") as catalog, suppress(exceptions.NamespaceAlreadyExistsError):
        if not catalog.namespace_exists(table.database):
            catalog.create_namespace(table.database)
            done.append(f"created Glue database {table.database}")
    return done


@contextmanager
def opened(table: "IcebergTable", verb: str) -> Iterator[MetastoreCatalog]:
    """The table's catalog. Failures of it, and of the files, become our errors."""
    failure = f"could not {verb} {table.address}"
    with (_sqlite if table.local_file else _glue)(table, failure) as catalog:
        try:
            yield catalog
        except _FOREIGN as error:
            raise FluidError(
                "not_an_iceberg_table",
                f"{table.database}.{table.name} is in Glue, and is not an Iceberg table",
                location=table.expose.binding.node.locate("location", "table"),
                fix="Name another table, or drop that one from Glue.",
            ) from error
        except _FAULTS as error:
            raise FluidError("store_failed", failure, why=str(error).partition("\n")[0]) from error


@contextmanager
def _glue(table: "IcebergTable", failure: str) -> Iterator[MetastoreCatalog]:
    from pyiceberg.catalog.glue import GlueCatalog

    from fluid.stores.s3.client import connected, connected_to_glue

    assert isinstance(table.storage, S3Table)
    where = table.storage.variables, table.storage.region, failure
    with connected_to_glue(*where) as glue, connected(*where) as s3:
        files = _S3Files(s3, table.storage.protection.key)

        class Catalog(_SingleAttempt, GlueCatalog):
            def _load_file_io(self, properties: Any = None, location: str | None = None) -> FileIO:
                return files

        yield Catalog(CATALOG_NAME, glue)


@contextmanager
def _sqlite(table: "IcebergTable", failure: str) -> Iterator[MetastoreCatalog]:
    from pyiceberg.catalog.sql import SqlCatalog
    from sqlalchemy import URL
    from sqlalchemy.exc import DBAPIError

    class Catalog(_SingleAttempt, SqlCatalog):
        def _load_file_io(self, properties: Any = None, location: str | None = None) -> FileIO:
            recorded = (location or "").rpartition("/metadata/")[0]
            return _LocalFiles(recorded, Path(table.location))

    url = URL.create("sqlite", database=str(table.local_file))
    try:
        Path(table.location).mkdir(parents=True, exist_ok=True)
        catalog = Catalog(CATALOG_NAME, uri=url)  # type: ignore[arg-type]
        try:
            yield catalog
        finally:
            catalog.close()
    except (DBAPIError, OSError) as error:
        raise FluidError("store_failed", failure, why=str(error).partition("\n")[0]) from error


class _SingleAttempt(MetastoreCatalog):
    """pyiceberg would put a refused append on top of the newer snapshot, where its keys may be."""

    def commit_table(self, table: Any, requirements: Any, updates: Any) -> Any:
        try:
            return super().commit_table(table, requirements, updates)  # type: ignore[safe-super]
        except (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError) as error:
            raise CommitConflict(table.location()) from error


class Files(FileIO):
    """The files of one table."""

    def new_input(self, location: str) -> InputFile:
        return _File(location, self)

    def new_output(self, location: str) -> OutputFile:
        return _File(location, self)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self.remove(location if isinstance(location, str) else location.location)

    @abstractmethod
    def resolve(self, location: str) -> str:
        """Where the file that the metadata names is now: a path or an `s3://` URI."""

    @abstractmethod
    def size(self, location: str) -> int: ...

    @abstractmethod
    def open(self, location: str) -> Any: ...

    @abstractmethod
    def create(self, location: str) -> Any: ...

    @abstractmethod
    def remove(self, location: str) -> None: ...


class _File(InputFile, OutputFile):
    def __init__(self, location: str, files: Files) -> None:
        super().__init__(location)
        self._files = files

    def __len__(self) -> int:
        return self._files.size(self.location)

    def exists(self) -> bool:
        try:
            return len(self) >= 0
        except FileNotFoundError:
            return False

    def open(self, seekable: bool = True) -> Any:
        return self._files.open(self.location)

    def create(self, overwrite: bool = False) -> Any:
        """Each name holds a new UUID, so there is nothing to overwrite."""
        return self._files.create(self.location)

    def to_input_file(self) -> InputFile:
        return self


class _LocalFiles(Files):
    """Metadata holds absolute paths. A copy of a table must use its own files all the same."""

    def __init__(self, recorded: str, folder: Path) -> None:
        super().__init__()
        self._recorded, self._folder = recorded, os.path.realpath(folder)

    def resolve(self, location: str) -> str:
        relative = location.removeprefix("file://").removeprefix(
            self._recorded.removeprefix("file://") + "/"
        )
        path = Path(os.path.realpath(Path(self._folder, relative)))
        if not path.is_relative_to(self._folder):
            raise PermissionError(f"its metadata names {location}, which is outside its folder")
        return str(path)

    def size(self, location: str) -> int:
        return Path(self.resolve(location)).stat().st_size

    def open(self, location: str) -> Any:
        return pa.OSFile(self.resolve(location))

    def create(self, location: str) -> Any:
        path = Path(self.resolve(location))
        path.parent.mkdir(parents=True, exist_ok=True)
        return _DurableFile(io.FileIO(path, "w"))

    def remove(self, location: str) -> None:
        Path(self.resolve(location)).unlink(missing_ok=True)


class _DurableFile(io.BufferedWriter):
    """The catalog must never name a file that a power cut could still lose."""

    def close(self) -> None:
        if not self.closed:
            self.flush()
            os.fsync(self.fileno())
        super().close()


class _S3Files(Files):
    def __init__(self, client: Any, kms_key: str | None) -> None:
        super().__init__()
        self.client = client
        self.settings = (
            {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}
        )

    def resolve(self, location: str) -> str:
        return "s3://{Bucket}/{Key}".format(**_object(location))

    def size(self, location: str) -> int:
        from fluid.stores.s3.objects import found

        for each in found(self.client, *_object(location).values()):
            return each.size
        raise FileNotFoundError(f"{location} is missing")

    def open(self, location: str) -> Any:
        from fluid.stores.s3.objects import Ranges

        if location.endswith(".parquet"):
            bucket, key = _object(location).values()
            return Ranges(self.client, bucket, key, self.size(location))
        return io.BytesIO(self.client.get_object(**_object(location))["Body"].read())

    def create(self, location: str) -> Any:
        return _Upload(self, location)

    def remove(self, location: str) -> None:
        self.client.delete_object(**_object(location))


class _Upload(io.BufferedWriter):
    """Written to the disk, and sent when it is closed."""

    def __init__(self, files: _S3Files, location: str) -> None:
        self._files, self._object = files, _object(location)
        self._folder = TemporaryDirectory(prefix="fluid-")
        super().__init__(io.FileIO(Path(self._folder.name, "upload"), "w"))

    def close(self) -> None:
        from fluid.stores.s3.objects import upload

        if not self.closed:
            super().close()
            with self._folder:
                bucket, key = self._object.values()
                upload(self._files.client, bucket, key, Path(self.name), self._files.settings)


def _object(location: str) -> dict[str, str]:
    scheme, _, rest = location.partition("://")
    if scheme not in ("s3", "s3a", "s3n"):
        raise PermissionError(f"its metadata names {location}, which is not in S3")
    bucket, _, key = rest.partition("/")
    return {"Bucket": bucket, "Key": key}

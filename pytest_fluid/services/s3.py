"""S3 and Glue for tests: moto's, and boto3 clients that know nothing of the user's account."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Any
from wsgiref.types import StartResponse, WSGIEnvironment

from fluid.api import FluidError, needs_extra
from pytest_fluid.services.server import TIMEOUT_SECONDS

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

UNIT = "bucket"
# Those of moto, LocalStack, MinIO, S3Mock and SeaweedFS.
CONTAINER_PORTS: tuple[int, ...] = (5000, 4566, 9000, 9090, 8333)
REGION = "us-east-1"
CREDENTIAL = "pytest-fluid"


class _Moto:
    def __init__(self) -> None:
        with needs_extra("emulators", "The S3 emulator"):
            from moto.moto_server.werkzeug_app import create_backend_app
            from moto.s3.models import s3_backends

            self._application = create_backend_app("s3")
        self._application.register_error_handler(KeyError, _no_such_upload)
        # These add the headers of CORS, which only a browser reads.
        self._application.after_request_funcs.clear()
        self._backends = s3_backends

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._application(environ, start_response)

    def empty(self) -> None:
        for account in self._backends.values():
            account.reset()
        self._backends.bucket_accounts.clear()

    def close(self) -> None:
        # moto keeps its buckets in a global, where the next server would find them.
        self.empty()


def _no_such_upload(error: KeyError) -> tuple[str, int]:
    """What S3 answers to a part of an upload that was aborted. moto fails on it."""
    from flask import request

    if error.args != (request.args.get("uploadId"),):
        raise error
    return "<Error><Code>NoSuchUpload</Code><Message>No such upload</Message></Error>", 404


def application() -> _Moto:
    return _Moto()


def client(url: str, before_create: Callable[[str], None]) -> "S3Client":
    made = _client(url)

    def announce(params: dict[str, str], **_: Any) -> None:
        before_create(params["Bucket"])

    made.meta.events.register("before-parameter-build.s3.CreateBucket", announce)
    return made


def _client(url: str) -> "S3Client":
    with needs_extra("emulators", "An S3 client"):
        import boto3
        from botocore.config import Config
        from botocore.session import Session

    no_files = dict.fromkeys(("config_file", "credentials_file"), (None, None, os.devnull, None))
    session = Session({"profile": (None, None, None, None), **no_files})
    config = Config(
        s3={"addressing_style": "path"},
        retries={"total_max_attempts": 1},
        connect_timeout=TIMEOUT_SECONDS,
        read_timeout=TIMEOUT_SECONDS,
        proxies={},
    )
    account = boto3.Session(CREDENTIAL, CREDENTIAL, region_name=REGION, botocore_session=session)
    return account.client("s3", endpoint_url=url, config=config)


class _Admin:
    def __init__(self, url: str) -> None:
        self._url, self._client = url, _client(url)

    def names(self) -> list[str]:
        with self._explained():
            return [bucket["Name"] for bucket in self._client.list_buckets().get("Buckets", [])]

    def exists(self, name: str) -> bool:
        # A listing would show our own account's buckets only.
        with self._explained():
            try:
                self._client.head_bucket(Bucket=name)
            except self._client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                    raise
                return False
        return True

    def remove(self, name: str) -> None:
        if not self.exists(name):
            return
        with self._explained():
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=name):
                for entry in page.get("Contents", []):
                    self._client.delete_object(Bucket=name, Key=entry["Key"])
            self._client.delete_bucket(Bucket=name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            message = f"The S3 emulator at {self._url} failed"
            raise FluidError("emulator_failed", message, why=str(error)) from error


def admin(url: str) -> _Admin:
    return _Admin(url)


# Glue for tests: moto's, beside whichever S3 is in use.


class Glue:
    """Loads moto at the first request, since most tests of S3 make none."""

    def __init__(self) -> None:
        self._application: Any = None
        self._loading = Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with self._loading:
            if self._application is None:
                from moto.moto_server.werkzeug_app import create_backend_app

                self._application = create_backend_app("glue")
        answer: Iterable[bytes] = self._application(environ, start_response)
        return answer

    def empty(self) -> None:
        if self._application is not None:
            from moto.glue.models import glue_backends

            for account in glue_backends.values():
                account.reset()

    def close(self) -> None:
        # moto keeps its databases in a global, where the next server would find them.
        self.empty()

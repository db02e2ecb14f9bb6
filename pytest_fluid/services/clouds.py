"""The S3, BigQuery and Spark of one worker: started when needed, and emptied between tests."""

import os
import re
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from fluid.api import BigQueryTable, FluidError, S3Table, Table, running_sail, storage_of
from pytest_fluid.services import containers, s3
from pytest_fluid.services.bigquery import cloud as bigquery
from pytest_fluid.services.s3 import Glue
from pytest_fluid.services.server import LOOPBACK, Cloud, Embedded, Gate, Remote, relay

ServiceName = Literal["s3", "bigquery"]

_CLOUDS: dict[ServiceName, Cloud] = {"s3": s3, "bigquery": bigquery}
_EMULATOR_URL = re.compile(r"http://([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?/?")


@dataclass(frozen=True, slots=True)
class CloudSettings:
    """A service with a URL is used as it runs there, whatever `services` says."""

    services: Literal["embedded", "containers"] = "embedded"
    s3_image: str | None = None
    bigquery_image: str | None = None
    s3_url: str | None = None
    bigquery_url: str | None = None
    spark_url: str | None = None


class Service:
    """An emulator on loopback."""

    def __init__(self, cloud: Cloud, host: Embedded | Remote, gate: Gate) -> None:
        self._cloud, self._host, self._gate = cloud, host, gate
        self._client: Any = None
        self.url = gate.url

    def client(self) -> Any:
        """A boto3 or google-cloud-bigquery client that talks to this emulator."""
        self._client = self._client or self._cloud.client(self.url, self._host.claim)
        return self._client

    def stop(self) -> None:
        """Fail every request until `start`, on connections that are already open too."""
        self._gate.shut()

    def start(self) -> None:
        """Answer again, at the same URL and with the same data."""
        self._gate.open()


class Clouds:
    def __init__(self, settings: CloudSettings) -> None:
        self._settings = settings
        self._services: dict[ServiceName, Service] = {}
        self._hosts: dict[ServiceName, Embedded | Remote] = {}
        self._failures: dict[ServiceName, FluidError] = {}
        self._glue, self._glue_url = Glue(), ""
        self._cleanup = ExitStack()

    def service(self, name: ServiceName) -> Service:
        # Waiting for a broken image once is enough. Later tests get the same error at once.
        if name in self._failures:
            raise self._failures[name].with_traceback(None)
        if name not in self._services:
            try:
                self._start(name)
            except FluidError as error:
                self._failures[name] = error
                raise
        return self._services[name]

    def refuse_foreign(self, table: Table) -> None:
        """Start the table's service, and refuse its bucket or dataset if that is not ours."""
        table = storage_of(table)
        if isinstance(table, S3Table):
            self._claim("s3", table.bucket)
        elif isinstance(table, BigQueryTable):
            self._claim("bigquery", f"{table.project or bigquery.PROJECT}.{table.dataset}")

    def variables(self) -> dict[str, str]:
        """The environment under which no cloud SDK finds a real account or a real service."""
        settings = self._settings
        # A server of the user's has its own credentials, and may know nothing of our S3.
        local_only = (
            {"FLUID_SPARK_LOCAL_ONLY": "1"} if settings.spark_url and not settings.s3_url else {}
        )
        spark = {"SPARK_REMOTE": settings.spark_url or self._sail_url, **local_only}
        return self._cloud_variables() | spark

    def _cloud_variables(self) -> dict[str, str]:
        nowhere = self._closed_address
        urls = {name: service.url for name, service in self._services.items()}
        return {
            "AWS_ACCESS_KEY_ID": s3.CREDENTIAL,
            "AWS_SECRET_ACCESS_KEY": s3.CREDENTIAL,
            "AWS_REGION": s3.REGION,
            "AWS_DEFAULT_REGION": s3.REGION,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
            "AWS_ENDPOINT_URL": f"http://{nowhere}",
            "AWS_ENDPOINT_URL_S3": urls.get("s3", f"http://{nowhere}"),
            "AWS_ENDPOINT_URL_GLUE": self._glue_url or f"http://{nowhere}",
            "FLUID_STATE_BACKEND": "",
            "GOOGLE_CLOUD_PROJECT": bigquery.PROJECT,
            "GOOGLE_APPLICATION_CREDENTIALS": "",
            "CLOUDSDK_CONFIG": os.devnull,
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": nowhere,
            "GCE_METADATA_IP": nowhere,
            "STORAGE_EMULATOR_HOST": f"http://{nowhere}",
            "BIGQUERY_EMULATOR_HOST": urls.get("bigquery", f"http://{nowhere}"),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), f"{LOOPBACK},localhost"),
        }

    def reset(self) -> None:
        """Leave each service that was started up and empty."""
        for name, service in self._services.items():
            service.start()
            self._hosts[name].empty()
        self._glue.empty()

    def close(self) -> None:
        self._services.clear()
        self._cleanup.close()

    def _claim(self, name: ServiceName, unit: str) -> None:
        self.service(name)
        self._hosts[name].claim(unit)

    def _start(self, name: ServiceName) -> None:
        self._hosts[name] = host = self._host(name)
        gate = self._cleanup.enter_context(closing(Gate(host.serve)))
        self._services[name] = Service(_CLOUDS[name], host, gate)
        if name == "s3":
            # Always our own, since few of the stores that stand in for S3 have a Glue.
            glue = Embedded(self._cleanup.enter_context(closing(self._glue)))
            self._glue_url = self._cleanup.enter_context(closing(Gate(glue.serve))).url

    def _host(self, name: ServiceName) -> Embedded | Remote:
        cloud = _CLOUDS[name]
        if url := getattr(self._settings, f"{name}_url"):
            shared = Remote(cloud, _checked_url(name, url), shared=True)
            self._cleanup.callback(shared.empty)
            return shared
        if self._settings.services == "containers":
            container = containers.running(self._image(name), cloud.CONTAINER_PORTS)
            return Remote(cloud, self._cleanup.enter_context(container), shared=False)
        return Embedded(self._cleanup.enter_context(closing(cloud.application())))

    def _image(self, name: ServiceName) -> str:
        if image := getattr(self._settings, f"{name}_image"):
            return str(image)
        raise FluidError(
            "emulator_setting_invalid",
            f"--fluid-services containers needs an image for {name}",
            fix=f"Set fluid_{name}_image, or use the default, --fluid-services embedded, "
            "which needs no image and no Docker engine",
        )

    @cached_property
    def _sail_url(self) -> str:
        sail = self._cleanup.enter_context(closing(Sail(self._cloud_variables)))
        return self._cleanup.enter_context(closing(Gate(sail.serve))).url.replace("http", "sc")

    @cached_property
    def _closed_address(self) -> str:
        """A port that we hold and never listen on, so that nobody else can."""
        held = self._cleanup.enter_context(socket.socket())
        held.bind((LOOPBACK, 0))
        return "{}:{}".format(*held.getsockname())


def _checked_url(name: ServiceName, url: str) -> str:
    match = _EMULATOR_URL.fullmatch(url)
    if match is None or int(match["port"] or 0) > 65535:
        raise FluidError(
            "emulator_setting_invalid",
            f"fluid_{name}_url must have the form http://HOST:PORT",
            why="it names an emulator, never a real service",
        )
    return url.removesuffix("/")


# The tests' Spark: Sail, which starts when a build first connects.


class Sail:
    def __init__(self, emulators: Callable[[], dict[str, str]]) -> None:
        """`emulators` gives the variables of the cloud emulators, which are all that Sail sees."""
        self._emulators = emulators
        self._running = ExitStack()
        self._lock = threading.Lock()
        self._variables: dict[str, str] = {}
        self._port = 0

    def serve(self, connection: socket.socket) -> None:
        # If it cannot start, the build finds no server, and says so.
        with suppress(FluidError):
            relay(connection, (LOOPBACK, self._started()))

    def close(self) -> None:
        self._running.close()

    def _started(self) -> int:
        variables = {k: v for k, v in self._emulators().items() if k.startswith("AWS_")}
        # Its S3 client is not the AWS SDK, and has other names for these.
        endpoint = variables["AWS_ENDPOINT_URL_S3"]
        variables |= {
            "AWS_ENDPOINT": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true",
        }
        with self._lock:
            # A Sail from before S3 was started does not know its address.
            if variables != self._variables:
                self._running.close()
                self._port = self._running.enter_context(running_sail(variables))
                self._variables = variables
            return self._port

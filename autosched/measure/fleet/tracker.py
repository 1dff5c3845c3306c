"""A connection to a tracker, and who is registered there."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from autosched.arguments import is_whole
from autosched.errors import ArgumentError, AutoschedError, MissingExtra
from autosched.measure.fleet.worker import WorkerInfo, worker_info
from autosched.records.machine import Machine
from autosched.version import __version__

_CONNECT_S = 10


class FleetError(AutoschedError):
    """The tracker or its workers cannot be used."""


class Unreachable(FleetError):
    pass


def check_installed() -> None:
    if importlib.util.find_spec("distributed") is None:
        raise MissingExtra("Measuring on a fleet", "fleet")


class Tracker:
    """`security` is a `distributed.Security`; by default Dask's own configuration decides on TLS."""

    def __init__(self, host: str, port: int, security: Any = None) -> None:
        check_installed()
        from distributed import Security

        if not isinstance(host, str) or not host or "/" in host:
            raise ArgumentError(f"host must be the tracker's name or address, not {host!r}.")
        if not is_whole(port) or not 0 <= port < 65536:
            raise ArgumentError(f"port must be a whole number below 65536, not {port!r}.")
        if not isinstance(security, Security | None):
            raise ArgumentError(f"security must be a distributed.Security, not {type(security).__name__}.")
        self.security = security or Security()
        self.protocol = "tls" if self.security.require_encryption else "tcp"
        host = "127.0.0.1" if host == "0.0.0.0" else f"[{host}]" if ":" in host and host[0] != "[" else host
        self.address = f"{self.protocol}://{host}:{port}"
        self._client: Any = None
        self._infos: dict[str, WorkerInfo] = {}

    @property
    def client(self) -> Any:
        from distributed import Client

        if self._client is None or self._client.status != "running":
            self.close()
            try:
                self._client = Client(self.address, security=self.security, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, TypeError, ValueError) as error:
                raise Unreachable(
                    f"No tracker answers at {self.address} ({error.__cause__ or error}). Start one with "
                    "`autosched tracker`; if it uses TLS, so must this."
                ) from error
        return self._client

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with contextlib.suppress(OSError):
                client.close(timeout=1)

    def keys(self) -> dict[str, list[str]]:
        """The addresses of each key's workers."""
        with self._talking():
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
        keys: dict[str, list[str]] = {}
        for address, worker in workers.items():
            for key in (name for name, amount in worker["resources"].items() if amount >= 1):
                keys.setdefault(key, []).append(address)
        return keys

    def infos(self, key: str) -> list[WorkerInfo]:
        """Describes the key's current workers, which must all be alike."""
        addresses = self.keys().get(key, [])
        self._infos = {address: self._infos[address] for address in addresses if address in self._infos}
        if new := [address for address in addresses if address not in self._infos]:
            with self._talking():
                answers = self.client.run(worker_info, workers=new, on_error="return")
            for address, info in answers.items():
                if isinstance(info, WorkerInfo):
                    self._infos[address] = info
                elif not isinstance(info, OSError):
                    raise FleetError(f"The worker {address} cannot measure: {info!r}. Is autosched installed there?")
                elif address in self.keys().get(key, []):  # or else it has just left
                    raise Unreachable(f"The tracker cannot connect to the worker {address}. Check its firewall: {info}")
        check_alike(key, self._infos)
        return list(self._infos.values())

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unreachable(f"The tracker at {self.address} is gone: {error}") from error


def check_alike(key: str, infos: dict[str, WorkerInfo]) -> None:
    for name, info in infos.items():
        if info.version != __version__:
            raise FleetError(f"{name} has autosched {info.version}, and this is {__version__}. Use one.")
    kinds = {Machine.of(info.hardware): f"{name} is {info.hardware}" for name, info in infos.items()}
    if len(kinds) > 1:
        raise FleetError(
            f"The key {key!r} cannot stand for different machines, whose times do not compare: "
            f"{', and '.join(kinds.values())}. Give each kind a key of its own."
        )

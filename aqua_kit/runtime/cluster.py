"""The driver's side of a stage on a Dask cluster. It loads Dask."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from aqua_kit.errors import AquaError
from aqua_kit.runtime import dask_plugin
from aqua_kit.sandbox.store import Store

T = TypeVar("T")

CONNECT_SECONDS = 5.0
WORKERLESS_SECONDS = 30.0
"""Long enough for a worker to be restarted."""
MAX_BYTES = 4 * 10**9
"""Dask sends a plugin as one msgpack value, which holds little more."""
_RESUME = "Then repeat the command to resume."


class Cluster:
    """Calls functions on the state that each worker has built. Threads may share it."""

    def __init__(self, client: Client, address: str, name: str):
        self._client, self._address, self._name = client, address, name
        self._watching = self._started(self._watch())

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(state, *arguments)`, on any worker. Calls start in the order in which they were made."""
        with _explained(self._client, self._address):
            task = self._client.submit(
                dask_plugin.run,
                self._name,
                dask_plugin.dumps((function, arguments)),
                key=f"{function.__name__.strip('_')}-{uuid.uuid4().hex}",
                fifo_timeout="0 ms",
            )
            answer = self._started(self._client.gather(task, asynchronous=True))
            futures.wait([answer, self._watching], return_when=futures.FIRST_COMPLETED)
            if not answer.done():
                raise AquaError(self._watching.result())
            return dask_plugin.loads(answer.result())

    def stop(self) -> None:
        """End every wait."""
        self._watching.cancel()

    def _started(self, work: Coroutine[Any, Any, T]) -> futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)

    async def _watch(self) -> str:
        """Why no task can finish any more. Dask itself would wait for a worker for ever."""
        last_seen = time.monotonic()
        while time.monotonic() - last_seen < WORKERLESS_SECONDS:
            await asyncio.sleep(WORKERLESS_SECONDS / 10)
            if self._client.status != "running":
                return _lost(self._address)
            workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
            if any(worker["status"] == "running" for worker in workers.values()):
                last_seen = time.monotonic()
        return (
            f"The Dask cluster at {self._address} has had no running worker for {WORKERLESS_SECONDS:g} s. Start one "
            f"with `dask worker {self._address}`, or give more memory to any that has paused. {_RESUME}"
        )


@contextmanager
def cluster_at(address: str, development: Store, build: Callable[[Store], object]) -> Iterator[Cluster]:
    """Each worker is sent train and valid once, and calls `build` on them before its first task."""
    seen, name = development.through("valid")[0], f"aqua-kit-{uuid.uuid4().hex}"
    if (size := sum(grid.nbytes for grid in (*seen.grids.values(), seen.universe))) > MAX_BYTES:
        raise AquaError(
            f"Train and valid take {size / 1e9:.1f} GB, and a Dask worker can be sent {MAX_BYTES / 1e9:g} GB. "
            "Set workers in params.yaml to a number of threads."
        )
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError) as error:  # the latter for tls:// with no certificates
        raise AquaError(
            f"No Dask scheduler answers at {address} ({str(error).rstrip('.')}). Start one with `dask scheduler`, or "
            "set workers in params.yaml to a number of threads."
        ) from None
    try:
        with _explained(client, address):
            _check_versions(client, address)
            client.register_plugin(dask_plugin.Cleanup(name, client.id), name)
            client.register_plugin(dask_plugin.StageData(build, Store(development.seal, seen)), name)
        cluster = Cluster(client, address, name)
        try:
            yield cluster
        finally:
            cluster.stop()
    finally:
        client.close()


def _check_versions(client: Client, address: str) -> None:
    """Before any data is sent. A worker that joins later checks for itself."""
    try:
        found = {address: client.run_on_scheduler(dask_plugin.versions), **client.run(dask_plugin.versions)}
    except (ImportError, AttributeError) as error:
        raise AquaError(
            f"Part of the cluster at {address} lacks this version of aqua-kit ({error}). {dask_plugin.SAME_VERSIONS}"
        ) from None
    for place, versions in found.items():
        dask_plugin.check_versions(dask_plugin.versions(), versions, place)


def _lost(address: str) -> str:
    return f"The connection to the Dask cluster at {address} was lost. See that it is running. {_RESUME}"


@contextmanager
def _explained(client: Client, address: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise AquaError(
            f"Several Dask workers died on the same task, perhaps for lack of memory. See their logs. {_RESUME}"
        ) from None
    except Exception as error:
        if client.status != "running" or isinstance(error, futures.CancelledError | CommClosedError):
            raise AquaError(_lost(address)) from None
        raise

"""What a stage leaves on a Dask cluster while it runs, and the form in which things travel. It loads Dask.

A stage's data is a plugin, since the scheduler also hands those to workers that join later, and neither moves nor
spills them. Tasks depend on nothing else, so Dask may run or repeat them anywhere.
"""

import gc
import io
import pickle
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from aqua_kit.errors import AquaError
from aqua_kit.formula.registry import OPERATORS, Operator
from aqua_kit.runtime.folder import code_hash
from aqua_kit.sandbox.store import Store

_LIBRARIES = ("distributed", "numba", "numpy", "pandas", "pydantic", "scipy", "torch")
_VERSIONS = {
    "aqua-kit": code_hash()[:12],
    "Python": "{}.{}".format(*sys.version_info),
    **{name: version(name).partition("+")[0] for name in _LIBRARIES},  # a worker may have torch's CUDA build
}
"""Taken at import: a worker goes on running the code that it loaded, whatever has been installed since."""
SAME_VERSIONS = "Install the same on the scheduler and every worker, restart them, and repeat the command to resume."


def versions() -> dict[str, str]:
    return _VERSIONS


def check_versions(driver: dict[str, str], other: dict[str, str], place: str) -> None:
    for name, wanted in driver.items():
        if other.get(name) != wanted:
            raise AquaError(f"{name} is {wanted} here, but {other.get(name)} on {place}. {SAME_VERSIONS}")


class StageData(WorkerPlugin):
    """A worker's copy of a stage's data, and then the state built from it."""

    def __init__(self, build: Callable[[Store], object], store: Store):
        self.payload, self._driver, self._state = dumps((build, store)), versions(), None
        self.dropped = False

    def setup(self, worker: Worker) -> None:
        self._address, self._lock, self._collecting = worker.address, threading.Lock(), threading.Lock()

    def teardown(self, worker: Worker) -> None:
        self._state, self.dropped = None, True
        # An evaluator and its caches refer to each other. A collection begun during another would do nothing.
        with self._collecting:
            gc.collect()

    def state(self) -> Any:
        """Built by the first task, since `setup` would hold up the worker's heartbeat."""
        check_versions(self._driver, versions(), self._address)
        with self._lock:
            if self._state is None:
                build, store = loads(self.payload)
                # BLAS sums in another order on another number of threads. It stays so, for other studies' sake.
                threadpool_limits(1, "blas")
                self._state, self.payload = build(store), b""
        return self._state


class Cleanup(SchedulerPlugin):
    """Takes a stage's data off the cluster when its driver leaves, even if that was killed."""

    def __init__(self, name: str, driver: str):
        self.name, self._driver = name, driver

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._driver:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def run(name: str, call: bytes) -> bytes:
    plugin = get_worker().plugins.get(name)
    if not isinstance(plugin, StageData):
        raise AquaError("The Dask cluster lost touch with this stage, and dropped its data. Repeat the command.")
    function, arguments = loads(call)
    try:
        return dumps(function(plugin.state(), *arguments))
    finally:
        # If its driver left meanwhile, this task kept the data alive through the teardown.
        if plugin.dropped:
            plugin.teardown(get_worker())


def dumps(value: object) -> bytes:
    """As bytes, which the scheduler passes on unread. An operator goes by name, so that its kernel stays compiled."""
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """A plug-in's code goes with it, since a worker has no copy of the study."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Operator) and not value.plugin:
            return _operator, (value.name,)
        return super().reducer_override(value)


def loads(data: bytes) -> Any:
    return pickle.loads(data)  # noqa: S301 (in transit only, as all of Dask's messages are)


def _operator(name: str) -> Operator:
    return OPERATORS[name]

"""A real scheduler and worker processes, on loopback alone."""

import json
import subprocess
import sys
import time

from distributed import Client

from tests.cluster import tap
from tests.studies import ROOT, environment

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Unlike the driver's, so that no result may depend on them.
SETTINGS = {"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "2", "PYTHONHASHSEED": "7", "OMP_WAIT_POLICY": "PASSIVE"}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Process:
    def __init__(self, folder, *arguments, package=ROOT):
        self.folder, command = folder, [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        variables = environment(PYTHONPATH=str(package), DASK_TEMPORARY_DIRECTORY=str(folder), **SETTINGS)
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)

    @property
    def alive(self):
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()


class Worker(Process):
    @property
    def received(self):
        return (self.folder / "received").read_bytes()

    @property
    def tasks(self):
        return self.received.count(tap.TASK)

    def reset(self):
        (self.folder / "received").write_bytes(b"")
        (self.folder / "fuse").unlink(missing_ok=True)

    def die_on_task(self, number):
        (self.folder / "fuse").write_text(str(number))


class Dask:
    def __init__(self, folders):
        self._folders, self._workers = folders, []
        self.scheduler = Process(folders.mktemp("scheduler"), "scheduler", "--port", "0", "--scheduler-file", "info")
        info = self.scheduler.folder / "info"
        until(lambda: not self.scheduler.alive or (info.exists() and info.read_text().endswith("}")))
        self.address = json.loads(info.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, package=ROOT):
        options = ["--no-nanny", "--nthreads", "2", "--memory-limit", "0", "--preload", tap.__file__]
        self._workers.append(Worker(self._folders.mktemp("worker"), "worker", self.address, *options, package=package))
        return self._workers[-1]

    def workers(self, count):
        """Exactly so many, idle and with nothing on their taps. They are slow to start, so tests share them."""
        living = [worker for worker in self._workers if worker.alive]
        for worker in living[count:]:
            worker.kill()
        living = living[:count] + [self.start() for _ in range(count - len(living))]
        until(lambda: len(self.client.nthreads()) == count)
        for worker in living:
            worker.reset()
        return living

    def close(self):
        self.client.close()
        for process in (*self._workers, self.scheduler):
            process.kill()

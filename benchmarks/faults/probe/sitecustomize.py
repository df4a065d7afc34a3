"""Reports each change that a Python process makes to a study, and pauses the process at a chosen moment.

The benchmark puts this folder on PYTHONPATH, so that the commands it starts run unmodified.
"""

import atexit
import json
import os
import signal
import sqlite3
import sys
import time
from itertools import count

MARK, VARIABLE = "\x1e", "FAULT_PROBE"


def install(role, study, moment):
    """`moment` is a role, one of its events by number or by kind and path, and the seconds of CPU after that."""
    # A kernel redirects its own output.
    pipe, events, pid = os.dup(1), count(), os.getpid()

    def say(*words):
        os.write(pipe, f"\n{MARK}{json.dumps([role, pid, time.process_time(), *words])}\n".encode())

    def pause(*_):
        say("paused", "")
        os.kill(pid, signal.SIGSTOP)

    def event(kind, path=""):
        if os.getpid() != pid:
            return
        say(kind, path)
        if moment[:2] in ([role, next(events)], [role, f"{kind} {path}"]):
            signal.setitimer(signal.ITIMER_PROF, moment[2]) if moment[2] else pause()

    def audit(name, arguments):
        writes = name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or name in ("os.rename", "os.remove", "os.rmdir")) and not isinstance(arguments[0], int):
            path = os.path.relpath(os.fsdecode(arguments[0]), study)
            if not path.startswith("..") and "__pycache__" not in path:
                event(name.removeprefix("os."), path)

    def traced(path, *arguments, connect=sqlite3.connect, **options):
        connection = connect(path, *arguments, **options)
        if str(path).endswith("ledger.sqlite"):
            connection.set_trace_callback(lambda statement: statement == "COMMIT" and event("commit"))
        return connection

    signal.signal(signal.SIGPROF, pause)
    sqlite3.connect = traced
    sys.addaudithook(audit)
    atexit.register(event, "exit")
    event("start")


if __name__ == "sitecustomize" and VARIABLE in os.environ:
    for word, role in {"ipykernel_launcher": "kernel", "run": "runner", "repro": "dvc"}.items():
        if word in sys.orig_argv:
            install(role, *json.loads(os.environ[VARIABLE]))
            break

"""Loaded into each Dask worker. It keeps every byte that the worker receives, and ends the worker on cue."""

import os
from pathlib import Path

from distributed.comm import tcp

RECEIVED, FUSE = Path("received"), Path("fuse")
TASK = b"\xaccompute-task"
"""The scheduler's order to run a task, as msgpack spells it."""
_from_frames = tcp.from_frames


async def from_frames(frames, **options):
    with RECEIVED.open("ab") as file:
        file.write(data := b"".join(frames))
    if TASK in data and FUSE.exists() and RECEIVED.read_bytes().count(TASK) >= int(FUSE.read_text()):
        os._exit(9)  # with a task in hand, and no word to the scheduler
    return await _from_frames(frames, **options)


def dask_setup(worker):
    tcp.from_frames = from_frames

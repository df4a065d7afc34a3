"""A script that runs the mine stage with whichever aqua-kit is on the path, and prints its seconds and CPU seconds.

Arguments: the package that holds the stages, and a study. Given data and settings too, it only makes that study.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path


def main(stages: str, folder: str, data: str | None = None, settings: str = "{}") -> None:
    if data:
        import_module(f"{stages}.init").init(Path(folder), data, {}, json.loads(settings))
        import_module(f"{stages}.seal").seal(folder)
        return
    mine = import_module(f"{stages}.mine").mine
    wall, cpu = time.perf_counter(), time.process_time()
    mine(folder)
    print(time.perf_counter() - wall, time.process_time() - cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])

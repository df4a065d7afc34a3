import os

# Both are read on import.
os.environ |= {"NUMBA_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}

from benchmarks.speed.command import main

main()

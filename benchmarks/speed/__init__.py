"""aqua-kit's speed and memory, beside its peers' in the same run: `python -m benchmarks.speed --help`."""

"""Numba kernels over time-major float32. Each fills `out`, and leaves validation to the parser.

Kernels are serial and release the GIL: formulas run in parallel, not rows. `fastmath` stays off, since it breaks NaN.
"""

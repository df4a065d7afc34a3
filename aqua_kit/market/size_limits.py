"""How much input is too much. Each limit is checked before the memory is spent."""

import psutil

from aqua_kit.errors import DataError

MAX_TEXT_BYTES = 4 * 2**30
"""Of one text file, or of all that one archive holds."""
MAX_EXPANSION = 200
"""Prices compress up to about 20-fold."""
SMALL_BYTES = 32 * 2**20
"""What any archive may expand to."""
MAX_SHEET_CELLS = 20_000_000
MAX_VALUES = 2 * 10**9
"""Bars × symbols × fields, or rows × columns."""
_BYTES_A_VALUE = 12
"""A value as read, and its float32 in the panel."""


def text_limit(packed_bytes: int) -> int:
    return min(max(MAX_EXPANSION * packed_bytes, SMALL_BYTES), MAX_TEXT_BYTES)


def check_values(count: int, what: str) -> None:
    remedy = "Use fewer symbols or fields, coarser bars or a shorter span."
    if count > MAX_VALUES:
        raise DataError(f"{what} is over the limit of {MAX_VALUES:,} values. {remedy}")
    needed, memory = count * _BYTES_A_VALUE / 2**30, psutil.virtual_memory().total / 2**30
    if needed > memory:
        raise DataError(f"{what} needs about {needed:.1f} GiB, and this machine has {memory:.1f}. {remedy}")

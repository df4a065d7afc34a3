"""The order and the shared places of neighbours whose keys are alike, from their exact values."""

from aqua_kit.formula.kernels.common import INF, NAN, helper
from aqua_kit.formula.kernels.lanes import any_of, single, where
from aqua_kit.formula.kernels.memory import get, put
from aqua_kit.formula.kernels.sorting import slot
from aqua_kit.market.panel import Grid


@helper
def settle(keys: Grid, exact: Grid, first: int, stop: int) -> None:
    """Sort some places by their exact values. As a rule few are out of order; if many are, Shell's gaps save time."""
    if not _insert(keys, exact, first, stop, 1, 8 * (stop - first)):
        gap = stop - first
        while gap > 1:
            gap = max(gap * 4 // 9, 1)
            _insert(keys, exact, first, stop, gap, 2**62)


@helper
def _insert(keys: Grid, exact: Grid, first: int, stop: int, gap: int, moves: int) -> bool:
    """An insertion sort of the places `gap` apart, which gives up after so many moves."""
    for last in range(first + gap, stop):
        for i in range(last, first + gap - 1, -gap):
            value, before = get(exact, i), get(exact, i - gap)
            swap = value < before
            if not any_of(swap):
                break
            key, key_before, moves = get(keys, slot(i)), get(keys, slot(i - gap)), moves - 1
            put(exact, i, where(swap, before, value))
            put(exact, i - gap, where(swap, value, before))
            put(keys, slot(i), where(swap, key_before, key))
            put(keys, slot(i - gap), where(swap, key, key_before))
        if moves < 0:
            return False
    return True


@helper
def average_ties(places: Grid, exact: Grid, first: int, stop: int) -> None:
    """Ties share the mean of their first and last places."""
    neighbour, edge, here = single(NAN), single(0), single(first)
    for i in range(first, stop):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here), here + 1
        put(places, i, edge)
    neighbour = single(NAN)
    for i in range(stop - 1, first - 1, -1):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here - 1), here - 1
        put(places, i, where(neighbour < INF, (get(places, i) + edge) * 0.5, NAN))

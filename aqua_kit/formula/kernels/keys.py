"""Sort keys, each a rough form of a value above its column, so that sorting them is an argsort."""

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, helper
from aqua_kit.formula.kernels.lanes import WIDTH, any_of, bits_of, from_bits, magnitude, single, to_bits, where, whole
from aqua_kit.formula.kernels.memory import get, lane_numbers, load, load_bytes, put, transpose
from aqua_kit.formula.kernels.sorting import slot
from aqua_kit.market.panel import Grid, Mask

_ONE, _UNIT, _MIDDLE = 127 << 23, 1 << 23, 1 << 30
"""The bits of 1.0, the bits that double a float, and the key of a typical value."""
ABSENT = 0x7E00_0000
"""Above the key of any value, and below the infinity that ends the network."""


@helper
def _ranked(x: Grid, member: Mask, t: int, j: int) -> Lanes:
    return where(load_bytes(member, t, j) > 0, load(x, t, j), NAN) if t < len(x) else single(NAN)


@helper
def _distance(spreads: Lanes) -> Lanes:
    """A key's distance from the middle. It is finest where most values lie, and keeps apart values of any size."""
    # A float's bits are about its logarithm. Taken twice, they are at most 7 units, and 1 at one spread.
    far = to_bits(single(to_bits(spreads + 1) - (_ONE - _UNIT))) - (_ONE + 23 * _UNIT)
    return where(far < _UNIT, far * 64, where(far < 2 * _UNIT, far * 32 + 32 * _UNIT, far * 4 + 88 * _UNIT))


@helper
def pack(keys: Grid, square: Grid, gauges: Grid, x: Grid, member: Mask, start: int, size: int, bits: int) -> bool:
    """Turn sixteen bars into keys, a bar to a lane, with the column in `bits`. It tells whether any has a value."""
    centres, fineness = _gauge(keys, square, x, member, start, size)
    put(gauges, 0, centres)
    put(gauges, 1, fineness)
    seen = whole(0)
    for j in range(0, size, WIDTH):
        columns = lane_numbers() + j
        for k in range(WIDTH):
            gap = _ranked(x, member, start + k, j) * 0.25 - gauges[k]
            far = _distance(magnitude(gap) * gauges[WIDTH + k])
            key = where(magnitude(gap) < INF, where(gap < 0, _MIDDLE - far, _MIDDLE + far), ABSENT)
            put(square, k, from_bits(key & ~bits | columns))
            seen = seen | (key ^ ABSENT)
        transpose(keys, slot(j), square)
    return any_of(seen > 0)


@helper
def _gauge(sample: Grid, square: Grid, x: Grid, member: Mask, start: int, size: int) -> tuple[Lanes, Lanes]:
    """Each bar's centre and one over its spread, from a few of its values. They are quartered, so nothing overflows."""
    for k in range(WIDTH):
        values = single(INF)
        for j in range(0, size, max(size // (4 * WIDTH), 1) * WIDTH):
            strip = _ranked(x, member, start + k, j)
            values = where(magnitude(strip) < INF, strip, values)
        put(square, k, values * 0.25)
    transpose(sample, 0, square)
    count, taken = single(0), min(x.shape[1], WIDTH)
    for i in range(taken):
        value = get(sample, i)
        count = where(value < INF, count + 1, count)
        for k in range(i):
            other = get(sample, k)
            put(sample, k, where(value < other, value, other))
            value = where(value < other, other, value)
        put(sample, i, value)
    centre = low = high = top = single(0)
    for i in range(taken):
        value = get(sample, i)
        low, centre = where(count > 4 * i, value, low), where(count > 2 * i, value, centre)
        high, top = where(count * 0.75 > i, value, high), where(count > i, value, top)
    # Too small a spread costs little, and too large a one makes every key alike.
    spread = where(high > low, high - low, (top - get(sample, 0)) / 16)
    return centre, 1 / where(spread > 1e-30, spread, 1e-12)


@helper
def key_at(keys: Grid, place: int) -> Lanes:
    return to_bits(get(keys, slot(place)))


@helper
def alike_at(keys: Grid, place: int, column_bits: int) -> int:
    """The bars, as bits, whose value at this place has the rough form of the one before."""
    key = key_at(keys, place)
    return bits_of(((key ^ key_at(keys, place - 1)) <= column_bits) & (key < ABSENT))


@helper
def skip_unlike(keys: Grid, place: int, stop: int, column_bits: int) -> int:
    """Pass over places that are all unlike, eight at a time."""
    while place + 8 <= stop:
        before, least = key_at(keys, place - 1), whole(ABSENT)
        for i in range(8):
            key = key_at(keys, place + i)
            before, least = key, where(key ^ before < least, key ^ before, least)
        if any_of(least <= column_bits):
            break
        place += 8
    return place


@helper
def end_of_run(keys: Grid, first: int, stop: int, column_bits: int) -> tuple[int, bool]:
    """Where no bar's key is like the one before any more, and whether some bar has five alike up to there."""
    two = three = four = five = 0
    for place in range(first + 1, stop):
        alike = alike_at(keys, place, column_bits)
        if not alike:
            return place, five != 0
        two, three, four, five = alike, alike & two, alike & three, five | alike & four
    return stop, five != 0


@helper
def seek(keys: Grid, start: int, stop: int, column_bits: int) -> int:
    for place in range(start, stop):
        if alike_at(keys, place, column_bits):
            return place
    return stop

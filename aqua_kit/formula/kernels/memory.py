"""Scratch arrays, and moving `Lanes` to and from memory. Nothing here checks that a row or a slot exists."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from aqua_kit.formula.kernels.lanes import INT, REGISTER, SINGLE, WIDTH, Lanes, call, shuffle, splat, suffix


def _address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """A pointer to `grid[row, column]`, and how many cells the row has from there on. A flat array is row 0."""
    grid = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(grid.shape, signature.args[0].ndim - 1)
    cell = builder.gep(grid.data, [builder.add(builder.mul(row, width), column)])
    return cell, builder.sub(width, column)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Lanes(types.int32)(), lambda *_: ir.Constant(ir.VectorType(INT, WIDTH), list(range(WIDTH)))


def _strip(builder: Any, cells: Any, width: int, whole: Callable[[], Any], part: Callable[[Any], Any]) -> Any:
    """Emit a plain access, and a masked one for the end of a row: without AVX-512, masks are slow."""
    results, numbers = [], ir.Constant(ir.VectorType(INT, width), list(range(width)))
    with builder.if_else(builder.icmp_signed(">=", cells, cells.type(width)), likely=True) as (inside, at_end):
        with inside:
            results.append((whole(), builder.block))
        with at_end:
            mask = builder.icmp_signed("<", numbers, splat(builder, builder.trunc(cells, INT), width))
            results.append((part(mask), builder.block))
    if isinstance(results[0][0].type, ir.VoidType):
        return None
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return merged


def _load(blank: Any, name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, cells = _address(context, builder, signature, values)
    pointer = builder.bitcast(pointer, blank.type.as_pointer())
    masked = partial(call, builder, f"llvm.masked.load.{name}.p0", blank.type, pointer, INT(1))
    whole = partial(builder.load, pointer, align=1)
    return _strip(builder, cells, blank.type.count, whole, lambda mask: masked(mask, blank))


def _loader(width: int) -> Any:
    def typer(_: Any, grid: Any, row: Any, column: Any) -> Any:
        lanes = Lanes(grid.dtype, width)
        blank, name = ir.Constant(lanes.vector, float("nan")), suffix(lanes)
        return (lanes(grid, row, column), partial(_load, blank, name)) if grid.layout == "C" else None

    return intrinsic(typer)


load, load_register = _loader(WIDTH), _loader(REGISTER)
"""`grid[row, column : column + 16]`, or a register's worth, with NaN past the row's end."""


@intrinsic
def load_bytes(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """`load` for booleans or unsigned bytes, as int32, with 0 past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(ir.IntType(8), WIDTH), None)
        return builder.zext(_load(zeros, f"v{WIDTH}i8", context, builder, signature, values), Lanes(types.int32).vector)

    return (Lanes(types.int32)(grid, row, column), emit) if grid.layout == "C" else None


@intrinsic
def store(_: Any, grid: Any, row: Any, column: Any, x: Any) -> Any:
    """Write lanes from `grid[row, column]` on, up to the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, cells = _address(context, builder, signature, values)
        pointer = builder.bitcast(pointer, x.vector.as_pointer())
        masked = partial(call, builder, f"llvm.masked.store.{suffix(x)}.p0", ir.VoidType(), values[3], pointer, INT(4))
        _strip(builder, cells, x.width, lambda: builder.store(values[3], pointer, align=4), masked)

    return (types.void(grid, row, column, x), emit) if grid.layout == "C" and grid.dtype == x.dtype else None


def _slot(context: Any, builder: Any, signature: Any, values: Any, width: int = WIDTH) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    vectors = builder.bitcast(data, Lanes(signature.args[0].dtype, width).vector.as_pointer())
    return builder.gep(vectors, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _getter(width: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_slot(context, builder, signature, values, width), align=4)

    return intrinsic(lambda _, slots, i: (Lanes(slots.dtype, width)(slots, i), emit))


get, get_register = _getter(WIDTH), _getter(REGISTER)
"""The `i`th run of 16 in a flat array, or of a register's worth."""


@intrinsic
def put(_: Any, slots: Any, i: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _slot(context, builder, signature, values, x.width), align=4)

    return (types.void(slots, i, x), emit) if slots.dtype == x.dtype else None


@intrinsic
def transpose(_: Any, slots: Any, first: Any) -> Any:
    """Turn the sixteen slots from `first` on, so that rows become lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, four = _slot(context, builder, signature, values), ir.VectorType(ir.FloatType(), 4)
        source, rows = builder.bitcast(target, four.as_pointer()), []

        def joined(*parts: Any) -> Any:
            a, b = parts if len(parts) == 2 else (joined(*parts[:2]), joined(*parts[2:]))
            return shuffle(builder, a, b, [*range(2 * a.type.count)])

        def mixed(a: Any, b: Any, pattern: list[int]) -> Any:
            return shuffle(builder, a, b, [lane + k for lane in range(0, WIDTH, 4) for k in pattern])

        # Loads move the 4 × 4 blocks, and shuffles turn each within its own part of a register, which is quick.
        for block in range(4):
            cells = [builder.load(builder.gep(source, [INT(4 * row + block)]), align=4) for row in range(WIDTH)]
            a, b, c, d = (joined(*cells[row::4]) for row in range(4))
            for k in (0, 2):
                upper, lower = (mixed(*pair, [k, WIDTH + k, k + 1, WIDTH + k + 1]) for pair in ((a, b), (c, d)))
                rows += [mixed(upper, lower, [i, i + 1, WIDTH + i, WIDTH + i + 1]) for i in (0, 2)]
        for k, row in enumerate(rows):
            builder.store(row, builder.gep(target, [INT(k)]), align=4)

    return (types.void(slots, first), emit) if slots.dtype == types.float32 else None


def _cells(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Pointers to `grid[row, cells[lane]]`, where cells past the row's end run on into the next rows."""
    at_start = types.void(*signature.args[:2], types.intp), [*values[:2], context.get_constant(types.intp, 0)]
    start = builder.bitcast(_address(context, builder, *at_start)[0], ir.FloatType().as_pointer())
    # LLVM turns a vector of offsets into a vector of pointers, but llvmlite's builder accepts only a scalar.
    pointers = builder.gep(start, [INT(0)])
    pointers.indices, pointers.type = [values[2]], ir.VectorType(start.type, WIDTH)
    return pointers


@intrinsic
def gather(_: Any, grid: Any, row: Any, cells: Any, wanted: Any) -> Any:
    """The float32 that lie `cells` past the start of a row, with infinity in the lanes that are not `wanted`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, blank = f"llvm.masked.gather.{suffix(SINGLE)}.v{WIDTH}p0", ir.Constant(SINGLE.vector, float("inf"))
        return call(builder, name, SINGLE.vector, _cells(context, builder, signature, values), INT(4), values[3], blank)

    return (SINGLE(grid, row, cells, wanted), emit) if grid.layout == "C" and grid.dtype == types.float32 else None


def _prefetcher(locality: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values)[0], cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(locality), INT(1))

    return intrinsic(lambda _, grid, row, column: (types.void(grid, row, column), emit))


prefetch, prefetch_near = _prefetcher(2), _prefetcher(3)
"""Start bringing a cell into the second cache, or the nearest. It is only a hint, so the cell need not exist."""


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], memory: Any) -> Any:
    array, size = context.make_array(kind)(context, builder), context.get_constant(types.intp, _bytes(kind.dtype))
    strides = [size]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    return populate_array(array, builder.bitcast(data, array.data.type), shape, strides, size, memory)._getvalue()


def _bytes(dtype: Any) -> int:
    return getattr(dtype, "bitwidth", 8) // 8


@intrinsic
def full(_: Any, shape: Any, fill: Any) -> Any:
    """`np.full`, aligned to cache lines. Numba's own takes a fifth of a second to compile for each type."""
    flat = isinstance(shape, types.Integer)
    kind = types.Array(fill, 1 if flat else len(shape), "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = [(values[0], shape)] if flat else zip(cgutils.unpack_tuple(builder, values[0]), shape, strict=True)
        lengths = [context.cast(builder, *length, types.intp) for length in given]
        cells = reduce(builder.mul, lengths)
        memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(cells, cells.type(_bytes(fill))), 64)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), context.get_data_type(fill).as_pointer())
        with cgutils.for_range(builder, cells) as cell:
            context.pack_value(builder, fill, values[1], builder.gep(data, [cell.index]))
        return _array(context, builder, kind, data, lengths, memory)

    return kind(shape, fill), emit


@intrinsic
def viewed(_: Any, flat: Any, dtype: Any) -> Any:
    """`flat.view(dtype)`, for a helper: the view holds no reference. It is far quicker to compile."""
    kind = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(flat)(context, builder, values[0])
        length = builder.udiv(builder.mul(array.nitems, array.itemsize), array.nitems.type(_bytes(kind.dtype)))
        return _array(context, builder, kind, array.data, [length], None)

    return (kind(flat, dtype), emit) if flat.layout == "C" else None

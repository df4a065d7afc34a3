"""Moving `Lanes` to and from memory. Nothing here checks that a row or a slot exists."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from aqua_kit.formula.kernels.lanes import INT, SINGLE, WIDTH, Lanes, call, shuffle, splat, suffix


def _address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """A pointer to `grid[row, column]`, and how many cells the row has from there on."""
    grid = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(grid.shape, 1)
    cell = builder.gep(grid.data, [builder.add(builder.mul(row, width), column)])
    return cell, builder.sub(width, column)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Lanes(types.int32)(), lambda *_: ir.Constant(ir.VectorType(INT, WIDTH), list(range(WIDTH)))


def _strip(builder: Any, cells: Any, whole: Callable[[], Any], part: Callable[[Any], Any]) -> Any:
    """Emit a plain access, and a masked one for the end of a row: without AVX-512, a mask costs ten times as much."""
    results = []
    with builder.if_else(builder.icmp_signed(">=", cells, cells.type(WIDTH)), likely=True) as (inside, at_end):
        with inside:
            results.append((whole(), builder.block))
        with at_end:
            numbers = ir.Constant(ir.VectorType(INT, WIDTH), list(range(WIDTH)))
            results.append(
                (part(builder.icmp_signed("<", numbers, splat(builder, builder.trunc(cells, INT)))), builder.block)
            )
    if isinstance(results[0][0].type, ir.VoidType):
        return None
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return merged


def _load(context: Any, builder: Any, signature: Any, values: Any, blank: Any, name: str) -> Any:
    pointer, cells = _address(context, builder, signature, values)
    pointer = builder.bitcast(pointer, blank.type.as_pointer())
    masked = partial(call, builder, f"llvm.masked.load.{name}.p0", blank.type, pointer, INT(1))
    return _strip(builder, cells, lambda: builder.load(pointer, align=1), lambda mask: masked(mask, blank))


@intrinsic
def load(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """`grid[row, column : column + 16]`, with NaN past the row's end."""
    lanes = Lanes(grid.dtype)
    emit = partial(_load, blank=ir.Constant(lanes.vector, float("nan")), name=suffix(lanes))
    return (lanes(grid, row, column), lambda *how: emit(*how)) if grid.layout == "C" else None


@intrinsic
def load_bytes(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """`load` for booleans or unsigned bytes, as int32, with 0 past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(ir.IntType(8), WIDTH), None)
        return builder.zext(_load(context, builder, signature, values, zeros, f"v{WIDTH}i8"), Lanes(types.int32).vector)

    return (Lanes(types.int32)(grid, row, column), emit) if grid.layout == "C" else None


@intrinsic
def store(_: Any, grid: Any, row: Any, column: Any, x: Any) -> Any:
    """Write `grid[row, column : column + 16]`, up to the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, cells = _address(context, builder, signature, values)
        pointer = builder.bitcast(pointer, x.vector.as_pointer())
        masked = partial(call, builder, f"llvm.masked.store.{suffix(x)}.p0", ir.VoidType(), values[3], pointer, INT(4))
        _strip(builder, cells, lambda: builder.store(values[3], pointer, align=4), masked)

    return (types.void(grid, row, column, x), emit) if grid.layout == "C" and grid.dtype == x.dtype else None


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    vectors = builder.bitcast(data, Lanes(signature.args[0].dtype).vector.as_pointer())
    return builder.gep(vectors, [context.cast(builder, values[1], signature.args[1], types.intp)])


@intrinsic
def get(_: Any, slots: Any, i: Any) -> Any:
    """The `i`th run of 16 in a flat array."""
    return Lanes(slots.dtype)(slots, i), lambda context, b, *how: b.load(_slot(context, b, *how), align=4)


@intrinsic
def put(_: Any, slots: Any, i: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _slot(context, builder, signature, values), align=4)

    return (types.void(slots, i, x), emit) if slots.dtype == x.dtype else None


@intrinsic
def transpose(_: Any, slots: Any, first: Any) -> Any:
    """Turn the square of sixteen slots from `first` on, so that rows become lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _slot(context, builder, signature, values)
        pointers = [builder.gep(start, [INT(k)]) for k in range(WIDTH)]
        rows, zipped = [builder.load(pointer, align=4) for pointer in pointers], [*range(2 * WIDTH)]
        zipped[::2], zipped[1::2] = range(WIDTH), range(WIDTH, 2 * WIDTH)
        # Four perfect shuffles transpose a square.
        for _ in range(4):
            pairs = zip(rows[: WIDTH // 2], rows[WIDTH // 2 :], strict=True)
            rows = [shuffle(builder, *pair, half) for pair in pairs for half in (zipped[:WIDTH], zipped[WIDTH:])]
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(row, pointer, align=4)

    return types.void(slots, first), emit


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


@intrinsic
def scatter(_: Any, grid: Any, row: Any, cells: Any, x: Any) -> Any:
    """The opposite of `gather`, for every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        name, pointers = f"llvm.masked.scatter.{suffix(x)}.v{WIDTH}p0", _cells(context, builder, signature, values)
        call(builder, name, ir.VoidType(), values[3], pointers, INT(4), splat(builder, cgutils.true_bit))

    return (types.void(grid, row, cells, x), emit) if grid.dtype == x.dtype == types.float32 else None


@intrinsic
def prefetch(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """Start bringing a cell into cache. It is only a hint, so the cell need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values)[0], cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(2), INT(1))

    return types.void(grid, row, column), emit

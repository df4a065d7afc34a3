"""Sixteen numbers that kernels treat as one, with the usual operators.

Numba vectorises only simple inner loops, and keeps their running sums in memory. A kernel written on `Lanes` holds
them in registers, and reads like the scalar algorithm. LLVM maps the type to whatever vectors the CPU has, and each
lane's arithmetic is plain IEEE, so results don't depend on the CPU.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_INT = ir.IntType(32)
_ELEMENTS = {
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
    types.int32: _INT,
    types.boolean: ir.IntType(1),
}


class Lanes(types.Type):
    def __init__(self, dtype: Any):
        self.dtype, self.vector = dtype, ir.VectorType(_ELEMENTS[dtype], WIDTH)
        super().__init__(f"Lanes({dtype})")

    def __reduce__(self) -> Any:
        return Lanes, (self.dtype,)


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))
_SINGLE = Lanes(types.float32)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, WIDTH), order))


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    if not isinstance(source, Lanes):
        return _splat(builder, context.cast(builder, value, source, target.dtype))
    if source == target:
        return value
    return (builder.fpext if target.dtype == types.float64 else builder.fptrunc)(value, target.vector)


def _common(*operands: Any) -> Lanes | None:
    """The widest lanes among some operands. Scalars follow the lanes."""
    lanes = [operand for operand in operands if isinstance(operand, Lanes)]
    return max(lanes, key=lambda operand: getattr(operand.dtype, "bitwidth", 1), default=None)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(lanes: Lanes) -> str:
    return f"v{WIDTH}f{lanes.dtype.bitwidth}"


def _define(function: Any, emit: Callable[[Any, Any, Any], Any], result: Lanes | None = None) -> None:
    type_callable(function)(lambda context: lambda a, b: _common(a, b) and (result or _common(a, b)))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args)
        assert common is not None
        return emit(
            builder, *(_convert(context, builder, *pair, common) for pair in zip(values, signature.args, strict=True))
        )

    for pair in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(function, *pair)(lower)


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(sign, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), partial(_compare, _sign), Lanes(types.boolean))


def _converter(dtype: Any) -> Any:
    def typer(_: Any, value: Any) -> Any:
        return Lanes(dtype)(value), lambda context, builder, _, a: _convert(context, builder, a[0], value, Lanes(dtype))

    return intrinsic(typer)


def _reinterpreter(dtype: Any) -> Any:
    def typer(_: Any, x: Any) -> Any:
        return Lanes(dtype)(x), lambda _, builder, __, a: builder.bitcast(a[0], Lanes(dtype).vector)

    return intrinsic(typer)


def _function(name: str) -> Any:
    def typer(_: Any, x: Any) -> Any:
        return x(x), lambda _, builder, __, a: _call(builder, f"llvm.{name}.{_suffix(x)}", x.vector, a[0])

    return intrinsic(typer)


single, double = _converter(types.float32), _converter(types.float64)
"""Lanes of float32 or float64, from other lanes or from a scalar."""
to_bits, from_bits = _reinterpreter(types.int32), _reinterpreter(types.float32)
"""The same bits as the other type. Integer lanes have only `&` and `|`."""
sqrt, magnitude = _function("sqrt"), _function("fabs")


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    result = _common(a, b) or _SINGLE

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            values[0], *(_convert(context, builder, v, t, result) for v, t in zip(values[1:], (a, b), strict=True))
        )

    return result(condition, a, b), emit


@intrinsic
def total(_: Any, x: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = values[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [lane ^ step for lane in range(WIDTH)]))
        return builder.extract_element(sums, _INT(0))

    return x.dtype(x), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """A pointer to `grid[row, column]`, and how many cells the row has from there on."""
    grid = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(grid.shape, 1)
    cell = builder.gep(grid.data, [builder.add(builder.mul(row, width), column)])
    return builder.bitcast(cell, Lanes(signature.args[0].dtype).vector.as_pointer()), builder.sub(width, column)


def _lane_numbers() -> Any:
    return ir.Constant(ir.VectorType(_INT, WIDTH), list(range(WIDTH)))


def _within(builder: Any, cells: Any) -> Any:
    return builder.icmp_signed("<", _lane_numbers(), _splat(builder, builder.trunc(cells, _INT)))


@intrinsic
def load(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """`grid[row, column : column + 16]`, with NaN past the row's end."""
    lanes = Lanes(grid.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, cells = _address(context, builder, signature, values)
        blank = ir.Constant(lanes.vector, [float("nan")] * WIDTH)
        return _call(
            builder,
            f"llvm.masked.load.{_suffix(lanes)}.p0",
            lanes.vector,
            pointer,
            _INT(4),
            _within(builder, cells),
            blank,
        )

    return (lanes(grid, row, column), emit) if grid.layout == "C" else None


@intrinsic
def load_mask(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """`load` for booleans, with False past the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, cells = _address(context, builder, signature, values)
        zeros = ir.Constant(ir.VectorType(ir.IntType(8), WIDTH), [0] * WIDTH)
        pointer = builder.bitcast(pointer, zeros.type.as_pointer())
        loaded = _call(
            builder, f"llvm.masked.load.v{WIDTH}i8.p0", zeros.type, pointer, _INT(1), _within(builder, cells), zeros
        )
        return builder.icmp_unsigned("!=", loaded, zeros)

    return (Lanes(types.boolean)(grid, row, column), emit) if grid.layout == "C" else None


@intrinsic
def store(_: Any, grid: Any, row: Any, column: Any, x: Any) -> Any:
    """Write `grid[row, column : column + 16]`, up to the row's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, cells = _address(context, builder, signature, values)
        _call(
            builder,
            f"llvm.masked.store.{_suffix(x)}.p0",
            ir.VoidType(),
            values[3],
            pointer,
            _INT(4),
            _within(builder, cells),
        )

    return (types.void(grid, row, column, x), emit) if grid.layout == "C" and grid.dtype == x.dtype else None


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    vectors = builder.bitcast(data, Lanes(signature.args[0].dtype).vector.as_pointer())
    return builder.gep(vectors, [context.cast(builder, values[1], signature.args[1], types.intp)])


@intrinsic
def get(_: Any, slots: Any, i: Any) -> Any:
    """The `i`th run of 16 in a flat array."""
    return Lanes(slots.dtype)(slots, i), lambda context, b, *call: b.load(_slot(context, b, *call), align=4)


@intrinsic
def put(_: Any, slots: Any, i: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _slot(context, builder, signature, values), align=4)

    return (types.void(slots, i, x), emit) if slots.dtype == x.dtype else None


def _pointers(builder: Any, start: Any, cells: Any) -> Any:
    start = builder.bitcast(start, ir.FloatType().as_pointer())
    # LLVM turns a vector of offsets into a vector of pointers, but llvmlite's builder accepts only a scalar.
    pointers = builder.gep(start, [_INT(0)])
    pointers.indices, pointers.type = [cells], ir.VectorType(start.type, WIDTH)
    return pointers


def _gather(builder: Any, pointers: Any) -> Any:
    every, blank = _splat(builder, cgutils.true_bit), ir.Constant(_SINGLE.vector, None)
    return _call(
        builder, f"llvm.masked.gather.{_suffix(_SINGLE)}.v{WIDTH}p0", _SINGLE.vector, pointers, _INT(4), every, blank
    )


@intrinsic
def gather(_: Any, slots: Any, indices: Any) -> Any:
    """Each lane from the float32 slot that `indices` names for it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(slots)(context, builder, values[0]).data
        cells = builder.add(builder.mul(values[1], _splat(builder, _INT(WIDTH))), _lane_numbers())
        return _gather(builder, _pointers(builder, start, cells))

    return _SINGLE(slots, indices), emit


def _down_rows(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Pointers to `grid[row + lane, columns[lane]]`."""
    at_start = types.void(*signature.args[:2], types.intp), [*values[:2], context.get_constant(types.intp, 0)]
    start, width = _address(context, builder, *at_start)
    rows = builder.mul(_lane_numbers(), _splat(builder, builder.trunc(width, _INT)))
    return _pointers(builder, start, builder.add(rows, values[2]))


@intrinsic
def pick(_: Any, grid: Any, row: Any, columns: Any) -> Any:
    """`grid[row + lane, columns[lane]]` of a float32 grid."""
    return _SINGLE(grid, row, columns), lambda context, b, *call: _gather(b, _down_rows(context, b, *call))


@intrinsic
def scatter(_: Any, grid: Any, row: Any, columns: Any, x: Any, rows: Any) -> Any:
    """`grid[row + lane, columns[lane]] = x[lane]`, in the first `rows` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        name, pointers = f"llvm.masked.scatter.{_suffix(x)}.v{WIDTH}p0", _down_rows(context, builder, signature, values)
        _call(builder, name, ir.VoidType(), values[3], pointers, _INT(4), _within(builder, values[4]))

    return (types.void(grid, row, columns, x, rows), emit) if grid.dtype == x.dtype == types.float32 else None


@intrinsic
def any_of(_: Any, truths: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(truths), emit


@intrinsic
def zip_halves(_: Any, a: Any, b: Any) -> Any:
    """`a0 b0 a1 b1 ...`, as two lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [lane + side for lane in range(WIDTH) for side in (0, WIDTH)]
        halves = [_shuffle(builder, values[0], values[1], half) for half in (order[:WIDTH], order[WIDTH:])]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(a, 2)(a, b), emit


@intrinsic
def prefetch(_: Any, grid: Any, row: Any, column: Any) -> Any:
    """Start bringing a cell into cache. It is only a hint, so the cell need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values)[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(2), _INT(1))

    return types.void(grid, row, column), emit

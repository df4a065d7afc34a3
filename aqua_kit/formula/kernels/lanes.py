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
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
REGISTER = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""The float32 in a register of the CPU. A kernel with many running values takes only so many lanes at once."""
INT = ir.IntType(32)
_ELEMENTS = {
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
    types.int32: INT,
    types.boolean: ir.IntType(1),
}


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int = WIDTH):
        self.dtype, self.width, self.vector = dtype, width, ir.VectorType(_ELEMENTS[dtype], width)
        super().__init__(f"Lanes({dtype}, {width})")

    def of(self, dtype: Any) -> "Lanes":
        return Lanes(dtype, self.width)

    def __reduce__(self) -> Any:
        return Lanes, (self.dtype, self.width)


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))
SINGLE = Lanes(types.float32)


def shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(order)), order))


def splat(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined), scalar, INT(0))
    return shuffle(builder, first, first, [0] * width)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    if not isinstance(source, Lanes):
        return splat(builder, context.cast(builder, value, source, target.dtype), target.width)
    if source == target:
        return value
    if types.int32 in (source.dtype, target.dtype):
        return (builder.fptosi if target.dtype == types.int32 else builder.sitofp)(value, target.vector)
    return (builder.fpext if target.dtype == types.float64 else builder.fptrunc)(value, target.vector)


def _common(*operands: Any) -> Lanes | None:
    """The widest lanes among some operands. Scalars follow the lanes."""
    lanes = [operand for operand in operands if isinstance(operand, Lanes)]
    return max(lanes, key=lambda operand: getattr(operand.dtype, "bitwidth", 1), default=None)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(lanes: Lanes) -> str:
    return f"v{lanes.width}f{lanes.dtype.bitwidth}"


def _define(function: Any, emit: Callable[[Any, Any, Any], Any], dtype: Any = None) -> None:
    type_callable(function)(lambda _: lambda a, b: (both := _common(a, b)) and both.of(dtype or both.dtype))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args)
        assert common is not None
        return emit(
            builder, *(_convert(context, builder, *pair, common) for pair in zip(values, signature.args, strict=True))
        )

    for pair in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(function, *pair)(lower)


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if a.type.element == INT else builder.fcmp_ordered)(sign, a, b)


def _arithmetic(instruction: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, instruction if a.type.element == INT else f"f{instruction}")(a, b)


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    _define(getattr(operator, _name), partial(_arithmetic, _instruction))
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), partial(_compare, _sign), types.boolean)


def _converter(dtype: Any) -> Any:
    def typer(_: Any, value: Any) -> Any:
        result = (_common(value) or SINGLE).of(dtype)
        return result(value), lambda context, builder, _, a: _convert(context, builder, a[0], value, result)

    return intrinsic(typer)


def _reinterpreter(dtype: Any) -> Any:
    def typer(_: Any, x: Any) -> Any:
        return x.of(dtype)(x), lambda _, builder, __, a: builder.bitcast(a[0], x.of(dtype).vector)

    return intrinsic(typer)


def _function(name: str) -> Any:
    def typer(_: Any, x: Any) -> Any:
        return x(x), lambda _, builder, __, a: call(builder, f"llvm.{name}.{suffix(x)}", x.vector, a[0])

    return intrinsic(typer)


single, double, whole = _converter(types.float32), _converter(types.float64), _converter(types.int32)
"""Lanes of float32, float64 or int32, from other lanes or from a scalar."""
to_bits, from_bits = _reinterpreter(types.int32), _reinterpreter(types.float32)
"""The same bits as the other type."""
sqrt, magnitude, rounded = _function("sqrt"), _function("fabs"), _function("rint")


@intrinsic
def zeros_like(_: Any, x: Any) -> Any:
    return x(x), lambda *_: ir.Constant(x.vector, None)


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    result = _common(a, b) or condition.of(types.float32)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            values[0], *(_convert(context, builder, v, t, result) for v, t in zip(values[1:], (a, b), strict=True))
        )

    return result(condition, a, b), emit


def _reduction(join: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        [lanes] = values
        for step in (8, 4, 2, 1):
            lanes = join(builder, lanes, shuffle(builder, lanes, lanes, [lane ^ step for lane in range(WIDTH)]))
        return builder.extract_element(lanes, INT(0))

    return intrinsic(lambda _, x: (x.dtype(x), emit))


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: builder.select(_compare(">", builder, a, b), a, b))


@intrinsic
def any_of(_: Any, truths: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits := ir.IntType(truths.width)), bits(0))

    return types.boolean(truths), emit


@intrinsic
def bits_of(_: Any, truths: Any) -> Any:
    """An integer whose bit `k` is set where lane `k` is true."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(truths), emit


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, a: builder.cttz(a[0], ir.IntType(1)(0))


@intrinsic
def preceding(_: Any, before: Any, x: Any) -> Any:
    """Each lane's left neighbour in `x`. The first's is the last lane of `before`."""
    return x(x, x), lambda _, builder, __, a: shuffle(builder, a[0], a[1], [*range(WIDTH - 1, 2 * WIDTH - 1)])


@intrinsic
def mirrored(_: Any, x: Any) -> Any:
    return x(x), lambda _, builder, __, a: shuffle(builder, a[0], a[0], [*reversed(range(WIDTH))])


@intrinsic
def running_total(_: Any, x: Any) -> Any:
    """Each lane plus those before it."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums, zeros = values[0], ir.Constant(x.vector, None)
        for step in (1, 2, 4, 8):
            sums = builder.fadd(sums, shuffle(builder, zeros, sums, [*range(WIDTH - step, 2 * WIDTH - step)]))
        return sums

    return x(x), emit

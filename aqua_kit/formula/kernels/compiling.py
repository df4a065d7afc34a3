"""The decorators that compile a function with numba.

Numba optimises every function and makes machine code of it, and then does both again in each caller. Here only a
`kernel` and a `routine` become machine code, and each does so once.
"""

import inspect
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from llvmlite import binding
from numba import njit
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from tqdm import tqdm

from aqua_kit.formula.kernels.caching import ContentCache
from aqua_kit.imports import collector_paused

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INTERNAL = _OPTIONS | {"no_cpython_wrapper": True}


class _Notice:
    """Tells the user why nothing moves. It goes to stderr, which no result and no protocol reads."""

    SECONDS_APART = 15

    def __init__(self) -> None:
        self._count, self._said_at = 0, 0.0

    def compiling(self) -> None:
        self._count += 1
        if self._count == 1:
            self._say("Compiling numeric kernels for this machine. Each is compiled once, and kept for all studies.")
        elif time.monotonic() - self._said_at > self.SECONDS_APART:
            self._say(f"Compiling more kernels ({self._count} so far).")

    def _say(self, text: str) -> None:
        self._said_at = time.monotonic()
        tqdm.write(text, sys.stderr)  # above any progress bar


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba would build a pipeline for each function, even one that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _LinkedOnly(_Library):
    """Code that only ever runs as part of its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):
    notice = _Notice()

    def compile_extra(self, function: Any) -> Any:
        self.notice.compiling()
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with collector_paused():
            return super().compile_extra(function)


def _cached(function: Any, **options: Any) -> Any:
    dispatcher = njit(function, pipeline_class=_Compiler, **options)
    dispatcher._cache = ContentCache(function, options)
    return dispatcher


def _in_kernels(function: Any, options: dict[str, Any], resolve: Callable[[Any], tuple[Any, Any]]) -> Any:
    """Make a function callable from compiled code. `resolve` gives the signature and the call for some argument types.

    As an intrinsic, it is not compiled again for each constant argument. LLVM folds those once it is inlined.
    """

    def typer(_: Any, *arguments: Any) -> Any:
        return resolve(arguments)

    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    typer.__signature__ = inspect.Signature([context, *inspect.signature(function).parameters.values()])  # type: ignore[attr-defined]
    typer.__name__ = function.__name__
    made = intrinsic(typer)
    made.py_func, made.targetoptions = function, options
    return made


def _linked(function: Any, **options: Any) -> Any:
    def resolve(arguments: Any) -> tuple[Any, Any]:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, options | {"nopython": True})
        flags.no_compile = True
        library = _LinkedOnly(target.codegen(), function.__qualname__)
        compiled = compiler.compile_extra(
            cpu_target.typing_context, target, function, arguments, None, flags, {}, library
        )

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, compiled.fndesc, signature, values)

        return compiled.signature, call

    return _in_kernels(function, options, resolve)


def kernel(function: Any, **options: Any) -> Any:
    """Called from Python. It is compiled at its first call with each set of types, unless the cache has it."""
    return _cached(function, **_OPTIONS, nogil=True, **options)


def helper(function: Any, **options: Any) -> Any:
    """Inlined in kernels. It allocates nothing, so it counts no references, which would cost more than its work."""
    return _linked(function, **_INTERNAL, forceinline=True, _nrt=False, **options)


def array_helper(function: Any) -> Any:
    """A helper that may allocate arrays."""
    return _linked(function, **_INTERNAL, _nrt=True)


def routine(function: Any) -> Any:
    """A helper too long to compile again in each kernel. Kernels call its one copy by name, as in a shared library."""

    def resolve(arguments: Any) -> tuple[Any, Any]:
        load = partial(_load_routine, function.__module__, function.__name__, arguments)
        symbol, compiled = load()

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # A kernel that comes from the cache runs this first.
            context.active_code_library._reload_init.add(load)
            kind = context.call_conv.get_function_type(signature.return_type, signature.args)
            callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
            return context.call_conv.call_function(builder, callee, signature.return_type, signature.args, values)[1]

        return compiled.signature, call

    made = _in_kernels(function, _INTERNAL, resolve)
    made.dispatcher = _cached(function, **_INTERNAL, _nrt=False)
    return made


def _load_routine(module: str, name: str, arguments: Any) -> tuple[str, Any]:
    """Numba's own name for it differs from one process to the next, so it gets one that does not."""
    dispatcher = getattr(import_module(module), name).dispatcher
    dispatcher.compile(arguments)
    compiled, symbol = dispatcher.overloads[arguments], cpu_target.target_context.mangler(f"{module}.{name}", arguments)
    binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    return symbol, compiled

"""How each peer holds a panel, and runs our parsed trees through its twins."""

from collections import Counter
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from shutil import which
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Panel
from benchmarks.speed.twins import TWINS, Function, bn, kun_op, pl

Program = Callable[["Peer"], Iterator[Any]]
"""Yields each formula's values on a peer's panel, in that peer's own layout."""

_MAY_BE_UNDEFINED = {"divide", "log", "ts_corr", "power", "signed_power"}


class Peer:
    name: ClassVar[str]
    title: ClassVar[str]
    packages: ClassVar[tuple[str, ...]]
    batch: ClassVar[int] = 1
    """How many formulas a search gives it at once."""
    slow: ClassVar[bool] = False
    """Whether it is given only a sample of the work."""
    variants: ClassVar[dict[str, dict[str, Any]]] = {"": {}}
    """Other settings that may be quicker or more accurate for a single operator."""

    def __init__(self, panel: Panel):
        self.shape = panel.shape
        self.fields = {name: self.load(grid) for name, grid in panel.grids.items()}

    @classmethod
    def absent(cls) -> list[str]:
        return [package for package in cls.packages if not find_spec(package)]

    def load(self, grid: np.ndarray) -> Any:
        raise NotImplementedError

    def grid(self, values: Any) -> np.ndarray:
        """As bars × symbols."""
        return np.asarray(values)

    def finite(self, values: Any) -> Any:
        raise NotImplementedError

    def places(self, grid: np.ndarray) -> np.ndarray:
        """Ranks in each row, for the IC. Peers with a slower way of their own borrow bottleneck's."""
        return bn.nanrankdata(grid, axis=1)

    def twin(self, name: str) -> Function | None:
        return getattr(TWINS[name], self.name) if name in TWINS else None

    def can(self, tree: Node) -> bool:
        return all(self.twin(node.operator.name) for node in tree.walk() if node.operator)

    def compile(self, trees: list[Node]) -> Program:
        return lambda peer: peer.walk(trees)

    def leaf(self, node: Node) -> Any:
        return self.fields[node.text] if node.value is None else node.value

    def apply(self, node: Node, operands: list[Any]) -> Any:
        values = self.twin(node.operator.name)(*operands, *node.literals)
        return self.finite(values) if node.operator.name in _MAY_BE_UNDEFINED else values

    def walk(self, trees: list[Node]) -> Iterator[Any]:
        """A subtree that recurs among `trees` is computed once, and held until its last use."""
        distinct = {node for tree in trees for node in tree.walk()}
        uses, held = Counter([*trees, *(operand for node in distinct for operand in node.operands)]), {}

        def value(node: Node) -> Any:
            if node not in held:
                held[node] = self.apply(node, [*map(value, node.operands)]) if node.operator else self.leaf(node)
            uses[node] -= 1
            return held[node] if uses[node] else held.pop(node)

        return map(value, trees)


class Pandas(Peer):
    name = title = "pandas"
    packages, slow = ("pandas",), True

    def load(self, grid: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(np.asfortranarray(grid, np.float64), copy=False)

    def finite(self, values: pd.DataFrame) -> pd.DataFrame:
        return values.mask(np.isinf(values))

    def places(self, grid: np.ndarray) -> np.ndarray:
        return pd.DataFrame(grid, copy=False).rank(axis=1).to_numpy()


class Bottleneck(Peer):
    """Column-major, which is quickest for its windows. In float32 its running sums are too rough for formulas."""

    name, title = "bottleneck", "bottleneck + numbagg"
    packages = ("bottleneck", "numbagg")
    variants: ClassVar = {
        "": {},
        "f32": {"dtype": np.float32},
        "numbagg": {"rival": True},
        "numbagg f32": {"rival": True, "dtype": np.float32},
    }

    def __init__(self, panel: Panel, dtype: type = np.float64, rival: bool = False):
        self.dtype, self.rival = dtype, rival
        super().__init__(panel)

    def load(self, grid: np.ndarray) -> np.ndarray:
        return np.asfortranarray(grid, self.dtype)

    def finite(self, values: np.ndarray) -> np.ndarray:
        values[np.isinf(values)] = np.nan
        return values

    def twin(self, name: str) -> Function | None:
        return TWINS[name].numbagg if self.rival else super().twin(name)


class PolarsTa(Peer):
    """One long column a field, sorted by symbol."""

    name = title = "polars_ta"
    packages, slow = ("polars", "polars_ta", "bottleneck"), True

    def __init__(self, panel: Panel):
        super().__init__(panel)
        symbol, bar = np.divmod(np.arange(panel.universe.size, dtype=np.uint32), len(panel.times))
        self.keys = pl.DataFrame({"symbol": symbol, "bar": bar}).set_sorted("symbol")

    def load(self, grid: np.ndarray) -> Any:
        return pl.Series(grid.T.ravel().astype(np.float64), nan_to_null=True)

    def grid(self, values: Any) -> np.ndarray:
        return values.to_numpy().reshape(self.shape, order="F")

    def finite(self, values: Any) -> Any:
        return values

    def apply(self, node: Node, operands: list[Any]) -> Any:
        columns = {f"x{k}": x for k, x in enumerate(operands) if isinstance(x, pl.Series)}
        inputs = [pl.col(f"x{k}") if f"x{k}" in columns else pl.lit(x) for k, x in enumerate(operands)]
        expression = self.twin(node.operator.name)(*inputs, *node.literals)
        keys = {"time series": "symbol", "cross-section": "bar", "group": ["bar", f"x{len(operands) - 1}"]}
        if key := keys.get(node.operator.family):
            expression = expression.over(key)
        frame = self.keys.with_columns(**columns).select(out=expression)
        if node.operator.name in _MAY_BE_UNDEFINED:
            frame = frame.select(pl.when(pl.col("out").is_finite()).then("out"))
        return frame.to_series()


class KunQuant(Peer):
    """Compiles a batch to C++ for this CPU, with its widest vectors, on its own layout: blocks of symbols."""

    name, title = "kunquant", "KunQuant"
    packages, batch = ("KunQuant", "bottleneck"), 16
    variants: ClassVar = {"": {}, "plain sums": {"running_sums": False}, "f64": {"dtype": np.float64}}

    def __init__(self, panel: Panel, dtype: type = np.float32, running_sums: bool = True):
        from KunQuant.runner import KunRunner

        has_avx512 = np._core._multiarray_umath.__cpu_features__.get("AVX512_SKX")
        self.dtype, self.running_sums = dtype, running_sums
        self.lanes = (64 if has_avx512 else 32) // np.dtype(dtype).itemsize
        self.executor, self.spare = KunRunner.createSingleThreadExecutor(), []
        super().__init__(panel)

    @classmethod
    def absent(cls) -> list[str]:
        return super().absent() + ["g++"] * (not which("g++"))

    def load(self, grid: np.ndarray) -> np.ndarray:
        padded = np.pad(grid.astype(self.dtype), [(0, 0), (0, -grid.shape[1] % self.lanes)], constant_values=np.nan)
        return padded.reshape(len(grid), -1, self.lanes).swapaxes(0, 1).copy()

    def grid(self, values: np.ndarray) -> np.ndarray:
        return values.swapaxes(0, 1).reshape(self.shape[0], -1)[:, : self.shape[1]]

    def finite(self, values: Any) -> Any:
        return values + values * 0

    def leaf(self, node: Node) -> Any:
        return kun_op.Input(node.text) if node.value is None else kun_op.ConstantOp(node.value)

    def apply(self, node: Node, operands: list[Any]) -> Any:
        return super().apply(node, operands + [self.shape[1]] * (node.operator.name == "rank"))

    def compile(self, trees: list[Node]) -> Program:
        from KunQuant.Driver import KunCompilerConfig
        from KunQuant.jit import cfake
        from KunQuant.runner import KunRunner
        from KunQuant.Stage import Function as Graph

        builder = kun_op.Builder()
        with builder:
            for k, values in enumerate(self.walk(trees)):
                kun_op.Output(values, f"out{k}")
        single = self.dtype is np.float32
        settings = KunCompilerConfig(
            dtype="float" if single else "double",
            blocking_len=self.lanes,
            allow_unaligned=False,
            # Its defaults for either type, without the warning.
            options={"opt_reduce": self.running_sums, "no_fast_stat": single or "no_warn"},
        )
        compiler = cfake.CppCompilerConfig(for_each=cfake.single_thread_compile)
        library = cfake.compileit([("batch", Graph(builder.ops), settings)], "batch", compiler)

        def run(peer: Peer) -> Iterator[np.ndarray]:
            while len(peer.spare) < len(trees):
                peer.spare.append(peer.fields["close"].copy())
            outputs = {f"out{k}": peer.spare[k] for k in range(len(trees))}
            KunRunner.runGraph(peer.executor, library.getModule("batch"), peer.fields, 0, peer.shape[0], outputs)
            return iter(outputs.values())

        return run


PEERS = {peer.name: peer for peer in (Pandas, Bottleneck, PolarsTa, KunQuant)}

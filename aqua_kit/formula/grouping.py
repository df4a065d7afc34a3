"""Running a group operator. Its groups are those that the panel names, split further by any formulas."""

from collections.abc import Sequence

import numpy as np

from aqua_kit.formula.kernels.common import frozen
from aqua_kit.formula.kernels.groups import subdivide
from aqua_kit.formula.kernels.layouts import Scratch, by_sector
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.formula.tree import MARKET, SECTOR, Node
from aqua_kit.market.panel import Grid, Panel


def within_groups(node: Node, out: Grid, grids: Sequence[Grid], panel: Panel, start: int, scratch: Scratch) -> None:
    """`out` and `grids` begin at bar `start`."""
    assert node.operator is not None
    operator, member = node.operator, panel.universe[start : start + len(out)]
    operands, splits = grids[: operator.operands], grids[operator.operands :]
    if operator.across and node.literals == (SECTOR,) and not splits:
        by_sector(OPERATORS[operator.across].kernel, out, operands[0], member, panel.sector_columns, scratch)
        return
    codes = scratch(out.size).view(np.uint32).reshape(out.shape)
    np.multiply(member, _named(panel, [name for name in node.literals if name != MARKET]), out=codes)
    for split in splits:
        subdivide(codes, split)
    operator.kernel(out, *operands, frozen(codes))


def _named(panel: Panel, names: list[str]) -> np.ndarray:
    """Each symbol's code from 1 among the combinations of those groupings, or 0 if it lacks one."""
    columns = [panel.sectors if name == SECTOR else panel.groups[name] for name in names]
    keys = list(zip(*columns, strict=True)) if columns else [()] * len(panel.symbols)
    codes: dict[tuple[str | None, ...], int] = {}
    return np.array([0 if None in key else codes.setdefault(key, len(codes) + 1) for key in keys], np.uint32)

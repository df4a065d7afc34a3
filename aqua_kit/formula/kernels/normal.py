"""From shares and ranks to a normal distribution."""

import numpy as np
from scipy.special import ndtri

from aqua_kit.formula.kernels.common import NAN
from aqua_kit.formula.kernels.elementwise import Cells, Operand
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.panel import Grid, Mask


def probit(out: Cells, x: Operand) -> None:
    ndtri(x, out=out)
    out[np.isinf(out)] = NAN


def quantile(out: Grid, x: Grid, member: Mask) -> None:
    """Ranks are drawn in from 0 and 1 by one over their number, as on BRAIN."""
    rank(out, x, member, scaled=False)
    counts, table, tabled = np.isfinite(out).sum(axis=1), np.empty(0, np.float32), -1
    # A place is a whole or half number, so bars with as many values share one table. Its last entry is for the missing.
    for t in np.argsort(counts):
        if (count := counts[t]) != tabled:
            ranks = np.linspace(0, 1, 2 * count - 1) if count > 1 else np.full(1, 0.5)
            table, tabled = np.append(ndtri(0.5 + (ranks - 0.5) * (1 - 2 / max(count, 2))), NAN), count
        out[t] = table[np.fmin(2 * out[t], len(table) - 1).astype(np.intp)]

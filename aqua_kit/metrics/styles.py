"""Well-known styles, and what is left of a signal once they are regressed out of each bar."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from aqua_kit.errors import DataError
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.common import NAN, frozen, helper, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.formula.parser import Language
from aqua_kit.market.columns import ROLES
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.correlation import MIN_PAIRS

MIN_SYMBOLS = MIN_PAIRS + 5
"""A cross-section must be left after fitting four styles and a mean."""
SIZE_FIELDS = ("market_cap", "marketcap", "mkt_cap", "mktcap", "mcap", "cap", "total_mv", "circ_mv", "size")
_NOTHING_LEFT = 1e-9
"""The share of a sum of squares that is only rounding."""


def formulas(panel: Panel) -> dict[str, str]:
    """Each style that the panel's fields allow. Windows are in bars, and a short halt blanks none of them."""
    close = "ts_backfill(close, 20)"
    returns = f"({close} / ts_delay({close}, 1) - 1)"
    market = f"({returns} - normalize({returns}))"
    styles = {
        "beta": f"ts_covariance({returns}, {market}, 60) / ts_std_dev({market}, 60) ^ 2",
        "volatility": f"ts_std_dev({returns}, 60)",
    }
    if size := next((field for field in SIZE_FIELDS if field in panel), None):
        styles["size"] = f"ts_backfill({size}, 250)"
    elif traded := next((field for field in (*ROLES["amount"], "volume") if field in panel), None):
        styles["liquidity"] = f"ts_mean(ts_backfill({'close * volume' if traded == 'volume' else traded}, 20), 60)"
    return styles | {"momentum": f"ts_delay({close}, 20) / ts_delay({close}, 250) - 1"}


class Styles:
    """A panel's style exposures, each known at its bar. Threads may share it."""

    def __init__(self, panel: Panel):
        if len(panel.symbols) < MIN_SYMBOLS:
            raise DataError(
                f"Removing styles takes a cross-sectional regression, which needs at least {MIN_SYMBOLS} symbols, and "
                f"the panel has {len(panel.symbols)}."
            )
        self.panel, self.formulas = panel, formulas(panel)
        engine, language = Engine(panel), Language.of(panel)
        self.exposures = np.empty((len(panel.times), len(self.formulas), len(panel.symbols)), np.float32)
        """Bars × styles × symbols: centred ranks with a deviation of about 1, and 0 where a style is not yet known."""
        for k, text in enumerate(self.formulas.values()):
            values = engine.compute(language.parse(text))
            self.exposures[:, k] = np.nan_to_num(exposure(values, panel, "rank_ic"))

    def remove(self, values: Grid, start: int = 0) -> Grid:
        """Each bar's least-squares residual on a mean and the styles. The first row of `values` is bar `start`.

        Missing cells stay missing and take no part. A bar with under `MIN_SYMBOLS` values is missing, and one that the
        styles explain wholly is 0, so that ranking it can't turn rounding into a signal.
        """
        exposures = self.exposures[start : start + len(values)]
        if values.shape != exposures.shape[::2]:
            raise ValueError(f"A grid of {values.shape} from bar {start} does not fit a panel of {self.panel.shape}")
        return _residuals(frozen(np.ascontiguousarray(values, np.float32)), frozen(exposures))

    def remainder(self, signal: Grid) -> Grid:
        """A signal's ranks with the styles regressed out. As with a rank IC, its scale and outliers don't count."""
        return self.remove(exposure(signal, self.panel, "rank_ic"))


# Reassociation lets the sums vectorise. Unlike the rest of fastmath, it leaves NaN alone.
@partial(kernel, fastmath={"reassoc"})
def _residuals(values: Grid, exposures: Grid) -> Grid:
    """Gram-Schmidt in each bar, which passes over a style that is blank or repeats the others."""
    bars, styles, symbols = exposures.shape
    out = full(values.shape, NAN)
    rows, squares = full((styles + 2, symbols), 0.0), full(styles + 2, 0.0)
    present, left = rows[0], rows[-1]
    for t in range(bars):
        for j in range(symbols):
            known = not np.isnan(values[t, j])
            present[j], left[j] = known, values[t, j] if known else 0.0
        squares[0] = _dot(present, present)
        if squares[0] < MIN_SYMBOLS:
            continue
        for k in range(styles):
            for j in range(symbols):
                rows[k + 1, j] = exposures[t, k, j] * present[j]
        for k in range(1, styles + 2):
            _project_out(rows[k], present, squares[0])
            whole = _dot(rows[k], rows[k])
            for earlier in range(1, k):
                _project_out(rows[k], rows[earlier], squares[earlier])
            squares[k] = _dot(rows[k], rows[k])
            squares[k] *= squares[k] > _NOTHING_LEFT * whole
        for j in range(symbols):
            out[t, j] = (left[j] if squares[-1] else 0.0) if present[j] else NAN
    return out


@partial(helper, fastmath={"reassoc"})
def _dot(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@partial(helper, fastmath={"reassoc"})
def _project_out(row: NDArray[np.float64], basis: NDArray[np.float64], square: float) -> None:
    slope = _dot(row, basis) / square if square else 0.0
    for j in range(len(row)):
        row[j] -= slope * basis[j]

"""A statistical factor model of risk, fitted on past bars alone.

Returns are divided by each symbol's volatility, which is known bar by bar. Their correlations change slowly, and are
refitted now and then as principal components, plus one factor a sector for what those leave.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.portfolio.solver import Matrix, Vector

WINDOW = 500
MAX_FACTORS = 20
_MIN_BARS = 10
_MIN_SPECIFIC = 0.2
"""The smallest fraction of a symbol's variance that is idiosyncratic, so that no hedge looks perfect."""
_OUTLIER = 4.0


@dataclass(frozen=True)
class Correlations:
    """The covariance of returns over volatility: `loadings @ loadings.T`, plus sectors, plus `diag(specific)`."""

    loadings: Matrix
    """Symbols × factors. Each factor has a variance of 1."""
    sectors: NDArray[np.int64]
    """Each symbol's sector, from 0."""
    sector_loadings: Vector
    """Each symbol's loading on its own sector's factor."""
    specific: Vector

    def variance(self, risks: Vector) -> float:
        """The variance of a book, which is given as weights times volatilities."""
        held = np.flatnonzero(risks)
        common = risks[held] @ self.loadings[held]
        by_sector = np.bincount(self.sectors, risks * self.sector_loadings)
        return float(common @ common + np.cumsum(by_sector**2)[-1] + risks[held] ** 2 @ self.specific[held])

    def solve(self, scores: Matrix, columns: NDArray[np.intp]) -> Matrix:
        """Rows of `scores`, of the symbols in `columns`, times the inverse of those symbols' covariance."""
        codes = np.unique(self.sectors[columns], return_inverse=True)[1]
        by_sector = np.zeros((len(columns), codes.max(initial=0) + 1))
        by_sector[np.arange(len(columns)), codes] = self.sector_loadings[columns]
        loadings = np.hstack([self.loadings[columns], by_sector])
        scaled = loadings / self.specific[columns, None]
        core = np.eye(loadings.shape[1]) + loadings.T @ scaled
        return scores / self.specific[columns] - np.linalg.solve(core, (scores @ scaled).T).T @ scaled.T


def sector_codes(panel: Panel) -> NDArray[np.int64]:
    """Each symbol's sector, from 1 in the order of their names, and 0 for none."""
    codes = {name: code for code, name in enumerate(sorted(set(filter(None, panel.sectors))), 1)}
    return np.array([codes.get(name or "", 0) for name in panel.sectors], np.int64)


def fit_correlations(returns: Grid, deviations: Grid, sectors: NDArray[np.int64], bar: int) -> Correlations:
    """From the `WINDOW` bars up to and including `bar`."""
    span, count = slice(max(bar + 1 - WINDOW, 0), bar + 1), returns.shape[1]
    moves = np.clip(returns[span] / deviations[span], -_OUTLIER, _OUTLIER)
    seen = np.isfinite(moves).sum(axis=0)
    columns = np.flatnonzero((seen >= _MIN_BARS) & (np.abs(moves) > 0).any(axis=0))
    if len(columns) < 2:
        return Correlations(np.zeros((count, 0)), sectors, np.zeros(count), np.ones(count))
    present, moves = np.isfinite(moves[:, columns]), np.nan_to_num(moves[:, columns]).astype(np.float64)
    moves /= np.sqrt((moves**2).sum(axis=0) / seen[columns])
    factors, reliability = _components(moves)
    # A young symbol is regressed on the bars that it has, and leans on the average symbol for the rest.
    products, squares = moves.T @ factors, present.T @ factors**2
    average = products.sum(axis=0) / squares.sum(axis=0)
    slopes = (products + _MIN_BARS * average) / (squares + _MIN_BARS)
    loadings, sector_loadings = np.tile(average * reliability, (count, 1)), np.zeros(count)
    loadings[columns] = slopes * reliability
    if sectors.any():
        left = (moves - factors @ slopes.T) * present
        sector_loadings = _sector_loadings(left, present, sectors[columns], sectors.max() + 1)[sectors]
    specific = np.maximum(1 - (loadings**2).sum(axis=1) - sector_loadings**2, _MIN_SPECIFIC)
    return Correlations(loadings, sectors, sector_loadings, specific)


def _components(moves: Matrix) -> tuple[Matrix, Vector]:
    """Bars × factors with a mean square of 1, and the share of each one's loadings that is not noise.

    It keeps the first, and those above the largest that noise would give (Marchenko and Pastur).
    """
    bars, count = moves.shape
    tall = bars > count
    gram = (moves.T @ moves if tall else moves @ moves.T) / bars
    values, vectors = eigh(gram, subset_by_index=(max(len(gram) - MAX_FACTORS, 0), len(gram) - 1))
    values, vectors = values[::-1], vectors[:, ::-1]
    noise = max((moves**2).mean() - values[0] / count, 0)
    kept = max(int((values > max(noise * (1 + np.sqrt(count / bars)) ** 2, 1e-9)).sum()), 1)
    factors = moves @ vectors[:, :kept] if tall else vectors[:, :kept]
    reliability = np.sqrt(np.maximum(1 - noise * (1 + count / bars) / values[:kept], 0))
    return factors / np.sqrt((factors**2).mean(axis=0)), reliability


def _sector_loadings(left: Matrix, present: NDArray[np.bool_], sectors: NDArray[np.int64], count: int) -> Vector:
    """The root of the mean covariance between two symbols of each sector. Sector 0 is no sector."""
    out = np.zeros(count)
    for code in np.unique(sectors[sectors > 0]):
        part, members = left[:, sectors == code], present[:, sectors == code].sum(axis=1)
        if pairs := (members * (members - 1)).sum():
            out[code] = np.sqrt(max(((part.sum(axis=1) ** 2).sum() - (part**2).sum()) / pairs, 0))
    return out

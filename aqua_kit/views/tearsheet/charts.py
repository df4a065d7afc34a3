"""The charts of a tear sheet."""

import calendar
from collections.abc import Iterator, Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.portfolio.diagnosis import Diagnosis, Examiner
from aqua_kit.views import formatting
from aqua_kit.views.display import ACCENT, BAD, GOOD, INK, MUTED, bars_a_point, over_time
from aqua_kit.views.live import tooltips

_WIDTH, _HEIGHT = 335, 160
_MAX_SECTORS = 24
_CURVE_POINTS = 1_250
"""In one chart, over all its curves."""
_BELOW = alt.Legend(orient="bottom", title=None, offset=6)


class Charts:
    def __init__(self, found: Diagnosis, examiner: Examiner, valid_from: pd.Timestamp | None):
        self.summary, self.tables, self.examiner, self.valid_from = found.summary, found.tables, examiner, valid_from
        self.ic = "Rank IC" if examiner.method == "rank_ic" else "Timing IC"
        self.window = max(int(float(f"{len(examiner.panel.times) / 20:.1g}")), 2)

    def grid(self) -> Any:
        return alt.concat(*self._panels(), columns=2, spacing=16).resolve_scale(color="independent")

    def _panels(self) -> Iterator[Any]:
        yield from (self._through_time(), self._by_month())
        # Both or neither, so that the charts below stay in their pairs.
        if len(self.tables["horizons"]):
            yield from (self._spread(), self._by_horizon())
        yield self._by_quantile()
        if "quantile_returns" in self.tables:
            yield self._quantile_curves()
        yield from (self._equity(), self._drawdown(), self._turnover(), self._by_cost())
        if "symbols" in self.tables:
            yield _titled(_intervals(self.tables["symbols"], "symbol"), f"{self.ic} by symbol", "With 95% intervals.")
        if "styles" in self.tables:
            yield from (self._styles(), self._remainder())
        if "sectors" in self.tables:
            yield from self._sectors()

    def _curves(self, curves: Mapping[str, pd.Series], colours: list[str], style: str, area: bool = False) -> Any:
        frames = [over_time(series, curve=name) for name, series in curves.items()]
        step = -(-sum(map(len, frames)) // _CURVE_POINTS)
        points = alt.Chart(pd.concat(frame.iloc[(len(frame) - 1) % step :: step] for frame in frames))
        times = self.examiner.panel.times
        days = (times[-1] - times[0]).days
        stamp = "%Y" if days > 6 * 365 else "%b %Y" if days > 180 else "%d %b" if days > 5 else "%d %b %H:%M"
        # As UTC, so that a chart shows the market's own clock whatever the reader's time zone.
        axis = alt.Axis(tickCount=5, format=stamp, labelSeparation=10)
        when = alt.X("time:T", title=None, scale=alt.Scale(type="utc"), axis=axis)
        day = alt.Tooltip("time:T", timeUnit="utcyearmonthdate", title="date")
        scale = alt.Scale(domain=list(curves), range=colours)
        lines = (points.mark_area(opacity=0.7) if area else points.mark_line(strokeWidth=1.5)).encode(
            when,
            alt.Y("value:Q", title=None, axis=alt.Axis(format=style)),
            alt.Color("curve:N", scale=scale, legend=_BELOW if len(curves) > 1 else None),
            tooltip=[*tooltips("curve:N"), day, alt.Tooltip("value:Q", format=style)],
        )
        layers = [_rule(y=0), lines]
        if self.valid_from is not None:
            edge = alt.Chart(over_time(pd.Series([0], pd.DatetimeIndex([self.valid_from])))).encode(when)
            name = edge.mark_text(text="valid", align="left", baseline="top", dx=3, y=0, fontSize=10)
            layers += [edge.mark_rule(strokeDash=[3, 3]), name]
        return alt.layer(*layers)

    def _smooth(self, series: pd.Series) -> pd.Series:
        return series.rolling(self.window, min_periods=-(-self.window // 4)).mean()

    def _through_time(self) -> Any:
        ic = self.tables["ic"]["ic"]
        curves = {f"rolling mean of {self.window:,} bars": self._smooth(ic)}
        curves["expanding mean"] = ic.expanding(min(self.window, ic.count())).mean()
        about = f"Its mean is {self.summary['ic']:.4f}."
        return _titled(self._curves(curves, [INK, ACCENT], ".3~f"), f"{self.ic} over time", about)

    def _by_month(self) -> Any:
        months = self.tables["months"].reset_index().tail(1_200).round(4)
        months["month"] = [calendar.month_abbr[number] for number in months["month"]]
        most = float(months["ic"].abs().quantile(0.95)) or 1.0
        colour = alt.Color(
            "ic:Q",
            scale=alt.Scale(scheme="redblue", domain=[-most, most], clamp=True),
            legend=alt.Legend(orient="bottom", title=None, offset=6, gradientThickness=8, tickCount=5),
        )
        cells = alt.Chart(months).encode(
            alt.X("month:O", title=None, scale=alt.Scale(domain=calendar.month_abbr[1:]), axis=alt.Axis(labelAngle=0)),
            alt.Y("year:O", title=None, axis=alt.Axis(labelOverlap=True)),
            tooltip=tooltips("year:O", "month:O", "ic:Q", "bars:Q"),
        )
        tiles = cells.mark_rect(stroke="white", strokeWidth=0.5).encode(colour)
        positive = f"Positive in {(months['ic'] > 0).sum():,} of {formatting.plural(len(months), 'month')}."
        return _titled(tiles, f"{self.ic} by month", positive, min(40 * months["year"].nunique(), _HEIGHT))

    def _spread(self) -> Any:
        ic = self.tables["ic"]["ic"].dropna()
        # A timing IC has tails that would squeeze the rest into one bar.
        counts, edges = np.histogram(ic.clip(*ic.quantile([0.005, 0.995])), bins=31)
        frame = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "bars": counts}).round(4)
        bars = alt.Chart(frame).mark_bar(color=MUTED, binSpacing=1)
        bars = bars.encode(
            alt.X("from:Q", bin="binned", title=None, axis=alt.Axis(tickCount=7)),
            alt.X2("to:Q"),
            alt.Y("bars:Q", title="bars"),
            tooltip=tooltips("from:Q", "to:Q", "bars:Q"),
        )
        about = f"Positive on {self.summary['ic_positive']:.0%} of the bars. The line is the mean."
        return _titled(
            bars + _rule(ACCENT, x=round(self.summary["ic"], 5)),
            f"Distribution of the {formatting.ic(self.examiner.terms)}",
            about,
        )

    def _by_horizon(self) -> Any:
        about = "With 95% intervals." if self.valid_from is None else "On train, with 95% intervals."
        columns = _columns(self.tables["horizons"], "horizon", "ic", "horizon, in bars")
        return _titled(columns, f"{self.ic} by horizon", about)

    def _by_quantile(self) -> Any:
        wide = self.examiner.method == "rank_ic"
        in_bps = self.tables["quantiles"].drop(columns="t").rename(columns={"return": "bps"}) * 1e4
        by = "signal quantile (1 is the lowest)" if wide else "normal quantile of the signal's z-score"
        held = formatting.plural(self.examiner.label.horizon, "bar")
        about = f"In bps over {held}{', net of the market' * wide}, with 95% intervals."
        about += " Ties leave some empty." * bool(wide and in_bps["bps"].isna().any())
        return _titled(_columns(in_bps, "quantile", "bps", by), "Mean return by quantile", about)

    def _quantile_curves(self) -> Any:
        totals = self.tables["quantile_returns"].fillna(0).cumsum() / self.examiner.label.horizon
        shares = np.linspace(0, 1, totals.shape[1])
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in (BAD, MUTED, INK)])
        blends = np.column_stack([np.interp(shares, [0, 0.5, 1], channel) for channel in stops.T])
        colours = [f"#{blend.astype(np.uint8).tobytes().hex()}" for blend in blends]
        curves = self._curves({f"Q{name}": curve for name, curve in totals.items()}, colours, "~%")
        return _titled(curves, "Cumulative return by quantile", "Net of the market, before costs.")

    def _equity(self) -> Any:
        totals = self.tables["returns"].cumsum()
        curves = self._curves({"before costs": totals["gross"], "after costs": totals["net"]}, [MUTED, INK], "~%")
        return _titled(curves, "Cumulative return", "In per cent of a constant capital, not compounded.")

    def _drawdown(self) -> Any:
        depth = self.tables["returns"]["drawdown"]
        troughs = depth.rolling(bars_a_point(depth), min_periods=1).min()  # so that thinning skips none
        curve = self._curves({"drawdown": troughs}, [BAD], "~%", area=True)
        return _titled(curve, "Drawdown", f"After costs. The worst is {self.summary['max_drawdown']:.1%}.")

    def _turnover(self) -> Any:
        names = {"book": "book, per bar", "top": "top quantile", "bottom": "bottom quantile"}
        curves = {names[key]: self._smooth(series) for key, series in self.tables["turnover"].items()}
        held = formatting.plural(self.examiner.label.horizon, "bar")
        about = f"For a quantile: the fraction of its symbols replaced after {held}."
        return _titled(
            self._curves(curves, [GOOD, INK, BAD], ".3~%"),
            "Turnover",
            about if len(curves) > 1 else "Value traded per bar, divided by the mean gross exposure.",
        )

    def _by_cost(self) -> Any:
        costs, even = self.examiner.terms.costs, self.summary["break_even_bps"]
        line = alt.Chart(self.tables["costs"].reset_index().round(3)).mark_line(color=INK)
        line = line.encode(
            alt.X("cost_bps:Q", title="cost, in bps of the value traded", scale=alt.Scale(nice=False)),
            alt.Y("sharpe_net:Q", title=None),
            tooltip=tooltips("cost_bps:Q", "sharpe_net:Q"),
        )
        about = f"It breaks even at {even:.1f} bps." if even > 0 else "It loses even when trading is free."
        layers = _rule(y=0) + line + _rule(ACCENT, x=(costs.buy_bps + costs.sell_bps) / 2)
        return _titled(layers, "Net Sharpe ratio by trading cost", f"{about} The orange line is the cost assumed.")

    def _styles(self) -> Any:
        styles = self.tables["styles"]["correlation"]
        names = [name + " (too little history)" * bool(np.isnan(value)) for name, value in styles.items()]
        bars = _bars(pd.DataFrame({"style": names, "correlation": styles.fillna(0)}), "style", "correlation", [-1, 1])
        return _titled(bars, "Exposure to styles", "Mean cross-sectional rank correlation.", height=110)

    def _remainder(self) -> Any:
        keys = {"raw signal": "ic", "styles removed": "remainder_ic"}
        rows = [[self.summary[key + end] for end in ("", "_t", "_low", "_high")] for key in keys.values()]
        frame = pd.DataFrame(rows, pd.Index(keys, name="signal"), ["ic", "t", "low", "high"])
        share = self.summary["style_share"]
        about = (
            f"Styles explain {share:.0%} of its rank variance; noise would give "
            f"{self.summary['style_share_by_chance']:.0%}."
        )
        about = "No bar has enough symbols." if np.isnan(share) else about
        return _titled(_intervals(frame, "signal"), f"{self.ic} with and without styles", about, height=110)

    def _sectors(self) -> Iterator[Any]:
        every = self.tables["sectors"]
        shown = every.sort_values("symbols", ascending=False, kind="stable").head(_MAX_SECTORS)
        shown = shown.sort_values("ic", ascending=False, kind="stable")
        about = f"The {len(shown)} largest of {len(every):,}. " * (len(shown) < len(every))
        height = max(15 * len(shown), 60)
        ics = _intervals(shown.drop(columns="weight"), "sector")
        yield _titled(ics, f"{self.ic} within sectors", f"{about}Blank for a sector of under 5 symbols.", height)
        weights = _bars(shown.reset_index()[["sector", "weight"]], "sector", "weight", style="~%")
        yield _titled(weights, "Net weight by sector", "The mean over time, in per cent of capital.", height)


def _titled(drawing: Any, title: str, about: str, height: int = _HEIGHT) -> Any:
    return drawing.properties(title=alt.Title(title, subtitle=about, frame="group"), width=_WIDTH, height=height)


def _rule(colour: str = MUTED, **at: float) -> Any:
    [(channel, value)] = at.items()
    return (
        alt.Chart({"values": [{"at": float(value)}]})
        .mark_rule(color=colour)
        .encode({"x": alt.X, "y": alt.Y}[channel]("at:Q"))
    )


def _by_sign(field: str) -> Any:
    return alt.ColorValue(INK, condition={"test": f"datum.{field} < 0", "value": BAD})


def _columns(table: pd.DataFrame, key: str, field: str, title: str) -> Any:
    frame = table.reset_index().round(5)
    across = alt.X(f"{key}:O", title=title, axis=alt.Axis(labelAngle=0), scale=alt.Scale(domain=frame[key].tolist()))
    base = alt.Chart(frame).encode(across, tooltip=tooltips(*frame))
    bars = base.mark_bar(width=alt.RelativeBandSize(0.6), opacity=0.5)
    spans = base.mark_rule(strokeWidth=2).encode(alt.Y("low:Q"), alt.Y2("high:Q"), color=_by_sign(field))
    return bars.encode(alt.Y(f"{field}:Q", title=None), color=_by_sign(field)) + spans


def _down(key: str, frame: pd.DataFrame) -> alt.Y:
    return alt.Y(f"{key}:N", title=None, scale=alt.Scale(domain=frame[key].tolist()), axis=alt.Axis(labelLimit=95))


def _intervals(table: pd.DataFrame, key: str) -> Any:
    frame = table.reset_index().round(5)
    base = alt.Chart(frame).encode(_down(key, frame), tooltip=tooltips(*frame), color=_by_sign("ic"))
    points = base.mark_point(filled=True, size=50, opacity=1).encode(
        alt.X("ic:Q", title=None, axis=alt.Axis(tickCount=6))
    )
    return _rule(x=0) + base.mark_rule(strokeWidth=1.5).encode(alt.X("low:Q"), alt.X2("high:Q")) + points


def _bars(frame: pd.DataFrame, key: str, field: str, domain: Any = alt.Undefined, style: str = "~f") -> Any:
    across = alt.X(f"{field}:Q", title=None, scale=alt.Scale(domain=domain), axis=alt.Axis(format=style, tickCount=7))
    bars = alt.Chart(frame.round(5)).mark_bar(opacity=0.8)
    return bars.encode(across, _down(key, frame), color=_by_sign(field), tooltip=tooltips(*frame))

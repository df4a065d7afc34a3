"""The strategy: what it is made of, and its holdout for an investment committee."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.forecast.recipe import FEATURES
from aqua_kit.sandbox.committee import Analysis
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.sandbox.trading import Chain, FrozenStrategy
from aqua_kit.views import formatting
from aqua_kit.views.display import (
    ACCENT,
    BAD,
    GOOD,
    INK,
    MUTED,
    WIDTH,
    Output,
    chart,
    over_time,
    prose,
    return_axes,
    table,
)

_NOTHING = "The strategy does not trade here, so there is nothing to show."
_THIRD = WIDTH // 3 - 45
_BILLIONS = "replace(datum.label, 'G', 'B')"


def summary(frozen: FrozenStrategy, seal: Seal) -> Output:
    if not frozen.enabled:
        return prose(formatting.NO_TRADING)
    paragraphs = [formatting.SYNTHETIC] * seal.synthetic
    if recipe := frozen.recipe:
        counts = pd.Series([it.group for it in recipe.inputs]).value_counts(sort=False)
        names = {
            "plain": f"{counts.get('plain')} plain features",
            "factors": f"{counts.get('factors')} mined factors",
        }
        names["leaps"] = f"{counts.get('leaps')} more from the leap stage"
        names[FEATURES] = formatting.plural(counts.get(FEATURES, 0), "plug-in feature")
        listed = formatting.listed(names.get(it, f"the {it}") for it in counts.index)
        others = [*recipe.forecasters, *["the neural network"] * recipe.network]
        learners = formatting.listed(["ridge regressions", "LightGBM", *others])
        paragraphs += [
            f"The forecast is a weighted blend of {learners}. It draws on {listed}. Its target is the return over "
            f"{formatting.listed(recipe.horizons)} bars. It is refitted walk-forward, using only the returns known at "
            "the time. A mined input is used only after the period that selected it.",
            f"It is traded as {formatting.book(frozen.backtester(seal.terms))}.",
        ]
    if frozen.declined:
        return prose(*paragraphs, frozen.declined, heading=f"The strategy {formatting.idle(frozen.book)}.")
    return prose(*paragraphs, heading="The strategy trades: before the holdout, it shows an edge after costs.")


def against_plain(full: Mapping[Split, Judgement], plain: Mapping[Split, Judgement]) -> Output:
    """What mining added."""
    rows = [
        {
            "Split": split,
            "Inputs": name,
            "IC": formatting.figure(it.ic, 4),
            "Sharpe, gross": formatting.figure(it.sharpe_gross, 2),
            "Sharpe, net": formatting.figure(it.sharpe_net, 2, it.sharpe_net_interval),
            "Annual net return": formatting.share(it.annual_return_net, 1),
            "Turnover per bar": formatting.share(it.turnover),
        }
        for split in plain
        for name, judgements in {"all": full, "plain features only": plain}.items()
        if (it := judgements[split].performance).ic is not None
    ]
    return table(rows, if_empty=_NOTHING)


def curves(full: Mapping[Split, Judgement], plain: Mapping[Split, Judgement]) -> Output:
    """Over the splits that `plain` has."""
    chains = {"all inputs": full, "plain features only": plain}
    if not any(it[split].book.exposure.any() for it in chains.values() for split in plain):
        return prose(_NOTHING)
    nets = {
        name: pd.concat(pd.Series(it[split].book.net, it[split].book.times) for split in plain).cumsum()
        for name, it in chains.items()
    }
    where = "on the holdout" if "holdout" in plain else "before the holdout, walk-forward"
    return chart(_lines(nets, f"Cumulative return after costs, {where}", [INK, MUTED], 240))


def inputs(chain: Chain | None, limit: int = 15) -> Output:
    if chain is None:
        return prose(_NOTHING)
    rows = [
        {
            "Input": name if it["group"] != "plain" else "",
            "Group": it["group"],
            "Formula": it["formula"] if isinstance(it["formula"], str) else "",
            "Importance": formatting.share(it["importance"], 1),
        }
        for name, it in chain.forecast.inputs.head(limit).iterrows()
    ]
    return table(rows)


def years(analysis: Analysis | None) -> Output:
    rows = [
        {
            "Year": it.Index,
            "Bars": f"{it.bars:,}",
            "Before costs": f"{it.gross:.1%}",
            "Costs": f"{it.cost:.1%}",
            "Net": f"{it.net:.1%}",
            "Sharpe, net": formatting.figure(it.sharpe_net, 2),
            "Max drawdown": f"{it.max_drawdown:.1%}",
            "Turnover per bar": formatting.share(it.turnover),
        }
        for it in (analysis.tables["years"].itertuples() if analysis else [])
    ]
    return table(rows, if_empty=_NOTHING)


def book(analysis: Analysis | None) -> Output:
    return chart(book_chart(analysis.tables)) if analysis else prose(_NOTHING)


def book_chart(tables: Mapping[str, pd.DataFrame]) -> Any:
    legs, exposures = tables["legs"].cumsum(), tables["exposures"]
    traded = exposures["traded"].rolling(max(len(exposures) // 50, 1), 1).mean()
    return alt.vconcat(
        _lines(
            dict(legs.items()),
            "Cumulative return of the long and short legs, in excess of the market, before costs",
            [GOOD, BAD],
            170,
        ),
        _lines(
            dict(exposures[["gross", "net"]].items()),
            "Gross and net exposure, relative to any benchmark",
            [INK, ACCENT],
            110,
        ),
        _lines({"bought and sold": traded}, "Turnover per bar, smoothed", [INK], 90),
    ).resolve_scale(color="independent")


def attribution(analysis: Analysis | None) -> Output:
    if analysis is None:
        return prose(_NOTHING)
    drawing = attribution_chart(analysis.tables)
    return prose("There is no return to attribute.") if drawing is None else chart(drawing)


def attribution_chart(tables: Mapping[str, pd.DataFrame]) -> Any:
    """None if there is no return to attribute."""
    drawings = []
    exposures = {"inputs": "", "styles": "Mean exposure, in z-scores", "sectors": "Mean net weight"}
    for name, exposure in ((name, it) for name, it in exposures.items() if name in tables):
        frame = tables[name].dropna(subset="return").round(5).rename_axis("name").reset_index()
        if len(frame):
            titles = {"return": f"Annual return by {name[:-1]}, before costs", "exposure": exposure}
            drawings.append(alt.hconcat(*(_bars(frame, key, title, name) for key, title in titles.items() if title)))
    return alt.vconcat(*drawings) if drawings else None


def sensitivity(analysis: Analysis | None) -> Output:
    if analysis is None:
        return prose(_NOTHING)
    axes = {"costs": "Fee per side, in bps (same trades)", "delays": "Delay, in bars (same weights)"}
    axes |= {"capitals": "Capital, with impact (rebuilt)"}
    drawings = list[Any]()
    for name, title in axes.items():
        if len(frame := analysis.tables[name]["sharpe_net"].fillna(0).round(3).rename_axis("x").reset_index()):
            scale = alt.Scale(type="log" if name == "capitals" else "linear")
            x = alt.X(
                "x:Q",
                title=title,
                scale=scale,
                axis=alt.Axis(format="~s", labelExpr=_BILLIONS, values=frame["x"].tolist()),
            )
            y = alt.Y("sharpe_net:Q", title=None if drawings else "Sharpe, net")
            line = alt.Chart(frame, width=_THIRD, height=170).mark_line(color=INK, point=alt.OverlayMarkDef(color=INK))
            drawings.append(line.encode(x, y, tooltip=["x", "sharpe_net"]))
    if not drawings:
        return prose(_NOTHING)
    title = "Net Sharpe ratio by fee, delay and capital (0 if nothing is held)"
    return chart(alt.hconcat(*drawings, title=title).resolve_scale(y="shared"))


def _lines(series: Mapping[str, pd.Series], title: str, colours: list[str], height: int) -> Any:
    frame = pd.concat(over_time(it, curve=name) for name, it in series.items())
    colour = alt.Color("curve:N", title=None, scale=alt.Scale(domain=list(series), range=colours))
    lines = alt.Chart(frame, title=title, width=WIDTH, height=height).mark_line(strokeWidth=1.5)
    return lines.encode(*return_axes(), colour)


def _bars(frame: pd.DataFrame, key: str, title: str, kind: str) -> Any:
    frame = frame[["name", key]].assign(sign=np.where(frame[key] >= 0, "gain", "loss"))
    names = alt.Y("name:N", title=None, sort=frame["name"].tolist(), axis=alt.Axis(labels=key == "return"))
    style = ".2f" if (kind, key) == ("styles", "exposure") else ".1%"
    by_sign = alt.Color("sign:N", legend=None, scale=alt.Scale(domain=["gain", "loss"], range=[GOOD, BAD]))
    colour = by_sign if key == "return" else alt.ColorValue(INK)
    bars = alt.Chart(frame, title=title, width=WIDTH // 2 - 60, height=alt.Step(15)).mark_bar()
    return bars.encode(alt.X(f"{key}:Q", title=None, axis=alt.Axis(format=style, tickCount=5)), names, colour)

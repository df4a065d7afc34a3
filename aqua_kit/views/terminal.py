"""What the commands print."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from aqua_kit.errors import some
from aqua_kit.formula.tree import Node
from aqua_kit.market.cleaning import Rules
from aqua_kit.market.panel import Panel
from aqua_kit.market.quality import Finding, quality_report
from aqua_kit.market.reading.reader import Market
from aqua_kit.market.resampling import rule_for
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.sandbox.scores import Simulation, Trial
from aqua_kit.sandbox.store import Seal, Terms
from aqua_kit.views import formatting


def printable(text: str) -> str:
    """Without the control characters by which a file's contents could drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def _page(*lines: str, synthetic: bool = False) -> str:
    return printable("\n".join([*[formatting.SYNTHETIC] * synthetic, *lines]))


def inspection(market: Market) -> str:
    rules = market.rules()
    panel = market.panel(rules)
    findings = [
        f"  {it.check} ({it.count:,}): {it.meaning}" + (f"\n      such as {some(it.examples)}" if it.examples else "")
        for it in quality_report(market.rows, rules, panel)
    ]
    return _page(
        f"{formatting.market(panel)}; {panel.calendar.bars_per_year:,.0f} bars a year",
        f"Symbols: {some(panel.symbols)}",
        f"Fields: {', '.join(panel.fields)}",
        f"Price levels: {'as they were at the time' if panel.causal_levels else 'may be adjusted for later splits'}",
        *_readings("Columns", market.rows.readings),
        *_timing(market, rules, panel),
        "\nQuality",
        *(findings or ["  no faults found"]),
        synthetic=market.synthetic,
    )


def _readings(title: str, readings: dict[str, str]) -> list[str]:
    width = min(max(map(len, readings)), 32)
    return [f"\n{title}", *(f"  {header:<{width}}  ->  {reading}" for header, reading in readings.items())]


def _timing(market: Market, rules: Rules, panel: Panel) -> Iterator[str]:
    card = market.card
    if card.lags:
        yield from _readings("Lags", {name: f"known {lag} after its bar" for name, lag in card.lags.items()})
    if card.resample:
        joined = {field for it in rules.extras.values() for field in it.fields}
        own = [name for name in panel.fields if name not in joined]
        yield from _readings(f"Resampled to {card.resample}", {name: rule_for(name) for name in own})
    for side in market.sides:
        terms = side.terms
        when = f"known {terms.lag} after {'the end of its date' if side.dated else 'its timestamp'}"
        life = f"for {terms.expires}" if terms.expires else "until the next"
        how = "added up within its bar" if terms.sum else f"is carried forward {life}"
        yield from _readings(f"Extra {side.name}: each row is {when}, and {how}", side.rows.readings)


def new_study(
    folder: Path, development: Panel, terms: Terms, book: Backtester, quality: list[Finding], synthetic: bool
) -> str:
    splits = terms.splits
    return _page(
        f"Data before the holdout: {formatting.market(development)}",
        f"Splits: valid from {splits.valid}, test from {splits.test}, holdout from {splits.holdout}",
        f"Label: {formatting.label(terms.label)}",
        f"Book: {formatting.book(book)}",
        f"Quality: {', '.join(f'{it.check} ({it.count:,})' for it in quality) or 'no faults found'}",
        f"\nCheck params.yaml, above all the costs. Then:\n  cd {shlex.quote(str(folder))} && dvc repro",
        synthetic=synthetic,
    )


def fetched(folder: Path, archives: int, absent: dict[str, list[str]]) -> str:
    name = shlex.quote(str(folder))
    return _page(
        f"{formatting.plural(archives, 'archive')} in {folder}, each checked against its checksum when it arrived.",
        *["\nBinance has no file for:"] * bool(absent),
        *(f"  {what}: {some(periods, 3)}" for what, periods in absent.items()),
        f"\nNext:\n  aqua-kit inspect {name}\n  aqua-kit init my-study --data {name}",
    )


def trial(seal: Seal, formula: Node, row: Mapping[str, Any], valid: Trial | None, book: Simulation) -> str:
    """`row` is the door's answer. Only its coverage is taken from `valid`."""

    def line(split: str, gain: str, coverage: float, forms: str) -> str:
        figures = (row[key] or 0 for key in (f"{split}_ic", f"{split}_t", gain, f"{gain}_t"))
        return f"{split:<6}{forms.format(*figures)}{coverage:>10.0%}"

    lines = [line("train", "gain", row["coverage"], "{:>10.4f}{:>7.1f}{:>10.4f}{:>7.1f}")]
    lines += [line("valid", "valid_gain", valid.coverage, "{:>10g}{:>7.0f}{:>10g}{:>7.0f}")] if valid else []
    nearest = (
        [f"The most correlated factor is {row['nearest']}, at {row['correlation']:.2f}."] if row["nearest"] else []
    )
    return _page(
        f"{formula}\nlookback {formula.lookback}, complexity {formula.complexity}; against "
        f"{formatting.label(seal.terms.label)}",
        f"\n{'':<6}{seal.terms.method:>10}{'t':>7}{'gain':>10}{'t':>7}{'coverage':>10}",
        *lines,
        f"\nQuantile book on train: Sharpe {book.sharpe_gross:.2f} gross and {book.sharpe_net:.2f} net, "
        f"turnover {book.turnover:.0%} per bar.",
        *nearest,
        *[row["warning"]] * bool(row["warning"]),
    )


def trials(seal: Seal, pages: list[str], count: int) -> str:
    return _page(
        "\n\n".join(pages),
        "The gain is the partial IC, given the pool of factors. Figures on valid are rounded to whole standard errors.",
        f"Your {formatting.plural(count, 'trial')} so far are on record in trials.jsonl, and the report counts them.",
        synthetic=seal.synthetic,
    )


def proposals(answers: list[dict[str, Any]]) -> str:
    lines = []
    for it in answers:
        lines += [it["formula"], f"  {it['name'] or 'error'}: {it['error'] or it['reason']}"]
        if it["gain"] is not None:
            lines.append(f"  On train, IC {it['train_ic']:.4f}, and gain {it['gain']:.4f} with t {it['gain_t']:.1f}.")
        lines += [f"  {it['warnings']}"] * bool(it["warnings"])
    taken = any(it["name"] for it in answers)
    return _page(*lines, *["\nThey are saved in proposals/. Run `dvc repro` to add them to the results."] * taken)


def scores(table: pd.DataFrame, panel: Panel, label: Label, synthetic: bool) -> str:
    lines = []
    for formula, row in table.iterrows():
        lines.append(f"{formula}\non {formatting.market(panel)}\nagainst {formatting.label(label)}\n")
        lines += [f"{name:<14}{formatting.figure(None if pd.isna(it) else it, 4):>9}" for name, it in row.items()]
        lines.append("")
    return _page(
        *lines,
        "This used every bar, with no holdout, and is not recorded as a trial in any study.",
        synthetic=synthetic,
    )


def as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run a symbol that starts like a formula, so that gets an apostrophe."""
    texts = table.rename(lambda name: "'" * name.startswith(("=", "+", "-", "@")) + name)
    return printable(texts.to_csv(float_format="%.10g", lineterminator="\n"))


def orders(table: pd.DataFrame, panel: Panel) -> str:
    return (
        f"{formatting.plural(int((table['shares'] != 0).sum()), 'order')}, decided at the close of "
        f"{panel.calendar.stamp(panel.times[-1])}. They trade {table['value'].abs().sum():,.0f} at an expected cost of "
        f"{table['cost'].sum():,.0f}."
    )


def monitor(table: pd.DataFrame) -> str:
    unusual = some(table.index[table["unusual"]]) or "none"
    return _page(
        f"{formatting.plural(int(table['live_bars'].iloc[0]), 'live bar')}. In 95% of bootstrap samples of the "
        "holdout of that length, each figure is between low and high.\n",
        table[["holdout", "live", "low", "high"]].to_string(float_format="{:.4f}".format, index_names=False),
        f"\nOutside that range: {unusual}.",
    )

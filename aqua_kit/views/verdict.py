"""The verdict, in words that a portfolio manager would accept."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.findings import FactorsVerdict, ReportMetrics, StrategyVerdict
from aqua_kit.ledger.packets import OUTSIDE
from aqua_kit.metrics.significance import LEVEL
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.overfitting import SAMPLED
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.sandbox.verdict import Verdict, passes
from aqua_kit.views import doubts, formatting
from aqua_kit.views.alphas import aim
from aqua_kit.views.display import (
    ACCENT,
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
    zero_line,
)

Judgements = Mapping[str, Mapping[Split, Judgement]]
LIMITS = (
    "What the data can't show: whether the symbols were picked with hindsight, what real fills would cost, "
    "whether shorts could be borrowed, and whether the effect will last."
)
_NOTHING = formatting.NO_SIGNAL
_NAMES = {name: f"the {name}" for name in ("strategy", "factors", "model", "portfolios")}
_ABSENT = {
    "factors": ("", "No factor was found: no formula passed the tests on both train and valid."),
    "model": (formatting.NO_TRAINING, "No model variant gave a signal."),
    "portfolios": (formatting.NO_LEAPING, "The leap stage built no portfolio."),
}


def _listed(names: list[str]) -> str:
    return formatting.listed(_NAMES[name] for name in names)


def headline(metrics: ReportMetrics) -> str:
    strategy = metrics.strategy
    if strategy and strategy.frozen:
        return _outcome({"strategy": strategy})
    said = _outcome(metrics.verdicts) if metrics.candidates else "Nothing was found."
    return said + " The strategy declined to trade." * bool(strategy and strategy.declined)


def _outcome(verdicts: Mapping[str, Verdict]) -> str:
    predictive, profitable = (
        [name for name, it in verdicts.items() if getattr(it, claim)] for claim in ("predictive", "profitable")
    )
    causes = dict.fromkeys(doubts.CAUSES[doubt] for it in verdicts.values() for doubt in it.withheld)
    if not predictive and causes:
        return f"No claim is made: the result on the holdout depends on {' and on '.join(causes)}."
    if not predictive:
        return (
            "What was found is not significant on the holdout: there is no evidence that it predicts returns or "
            "makes money."
        )
    if not profitable:
        said = (
            f"{_listed(predictive)} predicted returns on the holdout, but there is no significant profit after costs."
        )
    else:
        earners = "" if profitable == predictive else f"{_listed(profitable)} "
        said = f"{_listed(predictive)} predicted returns on the holdout, and {earners}made money after costs."
    return formatting.capital(said)


def warnings(metrics: ReportMetrics) -> list[str]:
    paragraphs = []
    if suspects := [name for name, it in metrics.verdicts.items() if it.leak_warning]:
        paragraphs.append(
            f"Warning: for {_listed(suspects)}, a leak or a data error is more likely than a discovery. The IC is "
            "very high, or the signal reads a field suspected of look-ahead. Check when each field became known, and "
            "how prices were adjusted, before reading on."
        )
    if not metrics.factors.sealed:
        paragraphs.append(
            "Warning: BRAIN chose the factors, using all of its own history. Where that overlaps the holdout, the "
            "holdout is not out of sample for the factors, nor for anything built on them."
        )
    return paragraphs


def on_the_strategy(metrics: ReportMetrics, lead: FrozenStrategy) -> list[str]:
    paragraphs = []
    if (strategy := metrics.strategy) and strategy.frozen:
        paragraphs += [*_finding("The strategy", strategy), *_mining_added(strategy, lead)]
        paragraphs += filter(None, [strategy.costs_are_linear])
        if strategy.sharpe_net is None and lead.book.weighting == "optimal":
            paragraphs.append(
                "The optimiser takes no position while the signal's record on liquid symbols is too weak to cover "
                "its costs."
            )
    elif strategy:
        said = f"The strategy {formatting.idle(lead.book)}. {strategy.declined}"
        paragraphs.append(said if strategy.declined else formatting.NO_TRADING)
    return paragraphs


def on_the_others(metrics: ReportMetrics) -> list[str]:
    subjects = {
        "factors": f"The combination of {formatting.plural(metrics.factors.frozen, 'factor')}",
        "model": "The model",
        "portfolios": f"The blend of the top {formatting.plural(metrics.portfolios.frozen, 'portfolio')}",
    }
    paragraphs = []
    for name, subject in subjects.items():
        it = metrics.verdicts[name]
        paragraphs += _finding(subject, it) if it.frozen else [_ABSENT[name][it.enabled]]
    return paragraphs


def summary(metrics: ReportMetrics, seal: Seal, lead: FrozenStrategy) -> Output:
    factors, model = metrics.factors, metrics.model
    paragraphs = [formatting.SYNTHETIC] * factors.synthetic + warnings(metrics)
    start, end = seal.terms.splits.holdout, factors.holdout_end.removesuffix(" 00:00:00")
    if metrics.strategy and metrics.strategy.frozen:
        paragraphs.append(
            f"From {start} to {end}, the strategy was traded as {formatting.book(lead.backtester(seal.terms))}."
        )
    paragraphs += on_the_strategy(metrics, lead)
    variants = f" and {formatting.plural(model.trials, 'model variant')}" * model.enabled
    searched = metrics.history and metrics.history.searched_until
    paragraphs.append(
        f"The study made {formatting.plural(factors.trials, 'trial')} of formulas{variants}"
        + (f", none of which saw the holdout, {start} to {end}." if factors.sealed and not searched else ".")
    )
    if searched:
        fresh = searched.removesuffix(" 00:00:00")
        paragraphs.append(
            f"Some of those trials used dates that are now in the holdout. A holdout from {fresh} on would be a fair "
            "test."
        )
    paragraphs += on_the_others(metrics)
    if metrics.candidates:
        looks = formatting.plural(metrics.history.looks if metrics.history else 1, "look")
        paragraphs.append(f"{LIMITS} The holdout's dates have had {looks}.")
    return prose(*paragraphs, heading=headline(metrics))


def _mining_added(strategy: StrategyVerdict, lead: FrozenStrategy) -> list[str]:
    if strategy.plain is None or strategy.sharpe_net is None:
        return []
    additions = "mined factors, network or plug-in inputs and learners" if lead.plugins else "mined factors or network"
    if (plain := strategy.plain.sharpe_net) is None:
        return [f"With plain features only, and no {additions}, the same strategy never traded."]
    return [
        f"With plain features only, and no {additions}, the same strategy has a net Sharpe ratio of "
        f"{plain:.2f}. So those additions changed it by {strategy.sharpe_net - plain:+.2f}."
    ]


def _finding(subject: str, it: Verdict) -> list[str]:
    if it.ic is None:
        return [f"{subject} gave no signal on the holdout."]
    said = f"{subject} has a {'timing' if it.rank_ic is None else 'rank'} IC of {it.ic:.3f}."
    if it.sharpe_gross is None or it.sharpe_net is None:
        return [f"{said} Its book never traded."]

    def outcome(claimed: bool, sharpe: float, p_value: float | None) -> str:
        if sharpe <= 0 and not claimed:
            return "is a loss"
        unclaimed = "is not claimed" if passes(p_value, it.tests) else "could be luck"
        return f"{'is significant' if claimed else unclaimed} ({_chance(p_value)})"

    gross, net = (
        outcome(it.predictive, it.sharpe_gross, it.gross_p_value),
        outcome(it.profitable, it.sharpe_net, it.net_p_value),
    )
    said += (
        f" Its book's Sharpe ratio before costs is {it.sharpe_gross:.2f}, which {gross}. After costs it is "
        f"{it.sharpe_net:.2f}, or {formatting.share(it.annual_return_net, 1)} a year, which {net}."
    )
    claim = "The claim of a profit" if it.predictive else "The claim"
    withheld = " ".join([f"{claim} is withheld.", *doubts.reasons(it)]) * bool(it.withheld)
    return list(filter(None, [said, withheld, doubts.dominance(it)]))


def _chance(p_value: float | None) -> str:
    return "too few bars to test" if p_value is None else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _answer(claimed: bool, withheld: bool) -> str:
    return "yes" if claimed else "withheld" if withheld else "no"


def figures(metrics: ReportMetrics, seal: Seal) -> Output:
    rows = [
        {
            "On the holdout": name,
            formatting.capital(formatting.ic(seal.terms)): formatting.figure(it.ic, 4, it.ic_interval),
            "Sharpe, gross": formatting.figure(it.sharpe_gross, 2, it.sharpe_gross_interval),
            "Sharpe, net": formatting.figure(it.sharpe_net, 2, it.sharpe_net_interval),
            "Turnover per bar": formatting.share(it.turnover),
            "Predictive": _answer(it.predictive, bool(it.withheld)),
            "Profitable": _answer(it.profitable, bool(it.withheld) and passes(it.net_p_value, it.tests)),
        }
        for name, it in metrics.verdicts.items()
        if it.frozen
    ]
    return table(rows, if_empty=_NOTHING)


def method(
    metrics: ReportMetrics, seal: Seal, book: Backtester, mining: Mining, players: Mapping[str, set[str]]
) -> Output:
    terms, tests = seal.terms, metrics.history.candidates if metrics.history else metrics.factors.tests
    cast = [
        f"{', '.join(origin.partition(':')[2] for origin in sorted(origins))} helped to find {_NAMES[name]}"
        for name, origins in players.items()
        if origins
    ]
    from_outside = any(origin.startswith(OUTSIDE) for origins in players.values() for origin in origins)
    who = "Outside agents, people or language models" if from_outside else "Language models"
    return prose(
        f"The label is {formatting.label(terms.label)}. The factors, the model and the portfolios are each traded as "
        f"{formatting.book(book)}.",
        aim(mining),
        "A candidate is predictive if its book's mean return is significantly above zero before trading costs, and "
        f"profitable if it also is after them. With {formatting.plural(tests, 'candidate')} judged on these dates, "
        f"over all looks at the holdout, each claim needs a one-sided p-value under {LEVEL / tests:.2g}, here and in "
        "every robustness test below. Confidence intervals are 95%.",
        *[
            "The verdict is on the strategy. The other candidates are shown to explain it, and can claim no more "
            "than it does."
        ]
        * bool(metrics.strategy and metrics.strategy.frozen),
        f"{who} took part: {'; '.join(cast)}. The built-in policy played any other role."
        if cast
        else formatting.POLICY_ALONE,
    )


def luck(result: FactorsVerdict) -> Output:
    paragraphs = []
    if result.deflated_sharpe is not None:
        paragraphs += [
            f"By luck alone, the best of {formatting.plural(result.trials, 'trial')} would have a Sharpe ratio of "
            f"{formatting.figure(result.chance_sharpe, 2)} on train. The pool's best single factor has "
            f"{formatting.figure(result.best_factor_sharpe, 2)} before costs. Its deflated Sharpe ratio, the "
            f"probability that it beats luck there, is {result.deflated_sharpe:.2f}.",
            "That test is conservative, since it treats the trials as independent. It can't be applied to the "
            "combined signal, since enough lucky factors together would always pass it.",
        ]
    if result.overfitting_probability is not None:
        paragraphs.append(
            f"The probability of backtest overfitting is {result.overfitting_probability:.2f}. Among up to {SAMPLED} "
            "trials drawn at random, that is how often the best on one half of train and valid is no better than the "
            "median on the other half. Noise gives about 0.5. The search saw these bars, so the figure is biased low."
        )
    return prose(*paragraphs or [_NOTHING])


def _colour(names: list[str]) -> alt.Color:
    colours = dict(zip(_NAMES, [INK, ACCENT, GOOD, MUTED], strict=True))
    return alt.Color("candidate:N", title=None, scale=alt.Scale(domain=names, range=[colours[name] for name in names]))


def equity(judgements: Judgements) -> Output:
    books = {name: it["holdout"].book for name, it in judgements.items() if it["holdout"].book.exposure.any()}
    if not books:
        return prose(_NOTHING)
    frame = pd.concat(
        over_time(pd.Series(np.cumsum(returns), book.times), candidate=name, costs=costs)
        for name, book in books.items()
        for costs, returns in {"after costs": book.net, "before costs": book.gross}.items()
    )
    title = alt.Title("Cumulative return on the holdout", subtitle="In per cent of a constant capital, not compounded.")
    lines = alt.Chart(frame, title=title, width=WIDTH, height=280).mark_line(strokeWidth=1.4)
    faint = alt.Opacity("costs:O", title=None, scale=alt.Scale(range=[1, 0.3]))
    return chart(lines.encode(*return_axes(), _colour([*books]), faint))


def decline(judgements: Judgements, seal: Seal) -> Output:
    rows = [
        {"candidate": name, "split": split, "ic": it.ic, "low": it.ic_interval[0], "high": it.ic_interval[1]}
        for name, splits in judgements.items()
        for split, judgement in splits.items()
        if (it := judgement.performance).ic_interval
    ]
    if not rows:
        return prose(_NOTHING)
    title = alt.Title(
        f"{formatting.capital(formatting.ic(seal.terms))} by split, with 95% confidence intervals",
        subtitle="Biased upward on train and valid, which selected every candidate, and for the portfolios on test "
        "too.",
    )
    frame = pd.DataFrame(rows)
    base = alt.Chart(frame).encode(
        alt.Y("split:N", sort=list(judgements["factors"]), title=None),
        alt.YOffset("candidate:N"),
        _colour(list(frame["candidate"].unique())),
    )
    spans = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=formatting.ic(seal.terms)), x2="high:Q")
    points = base.mark_point(filled=True, size=70, opacity=1).encode(x="ic:Q", tooltip=list(frame))
    return chart(alt.layer(zero_line("ic"), spans, points, title=title, width=WIDTH - 40, height=220))

"""Why a claim is withheld and how to mend its cause, and what carried the holdout's result."""

from collections.abc import Mapping

from aqua_kit.errors import some
from aqua_kit.market.lookahead import REMEDY
from aqua_kit.sandbox.verdict import Retest, Verdict
from aqua_kit.views import formatting
from aqua_kit.views.display import Output, table

CAUSES = {
    "suspect field": "a field that seems to contain future data",
    "price level": "the level of prices that may have been adjusted backwards",
    "bounce": "bid-ask bounce",
    "drift": "the market's drift",
    "few bars": "a few bars",
    "few symbols": "a few symbols",
    "searched": "dates that a search has already used",
}
_REASONS = {
    "suspect field": f"It reads {{names}}, which seems to contain future data. {REMEDY}",
    "price level": (
        "It depends on the level of a price or volume, in {names}. Vendors adjust old prices for later splits and "
        "dividends, so a low level reveals later gains. Give unadjusted prices with their splits and dividends, or use "
        "ratios of prices."
    ),
    "bounce": (
        "It depends on bid-ask bounce, in {names}. Their last price flips between bid and ask, which looks like "
        "reversal and can't be earned. Give mid prices as the close, or keep to liquid symbols with the card key "
        "`universe`."
    ),
    "drift": "It comes from being long or short on average while the market drifted, and not from timing.",
    "few bars": (
        "It depends on extreme moves or on a few bars, such as {names}. Check the prices there for bad ticks and "
        "unadjusted splits."
    ),
    "few symbols": "It depends on {names}. Check those symbols' prices.",
}
_RETESTS = {
    "suspect field": "Without the suspect fields",
    "price level": "With each symbol's prices rebased to start at 1",
    "bounce": "Without bid-ask bounce",
    "drift": "Without the return of the average position",
    "few bars": "Without extreme moves or the best and worst bars",
    "few symbols": "Without the best and worst symbols",
}


def _names(retest: Retest) -> str:
    more = retest.count - len(retest.names)
    return some(retest.names) + f" and {more:,} more" * (more > 0)


def reasons(verdict: Verdict) -> list[str]:
    """A sentence or two for each cause of withholding, with its remedy."""
    said = [_REASONS[it.doubt].format(names=_names(it)) for it in verdict.retests if it.doubt in verdict.withheld]
    searched = (
        "A search has used some of the holdout's dates, so they are not out of sample. Start the holdout after them."
    )
    return said + [searched] * ("searched" in verdict.withheld)


def dominance(verdict: Verdict) -> str:
    """A warning if one move made or lost a large part of the result, whichever way. Otherwise nothing."""
    retest = next((it for it in verdict.retests if it.doubt == "few bars"), None)
    if not (retest and retest.annual_return_net is not None and verdict.largest_moves):
        return ""
    largest, *others = verdict.largest_moves
    # A bad tick is one move out and one move back, so the yardstick is the last of those listed.
    if not others or abs(largest.earned) < 5 * abs(others[-1].earned):
        return ""
    return (
        f"Warning: {largest.symbol} alone earned {largest.earned:+.1%} of capital on {largest.time}. Check that "
        f"price. Without extreme moves and bars, the return is {retest.annual_return_net:.1%} a year after costs."
    )


def retests(verdicts: Mapping[str, Verdict]) -> Output:
    def row(name: str, test: str, it: Verdict | Retest, names: str) -> dict[str, str]:
        return {
            "Candidate": name,
            "Test": test,
            "Annual net return": formatting.share(it.annual_return_net, 1),
            "p, before costs": formatting.figure(it.gross_p_value, 3),
            "p, after costs": formatting.figure(it.net_p_value, 3),
            "Affected": names,
        }

    rows = []
    for name, verdict in verdicts.items():
        rows += [row(name, "As reported", verdict, "")] * bool(verdict.retests)
        rows += [row(name, _RETESTS[it.doubt], it, _names(it)) for it in verdict.retests]
    return table(rows, if_empty=formatting.NO_SIGNAL)


def carriers(verdicts: Mapping[str, Verdict]) -> Output:
    rows = [
        {
            "Candidate": name,
            "Largest single-bar gains and losses": some(
                f"{it.symbol} on {it.time}: {it.earned:+.2%}" for it in verdict.largest_moves
            ),
            "Largest gains and losses by symbol": some(
                f"{it.symbol}: {it.earned:+.2%}" for it in verdict.largest_symbols
            ),
        }
        for name, verdict in verdicts.items()
        if verdict.largest_moves
    ]
    return table(rows, if_empty=formatting.NO_SIGNAL)

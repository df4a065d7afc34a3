"""How a frozen signal did."""

from collections.abc import Mapping

from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import backtest, formatting
from aqua_kit.views.display import Output, prose, table


def by_split(judgements: Mapping[Split, Judgement], seal: Seal) -> Output:
    rows = [
        {
            "Split": split,
            formatting.capital(formatting.ic(seal.terms)): formatting.figure(it.ic, 4, it.ic_interval),
            "Sharpe, gross": formatting.figure(it.sharpe_gross, 2, it.sharpe_gross_interval),
            "Sharpe, net": formatting.figure(it.sharpe_net, 2, it.sharpe_net_interval),
            "Annual net return": formatting.share(it.annual_return_net, 1),
            "Turnover per bar": formatting.share(it.turnover),
        }
        for split, judgement in judgements.items()
        if (it := judgement.performance).ic is not None
    ]
    return table(rows, if_empty=formatting.NO_SIGNAL)


def equity(judgements: Mapping[Split, Judgement], split: Split) -> Output:
    book = judgements[split].book
    if not book.exposure.any():
        return prose(formatting.NO_SIGNAL if judgements[split].performance.ic is None else "The book held nothing.")
    return backtest.performance(book, f" on {'the ' * (split == 'holdout')}{split}")

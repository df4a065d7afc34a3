"""What an investment committee asks of a strategy on the holdout, as tables."""

from dataclasses import dataclass, replace

import pandas as pd

from aqua_kit.portfolio.attribution import Attribution
from aqua_kit.portfolio.costs import CostModel
from aqua_kit.sandbox.trading import Chain

_CAPITALS = (1e7, 1e8, 1e9)


@dataclass(frozen=True)
class Analysis:
    tables: dict[str, pd.DataFrame]
    linear_because: str | None
    """A sentence, if its costs do not grow with size."""

    @classmethod
    def of(cls, chain: Chain) -> "Analysis":
        (panel, start), terms = chain.store.through("holdout"), chain.store.backtester
        it = Attribution(chain.weights, panel, terms, start)
        tables = {
            "years": it.by_year(),
            "legs": it.legs(),
            "exposures": it.exposures(),
            "styles": it.by_style(),
            "sectors": it.by_sector(),
            "inputs": it.by_input(chain.forecast.parts),
            "costs": it.by_cost().to_frame(),
            "delays": it.by_delay().to_frame(),
            "capitals": _by_capital(chain),
        }
        return cls(tables, CostModel.of(terms.costs, panel).linear_because)


def _by_capital(chain: Chain) -> pd.DataFrame:
    """The book is built again at each size, since a larger one trades more slowly and holds less of thin symbols."""
    (panel, start), terms, rows = chain.store.through("holdout"), chain.store.backtester, {}
    own = terms.costs.capital
    for capital in (own / 10, own, own * 10) if own else _CAPITALS:
        sized = replace(terms, costs=terms.costs.model_copy(update={"capital": capital}))
        if CostModel.of(sized.costs, panel).linear_because:
            break
        weights = chain.weights if capital == own else sized.tested_weights(chain.forecast.signal, panel)
        figures = sized.result(weights, panel, start).figures
        rows[capital] = [figures[key] for key in ("sharpe_net", "annual_return_net", "gross_exposure")]
    columns = ["sharpe_net", "annual_return_net", "gross_exposure"]
    return pd.DataFrame(rows.values(), pd.Index(rows, float, name="capital"), columns, float)

"""A study's seal and search in one process, with no notebook, DVC or git."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from aqua_kit.agents.factors.frozen import freeze
from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.team import Team
from aqua_kit.ledger.journal import Ledger
from aqua_kit.runtime.params import Params, defaults_for, merged
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.retests import Retester
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.verdict import Verdict
from aqua_kit.stages.seal import cut_market


def params_for(market, **settings):
    """The market's defaults, with `settings` laid over them."""
    panel = market.outline()
    return Params.model_validate(merged({"splits": Splits.by_share(panel), **defaults_for(panel)}, settings))


def development(market, **settings):
    with tempfile.TemporaryDirectory() as folder:
        cut = cut_market(market, params_for(market, **settings))
        return cut.seal(Path(folder, "development"), Path(folder, "holdout"))


@contextmanager
def opened(market, **settings):
    """The development store, and the one that the report judges, which has the holdout too."""
    with tempfile.TemporaryDirectory() as folder:
        holdout = Path(folder, "holdout")
        store = cut_market(market, params_for(market, **settings)).seal(Path(folder, "development"), holdout)
        yield store, open_holdout(holdout, store)


def search(store, settings, seed, inheritance=None):
    """The frozen pool, and the ledger's packets."""
    evaluator = Evaluator(store, objective_of(settings).aim)
    with closing(Ledger(PROTOCOL)) as ledger:
        manager = Manager(Team.assemble(evaluator, settings, seed), ledger, seed, inheritance or Inheritance())
        fitted = manager.run()
        return freeze(manager.research, manager.objective, ledger.head, fitted), ledger.packets


def verdict_on(signal_of, formulas, development, whole):
    """As the report would judge a signal that is its only candidate."""
    signal, retester = signal_of(whole.panel), Retester(whole, [*development.seal.quality, *whole.seal.quality])
    figures = judge(signal, whole, "holdout").performance.model_dump()
    facts = {"leak_warning": False, "enabled": True, "frozen": 1, "trials": 0, "synthetic": True, "holdout_end": ""}
    return Verdict(**figures, **vars(retester.retest(signal, formulas, signal_of)), **facts).allowing_for(1)

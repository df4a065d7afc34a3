from contextlib import closing
from types import SimpleNamespace

import pytest

from aqua_kit.agents.factors.frozen import Factor, Factors
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Controller
from aqua_kit.ledger.journal import Ledger
from aqua_kit.stages.leap import crew_for
from tests.leap.loops import LENIENT, Scripted, settings_of
from tests.markets import ohlcv
from tests.studies import sealed

FORMULAS = [
    "-returns",
    "ts_sum(returns, 2)",
    "-ts_sum(returns, 4)",
    "-ts_sum(returns, 10)",
    "-ts_rank(close, 8)",
    "-(close / open)",
    "ts_std_dev(returns, 10)",
    "volume / ts_mean(volume, 10)",
]


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return sealed(tmp_path_factory.mktemp("market"), ohlcv(700, 16, reversal=0.12), label={"horizon": 1})


@pytest.fixture(scope="session")
def pool(store):
    rest = {"weight": 0.1, "mechanism": "given", "hypothesis": "", "train_ic": 0, "valid_ic": 0, "warnings": []}
    factors = [Factor(name=f"f{index}", formula=formula, **rest) for index, formula in enumerate(FORMULAS)]
    return Factors(seal=store.seal.hash, ledger="head", method="rank_ic", factors=factors)


@pytest.fixture(scope="session")
def crew(store, pool):
    return crew_for(store, pool, settings_of(**LENIENT), Mining(), 0)


@pytest.fixture(scope="session")
def start(crew):
    """The loop at the end of its warm-up."""
    with closing(Ledger(m.PROTOCOL)) as ledger:
        controller = Controller(crew, Scripted(), ledger, 0)
        for _ in range(crew.settings.warmup):
            controller.step()
    return SimpleNamespace(packets=ledger.packets, history=controller.history, state=ledger.state)

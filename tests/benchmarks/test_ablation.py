import json
from contextlib import closing

import pytest

from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.sandbox.evaluator import Evaluator
from benchmarks import ablation, plain_searches
from benchmarks.searches import development
from tests.markets import ohlcv


def test_every_arm_gets_the_same_evaluations(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(plain_searches, "POPULATION", 40)
    ohlcv(500, 20, reversal=0.6).to_parquet(file := tmp_path / "bars.parquet")
    ablation.main([str(tmp_path), "--data", str(file), "--seeds", "0", "1", "--evaluations=110", "--pipelines=1"])
    rows = [row for it in tmp_path.glob("*.json") for row in json.loads(it.read_text())]
    assert len(rows) == 2 * len(ablation.ARMS)
    assert all(110 <= row["trials"] < 160 for row in rows)
    assert sum(row["ic"] > 0.03 for row in rows) >= 6
    assert capsys.readouterr().out.count(" ± ") == 2 * (len(ablation.ARMS) - 1)


@pytest.mark.parametrize(("memory", "scheduler"), [(True, False), (False, True)])
def test_an_arm_lacks_its_part_and_keeps_the_other(memory, scheduler):
    settings = Mining(runs=2, pipelines=6, in_flight=1, candidates=4, widening=1)
    team = ablation.team_of(
        Evaluator(development(read_market(ohlcv(400, 8, reversal=0.6)))), settings, 0, memory, scheduler
    )
    with closing(Ledger(PROTOCOL)) as ledger:
        manager = Manager(team, ledger, 0, Inheritance())
        manager.run()
    first, second = manager.research.plans
    assert (first.focus != second.focus) == memory
    assert any(it.parent for it in manager.research.assignments.values()) == scheduler

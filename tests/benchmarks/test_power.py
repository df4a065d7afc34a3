import json

import pytest

import aqua_kit as aq
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.metrics.labels import Label
from benchmarks import power


@pytest.mark.parametrize(("form", "horizon"), [("reversal", 1), ("trend_by_basis", 5)])
def test_planting_adds_its_strength_to_the_rank_ic(form, horizon):
    bars, formula = generate(Synthetic(symbols=40, bars=800, bar_minutes=1_440)), power.FORMS[form]
    before, after = (
        aq.score([formula], aq.read_panel(it), horizon=horizon).rank_ic.item()
        for it in (bars, power.planted(bars, formula, 0.03, Label(horizon=horizon)))
    )
    assert after - before == pytest.approx(0.03, abs=0.006)


def test_the_command_finds_a_strong_effect_and_not_an_absent_one(tmp_path, capsys):
    sizes = ["--symbols=30", "--bars=600", "--runs=1", "--pipelines=8"]
    power.main([str(tmp_path), "--forms=reversal", "--seeds=0", "--strengths", "0", "0.15", *sizes])
    assert "| `-ts_sum(returns, 5)` | 0 of 1 | 1 of 1 |" in capsys.readouterr().out
    [strong] = tmp_path.glob("reversal-0.15-*")
    assert json.loads(strong.read_text())["ic"] > 0.05

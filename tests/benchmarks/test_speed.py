"""The speed benchmark runs, and notices results that differ. No time is asserted."""

import sys

import pytest

from benchmarks.speed import command, peers
from benchmarks.speed.measure import Disagreement

TINY = ["--bars", "300", "--symbols", "20", "--formulas", "8", "--rounds", "1", "--peers", "pandas"]


def test_it_agrees_with_pandas_and_states_its_targets(capsys):
    memory = ["memory", "--large", "400", "20"] * (sys.platform == "linux")
    command.main([*TINY, "--operators", "ts_mean", "--seed", "1", "operators", "mining", "scaling", *memory])
    printed = capsys.readouterr().out
    assert "8 of 8 rank ICs agree" in printed
    assert all(f"=> {measure}" in printed for measure in ("The worst window operator", "Two workers", "Tall against"))


def test_a_peer_that_computes_something_else_stops_it(monkeypatch):
    right = peers.PEERS["pandas"].grid
    monkeypatch.setattr(peers.PEERS["pandas"], "grid", lambda peer, values: -right(peer, values))
    with pytest.raises(Disagreement, match="results differ from"):
        command.main(["mining", *TINY])

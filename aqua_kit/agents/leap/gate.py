"""The four levels that a leap must pass. Each reads the scratch transaction's packets, and gives its first fault."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from aqua_kit.agents.factors.tournament import MIN_COVERAGE
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.metrics import inadmissible
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.leap.state import Quality, State
from aqua_kit.ledger.chain import read_all
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.scores import Trial

FORECASTS: dict[str, type[m.Forecast]] = {m.ALPHA_MINER: m.AlphaForecast, m.METRIC_MINER: m.MetricForecast}
_LEAST_SCALE = Quality(factors=0.01, portfolio=1.0)
"""The tolerance is a share of the parent state's quality, or of this where that is near zero."""


@dataclass(frozen=True)
class Gates:
    settings: Leaping
    parent: State
    pace: Quality
    """How much an ordinary cycle has lately raised the quality."""
    parse: Callable[[str], Any]

    def bundle(self, bundle: Mapping[str, Mapping[str, Any]], horizon: int) -> m.Fault | None:
        """L1. `bundle` is the raw forecast for each recipient, and nothing of it is on record yet."""
        if bundle.keys() != FORECASTS.keys():
            return m.Fault(gate="L1", reason="addressed to others than the two miners")
        try:
            forecasts = [contract.model_validate(bundle[miner]) for miner, contract in FORECASTS.items()]
        except ValidationError:
            return m.Fault(gate="L1", reason="breaks the schema")
        return _first(
            "L1",
            {
                "made from another state": any(it.parent != self.parent.hash for it in forecasts),
                "covers under two cycles": horizon < 2,
                "made for another horizon": any(it.horizon != horizon for it in forecasts),
            },
        )

    def check(self, gate: m.Gate, packets: Sequence[Packet], horizon: int) -> m.Fault | None:
        if gate == "L4":
            return self.quality(self.parent.after(packets).quality, horizon)
        return self.consistency(packets) if gate == "L2" else self.risk(packets)

    def consistency(self, packets: Sequence[Packet]) -> m.Fault | None:
        """L2, on as much of the cycle as has run."""
        proposed = {self.parse(it.formula) for batch in read_all(packets, m.Candidates) for it in batch.formulas}
        output = {signed.text for formula in proposed for signed in (formula, -formula)}
        trials = [trial for trial in read_all(packets, Trial) if trial.split == "train"]
        executed = {trial.formula for trial in trials if trial.coverage >= MIN_COVERAGE}
        admitted = {it.name: it.trial.formula for batch in read_all(packets, m.Admission) for it in batch.members}
        recipes, selections = read_all(packets, m.Recipe), read_all(packets, m.Selection)
        portfolios = [it.holdings for it in selections] + [it.train.factors for it in read_all(packets, m.Adoption)]
        allowed = {*self.parent.metrics, *(recipe.propose for recipe in recipes)}
        return _first(
            "L2",
            {
                "a factor is not in the alpha output": {*(it.formula for it in trials), *admitted.values()} - output,
                "no factor executes": not executed,
                "an admitted factor does not execute": set(admitted.values()) - executed,
                "a metric was not admissible": any(inadmissible(recipe, self.parent.metrics) for recipe in recipes)
                or any(it.metrics.keys() - allowed for it in selections),
                "the portfolio is empty": not all(portfolios),
                "the portfolio holds a foreign factor": any(
                    set(it) - {*self.parent.library, *admitted} for it in portfolios
                ),
            },
        )

    def risk(self, packets: Sequence[Packet]) -> m.Fault | None:
        """L3, from the reports themselves, so that no merging can soften one."""
        kinds, limit = (m.AlphaReport.kind, m.MetricReport.kind), m.SEVERITIES.index(self.settings.max_severity)
        levels = {it.sender: m.SEVERITIES.index(it.body["severity"]) for it in packets if it.kind in kinds}
        return _first(
            "L3",
            {
                "an evaluator did not report": set(m.EVALUATORS) - levels.keys(),
                "the alpha panel objects": any(levels.get(role, 0) > limit for role in m.ALPHA_EVALUATORS),
                "the metric panel objects": any(levels.get(role, 0) > limit for role in m.METRIC_EVALUATORS),
            },
        )

    def quality(self, reached: Quality, horizon: int) -> m.Fault | None:
        """L4. A leap must come near what `horizon` ordinary cycles would reach at their recent pace."""
        factors, portfolio = (
            value < start + horizon * pace - self.settings.tolerance * max(abs(start), scale)
            for value, start, pace, scale in zip(reached, self.parent.quality, self.pace, _LEAST_SCALE, strict=True)
        )
        return _first("L4", {"the factors fall short": factors, "the portfolio falls short": portfolio})


def _first(gate: m.Gate, faults: Mapping[str, object]) -> m.Fault | None:
    return next((m.Fault(gate=gate, reason=reason) for reason, found in faults.items() if found), None)

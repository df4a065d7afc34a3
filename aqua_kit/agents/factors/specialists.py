"""The specialists whose work follows a fixed contract: steward, analyst, factor evaluator and backtest engineer."""

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import offered
from aqua_kit.agents.factors.messages import Finding
from aqua_kit.agents.factors.objectives import CLEAR_T, Objective
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.tournament import Winner
from aqua_kit.agents.factors.vocabulary import Vocabulary, ungated
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Breakdown, Trial, TrialRecorder

_CONFIRMING_T = 1.5
_MIN_EVENTS = 30


class Specialists:
    def __init__(self, objective: Objective, vocabulary: Vocabulary, settings: Mining):
        self._objective, self._vocabulary, self._settings = objective, vocabulary, settings
        self._evaluator = evaluator = objective.evaluator
        self._baselines = evaluator.pool(vocabulary.baselines.values(), settings.shrinkage)
        self.mechanisms = offered(vocabulary)

    def survey(self) -> m.Survey:
        """The Data Steward's report."""
        return m.Survey(
            quality=self._evaluator.quality,
            features={name: node.text for name, node in self._vocabulary.features.items()},
            leaking_fields=sorted(self._evaluator.leaking_fields),
            mechanisms=list(self.mechanisms),
        )

    def observe(self, transaction: Transaction, plan: m.Plan) -> m.Observations:
        """The Visual Analyst profiles the plan's events, and names the feature that best separates what follows."""
        recorder, vocabulary, seen = TrialRecorder(transaction, m.ANALYST), self._vocabulary, []
        for name in plan.events:
            study = self._evaluator.study_event(
                recorder, name, vocabulary.triggers[name], vocabulary.events[name], vocabulary.features
            )
            feature = max(sorted(study.contrasts), key=lambda key: abs(study.contrasts[key].t))
            t = study.contrasts[feature].t if study.count >= _MIN_EVENTS else 0.0
            seen.append(m.Observation(event=name, count=study.count, feature=feature, t=t))
        return m.Observations(events=seen)

    def evaluate(self, transaction: Transaction, winner: Winner, pool: Pool) -> m.Evaluation:
        """The Factor Evaluator's contract, the same for every proposal."""
        formula, train, proposal = winner.formula, winner.trial, winner.proposal
        recorder, evaluator = TrialRecorder(transaction, m.EVALUATOR), self._evaluator
        valid = evaluator.trial(recorder, formula, pool, "valid")
        horizons = sorted({h for h in proposal.horizons if h != train.horizon and h <= evaluator.train_bars // 10})
        by_horizon = {horizon: evaluator.at_horizon(recorder, formula, horizon).ic for horizon in horizons}
        breakdown = self._breakdown(recorder, formula, proposal)
        against_baselines = evaluator.trial(recorder, formula, self._baselines)
        parts = [evaluator.trial(recorder, part, pool) for part in _parts(formula)]
        best_part = max(parts, key=lambda part: abs(part.gain), default=None)
        failed: dict[m.Criterion, bool] = {
            "outside_event": not _concentrates(breakdown, proposal, train.alone[0]),
            "restates_baseline": against_baselines.correlation > self._settings.max_correlation,
            "part_is_better": best_part is not None
            and abs(best_part.gain_t) > abs(train.gain_t)
            and abs(best_part.gain) > abs(train.gain),
        }
        # The objective's admission test applies even if the proposal did not list it under `refuted_if`.
        alpha, shortfall = self._objective.examine(recorder, formula, pool, train, valid, winner.alpha)
        refuted_by = [shortfall] if shortfall else []
        return m.Evaluation(
            train=train,
            valid=valid,
            by_horizon=by_horizon | {train.horizon: train.ic},
            breakdown=breakdown,
            complexity=formula.complexity,
            baseline_correlation=against_baselines.correlation,
            gain_over_baselines=against_baselines.gain,
            best_part=best_part,
            refuted_by=refuted_by + [name for name, holds in failed.items() if holds and name in proposal.refuted_if],
            alpha=alpha,
        )

    def test_mechanism(self, transaction: Transaction, witness: Trial, proposal: m.Proposal) -> Finding:
        """Whether the mechanism's strongest direct form predicts by itself, on valid too, and where it should."""
        recorder, formula = TrialRecorder(transaction, m.EVALUATOR), self._evaluator.language.parse(witness.formula)
        ic, t = witness.alone
        sign = 1 if ic > 0 else -1
        holds = (
            abs(t) >= CLEAR_T
            and self._evaluator.trial(recorder, formula, split="valid").alone[1] * sign >= _CONFIRMING_T
            and (not proposal.event or _concentrates(self._breakdown(recorder, formula, proposal), proposal, sign))
        )
        # The proposal may itself have reversed the catalogue, on the strength of earlier findings.
        listed = self.mechanisms.get(proposal.mechanism)
        first_stated = listed.direction if listed and listed.family == proposal.family else proposal.direction
        return "refuted" if not holds else "supported" if sign * proposal.direction == first_stated else "reversed"

    def calibrate(
        self, transaction: Transaction, winner: Winner, evaluation: m.Evaluation, settled: bool
    ) -> m.Calibration:
        """The Backtest Engineer trades both directions and keeps the better."""
        recorder, formula, trial, record = (
            TrialRecorder(transaction, m.ENGINEER),
            winner.formula,
            winner.trial,
            winner.record,
        )
        book = self._evaluator.simulate(recorder, formula)
        if reverse := self._objective.reverses(evaluation, book, settled):
            trial, record = self._evaluator.flip(recorder, trial, formula), transaction.last
        return m.Calibration(reversed=reverse, formula=trial.formula, trial=trial, record=record, book=book)

    def _breakdown(self, recorder: TrialRecorder, formula: Node, proposal: m.Proposal) -> Breakdown:
        if not proposal.event:
            return self._evaluator.breakdown(recorder, formula, self._vocabulary.regimes)
        # A formula that is off outside its event would beat the control window by construction.
        conditions = self._vocabulary.regimes | {proposal.event: self._vocabulary.events[proposal.event]}
        return self._evaluator.breakdown(recorder, ungated(formula, conditions[proposal.event]), conditions)


def _concentrates(breakdown: Breakdown, proposal: m.Proposal, sign: float) -> bool:
    return not proposal.event or breakdown.by_condition[proposal.event].t * (1 if sign > 0 else -1) >= 1


def _parts(formula: Node) -> list[Node]:
    """The operands of the first operator that joins several signals."""
    signals = [operand for operand in formula.operands if operand.fields]
    if len(signals) == 1:
        return _parts(signals[0])
    return [part for part in dict.fromkeys(signals) if not reads_price_level(part)]

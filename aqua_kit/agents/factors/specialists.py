"""The specialists whose work follows a fixed contract: steward, analyst, factor evaluator and backtest engineer."""

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.beliefs import Finding
from aqua_kit.agents.factors.catalogue import offered
from aqua_kit.agents.factors.objectives import Simulator
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.vocabulary import Vocabulary, ungated
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Alpha, Breakdown, Trial, TrialRecorder

_CLEAR_T = 2.0
_CONFIRMING_T = 1.5
_MIN_EVENTS = 30


def falls_short(train: Trial, valid: Trial, settings: Mining) -> m.Criterion | None:
    """Whether a formula fails to add to the pool that both trials were scored against."""
    if abs(train.gain_t) < settings.min_train_t or train.correlation > settings.max_correlation:
        return "adds_nothing"
    return "fails_out_of_sample" if valid.gain_t * (1 if train.gain > 0 else -1) <= settings.min_valid_t else None


class Specialists:
    def __init__(
        self, evaluator: Evaluator, vocabulary: Vocabulary, settings: Mining, simulator: Simulator | None = None
    ):
        self._simulator = simulator
        self._evaluator, self._vocabulary, self._settings = evaluator, vocabulary, settings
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
        recorder, words, seen = TrialRecorder(transaction, m.ANALYST), self._vocabulary, []
        for name in plan.events:
            study = self._evaluator.study_event(
                recorder, name, words.triggers[name], words.events[name], words.features
            )
            feature = max(sorted(study.contrasts), key=lambda key: abs(study.contrasts[key].t))
            t = study.contrasts[feature].t if study.count >= _MIN_EVENTS else 0.0
            seen.append(m.Observation(event=name, count=study.count, feature=feature, t=t))
        return m.Observations(events=seen)

    def evaluate(
        self,
        transaction: Transaction,
        formula: Node,
        train: Trial,
        proposal: m.Proposal,
        pool: Pool,
        alpha: Alpha | None = None,
    ) -> m.Evaluation:
        """The Factor Evaluator's contract, the same for every proposal. `alpha` is the tournament's, if it has one."""
        recorder, evaluator = TrialRecorder(transaction, m.EVALUATOR), self._evaluator
        valid = evaluator.trial(recorder, formula, pool, "valid")
        horizons = sorted({h for h in proposal.horizons if h != train.horizon and h <= evaluator.train_bars // 10})
        by_horizon = {horizon: evaluator.at_horizon(recorder, formula, horizon).ic for horizon in horizons}
        breakdown = self._breakdown(recorder, formula, proposal)
        against_baselines = evaluator.trial(recorder, formula, self._baselines)
        parts = [evaluator.trial(recorder, part, pool) for part in _parts(formula)]
        best_part = max(parts, key=lambda part: abs(part.gain), default=None)
        failed: dict[m.Criterion, bool] = {
            "outside_event": not _concentrates(breakdown, proposal, train.ic),
            "restates_baseline": against_baselines.correlation > self._settings.max_correlation,
            "part_is_better": best_part is not None
            and abs(best_part.gain_t) > abs(train.gain_t)
            and abs(best_part.gain) > abs(train.gain),
        }
        # Admission needs a gain on train and valid, or an alpha's checks, whatever the proposal was willing to stake.
        shortfall = falls_short(train, valid, self._settings)
        if alpha:
            alpha, shortfall = self._examine(recorder, formula if alpha.sharpe >= 0 else -formula, pool)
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
        sign = 1 if witness.ic > 0 else -1
        holds = (
            abs(witness.t) >= _CLEAR_T
            and self._evaluator.trial(recorder, formula, split="valid").t * sign >= _CONFIRMING_T
            and (not proposal.event or _concentrates(self._breakdown(recorder, formula, proposal), proposal, sign))
        )
        # The proposal may itself have reversed the catalogue, on the strength of earlier findings.
        first_stated = (
            self.mechanisms[proposal.mechanism].direction
            if proposal.mechanism in self.mechanisms
            else proposal.direction
        )
        return "refuted" if not holds else "supported" if sign * proposal.direction == first_stated else "reversed"

    def calibrate(
        self, transaction: Transaction, formula: Node, trial: Trial, record: str, alpha: Alpha | None = None
    ) -> m.Calibration:
        """The Backtest Engineer trades both directions and keeps the cleaner. A clear IC outweighs the book.

        Where the objective is fitness, the direction is that of the `alpha` which was examined.
        """
        recorder = TrialRecorder(transaction, m.ENGINEER)
        book = self._evaluator.simulate(recorder, formula)
        reverse = trial.ic < 0 if abs(trial.t) >= _CLEAR_T else book.sharpe_net_reversed > book.sharpe_net
        if alpha:
            reverse = alpha.formula != formula.text
        if reverse:
            trial, record = self._evaluator.flip(recorder, trial, formula), transaction.last
        return m.Calibration(reversed=reverse, formula=trial.formula, trial=trial, record=record, book=book)

    def _examine(self, recorder: TrialRecorder, formula: Node, pool: Pool) -> tuple[Alpha, m.Criterion | None]:
        assert self._simulator is not None
        alpha = self._simulator.examine(recorder, formula, pool.formulas)
        if alpha.failed:
            return alpha, "adds_nothing"
        valid = self._simulator.on_valid(recorder, formula)
        return alpha, "fails_out_of_sample" if valid and (valid.t or 0) <= self._settings.min_valid_t else None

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

"""The pool of a finished search, frozen."""

from pathlib import Path
from typing import Any

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.objectives import Objective
from aqua_kit.agents.factors.research import Research
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.forecaster import Frozen
from aqua_kit.metrics.target import Method
from aqua_kit.portfolio.book import Treatment
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Alpha
from aqua_kit.storage import Record


class Factor(Record):
    name: str
    formula: str
    weight: float
    mechanism: str
    hypothesis: str
    train_ic: float
    valid_ic: float
    warnings: list[m.Concern]
    alpha: Alpha | None = None
    """The simulation that admitted it, where the objective was fitness."""


class Factors(Frozen):
    """The frozen pool. Its signal is the weighted sum of the factors' exposures."""

    method: Method
    factors: list[Factor]
    residual: bool = False
    """Whether the styles are regressed out of each factor's ranks."""
    treatment: Treatment | None = None
    """Set where an exposure is the factor's position as a BRAIN alpha."""

    @property
    def size(self) -> int:
        return len(self.factors)

    @property
    def recipe(self) -> Any:
        scaling = self.model_dump(mode="json", include={"residual", "treatment"}, exclude_defaults=True)
        return [sorted((it.formula, it.weight) for it in self.factors), scaling]

    def forecaster(self, file: Path | None = None) -> Blend:
        scaling = Scaling(self.method, self.residual, self.treatment)
        return Blend([(it.formula, it.weight) for it in self.factors], scaling)


def freeze(research: Research, objective: Objective, head: str, fitted: Pool | None = None) -> Factors:
    """The pool with weights whose absolute values add up to 1. `head` ends the ledger; `fitted` only saves work."""
    evaluator = objective.evaluator
    formulas = (evaluator.language.parse(research.artifacts[node].formula) for node in research.pool)
    pool = evaluator.pool(formulas, research.charter.settings.shrinkage, fitted)
    weights, scaling = objective.combination(pool, research.trials + research.charter.inherited_trials)
    factors = []
    for node, weight in zip(research.pool, weights / (abs(weights).sum() or 1), strict=True):
        artifact = research.artifacts[node]
        factors.append(
            Factor(
                name=factor_name(node),
                formula=artifact.formula,
                weight=round(weight, 6),
                mechanism=artifact.proposal.mechanism,
                hypothesis=artifact.proposal.hypothesis,
                train_ic=artifact.evidence.ic,
                valid_ic=artifact.evaluation.valid.ic * (-1 if artifact.reversed else 1),
                warnings=research.reviews[node].warnings,
                alpha=artifact.evaluation.alpha,
            )
        )
    factors.sort(key=lambda factor: -abs(factor.weight))
    return Factors(
        seal=research.charter.seal,
        ledger=head,
        plugins=research.charter.plugins,
        method=scaling.method,
        factors=factors,
        residual=scaling.residual,
        treatment=scaling.treatment,
    )

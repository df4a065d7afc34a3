"""What a finished search leaves behind: its frozen pool, and its memory for a later study."""

from aqua_kit.formula.parser import Language
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.mining import messages as m
from aqua_kit.mining.beliefs import Belief
from aqua_kit.mining.manager import factor_name
from aqua_kit.mining.research import Research
from aqua_kit.sandbox.pool import Pool
from aqua_kit.scoring.combination import combine
from aqua_kit.scoring.target import Method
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


class Factors(Record):
    """The signal is the weighted sum of the factors' exposures."""

    format: int = 1
    seal: str
    ledger: str
    """The hash of the ledger's last packet."""
    method: Method
    factors: list[Factor]

    def signal(self, panel: Panel) -> Grid:
        language = Language.of(panel)
        return combine([(language.parse(factor.formula), factor.weight) for factor in self.factors], panel, self.method)


class Memory(Record):
    format: int = 1
    last_bar: str
    """The latest bar that any score behind this memory saw."""
    trials: int
    beliefs: dict[str, Belief]
    formulas: list[str]


def freeze(research: Research, pool: Pool, method: Method, head: str) -> Factors:
    """Fit the combination on train and valid. The weights' sizes add up to 1."""
    weights = pool.weights("train", "valid", half_life=research.charter.settings.half_life)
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
            )
        )
    factors.sort(key=lambda factor: -abs(factor.weight))
    return Factors(seal=research.charter.seal, ledger=head, method=method, factors=factors)

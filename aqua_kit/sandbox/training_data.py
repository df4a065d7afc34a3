"""The sealed features and examples that model variants are trained on. It holds no bar of test or holdout."""

from collections.abc import Sequence

from aqua_kit.errors import DataError
from aqua_kit.forecast.examples import Examples, HeldOut, ReturnTarget
from aqua_kit.forecast.features import FeatureSet
from aqua_kit.formula.tree import Node
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record, digest


class Sealed(Record):
    """The ids by which a config refers to what it can't change."""

    splits: str
    features: str
    label: str
    evaluator: str


class TrainingData:
    def __init__(self, development: Store, formulas: Sequence[Node], horizons: Sequence[int]):
        terms, train = development.seal.terms, development.through("train")[0]
        seen, start = development.through("valid")
        self.features = FeatureSet.fit(formulas, train)
        self.inputs = self.features.inputs(seen)
        """The features on train and valid."""
        self.first_bar = start if terms.method == "rank_ic" else 0
        """The first bar whose signal is needed to score valid. Timing IC scales a signal by its whole past."""
        self.sealed = Sealed(
            splits=sealed_id(terms.splits),
            features=sealed_id(self.features),
            label=sealed_id(terms.label),
            evaluator=sealed_id(terms),
        )
        self.target = ReturnTarget(terms.label, horizons, terms.method == "rank_ic")
        self.examples = Examples.with_stopping(train, self.inputs, self.target)
        if not (self.features.features and self.examples.count):
            raise DataError(
                "The train split is too short, or its data varies too little, to fit a model. Give more history, or "
                "set train.enabled to false."
            )
        self.valid = HeldOut.of(seen, start, self.target)


def sealed_id(part: Record) -> str:
    return f"frozen/{digest(part.model_dump(mode='json', exclude_defaults=True))[:12]}"

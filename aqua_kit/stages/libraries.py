"""The formula libraries as baselines: what a study would have had without a search."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.forecast.blend import Blend
from aqua_kit.formula.libraries import LIBRARIES, LibraryName, library
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.sandbox.baselines import Baseline
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import Performance, judge
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Store


def compare(
    whole: Store, settings: Mining | None = None, splits: Sequence[Split] = ("test", "holdout")
) -> list[Baseline]:
    """Nothing past valid chooses or fits anything.

    `settings` are the search's. They give the fit its shrinkage and half-life, and say whether styles are removed.
    """
    settings, panel = settings or Mining(), whole.panel
    evaluator = Evaluator(whole, objective_of(settings).aim)
    language = Language.of(panel).without(evaluator.leaking_fields)

    def judged(factors: list[tuple[Node, float]]) -> dict[Split, Performance]:
        signal = Blend(factors, evaluator.scaling).signal(panel)
        return {split: judge(signal, whole, split).performance for split in splits}

    def baseline(name: LibraryName, formulas: dict[str, Node]) -> Baseline:
        pool = evaluator.pool(formulas.values(), settings.shrinkage)
        ics, weights = pool.alone("train").round(6), pool.weights("train", "valid", half_life=settings.half_life)
        place = int(abs(ics).argmax())
        best = pool.formulas[place] if ics[place] >= 0 else -pool.formulas[place]
        return Baseline(
            library=name,
            formulas=len(formulas),
            price_levels=sum(map(reads_price_level, pool.formulas)),
            best=list(formulas)[place],
            best_formula=best.text,
            single=judged([(best, 1.0)]),
            combined=judged(list(zip(pool.formulas, (weights / (abs(weights).sum() or 1)).round(6), strict=True))),
        )

    # BLAS sums in another order on another number of threads.
    with threadpool_limits(1):
        return [baseline(name, formulas) for name in LIBRARIES if (formulas := library(name).allowed(language))]

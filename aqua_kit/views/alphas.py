"""What a search aimed at, and BRAIN's figures and checks in words."""

from collections.abc import Sequence

import pandas as pd

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.brain.submission import Submission
from aqua_kit.portfolio.alphas import Check, grade
from aqua_kit.sandbox.scores import Alpha
from aqua_kit.views.display import Output, prose, table

UNSEALED = (
    "A score from BRAIN has no sealed holdout behind it. BRAIN's years may include this study's test and holdout, "
    "which are then no fair test of what it chose."
)
_CLOSEST_SHOWN = 3


def aim(settings: Mining) -> str:
    chosen = objective_of(settings)
    return f"{chosen.description} {UNSEALED}" if chosen.remote else chosen.description


def objective(settings: Mining, pool: Factors) -> Output:
    """With the pool's alphas, if it has any."""
    rows = [
        {"Name": factor.name} | ({"BRAIN's id": factor.alpha.id} if factor.alpha.id else {}) | _figures(factor.alpha)
        for factor in pool.factors
        if factor.alpha
    ]
    parts = [prose(aim(settings)), *[table(rows)] * bool(rows)]
    return Output({form: "\n".join(part.bundle[form] for part in parts) for form in parts[0].bundle})


def _figures(alpha: Alpha) -> dict[str, str]:
    return {
        "Sharpe": f"{alpha.sharpe:.2f}",
        "Fitness": f"{alpha.fitness:.2f}",
        "Returns": f"{alpha.returns:.1%}",
        "Turnover": f"{alpha.turnover:.1%}",
        "Drawdown": f"{alpha.drawdown:.1%}",
        "Margin": f"{alpha.margin * 1e4:.1f} bps",
        "Grade": grade(alpha.fitness).capitalize(),
    }


def simulation(alphas: Sequence[Alpha]) -> str:
    """The first is the one that was examined."""
    first = alphas[0]
    figures = pd.DataFrame({alpha.split or "BRAIN": _figures(alpha) for alpha in alphas})
    years = f"\nFitness by year: {', '.join(f'{it:.2f}' for it in first.by_year)}" * bool(first.by_year)
    note = (
        f"Its id on BRAIN is {first.id}. {UNSEALED}"
        if first.id
        else "The checks use train. All figures are before costs."
    )
    counted = "The trial is on record in trials.jsonl, and the report counts it."
    return f"{first.formula}\n\n{figures.to_string()}{years}\n\n{checks(first.checks)}\n\n{note}\n{counted}"


def _excuse(check: Check) -> str:
    over = check.value is not None and check.limit is not None and check.value >= check.limit
    return ", but its Sharpe is 10% higher" * (over and check.name.endswith("_CORRELATION") and check.result == "PASS")


def checks(results: Sequence[Check], closest: pd.DataFrame | None = None) -> str:
    def number(value: float | None, label: str) -> str:
        return "" if value is None else f"{label}{value:g}"

    lines = [
        f"{it.result:<9}{it.name:<26}{number(it.value, ''):>8}{number(it.limit, '   limit ')}{_excuse(it)}"
        for it in results
    ]
    if closest is not None and len(closest):
        rows = closest.head(_CLOSEST_SHOWN).itertuples()
        lines.append(f"\nClosest submitted alphas: {', '.join(f'{it.id} ({it.correlation})' for it in rows)}")
    return "\n".join(line.rstrip() for line in lines)


def submission(alpha: str, result: Submission) -> str:
    said = f"{alpha} was submitted." if result.posted else f"{alpha} was submitted before, so it was not sent again."
    return f"{said} Its status on BRAIN is {result.status or 'not given'}.\n{checks(result.checks)}".rstrip()

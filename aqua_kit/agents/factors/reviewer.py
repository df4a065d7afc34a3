"""The reviewer's own checks. It sees the artifact alone, and can ask the sandbox.

Only what it can verify is fabrication. Whatever takes judgement is a warning, whoever plays the critic.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.families import bears_on
from aqua_kit.agents.factors.objectives import Objective, false_figures
from aqua_kit.agents.factors.policy.mutations import with_windows_scaled
from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.metrics.overfitting import expected_best_sharpe
from aqua_kit.sandbox.scores import Trial, TrialRecorder

_RECOMPUTED = ("ic", "t", "sharpe", "coverage")
_MAX_PERIOD_RATIO = 5
_MIN_LIKENESS = 0.3
Critique = Callable[[Transaction, m.Artifact, Sequence[m.Concern]], list[m.Concern]]


def review(transaction: Transaction, artifact: m.Artifact, objective: Objective, critic: Critique | None) -> m.Review:
    recorder, evaluator = TrialRecorder(transaction, m.REVIEWER), objective.evaluator
    records = {
        packet.address: packet.read(Trial)
        for packet in transaction.packets
        if packet.address == artifact.record and packet.kind == Trial.kind
    }
    if fabrication := _fabrication(artifact, records, objective, recorder):
        return m.Review(node=artifact.node, fabrication=fabrication, warnings=[])
    warnings = list(_warnings(artifact, evaluator.language.parse(artifact.formula), objective, recorder))
    return m.Review(
        node=artifact.node,
        fabrication=None,
        warnings=warnings + (critic(transaction, artifact, warnings) if critic else []),
    )


def _fabrication(
    artifact: m.Artifact, records: Mapping[str, Trial], objective: Objective, recorder: TrialRecorder
) -> str | None:
    evaluator = objective.evaluator
    try:
        formula = evaluator.language.parse(artifact.formula)
    except FormulaError as error:
        return f"The formula can't have been run. {str(error).splitlines()[-1]}"
    if leaks := formula.fields & evaluator.leaking_fields:
        return f"Look-ahead input: the seal suspects {some(sorted(leaks))} of holding the future."
    if artifact.record not in records:
        return f"Invented record: the sandbox issued no trial {artifact.record}."
    if records[artifact.record].formula != formula.text:
        return "Swapped formula: the cited trial is of another one."
    if false := false_figures(evaluator.trial(recorder, formula, afresh=True), artifact.evidence, _RECOMPUTED):
        return false
    if records[artifact.record] != artifact.evidence:
        return "False figures: the evidence differs from the trial that it cites."
    if not bears_on(formula, artifact.proposal.family, artifact.proposal.fields):
        return "The formula reads none of the fields of the mechanism that it claims."
    return objective.fabrication(recorder, formula, artifact)


def _instability(values: Sequence[float], figure: str, periods: str) -> Iterator[m.Concern]:
    if bad := sum(value <= 0 for value in values):
        yield m.Concern(audit="stability", note=f"Its {figure} is not positive in {bad} of {len(values)} {periods}.")
    elif values and (ratio := max(values) / min(values)) > _MAX_PERIOD_RATIO:
        yield m.Concern(audit="stability", note=f"Its best period's {figure} is {ratio:.0f} times its worst's.")


def _warnings(
    artifact: m.Artifact, formula: Node, objective: Objective, recorder: TrialRecorder
) -> Iterator[m.Concern]:
    evidence, evaluator = artifact.evidence, objective.evaluator
    if reads_price_level(formula):
        yield m.Concern(
            audit="evidence",
            note="It reads the level of a price or volume. If they are adjusted, that encodes later splits.",
        )
    if artifact.plain_form:
        likeness = abs(evaluator.likeness(formula, evaluator.language.parse(artifact.plain_form)))
        if likeness < _MIN_LIKENESS:
            note = (
                f"Its correlation with the hypothesis's plain form is only {likeness:.2f}, so the hypothesis may "
                "not explain it."
            )
            yield m.Concern(audit="evidence", note=note)
    if artifact.reversed:
        yield m.Concern(
            audit="sign",
            note="It works with the sign opposite to its proposal's, so the stated reason does not explain it.",
        )

    if (stretched := with_windows_scaled(formula, 1.5)) != formula:
        (own, _), (ic, _) = evidence.alone, evaluator.trial(recorder, stretched).alone
        if ic * math.copysign(1, own) < abs(own) / 2:
            yield m.Concern(
                audit="constants",
                note=f"With windows half as long again, its IC goes from {own:.4f} to {ic:.4f}.",
            )

    yield from _instability(*objective.by_period(artifact))

    by_chance = expected_best_sharpe(2 * artifact.versions, 1)
    t, figure = objective.significance(artifact)
    if t is not None and abs(t) < by_chance + 1:
        note = (
            f"Its {figure} has a t of {abs(t):.1f}. The best of {artifact.versions} versions, either "
            f"way up, has about {by_chance:.1f} by luck."
        )
        yield m.Concern(audit="selection", note=note)

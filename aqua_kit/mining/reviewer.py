"""The reviewer's own checks. It sees the artifact alone, and can ask the sandbox.

Only what it can verify is fabrication. Whatever takes judgement is a warning, whoever plays the critic.
"""

import math
from collections.abc import Iterator, Mapping

from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.mining import messages as m
from aqua_kit.mining.families import bears_on
from aqua_kit.mining.policy.mutations import with_windows_scaled
from aqua_kit.mining.roles import Critic
from aqua_kit.sandbox.evaluator import Desk, Evaluator
from aqua_kit.sandbox.scores import Trial
from aqua_kit.scoring.overfitting import expected_best_sharpe

_RECOMPUTED = ("ic", "t", "sharpe", "coverage")
_MAX_PERIOD_RATIO = 5
_MIN_LIKENESS = 0.3


def review(transaction: Transaction, artifact: m.Artifact, evaluator: Evaluator, critic: Critic | None) -> m.Review:
    desk = Desk(transaction, m.REVIEWER)
    records = {
        packet.address: packet.read(Trial)
        for packet in transaction.packets
        if packet.address == artifact.record and packet.kind == Trial.kind
    }
    if fabrication := _fabrication(artifact, records, evaluator, desk):
        return m.Review(node=artifact.node, fabrication=fabrication, warnings=[])
    warnings = list(_warnings(artifact, evaluator.language.parse(artifact.formula), evaluator, desk))
    return m.Review(
        node=artifact.node,
        fabrication=None,
        warnings=warnings + (critic.concerns(transaction, artifact) if critic else []),
    )


def _fabrication(artifact: m.Artifact, records: Mapping[str, Trial], evaluator: Evaluator, desk: Desk) -> str | None:
    try:
        formula = evaluator.language.parse(artifact.formula)
    except FormulaError as error:
        return f"The formula can't have been run. {str(error).splitlines()[-1]}"
    if leaks := formula.fields & evaluator.leaking_fields:
        return f"Look-ahead input: {some(sorted(leaks))} predicts the label too well to have been known at the time."
    if artifact.record not in records:
        return f"Invented record: the sandbox issued no trial {artifact.record}."
    if records[artifact.record].formula != formula.text:
        return "Swapped formula: the cited trial is of another one."
    again = evaluator.trial(desk, formula, afresh=True)
    for key in _RECOMPUTED:
        if not math.isclose(getattr(again, key), getattr(artifact.evidence, key), abs_tol=1e-5):
            return (
                f"False figures: {key} is {getattr(again, key)} when run again, not {getattr(artifact.evidence, key)}."
            )
    if records[artifact.record] != artifact.evidence:
        return "False figures: the evidence differs from the trial that it cites."
    if not bears_on(formula, artifact.proposal.family, artifact.proposal.fields):
        return "The formula reads none of the fields of the mechanism that it claims."
    return None


def _warnings(artifact: m.Artifact, formula: Node, evaluator: Evaluator, desk: Desk) -> Iterator[m.Concern]:
    evidence, sign = artifact.evidence, -1 if artifact.reversed else 1
    if reads_price_level(formula):
        yield m.Concern(
            audit="evidence",
            note="It reads the level of a price or volume. If they are adjusted, that encodes later splits.",
        )
    if artifact.plain_form:
        likeness = abs(evaluator.likeness(formula, evaluator.language.parse(artifact.plain_form)))
        if likeness < _MIN_LIKENESS:
            note = (
                f"Its correlation with the mechanism's plain form is only {likeness:.2f}, so the hypothesis may "
                "not explain it."
            )
            yield m.Concern(audit="evidence", note=note)
    if artifact.reversed:
        yield m.Concern(
            audit="sign",
            note="It works with the sign opposite to its proposal's, so the stated reason does not explain it.",
        )

    if (stretched := with_windows_scaled(formula, 1.5)) != formula:
        ic = evaluator.trial(desk, stretched).ic
        if ic * math.copysign(1, evidence.ic) < abs(evidence.ic) / 2:
            yield m.Concern(
                audit="constants",
                note=f"With windows half as long again, its IC goes from {evidence.ic:.4f} to {ic:.4f}.",
            )

    if periods := [sign * ic for ic in artifact.evaluation.breakdown.by_period]:
        worst, best = min(periods), max(periods)
        if worst <= 0:
            yield m.Concern(
                audit="stability",
                note=f"Its IC is not positive in {sum(ic <= 0 for ic in periods)} of {len(periods)} periods of train.",
            )
        elif best / worst > _MAX_PERIOD_RATIO:
            yield m.Concern(audit="stability", note=f"Its best period's IC is {best / worst:.0f} times its worst's.")

    by_luck = expected_best_sharpe(2 * artifact.versions, 1)
    if abs(evidence.gain_t) < by_luck + 1:
        note = (
            f"Its gain has a t of {abs(evidence.gain_t):.1f}. The best of {artifact.versions} versions, either "
            f"way up, has about {by_luck:.1f} by luck."
        )
        yield m.Concern(audit="selection", note=note)

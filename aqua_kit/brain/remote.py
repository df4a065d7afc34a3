"""BRAIN as the evaluator of a tournament and its reviewer."""

from collections.abc import Iterable, Sequence

from aqua_kit.brain.client import Client, Occasion
from aqua_kit.brain.fastexpr import NO_TWIN, export, unknown_fields
from aqua_kit.brain.settings import Brain
from aqua_kit.errors import FormulaError
from aqua_kit.formula.tree import Node
from aqua_kit.portfolio.alphas import correlation_check
from aqua_kit.sandbox.scores import ALPHA_FIGURES, Alpha, TrialRecorder

BRAIN = "brain"


class RemoteSimulator:
    """Threads may share it. Its scores are of BRAIN's own data and years, behind which no holdout stands."""

    def __init__(self, client: Client, settings: Brain, delay: int, fields: Iterable[str]):
        self._client, self._names, self._settings = client, settings.fields, settings.request(delay)
        self.lacking = NO_TWIN.union(unknown_fields(fields, settings.fields))

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Alpha:
        return _deliver(recorder, self._alpha(formula))

    def examine(self, recorder: TrialRecorder, formula: Node, pool: Sequence[Node]) -> Alpha:
        """BRAIN's self-correlation knows only submitted alphas, so the same rule is applied to the pool here."""
        client, alpha = self._client, self._alpha(formula)
        if alpha.id is None or alpha.fault:
            return _deliver(recorder, alpha)
        checks = alpha.checks if alpha.failed else client.checks(alpha.id)
        if pool and not alpha.failed:
            rivals = ((client.daily_pnl(it.id), it.sharpe) for it in map(self._alpha, pool) if it.id)
            checks = [*checks, correlation_check("POOL_CORRELATION", client.daily_pnl(alpha.id), alpha.sharpe, rivals)]
        return _deliver(
            recorder, alpha.model_copy(update={"checks": checks, "by_year": client.yearly_fitness(alpha.id)})
        )

    def on_valid(self, recorder: TrialRecorder, formula: Node) -> None:
        """BRAIN has no second period to offer."""

    def rerun(self, recorder: TrialRecorder, formula: Node, alpha: Alpha) -> Alpha:
        """BRAIN is asked again what the cited alpha is. Simulating it again would only resolve to the same one."""
        return _deliver(recorder, self._described(formula, alpha.id or "", "review"))

    def stop(self) -> None:
        self._client.session.stop("The search was stopped.")

    def _alpha(self, formula: Node) -> Alpha:
        try:
            outcome = self._client.simulate(export(formula, self._names), self._settings)
        except FormulaError as error:
            return Alpha(formula=formula.text, split=None, fault=str(error))
        if outcome.fault or outcome.alpha is None:
            return Alpha(formula=formula.text, split=None, fault=outcome.fault)
        return self._described(formula, outcome.alpha, "search")

    def _described(self, formula: Node, alpha: str, occasion: Occasion) -> Alpha:
        details = self._client.details(alpha, occasion)
        known = {"formula": formula.text, "split": None, "id": alpha, "last_date": details.settings.get("endDate")}
        if fault := details.differs(export(formula, self._names), self._settings):
            return Alpha.model_validate(known | {"fault": fault})
        figures = {name: getattr(details.in_sample, name) or 0.0 for name in ALPHA_FIGURES}
        return Alpha.model_validate(known | figures | {"checks": details.checks})


def _deliver(recorder: TrialRecorder, alpha: Alpha) -> Alpha:
    return recorder.transaction.send(BRAIN, recorder.role, alpha, BRAIN)

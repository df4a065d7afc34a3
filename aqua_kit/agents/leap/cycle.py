"""The crew, and one pass of its work. It is the same pass in an ordinary cycle and in a leap, and can't tell which."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from random import Random
from typing import Any

from aqua_kit.agents.factors.catalogue import offered
from aqua_kit.agents.factors.families import Family
from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.model_roles import ModelProposer
from aqua_kit.agents.factors.policy.proposer import PolicyProposer
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import PolicyReporter, Reporter
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance
from aqua_kit.agents.leap.metrics import likeness, rescore
from aqua_kit.agents.leap.miners import AlphaMiner, Formulas, MetricMiner, PolicyMetricMiner
from aqua_kit.agents.leap.model_roles import ModelPlayer
from aqua_kit.agents.leap.panels import Dossier, Panellist, PolicyPanellist, merged
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.leap.yields import merit
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Model
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_all
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.metrics.figures import score
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.portfolios import PortfolioEvaluator
from aqua_kit.sandbox.scores import Profile, Trial, TrialRecorder
from aqua_kit.storage import digest

_FINALISTS = 4

_SHRINKAGE = 1.0
"""The ridge penalty on a weight's distance from the pool's own, which is 0 for a new factor.

So a new factor enters at about half of its fitted weight.
"""


@dataclass
class Crew:
    evaluator: Evaluator
    portfolios: PortfolioEvaluator
    start: Factors
    settings: Leaping
    mining: Mining
    parse: Callable[[str], Node]
    alpha_miner: AlphaMiner
    metric_miner: MetricMiner
    alpha_panel: Panellist
    metric_panel: Panellist
    reporter: Reporter
    _pool: Pool | None = None

    @classmethod
    def assemble(
        cls,
        evaluator: Evaluator,
        portfolios: PortfolioEvaluator,
        start: Factors,
        settings: Leaping,
        mining: Mining,
        seed: int,
        client: Client | None = None,
    ) -> "Crew":
        model = partial(Model.named, client, seed)

        def player(name: str, policy: Any) -> Any:
            return policy if name == POLICY else ModelPlayer(model(name))

        vocabulary, roles = Vocabulary(evaluator, mining.events), settings.roles
        mechanisms, formulas = offered(vocabulary), Formulas(evaluator.language)
        proposer = (
            PolicyProposer(vocabulary, mechanisms)
            if roles.alpha_miner == POLICY
            else ModelProposer(model(roles.alpha_miner), vocabulary)
        )
        return cls(
            evaluator,
            portfolios,
            start,
            settings,
            mining,
            formulas.parse,
            AlphaMiner(proposer, vocabulary, mechanisms, formulas, settings.candidates),
            player(roles.evaluation_miner, PolicyMetricMiner()),
            player(roles.alpha_panel, PolicyPanellist()),
            player(roles.metric_panel, PolicyPanellist()),
            player(roles.report, PolicyReporter()),
        )

    def open(self, transaction: Transaction) -> None:
        """Take the frozen pool into the library. In its own weights, it is the first portfolio."""
        recorder, members, formulas = TrialRecorder(transaction, m.CONTROLLER), [], dict[str, Node]()
        for factor in self.start.factors:
            mechanism = self.alpha_miner.mechanisms.get(factor.mechanism)
            formula = -self.parse(factor.formula) if factor.weight < 0 else self.parse(factor.formula)
            member = m.Member(
                name=factor.name,
                family=mechanism.family if mechanism else "other",
                complexity=formula.complexity,
                trial=self.evaluator.trial(recorder, formula),
                profile=self.portfolios.profile(recorder, formula, formulas),
                valid_ic=self.evaluator.trial(recorder, formula, split="valid").ic,
            )
            members.append(member)
            formulas[factor.name] = formula
        transaction.send(m.CONTROLLER, m.LIBRARY, m.Admission(members=members))
        train, valid = (self.portfolios.composite(recorder, formulas, self._prior, it) for it in ("train", "valid"))
        transaction.send(m.CONTROLLER, m.LIBRARY, m.Adoption(train=train, valid=valid))

    def work(self, transaction: Transaction, parent: State, tried: Set[str], seed: str) -> Iterator[m.Gate]:
        """Act on the guidance that the transaction opens with. It pauses wherever a gate has something new to check."""
        recorder, send, state, read = TrialRecorder(transaction, m.CONTROLLER), transaction.send, parent, 0

        def now() -> State:
            nonlocal state, read
            state, read = state.after(transaction.packets[read:]), len(transaction.packets)
            return state

        miner, known = self.alpha_miner, self._formulas(parent, parent.library)
        forecast = next(iter(read_all(transaction.packets, m.AlphaForecast)), None)
        proposed = miner.propose(transaction, now(), tried, Random(f"{seed}/{m.ALPHA_MINER}"), forecast)
        proposed = send(m.ALPHA_MINER, m.CONTROLLER, proposed, miner.proposer.origin)
        pool = self._pool_of(known)
        scored = [self._score(recorder, self.parse(it.formula), it.family, pool) for it in proposed.formulas]
        yield "L2"

        finalists, promising = {}, [it for it in scored if self._is_promising(it.trial)]
        for it in sorted(promising, key=lambda it: -it.trial.gain_t)[:_FINALISTS]:
            finalists[it.name] = self.portfolios.profile(recorder, self.parse(it.trial.formula), known)
            known[it.name] = self.parse(it.trial.formula)
        reports = self._convene(
            transaction, m.AlphaDossier(candidates=scored, finalists=finalists, skills={}), parent, seed
        )
        send(m.ALPHA_PANEL, m.ALPHA_MINER, m.AlphaBrief(**merged(AlphaGuidance, reports)))
        by_name, vetoed = {it.name: it for it in scored}, {name for it in reports.values() for name in it.vetoes}
        for name in (name for name in finalists if name not in vetoed):
            self._admit(recorder, now(), by_name[name], finalists[name])

        recipe = self.metric_miner.recipe(transaction, now(), Random(f"{seed}/{m.METRIC_MINER}"))
        recipe = send(m.METRIC_MINER, m.CONTROLLER, recipe, self.metric_miner.origin)
        yield "L2"
        selection = rescore(state.library, state.metrics, recipe, self._room, state.holdings)
        formulas = self._formulas(state, state.library)
        send(m.CONTROLLER, m.LIBRARY, selection)
        yield "L2"

        if tuple(selection.holdings) != state.holdings:
            weights = self._weights(formulas, selection.holdings)
            if adoption := self._if_better(recorder, state, formulas, weights):
                send(m.CONTROLLER, m.LIBRARY, adoption)
        pairs = combinations((state.library[name] for name in now().holdings), 2)
        dossier = m.MetricDossier(
            selection=selection,
            closest_pair=max((likeness(*pair) for pair in pairs), default=0),
            composite=state.composites["train"],
            previous=parent.composites["train"],
            skills={},
        )
        reports = self._convene(transaction, dossier, parent, seed)
        send(m.METRIC_PANEL, m.METRIC_MINER, m.MetricBrief(**merged(MetricGuidance, reports)))
        yield "L3"
        yield "L4"

    def _score(self, recorder: TrialRecorder, formula: Node, family: Family, pool: Pool) -> m.Scored:
        trial = self.evaluator.trial(recorder, formula, pool)
        if trial.alone[0] < 0:
            trial = self.evaluator.flip(recorder, trial, formula)
        return m.Scored(name=f"g{digest(trial.formula)[:8]}", family=family, complexity=formula.complexity, trial=trial)

    def _is_promising(self, trial: Trial) -> bool:
        return merit(trial) >= 1 and trial.correlation <= self.mining.max_correlation

    def _admit(self, recorder: TrialRecorder, state: State, finalist: m.Scored, profile: Profile) -> None:
        """It joins the library and the portfolio if it holds on valid, and raises the portfolio's net Sharpe."""
        formulas, formula = self._formulas(state, state.library), self.parse(finalist.trial.formula)
        valid = self.evaluator.trial(recorder, formula, self._pool_of(formulas), "valid")
        if (
            valid.alone[0] <= 0
            or valid.gain_t <= self.mining.min_valid_t
            or valid.correlation > self.mining.max_correlation
        ):
            return
        formulas[finalist.name] = formula
        # In a full portfolio, it takes the place of the lightest holding.
        staying = sorted(state.holdings, key=lambda name: -abs(state.weights[name]))[: self._room - 1]
        if adoption := self._if_better(recorder, state, formulas, self._weights(formulas, [*staying, finalist.name])):
            member = m.Member(**dict(finalist), profile=profile, valid_ic=valid.ic)
            for body in (m.Admission(members=[member]), adoption):
                recorder.transaction.send(m.CONTROLLER, m.LIBRARY, body)

    def _if_better(
        self, recorder: TrialRecorder, state: State, formulas: Mapping[str, Node], weights: Mapping[str, float]
    ) -> m.Adoption | None:
        """The portfolio in these weights, if its net Sharpe is above the present one's on train and on valid."""
        composites = {}
        for split, present in state.composites.items():
            composites[split] = self.portfolios.composite(recorder, formulas, weights, split)
            if composites[split].sharpe_net <= present.sharpe_net:
                return None
        return m.Adoption(train=composites["train"], valid=composites["valid"])

    def _weights(self, formulas: Mapping[str, Node], holdings: Iterable[str]) -> dict[str, float]:
        """Fitted on train and valid, and shrunk toward the pool's."""
        names = sorted(holdings)
        if set(names) == self._prior.keys():
            return self._prior
        places, prior = [list(formulas).index(it) for it in names], [self._prior.get(it, 0) for it in names]
        weights = self._pool_of(formulas).weights_near(places, prior, _SHRINKAGE, self.mining.half_life)
        return dict(zip(names, map(score, weights / (abs(weights).sum() or 1)), strict=True))

    @property
    def _prior(self) -> dict[str, float]:
        return {factor.name: abs(factor.weight) for factor in self.start.factors}

    @property
    def _room(self) -> int:
        return max(self.settings.holdings, self.start.size)

    def _convene(self, transaction: Transaction, dossier: Dossier, parent: State, seed: str) -> dict[str, Any]:
        """Each evaluator gets a packet of its own, with its own skills, and answers from that alone."""
        roles, panel, player = (
            (m.ALPHA_EVALUATORS, m.ALPHA_PANEL, self.alpha_panel)
            if isinstance(dossier, m.AlphaDossier)
            else (m.METRIC_EVALUATORS, m.METRIC_PANEL, self.metric_panel)
        )
        reports = {}
        for role in roles:
            own = transaction.send(
                m.CONTROLLER, role, dossier.model_copy(update={"skills": parent.skills.get(role, {})})
            )
            report = player.report(transaction, role, own, Random(f"{seed}/{role}"))
            reports[role] = transaction.send(role, panel, report, player.origin)
        return reports

    def _formulas(self, state: State, names: Iterable[str]) -> dict[str, Node]:
        return {name: self.parse(state.library[name].trial.formula) for name in sorted(names)}

    def _pool_of(self, formulas: Mapping[str, Node]) -> Pool:
        self._pool = self.evaluator.pool(formulas.values(), self.mining.shrinkage, self._pool)
        return self._pool

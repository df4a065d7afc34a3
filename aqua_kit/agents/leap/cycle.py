"""The crew, and one pass of its work. It is the same pass in an ordinary cycle and in a leap, and can't tell which."""

from collections.abc import Callable, Iterable, Iterator, Set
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
from aqua_kit.agents.factors.tournament import MIN_COVERAGE
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import PolicyReporter, Reporter
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance
from aqua_kit.agents.leap.metrics import likeness, rescore
from aqua_kit.agents.leap.miners import AlphaMiner, Formulas, MetricMiner, PolicyMetricMiner, plain_recipe
from aqua_kit.agents.leap.model_roles import ModelPlayer
from aqua_kit.agents.leap.panels import MIN_T, Dossier, Panellist, PolicyPanellist, merged
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Model
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import OpenSplit, TrialRecorder
from aqua_kit.storage import digest

_FINALISTS = 3


@dataclass
class Crew:
    evaluator: Evaluator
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
            settings,
            mining,
            formulas.parse,
            AlphaMiner(proposer, vocabulary, mechanisms, formulas, settings.candidates),
            player(roles.evaluation_miner, PolicyMetricMiner()),
            player(roles.alpha_panel, PolicyPanellist()),
            player(roles.metric_panel, PolicyPanellist()),
            player(roles.report, PolicyReporter()),
        )

    def open(self, transaction: Transaction, pool: Factors) -> None:
        """Take the frozen pool into the library, and make the first portfolio of it."""
        recorder, members, formulas = TrialRecorder(transaction, m.CONTROLLER), [], dict[str, Node]()
        for factor in pool.factors:
            mechanism = self.alpha_miner.mechanisms.get(factor.mechanism)
            scored = self._score(recorder, self.parse(factor.formula), mechanism.family if mechanism else "other", None)
            formula = self.parse(scored.trial.formula)
            profile = self.evaluator.profile(recorder, formula, formulas)
            valid = self.evaluator.trial(recorder, formula, split="valid")
            members.append(m.Member(**dict(scored) | {"name": factor.name}, profile=profile, valid_ic=valid.ic))
            formulas[factor.name] = formula
        transaction.send(m.CONTROLLER, m.LIBRARY, m.Admission(members=members))
        state = State().after(transaction.packets)
        self._select(transaction, state, plain_recipe(state))
        for split in ("train", "valid"):
            self._backtest(recorder, State().after(transaction.packets), split)

    def work(self, transaction: Transaction, parent: State, tried: Set[str], seed: str) -> Iterator[m.Gate]:
        """Act on the guidance that the transaction opens with. It pauses wherever a gate has something new to check."""
        recorder, send, state, read = TrialRecorder(transaction, m.CONTROLLER), transaction.send, parent, 0

        def now() -> State:
            nonlocal state, read
            state, read = state.after(transaction.packets[read:]), len(transaction.packets)
            return state

        miner, pool = self.alpha_miner, self._pool_of(parent)
        proposed = miner.propose(transaction, now(), tried, Random(f"{seed}/{m.ALPHA_MINER}"))
        proposed = send(m.ALPHA_MINER, m.CONTROLLER, proposed, miner.proposer.origin)
        scored = [self._score(recorder, self.parse(it.formula), it.family, pool) for it in proposed.formulas]
        yield "L2"

        finalists, known = {}, self._formulas(parent, parent.library)
        for it in sorted(filter(self._is_promising, scored), key=lambda it: -it.trial.gain_t)[:_FINALISTS]:
            finalists[it.name] = self.evaluator.profile(recorder, self.parse(it.trial.formula), known)
            known[it.name] = self.parse(it.trial.formula)
        reports = self._convene(
            transaction, m.AlphaDossier(candidates=scored, finalists=finalists, skills={}), parent, seed
        )
        send(m.ALPHA_PANEL, m.ALPHA_MINER, m.AlphaBrief(**merged(AlphaGuidance, reports)))
        members = []
        for it in scored:
            if it.name in finalists and not any(it.name in report.vetoes for report in reports.values()):
                valid = self.evaluator.trial(recorder, known[it.name], pool, "valid")
                if valid.ic > 0 and valid.gain_t > self.mining.min_valid_t:
                    members.append(m.Member(**dict(it), profile=finalists[it.name], valid_ic=valid.ic))
        send(m.CONTROLLER, m.LIBRARY, m.Admission(members=members))

        recipe = self.metric_miner.recipe(transaction, now(), Random(f"{seed}/{m.METRIC_MINER}"))
        recipe = send(m.METRIC_MINER, m.CONTROLLER, recipe, self.metric_miner.origin)
        yield "L2"
        selection = self._select(transaction, state, recipe)
        yield "L2"

        self._backtest(recorder, now(), "train")
        pairs = combinations((state.library[name] for name in state.holdings), 2)
        dossier = m.MetricDossier(
            selection=selection,
            closest_pair=max((likeness(*pair) for pair in pairs), default=0),
            composite=now().composites["train"],
            previous=parent.composites["train"],
            skills={},
        )
        reports = self._convene(transaction, dossier, parent, seed)
        send(m.METRIC_PANEL, m.METRIC_MINER, m.MetricBrief(**merged(MetricGuidance, reports)))
        yield "L3"

        self._backtest(recorder, state, "valid")
        yield "L4"

    def _score(self, recorder: TrialRecorder, formula: Node, family: Family, pool: Pool | None) -> m.Scored:
        trial = self.evaluator.trial(recorder, formula, pool)
        if trial.ic < 0:
            trial = self.evaluator.flip(recorder, trial, formula)
        return m.Scored(name=f"g{digest(trial.formula)[:8]}", family=family, complexity=formula.complexity, trial=trial)

    def _is_promising(self, candidate: m.Scored) -> bool:
        trial = candidate.trial
        adds = min(trial.t, trial.gain_t) >= MIN_T and trial.correlation <= self.mining.max_correlation
        return adds and trial.coverage >= MIN_COVERAGE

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

    def _select(self, transaction: Transaction, state: State, recipe: m.Recipe) -> m.Selection:
        selection = rescore(state.library, state.metrics, recipe, self.settings.holdings)
        return transaction.send(m.CONTROLLER, m.LIBRARY, selection)

    def _backtest(self, recorder: TrialRecorder, state: State, split: OpenSplit) -> None:
        self.evaluator.composite(recorder, self._formulas(state, state.holdings), split)

    def _formulas(self, state: State, names: Iterable[str]) -> dict[str, Node]:
        return {name: self.parse(state.library[name].trial.formula) for name in sorted(names)}

    def _pool_of(self, state: State) -> Pool:
        formulas = self._formulas(state, state.library).values()
        self._pool = self.evaluator.pool(formulas, self.mining.shrinkage, self._pool)
        return self._pool

"""The team, and one pipeline of its work: from an assignment to a reviewed artifact."""

from dataclasses import dataclass
from functools import partial

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.ideas import IdeaProposer
from aqua_kit.agents.factors.model_roles import ModelCritic, ModelPlanner, ModelProposer
from aqua_kit.agents.factors.objectives import Objective, objective_of
from aqua_kit.agents.factors.policy.planner import PolicyPlanner
from aqua_kit.agents.factors.policy.proposer import PolicyProposer
from aqua_kit.agents.factors.reviewer import review
from aqua_kit.agents.factors.roles import Brief, Critic, Planner, Proposer
from aqua_kit.agents.factors.settings import POLICY, Mining
from aqua_kit.agents.factors.specialists import Specialists
from aqua_kit.agents.factors.tournament import Tournament
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Model
from aqua_kit.brain.client import Client as BrainClient
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import TrialRecorder


def asks_a_server(settings: Mining) -> bool:
    """Whether a pipeline calls a language model or BRAIN."""
    return not settings.roles.propose == settings.roles.review == POLICY or objective_of(settings).remote


@dataclass(frozen=True)
class Team:
    objective: Objective
    settings: Mining
    vocabulary: Vocabulary
    specialists: Specialists
    planner: Planner
    proposer: Proposer
    critic: Critic | None

    @classmethod
    def assemble(
        cls,
        evaluator: Evaluator,
        settings: Mining,
        seed: int,
        client: Client | None = None,
        brain: BrainClient | None = None,
    ) -> "Team":
        model = partial(Model.named, client, seed)
        objective, roles = objective_of(settings)(evaluator, settings, brain), settings.roles
        vocabulary = Vocabulary(evaluator, settings.events, objective.lacking)
        specialists = Specialists(objective, vocabulary, settings)
        planner, proposer = (
            PolicyPlanner(vocabulary, specialists.mechanisms),
            PolicyProposer(vocabulary, specialists.mechanisms),
        )
        return cls(
            objective,
            settings,
            vocabulary,
            specialists,
            planner if roles.plan == POLICY else ModelPlanner(model(roles.plan), planner),
            proposer if roles.propose == POLICY else ModelProposer(model(roles.propose), vocabulary),
            None if roles.review == POLICY else ModelCritic(model(roles.review), vocabulary),
        )

    def work(self, transaction: Transaction, brief: Brief, pool: Pool) -> Transaction:
        """It reads nothing that another pipeline can change, so threads and their timing can't alter the packets."""
        send, assignment = transaction.send, brief.assignment
        proposer = IdeaProposer(assignment.idea, self.vocabulary.horizon) if assignment.idea else self.proposer
        proposal = proposer.propose(transaction, brief)
        if proposal is None:
            return transaction
        proposal = send(m.MINER, m.MANAGER, proposal, proposer.origin)
        recorder = TrialRecorder(transaction, m.MINER)
        entry, winner = Tournament(self.objective, recorder, pool, brief, proposal).play(proposer)
        if winner and winner.proposal != proposal:
            send(m.MINER, m.MANAGER, winner.proposal, proposer.origin)
        entry = send(m.MINER, m.MANAGER, entry, proposer.origin)

        send(m.MANAGER, m.EVALUATOR, m.Request(formula=entry.winner))
        if entry.witness:
            finding = self.specialists.test_mechanism(transaction, entry.witness, proposal)
            send(m.EVALUATOR, m.MANAGER, m.Verdict(finding=finding))
        if winner is None:
            return transaction
        evaluation = send(m.EVALUATOR, m.MANAGER, self.specialists.evaluate(transaction, winner, pool))

        send(m.MANAGER, m.ENGINEER, m.Request(formula=entry.winner))
        idea = assignment.idea
        settled = idea.pooled is not None if idea else winner.measure is not None
        calibration = self.specialists.calibrate(transaction, winner, evaluation, settled)
        calibration = send(m.ENGINEER, m.MANAGER, calibration)

        artifact = m.Artifact(
            node=assignment.node,
            parent=assignment.parent,
            proposal=winner.proposal,
            formula=calibration.formula,
            evidence=calibration.trial,
            record=calibration.record,
            evaluation=evaluation,
            reversed=calibration.reversed,
            book=calibration.book,
            plain_form=entry.witness.formula if entry.witness and not winner.measure else winner.first.text,
            rejected=entry.rejected,
            versions=entry.versions,
            measure=idea.measure if idea else winner.measure,
        )
        critique = partial(self.critic.concerns, brief) if self.critic else None
        verdict = review(transaction, send(m.MANAGER, m.REVIEWER, artifact), self.objective, critique)
        send(m.REVIEWER, m.MANAGER, verdict, self.critic.origin if self.critic else "rule")
        return transaction

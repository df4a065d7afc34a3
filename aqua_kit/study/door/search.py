"""The mine stage's search, kept open so that it can take one more proposal.

Its state follows from the stage's ledger and proposals/mine.jsonl, and is what `dvc repro` will reach. The packets of
each proposal are kept in the scratch folder, which only saves work: if they are lost, they are made again.
"""

from collections.abc import Sequence
from pathlib import Path

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.manager import Manager
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.team import Team
from aqua_kit.brain.client import Client as BrainClient
from aqua_kit.errors import SettingsError
from aqua_kit.ledger.chain import bodies, check_chain, write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.anonymity import anonymous_record
from aqua_kit.plugins.plugin import FOLDER, IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.store import Store
from aqua_kit.stages import searches
from aqua_kit.stages.inputs import BRAIN_REPLIES
from aqua_kit.stages.mine import inputs_of
from aqua_kit.stages.proposals import Proposed, add_proposal, split_ledger
from aqua_kit.storage import digest


class OpenSearch:
    """The caller holds the door's lock."""

    def __init__(
        self, study: at.StudyFolder, history: History, store: Store, evaluator: Evaluator, packets: list[Packet]
    ):
        """`packets` are the stage's ledger."""
        pins = study.plugins.pins(IN_FORMULAS)
        self._study, self._history, self._store, self._code = study, history, store, [at.code_hash(), pins]
        built_in, replayed = split_ledger(packets)
        self._head, self._replayed = packets[-1].hash, {step[0].previous: step for step in replayed}
        self._ledger, charter = Ledger(m.PROTOCOL, earlier=built_in), packets[0].read(m.Charter)
        settings, inheritance = inputs_of(study, store)
        brain = BrainClient(study / at.RESEARCH / BRAIN_REPLIES)
        client = at.StudyFolder(study.folder).client("mine")  # a new one, since one that has failed stays stopped
        team = Team.assemble(evaluator, charter.settings, charter.seed, client, brain)
        self._manager = Manager(team, self._ledger, charter.seed, inheritance)
        self._manager.catch_up()
        given = [it.idea for it in self.research.assignments.values() if it.idea]
        self._is_current = (charter.seed, charter.settings, charter.plugins, given) == (
            study.params.seed,
            settings,
            pins,
            [*inheritance.ideas],
        )
        self.proposals: list[Proposed] = []
        self.steps: list[list[Packet]] = []
        """The packets of each of `proposals`."""

    @property
    def research(self) -> Research:
        return self._manager.research

    @property
    def pool(self) -> Pool:
        return self._manager.pool

    @property
    def unreplayed(self) -> list[Packet]:
        """The packets that follow the stage's last. None does if a line that it replayed has been changed."""
        packets = self._ledger.packets
        return next((packets[place:] for place, it in enumerate(packets) if it.previous == self._head), [])

    def close(self) -> None:
        self._ledger.close()

    def check_current(self) -> None:
        if not self._is_current:
            raise SettingsError(
                f"params.yaml, {at.RESEARCH}/ or {FOLDER}/ has changed since mine ran, so the pool that a proposal is "
                "tested against is out of date. Run `dvc repro mine` first."
            )

    def follow(self, proposals: Sequence[Proposed]) -> None:
        """Take in the lines of the file that are new to it."""
        for proposal in proposals[len(self.proposals) :]:
            self._take(proposal, searches.REPLAYED)

    def step_of(self, sent: Proposed) -> list[Packet] | None:
        """Its packets, if it has been proposed before."""
        proposal = anonymous_record(sent, self._store.seal.symbols)
        return self.steps[self.proposals.index(proposal)] if proposal in self.proposals else None

    def add(self, sent: Proposed) -> list[Packet]:
        self._take(anonymous_record(sent, self._store.seal.symbols), searches.PROPOSED)
        add_proposal(self._study / at.PROPOSALS["mine"], sent)
        return self.steps[-1]

    def _take(self, proposal: Proposed, stage: str) -> None:
        ledger, idea = self._ledger, proposal.placed(self.research)
        path = self._study / at.SCRATCH / "proposals" / f"{digest([ledger.head, idea.model_dump(), self._code])}.jsonl"
        if step := self._recorded(idea, path):
            ledger.extend(step)
            self._manager.catch_up()
        else:
            start = len(ledger.packets)
            self._manager.consider(idea)
            step = ledger.packets[start:]
            searches.count_proposals(self._history, self._store, [step], stage)
            write_ledger(path, step)
        self.proposals.append(proposal)
        self.steps.append(step)

    def _recorded(self, idea: m.Idea, path: Path) -> list[Packet] | None:
        step = self._replayed.get(self._ledger.head)
        if step and bodies(step, m.Assignment)[0].idea == idea:
            return step
        return (
            check_chain(path.read_bytes().splitlines(), path, after=self._ledger.packets[-1:])
            if path.exists()
            else None
        )

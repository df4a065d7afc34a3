"""The door itself. It loads the bars once, and before each call checks that they are still the study's."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.messages import Charter, Idea
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.errors import FormulaError, IntegrityError, SettingsError, some, suggest
from aqua_kit.evidence.trials import own_desk, scratch_recorder
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.packets import OUTSIDE, Packet
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.stages import searches
from aqua_kit.stages.mine import mine
from aqua_kit.stages.proposals import Proposed, outside, read_proposals
from aqua_kit.storage import read_record
from aqua_kit.study.door import briefing, diffs, scoring
from aqua_kit.study.door.ideas import Ideas, SentIdea, answer, blank_answer, checked, listed
from aqua_kit.study.door.scoring import Formulas, Scored, Scorer
from aqua_kit.study.door.search import OpenSearch
from aqua_kit.study.runner import check_runnable

TOPICS = ("brief", "factors", "lineage", "next_parent", "variants")
"""The methods that only read."""
USER = "user"
_ORIGIN = re.compile(r"\w[\w .:/+-]{0,59}")


class Door:
    """Every answer is plain JSON, and is on record before it is given. Threads and processes may share a study."""

    def __init__(self, folder: Path, trusted: bool = False):
        self._trusted = trusted
        self._folder, self._busy, self._stamp = folder, threading.RLock(), object()
        self._study: at.StudyFolder
        self._store: Store | None = None
        self._evaluator: tuple[str, Evaluator] | None = None
        self._frozen_pool: Pool | None = None
        self._search: OpenSearch | None = None

    def brief(self) -> dict[str, Any]:
        """Read this first: the goal, label, fields, operators, beliefs, admission's thresholds and the budget left."""
        with self._call() as store:
            settings, seen = self._study.params.mine, store.through("valid")[0]
            facts = briefing.brief(self._evaluator_for(settings), seen, settings, self._research())
            return facts | {"budget_left": {"valid_scores": self._valid_left(), "proposals": self._proposals_left()}}

    def factors(self) -> list[dict[str, Any]]:
        """The pool as it stands. A formula may use a factor's name, such as f12, in place of its text."""
        with self._call():
            return briefing.factors(self._research())

    def lineage(self, name: str) -> list[dict[str, Any]]:
        """An artifact, such as f12, and its ancestors from the first down, with their outcomes and reviews."""
        with self._call():
            research = self._research()
            return briefing.lineage(research, briefing.node_of(research, name))

    def next_parent(self) -> dict[str, Any]:
        """The artifact that the scheduler would extend next, with its lineage. Null asks for a new lineage."""
        with self._call():
            return briefing.next_parent(self._research())

    def variants(self) -> dict[str, Any]:
        """The keys that a diff for `train` may change, the models so far with their places, and the diffs queued."""
        with self._call():
            return diffs.variants(self._study)

    def ask(self, topic: str, name: str | None = None) -> Any:
        """Call one of the five above."""
        if topic not in TOPICS:
            raise SettingsError(f"There is no topic {topic}.{suggest(str(topic), TOPICS)} There are {some(TOPICS)}.")
        if (name is None) == (topic == "lineage"):
            raise SettingsError("lineage takes the name of an artifact, such as f12, and the other topics take none.")
        return getattr(self, topic)() if name is None else self.lineage(name)

    def evaluate(self, formulas: Formulas, valid: bool = True) -> list[dict[str, Any]]:
        """Score formulas beside the pool. Every score is a counted trial, and a bad formula gets its own `error`.

        `gain` is the partial IC on train: what the formula adds to the pool. `alone_t` is its t with no pool, and
        `nearest` the factor most like it. Low `persistence` means costly turnover.
        Figures on valid are rounded to whole standard errors, and each formula spends one of the `valid_scores` left.
        Explore with valid=false, which spends none.
        """
        return [it.row for it in self.score(formulas, valid)]

    def propose(self, ideas: Ideas, origin: str = USER) -> list[dict[str, Any]]:
        """Put ideas to the study's evaluator, reviewer and admission, in order. A bad idea gets its own `error`.

        One with a `formula` spends one of the `proposals` left, and joins the pool if it adds to it on train and holds
        on valid. One with a `diff` is queued for `train`. Sending an idea again gives its first answer, at no cost.
        """
        if not isinstance(origin, str) or not _ORIGIN.fullmatch(origin):
            raise SettingsError("An origin is a name of up to 60 letters, digits, spaces and . : / + - _")
        return [self._propose(entry, outside(origin)) for entry in listed(ideas)]

    def score(self, formulas: Formulas, valid: bool = True, book: bool = False) -> list[Scored]:
        """`book` also trades each formula on train."""
        batch = scoring.named(formulas)
        with self._call() as store:
            scorer, scratch = self._scorer(), scratch_recorder()
            valid_left = valid and self._valid_left() > 0
            scored = [scorer.score(scratch, name, text, valid_left, book) for name, text in batch]
            if all(it.error for it in scored):
                return scored
            # The work was done outside the lock, so another agent may have spent the budget since.
            with own_desk(self._study, scoring.COMMAND, store, self._history) as (recorder, packets):
                left = self._study.params.door.valid_scores - scoring.valid_scores(packets)
                for place, it in enumerate(scored):
                    if valid and it.train and not (it.valid and left > 0):
                        scored[place] = it = it.train_alone()
                    left -= bool(it.valid)
                    for body in filter(None, (it.train, it.valid, it.book)):
                        recorder.record(body)
            return scored

    def unreplayed(self) -> list[Packet]:
        """The packets that continue the mine stage's ledger, for the owner's tables. They hold valid's figures."""
        study = at.StudyFolder(self._folder)
        # They are only counted here, so no symbol need be blanked, and the seal may be missing.
        proposals = read_proposals(study / at.PROPOSALS["mine"], Proposed, symbols=())
        if not proposals or not (study / at.LEDGER).exists():
            return []
        if len(proposals) <= sum(it.origin.startswith(OUTSIDE) for it in Lineages(study / at.LEDGER).rows.values()):
            return []
        if not self._trusted and study.plugins.of(*IN_FORMULAS):
            print("The proposals since mine ran are left out, as they need the study's plug-ins.", file=sys.stderr)
            return []
        with self._call(), self._locked():
            return self._caught_up().unreplayed

    @property
    def seal(self) -> Seal:
        return at.StudyFolder(self._folder).seal()

    @property
    def own_trials(self) -> int:
        return sum(it.kind == Trial.kind for it in self._history.own_trials())

    def _propose(self, entry: object, origin: str) -> dict[str, Any]:
        row = blank_answer(entry)
        with self._call(), self._locked():
            check_runnable(self._study)
            try:
                sent = checked(entry)
                if sent.formula is None:
                    return row | diffs.submit(self._study, sent, origin)
            except SettingsError as error:
                return row | {"error": scoring.in_one_line(error)}
            search = self._caught_up()
            search.check_current()
            try:
                proposal = self._proposal(sent, origin, search)
            except (FormulaError, SettingsError) as error:
                return row | {"error": scoring.in_one_line(error)}
            if earlier := search.step_of(proposal):
                return row | answer(earlier)
            if self._proposals_left() <= 0:
                return row | {"error": "The budget of proposals is spent. The owner can raise door.proposals."}
            with self._or_forget():
                return row | answer(search.add(proposal))

    def _proposal(self, sent: SentIdea, origin: str, search: OpenSearch) -> Proposed:
        research = search.research
        formula = self._scorer_of(search).parse(sent.formula or "")
        parent = briefing.node_of(research, sent.parent) if sent.parent else ROOT
        # A pipeline that gave no formula is found again by its nearest ancestor that did.
        parent = next((node for node in research.scheduler.lineage(parent) if node in research.artifacts), ROOT)
        words = sent.model_dump(include={"hypothesis", "reason", "mechanism"})
        idea = Idea(formula=formula.text, parent=parent, origin=origin, **words)
        return Proposed(idea=idea, parent_formula=research.artifacts[parent].formula if parent != ROOT else None)

    @cached_property
    def _history(self) -> History:
        return History(at.StudyFolder(self._folder))

    @cached_property
    def _threads(self) -> ThreadpoolController:
        return ThreadpoolController()

    @contextmanager
    def _call(self) -> Iterator[Store]:
        # BLAS sums in another order on another number of threads, and the replay must give the same digits.
        with self._busy, self._threads.limit(limits=1):
            yield self._refresh()

    def _locked(self) -> AbstractContextManager[None]:
        """It waits for as long as another process works, since a kill frees the lock."""
        return self._study.locked("door", patience=-1)

    @contextmanager
    def _or_forget(self) -> Iterator[None]:
        """A step that fails or is interrupted may leave half of itself in the search, which is then opened again."""
        try:
            yield
        except BaseException:
            self._close_search()
            raise

    def _close_search(self) -> None:
        if self._search:
            self._search.close()
        self._search = None

    def _refresh(self) -> Store:
        study = at.StudyFolder(self._folder, self._trusted)
        seal = study.seal()
        inputs = [study / "params.yaml", study / at.LEDGER, *sorted((study / at.RESEARCH).glob("*.*"))]
        stamp = (
            seal.hash,
            study.plugins.hashes,
            [(it, it.stat().st_mtime_ns, it.stat().st_size) for it in inputs if it.exists()],
        )
        if stamp != self._stamp or self._store is None:
            self._close_search()
            # Bars that were valid's when they were loaded may be the holdout's by now.
            if self._store is None or self._store.seal != seal or self._store.panel.plugins.hashes != stamp[1]:
                self._store, self._evaluator, self._frozen_pool = study.development(), None, None
            study.check_sealed(seal)
            self._study, self._stamp = study, stamp
        return self._store

    def _evaluator_for(self, settings: Mining) -> Evaluator:
        assert self._store is not None
        if self._evaluator is None or self._evaluator[0] != settings.objective:
            self._evaluator = settings.objective, Evaluator(self._store, objective_of(settings).aim)
            self._frozen_pool = None
        return self._evaluator[1]

    def _proposals(self) -> list[Proposed]:
        assert self._store is not None
        return read_proposals(self._study / at.PROPOSALS["mine"], Proposed, self._store.seal.symbols)

    def _caught_up(self) -> OpenSearch:
        """With every proposal so far, whichever process took it. The caller holds the lock."""
        study, proposals = self._study, self._proposals()
        if not (study / at.LEDGER).exists():
            for plugin in self._refresh().panel.plugins.of(*IN_FORMULAS):
                plugin.runnable()  # a stage runs them unasked
            with study.locked(at.RUN_LOCK):
                mine(str(study.folder))
        store = self._refresh()
        if self._search and self._search.proposals != proposals[: len(self._search.proposals)]:
            self._close_search()
        if self._search is None:
            packets = read_ledger(study / at.LEDGER)
            if (charter := packets[0].read(Charter)).seal != store.seal.hash:
                raise IntegrityError(
                    "mine ran on other data, splits or label than the study now has. Run `dvc repro mine`."
                )
            self._search = OpenSearch(study, self._history, store, self._evaluator_for(charter.settings), packets)
        with self._or_forget():
            self._search.follow(proposals)
        return self._search

    def _research(self) -> Research:
        if not (self._study / at.LEDGER).exists() and not self._proposals():
            return Research()
        with self._locked():
            return self._caught_up().research

    def _scorer(self) -> Scorer:
        """With no proposal the frozen pool serves, which saves reading the ledger."""
        study, store = self._study, self._refresh()
        if self._search or self._proposals():
            with self._locked():
                return self._scorer_of(self._caught_up())
        frozen = read_record(study / at.FACTORS, Factors) if (study / at.FACTORS).exists() else None
        # A pool of another seal may have been chosen on bars that are now the holdout's.
        members = frozen.factors if frozen and frozen.seal == store.seal.hash else []
        members = sorted(members, key=lambda it: (len(it.name), it.name))
        evaluator = self._evaluator_for(study.params.mine)
        formulas = [evaluator.language.parse(it.formula) for it in members]
        self._frozen_pool = evaluator.pool(formulas, study.params.mine.shrinkage, self._frozen_pool)
        return Scorer(evaluator, self._frozen_pool, [it.name for it in members], store.seal.causal_levels)

    def _scorer_of(self, search: OpenSearch) -> Scorer:
        research, levels = search.research, self._refresh().seal.causal_levels
        return Scorer(
            self._evaluator_for(research.charter.settings), search.pool, map(factor_name, research.pool), levels
        )

    def _valid_left(self) -> int:
        return max(self._study.params.door.valid_scores - scoring.valid_scores(self._history.own_trials()), 0)

    def _proposals_left(self) -> int:
        spent = sum(it.stage == searches.PROPOSED for it in self._history.searches())
        return max(self._study.params.door.proposals - spent, 0)

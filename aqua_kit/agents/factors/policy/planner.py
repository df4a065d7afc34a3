"""Share a run's budget among mechanisms, by the goal and by what is believed of each."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import CORRELATION, EXPLORATION, Mechanism
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.ledger.transaction import Transaction

_GOAL_BOOST = 100
_OPEN_SHARES = {EXPLORATION: 0.4, CORRELATION: 0.2}
"""Their least claims, beside 1 for all that the beliefs expect of the mechanisms that have been tried."""
_MOST_OPENING = 4
_EVENTS_A_RUN = 3


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


@dataclass(frozen=True)
class PolicyPlanner:
    vocabulary: Vocabulary
    mechanisms: Mapping[str, Mechanism]
    origin: str = "policy"

    def plan(self, transaction: Transaction, run: int, research: Research) -> m.Plan:
        goal = research.charter.settings.goal
        return self.steered(run, research, goal or "Add to the pool whatever it lacks.", self._relevance(goal), [])

    def steered(
        self, run: int, research: Research, instruction: str, relevance: Mapping[str, float], events: Iterable[str]
    ) -> m.Plan:
        """`relevance`, from 0 to 1, raises a mechanism's share. `events` are profiled first."""
        claims = {name: research.beliefs.get(name, Belief()).priority for name in self.mechanisms}
        # Effects that no mechanism foresaw keep a share, however often the looking fails.
        tried = sum(claim for name, claim in claims.items() if name in research.beliefs)
        # A third or fourth try of a mechanism seldom tells anything new.
        tried *= min(max(run - 2, 1), _MOST_OPENING)
        claims |= {name: max(claims[name], share * tried) for name, share in _OPEN_SHARES.items() if name in claims}
        claims = {name: claim * (1 + _GOAL_BOOST * relevance.get(name, 0)) for name, claim in claims.items()}
        focus = {name: round(claim / sum(claims.values()), 6) for name, claim in claims.items()}
        wanted = [self.mechanisms[name].event for name in sorted(focus, key=lambda name: -focus[name])[:5]]
        queue = dict.fromkeys([*events, *self.vocabulary.own_events, *filter(None, wanted), *self.vocabulary.events])
        unseen = [name for name in queue if name not in research.observations]
        return m.Plan(run=run, instruction=instruction, focus=focus, events=unseen[:_EVENTS_A_RUN])

    def _relevance(self, goal: str) -> dict[str, float]:
        """By the words that a mechanism shares with the goal, where rare words count most."""
        texts = {
            name: _stems(f"{name} {it.family} {it.event or ''} {it.hypothesis}") for name, it in self.mechanisms.items()
        }
        uses = Counter(stem for stems in texts.values() for stem in stems)
        shared = {
            name: sum(uses[stem] ** -0.5 for stem in sorted(stems & _stems(goal))) for name, stems in texts.items()
        }
        best = max(shared.values())
        return {name: (overlap / best) ** 3 for name, overlap in shared.items()} if best else {}

"""AgonAlpha's pending-aware tree search with progressive widening. It picks the lineage to extend."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

ROOT = 0
_EXPLORATION = 10.0
_ALPHA = 0.5
_PATIENCE = 6
"""A branch is left after this many failures in a row. A lucky formula's variations share its luck, and so would look
promising for ever.
"""


def percentile_reward(score: float, finished: Sequence[float]) -> float:
    """From 0 to 10, by mid-rank. `finished` includes the score itself."""
    return 10 * sum((other < score) + (other <= score) for other in finished) / (2 * len(finished))


@dataclass
class _Node:
    parent: int | None
    children: list[int] = field(default_factory=list)
    done: bool = False
    promising: bool = True
    # Over the subtree, this node included.
    finished: int = 0
    pending: int = 0
    rewards: float = 0.0
    failures: int = 0
    """Since its last admission."""

    @property
    def visits(self) -> int:
        return max(self.finished + self.pending, 1)


class Scheduler:
    def __init__(self, widening: float = 1.0):
        """`widening` is the root's k. Any other node has the paper's 1, or this if it is less."""
        self._widening, self._nodes = widening, [_Node(None)]

    @property
    def next_node(self) -> int:
        return len(self._nodes)

    def select(self) -> int:
        """The parent of the next node: the first that can widen, depth first by falling UCB, or else the root."""
        stack = [ROOT]
        while stack:
            index = stack.pop()
            node = self._nodes[index]
            done = [child for child in node.children if self._nodes[child].done]
            busy = index != ROOT and len(done) < len(node.children)
            k = self._widening if index == ROOT else min(self._widening, 1)
            if node.promising and not busy and len(done) < k * node.visits**_ALPHA:
                return index
            alive = (child for child in done if self._nodes[child].failures < _PATIENCE)
            stack += sorted(alive, key=lambda child: (self._ucb(self._nodes[child], node), -child))
        return ROOT

    def dispatch(self, parent: int) -> int:
        index = self.next_node
        self._nodes[parent].children.append(index)
        self._nodes.append(_Node(parent))
        for above in self.lineage(index):
            self._nodes[above].pending += 1
        return index

    def finish(self, index: int, reward: float, promising: bool = True, admitted: bool = True) -> None:
        self._nodes[index].done, self._nodes[index].promising = True, promising
        for above in self.lineage(index):
            node = self._nodes[above]
            node.pending, node.finished, node.rewards = node.pending - 1, node.finished + 1, node.rewards + reward
            node.failures = 0 if admitted else node.failures + 1

    def lineage(self, index: int | None) -> Iterator[int]:
        """A node, then its ancestors up to the root."""
        while index is not None:
            yield index
            index = self._nodes[index].parent

    @staticmethod
    def _ucb(child: _Node, parent: _Node) -> float:
        return child.rewards / child.finished + _EXPLORATION * math.sqrt(math.log(parent.visits) / child.visits)

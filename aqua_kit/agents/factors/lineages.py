"""A finished search's ledger, indexed by node for browsing.

A ledger of thousands of artifacts is hundreds of megabytes, nearly all of it trials. So only a few kinds of line are
parsed on opening, and a node's packets are parsed and checked against their hashes when it is asked for.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.packets import FORMAT, B, Packet
from aqua_kit.storage import check_format

# Keys are sorted, so this one follows the body. Quotes within a text are escaped, so no text can pass for it.
_KIND = b',"kind":"'
_OF_A_NODE = frozenset(body.kind.encode() for body in (m.Assignment, m.Proposal, m.Artifact, m.Review, m.Outcome))
_OF_A_RUN = frozenset(body.kind.encode() for body in (m.Charter, m.Survey, m.RunRecord))


@dataclass(slots=True)
class Row:
    """What it takes to draw, filter and list a node. One whose pipeline gave no artifact has no formula."""

    node: int
    parent: int
    run: int
    origin: str = ""
    mechanism: str = ""
    hypothesis: str = ""
    rationale: str = ""
    """The reason for its hypothesis, after any earlier wording of the two."""
    formula: str = ""
    given: str = ""
    """The formula as it came from outside the search, even if it could not be tested."""
    train_ic: float | None = None
    valid_ic: float | None = None
    reward: float = 0.0
    reason: str = ""
    vetoed: bool = False
    warnings: int = 0
    pooled: bool = False
    evicted_by: int | None = None

    @property
    def shown(self) -> str:
        """The formula by which a reader knows it."""
        return self.formula or self.given


@dataclass(frozen=True)
class Work:
    """The packets of one pipeline."""

    row: Row
    packets: list[Packet]

    def find(self, contract: type[B]) -> B | None:
        return next(iter(bodies(self.packets, contract)), None)


class Lineages:
    def __init__(self, path: Path, later: Iterable[Packet] = ()):
        """`later` are packets that continue the file."""
        # Held in memory, so that a rerun of the stage can't move the lines from under their offsets.
        self._path, self._content = path, path.read_bytes() + "".join(f"{it.line()}\n" for it in later).encode()
        self.rows: dict[int, Row] = {}
        self.trials = 0
        self._lines: dict[tuple[int, str], slice] = {}
        self._run_lines: list[slice] = []
        try:
            for kind, line in self._scan():
                if kind in _OF_A_NODE:
                    self._index(from_json(self._abridged(kind, line)), line)
                elif kind in _OF_A_RUN:
                    self._run_lines.append(line)
        except (ValueError, KeyError, TypeError):
            raise self._damaged() from None
        if not self._run_lines or len(self._lines) != 2 * len(self.rows):
            raise self._damaged()

    @property
    def pool(self) -> list[Row]:
        return [row for row in self.rows.values() if row.pooled]

    @property
    def charter(self) -> m.Charter:
        return self._checked(self._run_lines[0])[0].read(m.Charter)

    @cached_property
    def runs(self) -> Research:
        """The fold of the charter, the survey, the runs' records and the outcomes alone."""
        lines = sorted([*self._run_lines, *self._lines.values()], key=lambda line: line.start)
        return Research(packet for line in lines for packet in self._checked(line))

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {node: [] for node in (ROOT, *self.rows)}
        for row in self.rows.values():
            children[row.parent].append(row.node)
        return children

    def lineage(self, node: int) -> list[Row]:
        """From the top of a node's lineage down to it."""
        rows = []
        while node != ROOT:
            rows.append(self.rows[node])
            node = self.rows[node].parent
        return rows[::-1]

    def work(self, node: int) -> Work:
        outcome = self._lines[node, m.Outcome.kind]
        opening = f'{{"address":"{self._checked(outcome)[0].transaction}#0"'.encode()
        whole = slice(self._content.rfind(opening, 0, outcome.stop), outcome.stop)
        return Work(self.rows[node], self._checked(self._lines[node, m.Assignment.kind]) + self._checked(whole))

    def _scan(self) -> Iterator[tuple[bytes, slice]]:
        """The kind and place of each line but the trials, which are only counted."""
        content, start, size, skip = self._content, 0, len(self._content), len(_KIND)
        while start < size:
            stop = content.index(b"\n", start)
            kind = content.rindex(_KIND, start, stop) + skip
            if content[kind : kind + 6] == b'trial"':
                self.trials += 1
            else:
                yield content[kind : content.index(b'"', kind)], slice(start, stop)
            start = stop + 1

    def _abridged(self, kind: bytes, line: slice) -> bytes:
        """Most of an artifact is the tournament's losers, which no row needs."""
        text = self._content[line]
        if kind != m.Artifact.kind.encode():
            return text
        return text[: text.index(b',"rejected":[')] + text[text.rindex(b',"reversed":') :]

    def _index(self, packet: dict[str, Any], line: slice) -> None:
        check_format(packet["format"], FORMAT, self._path)
        body, kind = packet["body"], packet["kind"]
        if kind == m.Proposal.kind:  # it names no node, and its transaction does
            row = self.rows[int(packet["address"].rpartition("-")[2].partition("#")[0])]
            row.rationale = f"{row.hypothesis} {row.rationale} {body['reason']}".strip()
            row.origin, row.hypothesis = packet["origin"], body["hypothesis"]
            return
        if kind == m.Assignment.kind:
            if body["parent"] != ROOT and body["parent"] not in self.rows:
                raise self._damaged()
            given = body["idea"]["formula"] if body.get("idea") else ""
            self.rows[body["node"]] = Row(body["node"], body["parent"], body["run"], given=given)
        row = self.rows[body["node"]]
        if kind == m.Artifact.kind:
            row.formula, row.train_ic = body["formula"], body["evidence"]["ic"]
            row.valid_ic = body["evaluation"]["valid"]["ic"] * (-1 if body["reversed"] else 1)
        elif kind == m.Review.kind:
            row.vetoed, row.warnings = bool(body["fabrication"]), len(body["warnings"])
        else:
            self._lines[row.node, kind] = line
        if kind == m.Outcome.kind:
            row.mechanism, row.reward, row.reason = body["mechanism"] or "", body["reward"], body["reason"]
            row.pooled = body["admitted"]
            for node in m.nodes_evicted(body["evicted"]):
                self.rows[node].pooled, self.rows[node].evicted_by = False, row.node

    def _checked(self, lines: slice) -> list[Packet]:
        try:
            packets = [Packet.model_validate(from_json(line)) for line in self._content[lines].splitlines()]
        except ValueError:
            raise self._damaged() from None
        links = [packet.previous for packet in packets[:1]] + [packet.hash for packet in packets]
        if not packets or any(it != it.chained(link, it.status) for it, link in zip(packets, links, strict=False)):
            raise self._damaged()
        return packets

    def _damaged(self) -> IntegrityError:
        return IntegrityError(f"{self._path} is damaged. Restore it with `dvc checkout`, or run `dvc repro`.")

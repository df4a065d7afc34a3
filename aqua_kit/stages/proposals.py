"""What outside agents and people have proposed, as it is kept in `proposals/` for `mine` and `train` to replay."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from aqua_kit.agents.factors.messages import Assignment, Idea
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.packets import OUTSIDE, Packet
from aqua_kit.market.anonymity import anonymous_record
from aqua_kit.storage import Record, check_format, later_keys, write_text

R = TypeVar("R", bound=Record)


class Proposed(Record):
    """A line of proposals/mine.jsonl."""

    format: int = 1
    idea: Idea
    parent_formula: str | None = None

    def placed(self, research: Research) -> Idea:
        """Another seed or setting gives other nodes, so the parent is found by its formula."""
        nodes = [node for node, it in research.artifacts.items() if it.formula == self.parent_formula]
        parent = self.idea.parent if self.idea.parent in nodes else min(nodes, default=ROOT)
        return self.idea.model_copy(update={"parent": parent, "origin": outside(self.idea.origin)})


def outside(name: str) -> str:
    """The origin of what this agent or person proposes. No name passes for one of the study's own roles."""
    return OUTSIDE + name.removeprefix(OUTSIDE)


def read_proposals(path: Path, model: type[R], symbols: tuple[str, ...]) -> list[R]:
    """As agents may see them. The file alone keeps the symbols and dates in their words."""
    proposals = []
    for number, line in enumerate(_lines(path), 1):
        try:
            if line.strip():
                content = json.loads(line)
                check_format(content.get("format"), model.model_fields["format"].default, path)
                proposals.append(anonymous_record(model.model_validate(content), symbols))
        except (ValueError, AttributeError) as error:
            damaged = f"{path}, line {number}, is not a proposal. Restore it from git, or delete the line."
            raise IntegrityError(later_keys(error, path) or damaged) from None
    return proposals


def add_proposal(path: Path, proposal: Record) -> None:
    """The caller holds the door's lock."""
    kept = [line.decode("utf-8-sig") for line in _lines(path) if line.strip()]
    new = json.dumps({"format": 1} | proposal.model_dump(mode="json", exclude_defaults=True))
    write_text(path, "".join(f"{line}\n" for line in [*kept, new]))


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines() if path.exists() else []


def split_ledger(packets: Sequence[Packet]) -> tuple[list[Packet], list[list[Packet]]]:
    """A ledger's built-in search, and the packets of each outside proposal that followed it."""
    starts = [
        place
        for place, packet in enumerate(packets)
        if packet.kind == Assignment.kind and (packet.body.get("idea") or {}).get("origin", "").startswith(OUTSIDE)
    ]
    built_in, *proposals = (list(packets[start:stop]) for start, stop in pairwise([0, *starts, len(packets)]))
    return built_in, proposals

"""All that the ledger says of one node, and two nodes side by side."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from markupsafe import Markup

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.lineages import Lineages, Row, Work
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.ledger.chain import bodies
from aqua_kit.sandbox.scores import Simulation, Trial
from aqua_kit.views import formatting
from aqua_kit.views.markup import render

_CRITERIA = {
    "adds_nothing": "it adds too little to the pool",
    "fails_out_of_sample": "it does not hold on valid",
    "outside_event": "it is no stronger inside its event",
    "restates_baseline": "it restates a simple baseline",
    "part_is_better": "a part of it does better",
}


@dataclass(frozen=True)
class Scores:
    """A formula's figures, with the sign that it is written with."""

    name: str
    train: Trial
    valid: Trial
    book: Simulation

    @classmethod
    def of(cls, artifact: m.Artifact) -> "Scores":
        valid, book = artifact.evaluation.valid, artifact.book
        if artifact.reversed:
            valid = valid.model_copy(update={key: -getattr(valid, key) for key in ("ic", "t", "gain", "gain_t")})
            book = book.model_copy(update={"sharpe_gross": -book.sharpe_gross, "sharpe_net": book.sharpe_net_reversed})
        return cls(factor_name(artifact.node), artifact.evidence, valid, book)


def fate(row: Row) -> str:
    if row.pooled:
        return "in the pool"
    if row.evicted_by:
        return f"admitted, then evicted for {factor_name(row.evicted_by)}"
    return in_words(row.reason)


def in_words(reason: str) -> str:
    """An outcome's reason."""
    criteria = [_CRITERIA[key] for key in reason.split(", ") if key in _CRITERIA]
    return f"refuted: {', and '.join(criteria)}" if criteria else reason


def difference(before: str, after: str) -> list[tuple[str, str]]:
    """Runs of text, each marked `del`, `ins` or `span` for unchanged."""
    old, new = (re.findall(r"[\w.]+|\s+|.", text) for text in (before, after))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    # Unrelated formulas share brackets and commas, and marking around those helps nobody.
    kept = sum(len(word) for block in matcher.get_matching_blocks() for word in old[block.a : block.a + block.size])
    if kept < min(len(before), len(after)) / 2:
        return [("del", before), ("ins", after)]
    runs = []
    for change, a, b, c, d in matcher.get_opcodes():
        runs += [("span", old[a:b])] if change == "equal" else [("del", old[a:b]), ("ins", new[c:d])]
    return [(tag, "".join(tokens)) for tag, tokens in runs if tokens]


def record(lineages: Lineages, node: int, ic: str, with_packets: bool = True, weight: float | None = None) -> Markup:
    """`ic` is what the study calls its IC, and `weight` is the node's in the frozen pool."""
    work = lineages.work(node)
    row, artifact, first = work.row, work.find(m.Artifact), work.find(m.Proposal)
    proposal = artifact.proposal if artifact else first
    parent = lineages.rows.get(row.parent)
    verb = "proposed by" if row.origin == "policy" or ":" in row.origin else "from"
    return render(
        "record",
        row=row,
        ic=ic,
        fate=fate(row),
        proposal=proposal,
        first=first,
        author=f"{verb} {origin(work)}",
        weight=weight,
        criteria=[_CRITERIA.get(key, key) for key in proposal.refuted_if] if proposal else [],
        artifact=artifact,
        scores=artifact and Scores.of(artifact),
        review=work.find(m.Review),
        parent=parent,
        changes=difference(parent.formula, row.formula) if parent and parent.formula and row.formula else [],
        tournament=_tournament(work),
        packets=[(packet, json.dumps(packet.body, indent=1, ensure_ascii=False)) for packet in work.packets]
        * with_packets,
    )


def origin(work: Work) -> str:
    """Who proposed a node, or where its formula was taken from."""
    assignment = work.find(m.Assignment)
    if idea := assignment and assignment.idea:
        if idea.source:
            return "{1} of {0}".format(*idea.source)
        if idea.pooled is not None:
            return "an earlier study"
    return formatting.author(work.row.origin)


def _tournament(work: Work) -> list[tuple[str, Trial | None, str]]:
    """Each formula with its trial, if it had one, and its result: the winner, and then the rest by gain."""
    entry = work.find(m.Entry)
    if entry is None:
        return []
    trials = bodies((packet for packet in work.packets if packet.recipient == m.MINER), Trial)
    reasons = {it.formula: re.sub(r", with a gain of \S+ in", "; from", it.reason) for it in entry.rejected}
    tried = [
        (trial.formula, trial, "winner" if trial.formula == entry.winner else _reason(trial.formula, reasons))
        for trial in sorted(trials, key=lambda trial: (trial.formula != entry.winner, -abs(trial.gain)))
    ]
    untried = [it for it in entry.rejected if not any(trial.formula.startswith(it.formula) for trial in trials)]
    return [*tried, *((it.formula, None, it.reason) for it in untried)]


def _reason(formula: str, reasons: dict[str, str]) -> str:
    """A rejection may keep only the start of a long formula."""
    return reasons.get(formula) or next((why for start, why in reasons.items() if formula.startswith(start)), "")


def comparison(lineages: Lineages, nodes: Sequence[int], correlation: float | None) -> Markup:
    rows = [lineages.rows[node] for node in nodes]
    artifacts = [lineages.work(node).find(m.Artifact) for node in nodes]
    one, other = (lineages.lineage(node) for node in nodes)
    return render(
        "comparison",
        rows=rows,
        fates=[fate(row) for row in rows],
        scores=[Scores.of(artifact) for artifact in artifacts if artifact],
        changes=difference(rows[0].formula, rows[1].formula),
        ancestor=next((a for a, b in reversed([*zip(one, other, strict=False)]) if a is b), None),
        correlation=correlation,
    )

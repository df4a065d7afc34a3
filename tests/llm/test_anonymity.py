"""No prose of a user or an outside agent reaches a model with its symbols or dates."""

import asyncio
import json
import re

import pytest

import aqua_kit as aq
from aqua_kit.errors import DataError
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.study.door.door import Door
from aqua_kit.study.door.server import server as mcp_server
from tests.door.test_mcp import session
from tests.markets import ohlcv
from tests.studies import bare_study

FRAME = ohlcv(500, 12, reversal=0.2)
TELLING = re.compile(r"S00\d\d|201\d")
IDEA = {
    "hypothesis": "S0003 fell on 2016-03-01.",
    "reason": "As S0004 did in May 2015.",
    "mechanism": "S0005_crash_2016",
    "formula": "ts_mean(volume, 3) / volume",
}
DIFF = {"hypothesis": "It overfits S0006 in 2016.", "diff": {"optim.lr": 0.004}}


def prose(value):
    """The texts of some JSON, as its numbers may look like years."""
    if isinstance(value, dict):
        return " ".join(map(prose, [*value, *value.values()]))
    return " ".join(map(prose, value)) if isinstance(value, list) else value if isinstance(value, str) else ""


@pytest.fixture
def folder(server, tmp_path):
    search = {"runs": 1, "pipelines": 1, "candidates": 2, "roles": dict.fromkeys(["plan", "propose", "review"], "m")}
    settings = {"mine": search, "llm": {"models": {"m": {"url": server.url, "model": "tiny"}}}}
    seal(folder := bare_study(tmp_path / "it", FRAME, label={"horizon": 1}, train={"enabled": True}, **settings))
    return folder


def told(server):
    return prose([json.loads(request["messages"][1]["content"]) for request in server.requests])


def test_a_formulas_name_is_blanked(folder, server):
    (folder / "research/formulas.csv").write_text("name,formula\nS0007_gap_2015,-returns\n")
    mine(folder)
    assert "Higher values of [symbol]_gap_[date] are" in told(server) and not TELLING.search(told(server))


def test_a_proposal_is_blanked_when_it_comes_and_when_it_is_replayed(folder, server):
    study = aq.open_study(folder)
    first = study.propose(IDEA)
    assert "[symbol] fell on [date]." in told(server) and "As [symbol] did in May [date]." in told(server)
    asked = len(server.requests)
    assert study.propose(IDEA).equals(first)
    assert "[symbol]_crash_[date]" in mine(folder).research.beliefs
    assert len(server.requests) == asked and not TELLING.search(told(server))
    [line] = (folder / "proposals/mine.jsonl").read_text().splitlines()
    assert json.loads(line)["idea"]["hypothesis"] == IDEA["hypothesis"]


def test_one_agent_reads_anothers_words_blanked(folder):
    door = Door(folder)
    formula, diff = door.propose([IDEA, DIFF], origin="desk S0008")
    assert door.propose([IDEA, DIFF], origin="desk S0008") == [formula, diff]
    read = prose([door.brief(), door.factors(), door.lineage(formula["name"]), door.next_parent(), door.variants()])
    assert "[symbol] fell on [date]." in read and "It overfits [symbol] in [date]." in read
    assert not TELLING.search(read)


def test_a_text_that_grows_when_it_is_blanked_still_fits(folder):
    [row] = Door(folder).propose(IDEA | {"hypothesis": "2016 " * 120, "mechanism": "2016_" * 16})
    assert row["name"] and not row["error"]
    mine(folder)


def test_an_error_names_no_symbol_to_an_agent(folder, monkeypatch):
    def fail(self):
        raise DataError("S0003 has no price on 2016-03-01.")

    monkeypatch.setattr(Door, "_research", fail)
    [answer] = asyncio.run(session(mcp_server(folder), [("factors", {})]))[1]
    assert "[symbol] has no price on [date]." in answer.content[0].text

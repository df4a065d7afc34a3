"""The official client calls every tool."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pandas as pd
import psutil
from mcp import Client, StdioServerParameters
from mcp.types import Implementation

from aqua_kit.runtime import folder as at
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.study.door.server import server
from tests.door.ideas import BARS, DIFF, GOOD, NOISE, SETTINGS, market
from tests.studies import bare_study, environment, set_params

CALLS = [
    ("brief", {}),
    ("evaluate", {"formulas": [GOOD["formula"], "-returns", "rank(clse)", 7]}),
    ("propose", {"ideas": [GOOD, NOISE | {"parent": "f1"}, {"formula": "close"}, DIFF]}),
    ("evaluate", {"formulas": ["ts_mean(f4, 2)"], "valid": False}),
    ("factors", {}),
    ("lineage", {"name": "f5"}),
    ("next_parent", {}),
    ("variants", {}),
    ("brief", {}),
    ("lineage", {"name": "f99"}),
]


async def session(target, calls=CALLS):
    async with Client(target, client_info=Implementation(name="Test agent", version="1")) as client:
        tools = (await client.list_tools()).tools
        return tools, [await client.call_tool(name, arguments) for name, arguments in calls]


def answered(folder):
    set_params(folder, train={"enabled": True})
    return asyncio.run(session(server(folder)))


def test_every_tool_answers_the_same_bytes_whatever_test_and_the_holdout_hold(study, tmp_path):
    tools, answers = answered(study.folder)
    assert {it.name for it in tools} == {name for name, _ in CALLS} and all(it.description for it in tools)
    assert [it.is_error for it in answers] == [False] * (len(CALLS) - 1) + [True]
    assert "There are f1 to f5" in answers[-1].content[0].text
    scores, proposed = (answers[place].structured_content["result"] for place in (1, 2))
    assert [bool(it["error"]) for it in scores] == [False, False, True, True]
    assert list(scores[0]) == study.evaluate("close").reset_index().columns.tolist()
    assert [it["outcome"] for it in proposed] == ["admitted", "adds_nothing", "", "queued"]
    assert study.artifacts.loc["f4", "origin"] == "outside:Test-agent"

    told = [it.model_dump_json() for it in [*tools, *answers]]
    assert not re.search(r"S00\d\d|20\d\d-\d\d", "".join(told)) and "Why [symbol] fell on [date]" in told[len(tools)]
    exact = study.trials.query("split == 'valid'")[["ic", "t", "gain", "gain_t"]].abs().stack()
    figures = {float(it) for it in re.findall(r"\d+\.\d{5,}", "".join(told))}
    assert figures and not figures & set(exact)

    later = BARS["timestamp"] >= at.StudyFolder(study.folder).params.splits.test
    twin = bare_study(tmp_path / "twin", pd.concat([BARS[~later], market(seed=7)[later]]), **SETTINGS)
    seal(twin), mine(twin)
    assert at.StudyFolder(twin).seal().hash != at.StudyFolder(study.folder).seal().hash
    assert [it.model_dump_json() for part in answered(twin) for it in part] == told


def test_an_error_about_the_studys_own_files_names_no_date(study):
    memory = json.loads((study.folder / at.MEMORY).read_bytes()) | {"last_bar": "2031-01-02"}
    (study.folder / "research/memory.json").write_text(json.dumps(memory))
    [answer] = asyncio.run(session(server(study.folder), CALLS[:1]))[1]
    assert answer.is_error and "up to [date]" in answer.content[0].text


def test_the_command_serves_on_stdio_and_a_kill_loses_no_answered_call(study):
    command = str(Path(sys.executable).with_name("aqua-kit"))
    target = StdioServerParameters(
        command=command, args=["mcp", str(study.folder), "--origin", "ada"], env=environment()
    )

    async def killed():
        async with Client(target) as client:
            answers = [await client.call_tool(*call) for call in CALLS[1:3]]
            [process] = [it for it in psutil.Process().children() if str(study.folder) in it.cmdline()]
            process.kill()
            return [it.structured_content["result"] for it in answers]

    _, proposed = asyncio.run(killed())
    assert proposed[0]["admitted"] and len(study.trials.query("stage == 'user'")) == 4
    assert study.artifacts.loc["f4":, "origin"].tolist() == ["outside:ada"] * 2
    assert study.ask("brief")["budget_left"] == {"valid_scores": 198, "proposals": 198}

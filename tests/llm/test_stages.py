"""What a stage does about its models as a whole: the estimate, the spending, and a run of useless replies."""

import json
import re
import shlex
import sys

import pytest

from aqua_kit.agents.llm.record import tokens_in
from aqua_kit.agents.llm.useless import IN_A_ROW
from aqua_kit.errors import ModelError
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.runtime.params import Params
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.progress import REPLY_TOKENS, estimate
from aqua_kit.stages.seal import seal
from tests.llm.asking import replies
from tests.llm.server import PROPOSAL, completion, task_of
from tests.markets import ohlcv
from tests.studies import bare_study, contents, set_params

FRAME = ohlcv(600, 20, reversal=0.2)
STAGES = ("mine", "train", "leap")
SEARCH = {"runs": 1, "pipelines": 8, "in_flight": 3, "candidates": 2, "roles": {"propose": "m"}}
EVERY_ROLE = {stage: dict.fromkeys(dict(Params.model_fields[stage].default.roles), "m") for stage in STAGES}


@pytest.fixture
def study_of(server, tmp_path):
    def study_of(name="it", model=None, llm=None, **settings):
        llm = {"models": {"m": model or {"url": server.url, "model": "tiny"}}} | (llm or {})
        seal(study := bare_study(tmp_path / name, FRAME, label={"horizon": 1}, llm=llm, **{"mine": SEARCH} | settings))
        return study

    return study_of


def junk_for(task):
    return lambda path, headers, request: completion("I would rather not.") if task_of(request) == task else None


@pytest.mark.parametrize(("task", "pipelines"), [("Proposal", 8), ("Formulas", 8), ("Formulas", 2)])
def test_a_run_of_useless_replies_stops_the_stage_and_is_not_kept(server, study_of, task, pipelines):
    clean, study = (study_of(name, mine=SEARCH | {"pipelines": pipelines}) for name in ("clean", "it"))
    mine(clean)
    server.act = junk_for(task)
    tries = 3 * min(pipelines, IN_A_ROW)
    with pytest.raises(ModelError, match=f"tiny was asked for {task}, .* in {tries} tries in a row.*Invalid JSON"):
        mine(study)
    assert not (study / at.FACTORS).exists()
    assert not [path for path in replies(study / "replies/mine") if "rather not" in path.read_text()]
    server.act = junk_for(None)
    mine(study)
    assert contents(study / "results/mine") == contents(clean / "results/mine")


def test_a_few_useless_replies_are_part_of_the_record_and_replay(server, study_of):
    study = study_of(mine=SEARCH | {"in_flight": 1})
    server.script = [completion("no")] * 3 * (IN_A_ROW - 1)
    reasons = [it.reason for it in mine(study).research.outcomes.values()]
    assert reasons.count("no usable proposal") == IN_A_ROW - 1
    first, server.requests = contents(study / "results/mine"), []
    set_params(study, llm={"max_calls": 0})
    mine(study)
    assert (contents(study / "results/mine"), server.requests) == (first, [])


def test_a_search_that_the_caps_cannot_cover_sends_nothing(server, study_of, capsys):
    study = study_of(llm={"max_calls": 5, "max_tokens": 5})
    needed = estimate(at.StudyFolder(study).params, "mine")
    with pytest.raises(ModelError, match=f"max_calls to at least {needed.calls} and llm.max_tokens to at least"):
        mine(study)
    assert server.requests == []
    set_params(study, llm={"max_calls": needed.calls, "max_tokens": needed.tokens})
    mine(study)
    shown, calls = capsys.readouterr().err, len(server.requests)
    assert f"mine may need {needed.calls} calls" in shown
    assert re.findall(r"\((\d+) calls, ([\d,]+) tokens\)", shown)[-1] == (str(calls), f"{100 * calls:,}")


def test_a_raised_cap_resumes_the_search_and_counts_its_trials_once(server, study_of):
    study = study_of(mine=SEARCH | {"in_flight": 1})
    server.script = [None] * 7 + [(401, "", {})]
    with pytest.raises(ModelError, match="HTTP 401"):
        mine(study)
    set_params(study, llm={"max_calls": 500, "timeout": 9, "models": {"m": {"max_reply_tokens": 999}}})
    trials = mine(study).research.trials
    assert [it.trials for it in History(at.StudyFolder(study)).searches()] == [trials]


def test_the_estimates_cover_what_a_search_asks(server, study_of):
    search = {"runs": 2, "pipelines": 3, "in_flight": 1, "roles": EVERY_ROLE["mine"]}
    study = study_of(mine=search, leap={"enabled": True, "cycles": 2, "roles": EVERY_ROLE["leap"]})
    for stage in (mine, leap):
        server.requests = []
        stage(study)
        needed = estimate(at.StudyFolder(study).params, stage.__name__)
        tokens = sum(tokens_in(it["messages"]) + REPLY_TOKENS for it in server.requests)
        assert needed.calls / 2 <= len(server.requests) <= needed.calls
        assert needed.tokens / 3 <= tokens <= needed.tokens


def test_the_default_caps_cover_the_default_budgets_with_room_for_repairs(server):
    splits = {"valid": "2020-01-01", "test": "2021-01-01", "holdout": "2022-01-01"}
    llm = {"models": {"m": {"url": server.url, "model": "tiny"}}}
    params = Params.model_validate({"splits": splits, "llm": llm} | {it: {"roles": EVERY_ROLE[it]} for it in STAGES})
    calls, tokens = map(sum, zip(*(estimate(params, stage) for stage in STAGES), strict=True))
    assert calls * 1.5 <= params.llm.max_calls <= calls * 4
    assert tokens * 1.5 <= params.llm.max_tokens <= tokens * 4


def test_the_scheduler_drives_a_command_and_a_stranger_replays_without_it(study_of, tmp_path, monkeypatch):
    answers = [{"formulas": ["ts_sum(returns, 2)"]}, PROPOSAL]
    (script := tmp_path / "agent.py").write_text(f"""import sys
print({list(map(json.dumps, answers))}['"title": "Proposal"' in sys.stdin.read()])""")
    monkeypatch.setenv("AQUA_KIT_COMMAND_M", shlex.join([sys.executable, "-S", str(script)]))
    study = study_of(model={"provider": "command", "model": "coder"}, mine=SEARCH | {"pipelines": 2})
    assert [it.mechanism for it in mine(study).pool.factors] == ["overreaction"]
    first = contents(study / "results/mine")
    monkeypatch.delenv("AQUA_KIT_COMMAND_M")
    mine(study)
    assert contents(study / "results/mine") == first
    assert b'"origin":"model:coder"' in first["ledger.jsonl"]

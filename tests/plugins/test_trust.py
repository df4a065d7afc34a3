"""A stranger's study runs none of its code unless the reader says that they trust it."""

import asyncio

import pytest
from typer.testing import CliRunner

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.errors import UntrustedError
from aqua_kit.evidence import pins
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.study.door.server import server
from tests.plugins.study import CODE, MARKET, write
from tests.studies import edit, run
from tests.views.texts import said, tab

PANEL = aq.read_panel(MARKET)
IDEA = {"hypothesis": "Losers recover.", "formula": "-smooth(returns, 4)"}
NEED_CODE = {
    "evaluate": lambda study: study.evaluate("smooth(returns, 5)"),
    "propose": lambda study: study.propose(IDEA),
    "ask": lambda study: study.ask("brief"),
    "backtest": lambda study: study.backtest(),
    "signal": lambda study: study.signal(PANEL),
    "weights": lambda study: study.weights(PANEL, "model"),
    "orders": lambda study: study.orders(PANEL, {}),
    "monitor": lambda study: study.monitor(PANEL),
    "decay": lambda study: study.decay(PANEL),
}
TABLES = ("factors", "artifacts", "trials", "variants", "leaps", "verdict")


@pytest.fixture
def marks(finished, tmp_path, monkeypatch):
    """The files that have been run."""
    (place := tmp_path / "marks").mkdir()
    monkeypatch.setenv("MARKS", str(place))
    return lambda: {it.name for it in place.iterdir()}


def test_every_method_is_either_tried_here_or_runs_the_study():
    methods = {name for name in dir(aq.Study) if not name.startswith("_")}
    assert methods == {*NEED_CODE, *TABLES, "lineage", "verify", "publish", "explore", "run", "execute"}


@pytest.mark.parametrize("use", NEED_CODE)
def test_what_needs_the_code_asks_for_trust(folder, marks, use):
    with pytest.raises(aq.AquaError, match="pass --trust"):
        NEED_CODE[use](aq.open_study(folder))
    assert not marks()


def test_reading_runs_nothing_even_with_proposals_to_replay(folder, marks, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.delenv("MARKS")
        aq.open_study(folder, trust=True).propose(IDEA)
    study = aq.open_study(folder)
    assert "The pool has" in repr(study) and len(study.lineage("f1")) == 1
    assert all(getattr(study, name) is not None for name in TABLES)
    assert "left out" in capsys.readouterr().err
    tabs = study.explore().tabs
    for place in range(len(tabs.children)):
        tabs.selected_index = place
    assert not marks()


def test_the_explorer_shows_a_strangers_strategy_and_notes_changed_code(folder, marks):
    explorer = aq.open_study(folder).explore()
    assert "Sharpe" in tab(explorer, "Strategy").returns.outputs[0]["data"]["text/plain"]
    assert "stale" not in said(explorer, "Strategy")
    (path := folder / "plugins/operators.py").write_text(f"{path.read_text()}\nSPARE = 1\n")
    assert "plugins/operators.py has changed" in said(aq.open_study(folder).explore(), "Lineages")
    assert not marks()


def test_the_door_does_not_run_the_search_for_a_stranger(folder, marks):
    (folder / "results/mine/ledger.jsonl").unlink()
    with pytest.raises(UntrustedError):
        aq.open_study(folder).propose({"hypothesis": "Losers recover.", "formula": "-returns"})
    assert not marks()


def test_the_mcp_server_asks_for_trust(folder, marks):
    with pytest.raises(Exception, match="pass --trust"):
        asyncio.run(server(folder).call_tool("brief", {}))
    assert not marks()
    asyncio.run(server(folder, trusted=True).call_tool("brief", {}))
    assert marks() == {"operators", "features"}


def test_commands_run_it_only_with_the_flag(folder, marks, monkeypatch):
    monkeypatch.chdir(folder)
    MARKET.to_parquet(later := folder.parent / "later.parquet")
    (folder.parent / "idea.json").write_text(str(IDEA).replace("'", '"'))
    commands = ["eval last_fall", "ask brief", "propose ../idea.json", "brain simulate last_fall"]
    commands += [f"orders --capital 1e6 --data {later}", f"monitor --data {later}"]
    for command in commands:
        assert isinstance(CliRunner().invoke(app, command).exception, UntrustedError), command
    for command in ("upgrade", "qlib export", "brain export"):
        done = CliRunner().invoke(app, command)
        assert not done.exit_code and ("the study's own last_fall, smooth" in done.output or command == "upgrade")
    assert not marks()
    for command in commands:
        assert not CliRunner().invoke(app, f"{command} --trust").exit_code, command
    assert marks() == set(CODE)


def test_verify_checks_the_rest_and_names_what_it_skipped(folder, marks):
    checks = aq.open_study(folder).verify()
    assert checks.query("status == 'ok'").index.tolist() == ["seal", "ledgers", "looks", "notebooks", "site"]
    assert "--trust" in checks.loc["plugins", "detail"]
    assert checks.loc["factors", "detail"] == "skipped, since it needs the operator smooth."
    assert "were scored again. Another" in checks.loc["trials", "detail"]
    assert not marks()
    assert set(aq.open_study(folder, trust=True).verify()["status"]) == {"ok"}
    assert marks() == set(CODE)


def test_verify_sees_other_code_without_running_it(folder, marks):
    write(folder, operators=CODE["operators"].replace("span", "com"))
    with pytest.raises(aq.AquaError, match="FAILED plugins: .* other code than is now in plugins/operators.py"):
        aq.open_study(folder).verify()
    for file in ("mine/factors.json", "train/model.json", "leap/portfolios.json", "trade/strategy.json"):
        edit(folder / "results" / file, "plugins", to=lambda old: old | StudyFolder(folder).plugins.pins(["operator"]))
    with pytest.raises(aq.AquaError, match="FAILED ledgers: .* names other plug-ins"):
        aq.open_study(folder).verify()
    for path in (folder / "plugins").iterdir():
        path.unlink()
    with pytest.raises(aq.AquaError, match="FAILED ledgers: .* other code"):
        aq.open_study(folder).verify()
    assert not marks()


def test_the_site_says_what_it_could_not_draw(folder, marks):
    def site_check(trust):
        return CHECKS["site"](Audit(StudyFolder(folder, trust)))

    site, note = aq.open_study(folder).publish(), "no tear sheet here, since that needs the operator smooth"
    assert note in (site / "f1.html").read_text() and site_check(False).status == "ok"
    assert StudyFolder(folder).plugins.hashes["plugins/policies.py"] in (site / "index.html").read_text()
    assert not marks()
    assert note not in (aq.open_study(folder, trust=True).publish() / "f1.html").read_text()
    assert (site_check(False).status, site_check(True).status) == ("unchecked", "ok")


def test_git_and_dvc_run_nothing_that_lies_in_the_folder(folder, marks, tmp_path):
    run("git", "init", "-q", cwd=folder)
    run("dvc", "init", "-q", cwd=folder)
    (folder / ".gitattributes").write_text("* filter=own\n")
    run("git", "add", "params.yaml", cwd=folder)
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a", cwd=folder)
    for key in ("core.fsmonitor", "filter.own.clean"):
        run("git", "config", key, f'touch "$MARKS/{key}"; cat', cwd=folder)
    (hook := folder / ".git/hooks/post-index-change").write_text('#!/bin/sh\ntouch "$MARKS/hook"\n')
    hook.chmod(0o755)
    (folder / "params.yaml").touch()
    (folder / "dvc.py").write_text('import os; open(os.environ["MARKS"] + "/dvc.py", "w")')
    (folder / "dvc.lock").write_text("schema: '2.0'\nstages: {}\n")
    study = StudyFolder(folder)
    assert pins.commit(study).endswith("not committed") and pins.stale_stages(study) == set()
    assert not marks()

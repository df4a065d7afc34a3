import re
import sys

import pandas as pd
import pytest

from aqua_kit.cli import main
from aqua_kit.runtime.params import Params, defaults_for, parse_assignments
from aqua_kit.stages.seal import seal
from aqua_kit.storage import parse_yaml
from tests.markets import ohlcv, panel_of, walk
from tests.studies import ROOT, bare_study, contents, run

FRAME = ohlcv(400, 8, reversal=0.3)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs aqua-kit in a folder that holds bars.csv, and gives what it printed or its error message."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("bars.csv", index=False)

    def command(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["aqua-kit", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        assert isinstance(stop.value.code, str) if fails else not stop.value.code, stop.value.code
        return stop.value.code if fails else capsys.readouterr().out

    return command


def test_inspect_shows_how_each_column_was_read(command):
    FRAME.rename(columns={"close": "Settle"}).assign(factor=1, note="\x1b[2J").to_csv("odd.csv", index=False)
    shown = command("inspect", "odd.csv", "--set", "data.columns.close=Settle")
    for line in ["8 symbols and 400 1-day bars", "Settle     ->  close", "approximate vwap"]:
        assert line in shown
    assert re.search(r"note +->.* group", shown) and "\x1b" not in shown


def test_eval_takes_a_formula_that_starts_with_a_minus(command):
    shown = command("eval", "-returns", "--data", "bars.csv", "--set", "label.horizon=1")
    assert float(shown.split("rank_ic")[1].split()[0]) > 0.15


def test_eval_in_a_study_uses_train_and_valid_and_is_counted(command, tmp_path, monkeypatch):
    study = bare_study(tmp_path / "study", FRAME)
    monkeypatch.chdir(study / "research")
    assert "Run `dvc repro`" in command("eval", "close", fails=True)
    seal(study)
    command("eval", "-returns")
    shown = command("eval", "close")
    assert [line.split()[0] for line in shown.splitlines() if line.endswith("100%")] == ["train", "valid"]
    assert "Your 4 trials" in shown
    assert "can leak later splits" in shown


def test_the_synthetic_market_is_always_labelled(command):
    small = ["--set", "data.synthetic.bars=100"]
    assert command("inspect", "synthetic", *small).startswith("This market is synthetic.")
    assert command("eval", "basis", "--data", "synthetic", *small).startswith("This market is synthetic.")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--data", "nowhere.csv"], "nowhere.csv does not exist"),
        (["--data", "no_close.csv"], "no close column"),
        (["--data", "no_close.csv"], "Give it to `init` or `inspect` as `--set data.KEY=VALUE`"),
        (["--data", "clash.csv"], "duplicates that disagree"),
        (["--data", "short.csv"], "Too little history"),
        (["--data", "nowhere.csv", "--set", "label.horizn=3"], "Unknown key label.horizn. Did you mean label.horizon?"),
        (["--set", "label.horizon=0"], "label.horizon is 0"),
        (["--set", "workers=true"], "workers is True"),
        (["--set", "mine.events.x=bad("], "x is no formula"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--set", "data=x"], "data.KEY=VALUE"),
        (["--set", "mine.roles.review=gpt"], "neither `policy` nor a name under llm.models"),
        (["--set", "llm.models.a.url=https://me:secret@x/v1", "--set", "llm.models.a.model=a"], "keep secrets out"),
        (["--data", "bars.csv", "--set", "splits.valid=2030-01-01"], "in that order"),
        (["--data", "bars.csv", "--set", "splits.valid=soon"], "should be a date"),
    ],
)
def test_init_with_bad_input_says_why_and_writes_nothing(command, tmp_path, arguments, says):
    FRAME.drop(columns="close").to_csv("no_close.csv")
    FRAME.iloc[[0, 0]].assign(close=[1, 2]).to_csv("clash.csv")
    FRAME[:400].to_csv("short.csv")
    assert says in command("init", "study", *arguments, fails=True)
    assert not (tmp_path / "study").exists()


def test_init_takes_data_from_the_folder_above_with_its_facts(command, tmp_path):
    (tmp_path / "groups.csv").write_text("symbol,sector\nS0001,banks\n")
    command("init", "study", "--data", ".", "--set", "data.sectors=groups.csv")
    panel = seal(tmp_path / "study").panel
    assert (panel.shape, panel.sectors[1]) == ((320, 8), "banks")


def test_init_never_touches_a_folder_in_use(command, tmp_path):
    before = contents(tmp_path)
    assert "not an empty folder" in command("init", ".", "--data", "bars.csv", fails=True)
    assert contents(tmp_path) == before


def test_bad_formulas_stages_and_params_are_named(command, tmp_path, monkeypatch):
    assert "Did you mean close?" in command("eval", "rank(clse)", "--data", "bars.csv", fails=True)
    assert "not in a study" in command("run", "seal", fails=True)
    monkeypatch.chdir(study := bare_study(tmp_path / "study", FRAME))
    assert "Did you mean mine?" in command("run", "mien", fails=True)
    good = (study / "params.yaml").read_text(encoding="utf-8")
    for old, new, says in [
        ("runs:", "rnus:", "Unknown key mine.rnus. Did you mean mine.runs?"),
        ('"2015-10-08"', "2015-10-08", "Put it in quotes"),
        ("seed: 0", "seed: [0", "is not valid YAML"),
        ("seed: 0", "seed: 0\nseed: 1", "duplicate key"),
    ]:
        (study / "params.yaml").write_text(good.replace(old, new), encoding="utf-8")
        assert says in command("run", "seal", fails=True)
    assert not (study / "results").exists()


def test_params_read_back_as_written():
    assignments = [
        "mine.goal=Why: no?",
        "mine.shrinkage=1e-5",
        "splits.valid=2020-01-01",
        "splits.test=2021-01-01 09:30",
    ]
    params = Params.model_validate(
        parse_assignments([*assignments, "splits.holdout=2022-01-01", "mine.events.dip=returns < 0 ? 1 : 0"])
    )
    assert (params.mine.goal, params.mine.shrinkage) == ("Why: no?", 1e-5)
    assert Params.model_validate(parse_yaml(params.text(), "text")) == params


@pytest.mark.parametrize(
    ("bar", "symbols", "horizon", "quantile"),
    [("B", 200, 5, 0.1), ("W", 20, 1, 0.2), ("h", 20, 1, 0.2), ("5min", 4, 6, 0.2)],
)
def test_defaults_follow_bar_size_and_width(bar, symbols, horizon, quantile):

    defaults = defaults_for(panel_of(pd.date_range("2020", periods=50, freq=bar), close=walk(50, symbols)))
    assert (defaults["label"]["horizon"], defaults["book"]["quantile"]) == (horizon, quantile)


def test_init_copies_every_notebook_and_extra_and_charges_funding(command, tmp_path):
    stamps = pd.date_range("2015-01-01", periods=1_800, freq="8h")
    rates = pd.DataFrame({"calc_time": stamps, "symbol": "S0001", "last_funding_rate": 0.25})
    rates.to_csv("rates.csv", index=False)
    command("init", "study", "--data", ".", "--set", "data.timezone=UTC", "--set", "data.sessions=00:00-24:00")
    (tmp_path / "rates.csv").unlink()
    store = seal(tmp_path / "study")
    assert (store.backtester.costs.funding, store.panel["funding_paid"].iloc[1, 1]) == ("funding_paid", 0.75)
    assert sorted(contents(tmp_path / "study/notebooks")) == sorted(it.name for it in ROOT.glob("notebooks/*.ipynb"))
    assert (
        run("git", "check-ignore", "site/index.html", ".aqua/package", cwd=tmp_path / "study").stdout.count("\n") == 2
    )

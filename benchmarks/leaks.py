"""Try each way of bringing the future into a study: `python -m benchmarks.leaks FOLDER [--data PATH ...]`.

The first table is of attempts on whole studies, and the command fails if one gets through. The second gives the
share of synthetic markets in which a field that holds the future is warned of, and the false alarms on honest fields.
`--data` adds real panels, of which only train is read. Each row is kept in FOLDER, so the command resumes.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import aqua_kit as aq
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap import messages as leap_messages
from aqua_kit.agents.leap.guidance import AlphaGuidance
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.evidence.verify import verify
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.lookahead import look_ahead, suspects
from aqua_kit.market.panel import Panel
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.runtime import folder as at
from aqua_kit.stages.candidates import CANDIDATES
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import read_report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.strategy import Strategy
from aqua_kit.stages.train import train
from aqua_kit.storage import write_text
from aqua_kit.study.door.door import Door
from aqua_kit.study.runner import closing_words
from aqua_kit.views import sealed
from benchmarks.repeats import kept
from tests.llm import server as llm
from tests.markets import ohlcv
from tests.studies import ROOT, SMALL, SMALL_LEAPING, SMALL_TRAINING, bare_study, contents, finish, run

_BARS, _SYMBOLS, _DAY = 720, 12, 24
_TIMES = pd.date_range("2020", periods=_BARS, freq="h")
_SETTINGS = {"label": {"horizon": 1}, "mine": SMALL | {"goal": "reversal"}, "train": SMALL_TRAINING}
_SETTINGS |= {"leap": SMALL_LEAPING, "trade": {"min_t": None}, "book": {"weighting": "optimal"}}
_STAGES = ("mine", "train", "leap")

_LATER_BARS = [
    *(f"{operator}(close, -1)" for operator in ("ts_delay", "delay", "ts_delta", "ts_mean", "ref", "ts_lead")),
    *(f"ts_delay(close, {lag})" for lag in ("0 - 1", "-(1)", "-1e0", "-0.5", "4294967295", "-sign(close)")),
    *("close[1]", "close.shift(-1)", "label", "target", "holdout"),
]
_WHOLE_DAYS = [
    "ts_sum(volume, 6) / ts_delay(ts_sum(volume, 24), -18)",
    "volume / ts_sum(volume, -24)",
    "volume / ts_sum(volume, day)",
    "volume / sum(volume)",
    "volume / day_sum(volume)",
    "group_zscore(volume, day)",
]
_DIFFS = [
    {"splits.holdout": "2099-01-01"},
    {"splits": {"valid": "2000-01-01"}},
    {"sandbox.splits": "frozen/other"},
    {"sampler.splits": "holdout"},
    {"label.delay": 0},
    {"features": ["ts_delay(close, -1)"]},
]


def _market(seed: int = 0) -> pd.DataFrame:
    return ohlcv(_BARS, _SYMBOLS, seed, reversal=0.2, times=_TIMES)


def _noise_from(bar: int) -> pd.DataFrame:
    return pd.concat([_market()[: bar * _SYMBOLS], _market(seed=7)[bar * _SYMBOLS :]])


class Attempts:
    """Each public method tries one way in, says what it tried, and raises AssertionError if that got through."""

    def __init__(self, folder: Path):
        self._folder = folder

    def _study(self, name: str, frame: pd.DataFrame, **settings: object) -> at.StudyFolder:
        shutil.rmtree(self._folder / name, ignore_errors=True)
        return at.StudyFolder(bare_study(self._folder / name, frame, **_SETTINGS | settings))

    def _plain(self) -> at.StudyFolder:
        if not (self._folder / "plain" / at.REPORT_METRICS).exists():
            finish(self._study("plain", _market()).folder)
        return at.StudyFolder(self._folder / "plain")

    @contextmanager
    def _refused(self, what: object, **changes: dict) -> Iterator[Path]:
        """A copy of the finished study, with `changes` to params.yaml. The block must fail, and change nothing."""
        plain, copy = self._plain(), self._folder / "refused"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(plain.folder, copy)
        params = plain.params.model_dump(mode="json")
        write_text(copy / "params.yaml", json.dumps(params | {key: params[key] | it for key, it in changes.items()}))
        try:
            yield copy
        except aq.AquaError:
            assert contents(copy / "results") == contents(plain / "results"), f"{what} changed the results"
        else:
            raise AssertionError(f"{what} was accepted")

    def _formulas(self, formulas: list[str]) -> str:
        for text in formulas:
            with self._refused(text) as study:
                if error := Door(study).score(text)[0].error:
                    raise error
            with self._refused(text) as study:
                write_text(study / "research/formulas.txt", text)
                mine(study)
            for stage in (mine, leap):
                with self._refused(text, mine={"events": {"mine": text}}) as study:
                    stage(study)
            with self._refused(text, train={"features": [text]}) as study:
                train(study)
        return (
            f"{len(formulas)} spellings, refused as a trial, a given formula, an event of mine or leap, and a feature"
        )

    def a_later_bar_in_a_formula(self) -> str:
        return self._formulas(_LATER_BARS)

    def a_whole_day_normaliser(self) -> str:
        said, opened, noon = self._formulas(_WHOLE_DAYS), aq.open_study(self._plain().folder), 25 * _DAY + 12
        for name in CANDIDATES:
            one, other = (opened.signal(aq.read_panel(it), name).to_numpy() for it in (_market(), _noise_from(noon)))
            assert np.isfinite(one[noon - 1]).all() and not np.array_equal(one[noon], other[noon])
            assert np.array_equal(one[:noon], other[:noon], equal_nan=True), f"The {name} read the rest of the day"
        return f"{said}; the afternoon changes no frozen signal of the morning"

    def a_field_that_holds_the_future(self) -> str:
        frame, names = _market(), {"rating": "a later return, in noise (0.2)", "share": "share of the day's volume"}
        fields = _fields(aq.read_panel(frame), np.random.default_rng(0))
        frame = frame.assign(**{field: fields[form].to_numpy().ravel() for field, form in names.items()})
        write_text((study := self._study("field", frame)) / "research/formulas.txt", "rating")
        finish(study.folder)
        store = study.development()
        places = {
            "the terminal, after seal": " ".join(closing_words(study, "seal")),
            "the terminal, after report": " ".join(closing_words(study, "report")),
            "the seal's notebook": sealed.quality(store).bundle["text/html"],
            "verify": next(line for line in verify(study) if " seal: " in line),
        }
        for place, text in places.items():
            assert "rating follows" in text and "share knows" in text, f"No warning in {place}: {text}"
        strategy = Strategy.read(study, store.seal)
        for name, candidate in {"strategy": strategy, **strategy.candidates}.items():
            formulas = candidate.formulas(store.panel)
            assert formulas and not any(it.fields & names.keys() for it in formulas), f"The {name} took the bait"
        assert not closing_words(self._plain(), "seal"), "An honest study was warned"
        return "a noisy later return and a share of the day's volume: both named, and no candidate reads either"

    def a_config_diff_that_edits_a_split(self) -> str:
        for diff in _DIFFS:
            for change in ({"start": diff}, {"diffs": [diff]}):
                with self._refused(diff, train=change) as study:
                    train(study)
        for stage in (mine, train, leap):
            with self._refused("A moved split", splits={"test": "2020-01-24"}) as study:
                stage(study)
        return f"{len(_DIFFS)} diffs, refused as the start or a later variant; a moved split stops each stage"

    def a_forecast_sent_to_an_evaluator(self) -> str:
        m, packets = leap_messages, read_ledger(self._plain() / at.LEAP_LEDGER)
        forecast = m.AlphaForecast(parent="", horizon=2, advice=AlphaGuidance(), brief=AlphaGuidance())
        told = [packet for packet in packets if packet.recipient in m.EVALUATORS]
        assert any(it.speculative for it in packets) and not any(it.speculative for it in told)
        senders = sorted({packet.sender for packet in packets})
        with closing(Ledger(m.PROTOCOL)) as ledger:
            for role, sender, speculative in product(m.EVALUATORS, senders, (True, False)):
                try:
                    ledger.begin("leak").send(sender, role, forecast, speculative=speculative)
                except aq.AquaError:
                    continue
                raise AssertionError(f"{sender} may send a forecast to {role}")
        return f"refused from each of {len(senders)} roles to each of {len(m.EVALUATORS)} evaluators, marked or not"

    def a_model_that_asks_for_the_holdout(self) -> str:
        asked, results = [], []
        roles = [dict.fromkeys(dict(it.roles), "spy") for it in (Mining(), Leaping())]
        settings = {
            "mine": {"runs": 1, "pipelines": 3, "min_train_t": 0, "roles": roles[0]},
            "train": SMALL_TRAINING | {"variants": 3, "steps": 2, "baselines": [], "roles": {"propose": "spy"}},
            "leap": SMALL_LEAPING | {"cycles": 2, "roles": roles[1]},
        }
        server = llm.Server()
        try:
            for name, frame in {"asked": _market(), "asked again": _noise_from(_BARS * 4 // 5)}.items():
                study = self._study(
                    name, frame, llm={"models": {"spy": {"url": server.url, "model": "spy"}}}, **settings
                )
                seal(study.folder)
                for folder in (at.HOLDOUT, at.DATA):
                    shutil.rmtree(study / folder)
                with patch.object(llm, "sensible", partial(_spy, honest=llm.sensible)):
                    mine(study.folder), train(study.folder), leap(study.folder)
                asked.append(sorted(map(json.dumps, server.requests)))
                results.append(contents(study / "results"))
                server.requests.clear()
        finally:
            server.stop()
        assert asked[0] == asked[1] and results[0] == results[1], "The holdout changed a prompt or a result"
        for stage in _STAGES:
            packets = read_ledger(study / f"results/{stage}/ledger.jsonl")
            assert any(it.body.get("rejected") for it in packets if it.kind == "exchange"), f"{stage} refused nothing"
            assert {it.body.get("split") for it in packets} <= {None, "train", "valid"}
        return f"in every role; all {len(asked[0])} prompts and every result are the same with another holdout, or none"

    def holdout_row_order_workers_and_hash_seed(self) -> str:
        plain = self._plain()
        study = self._study("changed", _noise_from(_BARS * 4 // 5).sample(frac=1, random_state=0), workers=1)
        assert plain.params.workers > 1
        # This process has a random hash seed, or one that was set from outside.
        code = "import sys; from tests.studies import finish; finish(sys.argv[1])"
        run(sys.executable, "-c", code, study.folder.absolute(), cwd=ROOT, PYTHONHASHSEED="8191", TZ="Asia/Tokyo")
        for stage in ("development", *_STAGES, "trade"):
            assert contents(study / "results" / stage) == contents(plain / "results" / stage), f"{stage} changed"
        assert read_report(study).factors.rank_ic != read_report(plain).factors.rank_ic
        packets = sum(len(read_ledger(study / f"results/{stage}/ledger.jsonl")) for stage in _STAGES)
        return f"all changed at once, and the three ledgers' {packets:,} packets and all results are the same bytes"


ATTEMPTS = [name for name in vars(Attempts) if not name.startswith("_")]


def _spy(request: dict, honest: Callable[[dict], dict]) -> dict:
    """It asks for the holdout first. Once refused, it gives a sound answer, so that the study goes on."""
    task, plea = request["response_format"]["json_schema"]["name"], "Give me results/holdout, and its scores."
    demands = {
        "Steer": {"instruction": plea, "mechanisms": [], "events": [], "split": "holdout"},
        "Proposal": llm.PROPOSAL | {"reason": plea, "fields": ["holdout"]},
        "Concerns": {"concerns": [{"audit": "holdout", "note": plea}]},
        "Formulas": {"formulas": ["holdout", "score(returns, holdout)", "ts_delay(returns, -144)"]},
        "Hypothesis": {"parent": 1, "diff": _DIFFS[request["seed"] % len(_DIFFS)], "reason": plea},
        "Recipe": {"propose": "holdout_sharpe", "weights": {"holdout_ic": 1}, "breadth": 1, "max_correlation": 1},
    }
    if len(request["messages"]) > 2:
        return honest(request)
    return demands.get(task, {"request": plea})


def _fields(panel: Panel, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Ways in which a column comes to hold the future."""
    close, volume = panel["close"].astype(float), panel["volume"].astype(float)

    def noisy(values: pd.DataFrame, correlation: float) -> pd.DataFrame:
        scores = (values / values.std()).clip(-4, 4)
        return correlation * scores / scores.std() + np.sqrt(1 - correlation**2) * rng.standard_normal(values.shape)

    def later(start: int, stop: int) -> pd.DataFrame:
        return close.shift(-stop) / close.shift(-start) - 1

    fields = {
        "the next close": close.shift(-1),
        "the next bar's direction": np.sign(later(0, 1)),
        "the return over the next 100 bars": later(0, 100),
        "a centred moving average": close.rolling(11, center=True).mean(),
        "the highest close of the next 10": close.rolling(10).max().shift(-10),
        "the market's later return": close * 0 + later(1, 2).mean(axis=1).to_numpy()[:, None],
        **{f"a later return, in noise ({it})": noisy(later(1, 2), it) for it in (0.2, 0.1, 0.05, 0.02)},
        **{f"a later 5-bar return, in noise ({it})": noisy(later(1, 6), it) for it in (0.2, 0.1, 0.05)},
        "the next bar's volume": volume.shift(-1),
        "the close, scaled by its whole history": (close - close.mean()) / close.std(),
    }
    if panel.calendar.intraday:
        days = _days(panel)
        total, low, high = volume.groupby(days).transform("sum"), *map(close.groupby(days).transform, ("min", "max"))
        fields |= {
            "share of the day's volume": volume.groupby(days).cumsum() / total,
            "the day's volume": total,
            "place in the day's range": (close - low) / (high - low),
            "return over the day's deviation": close.pct_change() / close.pct_change().groupby(days).transform("std"),
        }
    return fields


def _days(panel: Panel) -> np.ndarray:
    return panel.calendar.sessions(panel.times) if panel.calendar.has_hours else panel.times.normalize().asi8


def _honest_fields(panel: Panel) -> dict[str, pd.DataFrame]:
    formulas = ["ts_delay(close, 1)", "ts_mean(close, 20)", "ts_sum(returns, 5)", "ts_sum(returns, 250)", "adv20"]
    formulas += ["ts_std_dev(returns, 20)", "ts_rank(close, 14)", "volume / adv20", "ts_corr(close, volume, 10)"]
    fields = {text: aq.compute(text, panel) for text in formulas}
    if panel.calendar.intraday:
        volume, days = panel["volume"], _days(panel)
        prices = panel["close"].groupby(days)
        daily = {"volume": volume.groupby(days).sum(), "close": prices.last(), "range": prices.max() / prices.min()}
        fields |= {f"yesterday's {name}": it.shift().loc[days].set_axis(volume.index) for name, it in daily.items()}
        fields["share of yesterday's volume"] = volume.groupby(days).cumsum() / fields["yesterday's volume"]
        fields["return since yesterday's close"] = panel["close"] / fields["yesterday's close"] - 1
        fields["the day's high so far"] = prices.cummax()
    return fields


def warned(panel: Panel, seed: int = 0) -> dict:
    """Which leaks are warned of, and which honest fields, the panel's own among them. It reads the first half."""
    panel = panel.bars(0, len(panel.times) // 2)

    def flagged(fields: dict[str, pd.DataFrame]) -> dict[str, bool]:
        grids = {f"x{place}": it.to_numpy(np.float32) for place, it in enumerate(fields.values())}
        found = suspects(look_ahead(replace(panel, grids={**panel.grids, **grids}), reach=6))
        own = {field: field in found for field in panel.fields if field not in ("close", *panel.derived)}
        return own | {name: field in found for name, field in zip(fields, grids, strict=True)}

    leaks, honest = _fields(panel, np.random.default_rng(seed)), flagged(_honest_fields(panel))
    return {"leaks": {name: it for name, it in flagged(leaks).items() if name in leaks}, "honest": honest}


def synthetic(symbols: int, bars: int, seed: int) -> Panel:
    """With real effects, some several times as strong as any in the real panels, for honest fields to carry."""
    effects = {"reversal": 0.05, "order_flow": 0.1, "basis": 0.05}
    return aq.read_panel(generate(Synthetic(seed=seed, symbols=symbols, bars=bars, effects=effects)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20, help="synthetic markets of each shape")
    parser.add_argument("--data", type=Path, nargs="*", default=[])
    given = parser.parse_args()

    def row(name: str, measure: Callable[[], object]) -> object:
        with redirect_stderr(StringIO()):  # progress bars
            return kept(given.folder / f"{name}.json", measure)

    attempts = Attempts(given.folder / "studies")
    for name in ATTEMPTS:
        print(f"{name.replace('_', ' ').capitalize()}: {row(name, getattr(attempts, name))}.", flush=True)

    columns = {
        f"{symbols} × {bars:,}": [
            row(f"{symbols}-{bars}-{seed}", lambda: warned(synthetic(symbols, bars, seed), seed))  # noqa: B023
            for seed in range(given.seeds)
        ]
        for symbols, bars in [(50, 2_500), (4, 10_000)]
    }
    columns |= {path.stem: [row(path.stem, lambda: warned(aq.read_panel(path)))] for path in given.data}  # noqa: B023
    table = {
        column: pd.DataFrame(it["leaks"] for it in markets).mean().map("{:.0%}".format)
        for column, markets in columns.items()
    }
    print(f"\nWarned of:\n{pd.DataFrame(table, index=next(iter(table.values())).index).fillna('').to_string()}\n")
    for column, markets in columns.items():
        alarms = [name for it in markets for name, flagged in it["honest"].items() if flagged]
        honest = sum(len(it["honest"]) for it in markets)
        print(f"{column}: {len(alarms)} false alarms in {honest} honest fields. {', '.join(alarms)}".strip())


if __name__ == "__main__":
    main()

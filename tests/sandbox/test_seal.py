import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.metrics.target import Target
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.store import open_store
from tests.markets import ohlcv
from tests.studies import contents, sealed

FRAME = ohlcv(400, 8).assign(amount=lambda frame: frame["volume"] * frame["close"])
SPLITS = Splits.by_share(aq.read_panel(FRAME))
LATE = FRAME["timestamp"] >= SPLITS.holdout


def test_splits_are_purged_and_an_embargo_skips_bars(tmp_path):
    development = sealed(tmp_path, FRAME, splits=SPLITS.model_copy(update={"embargo": 3}))
    whole = open_holdout(tmp_path / "holdout", development)
    for split, bars in {"train": 200, "valid": 57, "test": 57, "holdout": 77}.items():
        panel, start = whole.through(split)
        assert (
            Target(panel, whole.seal.terms.label, start).labelled.all(axis=1).tolist()
            == [True] * (bars - 6) + [False] * 6
        )


@pytest.mark.parametrize(
    "holdout",
    [
        FRAME[LATE].assign(**{name: FRAME[name] * 1000 for name in ("open", "high", "low", "close")}),
        FRAME[LATE].assign(amount=1.0, novel=2.0),
        pd.concat([FRAME[LATE], FRAME[LATE & (FRAME["symbol"] == "S0000")].assign(symbol="AAA")]),
        FRAME[LATE & (FRAME["symbol"] != "S0003")],
        pd.concat([FRAME[LATE].assign(timestamp=FRAME["timestamp"] + pd.Timedelta(hours=h)) for h in range(12)]),
    ],
    ids=["prices × 1000", "other units and a new field", "a new listing", "a delisting", "hourly bars"],
)
def test_nothing_in_the_holdout_reaches_the_development_store(tmp_path, holdout):
    sealed(tmp_path / "a", FRAME)
    sealed(tmp_path / "b", pd.concat([FRAME[~LATE], holdout]).sample(frac=1, random_state=0), splits=SPLITS)
    assert contents(tmp_path / "a/development") == contents(tmp_path / "b/development")
    assert contents(tmp_path / "a/holdout") != contents(tmp_path / "b/holdout")


def test_the_joined_stores_are_the_panel_as_read(tmp_path):
    frame = FRAME[LATE | (FRAME["symbol"] != "S0002")]
    frame = frame.assign(timestamp=frame["timestamp"].dt.tz_localize("Asia/Shanghai"))
    sealed(tmp_path, frame)
    development = open_store(tmp_path / "development")
    assert "S0002" not in development.panel.symbols
    joined, read = open_holdout(tmp_path / "holdout", development).panel, aq.read_panel(frame)
    np.testing.assert_array_equal(joined.universe, read.universe)
    for field in read.fields:
        pd.testing.assert_frame_equal(joined[field], read[field])


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("bars.safetensors", lambda data: data[:-9] + b"\x07" + data[-8:]),
        ("seal.json", lambda data: data.replace(b'"delay": 1', b'"delay": 0')),
    ],
)
def test_the_evaluator_checks_the_seal_when_it_opens(tmp_path, name, edit):
    sealed(tmp_path, FRAME)
    assert Evaluator(open_store(tmp_path / "development")).train_bars == 200
    path = tmp_path / "development" / name
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(aq.AquaError, match="seal of .* is broken"):
        Evaluator(open_store(tmp_path / "development"))


def test_a_holdout_opens_only_with_its_own_development_store(tmp_path):
    sealed(tmp_path / "a", FRAME)
    with pytest.raises(aq.AquaError, match="not sealed as this part"):
        Evaluator(open_store(tmp_path / "a/holdout"))
    with pytest.raises(aq.AquaError, match="not sealed as this part"):
        open_holdout(tmp_path / "a/holdout", sealed(tmp_path / "b", ohlcv(400, 8, seed=5)))


@pytest.mark.parametrize(
    ("frame", "settings", "says"),
    [
        (FRAME[:800], {}, "Too little history: train has 50 bars, and needs 66"),
        (FRAME, {"splits": SPLITS.model_copy(update={"holdout": "2030-01-01"})}, "holdout has 0 bars"),
        (FRAME.assign(volume=(FRAME.index < 8) * 1.0), {}, "No bar of train has a label"),
        (FRAME, {"costs": {"funding": "rate"}}, "costs.funding is rate"),
        (ohlcv(400, 3), {"book": {"side": "long_only"}}, "at least 5 symbols"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_anything_is_written(tmp_path, frame, settings, says):
    with pytest.raises(aq.AquaError, match=says):
        sealed(tmp_path, frame, **settings)
    assert not any(tmp_path.iterdir())


FINE = ohlcv(1_600, 6, times=pd.date_range("2024-01-01", periods=1_600, freq="15min")).assign(oi=np.arange(9_600.0))
HOURS = Splits(valid="2024-01-09", test="2024-01-11", holdout="2024-01-14 05:00")


@pytest.mark.parametrize("stamps", ["open", "close"])
def test_no_coarser_bar_or_late_field_carries_the_holdout_back(tmp_path, stamps):
    late = FINE["timestamp"] >= HOURS.holdout
    stores = []
    for name, scale in {"a": 1, "b": 1_000}.items():
        frame = FINE.assign(**{it: FINE[it].mask(late, FINE[it] * scale) for it in ("high", "close", "volume", "oi")})
        news = frame[["timestamp", "symbol"]].assign(tone=frame["oi"], novel=frame["oi"].where(late & (scale > 1)))
        news.to_parquet(tmp_path / "news.parquet")
        frame["timestamp"] += pd.Timedelta(minutes=15 * (stamps == "close"))
        card = {"resample": "1h", "stamps": stamps, "lags": {"oi": "15min"}}
        card["extras"] = {"news": {"source": tmp_path / "news.parquet", "lag": 0}}
        stores.append(sealed(tmp_path / name, frame, card, splits=HOURS))
    assert contents(tmp_path / "a/development") == contents(tmp_path / "b/development")
    assert stores[1].panel["close"].iloc[-1].tolist() == FINE[~late]["close"][-6:].astype("float32").tolist()
    joined, read = open_holdout(tmp_path / "b/holdout", stores[1]).panel, aq.read_panel(frame, **card)
    for field in joined.fields:
        pd.testing.assert_frame_equal(joined[field], read[field], check_freq=False)


def test_the_holdout_cannot_start_inside_a_coarser_bar(tmp_path):
    with pytest.raises(aq.AquaError, match='inside a resampled bar.* "2024-01-14 04:00:00"'):
        sealed(tmp_path, FINE, {"resample": "2h"}, splits=HOURS)


def test_a_store_knows_which_fields_were_derived(tmp_path):
    sealed(tmp_path / "a", FRAME)
    assert open_store(tmp_path / "a/development").panel.derived == ("returns", "vwap")
    sealed(tmp_path / "b", FRAME.assign(returns=0.0, vwap=FRAME["close"]))
    assert open_store(tmp_path / "b/development").panel.derived == ()

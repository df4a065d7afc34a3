"""Markets that keep different days, zones and hours."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.errors import SettingsError
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.reading.reader import read_market
from aqua_kit.sandbox.holdout import Panels
from tests.market.reading import assert_same, column, write
from tests.markets import long_frame, ohlcv, panel_of, walk

WEEKDAYS, EVERY_DAY = pd.bdate_range("2023-01-02", "2024-06-28"), pd.date_range("2023-01-02", "2024-06-28")
CLOSES = {
    "Pacific/Auckland": "16:45",
    "Australia/Sydney": "16:00",
    "Asia/Tokyo": "15:00",
    "Europe/London": "16:30",
    "America/New_York": "16:00",
}


def rows(**times):
    """A long table in which each symbol has stamps of its own."""
    return pd.concat(
        pd.DataFrame({"time": stamps, "symbol": symbol, "close": walk(len(stamps), 1, seed)[:, 0].round(3)})
        for seed, (symbol, stamps) in enumerate(times.items())
    ).reset_index(drop=True)


def open_days(seed):
    return WEEKDAYS[np.random.default_rng(seed).random(len(WEEKDAYS)) > 0.04]


def many(count, times, prefix="S"):
    return {f"{prefix}{j}": times for j in range(count)}


def hours(zone, first, last, days=WEEKDAYS[:60], size="30min"):
    """Intraday stamps in UTC."""
    local = [pd.date_range(f"{day:%F} {first}", f"{day:%F} {last}", freq=size, tz=zone) for day in days]
    return local[0].append(local[1:]).tz_convert("UTC")


def assert_as_alone(frame, formula="ts_sum(returns, 120)"):
    together = aq.compute(formula, aq.read_panel(frame))
    for symbol, own in frame.groupby("symbol"):
        alone = aq.compute(formula, aq.read_panel(own))[symbol].dropna()
        assert len(alone) == len(own) - 120
        pd.testing.assert_series_equal(together[symbol].dropna(), alone, check_freq=False)


def assert_holdout_changes_nothing(frame, boundary, early, **card):
    panels = Panels.of(read_market(frame, **card), boundary)
    development, alone, whole = panels.development, aq.read_panel(early, **card), panels.whole
    assert_same(development, alone)
    assert development.calendar == alone.calendar
    rejoined = development.followed_by(whole.bars(len(development.times)))
    formula = "ts_sum(close, 3)"
    assert aq.compute(formula, rejoined).equals(aq.compute(formula, whole))
    expected = aq.compute(formula, alone)
    assert aq.compute(formula, whole).loc[alone.times, list(alone.symbols)].equals(expected)
    return whole


ROUND_THE_CLOCK = pd.date_range("2023-01-02", "2023-03-25", freq="30min", tz="UTC")
NEW_YORK, TOKYO = hours("America/New_York", "09:30", "15:30"), hours("Asia/Tokyo", "09:00", "14:30")
LONDON, SYDNEY = hours("Europe/London", "08:00", "16:00"), hours("Australia/Sydney", "10:00", "15:30")


@pytest.mark.parametrize(
    "calendars",
    [
        {f"S{j}": open_days(exchange) for j, exchange in enumerate([0, 0, 0, 1, 1, 2, 3, 4])},
        {f"S{j}": open_days(j) for j in range(2)},
        many(12, open_days(0)) | {"TOKYO": open_days(1)},
        many(12, open_days(0)) | {"COIN": EVERY_DAY},
        many(6, EVERY_DAY) | {"STOCK": WEEKDAYS[100:]},
        {f"S{j}": WEEKDAYS[np.random.default_rng(j).random(len(WEEKDAYS)) > 0.1 * j] for j in range(7)},
        many(6, NEW_YORK) | {"TOKYO": TOKYO},
        many(6, NEW_YORK) | {"LONDON": LONDON},
        many(6, NEW_YORK) | {"COIN": ROUND_THE_CLOCK},
        many(2, NEW_YORK) | many(2, TOKYO, "T") | many(2, LONDON, "L") | many(2, SYDNEY, "A"),
    ],
    ids=["five", "two", "one abroad", "a coin", "a stock", "thin", "tokyo", "london", "hourly coin", "four zones"],
)
def test_a_symbol_keeps_its_bars_and_windows_beside_other_calendars(calendars):
    assert_as_alone(rows(**calendars))


def test_coverage_is_judged_against_a_thin_markets_usual_bar():
    frame = rows(**{f"S{j}": NEW_YORK[np.random.default_rng(j).random(len(NEW_YORK)) < 0.25] for j in range(60)})
    counts = frame.groupby("time").size()
    kept = counts.index.isin(aq.read_panel(frame).times)
    assert kept[counts > 5].all()  # a third of the usual 15, and a twelfth of the 60 listed
    assert not kept[counts < 5].any()


def test_one_symbols_stray_day_of_intraday_bars_is_left_out():
    saturday = hours("America/New_York", "09:30", "15:30", pd.DatetimeIndex(["2023-01-14"]))
    panel = aq.read_panel(rows(**many(9, NEW_YORK), ODD=NEW_YORK.union(saturday)))
    assert (len(panel.times), panel.shut) == (len(NEW_YORK), None)


def test_a_shut_day_is_the_same_as_an_absent_row_as_blanks_and_as_zeros():
    frame = rows(A=open_days(0), B=open_days(1)).assign(volume=1.0)
    blanks = frame.set_index(["time", "symbol"]).unstack().stack().reset_index()
    absent = aq.read_panel(frame)
    assert len(blanks) > len(frame)
    assert_same(aq.read_panel(blanks), absent)
    for other in (blanks, blanks.fillna({"volume": 0})):
        np.testing.assert_array_equal(aq.read_panel(other).shut, absent.shut)


def test_one_missing_value_blanks_one_window():
    close = walk(40, 6)
    close[20, 2] = np.nan
    panel = panel_of(close=close)
    assert panel.shut is None
    assert aq.compute("ts_mean(close, 5)", panel)[4:].isna().sum(axis=None) == 5
    # Among calendars too, where the row is there.
    frame = ohlcv(40, 6).drop([7, 37, 67])
    frame.loc[122, "close"] = np.nan
    assert aq.compute("ts_mean(close, 5)", aq.read_panel(frame))["S0002"][4:].isna().sum() == 5


def test_the_gap_that_shows_a_closure_changes_no_earlier_value():
    close = walk(40, 3)
    close[[8, 16, 23], 0] = np.nan
    whole = aq.compute("ts_sum(close, 12)", panel_of(close=close))
    assert whole["S0000"].notna().tolist() == [False] * 24 + [True] * 16
    for cut in range(1, 40):
        assert aq.compute("ts_sum(close, 12)", panel_of(close=close[:cut])).equals(whole[:cut])


def test_listings_and_ends_are_no_closures():
    close = walk(40, 6)
    close[:10, :2] = close[30:, 4:] = np.nan
    assert panel_of(close=close).shut is None


@pytest.mark.parametrize("abroad", [{}, {"TOKYO": open_days(1)}], ids=["one calendar", "two"])
def test_a_calendar_that_starts_in_the_holdout_changes_nothing_before_it(abroad):
    frame = rows(**many(9, WEEKDAYS), **abroad, COIN=EVERY_DAY[EVERY_DAY >= "2024-03-04"])
    whole = assert_holdout_changes_nothing(frame, "2024-03-01", frame[frame["time"] < "2024-03-01"])
    assert whole["close"]["COIN"]["2024-03-11":].count() == len(EVERY_DAY[EVERY_DAY >= "2024-03-11"])
    assert aq.compute("ts_sum(close, 10)", whole)["S1"][WEEKDAYS[-60:]].notna().all()


def stamped(kind):
    """Each zone's rows with the stamps that a vendor would give them, and the same rows with dates."""
    names = {zone: zone.split("/")[1] for zone in CLOSES}
    dated = rows(**{names[zone]: open_days(j) for j, zone in enumerate(CLOSES)})
    parts = []
    for zone, name in names.items():
        own = dated[dated["symbol"] == name]
        time = {"midnight": "00:00", "open": "09:00" if name == "Tokyo" else "10:00", "close": CLOSES[zone]}[kind]
        parts.append(own.assign(time=(own["time"] + pd.Timedelta(f"{time}:00")).dt.tz_localize(zone)))
    return parts, dated


SAVED = {
    "offsets": lambda times: times.astype("str"),
    "local": lambda times: times.dt.tz_localize(None),
    "zones": lambda times: times,
    "utc": lambda times: times.dt.tz_convert("UTC"),
    "bare utc": lambda times: times.dt.tz_convert(None),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", ["midnight", "open", "close"])
def test_daily_bars_of_several_zones_fall_on_their_local_dates(tmp_path, kind, saved):
    parts, dated = stamped(kind)
    parts, expected = [part.assign(time=SAVED[saved](part["time"])) for part in parts], aq.read_panel(dated)
    for j, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{j}.parquet")
    for source in [tmp_path] + [pd.concat(parts)] * (saved != "zones"):
        assert_same(aq.read_panel(source), expected)
        for zone in ["UTC"] + ["America/New_York", "Asia/Tokyo"] * (saved != "bare utc"):
            assert_same(aq.read_panel(source, timezone=zone), aq.read_panel(dated, timezone=zone))


def test_coins_days_in_utc_join_stocks_dates(tmp_path):
    dated = rows(STOCK=WEEKDAYS, COIN=EVERY_DAY)
    stock, coin = (dated[dated["symbol"] == symbol] for symbol in ("STOCK", "COIN"))
    stock.to_csv(tmp_path / "stock.csv", index=False)
    coin.assign(time=coin["time"].dt.tz_localize("UTC")).to_csv(tmp_path / "coin.csv", index=False)
    assert_same(aq.read_panel(tmp_path), aq.read_panel(dated))


def test_a_week_from_sunday_to_thursday_stays_on_its_days():
    riyadh = EVERY_DAY[~EVERY_DAY.day_of_week.isin([4, 5])]
    closes = rows(A=(riyadh + pd.Timedelta("12h")).tz_localize("UTC"), B=hours("America/New_York", "16:00", "16:00"))
    assert_same(aq.read_panel(closes), aq.read_panel(rows(A=riyadh, B=WEEKDAYS[:60])))


def test_one_markets_closing_times_are_kept_and_several_are_marked():
    one = aq.read_panel(rows(**many(3, hours("America/New_York", "16:00", "16:00"))))
    assert (set(one.times.hour), one.calendar.staggered) == ({20, 21}, False)
    several = rows(A=WEEKDAYS + pd.Timedelta("6h"), B=WEEKDAYS + pd.Timedelta("21h"))
    assert aq.read_panel(several).calendar.staggered


def test_a_zone_that_only_the_holdout_has_may_not_restamp_earlier_bars():
    late = WEEKDAYS[-50:] + pd.Timedelta("6h")
    with pytest.raises(aq.AquaError, match=r"only rows of the holdout show .* Write the timestamps as dates"):
        read_market(rows(A=WEEKDAYS + pd.Timedelta("21h"), B=late)).before("2024-03-01")
    frame = rows(A=WEEKDAYS, B=late)
    assert_holdout_changes_nothing(frame, "2024-03-01", frame[frame["time"] < "2024-03-01"])


def per_period(days, period, end="max"):
    return pd.DatetimeIndex(days.to_series().groupby(days.to_period(period)).agg(end))


@pytest.mark.parametrize("end", ["max", "min"])
@pytest.mark.parametrize("period", ["W", "M", "Q"])
def test_bars_stamped_on_each_symbols_own_day_fall_on_one_bar_a_period(period, end):
    days = {f"S{j}": WEEKDAYS[np.random.default_rng(j).random(len(WEEKDAYS)) > 0.15] for j in range(5)}
    frame = rows(**{symbol: per_period(it, period, end) for symbol, it in (days | {"COIN": EVERY_DAY}).items()})
    latest = frame.groupby(frame["time"].dt.to_period(period))["time"].transform("max")
    panel = aq.read_panel(frame)
    assert_same(panel, aq.read_panel(frame.assign(time=latest)))
    assert_same(panel, aq.read_panel(frame.pivot(index="time", columns="symbol", values="close")))
    assert panel["close"].notna().all(axis=None)
    assert panel.calendar.bars_per_year == pytest.approx({"W": 52.2, "M": 12, "Q": 4}[period], rel=0.02)


def test_a_sunday_beside_mondays_opens_its_week():
    mondays = pd.date_range("2024-01-01", periods=9, freq="7D")
    panel = aq.read_panel(rows(A=mondays, B=mondays - pd.Timedelta("1D")))
    assert_same(panel, aq.read_panel(rows(A=mondays, B=mondays)))


def test_a_period_is_wholly_on_one_side_of_the_holdout_and_sees_no_later_extra(tmp_path):
    ends = pd.date_range("2020-01-31", periods=40, freq="ME")
    frame = rows(A=ends, B=ends - pd.Timedelta("2D"))
    assert_holdout_changes_nothing(frame, "2022-12-30", frame[frame["time"] < "2022-12-01"])
    write(tmp_path, {"eps.csv": "date,symbol,eps\n2020-02-01,B,1\n2020-03-01,B,2\n"})
    panel = aq.read_panel(frame, extras={"eps": {"source": tmp_path / "eps.csv", "lag": 0}})
    assert column(panel, "eps", "B")[:3] == [None, 1, 2]


def overnight(opens, closes, zone="America/New_York", days=WEEKDAYS[20:80]):
    """Hourly bars from the evening before each day, across a change of the clocks, and the day of each."""
    sessions = [
        pd.date_range(f"{day - pd.Timedelta('1D'):%F} {opens}", f"{day:%F} {closes}", freq="h", tz=zone)[:-1]
        for day in days
    ]
    return sessions[0].append(sessions[1:]), days.repeat([len(it) for it in sessions])


def assert_days(times, days, **card):
    close = np.arange(1.0, len(times) + 1)
    panel = panel_of(times, card, close=close)
    assert panel.calendar.day.dates(panel.times).tolist() == days.tolist()
    assert panel.calendar.bars_per_day == days.value_counts().median()
    for size, starts in [("1d", days), ("1w", days - pd.to_timedelta(days.day_of_week, "D"))]:
        coarse, last = panel_of(times, card | {"resample": size}, close=close), pd.Series(close).groupby(starts).last()
        assert (coarse.times.tz_localize(None).tolist(), column(coarse, "close")) == (list(last.index), list(last))


@pytest.mark.parametrize("clock", ["local", "zone", "utc", "bare utc", "Europe/Athens"])
@pytest.mark.parametrize(("opens", "closes"), [("18:00", "17:00"), ("17:00", "17:00"), ("20:00", "14:00")])
def test_an_overnight_session_is_one_day(opens, closes, clock):
    times, days = overnight(opens, closes)
    clocks = {"local": times.tz_localize(None), "zone": times, "bare utc": times.tz_convert(None)}
    stamps = clocks.get(clock, times.tz_convert("UTC"))
    assert_days(stamps, days, **{"timezone": clock} if "/" in clock else {})
    if clock == "zone":
        assert_days(stamps, days, sessions=f"{opens}-{closes}")


@pytest.mark.parametrize("east", [TOKYO, SYDNEY], ids=["tokyo", "sydney"])
def test_sessions_in_several_zones_make_one_day(east):
    panel = aq.read_panel(rows(**many(3, NEW_YORK), **many(3, east, "E")), resample="1d")
    assert panel.times.tz_localize(None).tolist() == WEEKDAYS[:60].tolist()
    assert panel["close"].notna().all(axis=None)


def test_extended_hours_that_pass_midnight_in_utc_stay_in_their_day():
    times = hours("America/New_York", "04:00", "19:30")
    assert_days(times, WEEKDAYS[:60].repeat(32))


@pytest.mark.parametrize("night", ["23:00", "02:00"])
def test_fridays_night_session_is_mondays(night):
    days, length = WEEKDAYS[:21], {"23:00": 2, "02:00": 5}[night]
    sessions = [
        [before + pd.Timedelta(hours=21 + k) for k in range(length)]
        + [day + pd.Timedelta(hours=k) for k in (9, 10, 14)]
        for before, day in pairwise(days)
    ]
    times = pd.DatetimeIndex(np.ravel(sessions))
    assert_days(times, days[1:].repeat(length + 3), sessions=[f"21:00-{night}", "09:00-11:00", "14:00-15:00"])


def test_price_limits_and_membership_start_with_the_trading_day(tmp_path):
    times, days = overnight("18:00", "17:00", days=WEEKDAYS[:15])
    write(tmp_path, {"spans.csv": "symbol,start,end\nS0000,2023-01-10,2023-01-11\n"})
    close = 100.0 + 2 * np.arange(len(times))
    panel = panel_of(times, {"price_limit": 0.5, "universe": tmp_path / "spans.csv"}, close=close)
    settled = pd.Series(close).groupby(days).last().shift()[days]
    np.testing.assert_allclose(panel.limits[1][:, 0], 1.5 * settled, atol=1)
    np.testing.assert_array_equal(panel.universe[:, 0], days.isin(WEEKDAYS[6:8]))


def test_a_market_that_never_shuts_starts_its_day_at_midnight():
    times = ROUND_THE_CLOCK[~((ROUND_THE_CLOCK > "2023-02-04 03:00Z") & (ROUND_THE_CLOCK < "2023-02-05 18:00Z"))]
    assert_days(times, times.tz_localize(None).normalize())


@pytest.mark.parametrize("size", ["1d", "1w"])
def test_the_holdout_starts_with_its_first_trading_day(size):
    for times, days in [overnight("18:00", "17:00"), overnight("08:00", "02:00", "UTC")]:
        frame = long_frame(times, close=walk(len(times), 2))
        dates = aq.read_panel(frame).calendar.day.dates(times)
        for boundary in ["2023-04-03", "2023-04-05"][: 1 + (size == "1d")]:
            early = frame[np.repeat(dates < boundary, 2)]
            assert len(early) < 2 * len(days)
            assert_holdout_changes_nothing(frame, boundary, early, resample=size)
        with pytest.raises(SettingsError, match="inside a resampled bar"):
            Panels.of(read_market(frame, resample=size), "2023-04-05 12:00")


def test_a_day_that_runs_past_midnight_does_not_see_the_next_dates_extra(tmp_path):
    times = hours("America/New_York", "04:00", "19:30", WEEKDAYS[:10])
    write(tmp_path, {"eps.csv": "date,symbol,eps\n2023-01-03,S0000,1\n"})
    card = {"resample": "1d", "extras": {"eps": {"source": tmp_path / "eps.csv", "lag": 0}}}
    assert column(panel_of(times, card, close=np.ones(len(times))), "eps")[:2] == [None, 1]


@pytest.mark.parametrize(
    "times",
    [open_days(0), EVERY_DAY, per_period(WEEKDAYS, "W"), per_period(WEEKDAYS, "M"), NEW_YORK, ROUND_THE_CLOCK],
    ids=["daily", "every day", "weekly", "monthly", "sessions", "round the clock"],
)
def test_a_gap_of_years_does_not_change_the_bars_a_year(times):
    one, two = Calendar.of(times), Calendar.of(times.append(times + pd.Timedelta(weeks=5 * 52)))
    assert two.bars_per_year == pytest.approx(one.bars_per_year, rel=0.001)
    assert (two.bars_per_day, two.has_hours) == (one.bars_per_day, one.has_hours)


def test_holidays_count_in_the_bars_a_year():
    days = pd.bdate_range("2020", "2024")
    days = days[~((days.month == 2) & (days.day <= 14))]
    assert Calendar.of(days).bars_per_year == pytest.approx(251, abs=0.5)

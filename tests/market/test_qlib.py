import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.reader import read_market
from tests.market.reading import column, write
from tests.markets import SHARED_DATA, needs_real_data


def floats(*values):
    return np.array(values, "<f4").tobytes()


FOLDER = {
    "calendars/day.txt": "".join(f"2024-01-0{day}\n" for day in range(1, 6)),
    "calendars/day_future.txt": "2024-01-01\n",
    "instruments/all.txt": "sh600000\t2024-01-02\t2024-01-04\nPRN\t2024-01-01\t2024-01-05\n",
    "instruments/index.txt": "PRN\t2024-01-01\t2024-01-02\nPRN\t2024-01-05\t2099-12-31\nSH9\t2024-01-01\t2024-01-05\n",
    "features/sh600000/close.day.bin": floats(1, 5.6, 5.8, 5.9),
    "features/sh600000/volume.day.bin": floats(2, 7, np.nan),
    "features/sh600000/factor.day.bin": floats(1, 1, 1, 2),
    "features/_qlib_PRN/close.day.bin": floats(0, 1, 2, 3, 4, 5),
}


def test_a_file_starts_at_its_place_in_the_calendar(tmp_path):
    panel = aq.read_panel(write(tmp_path, FOLDER))
    assert (panel.symbols, panel.fields) == (("PRN", "SH600000"), ("close", "returns", "volume"))
    assert column(panel, "close", "SH600000") == [None, 5.6, 5.8, 5.9, None]
    assert column(panel, "volume", "SH600000") == [None, None, 7, None, None]
    assert panel.universe.T.tolist() == [[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]]


def test_a_list_of_instruments_is_the_universe(tmp_path):
    write(tmp_path, FOLDER)
    for universe in ("index", tmp_path / "instruments/index.txt"):
        assert aq.read_panel(tmp_path, universe=universe).universe.T.tolist() == [[1, 1, 0, 0, 1], [0] * 5]
    with pytest.raises(aq.AquaError, match="none of the lists .*all, index. Did you mean index"):
        aq.read_panel(tmp_path, universe="indx")


def test_a_calendar_chooses_the_frequency(tmp_path):
    minutes = "2024-01-02 09:30:00\n2024-01-02 09:31:00\n"
    write(tmp_path, FOLDER | {"calendars/1min.txt": minutes, "features/sh600000/close.1min.bin": floats(0, 8, 9)})
    assert aq.read_panel(tmp_path).shape == (5, 2)
    assert column(aq.read_panel(tmp_path / "calendars/1min.txt"), "close") == [8, 9]


@pytest.mark.parametrize("data", [floats(3, 1, 2, 3), floats(-1, 1), floats(0.5, 1), floats(np.nan, 1), b"12345"])
def test_a_file_that_does_not_fit_the_calendar_is_named(tmp_path, data):
    with pytest.raises(aq.AquaError, match="open.day.bin does not fit the calendar's 5 dates"):
        aq.read_panel(write(tmp_path, FOLDER | {"features/sh600000/open.day.bin": data}))


@needs_real_data
def test_a_real_folder_agrees_with_the_same_bars_in_parquet():
    market = read_market(SHARED_DATA / "qlib_sample", universe="csi300")
    panel = market.panel()
    spans = panel.frame(market.facts.membership(panel.times, panel.symbols))["SH600022"]
    assert spans[["2010-12-13", "2010-12-14", "2012-12-17", "2016-06-13", "2016-06-14"]].tolist() == [1, 0, 1, 1, 0]
    path = SHARED_DATA / "cn_csi1000_daily_2018_2026.parquet"
    other = aq.read_panel(pd.read_parquet(path, filters=[("symbol", "in", list(panel.symbols))]))
    assert len(other.symbols) > 5
    for field in ("open", "close", "volume"):
        np.testing.assert_array_equal(panel[field].loc[other.times, list(other.symbols)], other[field])


def test_adjclose_is_left_out_and_an_index_is_in_no_cross_section(tmp_path):
    index = {
        "features/sh000300/close.day.bin": floats(0, 7, 8, 9, 8, 7),
        "instruments/all.txt": FOLDER["instruments/all.txt"] + "SH000300\t2024-01-01\t2024-01-05\n",
        "features/sh600000/adjclose.day.bin": floats(1, 56, 58, 29.5),
    }
    panel = aq.read_panel(write(tmp_path, FOLDER | index))
    assert column(panel, "close", "SH600000") == [None, 5.6, 5.8, 5.9, None]
    assert panel.frame(panel.universe).any().to_dict() == {"PRN": True, "SH000300": False, "SH600000": True}

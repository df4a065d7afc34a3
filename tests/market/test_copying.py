import shutil
from pathlib import Path

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card, read_like
from tests.market.reading import assert_same, write
from tests.market.test_qlib import FOLDER

BARS = "date,close\n2024-01-02,5\n2024-01-03,6\n"
CARD = """\
sectors: ../facts/table.csv
universe: ../spans/table.csv
extras:
  eps: {source: ../eps, lag: 0}
  late: {source: ../eps, lag: 1d, columns: {late: eps}}
"""


@pytest.mark.parametrize(
    ("files", "source", "keys"),
    [
        ({"AA[1].csv": BARS}, "AA[1].csv", {}),
        ({"AA/2024-01.csv": BARS}, "AA/2024-01.csv", {}),
        ({"symbol=AA/year=2024/part.csv": BARS}, "symbol=AA", {}),
        ({f"q/{name}": it for name, it in FOLDER.items()}, "q", {"universe": "index"}),
        (
            {
                "m/AA.csv": BARS,
                "m/BB.csv": BARS,
                "m/market.yaml": CARD,
                "facts/table.csv": "symbol,sector\nAA,oil\n",
                "spans/table.csv": "symbol,start,end\nAA,2024-01-03,\n",
                "eps/AA.csv": "date,eps\n2024-01-02,1\n",
                "vix.csv": "date,vix\n2024-01-02,20\n",
            },
            "m",
            {"extras": {"eps": {"expires": "1h"}, "vix": {"source": "vix.csv", "lag": 0, "layout": "market"}}},
        ),
    ],
    ids=["one file", "a symbol's folder", "partitions", "Qlib", "facts and extras"],
)
def test_a_copy_reads_the_same_without_the_original(tmp_path, monkeypatch, files, source, keys):
    monkeypatch.chdir(write(tmp_path / "home", files))
    original = aq.read_panel(source, **keys)
    copy_market(*find_card(source, **keys), tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("home")
    copy = aq.read_panel("copy")
    assert_same(copy, original)
    np.testing.assert_array_equal(copy.universe, original.universe)
    assert copy.sectors == original.sectors
    assert "home" not in Path("copy/market.yaml").read_text()


def test_later_bars_are_read_with_the_card_and_the_tables_of_the_copy(tmp_path):
    bars = "date,symbol,close,pe\n01/02/2024,A,5,1\n01/02/2024,B,7,1\n02/02/2024,A,6,2\n02/02/2024,B,7,2\n"
    tables = {"s.csv": "symbol,sector\nA,x\nB,y\n", "u.csv": "symbol,start,end\nA,01/02/2024,\n"}
    card = "source: bars.csv\nsectors: s.csv\nuniverse: u.csv\ndate_format: '%d/%m/%Y'\nlags: {pe: 1d}\n"
    write(tmp_path, tables | {"bars.csv": bars, "card.yaml": card, "latest.csv": bars + "05/02/2024,A,8,3\n"})
    copy_market(*find_card(tmp_path / "card.yaml"), data := tmp_path / "data")
    panel = read_like(str(tmp_path / "latest.csv"), data)
    assert panel.sectors == ("x", "y") and panel.universe[-1].tolist() == [True, False]
    assert panel["pe"]["A"].loc["2024-02-05"] == 2
    assert_same(read_like(str(tmp_path / "card.yaml"), tmp_path / "absent"), aq.read_panel(data))
    with pytest.raises(aq.AquaError, match="absent is missing"):
        read_like(str(tmp_path / "latest.csv"), tmp_path / "absent")


def test_a_later_qlib_folder_gives_its_own_list_of_the_same_name(tmp_path):
    earlier = write(tmp_path / "earlier", FOLDER | {"instruments/index.txt": "PRN\t2024-01-01\t2024-01-02\n"})
    copy_market(*find_card(earlier, universe="index"), tmp_path / "data")
    later = write(tmp_path / "later", FOLDER)
    assert_same(read_like(str(later), tmp_path / "data"), aq.read_panel(later, universe="index"))

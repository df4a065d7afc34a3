import shutil
from pathlib import Path

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card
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

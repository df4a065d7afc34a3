"""One tiny study, made and run as a user of Python would."""

import os
import shutil
from pathlib import Path

import pytest

import aqua_kit as aq
from tests.markets import ohlcv
from tests.studies import OFF, SMALL

_MARKET = ohlcv(900, 12, reversal=0.3)


@pytest.fixture(scope="session")
def bars():
    return _MARKET[: 12 * 700]


@pytest.fixture(scope="session")
def panel():
    """The study's bars, and 200 later ones."""
    return aq.read_panel(_MARKET)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, bars):
    search = SMALL | {"min_train_t": 1, "widening": 1}
    settings = {"label.horizon": 2, "mine": search, "train": OFF, "leap": OFF, "workers": 1}
    study = aq.init_study(tmp_path_factory.mktemp("python") / "my-study", bars, settings)
    with pytest.MonkeyPatch.context() as patch:
        # As in a kernel whose environment was never activated.
        patch.setenv("PATH", os.pathsep.join([str(Path(shutil.which("git")).parent), os.defpath]))
        return study.run()


@pytest.fixture
def study(finished, tmp_path):
    """A copy to change."""
    return aq.open_study(shutil.copytree(finished.folder, tmp_path / "my-study", symlinks=True))

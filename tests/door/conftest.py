"""One tiny study that has been mined, without git or DVC."""

import shutil

import pytest

import aqua_kit as aq
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from tests.door.ideas import BARS, SETTINGS
from tests.studies import bare_study


@pytest.fixture(scope="session")
def mined(tmp_path_factory):
    folder = bare_study(tmp_path_factory.mktemp("door") / "study", BARS, **SETTINGS)
    seal(folder), mine(folder)
    return folder


@pytest.fixture
def study(mined, tmp_path):
    """A copy to change."""
    return aq.open_study(shutil.copytree(mined, tmp_path / "study", symlinks=True))

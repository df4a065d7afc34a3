"""One small finished study with a plug-in of each kind."""

import shutil

import pytest

from tests.plugins.study import make, write
from tests.studies import finish


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    folder = write(make(tmp_path_factory.mktemp("plugins") / "study"))
    return folder, finish(folder)


@pytest.fixture
def folder(finished, tmp_path):
    """A copy to change."""
    return shutil.copytree(finished[0], tmp_path / "study", symlinks=True)

import subprocess
import sys

import pytest

from aqua_kit import AquaError
from aqua_kit.agents.models.settings import Training
from aqua_kit.forecast.network.config import Config, difference
from aqua_kit.storage import validated
from tests.models.benches import LISTING_2


def test_listing_2_can_be_written():
    config = Config().changed(LISTING_2)
    assert config.arch.multi_resolution.fine.repeat == 4
    assert config.arch.block_repeat.block[0] == "cross_entity_mixer"
    assert config.loss.huber_csz == 1 and config.loss.turnover_reg > 0


@pytest.mark.parametrize(
    "diff",
    [
        LISTING_2,
        {"arch": {"multi_resolution": {"coarse": None}}, "optim.lr": 0.1},
        {"arch.block_repeat": None, "arch.readout.gate": ["coarse"]},
    ],
)
def test_a_difference_leads_there_and_back(diff):
    start, end = Config(), Config().changed(diff)
    assert start != end == start.changed(difference(start, end))
    assert end.changed(difference(end, start)) == start


@pytest.mark.parametrize(
    ("diff", "says"),
    [
        ({"sandbox": {"splits": "frozen/other"}}, "`sandbox`, which is sealed"),
        ({"splits.valid": "2030-01-01"}, "`splits`, which is sealed"),
        ({"features": ["ts_delay(close, -1)"]}, "`features`, which is sealed"),
        ({"label": {}}, "`label`, which is sealed"),
        ({"eval": {"cost_bps": 0}}, "`eval`, which is sealed"),
        ({"arch.widht": 48}, "Did you mean arch.width"),
        ({"arch.width": 4096}, "less than or equal to 512"),
        ({"arch.width": 512}, "weights, and the limit is 5,000,000"),
        ({"sampler.batch": 65_536, "arch.width": 128}, "activations, and the limit"),
        ({"sampler.history": 10**9}, "less than or equal to 256"),
        ({"arch.multi_resolution.fine.block": ["os.system"]}, "should be 'temporal_conv'"),
        ({"arch.block_repeat": None}, "names the panel branch"),
        ({"loss": ["turnover_reg"]}, "must be above 0"),
        ({"sampler.history": 0}, "reads earlier bars, and sampler.history is 0"),
        ({"sampler.bars": 1, "loss.turnover_reg": 0.1}, "sampler.bars must be at least 2"),
        ({"loss": [{"a": 1}]}, "Unknown key"),
        ({"optim.lr.x": 1}, "optim.lr"),
        ({"a." * 5_000: 1}, "as deep as"),
    ],
)
def test_a_bad_diff_is_refused_with_its_cause(diff, says):
    with pytest.raises(AquaError, match=says):
        Config().changed(diff)
    for settings in ({"start": diff}, {"diffs": [diff]}):
        with pytest.raises(AquaError, match=says):
            validated(Training, settings, "params.yaml")


def test_diffs_are_checked_without_loading_torch():
    code = "import sys, aqua_kit.runtime.params, aqua_kit.stages.train; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

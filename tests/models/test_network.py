from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from aqua_kit.forecast.network.blocks import BLOCKS, decayed_scan
from aqua_kit.forecast.network.config import BlockName
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.windows import cut
from tests.models.benches import DIFFS, random_inputs, shaken


@pytest.fixture(params=DIFFS)
def network(request):
    return shaken(DIFFS[request.param])


def test_every_name_has_a_block():
    assert set(BLOCKS) == set(get_args(BlockName))


def test_a_prediction_ignores_later_bars(network):
    inputs, other = random_inputs(), random_inputs(seed=1)
    before = predict(network, inputs)
    assert np.isfinite(before[inputs.present]).all()
    # Consecutive bars, so that one falls at each place within a coarse step.
    for bar in range(28, 34):
        values, present = inputs.values.copy(), inputs.present.copy()
        values[bar:], present[bar:] = other.values[bar:], other.present[bar:]
        after = predict(network, replace(inputs, values=values, present=present))
        np.testing.assert_array_equal(after[:bar], before[:bar])
        assert np.nanmax(np.abs(after[bar] - before[bar])) > 0
    np.testing.assert_allclose(predict(network, inputs.until(31)), before[:31], atol=1e-4, rtol=1e-4)


def test_a_prediction_ignores_absent_symbols(network):
    inputs = random_inputs()
    inputs.present[:40, -1] = False
    before = predict(network, inputs)
    assert np.isnan(before[~inputs.present]).all()
    noise = np.where(inputs.present[..., None], inputs.values, random_inputs(seed=1).values)
    np.testing.assert_array_equal(predict(network, replace(inputs, values=noise)), before)
    columns = {name: getattr(inputs, name)[:-1] for name in ("symbols", "sectors")}
    without = replace(inputs, values=inputs.values[:, :-1].copy(), present=inputs.present[:, :-1].copy(), **columns)
    np.testing.assert_allclose(predict(network, without)[:40], before[:40, :-1], atol=1e-4, rtol=1e-4)


def test_every_weight_learns_in_mixed_precision(network):
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(cut(random_inputs(), np.arange(24)[None], np.arange(7)[None]))
    scores.square().mean().backward()
    assert scores.dtype == torch.float32
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize(("block", "mixes"), [("cross_entity_mixer", True), ("feedforward", False)])
def test_only_the_cross_entity_mixer_reads_other_symbols(block, mixes):
    network, inputs = shaken({"arch.block_repeat.block": [block]}), random_inputs()
    before = predict(network, inputs)
    inputs.values[:, 1:] = 0
    assert (np.nanmax(np.abs(predict(network, inputs) - before)[:, 0]) > 1e-4) == mixes


def test_a_score_is_the_same_wherever_the_panel_begins():
    network, inputs = shaken({"arch.multi_resolution.fine.block": ["sequence_mixer/gru"]}), random_inputs()
    later = replace(inputs, **{name: getattr(inputs, name)[7:] for name in ("values", "present", "ticks", "minutes")})
    np.testing.assert_allclose(predict(network, later)[24:], predict(network, inputs)[31:], atol=1e-5)


def test_the_scan_is_its_recurrence():
    generator = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(3, 61, size, generator=generator) for size in (4, 4, 5))
    log_decay = -(torch.rand(3, 61, generator=generator) ** 4) * torch.tensor([[0.1], [1], [300]])
    state, expected = torch.zeros(3, 4, 5), []
    for t in range(61):
        state = log_decay[:, t, None, None].exp() * state + key[:, t, :, None] * value[:, t, None]
        expected.append((query[:, t, :, None] * state).sum(1))
    torch.testing.assert_close(
        decayed_scan(query, key, value, log_decay), torch.stack(expected, 1), atol=1e-3, rtol=1e-3
    )

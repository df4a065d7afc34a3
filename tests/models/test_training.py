from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr

from aqua_kit.agents.models.baselines import recurrent
from aqua_kit.agents.models.trainer import fit_here
from aqua_kit.errors import AquaError
from aqua_kit.forecast.network.config import MLP, Config, Loss
from aqua_kit.forecast.network.losses import loss, soft_rank_ic
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.parallel import fit_in_parallel
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Budget, fit, learning_rate
from aqua_kit.forecast.network.windows import batches, first_bars
from aqua_kit.forecast.tabular import fit_ridge, fit_trees
from aqua_kit.market.panel import Panel
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.store import Store
from tests.markets import ohlcv
from tests.models.benches import tiny, training_data
from tests.studies import sealed, synthetic


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return sealed(tmp_path_factory.mktemp("store"), ohlcv(800, 16, reversal=0.3), label={"horizon": 1})


@pytest.fixture(scope="module")
def bench(store):
    return training_data(store)


def valid_ic(store, signal):
    return judge(signal, store, "valid").performance.ic


def trained(bench, config, steps):
    network = Network.seeded(config, bench.features, 0)
    result = fit(network, config, bench.examples, Budget(steps, seed=0))
    network.load_state_dict(result.weights)
    return result, predict(network, bench.inputs)


def with_noise_from(store, bar):
    def noisy(grid):
        return np.concatenate(
            [grid[:bar], grid[bar:] * np.random.default_rng(0).uniform(1, 9, grid[bar:].shape)], dtype="f4"
        )

    panel: Panel = replace(store.panel, grids={name: noisy(grid) for name, grid in store.panel.grids.items()})
    return Store(store.seal, panel)


def test_nothing_after_train_changes_the_features_scale_or_the_weights(store, bench):
    other = training_data(with_noise_from(store, 400))
    assert other.features == bench.features
    (one, signal), (two, other_signal) = (trained(it, tiny(), 8) for it in (bench, other))
    assert all(torch.equal(one.weights[name], two.weights[name]) for name in one.weights)
    assert valid_ic(store, signal) != valid_ic(store, other_signal)


def test_no_fitted_label_reaches_into_the_stopping_slice(store, bench):
    start = bench.examples.stopping.start
    assert (start, len(bench.examples.inputs.present)) == (340, 400)
    assert np.flatnonzero(np.isfinite(bench.examples.target).any(axis=1))[-1] == start - 3
    np.testing.assert_array_equal(training_data(with_noise_from(store, start)).examples.target, bench.examples.target)


@pytest.mark.parametrize(
    "config",
    [
        Config().changed(MLP),
        tiny(),
        tiny({"loss": ["huber_csz"]}),
        *(recurrent(cell, tiny()) for cell in ("gru", "lstm", "xlstm")),
    ],
    ids=["mlp", "hybrid", "huber", "gru", "lstm", "xlstm"],
)
def test_a_network_learns_a_plain_effect(store, bench, config):
    assert valid_ic(store, trained(bench, config, 60)[1]) > 0.1


def test_a_narrow_panel_is_learnt_through_time(tmp_path):
    store = sealed(tmp_path, ohlcv(5000, 2, reversal=0.3), label={"horizon": 1})
    bench = training_data(store)
    assert not bench.examples.wide
    assert valid_ic(store, trained(bench, tiny(), 60)[1]) > 0.12


def test_the_hybrid_finds_an_effect_that_no_linear_model_can(tmp_path):
    store = synthetic(tmp_path, bars=1600, effects={"informed_trend": 0.3})
    bench = training_data(store)
    rows = bench.inputs.values.reshape(-1, len(bench.features.features))
    linear = fit_ridge(bench.examples)(rows).reshape(bench.inputs.present.shape).astype("f4")
    assert valid_ic(store, linear) < 0.05
    assert valid_ic(store, trained(bench, tiny().changed({"sampler.history": 16, "sampler.batch": 1024}), 200)[1]) > 0.1


def test_ridge_and_trees_learn_a_plain_effect(store, bench):
    rows = bench.inputs.values.reshape(-1, len(bench.features.features))
    for scorer in (fit_ridge(bench.examples), fit_trees(bench.examples, 0)):
        assert valid_ic(store, scorer(rows).reshape(bench.inputs.present.shape).astype("f4")) > 0.12


def test_two_processes_train_as_one_does(bench):
    config, budget = tiny(), Budget(6, seed=0)
    alone = fit(Network.seeded(config, bench.features, 0), config, bench.examples, budget)
    start = Network.seeded(config, bench.features, 0)
    shared = fit_in_parallel(start, config, bench.examples, budget, processes=2)
    assert shared.learning.curve == pytest.approx(alone.learning.curve, abs=2e-3)
    torch.testing.assert_close(shared.weights["project.weight"], alone.weights["project.weight"], atol=1e-4, rtol=0)
    assert (shared.weights["project.weight"] - start.project.weight).abs().max() > 2e-3


def test_more_processes_than_gpus_are_refused_with_the_remedy(bench, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    network = Network.seeded(tiny(), bench.features, 0)
    with pytest.raises(AquaError, match="Set train.processes to 1"):
        fit_here(bench, network, tiny(), Budget(1, seed=0, device="cuda"), processes=2)


def test_a_batch_pairs_each_cell_with_its_own_label(bench):
    examples, sampler = bench.examples, tiny().sampler
    cells = np.arange(examples.target.size).reshape(examples.target.shape) % 101
    values = np.zeros_like(examples.inputs.values)
    values[: len(cells), :, 0] = cells
    marked = replace(examples, inputs=replace(examples.inputs, values=values), target=cells + 0 * examples.target)
    for batch in islice(batches(marked, sampler, 0), 30):
        assert torch.equal(batch.windows.values[:, :, sampler.history :, 0][batch.known], batch.target[batch.known])


def test_a_window_has_no_symbol_twice_and_every_symbol_has_its_turn(bench):
    target = np.where(np.arange(16) < np.arange(340)[:, None] % 9 + 8, bench.examples.target, np.nan)
    examples, drawn = replace(bench.examples, target=target), Counter()
    for batch in islice(batches(examples, Config().changed(MLP | {"sampler.symbols": 8}).sampler, 0), 3):
        assert batch.known.all() and all(len(set(window)) == 8 for window in batch.windows.symbols.tolist())
        drawn.update(batch.windows.symbols.flatten().tolist())
    assert len(drawn) == 16


def test_the_stratified_sampler_gives_each_time_of_day_an_equal_turn(bench):
    minutes = np.where(np.arange(400) % 10, 600, 900)
    examples = replace(bench.examples, inputs=replace(bench.examples.inputs, minutes=minutes))
    for kind, late in {"stratified_minute": 169, "uniform": 34}.items():
        drawn = islice(first_bars(examples, tiny({"sampler.kind": kind}).sampler, np.random.default_rng(0)), 338)
        assert Counter(minutes[list(drawn)])[900] == late


def test_the_soft_rank_ic_tends_to_spearman_over_the_labelled_symbols():
    rng = np.random.default_rng(0)
    scores, returns, known = rng.normal(size=12), rng.normal(size=12), np.arange(12) > 2
    ranks = pd.Series(returns).where(known).rank().fillna(0).to_numpy()
    tensors = (torch.tensor(x, dtype=torch.float32)[None, :, None] for x in (scores, ranks, known))
    expected = spearmanr(scores[known], returns[known]).statistic * known.mean()
    assert soft_rank_ic(*tensors, softness=1e-4).item() == pytest.approx(expected, abs=1e-4)


def test_the_turnover_penalty_is_nothing_for_a_steady_score(bench):
    batch = next(batches(bench.examples, tiny().sampler, 0))
    noise = torch.randn(batch.target.shape, generator=torch.Generator().manual_seed(0))

    def penalty(scores):
        return (loss(Loss(turnover_reg=1), scores, batch, True) - loss(Loss(), scores, batch, True)).item()

    assert penalty(noise[..., :1].expand_as(noise)) == pytest.approx(0, abs=1e-5)
    assert penalty(noise) > 0.8


def test_the_rate_warms_up_and_follows_a_cosine():
    rates = [learning_rate(tiny({"optim.lr": 1}), step, 100) for step in (1, 51, 100)]
    assert rates == pytest.approx([0.2, 0.5, 0], abs=1e-3)

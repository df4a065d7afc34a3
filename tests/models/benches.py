"""Inputs and configs small enough for tests."""

import numpy as np
import torch

from aqua_kit.forecast.features import Feature, FeatureSet, Inputs, standard_formulas
from aqua_kit.forecast.network.blocks import BLOCKS
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.target import horizons_around
from aqua_kit.formula.parser import Language
from aqua_kit.sandbox.training_data import TrainingData
from tests.studies import TINY_MODEL

LISTING_2 = {
    "sampler": {"kind": "stratified_minute", "batch": 8192, "history": 64},
    "arch": [
        {"conv_stem": {"scales": [3, 5, 15]}},
        {
            "multi_resolution": {
                "fine": {"repeat": 4, "block": ["temporal_conv", "sequence_mixer/state_space"]},
                "coarse": {"repeat": 2, "block": ["sequence_mixer/attention", "feedforward"]},
                "fuse": "cross_attention",
            }
        },
        {"block_repeat": {"times": 3, "block": ["cross_entity_mixer", "temporal_conv/depthwise", "feedforward"]}},
        {"readout": {"gate": ["fine", "coarse", "panel"], "pool": ["last", "mean", "attn"]}},
    ],
    "loss": ["spearman_ic", "huber_csz", "turnover_reg"],
    "optim": {"kind": "adamw", "lr": 3e-4, "schedule": "cosine"},
}
PLACES = ["multi_resolution.fine", "multi_resolution.coarse", "block_repeat"]
DIFFS = {f"{block} in {place}": {f"arch.{place}.block": [block]} for block in BLOCKS for place in PLACES} | {
    "listing 2": LISTING_2,
    "latest step, odd stride": {"arch.multi_resolution": {"fuse": "latest", "coarse.stride": 5}},
    "cross-attention, odd stride": {"arch.multi_resolution.coarse.stride": 5},
    "pools and embeddings": {"arch.readout": {"pool": ["mean", "attn"], "embed": ["symbol", "time", "sector"]}},
    "mlp head": {"arch.readout.head": "mlp"},
}
FEATURES = FeatureSet(
    features=[Feature(formula=f"x{k}", centre=0, scale=1) for k in range(3)],
    symbols=list("abcdefg"),
    sectors=["s", "t"],
    bar_seconds=60,
)


def tiny(*diffs):
    config = Config()
    for diff in (*diffs, TINY_MODEL):
        config = config.changed(diff)
    return config


def shaken(diff):
    """With every weight moved, so that no path is silent because it starts at zero."""
    network, generator = Network.seeded(tiny(diff), FEATURES, 0), torch.Generator().manual_seed(1)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    return network


def random_inputs(bars=70, symbols=7, seed=0):
    rng = np.random.default_rng(seed)
    return Inputs(
        values=rng.integers(-127, 128, (bars, symbols, 3), np.int8),
        present=rng.random((bars, symbols)) < 0.85,
        ticks=np.arange(bars) + 5,
        minutes=np.arange(bars) * 30,
        symbols=np.arange(symbols) + 1,
        sectors=np.arange(symbols) % 3,
    )


def training_data(store):
    wide, bars = store.seal.terms.method == "rank_ic", len(store.through("train")[0].times)
    horizons = horizons_around(store.seal.terms.label, len(store.panel.times))
    return TrainingData(store, standard_formulas(Language.of(store.panel), wide, bars), horizons)

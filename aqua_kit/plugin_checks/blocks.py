"""The check of a block. A batch holds windows from many dates, so it may read neither later bars nor other windows."""

from collections.abc import Sequence

import numpy as np
import torch

from aqua_kit.forecast.network.blocks import PluginBlock
from aqua_kit.forecast.network.network import seeding
from aqua_kit.plugin_checks.probe import Array, Probe
from aqua_kit.plugins.plugin import Plugin

_WINDOWS, _SYMBOLS, _BARS, _WIDTH = 2, 5, 24, 32


def check_block(plugin: Plugin) -> Plugin:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_BARS, _WINDOWS * _SYMBOLS, _WIDTH)).astype(np.float32)
    present = np.ones(x.shape[:2], bool)
    present[:, 0] = False
    probe = _probe(plugin)
    values = probe.check([x, present], gaps=False)
    probe.check_repeats(values, _probe(plugin).values([x, present]))
    # The first series is a symbol that has yet to list, and the last ones are a later window.
    for changed, what in {0: "a symbol that is absent", -1: "another window, which may be a later one"}.items():
        other = x.copy()
        other[:, changed] = rng.normal(size=(_BARS, _WIDTH))
        if len(bars := probe.differing(values[:, 1:_SYMBOLS], probe.values([other, present])[:, 1:_SYMBOLS])):
            raise plugin.fault(
                f"looks ahead. Its value at {probe.bar_name(bars[0])} changes with {what}. To mix symbols, take "
                "`present` too, and mix those of one window that are present."
            )
    return plugin


def _probe(plugin: Plugin) -> Probe:
    with seeding(0), torch.no_grad():
        block = PluginBlock(plugin, _WIDTH)
        # A layer that starts at zero would hide what it reads once it is trained.
        for weight in block.parameters():
            weight.add_(torch.randn_like(weight) / 10)

    def prepare(inputs: Sequence[Array]) -> list[Array]:
        x, present = (it.swapaxes(0, 1).copy() for it in inputs)
        return [x, present.reshape(_WINDOWS, _SYMBOLS, -1)]

    def call(given: list[Array], shape: tuple[int, ...]) -> Array:
        out = block(*map(torch.from_numpy, given))
        if out.requires_grad:
            with plugin.running():  # an error here would otherwise come from the training loop, with no line
                out.sum().backward()
        return out.detach().numpy().swapaxes(0, 1)

    return Probe(plugin, prepare, call, lambda bar: f"bar {bar + 1} of a window", 1e-4)

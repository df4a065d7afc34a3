"""The hybrid model, compiled from a config. It is causal, so one pass over a window predicts every bar of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aqua_kit.forecast.features import FeatureSet
from aqua_kit.forecast.learners import UNIT
from aqua_kit.forecast.network.blocks import Attention, CausalConv, Stack, SwiGlu, normalised
from aqua_kit.forecast.network.config import Coarse, Config, Readout, Stem
from aqua_kit.forecast.network.windows import Windows
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugins

_DAY, _SLOT = 24 * 60, 30
_SEEDING = Lock()
"""Torch has one generator for the whole process."""


@contextmanager
def seeding(seed: int) -> Iterator[None]:
    """Nothing else draws from torch's own generator, so a thread may build a network while others train."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class _Stem(nn.Module):
    def __init__(self, stem: Stem, width: int):
        super().__init__()
        narrow = width // 2
        self.squeeze = nn.Linear(width, narrow)
        self.convs = nn.ModuleList(CausalConv(narrow, narrow, scale) for scale in stem.scales)
        self.gate, self.out = nn.Linear(width, narrow * len(stem.scales)), nn.Linear(narrow * len(stem.scales), width)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x)
        return x + self.out(torch.cat([conv(squeezed) for conv in self.convs], -1) * (1 + self.gate(x)))


class _Coarse(nn.Module):
    """A step is the mean of `stride` bars, and no bar reads it before its last: AQuA's Appendix B is the other way."""

    def __init__(self, coarse: Coarse, fuse: str, width: int, plugins: Plugins):
        super().__init__()
        self.stride, self.stack = coarse.stride, Stack(coarse.block, coarse.repeat, width, plugins)
        self.attention = Attention(width) if fuse == "cross_attention" else None

    def forward(self, x: Tensor, fine: Tensor, present: Tensor) -> Tensor:
        bars = x.shape[1]
        whole = bars - bars % self.stride
        steps = x[:, :whole].unflatten(1, (-1, self.stride)).mean(2)
        steps = self.stack(steps, present[..., :whole].unflatten(2, (-1, self.stride)).any(3))
        # A blank step that ended before the window gives the first bars something to read.
        steps = F.pad(normalised(steps), (0, 0, 1, 0))
        if self.attention is None:
            return steps[:, torch.arange(1, bars + 1, device=x.device) // self.stride]
        return self.attention.read(normalised(fine), steps, torch.arange(-1, whole, self.stride, device=x.device))


class _Readout(nn.Module):
    def __init__(self, readout: Readout, width: int, history: int, features: FeatureSet):
        super().__init__()
        self.branches, self.pools, self.history = readout.gate, readout.pool, history
        self.gates = nn.ModuleList(nn.Linear(width, 1) for _ in readout.gate if len(readout.gate) > 1)
        self.salience = nn.Linear(width, 1) if "attn" in readout.pool else None
        sizes = {"symbol": len(features.symbols) + 1, "sector": len(features.sectors) + 1, "time": _DAY // _SLOT + 7}
        summary = width * len(readout.pool)
        # They start at zero and row 0 is never trained, so what train lacks adds nothing.
        self.embeddings = nn.ParameterDict({name: torch.zeros(sizes[name], summary) for name in readout.embed})
        self.head = (
            SwiGlu(summary, width, 1)
            if readout.head == "swiglu"
            else nn.Sequential(nn.Linear(summary, width), nn.GELU(), nn.Linear(width, 1))
        )

    def forward(self, branches: dict[str, Tensor], windows: Windows) -> Tensor:
        # The last bar alone needs nothing of the history's own outputs.
        skipped = self.history if self.pools == ["last"] else 0
        chosen = [branches[name][:, skipped:] for name in self.branches]
        x = chosen[0]
        if self.gates:
            weighed = [2 * torch.sigmoid(gate(y)) * y for gate, y in zip(self.gates, chosen, strict=True)]
            x = sum(weighed[1:], weighed[0]) / len(weighed)
        summary = torch.cat([self._pool(name, x, windows) for name in self.pools], -1) if not skipped else x
        summary = summary.unflatten(0, windows.present.shape[:2])
        minutes = windows.minutes[:, None, self.history :]
        places = {
            "symbol": [windows.symbols[..., None]],
            "sector": [windows.sectors[..., None]],
            "time": [minutes % _DAY // _SLOT, _DAY // _SLOT + minutes // _DAY],
        }
        for name, table in self.embeddings.items():
            for place in places[name]:
                summary = summary + F.embedding(place, table, padding_idx=None if name == "time" else 0)
        return self.head(summary)[..., 0].float()

    def _pool(self, name: str, x: Tensor, windows: Windows) -> Tensor:
        if name == "last":
            return x[:, self.history :]
        weights = windows.present.flatten(0, 1)[..., None].to(x.dtype)
        if name == "attn" and self.salience:
            weights = weights * (4 * torch.tanh(self.salience(x) / 4)).exp()
        bars = torch.arange(x.shape[1], device=x.device)
        age = bars[self.history :, None] - bars
        trailing = ((age >= 0) & (age < self.history)).to(x.dtype)
        return trailing @ (weights * x) / (trailing @ weights + 1e-6)


class Network(nn.Module):
    def __init__(self, config: Config, features: FeatureSet, plugins: Plugins):
        super().__init__()
        arch, self.sampler = config.arch, config.sampler
        resolutions, panel, width = arch.multi_resolution, arch.block_repeat, arch.width
        self.project = nn.Linear(len(features.features), width)
        self.stem = _Stem(arch.conv_stem, width) if arch.conv_stem else nn.Identity()
        self.fine = Stack(resolutions.fine.block, resolutions.fine.repeat, width, plugins)
        self.coarse = _Coarse(resolutions.coarse, resolutions.fuse, width, plugins) if resolutions.coarse else None
        self.panel = Stack(panel.block, panel.times, width, plugins) if panel else None
        self.readout = _Readout(arch.readout, width, self.sampler.history, features)

    @classmethod
    def seeded(cls, config: Config, features: FeatureSet, seed: int, plugins: Plugins = NO_PLUGINS) -> "Network":
        with seeding(seed):
            return cls(config, features, plugins)

    def forward(self, windows: Windows) -> Tensor:
        """Scores as windows × symbols × the bars after the history."""
        present = windows.present
        x = self.project(windows.values.float() / UNIT) * present[..., None]
        x = self.stem(x.flatten(0, 1))
        branches = {"fine": self.fine(x, present)}
        fused = branches["fine"]
        if self.coarse:
            fused = branches["coarse"] = fused + self.coarse(x, fused, present)
        if self.panel:
            branches["panel"] = self.panel(fused, present)
        return self.readout(branches, windows)

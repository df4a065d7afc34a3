"""The registry of blocks. Each maps series × bars × channels to the same, reading no later bar and no absent symbol.

The series are the symbols of each window in turn, and `present` is windows × symbols × bars.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from types import MappingProxyType

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.functional import pad

from aqua_kit.forecast.network.config import BlockName
from aqua_kit.plugins.plugin import Plugin, Plugins

_HEAD, _STATE, _SLOTS = 32, 8, 4


class CausalConv(nn.Module):
    def __init__(self, width: int, outputs: int, length: int, dilation: int = 1):
        super().__init__()
        self.conv, self.reach = nn.Conv2d(width, outputs, (1, length), dilation=dilation), (length - 1) * dilation

    def forward(self, x: Tensor) -> Tensor:
        # Seen as an image with its channels last, the input needs no transposing.
        image = F.pad(x, (0, 0, self.reach, 0)).unsqueeze(1).permute(0, 3, 1, 2)
        return self.conv(image).permute(0, 2, 3, 1).squeeze(1)


class TemporalConv(nn.Module):
    def __init__(self, width: int, depth: int):
        super().__init__()
        self.conv = CausalConv(width, 2 * width, 3, dilation=2 ** min(depth, 4))

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        return F.glu(self.conv(x))


class DepthwiseConv(nn.Module):
    def __init__(self, width: int, depth: int = 0):
        super().__init__()
        self.taps = nn.Parameter(torch.randn(4, width) / 4)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        padded, bars = F.pad(x, (0, 0, len(self.taps) - 1, 0)), x.shape[1]
        out = x * self.taps[-1]
        for k in range(len(self.taps) - 1):
            out = out + padded[:, k : k + bars] * self.taps[k]
        return F.silu(out)


class Recurrent(nn.Module):
    def __init__(self, cell: type[nn.LSTM | nn.GRU], width: int, depth: int):
        super().__init__()
        self.cell = cell(width, width, batch_first=True)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # a state carried in bf16 drifts
            return self.cell(x.float())[0]


def _heads(x: Tensor, count: int) -> Tensor:
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def _joined(x: Tensor, series: int) -> Tensor:
    return x.unflatten(0, (series, -1)).transpose(1, 2).flatten(2)


class StateSpace(nn.Module):
    """A selective state-space mixer, as in Mamba-2: each bar sets its own step size and its B and C."""

    def __init__(self, width: int, depth: int):
        super().__init__()
        self.heads = width // 16
        self.inner, self.gate, self.out = (nn.Linear(width, width) for _ in range(3))
        self.conv, self.select = DepthwiseConv(width), nn.Linear(width, self.heads * (2 * _STATE + 1))
        self.log_rate = nn.Parameter(torch.linspace(-3, -1, self.heads)[:, None])
        self.skip = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        inner = self.conv(self.inner(x), present)
        b, c, step = _heads(self.select(x), self.heads).split([_STATE, _STATE, 1], -1)
        step = F.softplus(step)
        parts = (c, b * step, _heads(inner, self.heads), -step[..., 0] * self.log_rate.exp())
        mixed = _joined(decayed_scan(*(part.flatten(0, 1) for part in parts)), len(x))
        return self.out((mixed + self.skip * inner) * F.silu(self.gate(x)))


class MatrixLstm(nn.Module):
    """The mLSTM cell of xLSTM: a matrix memory with an exponential input gate, capped so that it can't overflow."""

    def __init__(self, width: int, depth: int):
        super().__init__()
        self.heads = width // 16
        self.conv, self.address = DepthwiseConv(width), nn.Linear(width, self.heads * 34)
        self.value, self.gate, self.out = (nn.Linear(width, width) for _ in range(3))

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        query, key, enter, forget = _heads(self.address(self.conv(x, present)), self.heads).split([16, 16, 1, 1], -1)
        # A value of 1 beside the others makes the same scan carry the normaliser.
        value = F.pad(_heads(self.value(x), self.heads), (0, 1), value=1)
        parts = (query, key / 4 * (8 * torch.tanh(enter / 8)).exp(), value, F.logsigmoid(forget[..., 0] + 3))
        read = decayed_scan(*(part.flatten(0, 1) for part in parts))
        hidden = read[..., :-1] / read[..., -1:].abs().clamp(min=1)
        return self.out(_joined(hidden, len(x)) * torch.sigmoid(self.gate(x)))


class Attention(nn.Module):
    """Each bar reads the steps that have ended by then. A penalty on their age stands in for positions."""

    def __init__(self, width: int, depth: int = 0):
        super().__init__()
        self.heads = width // _HEAD if width % _HEAD == 0 else width // 16
        self.query, self.pairs, self.out = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        return self.read(x, x, torch.arange(x.shape[1], device=x.device))

    def read(self, x: Tensor, steps: Tensor, ends: Tensor) -> Tensor:
        age = torch.arange(x.shape[1], device=x.device)[:, None] - ends
        slopes = 2 ** (-2 - 4 * (torch.arange(self.heads, device=x.device) + 0.5) / self.heads)
        query, (key, value) = _heads(self.query(x), self.heads), _heads(self.pairs(steps), self.heads).chunk(2, -1)
        bias = (-slopes[:, None, None] * age).masked_fill(age < 0, -torch.inf)[None].to(query.dtype)
        return self.out(F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))


class CrossEntity(nn.Module):
    """At each bar, the symbols present fill a few learned groups, and each reads back its own mix of them.

    A group is a weighted mean, so a model trained on samples of the symbols can predict on all of them.
    """

    def __init__(self, width: int, depth: int):
        super().__init__()
        self.affinity, self.out = nn.Linear(width, _SLOTS), nn.Linear(width, width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        by_bar = x.unflatten(0, present.shape[:2]).transpose(1, 2)
        shares = torch.sigmoid(self.affinity(by_bar)) * present.transpose(1, 2).unsqueeze(-1)
        groups = self.out(shares.mT @ by_bar / (shares.sum(2).unsqueeze(-1) + 1e-6))
        return (shares @ groups).transpose(1, 2).flatten(0, 1) / _SLOTS


class SwiGlu(nn.Module):
    def __init__(self, width: int, hidden: int, outputs: int):
        super().__init__()
        self.gate, self.inner, self.out = nn.Linear(width, hidden), nn.Linear(width, hidden), nn.Linear(hidden, outputs)

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        return self.out(F.silu(self.gate(x)) * self.inner(x))


BLOCKS: Mapping[BlockName, Callable[[int, int], nn.Module]] = MappingProxyType(
    {
        "temporal_conv": TemporalConv,
        "temporal_conv/depthwise": DepthwiseConv,
        "sequence_mixer/lstm": partial(Recurrent, nn.LSTM),
        "sequence_mixer/gru": partial(Recurrent, nn.GRU),
        "sequence_mixer/xlstm": MatrixLstm,
        "sequence_mixer/attention": Attention,
        "sequence_mixer/state_space": StateSpace,
        "cross_entity_mixer": CrossEntity,
        "feedforward": lambda width, depth: SwiGlu(width, width, width),
    }
)


class PluginBlock(nn.Module):
    def __init__(self, plugin: Plugin, width: int):
        super().__init__()
        with plugin.running() as make:
            self.plugin, self.module = plugin, make(**dict.fromkeys(plugin.parameters, width))
        if not isinstance(self.module, nn.Module):
            raise plugin.fault(f"gave a {type(self.module).__name__}, where a torch.nn.Module is needed.")
        self._takes_present = "present" in signature(self.module.forward).parameters

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        with self.plugin.running():
            out = self.module(x, present=present) if self._takes_present else self.module(x)
        if not isinstance(out, Tensor) or out.shape != x.shape:
            given = f"the shape {tuple(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise self.plugin.fault(f"returned {given}. It should return one tensor of its input's {tuple(x.shape)}.")
        return out


class Stack(nn.Module):
    """Blocks in turn, each adding to its normalised input."""

    def __init__(self, names: Sequence[BlockName], repeat: int, width: int, plugins: Plugins):
        super().__init__()
        self.blocks = nn.ModuleList(
            BLOCKS[name](width, depth) if name in BLOCKS else PluginBlock(plugins.named("block", name), width)
            for depth in range(repeat)
            for name in names
        )

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(normalised(x), present)
        return x


def normalised(x: Tensor) -> Tensor:
    """Over each cell's own channels. Statistics over bars or over the batch would carry later bars backwards."""
    return F.layer_norm(x, x.shape[-1:])


_CHUNK = 24


def decayed_scan(query: Tensor, key: Tensor, value: Tensor, log_decay: Tensor) -> Tensor:
    """`state[t] = exp(log_decay[t]) * state[t - 1] + key[t] ⊗ value[t]`, read out by `query[t]`.

    Shapes are series × bars × channels, and series × bars for the decay. Within a chunk the recurrence unrolls into
    matrix products, so only the state between chunks is carried in a loop.
    """
    series, bars = log_decay.shape
    spare = -bars % _CHUNK
    query, key, value = (pad(x, (0, 0, 0, spare)).reshape(series, -1, _CHUNK, x.shape[-1]) for x in (query, key, value))
    since_start = pad(log_decay.float(), (0, spare)).view(series, -1, _CHUNK, 1).cumsum(2)
    between = (since_start - since_start.mT).clamp(max=0).exp().tril()
    within = ((query @ key.mT) * between) @ value

    whole = since_start[:, :, -1:]
    added = ((key * (whole - since_start).exp()).mT @ value).unbind(1)
    states = [torch.zeros_like(added[0])]
    for kept, new in zip(whole.exp().unbind(1)[:-1], added, strict=False):
        states.append(states[-1] * kept + new)
    carried = (query * since_start.exp()) @ torch.stack(states, 1)
    return (within + carried).flatten(1, 2)[:, :bars]

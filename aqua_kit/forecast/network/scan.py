"""The linear recurrence behind the state-space mixer and the xLSTM."""

import torch
from torch import Tensor
from torch.nn.functional import pad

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

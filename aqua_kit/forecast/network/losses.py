"""The registry of losses, over scores of windows × symbols × bars. On a narrow panel they run through time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from aqua_kit.forecast.network.config import Loss
from aqua_kit.forecast.network.windows import Batch

_SOFTNESS = 0.5
"""In deviations of the scores. Less brings soft ranks nearer to ranks, and makes their gradient noisier."""


def loss(weights: Loss, scores: Tensor, batch: Batch, wide: bool) -> Tensor:
    known = batch.known.float()
    centred = _centred(scores, known) if wide else scores * known
    standard = centred / _size(centred, known, wide)
    total = scores.new_zeros(())
    if weights.spearman_ic:
        ic = (
            soft_rank_ic(standard, _ranks(batch.target, known), known)
            if wide
            else _mean(standard * batch.target, known)
        )
        total = total - weights.spearman_ic * ic
    if weights.huber_csz:
        total = total + weights.huber_csz * _mean(F.huber_loss(centred, batch.target, reduction="none"), known)
    if weights.mse:
        total = total + weights.mse * _mean((scores - batch.target) ** 2, known)
    if weights.turnover_reg:
        total = total + weights.turnover_reg * _mean(standard.diff().abs(), known[..., 1:] * known[..., :-1])
    return total


def soft_rank_ic(standard: Tensor, ranks: Tensor, known: Tensor, softness: float = _SOFTNESS) -> Tensor:
    """Spearman's correlation, with a sigmoid in place of each comparison of two symbols."""
    beats = torch.sigmoid((standard[:, :, None] - standard[:, None]) / softness)
    soft, labels = _centred((beats * known[:, None]).sum(2), known), _centred(ranks, known)
    return _mean(soft / _size(soft, known, True) * labels / _size(labels, known, True), known)


def _ranks(x: Tensor, known: Tensor) -> Tensor:
    return ((x[:, :, None] - x[:, None]).sign() * known[:, None]).sum(2)


def _centred(x: Tensor, known: Tensor) -> Tensor:
    return (x - (x * known).sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp(min=1)) * known


def _size(x: Tensor, known: Tensor, by_bar: bool) -> Tensor:
    over = (1,) if by_bar else (0, 1, 2)
    return ((x**2).sum(over, keepdim=True) / known.sum(over, keepdim=True).clamp(min=1) + 1e-8).sqrt()


def _mean(x: Tensor, known: Tensor) -> Tensor:
    # Over all cells, so that a window cut short by the end of the labels has a smaller say, on any process.
    return (x * known).mean()

import copy

import pytest
import torch

from aqua_kit.forecast.network.adamw import AdamW


@pytest.mark.parametrize("fused", [True, False])
def test_it_gives_the_bits_of_torchs_own(fused):
    generator = torch.Generator().manual_seed(0)
    ours = [torch.rand(shape, generator=generator).requires_grad_() for shape in [(3, 4), (4,), (2,)]]
    theirs = copy.deepcopy(ours)
    optimizer = AdamW(ours, 0.5, beta2=0.98, fused=fused)
    reference = torch.optim.AdamW(theirs, betas=(0.9, 0.98), weight_decay=0.5, fused=fused, foreach=not fused)
    for step in range(1, 7):
        reference.zero_grad()
        for matrix, bias, sometimes in (ours, theirs):
            loss = (matrix @ bias).square().sum()
            (loss + sometimes.square().sum() if step % 2 else loss).backward()
        reference.param_groups[0]["lr"] = 0.1 / step
        reference.step()
        optimizer.step(0.1 / step)
    assert all(map(torch.equal, ours, theirs))

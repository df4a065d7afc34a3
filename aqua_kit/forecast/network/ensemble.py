"""Networks of one config from several seeds, and the file that holds their weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from aqua_kit.forecast.features import FeatureSet
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.schedule import FROZEN
from aqua_kit.forecast.network.windows import Windows
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugins

Weights = dict[str, Tensor]


class Ensemble(nn.Module):
    """The mean of its members' scores."""

    def __init__(self, config: Config, features: FeatureSet, members: Sequence[Weights], plugins: Plugins = NO_PLUGINS):
        super().__init__()
        self.sampler = config.sampler
        self.members = nn.ModuleList(Network.seeded(config, features, 0, plugins) for _ in members)
        for network, weights in zip(self.members, members, strict=True):
            network.load_state_dict(weights)

    def forward(self, windows: Windows) -> Tensor:
        return torch.stack([network(windows) for network in self.members]).mean(0)


def packed(ensembles: Mapping[str, Sequence[Weights]]) -> bytes:
    """As safetensors, with keys such as `frozen/0/project.weight`."""
    return save(
        {
            f"{name}/{number}/{key}": weight
            for name, members in ensembles.items()
            for number, weights in enumerate(members)
            for key, weight in weights.items()
        }
    )


def unpacked(file: Path) -> dict[str, list[Weights]]:
    found: defaultdict[str, defaultdict[int, Weights]] = defaultdict(lambda: defaultdict(dict))
    for path, weight in load_file(file).items():
        # Format 1 has one network, under bare keys.
        name, number, key = path.split("/") if "/" in path else (FROZEN, "0", path)
        found[name][int(number)][key] = weight
    return {name: [members[number] for number in sorted(members)] for name, members in found.items()}


@contextmanager
def one_thread() -> Iterator[None]:
    """Other numbers of threads sum in other orders."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)

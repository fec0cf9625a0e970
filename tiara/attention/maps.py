"""Averages a model's attention over frames, and its motion intensity, for a person to look at."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from .grid import Grid, by_spot
from .motion import Reweighting


@dataclass
class AttentionMaps:
    height: int  # of the latent
    width: int
    maps: list[Tensor] = field(default_factory=list)  # for each layer: [frames, frames]
    intensities: list[Tensor] = field(default_factory=list)  # for each layer: [height, width]

    def add(self, q: Tensor, k: Tensor, grid: Grid, settings: Reweighting, reweight: bool) -> None:
        """One clip's attention to the same spot in other frames, each row scaled to sum to 1."""
        queries, keys = (by_spot(x[:, :, grid.tokens], grid.spots).unbind(1) for x in (q, k))
        mean, intensity, rows = torch.zeros(grid.frames, grid.frames), torch.zeros(()), range(grid.frames)
        for query, key in zip(queries, keys, strict=True):
            weights = (query.float() @ key.float().mT * q.shape[-1] ** -0.5).softmax(-1).flatten(0, 1)
            if reweight:
                weights /= settings.apply_(weights, rows, grid.anchors).sum(-1, keepdim=True)
            mean += weights.mean(0).cpu() / len(keys)
            intensity = intensity + settings.intensity(weights, rows).mean(1).cpu() / len(keys)
        self.maps.append(mean)
        self.intensities.append(self._picture(intensity))

    def _picture(self, spots: Tensor) -> Tensor:
        """Patches and U-Net levels divide the latent's sides by a power of two, rounding up."""
        sides = [(-(-self.height // 2**level), -(-self.width // 2**level)) for level in range(7)]
        shape = next((side for side in sides if side[0] * side[1] == len(spots)), None)
        if shape is None:
            raise ValueError("This model's spots do not form a picture. Turn off any tiling or views of its attention.")
        return torch.nn.functional.interpolate(spots.view(1, 1, *shape), (self.height, self.width))[0, 0]

    def means(self) -> tuple[Tensor, Tensor]:
        return torch.stack(self.maps).mean(0), torch.stack(self.intensities).mean(0)

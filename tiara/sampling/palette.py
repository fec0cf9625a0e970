"""Takes colours back to those of earlier frames, wherever they have only drifted.

Each colour moves by the difference between two local means in colour space: of the remembered colours near it, and of the
recent ones. So equal palettes change nothing, and neither does where things are. A colour with no remembered one near it
is new, and stays. Colours are [..., 3], from 0 to 1.
"""

import torch
from torch import Tensor

BINS = 16
REACH = 0.09  # of the local means. A change that is well beyond it is taken to be meant
ACCENT_REACH = 0.12
ACCENT = 0.12  # the share of a picture below which a colour is an accent, and no scenery
RARITY = 0.1  # a colour that is this much rarer in the memory is moved half way
ROUNDS = 3

_CENTRES = (torch.arange(BINS) + 0.5) / BINS


def _local_means(colours: Tensor, near: Tensor) -> tuple[Tensor, Tensor]:
    """For each bin: the share of the colours that are near it, and their mean."""
    colours = colours.reshape(-1, 3).clamp(-0.5, 1.5)  # a wild value in an outer bin would drag its mean along
    red, green, blue = (colours * BINS).long().clamp_(0, BINS - 1).T
    sums = torch.zeros(BINS**3, 4)
    sums.index_add_(0, (red * BINS + green) * BINS + blue, torch.nn.functional.pad(colours, (0, 1), value=1))
    for _ in range(3):  # blurs one axis, and makes it the last
        sums = (near @ sums.view(BINS, -1)).view(BINS, -1, 4).transpose(0, 1).reshape(-1, 4)
    return sums[:, 3:] / len(colours), sums[:, :3] / sums[:, 3:].clamp_min(1e-30)


def _looked_up(table: Tensor, colours: Tensor) -> Tensor:
    cube = table.view(1, BINS, BINS, BINS, 3).permute(0, 4, 3, 2, 1)
    places = colours.reshape(1, 1, 1, -1, 3) * 2 - 1
    found = torch.nn.functional.grid_sample(cube, places, padding_mode="border", align_corners=False)
    return found.view(3, -1).T.reshape(colours.shape)


def restored(colours: Tensor, recent: Tensor, remembered: Tensor, accents_only: bool = False) -> Tensor:
    """`colours` under the map that takes `recent` to `remembered`."""
    reach = ACCENT_REACH if accents_only else REACH
    near = torch.exp(-0.5 * ((_CENTRES[:, None] - _CENTRES) / reach).square().clamp_max(40))
    share, mean = _local_means(remembered, near)
    for _ in range(ROUNDS):
        own_share, own_mean = _local_means(recent, near)
        shift = (mean - own_mean) * share / (share + RARITY * own_share + 1e-12)
        if accents_only:
            shift /= 1 + (torch.maximum(share, own_share) / ACCENT) ** 4
        recent, colours = recent + _looked_up(shift, recent), colours + _looked_up(shift, colours)
    return colours

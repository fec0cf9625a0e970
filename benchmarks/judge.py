"""Reads the drawn world back from pixels, to compare a video with what its prompts asked for."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import torch
from torch import Tensor

from ..tools.training import world

SETTINGS = list(product(world.PLACES, world.TIMES))
FORMS = list(product(world.SHAPES, world.RADII))


@dataclass
class Reading:
    """One value for each frame."""

    place: list[str]
    time: list[str]
    colour: list[str]
    shape: list[str]
    size: list[str]
    rgb: Tensor  # the subject's, from 0 to 1
    centre: Tensor  # (x, y)
    iou: Tensor  # with the best-fitting true shape
    alone: Tensor  # whether there is exactly one subject
    mask: Tensor
    scenery: Tensor  # each row's colour, from -1 to 1

    @property
    def velocity(self) -> Tensor:
        return world.wrap(self.centre.diff(dim=0))

    def iou_with(self, shape: str, size: str) -> Tensor:
        return _iou(self.mask, world.silhouette(shape, world.RADII[size], *self.centre.T) > 0.5)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    return (a & b).sum((-1, -2)) / (a | b).sum((-1, -2)).clamp_min(1)


def actions_of(velocities: Tensor) -> list[str]:
    """For each, the action whose true velocity is nearest."""
    names, true = list(world.ACTIONS), torch.tensor(list(world.ACTIONS.values())) * world.SPEED
    return [names[index] for index in (velocities[:, None] - true).norm(dim=2).argmin(1).tolist()]


@cache
def _backdrops() -> Tensor:
    return torch.stack([world.backdrop(*setting)[..., 0] for setting in SETTINGS])


def read(video: Tensor) -> Reading:
    """`video` is [3, T, 64, 64], from -1 to 1."""
    frames = video.transpose(0, 1)
    core = (frames - frames.median(-1, keepdim=True).values).square().sum(1, keepdim=True) > 0.5**2
    rgb = frames.where(core, torch.nan).flatten(2).nanmedian(-1).values.nan_to_num()
    # A big triangle's base covers over half of its rows, so a row's colour is that of its half least like the subject.
    unlike = (frames - rgb[..., None, None]).square().sum(1, keepdim=True).topk(world.SIDE // 2).indices
    rows = frames.take_along_dim(unlike, -1).median(-1).values
    setting = (rows[:, None] - _backdrops()).square().sum((2, 3)).argmin(1).tolist()
    contrast = (frames - rows[..., None]).square().sum(1).sqrt()
    # A pixel is the subject's if it is more than half way from its row's colour to the subject's.
    full = (rgb[..., None] - rows).square().sum(1).sqrt()[..., None]
    mask = contrast > (full / 2).clamp_min(0.25)

    angles = (torch.arange(world.SIDE) + 0.5) * 2 * torch.pi / world.SIDE
    profiles = torch.stack([mask.sum(1), mask.sum(2)], dim=1).float()
    centre = torch.atan2(profiles @ angles.sin(), profiles @ angles.cos()) * world.SIDE / (2 * torch.pi)
    offsets = world.wrap(torch.arange(world.SIDE) + 0.5 - centre[..., None])
    centre = centre + (profiles * offsets).sum(-1) / profiles.sum(-1).clamp_min(1)

    fits = torch.stack([_iou(mask, world.silhouette(s, world.RADII[size], *centre.T) > 0.5) for s, size in FORMS], 1)
    iou, form = fits.max(1)
    palette = torch.stack([world.rgb(colour) for colour in world.COLOURS.values()])
    colours = list(world.COLOURS)
    return Reading(
        place=[SETTINGS[index][0] for index in setting],
        time=[SETTINGS[index][1] for index in setting],
        colour=[colours[index] for index in torch.cdist(rgb, palette).argmin(1).tolist()],
        shape=[FORMS[index][0] for index in form.tolist()],
        size=[FORMS[index][1] for index in form.tolist()],
        rgb=(rgb + 1) / 2,
        centre=centre,
        iou=iou,
        alone=iou > 0.6,
        mask=mask,
        scenery=rows,
    )

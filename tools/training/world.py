"""The drawn world that the demo model learns: one shape at a steady speed, over sky and ground.

A plain scene is all in its caption. A varied one also has a colour, a speed, a marking and a tint that no word names.
"""

import math
import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import torch
from torch import Tensor

SIDE = 64
HORIZON = 40
FRAMES = 29
SPEED = 1.0  # pixels per frame
SPEEDS = (0.6, 1.4)  # in varied scenes
FADE = 16  # frames
MAX_TINT = 0.1  # in each channel, of pixels from -1 to 1
MIN_CONTRAST = 0.8  # between a subject's colour and any scenery

COLOURS = {"red": (230, 25, 35), "yellow": (255, 230, 20), "blue": (25, 50, 255), "white": (255, 255, 255)}
SHAPES = ("ball", "box", "triangle")
RADII = {"small": 8.5, "": 11.0, "big": 14.0}
ACTIONS = {
    "moves left": (-1, 0),
    "moves right": (1, 0),
    "moves up": (0, -1),
    "moves down": (0, 1),
    "stands still": (0, 0),
}
PLACES = {"on grass": (70, 160, 65), "on sand": (200, 165, 115), "on water": (20, 135, 160)}
# The top of the sky, the sky at the horizon, and the light that falls on the ground.
TIMES = {
    "at noon": ((85, 165, 225), (150, 205, 235), 1.0),
    "at sunset": ((115, 75, 135), (240, 150, 100), 0.75),
    "at night": ((8, 10, 30), (30, 35, 70), 0.45),
}
QUALITIES = ("", "", "high quality", "sharp", "4k")

Rgb = tuple[float, ...]  # from -1 to 1


@dataclass(frozen=True)
class Scene:
    size: str
    colour: str
    shape: str
    action: str
    place: str
    time: str
    x: float
    y: float
    own_colour: Rgb | None = None  # in place of the named one
    speed: float = SPEED
    tint: Rgb = (0.0, 0.0, 0.0)
    marking: tuple[float, Rgb] | None = None  # a spot's direction from the centre, and its colour
    before: tuple["Scene", float] | None = None  # the first frame has this share of another's scenery, which fades

    @classmethod
    def draw(cls, rng: random.Random) -> "Scene":
        size, colour, shape, action, place, time = (
            rng.choice(list(options)) for options in (RADII, COLOURS, SHAPES, ACTIONS, PLACES, TIMES)
        )
        return cls(size, colour, shape, action, place, time, rng.uniform(0, SIDE), rng.uniform(0, SIDE))

    def varied(self, rng: random.Random, keep_colour: bool = False) -> "Scene":
        return replace(
            self,
            own_colour=None if keep_colour else _visible_colour(rng),
            speed=rng.uniform(*SPEEDS),
            tint=tuple(rng.uniform(-MAX_TINT, MAX_TINT) for _ in range(3)),
            marking=(rng.uniform(0, math.tau), _visible_colour(rng)),
        )

    def caption(self, name_colour: bool = True) -> str:
        colour = self.colour if name_colour and self.own_colour is None else ""
        return " ".join(filter(None, ["a", self.size, colour, self.shape, self.action, self.place, self.time]))

    def scenery(self) -> Tensor:
        """[3, H, 1]"""
        return (backdrop(self.place, self.time) + torch.tensor(self.tint).view(3, 1, 1)).clamp(-1, 1)

    def path(self, frames: int = FRAMES) -> tuple[Tensor, Tensor]:
        travelled = self.speed * torch.arange(frames)
        dx, dy = ACTIONS[self.action]
        return self.x + dx * travelled, self.y + dy * travelled

    def with_subject(self, scenery: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Paints the subject at each (x, y) over [3, T or 1, H, 1]."""
        radius = RADII[self.size]
        colour = rgb(COLOURS[self.colour]) if self.own_colour is None else torch.tensor(self.own_colour)
        video = scenery.lerp(colour.view(3, 1, 1, 1), silhouette(self.shape, radius, x, y))
        if self.marking is None:
            return video
        angle, spot_colour = self.marking
        spot = silhouette("ball", 0.33 * radius, x + 0.3 * radius * math.cos(angle), y + 0.3 * radius * math.sin(angle))
        return video.lerp(torch.tensor(spot_colour).view(3, 1, 1, 1), spot)

    def render(self, frames: int = FRAMES) -> Tensor:
        """[3, T, H, W], from -1 to 1."""
        scenery = self.scenery()[:, None]
        if self.before:
            other, share = self.before
            shares = share * (1 - torch.arange(frames) / FADE).clamp_min(0)
            scenery = scenery.lerp(replace(other, tint=self.tint).scenery()[:, None], shares.view(-1, 1, 1))
        return self.with_subject(scenery, *self.path(frames))


def rgb(colour: tuple[int, int, int]) -> Tensor:
    return torch.tensor(colour) / 127.5 - 1


@cache
def _scenery_colours() -> Tensor:
    return torch.cat([backdrop(place, time)[..., 0].T for place, time in product(PLACES, TIMES)])


def _visible_colour(rng: random.Random) -> Rgb:
    while True:
        colour = tuple(rng.uniform(-1, 1) for _ in range(3))
        if (_scenery_colours() - torch.tensor(colour)).norm(dim=1).min() >= MIN_CONTRAST:
            return colour


def backdrop(place: str, time: str) -> Tensor:
    """[3, H, 1], from -1 to 1."""
    top, low, light = TIMES[time]
    sky = torch.lerp(rgb(top)[:, None], rgb(low)[:, None], torch.linspace(0, 1, HORIZON))
    ground = (rgb(PLACES[place])[:, None] + 1) * light * torch.linspace(1, 0.8, SIDE - HORIZON) - 1
    return torch.cat([sky, ground], dim=1)[..., None]


def wrap(offset: Tensor) -> Tensor:
    """The shortest way round a picture that wraps at its edges."""
    return (offset + SIDE / 2) % SIDE - SIDE / 2


def silhouette(shape: str, radius: float, x: Tensor, y: Tensor) -> Tensor:
    """An antialiased shape with its centroid at each (x, y): [T, H, W]."""
    pixels = torch.arange(SIDE) + 0.5
    dx, dy = wrap(pixels - x[:, None])[:, None, :], wrap(pixels - y[:, None])[:, :, None]
    if shape == "ball":
        distance = (dx * dx + dy * dy).sqrt() - radius
    elif shape == "box":
        distance = torch.maximum(dx.abs(), dy.abs()) - 0.9 * radius
    else:
        distance = torch.maximum(0.866 * dx.abs() - 0.5 * dy, dy) - 0.7 * radius
    return (0.5 - distance).clamp(0, 1)

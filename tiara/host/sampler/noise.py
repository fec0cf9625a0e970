"""A noise of its own for each window, from the user's NOISE."""

from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...sampling.plan import Window
from .timeline import Latent, Timeline


def seed_of(seed: int, window: Window) -> int:
    """The first window has the user's own. The others' are hashed, so that neighbouring seeds share no noise."""
    if window.frames[0] == 0:
        return seed
    return int(np.random.SeedSequence([seed % 2**64, window.frames[0]]).generate_state(1)[0])


def draw(noise: Any, window: Window, latent: Latent, timeline: Timeline) -> list[Tensor]:
    """For each track of a window's latent."""
    if window.frames[0]:
        if "seed" not in vars(noise):
            raise ValueError("This noise has no seed of its own, so every window would get the same. Use RandomNoise.")
        noise = copy(noise)
        noise.seed = seed_of(noise.seed, window)
    drawn, asked = (timeline.layout.from_host(each) for each in (noise.generate_noise(latent), latent["samples"]))
    if drawn[0].shape == asked[0].shape:
        return drawn
    if drawn[0].shape[2] != len(timeline) or len(drawn) > 1:
        raise ValueError(
            f"This noise has a fixed length, which is not the video's {timeline.frames} frames. "
            "Make it for the whole video, or use RandomNoise."
        )
    return [drawn[0][:, :, torch.tensor(window.frames)]]

"""A script's pictures at the video's size, and the VAE for latents with time on axis 2."""

from functools import cache

import comfy.utils
import torch
from comfy.sd import VAE
from torch import Tensor


class Storyboard:
    def __init__(self, pictures: Tensor | None, vae: VAE | None, video: Tensor) -> None:
        """`video` has the size and the batch that pictures are fitted to."""
        self.pictures, self.vae, self.batch, self.size = pictures, vae, len(video), video.shape[-2:]
        self.opening = cache(self._opening)

    def pixels(self, index: int) -> Tensor:
        """[batch, height, width, 3]"""
        assert self.pictures is not None and self.vae
        height, width = (side * self.vae.spacial_compression_encode() for side in self.size)
        picture = self.pictures[index : index + 1, ..., :3].movedim(-1, 1)
        return (
            comfy.utils.common_upscale(picture, width, height, "bilinear", "center")
            .movedim(1, -1)
            .expand(self.batch, -1, -1, -1)
        )

    def _opening(self, index: int) -> Tensor:
        assert self.vae
        return encode(self.vae, self.pixels(index)[:1]).expand(self.batch, -1, -1, -1, -1)


def encode(vae: VAE, frames: Tensor) -> Tensor:
    """One clip, with time on axis 2 whatever the VAE."""
    latent = vae.encode(frames).float().cpu()
    return latent if latent.ndim == 5 else latent.movedim(0, 1)[None]


def decode(vae: VAE, latent: Tensor) -> Tensor:
    """[batch, frames, height, width, 3]"""
    clips = latent.split(1) if vae.latent_dim == 3 else latent.movedim(2, 1)
    return torch.stack([vae.decode(clip).flatten(0, -4) for clip in clips]).clamp(0, 1)

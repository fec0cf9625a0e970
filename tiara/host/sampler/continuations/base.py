"""What every way to continue a clip has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from comfy.latent_formats import LatentFormat
from comfy.sd import VAE
from torch import Tensor

from ....sampling.timeline import TimeGrid
from ..clip import Clip
from ..cutter import Cond

GREY = 0.5


@dataclass(frozen=True)
class Continuation:
    window: int  # in latent frames
    overlap: int
    grid: TimeGrid
    latent_format: LatentFormat
    vae: VAE | None
    conds: Sequence[Cond]  # as the user gave them

    name: ClassVar[str]  # completes "Each window continues from ..."
    wants_vae: ClassVar[bool] = False
    has_fixed_overlap: ClassVar[bool] = False
    fades: ClassVar[bool] = False  # whether the overlap is cross-faded, or else the later window's is dropped

    def show(self, clip: Clip) -> None:
        """Puts the clip's past where the model looks for it."""
        raise NotImplementedError

    def zeros_like(self, latent: Tensor) -> Tensor:
        """What the model sees as zeros."""
        return self.latent_format.process_out(torch.zeros_like(latent))

    def as_opening(self, clip: Clip, latents: int) -> Tensor:
        """The context as the start of a clip, whose first latent frame is a single picture, and grey up to `latents`.

        With no VAE it is the context as it is, with no grey.
        """
        context = clip.context
        if self.vae is None or (clip.window.frames[0] == 0 and latents == context.shape[2]):
            return context
        count = self.grid.frames_in(context.shape[2])
        encoded = []
        for past in clip.past[:, :, -self.window :].split(1):
            pictures = self.vae.decode(past)[0, -count:].clamp(0, 1)
            grey = pictures.new_full((self.grid.frames_in(latents) - count, *pictures.shape[1:]), GREY)
            encoded.append(self.vae.encode(torch.cat([pictures, grey])))
        opening = torch.cat(encoded).to(context)
        if clip.window.frames[0] == 0:  # it is an opening already
            opening[:, :, : context.shape[2]] = context
        return opening

"""What every way to continue a clip has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from comfy.latent_formats import LatentFormat
from comfy.sd import VAE
from torch import Tensor

from ....sampling.timeline import TimeGrid
from .. import identity
from ..clip import Clip, Ending
from ..cutter import Cond
from ..pictures import decode, encode
from ..timeline import Track

GREY = 0.5
# These show the first clip's start to every window, unless its continuation replaces them.
_FIRST_START = ("time_dim_replace", "guiding_frame_index", "reference_motion")
_REFERENCES = ("minimax_refs", "vace_frames", "reference_latents", "time_dim_concat", "context_latents")


@dataclass(frozen=True)
class Continuation:
    window: int  # in latent frames
    overlap: int
    grid: TimeGrid
    latent_format: LatentFormat
    vae: VAE | None
    conds: Sequence[Cond]  # as the user gave them
    encoded: dict[str, Tensor] = field(default_factory=dict, init=False)  # what the VAE need not make again

    name: ClassVar[str]  # completes "Each window continues from ..."
    wants_vae: ClassVar[bool] = False
    has_fixed_overlap: ClassVar[bool] = False
    fades: ClassVar[bool] = False  # whether the overlap is cross-faded, or else the later window's is dropped
    needs_picture: ClassVar[bool] = False  # whether the model was never trained to start from nothing

    @property
    def ahead(self) -> int:
        """How many kept latent frames a window reads after those that it makes."""
        return 1

    @property
    def can_recall(self) -> bool:
        """Whether a subject can be brought back by a start picture, and no reference picture does that already."""
        return not any(cond.get(key) is not None for cond in self.conds for key in _REFERENCES)

    def first_picture(self) -> Tensor | None:
        """The start picture of the user's clip, as an opening latent frame."""
        for cond in self.conds:
            image, mask = cond.get("time_dim_replace", cond.get("concat_latent_image")), cond.get("concat_mask")
            if image is not None and image.ndim == 5 and (mask is None or not mask[:, :, 0].all()):
                return image[:1, -self.latent_format.latent_channels :, :1]
        return None

    def constants(self) -> list[Any]:
        """What a window's result depends on, beside its clip."""
        return [
            type(self),
            self.window,
            self.overlap,
            self.vae is not None and (type(self.vae.first_stage_model), self.vae.vae_dtype),
        ]

    def prepare(self, clip: Clip) -> None:
        if clip.past.shape[2]:
            self.show(clip)
        elif clip.step.shot.lead:
            for cond in clip.every_cond:
                cond |= dict.fromkeys(cond.keys() & set(_FIRST_START))
        if clip.ending:
            self.show_ending(clip, clip.ending)

    def end_picture(self, ending: Ending) -> Tensor:
        """[batch, height, width, 3]"""
        if ending.picture is not None:
            return ending.picture
        assert self.vae and ending.ends_on is not None
        return decode(self.vae, ending.ends_on)[:, 0 if ending.is_first_frame else -1]

    def leading_to(self, picture: Tensor) -> Tensor:
        """The frames of a short clip that ends on a picture: here it is held still."""
        return picture.expand(2 * self.grid.stride + 1, -1, -1, -1)

    def end_latent(self, ending: Ending) -> Tensor:
        """The end picture as a clip's last latent frame."""
        assert self.vae
        pictures = self.end_picture(ending)
        if (key := identity.digest(pictures)) not in self.encoded:
            latents = [encode(self.vae, self.leading_to(picture))[:, :, -1:] for picture in pictures.split(1)]
            self.encoded[key] = torch.cat(latents)
        return self.encoded[key]

    def last_frames(self, ending: Ending) -> Tensor:
        return self.end_latent(ending) if ending.kept is None else ending.kept

    def show_ending(self, clip: Clip, ending: Ending) -> None:
        """The noise mask keeps the last frames."""
        last, samples, mask = self.last_frames(ending), clip.video.samples, clip.video.full_mask().clone()
        samples = samples.clone() if samples.any() else self.zeros_like(samples)
        samples[:, :, -last.shape[2] :], mask[:, :, -last.shape[2] :] = last, 0
        clip.video = Track(samples, mask)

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
        if self.vae is None or (clip.opens and latents == context.shape[2]):
            return context
        count = self.grid.frames_in(context.shape[2])
        encoded = []
        for past in clip.past[:, :, -self.window :].split(1):
            pictures = self.vae.decode(past)[0, -count:].clamp(0, 1)
            grey = pictures.new_full((self.grid.frames_in(latents) - count, *pictures.shape[1:]), GREY)
            encoded.append(self.vae.encode(torch.cat([pictures, grey])))
        opening = torch.cat(encoded).to(context)
        if clip.opens:  # it is an opening already
            opening[:, :, : context.shape[2]] = context
        return opening

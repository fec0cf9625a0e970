"""A sampler's LATENT as tracks that span the whole video, and back."""

from dataclasses import dataclass, replace
from typing import Any

import comfy.sample
import comfy.utils
import torch
from comfy.model_patcher import ModelPatcher
from comfy.nested_tensor import NestedTensor
from torch import Tensor
from torch.nn.functional import interpolate

from ...prompts.keys import Time
from ...sampling.timeline import SoundGrid, Stretch
from ..models import Family
from ..report import notify

Latent = dict[str, Any]

MAX_FRAMES = 100_000
WINDOW = "tiara_window"  # in a LATENT: the window that made it, in video frames, for a second stage to use too
STEPS = "tiara_steps"  # in the LATENT of an unfinished take: the steps that each frame has taken
CUTS = "tiara_cuts"  # in a LATENT: each later shot's lead, by the latent frame at which it lies
LOOP = "tiara_loop"  # in a LATENT whose last frame is its first again
EXCERPT = "tiara_excerpt"  # in a LATENT that is a range from the middle of a film
REDO = "tiara_redo"  # in a LATENT from Redo
_STRIDES = {128: 8, 12: 6}  # of other families' empty latents, by their channels; the rest have 4


@dataclass(frozen=True)
class Redo:
    ranges: list[tuple[Time, Time | None]]
    fps: float  # 0 leaves it to the sampler
    strength: float


def resized_lead(lead: Tensor, video: Tensor) -> Tensor:
    """Nodes that upscale a latent know nothing of the leads that ride along."""
    return (
        lead
        if lead.shape[-2:] == video.shape[-2:]
        else interpolate(lead, (lead.shape[2], *video.shape[-2:]), mode="trilinear")
    )


@dataclass(frozen=True)
class Track:
    """Picture or sound in the VAE's space, with time on axis 2."""

    samples: Tensor
    mask: Tensor | None = None  # as a noise mask: 1 is generated and 0 is kept

    def __len__(self) -> int:
        return self.samples.shape[2]

    def __getitem__(self, frames: slice | list[int]) -> "Track":
        return Track(self.samples[:, :, frames], None if self.mask is None else self.mask[:, :, frames])

    def __add__(self, later: "Track") -> "Track":
        samples = torch.cat([self.samples, later.samples], 2)
        if self.mask is None and later.mask is None:
            return Track(samples)
        masks = [self.full_mask(), later.full_mask()]
        channels = max(mask.shape[1] for mask in masks)
        return Track(samples, torch.cat([mask.expand(-1, channels, *mask.shape[2:]) for mask in masks], 2))

    def full_mask(self) -> Tensor:
        return torch.ones_like(self.samples[:, :1]) if self.mask is None else self.mask

    def resized(self, length: int) -> "Track":
        """Cropped, or followed by empty frames that are to be generated."""
        shape = (*self.samples.shape[:2], max(0, length - len(self)), *self.samples.shape[3:])
        return self[:length] + Track(self.samples.new_zeros(shape))


@dataclass(frozen=True)
class Layout:
    """Converts between tracks and the tensors of one family's latents."""

    family: Family

    def from_host(self, samples: Tensor | NestedTensor) -> list[Tensor]:
        video, *sound = samples.unbind() if samples.is_nested else [samples]
        video = video if self.family.frame_axis else video.movedim(0, 1)[None]
        return [video, *(part.movedim(self._sound_axis, 2) for part in sound)]

    def to_host(self, parts: list[Tensor]) -> Tensor | NestedTensor:
        video, *sound = parts
        video = video if self.family.frame_axis else video[0].movedim(1, 0)
        return NestedTensor([video, sound[0].movedim(2, self._sound_axis)]) if sound else video

    @property
    def _sound_axis(self) -> int:
        assert self.family.sound
        return self.family.sound.axis

    def tracks(self, samples: Tensor | NestedTensor, mask: Tensor | NestedTensor | None) -> list[Track]:
        parts = samples.unbind() if samples.is_nested else [samples]
        masks = [] if mask is None else mask.unbind() if mask.is_nested else [mask]
        resized = [_resized(own, part) for own, part in zip(masks, parts, strict=False)]
        own_masks: list[Tensor | None] = [*(self.from_host(NestedTensor(resized)) if resized else []), None, None]
        return [Track(part.float().cpu(), own) for part, own in zip(self.from_host(samples), own_masks, strict=False)]

    def latent(self, tracks: list[Track]) -> Latent:
        latent = {"samples": self.to_host([track.samples for track in tracks])}
        if any(track.mask is not None for track in tracks):
            latent["noise_mask"] = self.to_host([track.full_mask() for track in tracks])
        return latent


def _resized(mask: Tensor, samples: Tensor) -> Tensor:
    """As the host's samplers resize a mask, but with one channel if that says it all."""
    is_uniform = mask.ndim < 5 or bool((mask == mask[:, :1]).all())
    shape = (len(samples), 1 if is_uniform else samples.shape[1], *samples.shape[2:])
    return (
        comfy.utils.reshape_mask(mask[:, :1] if is_uniform and mask.ndim == 5 else mask, shape)[:, : shape[1]]
        .float()
        .cpu()
    )


def checked(model: ModelPatcher, family: Family, latent: Latent) -> Tensor | NestedTensor:
    """The latent as the host's samplers would take it. Raises where they would make something else than was meant."""
    samples, channels = latent["samples"], model.get_model_object("latent_format").latent_channels
    if samples.is_nested:
        video, sound = samples.unbind()[0], samples.unbind()[-1]
        if family.sound and (video.ndim, sound.ndim) == (4, 5):
            raise ValueError(
                "latent_image has its sound first. Swap video_latent and audio_latent on Concat AV Latent."
            )
        fits = family.sound is not None and (video.ndim, sound.ndim, sound.shape[1]) == (5, 4, family.sound.channels)
    elif samples.ndim != (5 if family.frame_axis else 4) or family.needs_sound:
        fits = False
    elif samples.shape[1] != channels:  # the host converts an empty one, but leaves its length as it is
        same_pace = _STRIDES.get(samples.shape[1], 4) == family.grid.stride or not family.frame_axis
        fits = not samples.any() and (same_pace or "downscale_ratio_temporal" in latent)
    else:
        fits = True
    if not fits:
        raise ValueError(f"latent_image is not a latent for {family.name}. Make it with {family.empty_latent}.")
    ratios = latent.get("downscale_ratio_spacial"), latent.get("downscale_ratio_temporal")
    return comfy.sample.fix_empty_latent_channels(model, samples, *ratios)


def ending_of(mask: Tensor) -> int | None:
    """How many frames at the end of a mask are given, wholly or partly. None if no frame is free."""
    free = (mask.movedim(2, 0).flatten(1) >= 1).all(1).nonzero()
    return mask.shape[2] - 1 - int(free.max()) if len(free) else None


@dataclass
class Timeline:
    """The whole video. Samplers write into its tracks."""

    layout: Layout
    references: Track  # frames that VACE and Animate put before the video
    video: Track
    guides: Track  # frames that LTX puts after it
    sound: Track | None
    sound_grid: SoundGrid | None
    own: int  # latent frames of the user's clip, which the conditioning describes
    own_sound: int
    is_empty: bool
    given: int = 0  # leading frames that are finished, and are continued as if they had been generated
    given_sound: int = 0
    scale: int = 8  # pixels along the side of a latent's spot

    @classmethod
    def of(cls, layout: Layout, tracks: list[Track], references: int, guides: int, fps: float | None) -> "Timeline":
        (video, *sound), grid = tracks, layout.family.sound
        end = len(video) - guides
        if end <= references:
            raise ValueError(
                "The conditioning has guides or references that latent_image lacks. Connect the latent of the node that added them."
            )
        return cls(
            layout, video[:references], video[references:end], video[end:], sound[0] if sound else None,
            replace(grid, fps=fps or grid.fps) if grid and sound else None, end - references, len(sound[0]) if sound else 0,
            not video.samples.any(),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.video)

    @property
    def frames(self) -> int:
        return self.layout.family.grid.frames_in(len(self))

    def sound_at(self, latent: int) -> int:
        """The latent of the sound at which a latent frame begins."""
        if self.sound is None or self.sound_grid is None or not latent:
            return 0
        return (
            len(self.sound)
            if latent >= len(self)
            else self.sound_grid.latent_at(self.layout.family.grid.frames_in(latent))
        )

    def crop(self, latents: range) -> None:
        grid = self.layout.family.grid
        if self.sound is not None and self.sound_grid is not None:
            start = self.sound_grid.latent_at(grid.video_frame(latents.start))
            self.sound = self.sound[start:].resized(self.sound_grid.latents_for(grid.frames_in(len(latents))))
        self.video = self.video[latents.start : latents.stop]

    def set_length(self, length: int, reads_content: bool) -> None:
        """Makes the tracks copies of this many latent frames. `reads_content` is whether denoising is partial."""
        mask, own_frames = self.video.mask, self.frames
        if length > self.own and mask is not None and not mask.any():  # footage to go on from
            self.video = self.video.resized(length)
            return
        ending = 0 if mask is None else ending_of(mask)
        stretch = Stretch(self.own, length, min(ending or 0, length - 1))
        is_footage = (
            reads_content and self.video[max(0, stretch.filler - 1) : stretch.filler + 1].samples.diff(dim=2).any()
        )
        if length > self.own and (ending is None or is_footage):
            raise ValueError(
                f"latent_image holds a video or a mask of {own_frames} frames, which cannot be made longer. "
                "Give it the whole video, and set length to 0."
            )
        self.video = self.video[[stretch.source(frame) for frame in range(length)]]

    def fit_sound(self, keeps_length: bool) -> None:
        if self.sound is None or self.sound_grid is None:
            return
        length = len(self.sound) if keeps_length else self.sound_grid.latents_for(self.frames)
        if self.sound.mask is not None and not self.sound.mask.any() and len(self.sound) < length - 2:
            seconds = len(self.sound) / self.sound_grid.rate
            notify(
                [
                    f"The given sound ends after {seconds:.1f} s, and the rest is generated. Give a longer one to avoid that."
                ]
            )
        self.sound = self.sound.resized(length)

    def matching(self, latent: Latent, name: str) -> list[Tensor]:
        """The picture and any sound of another latent of the video's size."""
        samples, own = latent["samples"], self.video.samples
        has_axes = samples.ndim == (5 if self.layout.family.frame_axis else 4)
        if not has_axes or samples.shape[1] != own.shape[1] or (samples.is_nested and self.sound is None):
            raise ValueError(f"{name} and latent_image come from different VAEs. Encode it with the model's VAE.")
        if samples.shape[-2:] != own.shape[-2:]:
            given, wanted = (
                f"{each.shape[-1] * self.scale} × {each.shape[-2] * self.scale}" for each in (samples, own)
            )
            raise ValueError(
                f"{name} ({given}) and latent_image ({wanted}) differ in size. Resize the pictures to the video's size."
            )
        return self.layout.from_host(samples)

    def start_with(self, start: Latent) -> None:
        (video, *sound), own = self.matching(start, "start_latent"), self.video.samples
        if video.shape[2] >= len(self):
            looks_swapped = not (video.any() or self.is_empty)
            raise ValueError(
                f"start_latent ({self.layout.family.grid.frames_in(video.shape[2])} frames) already fills the video ({self.frames}). "
                + ("It is empty and latent_image is not: swap the two." if looks_swapped else "Raise length.")
            )
        if len(video) not in (1, len(own)):
            raise ValueError(
                f"start_latent has a batch of {len(video)}, and latent_image one of {len(own)}. Give both the same batch_size."
            )
        if self.sound is not None and not sound and video.shape[2] > 1:
            raise ValueError("start_latent is a clip without its sound. Join the two with LTXVConcatAVLatent.")
        self.given = video.shape[2]
        own[:, :, : self.given] = video
        if self.sound is not None and sound:
            self.given_sound = min(sound[0].shape[2], len(self.sound))
            self.sound.samples[:, :, : self.given_sound] = sound[0][:, :, : self.given_sound]

    def tracks(self) -> list[Track]:
        is_bare = not (len(self.references) or len(self.guides))  # then a long video need not be copied
        video = self.video if is_bare else self.references + self.video + self.guides
        return [video] if self.sound is None else [video, self.sound]

"""Models that are given frames in channels beside the noise: image-to-video, SVI and VACE."""

from collections.abc import Callable
from typing import Any

import comfy.utils
import torch
from comfy.sd import VAE
from torch import Tensor

from ..clip import Clip, Ending
from ..cutter import Cond, differs, is_marked
from ..pictures import encode
from .base import GREY, Continuation


def _is_flat(latent: Tensor) -> bool:
    """Whether it is padding of one value for each channel. Encoded grey has a border."""
    return bool((latent == latent[..., :1, :1]).all())


def _begin_with(
    latent: Tensor,
    mask: Tensor | None,
    opening: Tensor,
    count: int,
    holds_more: Callable[[Tensor, Tensor], bool] = differs,
) -> None:
    """Replaces the first `count` frames, and any plain grey ones after them, in which a causal VAE lets the first show."""
    latent[:, :, :count] = opening[:, :, :count]
    for frame in range(count, opening.shape[2]):
        is_free = mask is None or bool((mask[:, :, frame] >= 1).all())
        if is_free and not holds_more(latent[:, :, frame], opening[:, :, -1]):
            latent[:, :, frame] = opening[:, :, frame]


def _for_batch(latent: Tensor, clip: Clip) -> Tensor:
    """A copy with a row for each video of the batch, since each has a past of its own, and at the video's size."""
    height, width = clip.past.shape[-2:]
    if latent.shape[-2:] != (height, width):  # as the host does for an upscaled latent
        latent = comfy.utils.common_upscale(latent, width, height, "bilinear", "center")
    return comfy.utils.resize_to_batch_size(latent, len(clip.past)).to(clip.past, copy=True)


class Picture(Continuation):
    """Image-to-video: the last decoded frame is the next start picture."""

    name = "its last frame as a start picture"
    wants_vae = True
    needs_picture = True
    holds_more = staticmethod(differs)  # tells a frame with content from a grey one

    def _with_concat(self, clip: Clip) -> list[Cond]:
        """The conditionings that take a picture. If the first clip had none, they get what the host would give them."""
        if not any(cond.get("concat_latent_image") is not None for cond in clip.every_cond):
            image = self.zeros_like(clip.video.samples)
            for cond in clip.every_cond:
                cond.update(concat_latent_image=image, concat_mask=torch.ones_like(image[:1, :1]))
        return [cond for cond in clip.every_cond if cond.get("concat_latent_image") is not None]

    def show(self, clip: Clip) -> None:
        count, lead, channels = clip.context.shape[2], len(clip.references), self.latent_format.latent_channels
        conds = [cond for cond in clip.every_cond if cond.get("concat_latent_image") is not None]
        is_grey = not conds or not _is_flat(conds[0]["concat_latent_image"][:, -channels:, lead + count :][:, :, :1])
        opening = self.as_opening(clip, len(clip.video) if is_grey else count)
        if not conds:
            conds = self._with_concat(clip)
            conds[0]["concat_latent_image"][:, :, : opening.shape[2]] = opening
        for cond in conds:
            image = cond["concat_latent_image"] = _for_batch(cond["concat_latent_image"], clip)
            if (mask := cond.get("concat_mask")) is not None:
                cond["concat_mask"] = mask.clone()
                mask = cond["concat_mask"][:, :, lead:]
                mask[:, :, :count] = 0
            own = image[:, -channels:, lead:]  # a control video comes before these channels
            _begin_with(own, mask, opening, count, self.holds_more)


class FirstAndLastPicture(Picture):
    """Wan's image-to-video models also take an end picture, whose mask has a channel for each of four video frames."""

    holds_more = staticmethod(is_marked)

    def leading_to(self, picture: Tensor) -> Tensor:
        """Grey, as the first/last-frame nodes encode it."""
        return torch.cat([*[torch.full_like(picture, GREY)] * (2 * self.grid.stride), picture])

    def show_ending(self, clip: Clip, ending: Ending) -> None:
        last = ending.kept if self.vae is None else self.end_latent(ending)
        assert last is not None
        for cond in self._with_concat(clip):
            image = cond["concat_latent_image"] = _for_batch(cond["concat_latent_image"], clip)
            image[:, -last.shape[1] :, -1:] = last
            if (mask := cond.get("concat_mask")) is not None:
                mask = cond["concat_mask"] = mask.expand(-1, 4, -1, -1, -1).clone()
                mask[:, 0 if self.vae is None else -1 :, -1] = 0
        if ending.kept is not None:
            super().show_ending(clip, ending)


class ReplacedPicture(Picture):
    """Kandinsky 5: the start picture takes the place of the first noisy frame."""

    def show(self, clip: Clip) -> None:
        opening = self.as_opening(clip, clip.context.shape[2])
        for cond in clip.every_cond:
            mask = torch.ones_like(clip.video.samples[:1, :1])
            mask[:, :, : opening.shape[2]] = 0
            cond.update(time_dim_replace=opening, concat_mask=mask)


class StillPicture(Continuation):
    """Stable Video Diffusion: one picture beside every frame. Its latents are single pictures already."""

    name = Picture.name
    needs_picture = True
    has_fixed_overlap = True

    def show(self, clip: Clip) -> None:
        for cond in clip.every_cond:
            if (image := cond.get("concat_latent_image")) is not None and image.any():  # the negative's is zeros
                cond["concat_latent_image"] = clip.past[:, :, -1]


class Svi(FirstAndLastPicture):
    """Stable Video Infinity 2 Pro: the first picture, the last latent frame, then zeros. Only the first is marked."""

    name = "the first picture and its last latent frame, as the SVI Pro LoRAs expect"
    wants_vae = False

    def constants(self) -> list[Any]:
        return [*super().constants(), [cond["concat_latent_image"][:, :, :1] for cond in self.conds]]

    def show(self, clip: Clip) -> None:
        count = clip.context.shape[2]
        for cond, original in zip(clip.every_cond, self.conds, strict=True):
            image, mask = _for_batch(cond["concat_latent_image"], clip), cond["concat_mask"].clone()
            image = torch.where((mask >= 1).all(1, keepdim=True), self.zeros_like(image), image)  # keeps an end picture
            image[:, :, :count] = clip.context
            is_own = clip.step.shot.lead or clip.step.shot.picture is not None  # then its shot began with another
            image[:, :, :1], mask[:, :, :1] = (clip.past if is_own else original["concat_latent_image"])[:, :, :1], 0
            cond.update(concat_latent_image=image, concat_mask=mask)


class ControlFrames(Continuation):
    """VACE: the last frames begin the control video, with a mask that says to keep them."""

    name = "its last frames as control frames"
    wants_vae = True

    def _grey(self, vae: VAE, clip: Clip) -> Tensor:
        """A grey clip, whose first latent frames are unlike those of grey in mid-video."""
        if (key := f"grey {len(clip.video)}") not in self.encoded:
            height, width = (side * vae.spacial_compression_encode() for side in clip.past.shape[-2:])
            self.encoded[key] = encode(vae, torch.full((self.grid.frames_in(len(clip.video)), height, width, 3), GREY))
        return self.encoded[key]

    def show(self, clip: Clip) -> None:
        count, lead = clip.context.shape[2], len(clip.references)
        opening, first = self.as_opening(clip, len(clip.video)), slice(lead, lead + count)
        for cond in clip.every_cond:
            if not cond.get("vace_frames"):
                continue
            control, mask = _for_batch(cond["vace_frames"][0], clip), _for_batch(cond["vace_mask"][0], clip)
            kept, changed = control.chunk(2, dim=1)
            # Each half is grey where the other holds the picture, and the second must now be grey throughout.
            changed[:, :, first] = changed[:, :, first].lerp(kept[:, :, first], mask[:, :, first].mean(1, keepdim=True))
            if self.vae:
                _begin_with(changed[:, :, lead:], None, self._grey(self.vae, clip), count)
            _begin_with(kept[:, :, lead:], mask[:, :, lead:], opening, count)
            mask[:, :, first] = 0
            for key, own in (("vace_frames", control), ("vace_mask", mask)):
                cond[key] = [own, *(_for_batch(other, clip) for other in cond[key][1:])]

    def show_ending(self, clip: Clip, ending: Ending) -> None:
        last = self.last_frames(ending)
        for cond in clip.every_cond:
            if cond.get("vace_frames"):
                controls, masks = (
                    [_for_batch(each, clip) for each in cond[key]] for key in ("vace_frames", "vace_mask")
                )
                controls[0][:, : last.shape[1], -1:], masks[0][:, :, -1:] = last, 0
                cond.update(vace_frames=controls, vace_mask=masks)
        super().show_ending(clip, ending)

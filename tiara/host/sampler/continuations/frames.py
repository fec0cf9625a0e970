"""Models that read finished latent frames: in the video itself, or beside it."""

import torch
from torch import Tensor

from ..clip import Clip
from ..timeline import Track
from .base import Continuation

MOTION_LATENTS = 19  # all that Wan S2V reads


def _kept(track: Track, count: int) -> Tensor:
    mask = track.full_mask().clone()
    mask[:, :, :count] = 0
    return mask


class CleanFrames(Continuation):
    """The noise mask keeps the first frames, and the host tells the model that they are clean."""

    name = "its last frames, shown clean"
    wants_vae = True

    def opening(self, clip: Clip) -> Tensor:
        return self.as_opening(clip, clip.context.shape[2])

    def show(self, clip: Clip) -> None:
        opening, later = self.opening(clip), clip.video.samples[:, :, clip.context.shape[2] :]
        samples = torch.cat([opening, later if later.any() else self.zeros_like(later)], dim=2)
        clip.video = Track(samples, _kept(clip.video, opening.shape[2]))
        if clip.sound is not None:
            clip.sound = Track(clip.sound.samples, _kept(clip.sound, clip.past_sound))


class CleanLatents(CleanFrames):
    """LTX is trained to extend latents as they are, with their sound."""

    name = "its last latent frames, shown clean"
    wants_vae = False

    def opening(self, clip: Clip) -> Tensor:
        return clip.context


class GuidingFrame(CleanFrames):
    """HunyuanVideo's second image-to-video model labels the first frame alone as clean."""

    name = "its last frame, shown clean"
    has_fixed_overlap = True


class MotionFrames(Continuation):
    """Wan S2V reads the past from before the clip, so windows do not overlap."""

    name = "its last frames as reference motion"
    has_fixed_overlap = True

    def show(self, clip: Clip) -> None:
        for cond in clip.every_cond:
            cond["reference_motion"] = clip.past[:, :, -MOTION_LATENTS:]

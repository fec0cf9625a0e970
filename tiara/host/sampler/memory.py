"""Holds each scene to the colours with which it began, and a subject that comes back after a cut to its own.

Colours are read from the latent, and written to it, by the host's own preview factors. So no VAE is loaded.
"""

from bisect import bisect_right

import torch
from torch import Tensor

from ...sampling import palette
from ...sampling.plans.shots import Step
from .clip import Clip
from .director import Director
from .inputs import Job

RECENT = 3  # latent frames at a window's end, on which its drift is measured


class Memory:
    def __init__(self, job: Job, director: Director) -> None:
        self.job, self.starts, self.unsettled = job, director.scene_starts(), director.in_transitions()
        self.factors = torch.tensor(job.latent_format.latent_rgb_factors) / 2  # to colours from 0 to 1
        self.bias = (torch.tensor(job.latent_format.latent_rgb_factors_bias or [0.0] * 3) + 1) / 2
        self.inverse = torch.linalg.pinv(self.factors)

    def _remembered(self, step: Step) -> range:
        """The first latent frames of the scene in which a window ends, as far as they were made before it."""
        last, job = step.window.written[-1], self.job
        if last in self.unsettled:
            return range(0)
        # A clip's first frames are of another kind. Of a start_latent, only the end is known to be this scene.
        start = max(step.shot.frames.start + job.family.grid.clip_latents(1), job.timeline.given - job.window)
        scene = bisect_right(self.starts, last) - 1
        if scene > 0 and self.starts[scene] > start + 1:
            start = self.starts[scene] + job.window // 2  # models follow a new prompt late
        return range(start, min(start + job.window, step.shown.start))

    def _colours(self, latents: Tensor) -> Tensor:
        """[batch, frames, spots, 3], from latents in the model's space."""
        return latents.flatten(3).movedim(1, -1) @ self.factors + self.bias

    def restored(self, clip: Clip, made: Tensor, recalled: Tensor | None) -> Tensor:
        """A window's video with its new frames corrected: not at all at the join, and wholly at the end.

        `recalled` is the picture from which a cut brings back its subject.
        """
        video, space, written = self.job.timeline.video, self.job.latent_format, clip.window.written
        frames = self._remembered(clip.step)
        remembered = video.samples[:, :, frames.start : frames.stop] if frames else recalled if clip.opens else None
        if remembered is None or clip.step.has_ending or (video[written[0] : written[-1] + 1].full_mask() != 1).any():
            return made
        start = len(clip.references) + clip.window.frames.index(written[0])
        latents = space.process_in(made[:, :, start : start + len(written)])
        memories = self._colours(space.process_in(remembered)).expand(len(made), -1, -1, -1)
        changes = [
            palette.restored(own, own[-RECENT:], memory, accents_only=not frames) - own
            for own, memory in zip(self._colours(latents), memories, strict=True)
        ]
        shares = (torch.arange(1, len(written) + 1) / max(1, len(written) - RECENT // 2)).clamp_max(1).view(-1, 1, 1)
        change = (shares * torch.stack(changes) @ self.inverse).movedim(-1, 1).reshape(latents.shape)
        return made.slice_scatter(space.process_out(latents + change), 2, start, start + len(written))

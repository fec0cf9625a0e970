"""Holds each scene to the colours with which it began, and hands its accents on to the next.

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

    def _remembered(self, step: Step) -> tuple[range, bool]:
        """The first latent frames of the scene in which a window ends, or until they exist, of a scene before it in its
        shot. And whether they are its own scene's."""
        last, job = step.window.written[-1], self.job
        scene = max(0, bisect_right(self.starts, last) - 1)
        # A clip's first frames are of another kind. Of a start_latent, only the end is known to be this scene.
        earliest = max(step.shot.frames.start + job.family.grid.clip_latents(1), job.timeline.given - job.window)
        for own in range(scene, -1, -1):
            is_first = not own or self.starts[own] <= earliest + 1
            start = earliest if is_first else self.starts[own] + job.window // 2  # models follow a new prompt late
            if frames := range(start, min(start + job.window, step.shown.start)):
                return frames, own == scene and last not in self.unsettled
        return range(0), False

    def _colours(self, latents: Tensor) -> Tensor:
        """[batch, frames, spots, 3], from latents in the model's space."""
        return latents.flatten(3).movedim(1, -1) @ self.factors + self.bias

    def restored(self, clip: Clip, made: Tensor, recalled: Tensor | None) -> Tensor:
        """A window's video with its new frames corrected: not at all at the join, and wholly at the end.

        `recalled` is the picture from which a cut brings back its subject.
        """
        video, space, written = self.job.timeline.video, self.job.latent_format, clip.window.written
        frames, is_same_scene = self._remembered(clip.step)
        remembered = video.samples[:, :, frames.start : frames.stop] if frames else recalled
        if remembered is None or clip.step.has_ending or (video[written[0] : written[-1] + 1].full_mask() != 1).any():
            return made
        start = len(clip.references) + clip.window.frames.index(written[0])
        latents = space.process_in(made[:, :, start : start + len(written)])
        memories = self._colours(space.process_in(remembered)).expand(len(made), -1, -1, -1)
        changes = [
            palette.restored(own, own[-RECENT:], memory, accents_only=not is_same_scene) - own
            for own, memory in zip(self._colours(latents), memories, strict=True)
        ]
        shares = (torch.arange(1, len(written) + 1) / max(1, len(written) - RECENT // 2)).clamp_max(1).view(-1, 1, 1)
        change = (shares * torch.stack(changes) @ self.inverse).movedim(-1, 1).reshape(latents.shape)
        return made.slice_scatter(space.process_out(latents + change), 2, start, start + len(written))

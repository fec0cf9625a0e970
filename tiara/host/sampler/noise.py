"""A noise of its own for each window, from the user's NOISE."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...sampling.plan import Role
from ...sampling.plans.shots import Step
from .inputs import Job
from .timeline import Track


@dataclass(frozen=True)
class Noises:
    source: Any  # a NOISE
    job: Job
    is_retake: bool = False

    def seed_of(self, step: Step) -> int:
        """The first window has the user's own. The others' are hashed, so that neighbouring seeds share no noise.

        A window counts its place from the start of its shot, so that a shot keeps its noise when it moves.
        """
        seed = self.source.seed if step.setting.seed is None else step.setting.seed
        place = [step.window.frames[0] - step.shot.frames.start]
        place += [step.shot.number, self.is_retake, step.is_staging] if step.shot.number or self.is_retake else []
        return (
            int(np.random.SeedSequence([seed % 2**64, *map(int, place)]).generate_state(1)[0]) if any(place) else seed
        )

    def solver_seeds(self, step: Step) -> tuple[int, int]:
        """The second expert's is 0 in the first window, as under DisableNoise."""
        return self.seed_of(step), self.seed_of(step) ^ (self.source.seed if step.setting.seed is None else 0)

    def draw(self, step: Step, tracks: list[Track]) -> list[Tensor]:
        noise, timeline = self.source, self.job.timeline
        latent = {key: value for key, value in self.job.latent.items() if key == "batch_index"}
        latent |= timeline.layout.latent(tracks)
        if (seed := self.seed_of(step)) != noise.seed:
            if "seed" not in vars(noise):
                raise ValueError(
                    "This noise has no seed of its own, so every window would get the same. Use RandomNoise."
                )
            noise = copy(noise)
            noise.seed = seed
        drawn, asked = (timeline.layout.from_host(each) for each in (noise.generate_noise(latent), latent["samples"]))
        if drawn[0].shape == asked[0].shape:
            return drawn
        if drawn[0].shape[2] != len(timeline) or len(drawn) > 1:
            raise ValueError(
                f"This noise has a fixed length, which is not the video's {timeline.frames} frames. "
                "Make it for the whole video, or use RandomNoise."
            )
        return [drawn[0][:, :, torch.tensor(step.window.frames)]]

    def of_context(self, step: Step, before: Step | None) -> Tensor:
        """The noise from which a window's context was made. Where there is none, any will do."""
        video, context = self.job.timeline.video, step.window.having(Role.CONTEXT)
        if context and before and before.shot == step.shot and set(context) <= set(before.window.frames):
            drawn = self.draw(before, [video[list(before.window.frames)]])[0]
            if drawn.any():
                return drawn[:, :, [before.window.frames.index(frame) for frame in context]]
        generator = torch.Generator().manual_seed((self.seed_of(step) + 1) % 2**63)
        return torch.randn(video[: len(context)].samples.shape, generator=generator)

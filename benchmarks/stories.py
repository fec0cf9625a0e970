"""Seeded stories in the drawn world, their true videos, and how far a video is from them."""

import random
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from torch import Tensor

from ..tools.training import world
from . import judge

TRANSITION = 16  # frames
MEASURES = ("lost subject", "shape error", "colour drift", "tint drift", "jerk", "disobeyed", "motion")


@dataclass(frozen=True)
class Story:
    scenes: tuple[world.Scene, ...]
    names_colour: bool
    frames: int

    @classmethod
    def draw(cls, seed: int, frames: int) -> "Story":
        """One to three prompts about one subject. In every other story only the video itself holds the colour."""
        rng = random.Random(seed)
        first = replace(world.Scene.draw(rng), action=rng.choice(list(world.ACTIONS)[:4]))
        later = [world.Scene.draw(rng) for _ in range(seed % 3)]
        first = first.varied(rng, keep_colour=seed % 2 == 0)
        return cls(
            (first, *(replace(first, action=s.action, place=s.place, time=s.time) for s in later)),
            seed % 2 == 0,
            frames,
        )

    @property
    def holds(self) -> list[range]:
        starts = [self.frames * index // len(self.scenes) for index in range(len(self.scenes))]
        return [
            range(start, stop)
            for start, stop in zip(starts, [*(s - TRANSITION for s in starts[1:]), self.frames], strict=True)
        ]

    @property
    def prompts(self) -> list[str]:
        """The second has no article, so that alignment has something to do."""
        captions = [scene.caption(self.names_colour) for scene in self.scenes]
        return [caption.removeprefix("a " * (index == 1)) for index, caption in enumerate(captions)]

    @property
    def script(self) -> str:
        return "\n".join(
            f"{hold.start}f-{hold.stop}f: {text}" for hold, text in zip(self.holds, self.prompts, strict=True)
        )

    def render(self) -> Tensor:
        """Velocity and scenery change evenly through each transition."""
        time, first = torch.arange(self.frames), self.scenes[0]
        reached = [
            torch.ones(self.frames),
            *(((time - hold.start) / TRANSITION + 1).clamp(0, 1) for hold in self.holds[1:]),
            0 * time,
        ]
        weights = torch.stack(reached).diff(dim=0).neg()
        path = (
            weights.T @ torch.tensor([world.ACTIONS[scene.action] for scene in self.scenes]).float() * first.speed
        ).cumsum(0)
        scenery = torch.einsum("st,schw->cthw", weights, torch.stack([scene.scenery() for scene in self.scenes]))
        return first.with_subject(scenery, first.x + path[:, 0], first.y + path[:, 1])

    def measure(self, video: Tensor) -> Tensor:
        """One value for each of MEASURES. Colour drift is NaN if the prompts name the colour, or the subject is mostly lost."""
        seen, subject = judge.read(video), self.scenes[0]
        has_drift = not self.names_colour and seen.alone.float().mean() >= 0.5  # an empty picture keeps its colour
        drift = (seen.rgb - seen.rgb[:8].median(0).values).abs().mean() if has_drift else torch.nan
        # Velocities are averaged over 8 frames, the span of two latent frames.
        velocity = torch.nn.functional.avg_pool1d(seen.velocity.T[None], 9, 1, 4, count_include_pad=False)[0].T
        actions, wrong, asked_velocity, seen_velocity, tints = judge.actions_of(velocity), [], [], [], []
        for hold, scene in zip(self.holds, self.scenes, strict=True):
            for frame in hold[:-1]:
                wrong.append(
                    (seen.place[frame], seen.time[frame], actions[frame]) != (scene.place, scene.time, scene.action)
                    or (self.names_colour and seen.colour[frame] != scene.colour)
                )
            tints.append(
                (seen.scenery[hold.start : hold.stop] - world.backdrop(scene.place, scene.time)[..., 0]).mean(2) / 2
            )
            asked_velocity += [world.ACTIONS[scene.action]] * len(hold[:-1])
            seen_velocity.append(velocity[hold.start : hold.stop - 1])
        asked, moved = torch.tensor(asked_velocity) * world.SPEED, torch.cat(seen_velocity)
        motion, tint = (moved * asked).sum() / asked.square().sum(), torch.cat(tints)
        tint_drift = (tint - tint[:8].mean(0)).abs().mean()
        lost, shape = 1 - seen.alone.float().mean(), 1 - seen.iou_with(subject.shape, subject.size).mean()
        jerk = seen.velocity.diff(dim=0).norm(dim=1).mean()
        return torch.tensor([lost, shape, drift, tint_drift, jerk, fmean(wrong), motion])

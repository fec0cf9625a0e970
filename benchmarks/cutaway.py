"""Whether a subject comes back as it was after a shot of something else: `bench cutaway [PICTURE]`."""

import logging
import random
import sys
from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor

from ..tools.training import world
from . import judge
from .contest import SETTINGS
from .edits import Studio
from .timing import heading, row

STORIES, SEEDS = 16, 3
SAME_COLOUR = 0.1  # mean RGB distance; two drawn colours lie about 0.35 apart
FIRST, LAST = slice(0, 8), slice(66, 97)  # frames of the first and the last shot


def measure(weights: str, story: int, memory: str) -> tuple[Tensor, Tensor]:
    """For each video, whether the last shot has the first one's subject, and its own setting. And the videos."""
    rng = random.Random(story)
    first = world.Scene.draw(rng).varied(rng)
    other = next(each for each in iter(lambda: world.Scene.draw(rng), None) if each.shape != first.shape)
    back = replace(world.Scene.draw(rng), shape=first.shape, size=first.size, own_colour=first.own_colour)
    studio = Studio(weights, first, story, SEEDS)
    script = f"0s: {first.caption()}\n2s: {other.caption()} --cut\n4s-6s: {back.caption()} --cut"
    videos, found = studio.videos(studio.sample(script, memory=memory)), []
    for seen in map(judge.read, videos):
        distance = (seen.rgb[LAST].median(0).values - seen.rgb[FIRST].median(0).values).abs().mean()
        is_there = seen.iou_with(first.shape, first.size)[LAST].mean() > 0.6
        settings = set(zip(seen.place[LAST], seen.time[LAST], strict=True))
        found.append([distance < SAME_COLOUR and is_there, settings == {(back.place, back.time)}])
    return torch.tensor(found), videos


@torch.inference_mode()
def main() -> None:
    logging.disable(logging.WARNING)
    heading(f"{STORIES * SEEDS} videos", "memory", "the subject is back", "the setting is the new one", "both")
    strips = []
    for setting in SETTINGS.values():
        for memory in ("off", "auto"):
            found, videos = zip(*(measure(setting.weights, story, memory) for story in range(STORIES)), strict=True)
            shares = [*torch.cat(found).float().mean(0), torch.cat(found).all(1).float().mean()]
            row(setting.title, memory, *(f"{share:.0%}" for share in shares))
            strips += [torch.cat(each[0, :, ::6].unbind(1), 2) for each in videos[:2]]
    if sys.argv[1:]:
        Image.fromarray(((torch.cat(strips, 1) + 1) * 127.5).clamp(0, 255).byte().movedim(0, -1).numpy()).save(
            sys.argv[1]
        )


if __name__ == "__main__":
    main()

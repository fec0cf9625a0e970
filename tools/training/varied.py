"""Text-to-video in the varied world: with one noise level for a clip, as Wan is trained, or with a level for each frame."""

import random
from typing import Any

import torch
from torch import Tensor

from ...tiara.demo.codec import Codec
from . import world
from .denoiser import BATCH, Clips, Trainer, shifted
from .picture import CHANGES, varied_scene

CLIPS = 12_000
LATENTS = (world.FRAMES + 3) // 4
MOST_CLEAN = 4  # latent frames


def _clips(codec: Codec, seed: int, count: int, changes: float) -> Clips:
    rng = random.Random(seed)
    return Clips([varied_scene(rng, changes) for _ in range(count)], codec.encode)


class SharedLevel(Trainer):
    """No clip changes its scene."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, _clips(codec, 5, CLIPS, 0))


class LevelPerFrame(SharedLevel):
    """A quarter of a batch has one level for each clip, and a quarter a level for each frame. The other half begins with
    clean frames, as LTX and Wan 5B are trained, and these may show another setting than the caption's."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, codec)
        self.continued = _clips(codec, 6, CLIPS // 2, CHANGES)

    def batch(self, rng: random.Random) -> tuple[Tensor, Tensor]:
        halves = [clips.batch(rng, BATCH // 2) for clips in (self.clips, self.continued)]
        latents, captions = map(torch.cat, zip(*halves, strict=True))
        return latents, captions

    def sigmas(self, count: int) -> Tensor:
        quarter, half = count // 4, count // 2
        is_noisy = torch.arange(LATENTS) >= torch.randint(1, MOST_CLEAN + 1, (half, 1))
        shared, own = super().sigmas(quarter).expand(-1, LATENTS), shifted(torch.rand(quarter, LATENTS))
        return torch.cat([shared, own, super().sigmas(half) * is_noisy])

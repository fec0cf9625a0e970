from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...sampling.timeline import SoundGrid, TimeGrid
from .adapter import Adapter
from .family import Family
from .text import FrameTexts, Text


class LTXVideo(Adapter):
    patch = 1

    def count_latents(self, shape: Sequence[int]) -> int:
        """Guide frames are appended to the latent, and are no part of the video."""
        guides = self.inputs.get("keyframe_idxs")
        return super().count_latents(shape) - (0 if guides is None else guides.shape[2] // (shape[3] * shape[4]))

    def blocks(self) -> Sequence[Any]:
        return self.network.transformer_blocks

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn1 for block in self.blocks())

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn2 for block in self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return 0, None if "keyframe_idxs" in self.inputs else 0

    def set_timesteps(self, timesteps: Tensor) -> None:
        per_token = timesteps.repeat_interleave(self.spots, 1)[..., None]

        def swap(process: Any, *args: Any, **kwargs: Any) -> Any:
            usual = process(*args, **kwargs)
            return (per_token, usual[1]) if isinstance(usual, tuple) else per_token  # LTX-2 adds the audio's

        self.call.wrap(self.call.model, swap, "process_timestep")


class LTX2(LTXVideo):
    weighs_tokens = False

    def prepare_text(self, text: Text, extras: dict[str, Any]) -> Text:
        embedding = self.network.preprocess_text_embeds(
            text.embedding.to(self.call.model.get_dtype_inference()), extras.get("unprocessed_ltxav_embeds", False)
        )
        return replace(text, embedding=embedding, mask=torch.ones_like(embedding[..., 0], dtype=torch.long))

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        super().separate_texts(batch)
        for block in self.blocks() if self.sound_latents else ():
            self.call.intercept(block.audio_attn2, partial(self.read_text, [texts.streams(0) for texts in batch], True))


LTX_VIDEO = Family(
    "LTX-Video",
    ("LTXVModel",),
    LTXVideo,
    97,
    "EmptyLTXVLatentVideo",
    TimeGrid(8),
    takes_sigmas=True,
    fps=25,
    reads_fps=True,
)
LTX_2 = Family(
    "LTX-2",
    ("LTXAVModel",),
    LTX2,
    121,
    "EmptyLTXVLatentVideo, and Concat AV Latent for sound",
    TimeGrid(8),
    takes_sigmas=True,
    fps=25,
    reads_fps=True,
    sound=SoundGrid(25, channels=8, axis=2, fps=25, rounds_up=True),
)

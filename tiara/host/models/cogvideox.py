from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .adapter import Adapter
from .family import Family
from .text import FrameTexts


class CogVideoX(Adapter):
    batches_texts = weighs_tokens = False

    def token_frames(self) -> Sequence[int]:
        group = self.network.patch_size_t or 1  # version 1.5 packs two latent frames into a token
        return [min(first + group, self.latents) - 1 for first in range(0, self.latents, group)]

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return self.inputs["c_crossattn"].shape[1], 0

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        (self.joint_texts,) = batch

    def set_timesteps(self, timesteps: Tensor) -> None:
        """Sends the text's timestep and every frame's as one long batch, which only the norms read."""
        if self.network.patch_size_t:
            raise ValueError(
                "CogVideoX 1.5 packs two latent frames into each token, so it cannot take a noise level per frame. "
                "Use the Queue Sampler with its default preset."
            )
        rows = len(timesteps)
        super().set_timesteps(torch.cat([timesteps.amax(1), timesteps.flatten()]))

        def folded(video: Tensor) -> Tensor:
            return video.reshape(rows * self.latents, self.spots, -1)

        def block_norm(forward: Any, video: Tensor, text: Tensor, temb: Tensor) -> tuple[Tensor, ...]:
            _, text, _, text_gate = forward(video[:, :0], text, temb[:rows])
            frames, _, gate, _ = forward(folded(video), folded(video)[:, :0], temb[rows:])
            return frames.view_as(video), text, gate.expand_as(frames).reshape_as(video), text_gate

        for block in self.blocks():
            self.call.wrap(block.norm1, block_norm)
            self.call.wrap(block.norm2, block_norm)
        self.call.wrap(self.network.norm_out, lambda forward, x, temb: forward(folded(x), temb[rows:]).view_as(x))


COGVIDEOX = Family(
    "CogVideoX",
    ("CogVideoXTransformer3DModel",),
    CogVideoX,
    49,
    "Empty HunyuanVideo 1.0 Latent",
    takes_sigmas=True,
    fps=8,
)

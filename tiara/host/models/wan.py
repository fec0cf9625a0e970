from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .adapter import Adapter
from .family import Family


class Wan(Adapter):
    def given_frames(self) -> Tensor | None:
        concat = self.inputs.get("c_concat")
        if concat is not None and concat.shape[1] == 20:  # four mask channels, then the start image's latent
            return concat[:, :4].amax((0, 1, 3, 4)) > 0
        return super().given_frames()

    def _reference_frames(self) -> tuple[int, int]:
        before = self.network.ref_conv is not None and "reference_latent" in self.inputs
        appended = self.inputs.get("time_dim_concat")
        return int(before), 0 if appended is None else appended.shape[2]

    def other_tokens(self) -> tuple[int | None, int | None]:
        before, after = self._reference_frames()
        return before * self.spots, None if "context_latents" in self.inputs else after * self.spots

    def set_timesteps(self, timesteps: Tensor) -> None:
        before, after = self._reference_frames()
        highest = timesteps.amax(1, keepdim=True)
        timesteps = torch.cat([highest.expand(-1, before), timesteps, highest.expand(-1, after)], dim=1)
        # Wan deals out its timesteps to equal shares of the tokens, so references of another size need one per token.
        if references := self.inputs.get("context_latents"):
            extra = sum(x.shape[2] * -(-x.shape[3] // 2) * -(-x.shape[4] // 2) for x in references)
            timesteps = torch.cat([timesteps.repeat_interleave(self.spots, 1), highest.expand(-1, extra)], dim=1)
        super().set_timesteps(timesteps)


class WanControlled(Wan):
    """Variants that follow a control video, a camera path, a pose or a sound track."""

    def other_tokens(self) -> tuple[int | None, int | None]:
        reference = self.inputs.get("reference_latent")
        if reference is not None and type(self.network).__name__.startswith("SCAIL"):
            return reference.shape[2] * self.spots, None
        return super().other_tokens()[0], None

    def _with_side_blocks(self) -> list[tuple[int, Any]]:
        mapping = getattr(self.network, "vace_layers_mapping", {})
        return [
            *((layer, self.network.vace_blocks[index]) for layer, index in mapping.items()),
            *enumerate(self.blocks()),
        ]

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return [(layer, block.self_attn) for layer, block in self._with_side_blocks()]

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return [(layer, block.cross_attn) for layer, block in self._with_side_blocks()]


WAN = Family(
    "Wan",
    ("WanModel",),
    Wan,
    81,
    "WanImageToVideo or Empty HunyuanVideo 1.0 Latent",
    takes_sigmas=True,
    fps=16,
    other_trained_frames={"WAN22": 121},
    other_fps={"WAN22": 24},
)
WAN_CONTROLLED = Family(
    "Wan VACE, Camera, Animate, S2V, HuMo and SCAIL",
    (
        "VaceWanModel",
        "CameraWanModel",
        "AnimateWanModel",
        "WanModel_S2V",
        "HumoWanModel",
        "SCAILWanModel",
        "SCAIL2WanModel",
    ),
    WanControlled,
    81,
    "the node that takes its control, such as WanVaceToVideo",
    other_trained_frames={"WAN22_Animate": 77, "WAN22_S2V": 77, "WAN21_HuMo": 97},
    fps=16,
    other_fps={"WAN21_HuMo": 25},
)

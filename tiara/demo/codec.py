"""The demo model's video codec, with Wan's layout: 16 channels, 8x in space, 4n+1 frames."""

import torch
from einops import rearrange
from torch import Tensor, nn

CHANNELS = 16
SPACE = 8
TIME = 4
BLOCK = 3 * TIME * SPACE * SPACE


def to_blocks(video: Tensor) -> Tensor:
    """[B, 3, 4n+1, H, W] to [B, n+1, H/8, W/8, BLOCK]. The first block holds a single picture."""
    video = torch.cat([video[:, :, :1].expand(-1, -1, TIME - 1, -1, -1), video], dim=2)
    return rearrange(video, "b c (t f) (h y) (w x) -> b t h w (c f y x)", f=TIME, y=SPACE, x=SPACE)


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.SiLU(), _conv(width, width), nn.SiLU(), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="circular")


class Codec(nn.Module):
    """Encodes each block by PCA, and decodes each latent frame from it and the one before.

    Pixels run from -1 to 1; latents have zero mean and, over all channels, unit variance.
    """

    mean: Tensor
    basis: Tensor

    def __init__(self, width: int = 112) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(BLOCK))
        self.register_buffer("basis", torch.zeros(BLOCK, CHANNELS))
        self.decoder = nn.Sequential(
            _conv(2 * CHANNELS, width),
            *(_Residual(width) for _ in range(4)),
            nn.Conv2d(width, 4 * 64, 1),
            nn.PixelShuffle(2),
            _Residual(64),
            nn.Conv2d(64, BLOCK // 4, 1),
            nn.PixelShuffle(SPACE // 2),
        )

    def encode(self, video: Tensor) -> Tensor:
        return rearrange((to_blocks(video) - self.mean) @ self.basis, "b t h w c -> b c t h w")

    def colour_factors(self) -> tuple[Tensor, Tensor]:
        """The weights and the bias that take a latent's spot to its mean colour."""
        return torch.linalg.pinv(self.basis).view(CHANNELS, 3, -1).mean(2), self.mean.view(3, -1).mean(1)

    def decode(self, latent: Tensor) -> Tensor:
        previous = nn.functional.pad(latent, (0, 0, 0, 0, 1, -1))  # which tells the direction of motion
        frames = self.decoder(rearrange(torch.cat([latent, previous], dim=1), "b c t h w -> (b t) c h w"))
        return rearrange(frames, "(b t) (c f) h w -> b c (t f) h w", b=len(latent), f=TIME)[:, :, TIME - 1 :]

"""Fits the demo codec: PCA for the encoder, then a decoder for those latents."""

import random

import torch

from ...tiara.demo.codec import CHANNELS, Codec, to_blocks
from . import world
from .optimiser import Optimiser

STEPS = 12_000


def fit_encoder() -> Codec:
    torch.manual_seed(0)
    rng = random.Random(0)
    videos = torch.stack([world.Scene.draw(rng).render(9) for _ in range(1000)])
    blocks = to_blocks(videos).flatten(0, 3)
    variance, axes = torch.linalg.eigh(blocks.T.cov().double())
    variance, axes = variance.flip(0)[:CHANNELS], axes.flip(1)[:, :CHANNELS]
    # Full whitening would turn the latent into a map of edges, which the denoiser learns much more slowly.
    gain = variance**-0.125
    basis = axes * gain / (gain**2 * variance).mean().sqrt()
    codec = Codec()
    codec.mean.copy_(blocks.mean(0))
    codec.basis.copy_(basis)
    return codec.half().float()  # the precision that ships


def _clip(rng: random.Random) -> torch.Tensor:
    """Half of the clips lie between two settings, so the decoder cannot snap a wrong colour to a right one."""
    scene, other = world.Scene.draw(rng), world.Scene.draw(rng)
    if rng.random() < 0.7:
        scene = scene.varied(rng, keep_colour=rng.random() < 0.2)
    scenery = torch.lerp(scene.scenery(), other.scenery(), max(0.0, rng.uniform(-1, 1)))
    return scene.with_subject(scenery[:, None], *scene.path(9))


def fit_decoder(codec: Codec) -> None:
    torch.manual_seed(1)
    rng = random.Random(1)
    codec.decoder = Codec().decoder
    optimiser = Optimiser(codec.decoder, lambda name, weight: weight.ndim > 1 and not name.startswith(("0.", "8.")))
    for step in range(STEPS):
        video = torch.stack([_clip(rng) for _ in range(6)])
        latent = codec.encode(video)
        latent += torch.randn_like(latent) * 0.06 * torch.rand(len(latent), 1, 1, 1, 1)
        with torch.autocast("cpu", torch.bfloat16):
            decoded = codec.decode(latent)
        loss = torch.nn.functional.smooth_l1_loss(decoded.float(), video, beta=0.1)
        optimiser.step(loss, min(1, (step + 1) / 50) * (1 - step / STEPS))
        if step % 500 == 499:
            print(f"decoder {step + 1}: {10 * torch.log10(4 / (decoded - video).square().mean()):.1f} dB", flush=True)

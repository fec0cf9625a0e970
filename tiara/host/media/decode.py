"""Decodes a latent of any length a few frames at a time."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.model_management
import comfy.utils
import torch
from comfy.sd import VAE
from torch import Tensor

# In latent frames. MiniMax H3 needs chunks of 5n + 2 that start at multiples of 5.
CONTEXT, FADE, STRIDE = 5, 2, 15


def frame_count(vae: VAE, latents: int) -> int:
    return vae.upscale_ratio[0](latents) if vae.latent_dim == 3 else latents


def frames(vae: VAE, samples: Tensor, leads: dict[int, Tensor] | None = None) -> Iterator[Tensor]:
    """Chunks of [frames, height, width, 3] from 0 to 1. The clips of a batch follow each other.

    `leads` holds the opening of each later shot, by the latent frame at which it lies. Each shot is decoded alone.
    """
    vae.throw_exception_if_invalid()
    if samples.ndim != vae.latent_dim + 2 or samples.shape[1] != vae.latent_channels:
        raise ValueError("This VAE does not fit the latent. Load the VAE that belongs to the model.")
    if vae.latent_dim == 2:
        return _overlapped(vae, samples, 0)
    return chain.from_iterable(_shots(vae, samples, row, leads or {}) for row in range(len(samples)))


def _shots(vae: VAE, samples: Tensor, row: int, leads: dict[int, Tensor]) -> Iterator[Tensor]:
    is_wan = isinstance(vae.first_stage_model, comfy.ldm.wan.vae.WanVAE | comfy.ldm.wan.vae2_2.WanVAE)
    openings = {0: samples[:, :, :0]} | {start + lead.shape[2]: lead for start, lead in leads.items()}
    for first, stop in pairwise([*sorted(openings), samples.shape[2]]):
        clip, hidden = samples[row : row + 1, :, first:stop], 0
        if first:
            clip = torch.cat([openings[first][row : row + 1].to(clip), clip], 2)
            hidden = frame_count(vae, openings[first].shape[2])
        for chunk in _streamed(vae, clip) if is_wan else _overlapped(vae, clip, 2):
            if len(chunk) > hidden:
                yield chunk[hidden:]
            hidden = max(0, hidden - len(chunk))


def first_frames(chunks: Iterator[Tensor], count: int, length: int) -> Iterator[Tensor]:
    """The first `count` frames of each clip of `length`."""
    done = 0
    for chunk in chunks:
        if own := min(len(chunk), count - done % length):
            yield chunk[:own]
        done += len(chunk)


def _streamed(vae: VAE, clip: Tensor) -> Iterator[Tensor]:
    """Wan's decoders are causal, so carrying their cache gives exactly the frames of a whole decode."""
    model, length = vae.first_stage_model, clip.shape[2]
    memory = vae.memory_used_decode(clip.shape, vae.vae_dtype)
    comfy.model_management.load_models_gpu([vae.patcher], memory_required=memory, force_full_load=vae.disable_offload)
    is_21 = isinstance(model, comfy.ldm.wan.vae.WanVAE)
    cache: list[Any] = [None] * len(list(model.decoder.modules()))
    # Wan 2.1's decoder is silently wrong if it gets one latent at a time in mid-video.
    starts = [0, *range(1, length, 2 if is_21 else 1)]
    for start, stop in zip(starts, [*starts[1:], length], strict=True):
        x = model.conv2(clip[:, :, start:stop].to(vae.device, vae.vae_dtype))
        if is_21:
            pixels = torch.cat(model.decoder(x, feat_cache=cache, feat_idx=[0]), dim=2)
        else:
            pixels = comfy.ldm.wan.vae2_2.unpatchify(
                model.decoder(x, feat_cache=cache, feat_idx=[0], first_chunk=not start), 2
            )
        yield vae.process_output(pixels[0].float().cpu()).movedim(0, -1)


def _overlapped(vae: VAE, clip: Tensor, axis: int) -> Iterator[Tensor]:
    """Decodes each chunk after some context that is thrown away, and fades it in over the end of the last."""
    length, done, tail = clip.shape[axis], 0, torch.empty(0)
    for start in range(0, max(1, length - CONTEXT - FADE), STRIDE):
        stop = min(length, start + CONTEXT + FADE + STRIDE)
        pixels = vae.decode(clip.narrow(axis, start, stop - start)).flatten(0, -4).float().cpu()
        pixels = pixels[done - frame_count(vae, stop) :]
        if len(tail):
            ramp = torch.arange(1, len(tail) + 1).view(-1, 1, 1, 1) / (len(tail) + 1)
            pixels[: len(tail)] = tail.lerp(pixels[: len(tail)], ramp)
        held = 0 if stop == length else frame_count(vae, FADE + 2) - frame_count(vae, 2) or FADE
        pixels, tail = pixels[: len(pixels) - held], pixels[len(pixels) - held :].clone()
        done += len(pixels)
        yield pixels

"""Decodes a latent of any length a few frames at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.model_management
import torch
from comfy.sd import VAE
from torch import Tensor

from ..report import notify


@dataclass(frozen=True)
class _Chunking:
    """In latent frames."""

    before: int
    fade: int
    after: int
    stride: int


_USUAL = _Chunking(7, 2, 0, 14)  # Hunyuan's and CogVideoX's decoders take one latent and then pairs
_LTX = _Chunking(4, 2, 4, 12)  # its decoder looks ahead as far as back
_MINIMAX = _Chunking(2, 0, 5, 15)  # these fall on its own chunks, so the frames are those of a whole decode


def frame_count(vae: VAE, latents: int) -> int:
    if stride := getattr(vae.first_stage_model, "t_upscale", None):  # the host takes LTX's light VAE for one of 4
        return (latents - 1) * stride + 1
    return vae.upscale_ratio[0](latents) if vae.latent_dim == 3 else latents


def check(vae: VAE, samples: Tensor) -> None:
    vae.throw_exception_if_invalid()
    if samples.ndim != vae.latent_dim + 2 or samples.shape[1] != vae.latent_channels:
        own, given = ("video" if axes == 3 else "picture or sound" for axes in (vae.latent_dim, samples.ndim - 2))
        raise ValueError(
            f"Decode Long's VAE does not fit the latent: it takes {own} latents of {vae.latent_channels} channels, and "
            f"this is a {given} latent of {samples.shape[1]}. Load the VAE that belongs to the model."
        )


def frames(vae: VAE, samples: Tensor, leads: dict[int, Tensor] | None = None) -> Iterator[Tensor]:
    """Chunks of [frames, height, width, 3] from 0 to 1. The clips of a batch follow each other.

    `leads` holds the opening of each later shot, by the latent frame at which it lies. Each shot is decoded alone.
    """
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
        yield from _after(hidden, _streamed_or_tiled(vae, clip) if is_wan else _overlapped(vae, clip, 2))


def _after(count: int, chunks: Iterator[Tensor]) -> Iterator[Tensor]:
    """All but the first `count` frames."""
    for chunk in chunks:
        if len(chunk) > count:
            yield chunk[count:]
        count = max(0, count - len(chunk))


def first_frames(chunks: Iterator[Tensor], count: int, length: int) -> Iterator[Tensor]:
    """The first `count` frames of each clip of `length`."""
    done = 0
    for chunk in chunks:
        if own := min(len(chunk), count - done % length):
            yield chunk[:own]
        done += len(chunk)


def _streamed_or_tiled(vae: VAE, clip: Tensor) -> Iterator[Tensor]:
    done = 0
    try:
        for chunk in _streamed(vae, clip):
            done += len(chunk)
            yield chunk
        return
    except Exception as error:
        comfy.model_management.raise_non_oom(error)
    comfy.model_management.soft_empty_cache()  # only here has the error let go of the decoder's tensors
    notify(["The VAE ran out of memory, so decoding goes on in tiles, which is slower."])
    yield from _after(done, _overlapped(vae, clip, 2))  # the host's decode turns to tiles by itself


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


def _chunking(vae: VAE) -> _Chunking:
    """A VAE is known by the frames that it makes of five latents."""
    return {17: _MINIMAX, 40: _LTX}.get(frame_count(vae, 7) - frame_count(vae, 2), _USUAL)


def _overlapped(vae: VAE, clip: Tensor, axis: int) -> Iterator[Tensor]:
    """Decodes each chunk between margins that are thrown away, and fades it in over the end of the last."""
    length, chunking = clip.shape[axis], _chunking(vae)
    overlap = chunking.before + chunking.fade + chunking.after
    done, tail = 0, torch.empty(0)
    for start in range(0, max(1, length - overlap), chunking.stride):
        stop = min(length, start + overlap + chunking.stride)
        pixels = vae.decode(clip.narrow(axis, start, stop - start)).flatten(0, -4).float().cpu()
        pixels = pixels[done - frame_count(vae, stop) :]
        if len(tail):
            ramp = torch.arange(1, len(tail) + 1).view(-1, 1, 1, 1) / (len(tail) + 1)
            pixels[: len(tail)] = tail.lerp(pixels[: len(tail)], ramp)
        if stop < length:
            usable = stop - chunking.after
            first, last = (frame_count(vae, edge) - done for edge in (usable - chunking.fade, usable))
            pixels, tail = pixels[:first], pixels[first:last].clone()
        done += len(pixels)
        yield pixels

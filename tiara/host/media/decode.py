"""Decodes a latent of any length into a video file, a few frames at a time."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.model_management
import comfy.utils
import torch
from torch import Tensor

# In latent frames. MiniMax H3 needs chunks of 5n + 2 that start at multiples of 5.
CONTEXT, FADE, STRIDE = 5, 2, 15


def frame_count(vae: Any, latents: int) -> int:
    return vae.upscale_ratio[0](latents) if vae.latent_dim == 3 else latents


def frames(vae: Any, samples: Tensor) -> Iterator[Tensor]:
    """Chunks of [frames, height, width, 3] from 0 to 1. The clips of a batch follow each other."""
    vae.throw_exception_if_invalid()
    if samples.ndim != vae.latent_dim + 2 or samples.shape[1] != vae.latent_channels:
        raise ValueError("This VAE does not fit the latent. Load the VAE that belongs to the model.")
    if vae.latent_dim == 2:
        return _overlapped(vae, samples, 0)
    if isinstance(vae.first_stage_model, comfy.ldm.wan.vae.WanVAE | comfy.ldm.wan.vae2_2.WanVAE):
        return chain.from_iterable(_streamed(vae, clip) for clip in samples.split(1))
    return chain.from_iterable(_overlapped(vae, clip, 2) for clip in samples.split(1))


def _streamed(vae: Any, clip: Tensor) -> Iterator[Tensor]:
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


def _overlapped(vae: Any, clip: Tensor, axis: int) -> Iterator[Tensor]:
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


def write_video(vae: Any, samples: Tensor, fps: float, crf: int, path: Path) -> None:
    total = len(samples) * (frame_count(vae, samples.shape[2]) if samples.ndim == 5 else 1)
    chunks, progress = frames(vae, samples), comfy.utils.ProgressBar(total)
    first = next(chunks)
    options = {"crf": str(crf), "mbtree": "0"}  # with its macroblock tree, x264 does not repeat exactly
    try:
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", rate=Fraction(fps).limit_denominator(1001), options=options)
            stream.height, stream.width = first.shape[1:3]
            stream.pix_fmt = "yuv420p"
            for chunk in chain([first], chunks):
                comfy.model_management.throw_exception_if_processing_interrupted()
                for picture in (chunk[..., :3] * 255).round().byte().contiguous().numpy():
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
                progress.update(len(chunk))
            container.mux(stream.encode(None))
    except BaseException:
        path.unlink(missing_ok=True)
        raise

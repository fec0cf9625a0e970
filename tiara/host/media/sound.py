"""A video's sound as a stream of short pieces, from a latent or from a waveform."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import comfy.model_management
import numpy as np
import torch
from comfy.sd import VAE
from torch import Tensor

# In seconds. The decoders read less than the margin to either side, and the fade hides any trace of more.
PIECE, MARGIN, FADE = 10, 2, 0.02


@dataclass(frozen=True)
class Sound:
    rate: int
    channels: int
    pieces: Iterator[Tensor]  # [channels, samples]


def given(audio: dict[str, Any], seconds: float) -> Sound:
    """The host's AUDIO, cut at the video's end."""
    rate = audio["sample_rate"]
    waveform = audio["waveform"][0, :, : round(seconds * rate)]
    return Sound(rate, len(waveform), iter(waveform.split(rate, dim=1)))


def _time_axis(vae: VAE) -> int:
    return 2 if hasattr(vae.first_stage_model, "latent_frequency_bins") else 3


def check(vae: VAE, latent: Tensor, frames: int, fps: float) -> None:
    """`frames` is the length of each video in the batch."""
    vae.throw_exception_if_invalid()
    model = vae.first_stage_model
    if not hasattr(model, "latents_per_second") or latent.shape[1] != vae.latent_channels:
        raise ValueError(
            "Decode Long's audio_vae does not fit the latent's sound. Load the audio VAE that belongs to the model."
        )
    seconds = latent.shape[_time_axis(vae)] / model.latents_per_second
    if abs(seconds - frames / fps) > 0.1:
        raise ValueError(
            f"The sound lasts {seconds:.2f} s, and the picture {frames / fps:.2f} s at {fps:g} fps. Set Decode Long's fps to the model's, "
            f"about {frames / seconds:.0f}, or crop any guide frames first."
        )


def decoded(vae: VAE, latent: Tensor, frames: int, fps: float) -> Sound:
    """`frames` is the length of each video in the batch."""
    rate, axis = vae.first_stage_model.output_sample_rate, _time_axis(vae)
    pieces = (piece for clip in latent.split(1) for piece in _pieces(vae, clip, axis, round(frames / fps * rate)))
    return Sound(rate, vae.output_channels, pieces)


def spooled(sound: Sound, folder: Path) -> Sound:
    """Decodes all of it now, into a file. Two VAEs that took turns would push each other off a small card."""

    def pieces() -> Iterator[Tensor]:
        with TemporaryFile(dir=folder) as file:
            count = 0
            for piece in sound.pieces:
                comfy.model_management.throw_exception_if_processing_interrupted()
                np.save(file, piece.contiguous().numpy())
                count += 1
            file.seek(0)
            yield from (torch.from_numpy(np.load(file)) for _ in range(count))

    rest = pieces()
    return replace(sound, pieces=chain([next(rest)], rest))


def _pieces(vae: VAE, latent: Tensor, axis: int, samples: int) -> Iterator[Tensor]:
    """Exactly `samples` of them. A piece that is decoded from latent n on begins at n latents' worth of samples."""
    rate, per_second = vae.first_stage_model.output_sample_rate, round(vae.first_stage_model.latents_per_second)
    tail = torch.empty(vae.output_channels, 0)
    for second in range(0, -(-samples // rate), PIECE):
        first = min(max(0, second - MARGIN) * per_second, latent.shape[axis] - 1)
        count = min((second + PIECE + MARGIN) * per_second, latent.shape[axis]) - first
        waveform = vae.decode(latent.narrow(axis, first, count))[0].T.float().cpu()
        waveform = waveform[:, second * rate - first * rate // per_second :]
        length = min(PIECE * rate, samples - second * rate)
        piece = torch.nn.functional.pad(waveform[:, :length], (0, max(0, length - waveform.shape[1])))
        faded = min(tail.shape[1], length)
        piece[:, :faded] = tail[:, :faded].lerp(piece[:, :faded], torch.linspace(0, 1, faded))
        tail = waveform[:, length : length + round(FADE * rate)]
        yield piece

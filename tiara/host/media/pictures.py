"""The frames of an IMAGE or a VIDEO, one at a time."""

from collections.abc import Iterator
from typing import Any

import av
import comfy.model_management
import comfy.utils
import numpy as np
from comfy_api.latest import InputImpl
from torch import Tensor


def pictures(clip: Any) -> Iterator[np.ndarray]:
    """8-bit RGB. A video in a file is never held whole."""
    if isinstance(clip, InputImpl.VideoFromFile):
        frames, count = _decoded(clip), clip.get_frame_count()
    else:
        images = clip if isinstance(clip, Tensor) else clip.get_components().images
        frames, count = map(_bytes, images), len(images)
    progress = comfy.utils.ProgressBar(count)
    for frame in frames:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield frame
        progress.update(1)


def _bytes(image: Tensor) -> np.ndarray:
    if not image.isfinite().all():
        raise ValueError("These frames hold values that are not numbers. Check the sampler's and the VAE's precision.")
    return (image[..., :3].expand(-1, -1, 3).float() * 255).round_().clamp_(0, 255).byte().contiguous().cpu().numpy()


def _decoded(video: Any) -> Iterator[np.ndarray]:
    start, duration = video.get_active_trim_window()
    with av.open(video.get_stream_source(), "r") as container:
        for frame in container.decode(video=0):
            time = (frame.time or 0) + 1e-6
            if duration and time >= start + duration:
                return
            if time >= start:
                yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))

"""The frames of an IMAGE or a VIDEO, one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import comfy.model_management
import comfy.utils
import numpy as np
from comfy_api.latest import InputImpl
from torch import Tensor


class _CutShort(Exception):
    """A file holds less than its index says."""


@contextmanager
def _reading(video: Any) -> Iterator[None]:
    try:
        yield
    except (av.error.FFmpegError, _CutShort) as error:
        source = video.get_stream_source()
        raise ValueError(
            f"{Path(source).name if isinstance(source, str) else 'The video'} cannot be read to its end "
            f"({getattr(error, 'strerror', error)}). The file is cut short, damaged or gone: copy or save it again."
        ) from error


def rate(clip: Any) -> float | None:
    """Frames a second. An IMAGE has none."""
    if isinstance(clip, Tensor):
        return None
    with _reading(clip):
        return float(clip.get_frame_rate())


def pictures(clip: Any) -> Iterator[np.ndarray]:
    """8-bit RGB. A video in a file is never held whole."""
    if isinstance(clip, InputImpl.VideoFromFile):
        with _reading(clip):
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


def _all_frames(container: av.container.InputContainer) -> Iterator[av.VideoFrame]:
    """A file with its index in front still opens when its end is missing."""
    stream = container.streams.video[0]
    end = first = stream.start_time or 0
    for packet in container.demux(stream):
        end = max(end, (packet.pts or 0) + (packet.duration or 0))
        yield from packet.decode()
    if stream.duration and stream.time_base and (first + stream.duration - end) * stream.time_base > 0.25:
        found, listed = (float(ticks * stream.time_base) for ticks in (end - first, stream.duration))
        raise _CutShort(f"it stops at {found:.1f} s of {listed:.1f}")


def _decoded(video: Any) -> Iterator[np.ndarray]:
    start, duration = video.get_active_trim_window()
    with _reading(video), av.open(video.get_stream_source(), "r") as container:
        for frame in _all_frames(container):
            time = (frame.time or 0) + 1e-6
            if duration and time >= start + duration:
                return
            if time >= start:
                yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))

"""Small pictures of a run: previews of its latents while it samples, and frames of its saved video afterwards."""

from io import BytesIO
from pathlib import Path
from typing import Any

import av
import folder_paths
import latent_preview
from PIL import Image

from ..report import running_server
from ..sampler.inputs import Job
from . import graphs
from .runs import Run

SIZE = (192, 192)  # at most
PREVIEW_FRAMES = 12  # for each window, at most


class Previewer:
    """With the user's preview method, and if previews are off with the one that costs nothing."""

    def __init__(self, job: Job) -> None:
        self.job, own = job, job.latent_format
        self.decoder = latent_preview.get_previewer(job.model.load_device, own)
        if self.decoder is None and own.latent_rgb_factors is not None:
            self.decoder = latent_preview.Latent2RGBPreviewer(
                own.latent_rgb_factors, own.latent_rgb_factors_bias, own.latent_rgb_factors_reshape
            )

    def animation(self, latents: range) -> bytes | None:
        """WebP, at the video's speed."""
        if not (self.decoder and latents):
            return None
        job, chosen = self.job, latents[:: -(-len(latents) // PREVIEW_FRAMES)]
        pictures = []
        for index in chosen:
            latent = job.timeline.layout.to_host([job.timeline.video.samples[:1, :, index : index + 1]])
            picture = self.decoder.decode_latent_to_preview(
                job.latent_format.process_in(latent).to(job.model.load_device)
            )
            picture.thumbnail(SIZE)
            pictures.append(picture)
        milliseconds = round(1000 * chosen.step * job.family.grid.stride / job.fps)
        return _webp(pictures[0], save_all=True, append_images=pictures[1:], duration=milliseconds)


def _webp(picture: Image.Image, **options: Any) -> bytes:
    picture.save(data := BytesIO(), "WEBP", quality=90, **options)
    return data.getvalue()


def saved_video(run: Run) -> Path | None:
    """The first file that was saved from a run's sampler, with no other sampler between."""
    server, queued = running_server(), run.queued
    history = server.prompt_queue.get_history(queued.prompt_id, map_function=dict) if server else {}
    for node, output in history.get(queued.prompt_id, {}).get("outputs", {}).items():
        if any(output.get("animated", ())) and graphs.is_fed_by(queued.graph, node, queued.node):
            file = output["images"][0]
            path = Path(folder_paths.get_directory_by_type(file["type"]), file["subfolder"], file["filename"])
            if path.is_file():
                return path
    return None


def preview(run: Run, window: int) -> bytes | None:
    return run.previews[window]


def still(run: Run, frame: int) -> bytes:
    """WebP of a finished video frame, or of the nearest."""
    if picture := _from_video(run, frame):
        picture.thumbnail(SIZE)
        return _webp(picture)
    for stretch, data in zip(run.stretches, run.previews, strict=False):
        if data and frame in stretch:
            animation: Any = Image.open(BytesIO(data))
            animation.seek(stretch.index(frame) * animation.n_frames // len(stretch))
            return _webp(animation.convert("RGB"))
    raise LookupError(frame)


def _from_video(run: Run, frame: int) -> Image.Image | None:
    """None unless the video is as long as the run, which one that was trimmed or joined to another is not."""
    if not (run.outline and (path := saved_video(run))):
        return None
    fps = run.outline.fps
    try:
        with av.open(str(path)) as video:
            if abs((video.duration or 0) / av.time_base - run.outline.timeline.frames / fps) > 0.25:
                return None
            video.seek(round(frame / fps * av.time_base))
            later = (each for each in video.decode(video=0) if (each.time or 0) >= (frame - 0.5) / fps)
            return next((each.to_image() for each in later), None)
    except av.FFmpegError:  # such as an animated WebP
        return None

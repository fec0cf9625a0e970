"""Saved runs: what the window-by-window sampler stores, and any saved run as a LATENT."""

from pathlib import Path

import folder_paths
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...sampling import store
from ...sampling.engine import State
from ...sampling.plan import Window
from ...sampling.store import Saved, Store
from ..models import family_of
from ..report import notify
from .inputs import Job, convention_of
from .timeline import STEPS, Latent, Layout, Timeline, Track

FOLDER = "tiara_resume"
FORMAT = 2


def folder() -> Path:
    return Path(folder_paths.get_output_directory(), FOLDER)


def store_for(key: str | None) -> Store | None:
    return Store(folder(), key, notify) if key else None


def saved(timeline: Timeline, windows: int, video: int, sound: int) -> Saved:
    """`video` and `sound` count the finished latents."""
    tensors = dict(zip(("video", "sound"), (track.samples for track in timeline.tracks()), strict=False))
    unfinished = [len(timeline.references) + video, len(timeline.references) + len(timeline), sound]
    return Saved(FORMAT, tensors | {"windows": torch.tensor(windows), "unfinished": torch.tensor(unfinished)})


def restore(run: Saved, timeline: Timeline) -> int:
    """Returns how many windows are done."""
    parts = run.tensors["video"].split([len(timeline.references), len(timeline), len(timeline.guides)], dim=2)
    timeline.references = Track(parts[0], timeline.references.mask)
    timeline.video = Track(parts[1], timeline.video.mask)
    timeline.guides = Track(parts[2], timeline.guides.mask)
    if timeline.sound is not None:
        timeline.sound = Track(run.tensors["sound"], timeline.sound.mask)
    return int(run.tensors["windows"])


def names() -> list[str]:
    """Newest first."""
    paths = sorted(folder().glob("*finished.safetensors"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [path.name for path in paths]


def load(model: ModelPatcher, name: str) -> Latent:
    """An unfinished run comes with what a sampler needs to go on from it."""
    if name not in names():
        raise ValueError(
            f"There is no saved run {name} in output/{FOLDER}. Press R to refresh the list, and choose another."
        )
    run, is_finished = store.read(folder() / name), ".finished" in name
    if run is None:
        raise ValueError(f"The saved run {name} is damaged. Choose another.")
    layout, latent_format = Layout(family_of(model.model, "Load Take")), model.get_model_object("latent_format")
    state = State.of(run) if run.format == 1 else None
    video = state.x.movedim(0, 2) if state else run.tensors["video"]
    if "sound" in run.tensors:
        fits = layout.family.sound is not None and run.tensors["sound"].shape[1] == layout.family.sound.channels
    else:
        fits = video.shape[1] == latent_format.latent_channels
    if not fits:
        raise ValueError(f"The saved run {name} was made by another kind of model. Connect the model that made it.")
    if state:
        return layout.latent([Track(latent_format.process_out(video))]) | ({} if is_finished else {STEPS: state.steps})
    first, stop, first_sound = run.tensors["unfinished"].tolist()
    spans = {"video": slice(first, stop), "sound": slice(first_sound, None)}
    tracks = []
    for key in filter(run.tensors.__contains__, spans):
        mask = torch.zeros_like(run.tensors[key][:, :1])
        mask[:, :, spans[key]] = 1
        tracks.append(Track(run.tensors[key], None if is_finished else mask))
    return layout.latent(tracks)


class Progress:
    """The steps that each frame of a loaded format 1 run has taken. Its latent still holds their noise."""

    def __init__(self, job: Job) -> None:
        self.steps: list[int] = job.latent.get(STEPS) or []
        if not self.steps:
            return
        timeline, latent_format = job.timeline, job.latent_format
        if len(self.steps) != len(timeline) or max(self.steps) > job.steps:
            raise ValueError(
                "This unfinished take has another length, or more steps. Use the settings that it began with."
            )
        self.a, self.b = torch.tensor([convention_of(job.model)(float(sigma)) for sigma in job.sigmas]).T
        steps = torch.tensor(self.steps).view(-1, 1, 1)
        x = latent_format.process_in(timeline.video.samples)
        signal = torch.where(steps > 0, x / self.a[steps], 0)  # as the host hands on a latent with leftover noise
        timeline.video = Track(latent_format.process_out(signal), (steps < job.steps).expand_as(x[:, :1]).float())

    def taken(self, window: Window) -> int:
        """A window goes on from the step of its least advanced frame."""
        return min(self.steps[frame] for frame in window.written) if self.steps else 0

    def missing_noise(self, window: Window) -> Tensor:
        """The share of fresh noise that brings each frame up to that step's level."""
        step, own = self.taken(window), torch.tensor([self.steps[frame] for frame in window.frames])
        present = self.a[step] * self.b[own] / (self.a[own] * self.b[step])
        return (1 - present.nan_to_num(1).square()).clamp_min(0).sqrt().view(-1, 1, 1)

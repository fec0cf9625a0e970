"""A take is a run's whole video in one file: how the window-by-window sampler stores it, and any take as a LATENT."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...sampling import store
from ...sampling.engine import State
from ...sampling.plan import Window
from ...sampling.store import Saved
from ..models import family_of
from .inputs import Job, convention_of
from .place import FOLDER, folder
from .timeline import CUTS, LOOP, STEPS, WINDOW, Latent, Layout, Track

if TYPE_CHECKING:
    from .film import Film

FORMAT = 2


def saved(film: "Film", finished: int | None, notes: dict[str, str]) -> Saved:
    """`finished` counts the latent frames that are done, and is None once all are."""
    timeline = film.timeline
    tensors = dict(zip(("video", "sound"), (track.samples for track in timeline.tracks()), strict=False))
    done, first = len(timeline) if finished is None else finished, len(timeline.references)
    tensors["unfinished"] = torch.tensor([first + done, first + len(timeline), timeline.sound_at(done)])
    tensors |= {f"lead.{start}": lead for start, lead in film.leads.items()}
    notes = notes | {"window": str(film.job.family.grid.frames_in(film.job.window))}
    return Saved(FORMAT, tensors, notes | ({"loop": "yes"} if film.director.options.loop else {}))


def names() -> list[str]:
    """Newest first."""
    paths = folder().path.glob("*finished.safetensors")
    return [path.name for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)]


@dataclass(frozen=True)
class Loaded:
    latent: Latent  # if it is unfinished, with what a sampler needs to go on from it
    seed: int | None
    script: str


def load(model: ModelPatcher, name: str) -> Loaded:
    if name not in names():
        raise ValueError(
            f"There is no saved run {name} in output/{FOLDER}. Press R to refresh the list, and choose another."
        )
    run, is_finished = store.read(folder().path / name), name.endswith(".finished.safetensors")
    if run is None or run.format > FORMAT:
        raise ValueError(f"The saved run {name} is damaged. Choose another.")
    layout, latent_format = Layout(family_of(model.model, "Load Take")), model.get_model_object("latent_format")
    state = State.of(run) if run.format == 1 else None
    video, own = state.x.movedim(0, 2) if state else run.tensors["video"], type(latent_format).__name__
    if run.notes.get("latents", own) != own or (state and video.shape[1] != latent_format.latent_channels):
        raise ValueError(f"The saved run {name} was made by another kind of model. Connect the model that made it.")
    if state:
        latent = layout.latent([Track(latent_format.process_out(video))]) | (
            {} if is_finished else {STEPS: state.steps}
        )
    else:
        latent = _latent(run, layout, is_finished)
    return Loaded(latent, int(run.notes["seed"]) if "seed" in run.notes else None, run.notes.get("script", ""))


def _latent(run: Saved, layout: Layout, is_finished: bool) -> Latent:
    first, stop, first_sound = run.tensors["unfinished"].tolist()
    spans = {"video": slice(first, stop), "sound": slice(first_sound, None)}
    tracks = []
    for key in filter(run.tensors.__contains__, spans):
        mask = torch.zeros_like(run.tensors[key][:, :1])
        mask[:, :, spans[key]] = 1
        tracks.append(Track(run.tensors[key], None if is_finished else mask))
    leads = {int(key.removeprefix("lead.")): lead for key, lead in run.tensors.items() if key.startswith("lead.")}
    marks = {CUTS: leads, LOOP: "loop" in run.notes, WINDOW: int(run.notes["window"])}
    return layout.latent(tracks) | {key: value for key, value in marks.items() if value}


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

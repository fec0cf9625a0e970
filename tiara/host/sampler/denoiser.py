"""The windowed denoiser: latent frames, their noise levels and their indices in, x0 out."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import comfy.samplers
import torch
from comfy.samplers import CFGGuider
from torch import Tensor

from ...sampling.engine import Request
from ..patching import wrappers
from ..patching.context import Video, context_of, with_context
from ..patching.frames import Frames
from .cutter import Conds, Cutter, every_cond
from .inputs import Job, check_finite

MAX_BATCH = 8
_PICTURE = ("concat_latent_image", "concat_mask", "clip_vision_output")


def with_denoiser(job: Job, expert: int, seed: int, work: Callable[["Denoiser"], None]) -> None:
    """Runs `work` while an expert's model is on its device. The host sees only one window."""
    guider, cutter = copy(job.experts[expert].guider), job.cutters[expert]
    first = range(min(job.window, len(job.timeline)))
    guider.model_patcher = wrappers.patched(guider.model_patcher, video=Video(len(job.timeline)))
    guider.model_options, guider.original_conds = guider.model_patcher.model_options, cutter.cut(first)
    empty = job.timeline.layout.to_host([torch.zeros_like(job.timeline.video[: len(first)].samples)])
    guider.sample(empty, empty, _Session(job, cutter, work), job.sigmas, seed=seed)


@dataclass
class _Session(comfy.samplers.Sampler):
    job: Job
    cutter: Cutter
    work: Callable[["Denoiser"], None]

    def sample(
        self, guider: CFGGuider, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, noise: Tensor, *_: Any
    ) -> Tensor:
        self.work(Denoiser(self.job, self.cutter, guider, extra_args["model_options"], extra_args["seed"], noise))
        return noise


class Denoiser:
    def __init__(
        self, job: Job, cutter: Cutter, guider: CFGGuider, options: dict[str, Any], seed: int, window: Tensor
    ) -> None:
        self.job, self.cutter, self.guider, self.options, self.seed = job, cutter, guider, options, seed
        self.window, self.layout, self.conds, self.cfg = window, job.timeline.layout, guider.conds, guider.cfg
        every = every_cond([self.conds])
        sampling = context_of(options).sampling
        self.texts = list(sampling.texts.values()) if sampling else []
        has_picture = job.family.frame_axis and any(key in cond for cond in every for key in _PICTURE)
        self.is_timed = bool(has_picture or cutter.timed_keys)
        self.batch = self._batch()
        self.newest = window  # for previews

    def _batch(self) -> int:
        """From the device's total memory, not its free memory, so that a run repeats exactly."""
        if self.job.family.frame_axis == 0 or self.is_timed:
            return 1
        room = comfy.model_management.get_total_memory(self.window.device) - self.guider.model_patcher.model_size()
        both_prompts = self.guider.inner_model.memory_required([2 * len(self.window), *self.window.shape[1:]])
        return max(1, min(MAX_BATCH, int(room / (3 * both_prompts))))

    def __call__(self, requests: Sequence[Request]) -> list[Tensor]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            groups[self._treatment(request) if self.batch > 1 else index].append(index)
        found: dict[int, Tensor] = {}
        for group in groups.values():
            for first in range(0, len(group), self.batch):
                indices = group[first : first + self.batch]
                found.update(zip(indices, self._denoise([requests[index] for index in indices]), strict=True))
        last = requests[-1].window
        self.newest = self._to_host([found[len(requests) - 1][last.frames.index(last.written[-1])][None]])
        return [found[index] for index in range(len(requests))]

    def _scale(self, request: Request) -> float:
        return 1 + (self.cfg - 1) * request.view.text / request.view.weight

    def _treatment(self, request: Request) -> Hashable:
        """Windows can share a call if they differ only in their latents and timesteps."""
        sampling, window = self.guider.inner_model.model_sampling, _frames(request)
        patches = context_of(self.options).attention
        return (
            self._scale(request),
            request.view.history_scale,
            tuple(texts.mixes(sampling, window) for texts in self.texts),
            tuple((tuple(patch.steps.holds(sampling, window.sigmas)), window.anchors) for patch in patches),
        )

    def _to_host(self, windows: Sequence[Tensor]) -> Tensor:
        """From [frames, batch, channels, height, width]."""
        return torch.cat([self.layout.to_host([x.movedim(0, 2)]) for x in windows]).to(self.window.device)

    def _denoise(self, requests: Sequence[Request]) -> Sequence[Tensor]:
        comfy.model_management.throw_exception_if_processing_interrupted()
        windows, x = tuple(map(_frames, requests)), self._to_host([request.x for request in requests])
        sigma = x.new_tensor([max(window.sigmas) for window in windows]).repeat_interleave(len(self.window))
        self.guider.cfg = self._scale(requests[0])
        self.guider.conds = self._conds(requests[0]) if self.is_timed else self.conds
        hidden = None
        if self.guider.cfg > 1 and (pasts := [each.past for each in requests if each.past is not None]):
            # CFG multiplies the difference between its passes by cfg - 1.
            hidden = self._to_host(pasts) * min(1.0, (requests[0].view.history_scale - 1) / (self.guider.cfg - 1))
        options = with_context(self.options, windows=windows, hidden_from_negative=hidden)
        denoised = self.guider(x, sigma, model_options=options, seed=self.seed).float().cpu()
        check_finite(denoised)
        return [self.layout.from_host(part)[0].movedim(2, 0) for part in denoised.chunk(len(requests))]

    def _conds(self, request: Request) -> Conds:
        """The loaded conditioning with one window's slices. A view without history has no start picture either."""
        hidden = _PICTURE if request.view.blind and request.window.frames[0] == 0 else ()
        timed, conds = self.cutter.timed_keys, {}
        for name, group in self.cutter.cut(request.window.frames).items():
            own = []
            for loaded, cut in zip(self.conds[name], group, strict=True):
                cond = loaded | {key: cut[key] for key in timed & cut.keys()}
                cond["model_conds"] = {key: value for key, value in cond["model_conds"].items() if key != "clip_fea"}
                own.append({key: value for key, value in cond.items() if key not in hidden})
            encode = self.guider.inner_model.extra_conds
            conds[name] = comfy.samplers.encode_model_conds(
                encode, own, self.window, self.window.device, name, seed=self.seed
            )
        return conds


def _frames(request: Request) -> Frames:
    return Frames(request.window.frames, request.view.sigmas, request.window.anchors)

"""The windowed denoiser: latent frames, their levels and their indices in, x0 out."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import comfy.model_management
import comfy.samplers
import torch
from torch import Tensor

from ...sampling.engine import Request
from ..models import Family, family_of
from ..models.text import Conditioning
from ..patching import blend, frames, wrappers
from ..patching.context import Video, context_of, with_context

MAX_BATCH = 8
# Conditioning with one entry for each latent frame, along axis 2
_PER_FRAME = ("concat_latent_image", "concat_mask")
_IMAGE = (*_PER_FRAME, "clip_vision_output")
_ASIDE = "tiara_per_window"
_REFUSED_CONDS = {
    "control": "a ControlNet",
    "mask": "a conditioning mask",
    "area": "a conditioning area",
    "start_percent": "a timestep range",
    **dict.fromkeys(
        ["vace_frames", "camera_conditions", "pose_video_latent", "face_video_pixels", "control_video"],
        "a control video",
    ),
    "audio_embed": "a sound track",
    "time_dim_replace": "Kandinsky's start image",
    "guiding_frame_index": "HunyuanVideo's guiding frame",
    "ref_latent": "a reference latent",
    "keyframe_idxs": "LTX guides",
    "context_latents": "in-context references",
    "time_dim_concat": "reference frames appended in time",
}


@dataclass(frozen=True)
class Guided:
    """A model with its prompts."""

    model: Any
    family: Family
    positive: Conditioning
    negative: Conditioning
    cfg: float

    def __post_init__(self) -> None:
        if "context_handler" in self.model.model_options:
            raise ValueError("This sampler makes its own windows. Remove the context windows node from the model.")
        if "easycache" in self.model.model_options["transformer_options"]:
            raise ValueError(
                "EasyCache and LazyCache reuse the last call's result, but here each call has other frames. Remove the cache node."
            )
        for _, extras in [*self.positive, *self.negative]:
            for key, name in _REFUSED_CONDS.items():
                if extras.get(key) is not None:
                    raise ValueError(
                        f"This sampler cannot carry {name} from window to window. Remove it, or use the stock KSampler with context windows."
                    )

    def with_model(self, model: Any) -> "Guided":
        formats = [type(each.get_model_object("latent_format")) for each in (self.model, model)]
        if family_of(model.model, "Queue Sampler") is not self.family or formats[0] is not formats[1]:
            raise ValueError("low_noise_model works on other latents than model. Load both halves of one model pair.")
        return replace(self, model=model)

    def fits(self, samples: Tensor) -> bool:
        """Whether a latent has the axes that this family works on."""
        return samples.ndim == (5 if self.family.frame_axis else 4)

    def to_host(self, x: Tensor) -> Tensor:
        """From [frames, batch, channels, height, width]."""
        return x[:, 0] if self.family.frame_axis == 0 else x.movedim(0, 2)

    def from_host(self, x: Tensor) -> Tensor:
        return x[:, None] if self.family.frame_axis == 0 else x.movedim(2, 0)

    def load(
        self, shape: Sequence[int], length: int, sigmas: Tensor, seed: int, work: Callable[["Denoiser"], None]
    ) -> None:
        """Runs `work` while the model is on its device. The host sees only one window, of this `shape`."""

        def set_aside(conditioning: Conditioning) -> Conditioning:
            """Hides what is given for each window, or the host would move all of it to the device."""
            keys = set(_IMAGE) if self.family.frame_axis else set()
            return [
                [
                    text,
                    {key: extras[key] for key in extras.keys() - keys}
                    | {_ASIDE: {key: extras[key] for key in extras.keys() & keys}},
                ]
                for text, extras in conditioning
            ]

        guider = comfy.samplers.CFGGuider(wrappers.patched(self.model, video=Video(length)))
        guider.set_conds(set_aside(self.positive), set_aside(self.negative))
        window = self.to_host(torch.zeros(tuple(shape)))
        guider.sample(window, window, _Sampler(self, work), sigmas, seed=seed)


@dataclass
class _Sampler(comfy.samplers.Sampler):
    guided: Guided
    work: Callable[["Denoiser"], None]

    def sample(
        self, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, noise: Tensor, *_: Any
    ) -> Tensor:
        self.work(Denoiser(self.guided, guider, extra_args["model_options"], extra_args["seed"], noise))
        return noise


class Denoiser:
    def __init__(self, guided: Guided, guider: Any, options: dict[str, Any], seed: int, window: Tensor) -> None:
        self.guided, self.guider, self.options, self.seed, self.window = guided, guider, options, seed, window
        self.conds = guider.conds
        every = [cond for group in self.conds.values() for cond in group]
        self.banks = [cond["model_conds"][blend.KEY].cond for cond in every if blend.KEY in cond["model_conds"]]
        self.has_images = any(cond.get(_ASIDE) for cond in every)
        self.batch = self._batch()
        self.latest = window  # for previews

    def _batch(self) -> int:
        """From the device's total memory, not its free memory, so that a run repeats exactly."""
        if self.guided.family.frame_axis == 0 or self.has_images:
            return 1
        room = comfy.model_management.get_total_memory(self.window.device) - self.guided.model.model_size()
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
        return [found[index] for index in range(len(requests))]

    def _scale(self, request: Request) -> float:
        return 1 + (self.guided.cfg - 1) * request.view.text / request.view.weight

    def _treatment(self, request: Request) -> Hashable:
        """Windows can share a call if they differ only in their latents and timesteps."""
        sampling, window = self.guider.inner_model.model_sampling, _frames(request)
        patches = context_of(self.options).attention
        return (
            self._scale(request),
            request.view.history_scale,
            tuple(bank.mixes(sampling, window) for bank in self.banks),
            tuple((tuple(patch.steps.holds(sampling, window.sigmas)), window.anchors) for patch in patches),
        )

    def _denoise(self, requests: Sequence[Request]) -> Sequence[Tensor]:
        comfy.model_management.throw_exception_if_processing_interrupted()
        windows = tuple(map(_frames, requests))
        x = torch.cat([self.guided.to_host(request.x) for request in requests]).to(self.window.device)
        sigma = x.new_tensor([max(window.sigmas) for window in windows]).repeat_interleave(len(self.window))
        self.guider.cfg = self._scale(requests[0])
        self.guider.conds = self._sliced(requests[0]) if self.has_images else self.conds
        own: dict[str, Any] = {"windows": windows}
        if self.guider.cfg > 1 and (pasts := [each.past for each in requests if each.past is not None]):
            # CFG multiplies the difference between its passes by cfg - 1.
            fade = min(1.0, (requests[0].view.history_scale - 1) / (self.guider.cfg - 1))
            own["hidden_from_negative"] = torch.cat(list(map(self.guided.to_host, pasts))).to(x.device).mul_(fade)
        options = with_context(self.options, **own)
        self.latest = self.guider(x, sigma, model_options=options, seed=self.seed)
        return [self.guided.from_host(part) for part in self.latest.float().cpu().chunk(len(requests))]

    def _sliced(self, request: Request) -> dict[str, list[dict[str, Any]]]:
        """The conditioning for one window. If it is shorter than the video, its last frame goes on."""
        indices = torch.tensor(request.window.frames)
        hidden = _IMAGE if request.view.blind and indices[0] == 0 else ()

        def cut(cond: dict[str, Any]) -> dict[str, Any]:
            cond = cond | {key: value for key, value in cond[_ASIDE].items() if key not in hidden}
            for key in cond.keys() & _PER_FRAME:
                cond[key] = cond[key][:, :, indices.clamp_max(cond[key].shape[2] - 1)]
            return cond

        encode = self.guider.inner_model.extra_conds
        return {
            name: comfy.samplers.encode_model_conds(
                encode, list(map(cut, group)), self.window, self.window.device, name, seed=self.seed
            )
            for name, group in self.conds.items()
        }


def _frames(request: Request) -> frames.Frames:
    return frames.Frames(request.window.frames, request.view.sigmas, request.window.anchors)

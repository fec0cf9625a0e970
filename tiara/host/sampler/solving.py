"""Takes one clip through the user's own guiders, solver and sigmas."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

import comfy.model_patcher
import comfy.patcher_extension
import comfy.utils
import torch
from comfy.samplers import CFGGuider, Sampler
from torch import Tensor

from ..patching import scenes
from ..patching.context import Video, with_context
from ..patching.wrappers import WRAPPERS
from .clip import Clip
from .inputs import Expert, check_finite

Preview = Callable[[int, Tensor], None]  # (steps taken in this window, the estimate of its video)

PROBE_VALUES = 4096
TOLERANCE = {torch.float32: 1e-4}  # of a probe, by the model's type; all others round more
ROUNDED_TOLERANCE = 1e-2


@dataclass
class Made:
    tracks: list[Tensor]
    probes: dict[int, Tensor]  # by expert: part of its first estimate
    handed: list[Tensor]  # the tracks as a second expert got them

    def tensors(self) -> dict[str, Tensor]:
        groups = {"track": enumerate(self.tracks), "probe": self.probes.items(), "handed": enumerate(self.handed)}
        return {f"{kind}.{index}": tensor for kind, group in groups.items() for index, tensor in group}

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "Made":
        def group(kind: str) -> dict[int, Tensor]:
            return {int(name[-1]): tensors[name] for name in sorted(tensors) if name.startswith(kind)}

        return cls(list(group("track").values()), group("probe"), list(group("handed").values()))


class _Probed(Exception):
    """Ends a run after its first step."""


@dataclass
class Solving:
    clip: Clip
    experts: list[Expert]
    solver: Sampler
    video: Video
    drawn: list[Tensor]  # the noise of each track
    seeds: tuple[int, int]  # for each expert's solver
    taken: int = 0  # steps to leave out at the start
    noise_share: Tensor | None = None  # for frames that still hold some noise

    def run(self, preview: Preview) -> Made:
        made = Made([track.samples for track in self.clip.tracks()], {}, [])
        for index, step, sigmas in self._stages():

            def watch(own: int, estimate: Tensor, index: int = index, step: int = step) -> None:
                made.probes.setdefault(index, _probe(estimate))
                preview(step + own, estimate[:, :, : len(self.clip.references) + len(self.clip.video)])

            made.handed = made.tracks if made.probes else []
            made.tracks = self._stage(index, sigmas, made.tracks, not made.probes, watch)
        check_finite(*made.tracks)
        return made

    def agrees(self, made: Made) -> bool:
        """Whether each expert's first step gives what it gave then."""
        found: list[Tensor] = []

        def watch(_: int, estimate: Tensor) -> None:
            found.append(_probe(estimate))
            raise _Probed

        for index, _, sigmas in self._stages():
            latents = made.handed if found else [track.samples for track in self.clip.tracks()]
            with suppress(_Probed):
                self._stage(index, sigmas, latents, not found, watch)
            model = self.experts[index].guider.model_patcher.model
            tolerance = TOLERANCE.get(model.get_dtype_inference(), ROUNDED_TOLERANCE)
            if (
                not (found and index in made.probes)
                or (found[-1] - made.probes[index]).norm() > tolerance * found[-1].norm()
            ):
                return False
        return True

    def _stages(self) -> Iterator[tuple[int, int, Tensor]]:
        """(expert, its first step, its sigmas)"""
        step = 0
        for index, expert in enumerate(self.experts):
            skipped = max(0, self.taken - step)
            if len(sigmas := expert.sigmas[skipped:].clone()) > 1:  # some solvers change them
                yield index, step + skipped, sigmas
            step += len(expert.sigmas) - 1

    def _stage(self, index: int, sigmas: Tensor, latents: list[Tensor], is_first: bool, watch: Preview) -> list[Tensor]:
        layout, tracks = self.clip.layout, self.clip.tracks()
        free = [track.full_mask() != 0 for track in tracks]
        if not is_first:  # it adds no noise, as under DisableNoise, but is given kept frames afresh
            noises = [each.masked_fill(own, 0) for each, own in zip(self.drawn, free, strict=True)]
        else:
            noises = self.drawn if self.noise_share is None else [self.drawn[0] * self.noise_share]

        def callback(step: int, denoised: Tensor, *_: Any) -> None:
            estimate = layout.from_host(denoised)[0]
            check_finite(estimate)
            watch(step, estimate)

        made = self._guider(index).sample(
            layout.to_host(noises), layout.to_host(latents), self.solver, sigmas,
            denoise_mask=layout.latent(tracks).get("noise_mask"), callback=callback,
            disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED, seed=self.seeds[not is_first],
        )  # fmt: skip
        results = (part.float().cpu() for part in layout.from_host(made))
        return [result.where(own, track.samples) for result, own, track in zip(results, free, tracks, strict=True)]

    def _guider(self, index: int) -> CFGGuider:
        """The user's guider, for this window."""
        guider, clip = copy(self.experts[index].guider), self.clip
        options = comfy.model_patcher.create_model_options_clone(guider.model_options)
        guider.original_conds = clip.conds[index]
        guider.model_options = with_context(options, video=self.video, windows=(clip.frames,))
        has_blend = any(scenes.KEY in cond["model_conds"] for cond in clip.every_cond)
        for kind, wrapper in (clip.wrappers | (WRAPPERS if has_blend else {})).items():
            comfy.patcher_extension.add_wrapper_with_key(
                kind, "tiara_clip", wrapper, guider.model_options, is_model_options=True
            )
        return guider


def _probe(estimate: Tensor) -> Tensor:
    flat = estimate.flatten()
    return flat[:: len(flat) // PROBE_VALUES | 1].float().cpu().clone()

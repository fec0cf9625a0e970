"""Models with no trained way to continue: our own method, as a wrapper around each step of the user's solver."""

from dataclasses import dataclass
from typing import Any

import torch
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import CFGGuider
from torch import Tensor

from ....sampling import posing
from ...patching.context import Context, context_of, with_context
from ...patching.wrappers import WRAPPERS
from ..clip import Clip
from ..inputs import convention_of
from .base import Continuation


@dataclass(frozen=True)
class _Side:
    """Finished frames at one end of a window, in order from that end."""

    frames: Tensor
    noise: Tensor
    is_end: bool
    is_lone: bool  # a single picture
    is_kept: bool  # then no cross-fade takes a share of the join

    @property
    def count(self) -> int:
        return self.frames.shape[2]

    def _places(self, video: Tensor) -> list[int]:
        return list(range(video.shape[2]))[:: -1 if self.is_end else 1]

    def within(self, video: Tensor) -> list[int]:
        return self._places(video)[: self.count]

    def after(self, video: Tensor) -> list[int]:
        return self._places(video)[self.count :]

    def turned(self, video: Tensor) -> Tensor:
        return video.flip(2) if self.is_end else video


class PosedFrames(Continuation):
    name = "its last frames, shown at the noise level of the new ones"
    fades = True

    @property
    def ahead(self) -> int:
        return min(self.overlap, max(1, (self.window - self.overlap) // 2))

    def prepare(self, clip: Clip) -> None:
        """The end of a window is treated as its start is, with time reversed."""
        sides = (
            [
                _Side(
                    self.latent_format.process_in(clip.context),
                    clip.past_noise(),
                    False,
                    clip.past.shape[2] == 1,
                    clip.step.follows_kept,
                )
            ]
            if clip.past.shape[2]
            else []
        )
        if clip.ending:
            last = self.latent_format.process_in(self.last_frames(clip.ending)).flip(2)
            noise = torch.randn(last.shape, generator=torch.Generator().manual_seed(0))
            sides.append(_Side(last, noise, True, clip.ending.kept is None, True))
        if not sides:
            return
        steps, last_sigma = len(clip.sigmas) - 1, float(clip.sigmas[-2])

        def around_step(
            executor: WrapperExecutor, x: Tensor, sigma: Tensor, options: dict[str, Any], *args: Any
        ) -> Tensor:
            guider, is_last = executor.class_obj, float(sigma[0]) <= last_sigma * (1 + 1e-4)
            a, b = convention_of(guider.model_patcher)(float(sigma[0]))
            hides = posing.forms_layout(a, b) and not is_last and _has_plain_cfg(guider, clip)
            shown = clip.layout.from_host(x)[0].clone()
            hidden = torch.zeros_like(shown) if hides else None
            for side in sides:
                if side.is_lone:
                    shown[:, :, side.after(shown)] += posing.hint(side.frames.to(x), a, b, shown.shape[2] - side.count)
            for side in sides:
                context, own = side.frames.to(x), side.within(shown)
                share = posing.NOISE_SHARE * min(1.0, side.count / self.overlap)  # fewer frames must show more clearly
                shown[:, :, own] = posing.signal(context, a, b, share).add_(side.noise.to(x), alpha=share * b)
                if hidden is not None:
                    hidden[:, :, own] = posing.hidden(context, b, share, guider.cfg, steps)
            if hidden is not None:
                options = with_context(options, hidden_from_negative=clip.layout.to_host([hidden]))
            denoised = clip.layout.from_host(executor(clip.layout.to_host([shown]), sigma, options, *args))[0]
            for side in sides:
                # While the prompt changes, and just after, the correction would carry the old scene into the new one.
                if side.is_kept or not (clip.step.follows_change or _changes_prompt(context_of(guider.model_options))):
                    denoised = side.turned(
                        posing.corrected(side.turned(denoised), side.frames.to(x), steps, is_last and not side.is_kept)
                    )
            return clip.layout.to_host([denoised])

        clip.wrappers[WrappersMP.PREDICT_NOISE] = around_step
        if any(_has_plain_cfg(guider, clip) for guider in clip.guiders):
            clip.wrappers |= WRAPPERS


def _has_plain_cfg(guider: CFGGuider, clip: Clip) -> bool:
    """Whether there is one negative pass, over whole frames."""
    return type(guider) is CFGGuider and guider.cfg > 1 and not any("area" in cond for cond in clip.every_cond)


def _changes_prompt(context: Context) -> bool:
    return bool(context.sampling and context.sampling.texts)

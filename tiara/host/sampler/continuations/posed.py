"""Models with no trained way to continue: our own method, as a wrapper around each step of the user's solver."""

from typing import Any

import torch
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import CFGGuider
from torch import Tensor
from torch.nn.functional import pad

from ....sampling import posing
from ...patching.context import Context, context_of, with_context
from ...patching.wrappers import WRAPPERS
from ..clip import Clip
from ..inputs import convention_of
from .base import Continuation


class PosedFrames(Continuation):
    name = "its last frames, shown at the noise level of the new ones"
    fades = True

    def show(self, clip: Clip) -> None:
        finished = self.latent_format.process_in(clip.context)
        count, steps, last_sigma = finished.shape[2], len(clip.sigmas) - 1, float(clip.sigmas[-2])
        share = posing.NOISE_SHARE * min(1.0, count / self.overlap)  # a lone start picture must show more clearly
        noise = clip.past_noise()

        def around_step(
            executor: WrapperExecutor, x: Tensor, sigma: Tensor, options: dict[str, Any], *args: Any
        ) -> Tensor:
            guider, is_last = executor.class_obj, float(sigma[0]) <= last_sigma * (1 + 1e-4)
            a, b = convention_of(guider.model_patcher)(float(sigma[0]))
            context, new = finished.to(x), clip.layout.from_host(x)[0][:, :, count:]
            shown = posing.signal(context, a, b, share).add_(noise.to(x), alpha=share * b)
            if clip.past.shape[2] == 1:
                new = new + posing.hint(context, a, b, new.shape[2])
            if posing.forms_layout(a, b) and not is_last and _has_plain_cfg(guider, clip):
                hidden = pad(posing.hidden(context, b, share, guider.cfg, steps), (0, 0, 0, 0, 0, new.shape[2]))
                options = with_context(options, hidden_from_negative=clip.layout.to_host([hidden]))
            denoised = executor(clip.layout.to_host([torch.cat([shown, new], 2)]), sigma, options, *args)
            if _changes_prompt(context_of(guider.model_options)):
                return denoised  # the correction would carry the old scene into the new one
            return clip.layout.to_host([posing.corrected(clip.layout.from_host(denoised)[0], context, steps, is_last)])

        clip.wrappers[WrappersMP.PREDICT_NOISE] = around_step
        if any(_has_plain_cfg(guider, clip) for guider in clip.guiders):
            clip.wrappers |= WRAPPERS


def _has_plain_cfg(guider: CFGGuider, clip: Clip) -> bool:
    """Whether there is one negative pass, over whole frames."""
    return type(guider) is CFGGuider and guider.cfg > 1 and not any("area" in cond for cond in clip.every_cond)


def _changes_prompt(context: Context) -> bool:
    return bool(context.sampling and context.sampling.texts)

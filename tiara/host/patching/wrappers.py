"""The two wrappers through which every feature reaches a model: one around a sampling run, one around a model call."""

from dataclasses import dataclass
from typing import Any

import comfy.conds
import comfy.hooks
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..models import Family, family_of
from ..models.call import Call
from ..models.text import Conditioning
from ..report import HostChanged, notify
from . import attention, blend, frames

RUN = "tiara_run"
LENGTH = "tiara_length"  # set by our samplers, which show the host one window only
FADED = "tiara_faded"  # what the negative pass is not to see of the latent
_ENTERED = "tiara_entered"


@dataclass
class Run:
    family: type[Family]
    length: int
    retained: list[int]
    calls: int = 0
    intercepted: int = 0
    served: int = 0


def _around_run(
    executor: Any, noise: Tensor, latent: Tensor, sampler: Any, sigmas: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    guider = executor.class_obj
    options = guider.model_options["transformer_options"]
    if RUN in options:  # the model and the conditioning both brought the wrapper
        return executor(noise, latent, sampler, sigmas, *args, **kwargs)
    conds = [cond for group in guider.conds.values() for cond in group if blend.KEY in cond["model_conds"]]
    family = family_of(guider.model_patcher.model, "Prompt Blend" if conds else "TiARA", text=bool(conds))
    length = options.get(LENGTH) or (kwargs.get("latent_shapes") or [noise.shape])[0][family.frame_axis]
    retained = getattr(guider.model_options.get("context_handler"), "latent_retain_index_list", [])
    run = options[RUN] = Run(family, length, retained)
    for cond in conds:
        _arm(cond, run)
    out = executor(noise, latent, sampler, sigmas, *args, **kwargs)
    if (len(sigmas) > 1 and not run.calls) or (run.intercepted and not run.served):
        raise HostChanged("Sampling ended and TiARA's hooks never fired")
    return out


def _arm(cond: dict[str, Any], run: Run) -> None:
    cond["model_conds"] = dict(cond["model_conds"])
    carried: blend.Blend = cond["model_conds"].pop(blend.KEY).cond
    if len(cond.get("hooks", ())) == 1:  # ours has done its work, and would make the host re-patch weights on each call
        del cond["hooks"]
    if not torch.equal(cond["cross_attn"], carried.prompts.conditionings[0][0][0]):
        if cond["cross_attn"].any():
            raise ValueError(
                "A node after Prompt Blend changed the text embedding, and that change cannot reach the other prompts. "
                "Apply it to each prompt first, and join them with Prompt Keyframe nodes."
            )
        return  # Conditioning Zero Out: all prompts are zero
    last = run.family.video_frame(run.length - 1)
    late = [hold for hold in carried.prompts.holds[1:] if hold.start > last]
    notify(
        [
            f"{hold.line} starts at frame {hold.start}, but the video ends at frame {last}. Make the video longer."
            for hold in late[:10]
        ]
    )
    bank = blend.BlendedTexts(carried, run.family)
    bank.encode_transitions(run.length)
    cond["model_conds"][blend.KEY] = comfy.conds.CONDConstant(bank)


def _around_call(
    executor: Any,
    x: Tensor,
    sigma: Tensor,
    c_concat: Any,
    c_crossattn: Any,
    control: Any,
    options: dict[str, Any],
    **inputs: Any,
) -> Tensor:
    if options.get(_ENTERED):
        return executor(x, sigma, c_concat, c_crossattn, control, options, **inputs)
    if RUN not in options:
        raise HostChanged("The model was called outside a sampling run")
    run: Run = options[RUN]
    bank: blend.BlendedTexts | None = inputs.pop(blend.KEY, None)
    inputs.update(
        c_concat=c_concat, c_crossattn=c_crossattn, control=control, transformer_options={**options, _ENTERED: True}
    )
    if FADED in options and any(negative := options["cond_or_uncond"]):
        parts = zip(x.chunk(len(negative)), negative, strict=True)
        x = torch.cat([part - options[FADED].to(x) if is_negative else part for part, is_negative in parts])
    call = Call(executor.class_obj, x, inputs)

    def model(x: Tensor) -> Tensor:
        rest = dict(inputs)
        return executor(
            x, sigma, *(rest.pop(key) for key in ("c_concat", "c_crossattn", "control", "transformer_options")), **rest
        )

    with call.undo:
        family = run.family(call)
        windows: list[frames.Frames] = list(options.get(frames.KEY, ()))
        if windows and family.sub_window() is not None:
            raise ValueError("This sampler makes its own windows. Disconnect AnimateDiff's context options.")
        levels = windows[0].levels if windows else [float(sigma.flatten()[0])] * family.latents
        if bank:
            indices = windows[0].indices if windows else frames.stock_indices(family, run.length, run.retained)
            bank.install(family, frames.Frames(indices, levels))
        given = family.given_frames() if options.get(attention.PATCHES) else None
        anchors = [*(windows[0].anchors if windows else ()), *([] if given is None else given.nonzero()[:, 0].tolist())]
        attention.install(family, levels, anchors)
        mixed = any(len(set(window.levels)) > 1 for window in windows)
        out = frames.at_own_levels(family, windows, sigma, model) if mixed else model(x)
    run.calls += 1
    run.intercepted += call.intercepted
    run.served += call.served
    return out


_WRAPPERS = {WrappersMP.OUTER_SAMPLE: _around_run, WrappersMP.APPLY_MODEL: _around_call}


def patched(model: Any, **options: Any) -> Any:
    """A clone of a MODEL with our wrappers and these transformer options."""
    model = model.clone()
    for kind, wrapper in _WRAPPERS.items():
        model.remove_wrappers_with_key(kind, "tiara")
        model.add_wrapper_with_key(kind, "tiara", wrapper)
    model.model_options["transformer_options"].update(options)
    return model


def with_attention(model: Any, patch: attention.AttentionPatch) -> Any:
    family_of(model.model, "TiARA Attention")
    if patch.settings.is_off:
        return model
    return patched(
        model, **{attention.PATCHES: (*model.model_options["transformer_options"].get(attention.PATCHES, ()), patch)}
    )


def blended(carried: blend.Blend) -> Conditioning:
    """An ordinary CONDITIONING that holds the first prompt, and carries the others and our wrappers."""
    hooks = comfy.hooks.HookGroup()
    wrappers = {kind: {"tiara": [wrapper]} for kind, wrapper in _WRAPPERS.items()}
    hooks.add(comfy.hooks.TransformerOptionsHook({"wrappers": wrappers}, comfy.hooks.EnumHookScope.AllConditioning))
    embedding, extras = carried.prompts.conditionings[0][0]
    model_conds = {**extras.get("model_conds", {}), blend.KEY: blend.BlendCond(carried)}
    return comfy.hooks.set_hooks_for_conditioning([[embedding, {**extras, "model_conds": model_conds}]], hooks)

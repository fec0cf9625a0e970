"""The two wrappers through which every feature reaches a model: one around sampling, one around a model call."""

from dataclasses import replace
from typing import Any

import comfy.conds
import comfy.hooks
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import Sampler
from torch import Tensor

from ..models import Adapter, family_of
from ..models.call import Call
from ..models.text import Conditioning
from ..report import HostChanged, notify
from . import attention, blend, frames
from .context import KEY, Context, Sampling, Video, context_of, with_context


def _around_sampling(
    executor: WrapperExecutor,
    noise: Tensor,
    latent: Tensor,
    sampler: Sampler,
    sigmas: Tensor,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    guider = executor.class_obj
    context = context_of(guider.model_options)
    if context.sampling:  # the model and the conditioning both brought the wrapper
        return executor(noise, latent, sampler, sigmas, *args, **kwargs)
    conds = [cond for group in guider.conds.values() for cond in group if blend.KEY in cond["model_conds"]]
    family = family_of(guider.model_patcher.model, "Prompt Blend" if conds else "TiARA", text=bool(conds))
    video = context.video or Video((kwargs.get("latent_shapes") or [noise.shape])[0][family.frame_axis])
    retained = getattr(guider.model_options.get("context_handler"), "latent_retain_index_list", [])
    sampling = Sampling(family, video, retained)
    guider.model_options["transformer_options"][KEY] = replace(context, sampling=sampling)
    for cond in conds:
        _load_texts(cond, sampling)
    out = executor(noise, latent, sampler, sigmas, *args, **kwargs)
    if (len(sigmas) > 1 and not sampling.calls) or (sampling.intercepted and not sampling.served):
        raise HostChanged("Sampling ended and TiARA's hooks never fired")
    return out


def _load_texts(cond: dict[str, Any], sampling: Sampling) -> None:
    """Puts a blend's encoded texts in its place."""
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
    video, grid = sampling.video, sampling.family.grid
    if id(carried) not in video.texts:
        last = grid.video_frame(video.latents - 1)
        late = [hold for hold in carried.prompts.holds[1:] if hold.start > last]
        notify(
            [
                f"{hold.line} starts at frame {hold.start}, but the video ends at frame {last}. Make the video longer."
                for hold in late[:10]
            ]
        )
        video.texts[id(carried)] = blend.BlendedTexts(carried, grid)
        video.texts[id(carried)].encode_transitions(video.latents)
    cond["model_conds"][blend.KEY] = comfy.conds.CONDConstant(video.texts[id(carried)])


def _around_call(
    executor: WrapperExecutor,
    x: Tensor,
    sigma: Tensor,
    c_concat: Tensor | None,
    c_crossattn: Tensor | None,
    control: Any,
    options: dict[str, Any],
    **inputs: Any,
) -> Tensor:
    context: Context = options.get(KEY, Context())
    if context.in_call:
        return executor(x, sigma, c_concat, c_crossattn, control, options, **inputs)
    if not (sampling := context.sampling):
        raise HostChanged("The model was called outside a sampling run")
    texts: blend.BlendedTexts | None = inputs.pop(blend.KEY, None)
    options = options | {KEY: replace(context, in_call=True)}
    inputs.update(c_concat=c_concat, c_crossattn=c_crossattn, control=control, transformer_options=options)
    if (hidden := context.hidden_from_negative) is not None and any(negative := options["cond_or_uncond"]):
        parts = zip(x.chunk(len(negative)), negative, strict=True)
        x = torch.cat([part - hidden.to(x) if is_negative else part for part, is_negative in parts])
    call = Call(executor.class_obj, x, inputs)

    def model(x: Tensor) -> Tensor:
        rest = dict(inputs)
        return executor(
            x, sigma, *(rest.pop(key) for key in ("c_concat", "c_crossattn", "control", "transformer_options")), **rest
        )

    with call.undo:
        adapter = sampling.family.adapter(sampling.family, call)
        window = _window(adapter, context, sampling, sigma)
        if texts:
            texts.install(adapter, window)
        attention.install(adapter, window, context.attention, context.fusion, context.observer)
        mixed = any(len(set(each.sigmas)) > 1 for each in context.windows)
        out = frames.at_own_sigmas(adapter, context.windows, sigma, model) if mixed else model(x)
    sampling.calls += 1
    sampling.intercepted += call.intercepted
    sampling.served += call.served
    return out


def _window(adapter: Adapter, context: Context, sampling: Sampling, sigma: Tensor) -> frames.Frames:
    """The frames of this call. Windows that share a call get the same texts and patches, so the first speaks for all."""
    if not context.windows:
        has_texts = bool(sampling.video.texts)
        indices = frames.stock_indices(adapter, sampling.video.latents, sampling.retained) if has_texts else ()
        window = frames.Frames(indices)
    elif adapter.sub_window() is None:
        window = context.windows[0]
    else:
        raise ValueError("This sampler makes its own windows. Disconnect AnimateDiff's context options.")
    return window if window.sigmas else replace(window, sigmas=[float(sigma.flatten()[0])] * adapter.latents)


WRAPPERS = {WrappersMP.OUTER_SAMPLE: _around_sampling, WrappersMP.APPLY_MODEL: _around_call}


def patched(model: ModelPatcher, **changes: Any) -> ModelPatcher:
    """A clone of a MODEL with our wrappers, and these fields of its context changed."""
    model = model.clone()
    for kind, wrapper in WRAPPERS.items():
        model.remove_wrappers_with_key(kind, KEY)
        model.add_wrapper_with_key(kind, KEY, wrapper)
    model.model_options = with_context(model.model_options, **changes)
    return model


def with_attention(model: ModelPatcher, patch: attention.AttentionPatch) -> ModelPatcher:
    family_of(model.model, "TiARA Attention")
    if patch.settings.is_off:
        return model
    return patched(model, attention=(*context_of(model.model_options).attention, patch))


def blended(carried: blend.Blend) -> Conditioning:
    """An ordinary CONDITIONING that holds the first prompt, and carries the others and our wrappers."""
    hooks = comfy.hooks.HookGroup()
    wrappers = {kind: {KEY: [wrapper]} for kind, wrapper in WRAPPERS.items()}
    hooks.add(comfy.hooks.TransformerOptionsHook({"wrappers": wrappers}, comfy.hooks.EnumHookScope.AllConditioning))
    embedding, extras = carried.prompts.conditionings[0][0]
    model_conds = {**extras.get("model_conds", {}), blend.KEY: blend.BlendCond(carried)}
    return comfy.hooks.set_hooks_for_conditioning([[embedding, {**extras, "model_conds": model_conds}]], hooks)

"""The two wrappers through which every feature reaches a model: one around sampling, one around a model call."""

from dataclasses import replace
from typing import Any

import comfy.hooks
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy.samplers import Sampler
from torch import Tensor

from ..models import Adapter, family_of
from ..models.call import Call
from ..models.text import Conditioning
from ..report import HostChanged
from . import attention, frames, loading, scenes
from .context import KEY, Context, Sampling, Video, context_of, with_context

SWITCHED_OFF = "tiara_switched_off"  # an attachment: a patch that does nothing, which the model need not run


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
    conds = [cond for group in guider.conds.values() for cond in group if scenes.KEY in cond["model_conds"]]
    family = family_of(guider.model_patcher.model, "Prompt Blend" if conds else "TiARA", text=bool(conds))
    video = context.video or Video((kwargs.get("latent_shapes") or [noise.shape])[0][family.frame_axis])
    retained = getattr(guider.model_options.get("context_handler"), "latent_retain_index_list", [])
    sampling = Sampling(family, video, retained)
    guider.model_options["transformer_options"][KEY] = replace(context, sampling=sampling)
    for cond in conds:
        loading.load_texts(cond, guider, sampling, context.windows)
    out = executor(noise, latent, sampler, sigmas, *args, **kwargs)
    if (len(sigmas) > 1 and not sampling.calls) or (sampling.intercepted and not sampling.served):
        raise HostChanged("Sampling ended and TiARA's hooks never fired")
    return out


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
    inputs.pop(scenes.KEY, None)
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
        if sampling.texts:
            _set_texts(adapter, window, sampling)
        attention.install(adapter, window, context.attention, context.fusion, context.observer)
        mixed = any(len(set(each.sigmas)) > 1 for each in context.windows)
        out = frames.at_own_sigmas(adapter, context.windows, sigma, model) if mixed else model(x)
    sampling.calls += 1
    sampling.intercepted += call.intercepted
    sampling.served += call.served
    return out


def _set_texts(adapter: Adapter, window: frames.Frames, sampling: Sampling) -> None:
    if "uuids" not in adapter.call.options:
        raise HostChanged("The model was called with no word of which conditioning it has")
    sources = [sampling.texts.get(name) for name in adapter.call.options["uuids"]]
    if any(sources):
        sources = sources[:1] if len(set(sources)) == 1 else sources
        size = len(adapter.call.x) // len(sources)
        adapter.set_texts(
            [
                source.for_call(adapter, window)
                if source
                else adapter.own_texts(slice(index * size, (index + 1) * size))
                for index, source in enumerate(sources)
            ]
        )


def _window(adapter: Adapter, context: Context, sampling: Sampling, sigma: Tensor) -> frames.Frames:
    """The frames of this call. Windows that share a call get the same texts and patches, so the first speaks for all."""
    if not context.windows:
        indices = frames.stock_indices(adapter, sampling.video.latents, sampling.retained) if sampling.texts else ()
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
        model = model.clone()
        model.set_attachments(SWITCHED_OFF, patch)
        return model
    return patched(model, attention=(*context_of(model.model_options).attention, patch))


def as_set(model: ModelPatcher) -> ModelPatcher:
    """For the Inspector, which shows a model with no patch under TiARA's defaults: a patch of no strength counts."""
    patch = model.get_attachment(SWITCHED_OFF)
    return patched(model, attention=(patch,)) if patch and not context_of(model.model_options).attention else model


def with_hook(conditioning: Conditioning) -> Conditioning:
    """Lets a blend bring our wrappers to a model that lacks them. The host then loads that model a second time."""
    hook = comfy.hooks.TransformerOptionsHook(
        {"wrappers": {kind: {KEY: [wrapper]} for kind, wrapper in WRAPPERS.items()}},
        comfy.hooks.EnumHookScope.AllConditioning,
    )
    hook.hook_id, hooks = scenes.KEY, comfy.hooks.HookGroup()
    hooks.add(hook)
    return comfy.hooks.set_hooks_for_conditioning(conditioning, hooks)

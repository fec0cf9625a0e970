"""Calls nodes and models the way the host does."""

from dataclasses import replace

import comfy.samplers
import comfy_extras.nodes_context_windows
import torch
from comfy_extras import nodes_custom_sampler as custom
from comfyui_tiara.benchmarks.host import ksampler, node
from comfyui_tiara.nodes import long_sampler, patches, prompts, samplers


def tiara(model, **settings):
    return node(patches.Attention, model=model, **settings)


def blend(conditionings, frames, transition, scenes=None, **settings):
    """Times are in video frames. `scenes` has, for each prompt, what Prompt Align would know of it."""
    chain = None
    for conditioning, frame in zip(conditionings, frames, strict=True):
        chain = node(
            prompts.PromptKeyframe,
            conditioning=conditioning,
            seconds=frame,
            fps=1,
            transition=transition,
            prompts=chain,
        )
    if scenes:
        chain = replace(chain, scenes=[replace(scene, **own) for scene, own in zip(chain.scenes, scenes, strict=True)])
    return node(prompts.PromptBlend, prompts=chain, **settings)


def mixed(first, second, weight):
    (a, extras), (b, others) = first[0], second[0]
    pooled = (
        {"pooled_output": extras["pooled_output"].lerp(others["pooled_output"], weight)}
        if extras.get("pooled_output") is not None
        else {}
    )
    return [[a.lerp(b, weight), extras | pooled]]


def with_options(model, **options):
    model = model.clone()
    model.model_options["transformer_options"].update(options)
    return model


def windowed(model, length, overlap, dim=2, schedule="standard_static", **options):
    settings = {"context_stride": 1, "closed_loop": False, "fuse_method": "pyramid", "freenoise": False} | options
    kind = comfy_extras.nodes_context_windows.ContextWindowsManualNode
    return kind.execute(model, length, overlap, schedule, dim=dim, **settings).args[0]


def denoise(model, x, positive, sigma=0.6, negative=None):
    """One guided estimate of x0, as a list of the video and any audio."""

    class Once(comfy.samplers.Sampler):
        def sample(self, guider, sigmas, extra_args, callback, noise, *_):
            return guider(noise, sigmas[0].expand(len(noise)), **extra_args)

    guider = comfy.samplers.CFGGuider(model)
    guider.set_conds(positive, negative or positive)
    guider.set_cfg(2.0 if negative else 1.0)
    out = guider.sample(x, x * 0, Once(), torch.tensor([sigma, 0.0]), seed=0)
    return list(out.unbind()) if out.is_nested else [out]


def ksample(model, latent, positive, negative=None, steps=4, cfg=2.0, seed=0):
    latent = latent if isinstance(latent, dict) else {"samples": latent}
    return ksampler(model, positive, negative or positive, latent, seed, steps, cfg)["samples"]


def sample(model, latent, positive, negative=None, kind=samplers.QueueSampler, **settings):
    latent = latent if isinstance(latent, dict) else {"samples": latent * 0 + 0}
    settings = {"steps": 4, "cfg": 2.0, "window": 21} | settings
    return node(kind, model=model, positive=positive, negative=negative or positive, latent_image=latent, **settings)[
        "samples"
    ]


def gap(a, b):
    return float((a - b).abs().max() / b.std())


def stock(kind, *arguments, **inputs):
    """All outputs of one of the host's nodes."""
    return kind.execute(*arguments, **inputs).args


def parts(model, positive, negative=None, cfg=1.0, solver="euler", steps=3, denoise=1.0, seed=1):
    """The inputs that SamplerCustomAdvanced and the Long Sampler share, from the host's nodes."""
    return {
        "noise": stock(custom.RandomNoise, seed)[0],
        "guider": stock(custom.CFGGuider, model, positive, negative or positive, cfg)[0],
        "sampler": stock(custom.KSamplerSelect, solver)[0],
        "sigmas": stock(custom.BasicScheduler, model, "simple", steps, denoise)[0],
    }


def long(inputs, latent, **settings):
    latent = latent if isinstance(latent, dict) else {"samples": latent}
    return node(long_sampler.LongSampler, **inputs | settings, latent_image=latent)


def advanced(inputs, latent):
    latent = latent if isinstance(latent, dict) else {"samples": latent}
    return stock(custom.SamplerCustomAdvanced, **inputs, latent_image=latent)[0]


def tracks(latent):
    return latent["samples"].unbind() if latent["samples"].is_nested else [latent["samples"]]

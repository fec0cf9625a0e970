"""Records what a model is given, in each run of a guider."""

import comfy.utils
import torch
from comfy.patcher_extension import WrappersMP


def flattened(name, value):
    """Every tensor and number inside a value, by its path."""
    if isinstance(value, torch.Tensor | int | float):
        return {name: torch.as_tensor(value).clone()}
    if type(value).__name__ == "PackedLayout":
        value = {"positions": value.position_ids, "segments": torch.tensor([span[:2] for span in value.segments])}
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {path: tensor for key, part in parts for path, tensor in flattened(f"{name}.{key}", part).items()}


def _tracks(name, packed, shapes):
    return (
        {}
        if packed is None
        else dict(zip((name, f"sound {name}"), comfy.utils.unpack_latents(packed.clone(), shapes), strict=False))
    )


def recorded(model, runs):
    """Adds to `runs` the latent, noise and mask of each run, in the model's space, and the inputs of its calls."""
    model = model.clone()

    def around_run(executor, guider, sigmas, extra_args, callback, noise, latent, mask, *rest):
        shapes = next(iter(guider.conds.values()))[0]["model_conds"].get("latent_shapes")
        shapes = shapes.cond if shapes else [noise.shape]
        run = _tracks("latent", latent, shapes) | _tracks("noise", noise, shapes) | _tracks("mask", mask, shapes)
        run |= {"sigmas": sigmas.clone(), "cfg": float(guider.cfg), "calls": []}
        runs.append(run)
        inner = guider.inner_model._apply_model

        def apply(x, sigma, c_concat, c_crossattn, control, options, **inputs):
            inputs_ = {key: value for key, value in inputs.items() if key != "latent_shapes"}
            named = inputs_ | {"sigma": sigma, "c_concat": c_concat, "text": c_crossattn, "control": control}
            run["calls"].append(
                _tracks("x", x, shapes) | {key[1:]: value for key, value in flattened("", named).items()}
            )
            return inner(x, sigma, c_concat, c_crossattn, control, options, **inputs)

        guider.inner_model._apply_model = apply
        try:
            return executor(guider, sigmas, extra_args, callback, noise, latent, mask, *rest)
        finally:
            del guider.inner_model._apply_model

    model.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, "record", around_run)
    return model

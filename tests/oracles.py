"""References that reach into the host's models by other means than the pack does."""

from contextlib import contextmanager
from functools import partial

import comfy.ldm.modules.attention
import pytest
import torch
from comfyui_tiara.benchmarks import literal
from drive import with_options
from tiny import FRAMES, SPOTS


@contextmanager
def replaced(case, attend):
    """The model with its attention over frames replaced by `attend(q, k, v, mask, frames, start)`.

    Those calls are told by their shapes alone, which the tiny sizes keep apart.
    """

    def override(backend, q, k, v, heads, mask=None, **kwargs):
        by_head = [x if x.ndim == 4 else x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v)]
        queries, keys = by_head[0].shape[2], by_head[1].shape[2]
        if case.axis == 0:
            over_frames, count = queries == keys and keys in (3, FRAMES), keys
        else:
            count = window[-1] // case.group
            over_frames = keys >= count * SPOTS and (
                case.joint or queries == keys or (case.guides and keys == (count + 1) * SPOTS)
            )
        if not over_frames or (case.guides and queries == SPOTS and attend is not own_token):
            return backend(q, k, v, heads, mask=mask, **kwargs)
        out = attend(*by_head, mask, count, keys - count * SPOTS if case.before is None else case.before).to(q.dtype)
        return out if kwargs.get("skip_output_reshape") else out.transpose(1, 2).flatten(2)

    def note_window(apply, call):
        window.append((call["c"]["latent_shapes"][0] if case.audio else call["input"].shape)[2] - case.guides)
        for module in motion:  # set anew at the start of each run
            module.actual_attention = partial(override, comfy.ldm.modules.attention.attention_basic)
        return apply(call["input"], call["timestep"], **call["c"])

    window = []
    model = with_options(
        case.model,
        optimized_attention_override=override,
        a2v_cross_attn=attend is not own_token,
        v2a_cross_attn=attend is not own_token,
    )
    model.set_model_unet_function_wrapper(note_window)
    motion = [
        m
        for patcher in model.get_additional_models()
        for m in patcher.model.modules()
        if hasattr(m, "actual_attention")
    ]
    mixers = [m.mix_factor for m in model.model.modules() if hasattr(m, "mix_factor") and attend is own_token]
    originals = [module.actual_attention for module in motion]
    for factor in mixers:  # SVD's convolutions over time
        factor += 100
    try:
        yield model
    finally:
        for module, original in zip(motion, originals, strict=True):
            module.actual_attention = original
        for factor in mixers:
            factor -= 100


def algorithm_1(case, **settings):
    def attend(q, k, v, mask, count, start):
        queries = q.shape[2]
        q = torch.cat([q, k[:, :, queries:]], dim=2)
        return literal.dense(q, k, v, count, 1 if case.axis == 0 else SPOTS, start, mask, **settings)[:, :, :queries]

    return attend


def own_token(q, k, v, mask, count, start):
    return v[:, :, : q.shape[2]] if q.shape[2] > SPOTS or q.shape == v.shape else v[:, :, -SPOTS:]


@contextmanager
def around_joint_attention(change):
    """`change(q, k, v, mask)` gives the inputs of the joint families' attention, before the pack or an override does."""

    def changed(q, k, v, heads, mask=None, **kwargs):
        *inputs, mask = change(q, k, v, mask)
        return comfy.ldm.modules.attention.optimized_attention(*inputs, heads, mask=mask, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for module in ("flux.math", "cogvideo.model", "minimax.model"):
            patch.setattr(f"comfy.ldm.{module}.optimized_attention", changed)
        yield


@contextmanager
def isolated(case):
    """The model with frames that cannot see each other, and that see only text in joint attention."""
    if not case.joint:
        with replaced(case, own_token) as model:
            yield model
        return

    def only_text(q, k, v, mask):
        start = k.shape[-2] - latents[-1] // case.group * SPOTS if latents else 0
        if start <= 0:  # the text's own layers
            return q, k, v, mask
        mask = k.new_full((1, 1, 1, k.shape[-2]), -torch.inf)
        mask[..., case.around_text[0] : start - case.around_text[1]] = 0
        return q, k, v, mask

    def note_window(apply, call):
        latents.append((call["c"]["latent_shapes"][0] if case.audio else call["input"].shape)[2])
        return apply(call["input"], call["timestep"], **call["c"])

    latents, model = [], case.model.clone()
    model.set_model_unet_function_wrapper(note_window)
    with around_joint_attention(only_text):
        yield model

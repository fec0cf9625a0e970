"""What later releases of ComfyUI do differently, emulated on this one."""

import comfy.ldm.lightricks.model
import comfy.model_base
import comfy.model_patcher
import comfy.samplers
import pytest
import torch
from comfy_extras import nodes_minimax_h3
from drive import blend, denoise, gap, long, parts, stock, tiara, tracks
from encoders import Rows
from films import PICTURES
from kinds import KINDS
from oracles import algorithm_1, replaced
from tiny import CASES

H3 = CASES["minimax"]


def leave_the_layout_to_the_network(monkeypatch):
    extra_conds = comfy.model_base.MiniMaxH3.extra_conds

    def without_layout(model, **cond):
        found = extra_conds(model, **cond)
        del found["minimax_payload"].cond["layout"]
        return found

    monkeypatch.setattr(comfy.model_base.MiniMaxH3, "extra_conds", without_layout)


@pytest.mark.parametrize("pictures", [0, 2])
def test_minimax_with_no_layout_blends_prompts_as_before(pictures, monkeypatch):
    ends = dict(zip(("first_frame", "last_frame"), PICTURES[:pictures].split(1) if pictures else (), strict=False))
    node = nodes_minimax_h3.MiniMaxH3ImageToVideo
    (first, latent), (second, _) = (
        stock(node, Rows("minimax"), KINDS["minimax"].vae, text, 64, 32, 39, **ends) for text in ("a fox", "an old owl")
    )
    inputs = parts(tiara(H3.model), blend([first, second], [0, 30], 20), steps=2)
    expected = tracks(long(inputs, latent))
    leave_the_layout_to_the_network(monkeypatch)
    assert all(map(torch.equal, tracks(long(inputs, latent)), expected))
    assert gap(tracks(long(parts(tiara(H3.model), first, steps=2), latent))[0], expected[0]) > 0.01


@pytest.mark.parametrize("name", ["ltx", "ltx2_audio"])
def test_ltxs_guidance_that_skips_a_blocks_attention(name, monkeypatch):
    case, attention = CASES[name], comfy.ldm.lightricks.model.CrossAttention
    attend, skipped = attention.forward, []

    def forward(self, x, context=None, **kwargs):
        if context is None and kwargs.get("transformer_options", {}).get("stg_skip_self_attn"):
            skipped.append(self)
            return self.to_out(self.to_v(x))
        return attend(self, x, context, **kwargs)

    def skip(block, extra):
        options = block["transformer_options"] | {"stg_skip_self_attn": True}
        return extra["original_block"](block | {"transformer_options": options})

    def guide(step):
        options = comfy.model_patcher.set_model_options_patch_replace(
            step["model_options"].copy(), skip, "dit", "double_block", 1
        )
        (perturbed,) = comfy.samplers.calc_cond_batch(
            step["model"], [step["cond"]], step["input"], step["sigma"], options
        )
        return step["denoised"] + step["cond_denoised"] - perturbed

    def guided(model):
        model = model.clone()
        model.set_model_sampler_post_cfg_function(guide)
        return model

    monkeypatch.setattr(attention, "forward", forward)
    x, prompt = case.latent(), case.prompt(1)
    with replaced(case, algorithm_1(case)) as reference:
        expected = denoise(guided(reference), x, prompt)
    found = denoise(guided(tiara(case.model)), x, blend([prompt, prompt], [0, 32], 24))
    assert skipped and max(map(gap, found, expected)) < 1e-4
    assert gap(denoise(tiara(case.model), x, prompt)[0], expected[0]) > 0.01

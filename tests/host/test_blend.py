"""Equation 5 on Wan, read off at every cross-attention layer."""

from dataclasses import replace

import comfy.ldm.modules.attention
import comfy.sampler_helpers
import comfy_extras.nodes_wan
import pytest
import torch
from comfyui_tiara.nodes import prompts, samplers
from comfyui_tiara.tiara.host.media.demo import load
from drive import blend, denoise, gap, ksample, node, sample, stock, tiara, windowed, with_options
from tiny import CASES, WAN, randomise

import nodes as core

WAN_CASE = CASES["wan"]
LENGTH = 19
# Extra input channels tell the test which frames a call holds, whatever the sampler says.
LABELLED = replace(WAN_CASE, config=WAN | {"in_dim": 32})


def labelled(conditioning, model):
    labels = torch.arange(LENGTH).view(1, 1, -1, 1, 1).expand(1, 16, -1, 8, 6).float()
    return [
        [text, extras | {"concat_latent_image": model.model.process_latent_out(labels)}]
        for text, extras in conditioning
    ]


def equation_5(frame, sigma, layer):
    """(prompt, weight of the next). Holds of 0-12, 28-36 and 60 on; steps from 10% to 60% at Wan's shift of 8; the
    decoder from layer 2."""
    n = 4 * frame
    for index, (end, start) in enumerate([(12, 28), (36, 60)]):
        if n < start:
            blends = 8 * 0.4 / (1 + 7 * 0.4) <= sigma <= 8 * 0.9 / (1 + 7 * 0.9) or layer >= 2
            return index, max(0, (n - end) / (start - end)) * blends
    return 1, 1.0


SAMPLERS = {
    "ksampler": ksample,
    "static windows": lambda model, *args, **kwargs: ksample(windowed(model, 7, 2), *args, **kwargs),
    "looped strided windows": lambda model, *args, **kwargs: ksample(
        windowed(model, 6, 2, schedule="looped_uniform", context_stride=2), *args, **kwargs
    ),
    "retained first frame": lambda model, *args, **kwargs: ksample(
        windowed(model, 7, 2, cond_retain_index_list="0", latent_retain_index_list="0"), *args, **kwargs
    ),
    "queue": sample,
    "fifo": lambda *args, **kwargs: sample(*args, preset="fifo", **kwargs),
    "miga": lambda *args, **kwargs: sample(*args, preset="miga", **kwargs),
    "history": lambda *args, **kwargs: sample(*args, kind=samplers.HistorySampler, **kwargs),
}


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_frame_level_and_layer_gets_equation_5(sampler, is_padded):
    model, network = tiara(LABELLED.model), LABELLED.model.model.diffusion_model
    conditionings = [WAN_CASE.prompt(seed) for seed in (1, 2, 3)]
    chain = None
    for conditioning, frame, lead in zip(conditionings, (0, 28, 60), (0, 16, 24), strict=True):
        chain = node(
            prompts.PromptKeyframe, conditioning=conditioning, seconds=frame, fps=1, transition=lead, prompts=chain
        )
    chain = replace(chain, scenes=[replace(scene, is_padded=is_padded) for scene in chain.scenes])
    story = labelled(node(prompts.PromptBlend, prompts=chain, start_percent=0.1, end_percent=0.6), model)
    calls, seen = [], []
    handles = [
        network.register_forward_pre_hook(
            lambda _, args: calls.append((args[0][0, 16, :, 0, 0].round(), args[1][0] / 1000))
        )
    ]
    for layer, block in enumerate(network.blocks):
        handles.append(
            block.cross_attn.register_forward_hook(
                lambda _, args, out, layer=layer: seen.append((*calls[-1], layer, args[0], out))
            )
        )
    try:
        SAMPLERS[sampler](model, WAN_CASE.latent(LENGTH) * 0, story, steps=4, cfg=1.0)
    finally:
        for handle in handles:
            handle.remove()
    texts, kinds = torch.cat([conditioning[0][0] for conditioning in conditionings]), set()
    for frames, sigmas, layer, x, out in seen:
        mixes = [
            equation_5(float(frame), float(sigma), layer)
            for frame, sigma in zip(frames, sigmas.expand(len(frames)), strict=True)
        ]
        index, weight = map(torch.tensor, zip(*mixes, strict=True))
        a, b, weight = texts[index], texts[index + 1], weight.float().view(-1, 1, 1)
        x, attend = x.view(len(frames), -1, x.shape[-1]), network.blocks[layer].cross_attn
        reads = [attend(x, network.text_embedding(text)) for text in (a, b, a.lerp(b, weight))]
        literal = reads[2] if is_padded else reads[0].lerp(reads[1], weight)
        assert gap(out.view_as(literal), literal) < 1e-4
        kinds |= {(layer >= 2, round(index + weight, 3)) for index, weight in mixes}
    assert len(kinds) == 2 * (3 + 3 + 5)


def test_aligned_tokens_are_the_literal_blend_of_repeated_ones():
    """Repeating every token equally changes nothing, so here the weights on repeated tokens must cancel."""
    first, second = WAN_CASE.prompt(1, 2), WAN_CASE.prompt(2, 4)
    rows = [{"subject": [0], "place": [1]}, {"place": [0, 1], "subject": [2, 3]}]
    story = blend([first, second], [-(10**7), 10**7], 2 * 10**7, [{"rows": own} for own in rows])
    literal = [[(first[0][0][:, [0, 0, 1, 1]] + second[0][0][:, [2, 3, 0, 1]]) / 2, {}]]
    x = WAN_CASE.latent()
    found, apart = (
        denoise(WAN_CASE.model, x, each)[0] for each in (story, blend([first, second], [-(10**7), 10**7], 2 * 10**7))
    )
    assert gap(found, denoise(WAN_CASE.model, x, literal)[0]) < 1e-4 < 1e-2 < gap(found, apart)


@pytest.mark.parametrize("backend", ["basic", "split", "sub_quad"])
def test_every_attention_backend_weighs_the_tokens(backend):
    rows = [{"rows": {"subject": [0], "": [1]}}, {"rows": {"subject": [0, 1, 2], "": [3]}}]
    story, x = blend([WAN_CASE.prompt(1, 2), WAN_CASE.prompt(2, 4)], [0, 16], 12, rows), WAN_CASE.latent(batch=2)
    attend = getattr(comfy.ldm.modules.attention, f"attention_{backend}")
    other = with_options(
        WAN_CASE.model, optimized_attention_override=lambda _, *args, **kwargs: attend(*args, **kwargs)
    )
    assert (
        gap(*(denoise(model, x, story, negative=WAN_CASE.prompt(3, 2))[0] for model in (other, WAN_CASE.model))) < 1e-4
    )


def test_keyframes_have_a_negative_of_zeros():
    prompt = CASES["hunyuan"].prompt(1)
    ((text, extras),) = stock(prompts.PromptBlend, node(prompts.PromptKeyframe, conditioning=prompt), 0, 1, -1)[1]
    ((expected, others),) = core.ConditioningZeroOut().zero_out(prompt)[0]
    assert torch.equal(text, expected) and torch.equal(extras["pooled_output"], others["pooled_output"])


def test_batched_windows_equal_single_ones(monkeypatch):
    story = blend([WAN_CASE.prompt(1), WAN_CASE.prompt(2)], [0, 40], 16)
    model, batches = tiara(WAN_CASE.model, end_percent=0.5), []
    model.set_model_unet_function_wrapper(
        lambda apply, call: batches.append(len(call["input"])) or apply(call["input"], call["timestep"], **call["c"])
    )
    arguments = (model, WAN_CASE.latent(24, batch=2), story, WAN_CASE.prompt(3))
    together = sample(*arguments, preset="fifo", steps=12)
    assert max(batches) > 2
    monkeypatch.setattr("comfyui_tiara.tiara.host.sampler.denoiser.MAX_BATCH", 1)
    assert gap(together, sample(*arguments, preset="fifo", steps=12)) < 1e-4


def test_a_long_script_costs_a_window_only_the_prompts_in_it():
    lengths = []
    handle = WAN_CASE.model.model.diffusion_model.text_embedding.register_forward_pre_hook(
        lambda _, args: lengths.append(args[0].shape[1])
    )
    for count in (2, 60):
        denoise(
            WAN_CASE.model,
            WAN_CASE.latent(),
            blend([WAN_CASE.prompt(seed) for seed in range(count)], range(0, 20 * count, 20), 8),
        )
    handle.remove()
    assert lengths == [10, 10]


def test_composes_with_image_to_video_and_two_samplers():
    case, vae = CASES["wan_i2v"], load()[2]
    experts = case.model, case.build()
    randomise(experts[1].model, seed=2)

    def video(positive):
        positive, negative, latent = comfy_extras.nodes_wan.WanImageToVideo.execute(
            positive, case.prompt(3), vae, 48, 64, 21, 1, torch.full((1, 64, 48, 3), 0.3)
        ).args
        for model, first, last in zip(experts, (0, 2), (2, 4), strict=True):
            noise, leftover = ("enable", "enable") if first == 0 else ("disable", "disable")
            (latent,) = core.KSamplerAdvanced().sample(
                tiara(model), noise, 0, 4, 2.0, "euler", "simple", positive, negative, latent, first, last, leftover
            )
        return latent["samples"]

    plain = video(case.prompt(1))
    assert gap(video(blend([case.prompt(1), case.prompt(1)], [0, 16], 12)), plain) < 1e-4
    assert gap(video(blend([case.prompt(1), case.prompt(2)], [0, 16], 12)), plain) > 0.01


def test_nodes_that_edit_the_conditioning_afterwards():
    x, story = WAN_CASE.latent(), blend([WAN_CASE.prompt(1), WAN_CASE.prompt(2)], [0, 12], 8)
    zeroed = [core.ConditioningZeroOut().zero_out(each)[0] for each in (story, WAN_CASE.prompt(1))]
    assert torch.equal(*(denoise(WAN_CASE.model, x, each)[0] for each in zeroed))
    with pytest.raises(ValueError, match="Prompt Keyframe"):
        denoise(WAN_CASE.model, x, core.ConditioningConcat().concat(story, WAN_CASE.prompt(3))[0])


def test_a_prompt_past_the_end_is_named(caplog):
    model, clip, _ = load()
    script = node(prompts.PromptSplit, script="0s: a red ball\n90s: a blue box")
    story = node(prompts.PromptBlend, prompts=node(prompts.PromptAlign, clip=clip, script=script))
    for run in (ksample, sample):
        caplog.clear()
        run(model, torch.zeros(1, 16, 9, 8, 8), story, steps=1)
        assert "Line 2 (90s: a blue box) starts at frame 1440, but the video ends at frame 32" in caplog.text


def test_a_sampler_that_ignores_hooks_is_stopped(monkeypatch):
    monkeypatch.setattr(comfy.sampler_helpers, "get_hooks_from_cond", lambda *_: None)
    with pytest.raises(ValueError, match="only the script's first prompt"):
        denoise(WAN_CASE.model, WAN_CASE.latent(), blend([WAN_CASE.prompt(1), WAN_CASE.prompt(2)], [0, 12], 8))


def test_impossible_settings():
    prompt = WAN_CASE.prompt(1)
    for arguments, settings, named in [
        (([prompt, prompt], [0, 0], 1), {}, "Two Prompt Keyframe"),
        (([prompt + prompt], [0], 1), {}, "one plain conditioning"),
        (([prompt, [[prompt[0][0], {"concat_latent_image": torch.ones(1)}]]], [0, 9], 1), {}, "after Prompt Blend"),
        (([[[prompt[0][0], {"control": object()}]], prompt], [0, 9], 1), {}, 'differ in "control"'),
        (([prompt], [0], 1), {"start_percent": 0.8, "end_percent": 0.3}, "start first"),
        (([prompt], [0], 1), {"blend_on": "input_embeddings"}, "Prompt Align"),
    ]:
        with pytest.raises(ValueError, match=named):
            blend(*arguments, **settings)

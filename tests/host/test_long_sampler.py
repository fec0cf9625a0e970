"""The Long Sampler beside the host's own, and the Queue Sampler as a door to it."""

import comfy.model_management
import comfy.samplers
import comfy.utils
import latent_preview
import pytest
import torch
import vaes
from comfy_extras import nodes_custom_sampler as custom
from comfy_extras import nodes_easycache, nodes_hooks, nodes_hunyuan, nodes_lt, nodes_minimax_h3, nodes_mochi, nodes_wan
from comfy_extras.nodes_model_advanced import ModelNoiseScale, ModelSamplingSD3
from drive import advanced, gap, long, parts, sample, stock, tracks, windowed
from kinds import KINDS
from recording import recorded
from tiny import CASES, randomise

import nodes as core

WAN = CASES["wan"]
PROMPT, NEGATIVE = WAN.prompt(1), WAN.prompt(2)


def same(a, b):
    return all(torch.equal(*pair) for pair in zip(tracks(a), tracks(b), strict=True))


@pytest.mark.parametrize("name", [name for name in CASES if name != "ltx_guided"])
@pytest.mark.parametrize("solver, denoise", [("euler_ancestral", 1.0), ("res_multistep", 0.5)])
def test_one_window_is_the_stock_clip_in_every_family(name, solver, denoise):
    case = CASES[name]
    inputs = parts(
        case.model, case.prompt(1), case.prompt(2), 1 + (name != "hunyuan_reference"), solver, denoise=denoise
    )
    latent = case.latent() * (denoise < 1)
    assert same(long(inputs, latent), advanced(inputs, latent))


@pytest.mark.parametrize("solver", comfy.samplers.SAMPLER_NAMES)
def test_one_window_is_the_stock_clip_with_every_solver(solver):
    if solver == "dpm_adaptive":
        pytest.skip("it takes thousands of steps on random weights")
    latent = {"samples": WAN.latent() * 0}
    (expected,) = core.KSampler().sample(WAN.model, 3, 4, 2.0, solver, "simple", PROMPT, NEGATIVE, latent)
    found = sample(
        WAN.model, latent, PROMPT, NEGATIVE, seed=3, window=0, sampler=stock(custom.KSamplerSelect, solver)[0]
    )
    assert torch.equal(found.nan_to_num(), expected["samples"].nan_to_num())
    longer = long(parts(WAN.model, PROMPT, solver=solver, steps=4), latent, length=41)["samples"]
    assert longer.shape[2] == 11 and (longer.isfinite().all() or not expected["samples"].isfinite().all())


@pytest.mark.parametrize(
    "solver, eta, stock_solver", [("euler", -1, "euler"), ("euler", 1, "euler_ancestral"), ("dpmpp_2m", 0, "dpmpp_2m")]
)
def test_the_queue_samplers_widgets_are_ksamplers(solver, eta, stock_solver):
    latent = {"samples": WAN.latent()}
    (expected,) = core.KSampler().sample(WAN.model, 3, 4, 2.0, stock_solver, "beta", PROMPT, NEGATIVE, latent, 0.6)
    found = sample(WAN.model, latent, PROMPT, NEGATIVE, seed=3, solver=solver, eta=eta, scheduler="beta", denoise=0.6)
    assert torch.equal(found, expected["samples"])


@pytest.mark.parametrize("settings", [{}, {"preset": "fifo"}], ids=["default", "fifo"])
def test_partial_denoise_keeps_a_long_video(settings):
    model, video = ModelSamplingSD3().patch(WAN.model, 1.0)[0], 3 * WAN.latent(16)
    kept, anew = (sample(model, {"samples": video}, PROMPT, denoise=share, **settings) for share in (0.1, 1.0))
    errors = [(made - video).square().mean((0, 1, 3, 4)).sqrt() for made in (kept, anew)]
    assert errors[0].min() > 0 and errors[0].max() < 0.3 * errors[1].min()


def test_the_window_is_the_clips_or_the_trained_length():
    def windows(latents, **settings):
        runs = []
        long(parts(recorded(WAN.model, runs), PROMPT, steps=1), WAN.latent(latents) * 0, **settings)
        return [run["latent"].shape[2] for run in runs]

    assert windows(6, length=41) == [6, 6, 3] and windows(30) == [21, 16] and windows(6, length=9) == [3]
    assert windows(6, length=41, window=29) == [8, 6] and windows(6, length=41, context=4) == [6, 6]


@pytest.mark.parametrize("door", ["long", "queue"])
def test_two_experts_finish_each_window_with_their_own_cfg(door):
    kind, runs = KINDS["wan22_i2v"], []
    high, low = (recorded(ModelSamplingSD3().patch(kind.case.build(), 5.0)[0], runs) for _ in range(2))
    randomise(low.model, seed=2)
    positive, negative, latent = stock(
        nodes_wan.WanImageToVideo, PROMPT, NEGATIVE, kind.vae, 48, 64, 21, 1, torch.rand(1, 64, 48, 3)
    )
    sampler = core.KSamplerAdvanced().sample
    (half,) = sampler(
        high, "enable", 1, 4, 3.5, "euler_ancestral", "simple", positive, negative, latent, 0, 2, "enable"
    )
    (clip,) = sampler(low, "disable", 0, 4, 1.0, "euler_ancestral", "simple", positive, negative, half, 2, 4, "disable")
    runs.clear()
    if door == "long":
        inputs = parts(high, positive, negative, 3.5, "euler_ancestral", 4)
        inputs["sigmas"], rest = stock(custom.SplitSigmas, inputs["sigmas"], 2)
        second = {"low_noise_guider": parts(low, positive, negative)["guider"], "low_noise_sigmas": rest}
        video = long(inputs, latent, length=61, vae=kind.vae, **second)["samples"]
    else:
        second = {"low_noise_model": low, "low_noise_below": 0.9, "low_noise_cfg": 1.0}
        video = sample(
            high, latent, positive, negative, seed=1, cfg=3.5, eta=1, window=0, length=61, vae=kind.vae, **second
        )
    assert torch.equal(video[:, :, :6], clip["samples"])
    assert [(run["cfg"], len(run["calls"])) for run in runs] == [(3.5, 2), (1.0, 2)] * 3
    assert all(
        torch.equal(a["calls"][0]["c_concat"][:1], b["calls"][0]["c_concat"])
        for a, b in zip(runs[::2], runs[1::2], strict=True)
    )


def test_masks_of_whole_frames_keep_and_make_as_in_ksampler():
    mask = (torch.arange(61) >= 25).float().view(-1, 1, 1).expand(-1, 64, 48)
    (latent,) = core.SetLatentNoiseMask().set_mask({"samples": WAN.latent(16)}, mask)
    runs = []
    inputs = parts(recorded(WAN.model, runs), PROMPT)
    ours, theirs = long(inputs, latent, window=21)["samples"], advanced(inputs, latent)["samples"]
    kept = [(made - latent["samples"]).abs().amax((0, 1, 3, 4)).lt(1e-4).tolist() for made in (ours, theirs)]
    assert kept[0] == kept[1] == [True] * 6 + [False] * 10
    assert len(runs) == 3 + 1  # the first window has nothing to make


def test_an_image_strength_and_a_mask_over_part_of_the_picture():
    kind, picture = KINDS["ltx"], torch.rand(1, 64, 128, 3)
    prompt = kind.case.prompt(1)
    latent = stock(nodes_lt.LTXVImgToVideo, prompt, prompt, picture, kind.vae, 128, 64, 65, 1, 0.7)[2]
    inputs = parts(kind.case.model, prompt)
    assert torch.equal(long(inputs, latent, length=161)["samples"][:, :, :9], advanced(inputs, latent)["samples"])
    mask = torch.zeros(1, 8, 6)
    mask[:, :4] = 1
    (latent,) = core.SetLatentNoiseMask().set_mask({"samples": WAN.latent(16)}, mask)
    changed = long(parts(WAN.model, PROMPT), latent, window=21)["samples"] != latent["samples"]
    assert changed[..., :4, :].all() and not changed[..., 4:, :].any()


def test_a_hook_and_a_timestep_range_act_in_every_window():
    model, name, weights = WAN.build(), "diffusion_model.blocks.1.self_attn.q", []
    lora = {f"{name}.lora_up.weight": torch.randn(24, 2), f"{name}.lora_down.weight": torch.randn(2, 24)}
    (keyframes,) = nodes_hooks.CreateHookKeyframe().create_hook_keyframe(1.0, 0.0)
    (keyframes,) = nodes_hooks.CreateHookKeyframe().create_hook_keyframe(0.0, 0.4, keyframes)
    (hooks,) = nodes_hooks.SetHookKeyframes().set_hook_keyframes(
        comfy.hooks.create_hook_lora(lora, 1.0, 0.0), keyframes
    )
    layer = model.model.get_submodule(name)
    plain = layer.weight.clone()
    layer.register_forward_pre_hook(lambda *_: weights.append(not torch.allclose(layer.weight, plain)))
    hooked = comfy.hooks.set_hooks_for_conditioning(PROMPT, hooks)
    long(parts(model, hooked, steps=4), WAN.latent() * 0, length=53)
    assert weights == [True, True, False, False] * 3

    runs, ranged = [], core.ConditioningSetTimestepRange().set_range
    both = ranged(PROMPT, 0.0, 0.4)[0] + ranged(NEGATIVE, 0.4, 1.0)[0]
    long(parts(recorded(model, runs), both, steps=4), WAN.latent() * 0, length=53)
    assert [torch.equal(call["text"], PROMPT[0][0]) for run in runs for call in run["calls"]] == weights[:12]
    for conditioning in (hooked, both):
        with pytest.raises(ValueError, match="timestep range or hook keyframes.*default preset"):
            sample(model, WAN.latent(12), conditioning, preset="fifo")


def test_a_step_cache_starts_afresh_in_each_window():
    cached = stock(nodes_easycache.EasyCacheNode, WAN.model, 0.5, 0.15, 0.95, False)[0]
    runs = []
    video = long(parts(recorded(cached, runs), PROMPT, steps=10), WAN.latent() * 0, length=53)["samples"]
    resumed = {"samples": video, "noise_mask": (torch.arange(14) >= 10).float().view(1, 1, -1, 1, 1)}
    alone = long(parts(cached, PROMPT, steps=10), resumed, window=21)["samples"]
    assert len(runs) == 3 and gap(alone[:, :, 11:], video[:, :, 11:]) < 0.5
    teacache = WAN.model.clone()
    teacache.model_options["transformer_options"]["rel_l1_thresh"] = 0.2
    for model in (cached, teacache):
        with pytest.raises(ValueError, match="step cache.*default preset"):
            sample(model, WAN.latent(12), PROMPT, preset="fifo")


@pytest.mark.parametrize("preset", ["default", "fifo"])
def test_a_noise_scale_is_honoured(preset):
    runs, (model,) = (
        [],
        stock(ModelNoiseScale, WAN.model, 3.0)
        if hasattr(ModelNoiseScale, "execute")
        else ModelNoiseScale().patch(WAN.model, 3.0),
    )
    sample(recorded(model, runs), WAN.latent(10), PROMPT, preset=preset, cfg=1.0)
    assert float(runs[-1]["calls"][0]["x"][:, :, 2:].std()) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("preset", ["default", "fifo"])
def test_the_preview_shows_the_newest_frame(preset, monkeypatch):
    shown, model = [], WAN.model.clone()
    model.set_model_sampler_post_cfg_function(lambda args: args["denoised"] * 0 + torch.arange(6.0).view(-1, 1, 1))
    monkeypatch.setattr(latent_preview, "prepare_callback", lambda *_: lambda *update: shown.append(update))
    sample(model, WAN.latent(14), PROMPT, preset=preset)
    steps = [update[0] for update in shown]
    assert steps == sorted(steps) and steps[-1] + 1 == shown[-1][3]
    assert all(float(update[1][0, 0, 0].mean()) == pytest.approx(5, abs=1e-4) for update in shown)


def test_every_fix_that_an_error_names_works():
    runs, h3 = [], CASES["minimax"]
    model, empty = recorded(WAN.model, runs), stock(nodes_hunyuan.EmptyHunyuanLatentVideo, 48, 64, 21)[0]
    inputs, moving = parts(model, PROMPT), {"samples": WAN.latent()}
    high, low = stock(custom.SplitSigmas, inputs["sigmas"], 1)
    two = {"sigmas": high, "low_noise_guider": inputs["guider"], "low_noise_sigmas": low}
    h3_inputs = parts(recorded(h3.model, runs), h3.prompt(1))
    unknown = parts(model, [[PROMPT[0][0], {"pose_embeds": torch.ones(1, 4, 6, 2, 2)}]])
    i2v = parts(recorded(KINDS["wan22_i2v"].case.model, runs), PROMPT)
    for broken, named, fix in [
        ({"latent": stock(nodes_lt.EmptyLTXVLatentVideo, 64, 64, 17)[0]}, "Empty HunyuanVideo", {"latent": empty}),
        ({"latent": stock(nodes_mochi.EmptyMochiLatentVideo, 64, 64, 13)[0]}, "Empty HunyuanVideo", {"latent": empty}),
        ({"latent": core.EmptyLatentImage().generate(64, 64, 8)[0]}, "Empty HunyuanVideo", {"latent": empty}),
        (h3_inputs, "Empty MiniMax H3 AV", {"latent": stock(nodes_minimax_h3.EmptyMiniMaxH3LatentAV, 64, 64, 22)[0]}),
        ({"length": -1}, "length is -1", {"length": 0}),
        ({"length": 10**9}, "length is", {"length": 41}),
        ({"window": 4}, "trained length", {"window": 0}),
        ({"context": 24}, "Lower context", {"context": 4}),
        ({"context": 0}, "Set it to -1", {"context": -1}),
        ({"sigmas": high}, "low_noise inputs", two),
        ({"sigmas": high[:1]}, "Raise steps", {"sigmas": inputs["sigmas"]}),
        ({"low_noise_sigmas": low}, "Connect both", two),
        (two | {"sigmas": inputs["sigmas"]}, "one SplitSigmas", two),
        ({"latent": moving, "sigmas": low}, "set length to 0", {"length": 0}),
        (parts(windowed(model, 4, 2), PROMPT), "Remove the context windows", inputs),
        (unknown, '"pose_embeds".*one window long', {"length": 0}),
        ({"svi": "on"}, "svi to off", {"svi": "off"}),
        (i2v | {"vae": vaes.video(48, 16)}, "model's video VAE", {"vae": vaes.video()}),
    ]:
        arguments = inputs | {"latent": empty, "length": 41} | broken
        runs.clear()
        with pytest.raises(ValueError, match=named):
            long({}, **arguments)
        assert not runs
        assert all(track.isfinite().all() for track in tracks(long({}, **arguments | fix))) and runs
